//! A command with all the words beside it, and whether those make it a proof.

use anyhow::Result;

use super::known::{self, Kind};
use crate::config::values::has_no_break_space;
use crate::contract::expectation::{Tool, Understood};
use crate::contract::markdown::inline::{Form, Piece, fold, join};
use crate::contract::markdown::{Document, is_one_of};
use crate::contract::{Expectation, PassedOver, Proof, Reason, Source};

/// Past this many, the command is unresolved.
const MOST_CONDITIONS: usize = 20;
const ARROWS: [&str; 6] = ["→", "⇒", "⟶", "-->", "->", "=>"];

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Owner {
    #[default]
    Nobody,
    Criterion(usize),
    /// Criteria that may be listed further down: their ids, and the words that name them.
    Named {
        ids: String,
        text: String,
    },
    WorkList,
}

#[derive(Clone)]
pub struct Command {
    pub text: String,
    pub at: usize,
    pub owner: Owner,
    /// The least known kind of command that may run in its place.
    pub allowed: Kind,
    /// Each run of words that stands as its condition.
    pub conditions: Vec<Vec<Piece>>,
    /// Other words near it. They might be its condition, so a search that has none is in doubt.
    pub nearby: Vec<String>,
    /// Set if it is unresolved whatever its words.
    pub doubt: Option<Reason>,
    /// It has several lines that each do something.
    pub is_script: bool,
    /// It is the first in "`make`, then `./app`", so an `Expected:` below is not about it.
    pub is_preparation: bool,
}

pub enum Settled {
    /// With the remarks beside it.
    Proof(Proof, Vec<PassedOver>),
    Unresolved(PassedOver),
}

impl Command {
    pub fn new(text: &str, at: usize) -> Command {
        let text = text.trim();
        Command {
            text: text.strip_prefix("$ ").unwrap_or(text).to_owned(),
            at,
            owner: Owner::Nobody,
            allowed: Kind::Unknown,
            conditions: Vec::new(),
            nearby: Vec::new(),
            doubt: None,
            is_script: false,
            is_preparation: false,
        }
    }

    fn source(&self) -> Source {
        match self.text.strip_prefix("verify.") {
            Some(name) => Source::Check(name.to_owned()),
            None => Source::Shell(self.text.clone()),
        }
    }

    pub fn tool(&self) -> Tool {
        Tool::of(&self.source())
    }

    /// A search or a count that neither `!`, `test` nor a condition gives a verdict.
    pub fn lacks_verdict(&self) -> bool {
        let decides = |line: &str| ["!", "test ", "[", "if "].iter().any(|start| line.trim_start().starts_with(start));
        let is_open = |line: &str| !decides(line) && Command::new(line, 0).tool().searches_or_counts();
        self.conditions.is_empty() && self.text.replace("\\\n", " ").lines().any(is_open)
    }

    pub fn add_condition(&mut self, words: &[Piece]) {
        if self.conditions.len() == MOST_CONDITIONS {
            self.doubt = Some(Reason::Words);
            return;
        }
        let mut words = words.to_vec();
        words.retain(|piece| piece.form != Form::Words || !piece.text.is_empty());
        if let Some(first) = words.iter_mut().find(|piece| !piece.text.trim().is_empty())
            && first.form == Form::Words
        {
            let text = first.text.trim_start();
            let marks = ARROWS.iter().chain(&["—", "–", "- ", ":", ","]);
            first.text = marks.into_iter().find_map(|mark| text.strip_prefix(mark)).unwrap_or(text).to_owned();
        }
        if join(&words).contains(|c: char| !" .,;()[]".contains(c)) {
            self.conditions.push(words);
        }
    }

    /// Every word of its conditions ends in a rule, with the verifier, or passed over.
    pub fn settle(&self, document: &Document) -> Result<Settled> {
        if has_no_break_space(&self.text) {
            return Err(document.error(self.at, "this command holds a no-break space. Type a plain space instead"));
        }
        let line = document.line(self.at);
        let unresolved = |reason: Reason| {
            let nearby =
                if matches!(reason, Reason::Words | Reason::Folder) { self.nearby.clone() } else { Vec::new() };
            let words: Vec<String> = self.conditions.iter().map(|words| join(words)).chain(nearby).collect();
            let command = if self.text.contains('\n') { self.text.clone() } else { format!("`{}`", self.text) };
            let text = if words.is_empty() { command } else { format!("{command} → {}", words.join("; ")) };
            Ok(Settled::Unresolved(PassedOver {
                command: Some(self.text.clone()),
                ..PassedOver::new(line, reason, text)
            }))
        };
        if self.allowed != Kind::Unknown && known::kind(&self.text) > self.allowed {
            return unresolved(Reason::UnknownCommand);
        }
        if let Some(reason) = self.doubt {
            return unresolved(reason);
        }
        let tool = self.tool();
        // A script stops at the first search that finds nothing, so a condition would say nothing of the others.
        let hides_searches = self.is_script && tool.searches_or_counts() && !self.conditions.is_empty();
        // With -q a search is written to pass when it finds, and only words that deny something cast doubt on that.
        let casts_doubt = |words: &String| {
            !tool.quiet || is_one_of(&fold(words), "*no*|*not*|*nothing*|*none*|*never*|*fail*|*fails*|*exit*|*exits*")
        };
        let asks_for_silence = |words: &String| is_one_of(&fold(words), "*must print nothing|*should print nothing");
        let is_in_doubt = self.nearby.iter().any(casts_doubt) && self.lacks_verdict()
            || self.nearby.iter().any(asks_for_silence) && self.conditions.is_empty();
        if hides_searches || is_in_doubt {
            return unresolved(Reason::Words);
        }
        let mut expect = Expectation::default();
        let mut remarks = Vec::new();
        for words in &self.conditions {
            let words = as_typed(document, words);
            let refuse =
                |why| document.error(self.at, format!("cannot read the condition \"{}\": {why}", join(&words)));
            match expect.add(&words, tool).map_err(refuse)? {
                Understood::Whole => {}
                _ if tool.searches_or_counts() => return unresolved(Reason::Words),
                _ if let Some((condition, remark)) = split_remark(&words)
                    && expect.add(&condition, tool) == Ok(Understood::Whole) =>
                {
                    remarks.push(PassedOver::new(line, Reason::Remark, remark));
                }
                Understood::AsksForFailure => return unresolved(Reason::Words),
                Understood::No => expect.add_free_words(&join(&words)),
            }
        }
        Ok(Settled::Proof(Proof { source: self.source(), expect, items: None, line }, remarks))
    }

    /// Whether it has a condition, and all of that is in the grammar but for a remark in brackets.
    pub fn has_whole_condition(&self) -> bool {
        let is_whole = |words: &Vec<Piece>| is_condition(words, self.tool());
        let is_read = |words| is_whole(words) || split_remark(words).is_some_and(|(condition, _)| is_whole(&condition));
        !self.conditions.is_empty() && self.conditions.iter().all(is_read)
    }
}

pub fn is_condition(words: &[Piece], tool: Tool) -> bool {
    matches!(Expectation::default().add(words, tool), Ok(Understood::Whole) | Err(_))
}

/// Words with no `Expected:` may as well describe the product, so only a plain demand is a condition.
pub fn is_demand(words: &[Piece]) -> bool {
    let mut read = Expectation::default();
    let demands = ["must ", "should "].iter().any(|start| fold(&join(words)).starts_with(start));
    read.add(words, Tool::default()) == Ok(Understood::Whole) && (demands || read.is_silence())
}

/// "exits 0 (about a minute)".
fn split_remark(words: &[Piece]) -> Option<(Vec<Piece>, String)> {
    let index = words.iter().position(|piece| piece.form == Form::Words && piece.text.contains('('))?;
    let (before, after) = words[index].text.split_once('(')?;
    let condition = [&words[..index], &[Piece::words(before)]].concat();
    let remark = join(&[&[Piece::words(format!("({after}"))], &words[index + 1..]].concat());
    (!join(&condition).is_empty() && remark.trim_end_matches('.').ends_with(')')).then_some((condition, remark))
}

/// Whether the words that frame a command, such as its criterion or a heading, may be saying what it must print.
pub fn speaks_of_output(words: &str) -> bool {
    is_one_of(&fold(words), "*print*|*prints*|*output*|*empty*|*nothing*|*no matches*|*no results*|*no hits*")
}

/// Whether words may say that a command runs elsewhere than at the top of the project.
pub fn names_a_folder(words: &str) -> bool {
    let words = fold(words);
    is_one_of(&words, "*folder*|*directory*|*dir*|*cwd*") && !is_one_of(&words, "*root*")
}

/// Quoted text and patterns are not Markdown, which would take the backslash out of `\.` and the stars out of `**a**`.
fn as_typed(document: &Document, words: &[Piece]) -> Vec<Piece> {
    let pattern = |text: &str| {
        let opens = |(at, _): &(usize, &str)| *at == 0 || text[..*at].ends_with([' ', '→', '>']);
        let (start, _) = text.match_indices('/').find(opens)?;
        Some(start..text.rfind('/').filter(|end| *end > start)?)
    };
    // The last so many quotes, as the raw text may also hold what precedes a label.
    let quotes =
        |text: &str, count: usize| Some(text.rmatch_indices('"').nth(count.checked_sub(1)?)?.0..text.rfind('"')?);
    let mut words = words.to_vec();
    for piece in words.iter_mut().filter(|piece| piece.form == Form::Words) {
        let is_in_table = document.slice(document.whole_lines(piece.at..piece.end)).trim_start().starts_with('|');
        let raw = document.slice(piece.at..piece.end);
        let raw = if is_in_table { raw.replace("\\|", "|") } else { raw.to_owned() };
        if let Some((read, typed)) = pattern(&piece.text).zip(pattern(&raw)) {
            piece.text.replace_range(read, &raw[typed]);
        }
        let count = piece.text.matches('"').count();
        if let Some((read, typed)) = quotes(&piece.text, count).zip(quotes(&raw, count)) {
            piece.text.replace_range(read, &raw[typed]);
        }
    }
    words
}

/// Evidence is often a file to look at, which is no command.
pub fn is_file_name(code: &str) -> bool {
    let code = code.trim();
    let name = code.rsplit('/').next().unwrap_or(code);
    let is_data = name.rsplit_once('.').is_some_and(|(_, extension)| !["sh", "bash"].contains(&extension));
    let is_runnable = code.contains(' ') || code.starts_with("./") || code.starts_with("verify.");
    code.is_empty() || code.starts_with('#') || !is_runnable && (is_data || name.is_empty())
}

/// The commands of a line that starts with one, each with the words that follow it.
pub fn split(pieces: &[Piece]) -> Vec<Command> {
    let mut commands: Vec<Command> = Vec::new();
    let mut rest = pieces;
    while let Some((code, after)) = rest.split_first() {
        let mut command = Command::new(&code.text, code.at);
        if let (text, Some(comment)) = super::shell::split_comment(&code.text)
            && !text.is_empty()
        {
            command = Command::new(text, code.at);
            command.add_condition(&[Piece::words(comment)]);
        }
        let codes = after.iter().enumerate().filter(|(_, piece)| piece.form == Form::Code).take(20);
        let next = codes.map(|(index, _)| index).find(|index| starts_command(after, *index, &command));
        let (tail, others) = after.split_at(next.unwrap_or(after.len()));
        rest = others;
        command.add_condition(&if rest.is_empty() { tail.to_vec() } else { without_joiner(tail) });
        // In "`grep a` and `grep b` → empty" the condition is for both.
        if !command.conditions.is_empty() {
            let shares = |earlier: &&mut Command| !earlier.is_preparation && earlier.lacks_verdict();
            commands
                .iter_mut()
                .rev()
                .take_while(shares)
                .for_each(|earlier| earlier.conditions = command.conditions.clone());
        }
        command.is_preparation = !rest.is_empty() && fold(&join(tail)).ends_with("then");
        commands.push(command);
    }
    commands
}

/// Without the commas and conjunctions at its end.
fn without_joiner(tail: &[Piece]) -> Vec<Piece> {
    let mut tail = tail.to_vec();
    while let Some(last) = tail.last_mut().filter(|last| last.form != Form::Code) {
        let trimmed = last.text.trim_end_matches(|c: char| c.is_whitespace() || ",;+&.·".contains(c));
        let (before, word) = trimmed.rsplit_once([' ', ',']).unwrap_or(("", trimmed));
        if trimmed.is_empty() {
            tail.pop();
        } else if ["and", "then"].contains(&word) {
            last.text = before.to_owned();
        } else {
            last.text = trimmed.to_owned();
            break;
        }
    }
    tail
}

/// Whether the code at `index` is the next command, and not part of the condition of `last`.
fn starts_command(pieces: &[Piece], index: usize, last: &Command) -> bool {
    let (tail, rest) = pieces.split_at(index);
    let words = without_joiner(tail);
    if words.is_empty() {
        return true;
    }
    let is_new_line = tail.last().is_some_and(|piece| piece.form == Form::Break);
    let joiner = join(tail).strip_prefix(&join(&words)).unwrap_or_default().to_owned();
    let has_arrow =
        rest.get(1).is_some_and(|next| ARROWS.iter().any(|arrow| next.text.trim_start().starts_with(arrow)));
    // "contains `a` and `b`"
    let lists_values =
        words.last().is_some_and(|piece| piece.form == Form::Code) && matches!(joiner.trim(), "," | "and" | ", and");
    let mut so_far = last.clone();
    so_far.add_condition(&words);
    (is_new_line || !joiner.is_empty()) && (has_arrow || !lists_values && so_far.has_whole_condition())
}
