//! The structure of shell text: statements, pipelines, stages and words.

use std::ops::Range;

use crate::ecosystem;

/// Pipelines joined by `&&` and `||`.
#[derive(Clone, Debug, Default)]
pub struct Statement {
    pub pipelines: Vec<Pipeline>,
    /// The statement ends in `&`.
    pub is_background: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    /// The pipeline follows `||`.
    pub is_fallback: bool,
    /// The offset of the pipeline's `!`, if it has one.
    pub negation: Option<usize>,
    pub stages: Vec<Stage>,
}

/// A simple command, or a compound one such as a loop.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    /// This covers the redirections, but not the lines of a here-document.
    pub range: Range<usize>,
    pub kind: StageKind,
    /// The program and its arguments. `[ … ]`, `[[ … ]]` and `(( … ))` read as `test`.
    pub words: Vec<Word>,
    /// For a `for` loop, this has one assignment for each value of the variable.
    pub assignments: Vec<Assignment>,
    /// The files after `<`.
    pub inputs: Vec<Word>,
    pub here_document: Option<String>,
    /// The stage is followed by `|&`.
    pub pipes_stderr: bool,
    /// The statements inside a compound command, and those in substitutions.
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub value: Word,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StageKind {
    #[default]
    Simple,
    Subshell,
    Compound,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub role: BlockRole,
    pub statements: Vec<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockRole {
    Body,
    LoopBody,
    Condition,
    Function,
    Substitution,
}

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub range: Range<usize>,
    pub parts: Vec<WordPart>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WordPart {
    /// Literal text, without its quotes.
    Text(String),
    /// `$NAME`, or `${NAME:-default}`.
    Variable { name: String, default: Option<String> },
    /// Anything whose value only running the command would reveal, such as `$(date)`.
    Unknown,
}

impl Word {
    /// The word with a `*` for whatever is not plain text.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for part in &self.parts {
            match part {
                WordPart::Text(literal) => text += literal,
                WordPart::Variable { .. } | WordPart::Unknown => text.push('*'),
            }
        }
        text
    }
}

impl Statement {
    pub fn range(&self) -> Range<usize> {
        let start = self
            .pipelines
            .first()
            .and_then(|pipeline| pipeline.negation.or(Some(pipeline.stages.first()?.range.start)));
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

    /// Whether the command has an option, alone or among others as in `-rq`.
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
        if stage.kind != StageKind::Simple {
            // A loop's variable is set before its body runs.
            all.push(stage);
        }
        all.extend(stage.blocks.iter().flat_map(|block| stages(&block.statements)));
        if stage.kind == StageKind::Simple {
            all.push(stage);
        }
    }
    all
}
