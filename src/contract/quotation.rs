//! Checks that a command which intake quotes really stands in the contract, since a model may never invent a proof.
//!
//! The errors here are worded for intake, which gets them before its next attempt.

use super::criteria::{Command, names_a_folder};
use super::expectation::{Wording, standard_form};
use super::markdown::inline::{self, Form, Piece};
use super::markdown::{Document, Kind, Node, Topic};
use super::{Criterion, Expectation, PassOverReason, PassedOver, ProofSource, ProofSpec};
use crate::ids::CriterionId;
use crate::shell;
use crate::text::one_line;

/// A command that intake says the contract holds.
pub struct Quotation<'a> {
    pub command: &'a str,
    pub condition: &'a str,
    /// The folder in which the contract says that it runs. It may be empty.
    pub folder: &'a str,
}

/// A quotation that was found in the contract.
pub struct CheckedQuotation {
    /// On one line, with any `cd` that it needs.
    pub command: String,
    pub condition: String,
    /// The criteria for which this command was unresolved.
    pub resolves: Vec<CriterionId>,
    /// The command is a criterion's proof already, with the same condition.
    pub is_already_a_proof: bool,
}

/// What a quotation is compared with.
pub struct QuotationChecker<'a> {
    pub document: &'a Document,
    pub criteria: &'a [Criterion],
    pub loose_proofs: &'a [ProofSpec],
    pub passed_over: &'a [PassedOver],
}

impl QuotationChecker<'_> {
    pub fn check(&self, quotation: &Quotation) -> Result<CheckedQuotation, String> {
        let quotable = Quotable::of(self.document, self.passed_over);
        let shown = one_line(quotation.command, 100);
        let quoted = quotable.as_written(quotation.command.trim());
        if !quotable.has_command(quoted) {
            return Err(format!(
                "`{shown}` does not stand word for word, as a whole command, in the contract outside its objective. Quote it exactly, or leave `command` out."
            ));
        }
        let Some(OneLine { mut command, pipelines }) = on_one_line(quoted) else {
            return Err(format!("`{shown}` cannot be put on one line. Quote its commands one by one."));
        };
        let folder = self.folder_for(quoted, quotation.folder.trim(), &quotable)?;
        if !["", "."].contains(&folder) {
            let stays_inside = !folder.starts_with(['/', '~', '-']) && !folder.contains("..");
            match shlex::try_quote(folder) {
                Ok(escaped) if stays_inside && quotable.mentions(folder.trim_end_matches('/')) => {
                    command = format!("cd {escaped} && {}", grouped(&command));
                }
                _ => return Err(format!("the contract names no folder `{}` of the project.", one_line(folder, 100))),
            }
        }

        let parsed = Command::new(&command, 0);
        let traits = parsed.traits();
        let mut condition = one_line(quotation.condition.trim().trim_start_matches(['→', ' ']), 500);
        // The prompt shows conditions in backticks, and a model may copy those.
        if condition.starts_with('`') {
            condition = condition.replace('`', "");
        }
        let mut expect = Expectation::default();
        let wording = expect
            .add(&[Piece::words(&condition)], traits)
            .map_err(|invalid| format!("the condition of `{shown}`: {}; {}.", invalid.cause, invalid.hint))?;
        if wording != Wording::Known {
            return Err(format!("`{}` is not one of the conditions given above.", standard_form(&condition)));
        }
        if condition.to_lowercase().contains("any exit") && !expect.reads_output() {
            return Err(format!("with `any exit code` alone, `{shown}` could never fail. Say what it must print."));
        }

        let holds_quoted =
            |text: &&PassedOver| text.command.as_ref().is_some_and(|code| has_whole_commands(code, quoted));
        let unresolved: Vec<&PassedOver> = self.passed_over.iter().filter(holds_quoted).collect();
        let source = ProofSource::Shell(command.clone());
        let criteria_proofs = || self.criteria.iter().flat_map(|criterion| &criterion.proofs);
        let existing: Vec<&ProofSpec> =
            criteria_proofs().chain(self.loose_proofs).filter(|proof| proof.source == source).collect();
        let has_same_condition =
            |proof: &ProofSpec| proof.expect == expect || (proof.expect.is_exit_zero() && expect.is_exit_zero());
        if unresolved.is_empty()
            && let Some(first) = existing.first()
            && !existing.iter().any(|proof| has_same_condition(proof))
        {
            return Err(format!(
                "the contract gives `{shown}` the condition \"{}\", which you cannot change. Leave it out.",
                first.expect
            ));
        }
        if traits.searches_or_counts() && existing.is_empty() {
            let lacks_condition = condition.is_empty() && parsed.needs_a_condition();
            let mixes_outputs = pipelines > 1 && expect.reads_output();
            if lacks_condition || mixes_outputs {
                return Err(format!(
                    "`{shown}` searches or counts. Quote each such command alone, with its `condition`."
                ));
            }
        }
        let resolves: Vec<CriterionId> = unresolved.iter().flat_map(|text| text.criteria.clone()).collect();
        let is_known =
            resolves.is_empty() && criteria_proofs().any(|proof| proof.source == source && has_same_condition(proof));
        Ok(CheckedQuotation { command, condition, resolves, is_already_a_proof: is_known })
    }

    /// The folder in which to run a command: the one that intake has `given`, or else that of a `cd` earlier in its
    /// block. If the contract names a folder in any other way, intake must give it.
    fn folder_for<'a>(&self, quoted: &str, given: &'a str, quotable: &'a Quotable) -> Result<&'a str, String> {
        if !given.is_empty() || quoted.starts_with("cd ") {
            return Ok(given);
        }
        let code = quotable.code.iter().find(|code| has_whole_commands(code, quoted));
        let before = code.and_then(|code| code.split(quoted).next()).unwrap_or_default();
        let earlier_commands = before.split(['\n', '&', ';']).map(|command| command.trim().trim_start_matches("$ "));
        let folders: Vec<&str> =
            earlier_commands.filter_map(|command| command.strip_prefix("cd ")?.split(" #").next()).collect();
        let mut comments = before.lines().filter_map(|line| line.split_once('#')).map(|(_, comment)| comment);
        let is_named_in_words = comments.any(names_a_folder)
            || self
                .passed_over
                .iter()
                .any(|text| text.reason == PassOverReason::NamesFolder && text.is_source_of(quoted));
        match folders[..] {
            [] if !is_named_in_words => Ok(""),
            [only] if !is_named_in_words => Ok(only.trim().trim_matches(['"', '\''])),
            _ => Err(format!(
                "the contract says where `{}` runs. Add `folder`, which is `.` for the top.",
                one_line(quoted, 100)
            )),
        }
    }
}

/// The text that intake may quote from: what the user wrote outside the objective.
#[derive(Default)]
struct Quotable {
    code: Vec<String>,
    prose: Vec<String>,
}

impl Quotable {
    fn of(document: &Document, passed_over: &[PassedOver]) -> Quotable {
        let mut quotable = Quotable::default();
        // Unresolved commands come first, since one from a table has had its `\|` put right already.
        quotable.code.extend(passed_over.iter().filter_map(|text| text.command.clone()));
        let first_body_line = document.line(document.body_start);
        let in_front_matter = passed_over.iter().filter(|text| text.line < first_body_line);
        quotable.prose.extend(in_front_matter.map(|text| text.text.clone()));
        let has_objective_section = document.section(Topic::Objective).is_some();
        for (index, section) in document.sections.iter().enumerate() {
            let is_top = index == 0 || (index == 1 && section.level() == Some(1));
            for (topic, block) in section.blocks_with_topics() {
                // Without an Objective section, the prose below the title is the objective.
                let is_implied_objective = is_top && !has_objective_section && block.kind == Kind::Paragraph;
                let is_off_limits = matches!(
                    topic,
                    Topic::Objective | Topic::Excluded | Topic::MasterPlan | Topic::Context | Topic::Log
                );
                if !is_implied_objective && !is_off_limits {
                    quotable.add(document, std::slice::from_ref(block));
                }
            }
        }
        quotable
    }

    fn add(&mut self, document: &Document, nodes: &[Node]) {
        for run in nodes.chunk_by(|one, next| one.is_inline() && next.is_inline()) {
            match run {
                [block] if matches!(block.kind, Kind::Fence(_) | Kind::Indented) => self.code.push(block.content()),
                [block] if document.source(block).trim_start().starts_with("<!--") => {}
                [block] if !block.is_inline() => self.add(document, &block.children),
                // A signed line holds an agent's words.
                line if document.is_signed(line) => {}
                line => {
                    let not_struck_out: Vec<Node> =
                        line.iter().filter(|node| node.kind != Kind::Struck).cloned().collect();
                    for piece in inline::pieces(&not_struck_out) {
                        match piece.form {
                            Form::Code => self.code.push(piece.text),
                            Form::Words | Form::Break => self.prose.push(piece.text),
                        }
                    }
                }
            }
        }
    }

    /// The contract's own spelling of a command, which may differ in a table's `\|` for a pipe.
    fn as_written<'a>(&'a self, command: &'a str) -> &'a str {
        let unescaped = command.replace("\\|", "|");
        self.code.iter().find(|code| code.replace("\\|", "|") == unescaped).map_or(command, String::as_str)
    }

    /// In prose a single word does not count, as nearly any text would then hold `true` or `test`.
    fn has_command(&self, command: &str) -> bool {
        self.code.iter().any(|code| has_whole_commands(code, command))
            || (command.contains([' ', '/']) && self.prose.iter().any(|prose| has_phrase(prose, command)))
    }

    fn mentions(&self, phrase: &str) -> bool {
        self.code.iter().chain(&self.prose).any(|text| has_phrase(text, phrase))
    }
}

/// Whether `quoted` is one or more whole commands of `code`. Part of a pipeline, or of the arguments, does not count.
fn has_whole_commands(code: &str, quoted: &str) -> bool {
    code.match_indices(quoted)
        .any(|(at, _)| command_starts_after(&code[..at]) && command_ends_before(&code[at + quoted.len()..]))
}

fn command_starts_after(code: &str) -> bool {
    let (lines_above, line) = code.rsplit_once('\n').unwrap_or(("", code));
    let lines_above = lines_above.trim_end();
    match line.trim() {
        "" | "$" => !lines_above.ends_with(['\\', '|']) || lines_above.ends_with("&& \\"),
        line => {
            let is_outside_quotes_and_comments = !line.contains('#') && shlex::split(line).is_some();
            (line.ends_with("&&") || line.ends_with(';')) && is_outside_quotes_and_comments
        }
    }
}

fn command_ends_before(code: &str) -> bool {
    let line = code.split('\n').next().unwrap_or_default();
    let is_comment = line.starts_with([' ', '\t']) && line.trim_start().starts_with('#');
    line.trim().is_empty() || line.trim_start().starts_with("&&") || line.starts_with(';') || is_comment
}

fn has_phrase(text: &str, phrase: &str) -> bool {
    let is_word_char = |c: char| c.is_alphanumeric() || "-_".contains(c);
    text.match_indices(phrase)
        .any(|(at, _)| !text[..at].ends_with(is_word_char) && !text[at + phrase.len()..].starts_with(is_word_char))
}

struct OneLine {
    command: String,
    /// How many pipelines it has, not counting `cd`.
    pipelines: usize,
}

/// Joins the lines of shell text with `&&`, and drops comments. Returns `None` if that would change its meaning.
fn on_one_line(code: &str) -> Option<OneLine> {
    let statements = shell::parse(code)?;
    let last = statements.last()?;
    let is_cd = |stage: &shell::Stage| stage.argv().first().is_some_and(|program| program == "cd");
    let all_pipelines = statements.iter().flat_map(|statement| &statement.pipelines);
    let pipelines = all_pipelines.filter(|pipeline| !pipeline.stages.first().is_some_and(is_cd)).count();
    if !code.contains('\n') {
        let command = if code.contains('#') { code.get(..last.range().end).unwrap_or(code) } else { code };
        return Some(OneLine { command: command.to_owned(), pipelines });
    }
    let mut lines = Vec::new();
    for statement in &statements {
        let line = code.get(statement.range())?.replace("\\\n", " ");
        if line.contains('\n') || line.contains("<<") || statement.is_background {
            return None;
        }
        lines.push(grouped(&line));
    }
    Some(OneLine { command: lines.join(" && "), pipelines })
}

/// Puts a command in brackets if it needs them to follow `&&`.
fn grouped(command: &str) -> String {
    if command.contains("||") || command.contains(';') { format!("({command})") } else { command.to_owned() }
}
