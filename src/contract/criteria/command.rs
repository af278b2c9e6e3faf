//! A command with the words written beside it, and whether the two together make a proof.

use std::ops::Range;

use anyhow::Result;

use super::known_checks;
use super::scope::Owner;
use crate::config::values::has_no_break_space;
use crate::contract::expectation::{CommandTraits, Wording};
use crate::contract::markdown::inline::{Form, Piece, join, normalise};
use crate::contract::markdown::{Document, is_one_of};
use crate::contract::{Expectation, PassOverReason, PassedOver, ProofSource, ProofSpec};

/// How many of the lines near a command are kept with it. Each of them is also passed over on its own.
pub const MAX_NEARBY_LINES: usize = 10;
/// A command with more conditions than this is unresolved.
const MAX_CONDITIONS: usize = 20;
const ARROWS: [&str; 6] = ["→", "⇒", "⟶", "-->", "->", "=>"];

/// Which commands may become proofs at some point of the contract.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowed {
    /// A label or a criterion's id says that the command is a proof.
    AnyCommand,
    /// Nothing says that the command is a proof, so it must be one that is safe to run.
    KnownChecks,
}

#[derive(Clone)]
pub struct Command {
    pub text: String,
    /// Its offset in the document.
    pub at: usize,
    pub owner: Owner,
    pub allowed: Allowed,
    /// Each run of words that is written as its condition.
    pub conditions: Vec<Vec<Piece>>,
    /// Other lines near it. They may be meant as its condition, so they leave a search without one unresolved.
    pub nearby: Vec<String>,
    /// Why it is unresolved, if that is known before its conditions are parsed.
    pub unresolved: Option<PassOverReason>,
    /// It has several lines that each do something.
    pub is_script: bool,
    /// It is the first command in "`make`, then `./app`", so an `Expected:` below is not about it.
    pub is_preparation: bool,
}

pub enum Resolution {
    Proof { proof: ProofSpec, remarks: Vec<PassedOver> },
    Unresolved(PassedOver),
}

impl Command {
    pub fn new(text: &str, at: usize) -> Command {
        let text = text.trim();
        Command {
            text: text.strip_prefix("$ ").unwrap_or(text).to_owned(),
            at,
            owner: Owner::Nobody,
            allowed: Allowed::AnyCommand,
            conditions: Vec::new(),
            nearby: Vec::new(),
            unresolved: None,
            is_script: false,
            is_preparation: false,
        }
    }

    fn source(&self) -> ProofSource {
        match self.text.strip_prefix("verify.") {
            Some(name) => ProofSource::Check(name.to_owned()),
            None => ProofSource::Shell(self.text.clone()),
        }
    }

    pub fn traits(&self) -> CommandTraits {
        CommandTraits::of(&self.text)
    }

    /// Whether it searches or counts, with no `!`, `test` or condition to say which result passes.
    pub fn needs_a_condition(&self) -> bool {
        let is_bare_search = |line: &str| {
            let tests_result = ["!", "test ", "[", "if "].iter().any(|start| line.trim_start().starts_with(start));
            !tests_result && Command::new(line, 0).traits().searches_or_counts()
        };
        self.conditions.is_empty() && self.text.replace("\\\n", " ").lines().any(is_bare_search)
    }

    /// Adds words as a condition, without the arrow or dash that leads them. Mere punctuation is ignored.
    pub fn add_condition(&mut self, words: &[Piece]) {
        if self.conditions.len() == MAX_CONDITIONS {
            self.unresolved = Some(PassOverReason::UnknownCondition);
            return;
        }
        let mut words = words.to_vec();
        words.retain(|piece| piece.form != Form::Words || !piece.text.is_empty());
        if let Some(first) = words.iter_mut().find(|piece| !piece.text.trim().is_empty())
            && first.form == Form::Words
        {
            let text = first.text.trim_start();
            let mut separators = ARROWS.iter().chain(&["—", "–", "- ", ":", ","]);
            first.text = separators.find_map(|separator| text.strip_prefix(separator)).unwrap_or(text).to_owned();
        }
        if join(&words).contains(|c: char| !" .,;()[]".contains(c)) {
            self.conditions.push(words);
        }
    }

    /// Turns the command into a proof if that is safe. No word of a condition is dropped: each becomes a rule, goes to
    /// the verifier, or is passed over.
    pub fn resolve(&self, document: &Document) -> Result<Resolution> {
        if has_no_break_space(&self.text) {
            return Err(document.error(self.at, "this command holds a no-break space", "type a plain space instead"));
        }
        let line = document.line(self.at);
        let unresolved = |reason| Ok(Resolution::Unresolved(self.passed_over(line, reason)));
        if self.allowed == Allowed::KnownChecks && !known_checks::runs_only_checks(&self.text) {
            return unresolved(PassOverReason::UnknownCommand);
        }
        if let Some(reason) = self.unresolved {
            return unresolved(reason);
        }
        let traits = self.traits();
        // A script stops at the first search that finds nothing, so a condition would say nothing of the others.
        let hides_searches = self.is_script && traits.searches_or_counts() && !self.conditions.is_empty();
        if hides_searches || self.may_have_a_condition_nearby(traits) {
            return unresolved(PassOverReason::UnknownCondition);
        }
        let mut expect = Expectation::default();
        let mut remarks = Vec::new();
        for words in &self.conditions {
            let words = as_typed(document, words);
            let wording = expect.add(&words, traits).map_err(|invalid| {
                let cause = format!("cannot read the condition \"{}\": {}", join(&words), invalid.cause);
                document.error(self.at, cause, invalid.hint)
            })?;
            if wording == Wording::Known {
                continue;
            }
            if traits.searches_or_counts() {
                return unresolved(PassOverReason::UnknownCondition);
            }
            if let Some(split) = split_remark(&words)
                && matches!(expect.add(&split.condition, traits), Ok(Wording::Known))
            {
                remarks.push(PassedOver::new(line, PassOverReason::Remark, split.remark));
            } else if wording == Wording::UnknownFailure {
                return unresolved(PassOverReason::UnknownCondition);
            } else {
                expect.add_free_words(&join(&words));
            }
        }
        Ok(Resolution::Proof { proof: ProofSpec { source: self.source(), expect, items: None, line }, remarks })
    }

    fn may_have_a_condition_nearby(&self, traits: CommandTraits) -> bool {
        let any_says = |phrases: &str| self.nearby.iter().any(|words| is_one_of(&normalise(words), phrases));
        // A search with -q is written to pass when it finds something, so only negative words put that in doubt.
        let has_relevant_words = if traits.is_quiet {
            any_says("*no*|*not*|*nothing*|*none*|*never*|*fail*|*fails*|*exit*|*exits*")
        } else {
            !self.nearby.is_empty()
        };
        if has_relevant_words && self.needs_a_condition() {
            return true;
        }
        self.conditions.is_empty() && any_says("*must print nothing|*should print nothing")
    }

    fn passed_over(&self, line: usize, reason: PassOverReason) -> PassedOver {
        let mut words: Vec<String> = self.conditions.iter().map(|words| join(words)).collect();
        if matches!(reason, PassOverReason::UnknownCondition | PassOverReason::NamesFolder) {
            words.extend(self.nearby.iter().cloned());
        }
        let mut text = if self.text.contains('\n') { self.text.clone() } else { format!("`{}`", self.text) };
        if !words.is_empty() {
            text += &format!(" → {}", words.join("; "));
        }
        PassedOver { command: Some(self.text.clone()), ..PassedOver::new(line, reason, text) }
    }

    /// Whether it has a condition, and all of that is in the grammar apart from a remark in brackets.
    pub fn has_known_condition(&self) -> bool {
        let is_known = |words: &Vec<Piece>| {
            let traits = self.traits();
            is_condition(words, traits)
                || split_remark(words).is_some_and(|split| is_condition(&split.condition, traits))
        };
        !self.conditions.is_empty() && self.conditions.iter().all(is_known)
    }
}

/// Whether words are in the grammar of conditions. An invalid condition counts, so that its error is reported.
pub fn is_condition(words: &[Piece], traits: CommandTraits) -> bool {
    matches!(Expectation::default().add(words, traits), Ok(Wording::Known) | Err(_))
}

/// Whether words without `Expected:` are still a condition. They may as well describe the product, so they must
/// start with "must" or "should", or ask for no output.
pub fn is_demand(words: &[Piece]) -> bool {
    let mut expectation = Expectation::default();
    let text = normalise(&join(words));
    let is_known = matches!(expectation.add(words, CommandTraits::default()), Ok(Wording::Known));
    is_known && (text.starts_with("must ") || text.starts_with("should ") || expectation.is_empty_output())
}

struct ConditionWithRemark {
    condition: Vec<Piece>,
    remark: String,
}

/// Splits "exits 0 (about a minute)" at the bracket.
fn split_remark(words: &[Piece]) -> Option<ConditionWithRemark> {
    let index = words.iter().position(|piece| piece.form == Form::Words && piece.text.contains('('))?;
    let (before, after) = words[index].text.split_once('(')?;
    let condition = [&words[..index], &[Piece::words(before)]].concat();
    let remark = join(&[&[Piece::words(format!("({after}"))], &words[index + 1..]].concat());
    if join(&condition).is_empty() || !remark.trim_end_matches('.').ends_with(')') {
        return None;
    }
    Some(ConditionWithRemark { condition, remark })
}

/// Whether a heading or a criterion's text may be saying what its command must print.
pub fn speaks_of_output(words: &str) -> bool {
    is_one_of(&normalise(words), "*print*|*prints*|*output*|*empty*|*nothing*|*no matches*|*no results*|*no hits*")
}

/// Whether words may say that a command runs elsewhere than at the top of the project.
pub fn names_a_folder(words: &str) -> bool {
    let words = normalise(words);
    is_one_of(&words, "*folder*|*directory*|*dir*|*cwd*") && !is_one_of(&words, "*root*")
}

/// Restores quoted text and patterns as they were typed. Markdown takes the backslash out of `\.`, and the stars out
/// of `**a**`.
fn as_typed(document: &Document, words: &[Piece]) -> Vec<Piece> {
    let mut words = words.to_vec();
    for piece in words.iter_mut().filter(|piece| piece.form == Form::Words) {
        let is_in_table = document.slice(document.whole_lines(piece.at..piece.end)).trim_start().starts_with('|');
        let source = document.slice(piece.at..piece.end);
        let source = if is_in_table { source.replace("\\|", "|") } else { source.to_owned() };
        if let Some((parsed, typed)) = pattern_range(&piece.text).zip(pattern_range(&source)) {
            piece.text.replace_range(parsed, &source[typed]);
        }
        let count = piece.text.matches('"').count();
        if let Some((parsed, typed)) = quoted_range(&piece.text, count).zip(quoted_range(&source, count)) {
            piece.text.replace_range(parsed, &source[typed]);
        }
    }
    words
}

/// From the opening slash of a `/pattern/` up to its closing slash.
fn pattern_range(text: &str) -> Option<Range<usize>> {
    let mut slashes = text.match_indices('/').map(|(at, _)| at);
    let start = slashes.find(|at| *at == 0 || text[..*at].ends_with([' ', '→', '>']))?;
    Some(start..slashes.next_back()?)
}

/// The range that the last `count` double quotes span. Earlier quotes may belong to the text before a label.
fn quoted_range(text: &str, count: usize) -> Option<Range<usize>> {
    let (start, _) = text.rmatch_indices('"').nth(count.checked_sub(1)?)?;
    Some(start..text.rfind('"')?)
}

/// Whether code names a file or a folder to look at, and so is not a command.
pub fn is_file_name(code: &str) -> bool {
    let code = code.trim();
    let name = code.rsplit('/').next().unwrap_or(code);
    let is_data = name.rsplit_once('.').is_some_and(|(_, extension)| !["sh", "bash"].contains(&extension));
    let is_runnable = code.contains(' ') || code.starts_with("./") || code.starts_with("verify.");
    code.is_empty() || code.starts_with('#') || (!is_runnable && (is_data || name.is_empty()))
}

/// One line of shell text, split at its `#`.
pub struct ShellLine<'a> {
    pub code: &'a str,
    /// `None` if there is no comment, or it holds no words.
    pub comment: Option<String>,
}

pub fn split_comment(line: &str) -> ShellLine<'_> {
    let starts_comment = |at: &usize| {
        let before = &line[..*at];
        // The text before a `#` inside quotes cannot be split into words.
        (before.is_empty() || before.ends_with([' ', '\t'])) && shlex::split(before).is_some()
    };
    let Some(at) = line.match_indices('#').map(|(at, _)| at).take(20).find(starts_comment) else {
        return ShellLine { code: line, comment: None };
    };
    let comment = line[at..].trim_matches(['#', ' ']);
    ShellLine { code: line[..at].trim_end(), comment: comment.contains(char::is_alphanumeric).then(|| comment.into()) }
}

/// Splits a line that starts with a command into its commands, each with the words that follow it.
pub fn split(pieces: &[Piece]) -> Vec<Command> {
    let mut commands: Vec<Command> = Vec::new();
    let mut rest = pieces;
    while let Some((span, after)) = rest.split_first() {
        let mut command = Command::new(&span.text, span.at);
        if let ShellLine { code, comment: Some(comment) } = split_comment(&span.text)
            && !code.is_empty()
        {
            command = Command::new(code, span.at);
            command.add_condition(&[Piece::words(comment)]);
        }
        let mut later_spans = (0..after.len()).filter(|index| after[*index].form == Form::Code).take(20);
        let next_command = later_spans.find(|index| starts_command(after, *index, &command));
        let (words, others) = after.split_at(next_command.unwrap_or(after.len()));
        rest = others;
        if rest.is_empty() {
            command.add_condition(words);
        } else {
            command.add_condition(&without_joiner(words));
            command.is_preparation = normalise(&join(words)).ends_with("then");
        }
        // In "`grep a` and `grep b` → empty", the condition is for both.
        if !command.conditions.is_empty() {
            for earlier in commands.iter_mut().rev() {
                if earlier.is_preparation || !earlier.needs_a_condition() {
                    break;
                }
                earlier.conditions = command.conditions.clone();
            }
        }
        commands.push(command);
    }
    commands
}

/// Removes the commas and conjunctions at the end of the words between two commands.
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
    // In "contains `a` and `b`", the second code span is another value.
    let lists_values =
        words.last().is_some_and(|piece| piece.form == Form::Code) && matches!(joiner.trim(), "," | "and" | ", and");
    let mut so_far = last.clone();
    so_far.add_condition(&words);
    (is_new_line || !joiner.is_empty()) && (has_arrow || (!lists_values && so_far.has_known_condition()))
}
