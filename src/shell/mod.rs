//! The one reader of shell text. It gives a command's structure, with byte offsets, and runs nothing.

mod parse;
mod relay;
mod watch;

use std::ops::Range;

pub use parse::parse;
pub use relay::relay_if_asked;
pub use watch::{Fault, Verdict, Watched};

use crate::ecosystem;

/// Pipelines joined by `&&` and `||`.
#[derive(Clone, Debug, Default)]
pub struct Statement {
    pub pipelines: Vec<Pipeline>,
    /// It ends in `&`.
    pub is_background: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    /// It follows `||`.
    pub is_fallback: bool,
    /// Where its `!` stands.
    pub negation: Option<usize>,
    pub stages: Vec<Stage>,
}

/// A simple command, or a compound one such as a loop.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    /// With its redirections, but without the lines of a here-document.
    pub range: Range<usize>,
    pub kind: Kind,
    /// The program and its arguments. `[ … ]`, `[[ … ]]` and `(( … ))` read as `test`.
    pub words: Vec<Word>,
    /// Also each value that a `for` loop gives its variable.
    pub assignments: Vec<(String, Word)>,
    /// The files after `<`.
    pub inputs: Vec<Word>,
    pub here_document: Option<String>,
    /// It is followed by `|&`.
    pub pipes_stderr: bool,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Simple,
    Subshell,
    Compound,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub role: Role,
    pub statements: Vec<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Body,
    LoopBody,
    Condition,
    Function,
    Substitution,
}

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub range: Range<usize>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// Without its quotes.
    Text(String),
    /// `$NAME`, or `${NAME:-default}`.
    Variable { name: String, default: Option<String> },
    /// Only running the command would tell.
    Unknown,
}

impl Word {
    /// The word with a `*` for whatever is not plain text.
    pub fn text(&self) -> String {
        self.parts.iter().map(|part| if let Part::Text(text) = part { text.as_str() } else { "*" }).collect()
    }
}

impl Statement {
    pub fn range(&self) -> Range<usize> {
        let first = self.pipelines.first();
        let start = first.and_then(|pipeline| pipeline.negation.or(Some(pipeline.stages.first()?.range.start)));
        let end = self.pipelines.last().and_then(|pipeline| pipeline.stages.last()).map(|stage| stage.range.end);
        start.unwrap_or_default()..end.unwrap_or_default()
    }
}

impl Stage {
    pub fn argv(&self) -> Vec<String> {
        self.words.iter().map(Word::text).collect()
    }

    pub fn is_search(&self) -> bool {
        ecosystem::runs(&self.argv(), |programs| &programs.searches)
    }

    /// Whether it has an option, alone or among others as in `-rq`.
    pub fn has_option(&self, short: char, long: &str) -> bool {
        let is_short = |word: &str| {
            word.strip_prefix('-').is_some_and(|letters| !letters.starts_with('-') && letters.contains(short))
        };
        self.argv().iter().skip(1).any(|word| word == long || is_short(word))
    }
}

/// Every stage at any depth, in the order in which they begin to run.
pub fn stages(statements: &[Statement]) -> Vec<&Stage> {
    let mut all = Vec::new();
    for stage in statements.iter().flat_map(|statement| &statement.pipelines).flat_map(|pipeline| &pipeline.stages) {
        if stage.kind != Kind::Simple {
            // A loop's variable is set before its body runs.
            all.push(stage);
        }
        all.extend(stage.blocks.iter().flat_map(|block| stages(&block.statements)));
        if stage.kind == Kind::Simple {
            all.push(stage);
        }
    }
    all
}

#[cfg(test)]
mod tests;
