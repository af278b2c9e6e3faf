//! Checks that what intake quotes stands in the contract. An `Err` is in words for intake's next attempt.

use super::criteria::commands::{Command, names_a_folder};
use super::expectation::{Understood, standard_form};
use super::markdown::inline::{self, Form, Piece};
use super::markdown::{Kind, Node, Topic};
use super::{Contract, Expectation, Reason, Source, settings};
use crate::config::Budget;
use crate::ids::CriterionId;
use crate::shell;
use crate::text::one_line;

/// What intake gave for one command.
pub struct Quotation<'a> {
    pub command: &'a str,
    pub condition: &'a str,
    /// Where the contract says that it runs.
    pub folder: &'a str,
}

/// A quotation that holds.
pub struct Quoted {
    /// On one line.
    pub command: String,
    pub condition: String,
    /// The criteria whose unresolved command it is.
    pub resolves: Vec<CriterionId>,
    /// The grammar has read it just so, as the proof of a criterion.
    pub is_known: bool,
}

/// A person's text outside the objective.
#[derive(Default)]
struct Quotable {
    code: Vec<String>,
    prose: Vec<String>,
}

impl Contract {
    pub fn quote(&self, quotation: &Quotation) -> Result<Quoted, String> {
        let said = quotation.command.trim();
        let shown = one_line(said, 100);
        let quotable = self.quotable();
        // A table writes a pipe as `\|`.
        let is_same = |code: &&String| code.replace("\\|", "|") == said.replace("\\|", "|");
        let said = quotable.code.iter().find(is_same).map_or(said, String::as_str);
        let is_in_prose = |prose: &String| said.contains([' ', '/']) && has_phrase(prose, said);
        if !quotable.code.iter().any(|code| has_commands(code, said)) && !quotable.prose.iter().any(is_in_prose) {
            return Err(format!(
                "`{shown}` does not stand word for word, as a whole command, in the contract outside its objective. Quote it exactly, or leave `command` out."
            ));
        }
        let (mut command, parts) =
            on_one_line(said).ok_or(format!("`{shown}` cannot be put on one line. Quote its commands one by one."))?;
        let folder = self.folder_of(said, quotation.folder.trim(), &quotable)?;
        if !["", "."].contains(&folder) {
            let stays_inside = !folder.starts_with(['/', '~', '-']) && !folder.contains("..");
            let is_named =
                quotable.code.iter().chain(&quotable.prose).any(|text| has_phrase(text, folder.trim_end_matches('/')));
            let quoted = shlex::try_quote(folder).ok().filter(|_| stays_inside && is_named);
            let quoted =
                quoted.ok_or(format!("the contract names no folder `{}` of the project.", one_line(folder, 100)))?;
            command = format!("cd {quoted} && {}", grouped(&command));
        }

        let tool = Command::new(&command, 0).tool();
        let condition = one_line(quotation.condition.trim().trim_start_matches(['→', ' ']), 500);
        // The prompt shows conditions in backticks.
        let condition = if condition.starts_with('`') { condition.replace('`', "") } else { condition };
        let mut expect = Expectation::default();
        let understood = expect
            .add(&[Piece::words(&condition)], tool)
            .map_err(|why| format!("the condition of `{shown}`: {why}."))?;
        if understood != Understood::Whole {
            return Err(format!("`{}` is not one of the conditions given above.", standard_form(&condition)));
        }
        if condition.to_lowercase().contains("any exit") && !expect.reads_output() {
            return Err(format!("with `any exit code` alone, `{shown}` could never fail. Say what it must print."));
        }
        let unresolved =
            self.passed_over.iter().filter(|it| it.command.as_ref().is_some_and(|code| has_commands(code, said)));
        let is_it = |proof: &&super::Proof| proof.source == Source::Shell(command.clone());
        let of_criteria: Vec<_> = self.criteria.iter().flat_map(|criterion| &criterion.proofs).filter(is_it).collect();
        let read: Vec<_> = of_criteria.iter().copied().chain(self.loose_proofs.iter().filter(is_it)).collect();
        let is_as_read =
            |proof: &&super::Proof| proof.expect == expect || proof.expect.is_exit_zero() && expect.is_exit_zero();
        if unresolved.clone().next().is_none()
            && let Some(first) = read.first().filter(|_| !read.iter().any(is_as_read))
        {
            return Err(format!(
                "the contract gives `{shown}` the condition \"{}\", which you cannot change. Leave it out.",
                first.expect
            ));
        }
        if tool.searches_or_counts()
            && read.is_empty()
            && (condition.is_empty() && Command::new(&command, 0).lacks_verdict() || parts > 1 && expect.reads_output())
        {
            return Err(format!("`{shown}` searches or counts. Quote each such command alone, with its `condition`."));
        }
        let resolves: Vec<CriterionId> = unresolved.flat_map(|it| it.criteria.clone()).collect();
        Ok(Quoted { is_known: resolves.is_empty() && of_criteria.iter().any(is_as_read), command, condition, resolves })
    }

    /// A command runs where the contract has it run: after its block's `cd`, or in a folder that is named beside it.
    fn folder_of<'a>(&self, said: &str, given: &'a str, quotable: &'a Quotable) -> Result<&'a str, String> {
        if !given.is_empty() || said.starts_with("cd ") {
            return Ok(given);
        }
        let code = quotable.code.iter().find(|code| has_commands(code, said));
        let before = code.and_then(|code| code.split(said).next()).unwrap_or_default();
        let steps = before.split(['\n', '&', ';']).map(|step| step.trim().trim_start_matches("$ "));
        let folders: Vec<&str> = steps.filter_map(|step| step.strip_prefix("cd ")?.split(" #").next()).collect();
        let mut comments = before.lines().filter_map(|line| line.split_once('#')).map(|(_, comment)| comment);
        let is_named = comments.any(names_a_folder)
            || self.passed_over.iter().any(|it| it.reason == Reason::Folder && it.holds(said));
        match folders[..] {
            [] if !is_named => Ok(""),
            [only] if !is_named => Ok(only.trim().trim_matches(['"', '\''])),
            _ => Err(format!(
                "the contract says where `{}` runs. Add `folder`, which is `.` for the top.",
                one_line(said, 100)
            )),
        }
    }

    /// Those of intake's limits that the text states, and that are tighter than `present`.
    pub fn tightened(&self, said: Budget, present: Budget) -> Result<Budget, String> {
        let text = self.passed_over.iter().fold(self.human_text(), |text, it| text + "\n" + &it.text);
        let tighter = |key: &str, said: Option<f64>, present: Option<f64>| match said {
            Some(said) if present.is_some_and(|present| said >= present) => Ok(None),
            Some(said) if !settings::states(&text, key, said) => {
                Err(format!("the contract states no {key} of {said}. Leave it out."))
            }
            _ => Ok(said),
        };
        let iterations =
            tighter("max_iterations", said.max_iterations.map(f64::from), present.max_iterations.map(f64::from))?;
        let tokens =
            tighter("max_tokens", said.max_tokens.map(|it| it as f64), present.max_tokens.map(|it| it as f64))?;
        Ok(Budget {
            max_iterations: iterations.and(said.max_iterations),
            max_hours: tighter("max_hours", said.max_hours, present.max_hours)?,
            max_tokens: tokens.and(said.max_tokens),
            max_cost_usd: tighter("max_cost_usd", said.max_cost_usd, present.max_cost_usd)?,
        })
    }

    fn quotable(&self) -> Quotable {
        let mut quotable = Quotable::default();
        // These come first, as a table's are already as they are to be run.
        quotable.code.extend(self.passed_over.iter().filter_map(|it| it.command.clone()));
        let in_front_matter = |it: &&super::PassedOver| it.line < self.document.line(self.document.body);
        quotable.prose.extend(self.passed_over.iter().filter(in_front_matter).map(|it| it.text.clone()));
        let has_objective = self.document.section(Topic::Objective).is_some();
        for (index, section) in self.document.sections.iter().enumerate() {
            let is_top =
                index == 0 || index == 1 && section.heading.as_ref().is_some_and(|it| it.kind == Kind::Heading(1));
            for (topic, block) in section.topics() {
                // Where no heading names the objective, it is the prose below the title.
                let is_objective =
                    topic == Topic::Objective || is_top && !has_objective && block.kind == Kind::Paragraph;
                if !is_objective && !matches!(topic, Topic::Excluded | Topic::MasterPlan | Topic::Context | Topic::Log)
                {
                    self.collect(std::slice::from_ref(block), &mut quotable);
                }
            }
        }
        quotable
    }

    fn collect(&self, nodes: &[Node], quotable: &mut Quotable) {
        for run in nodes.chunk_by(|one, next| one.is_inline() && next.is_inline()) {
            match run {
                [block] if matches!(block.kind, Kind::Fence(_) | Kind::Indented) => quotable.code.push(block.content()),
                [block] if self.document.slice(block.range.clone()).trim_start().starts_with("<!--") => {}
                [block] if !block.is_inline() => self.collect(&block.children, quotable),
                // The runner's lines hold agents' words.
                line if self.document.is_signed(line) => {}
                line => {
                    let in_force: Vec<Node> = line.iter().filter(|node| node.kind != Kind::Struck).cloned().collect();
                    for piece in inline::pieces(&in_force) {
                        if piece.form == Form::Code { &mut quotable.code } else { &mut quotable.prose }
                            .push(piece.text);
                    }
                }
            }
        }
    }
}

/// Whether `said` is one or more whole commands of `code`. A part of a pipeline or of the arguments is another command.
fn has_commands(code: &str, said: &str) -> bool {
    code.match_indices(said).any(|(at, _)| {
        let (above, before) = code[..at].rsplit_once('\n').unwrap_or(("", &code[..at]));
        let after = code[at + said.len()..].split('\n').next().unwrap_or_default();
        let starts = match before.trim() {
            "" | "$" => !above.trim_end().ends_with(['\\', '|']) || above.trim_end().ends_with("&& \\"),
            before => {
                (before.ends_with("&&") || before.ends_with(';'))
                    && !before.contains('#')
                    && shlex::split(before).is_some()
            }
        };
        starts
            && (after.trim().is_empty()
                || after.trim_start().starts_with("&&")
                || after.starts_with(';')
                || after.starts_with([' ', '\t']) && after.trim_start().starts_with('#'))
    })
}

fn has_phrase(text: &str, phrase: &str) -> bool {
    let goes_on = |c: char| c.is_alphanumeric() || "-_".contains(c);
    text.match_indices(phrase)
        .any(|(at, _)| !text[..at].ends_with(goes_on) && !text[at + phrase.len()..].starts_with(goes_on))
}

/// Lines joined by `&&`, and how many of their commands do more than change the folder.
fn on_one_line(lines: &str) -> Option<(String, usize)> {
    let statements = shell::parse(lines).filter(|statements| !statements.is_empty())?;
    let pipelines = statements.iter().flat_map(|statement| &statement.pipelines);
    let parts = pipelines
        .filter(|it| it.stages.first().is_none_or(|stage| stage.argv().first().is_none_or(|it| it != "cd")))
        .count();
    if !lines.contains('\n') {
        return Some((
            lines.get(..statements.last()?.range().end).filter(|_| lines.contains('#')).unwrap_or(lines).to_owned(),
            parts,
        ));
    }
    let line = |statement: &shell::Statement| {
        let line = lines.get(statement.range())?.replace("\\\n", " ");
        (!line.contains('\n') && !line.contains("<<") && !statement.is_background).then(|| grouped(&line))
    };
    Some((statements.iter().map(line).collect::<Option<Vec<_>>>()?.join(" && "), parts))
}

/// So that it can follow `&&`.
fn grouped(command: &str) -> String {
    if command.contains("||") || command.contains(';') { format!("({command})") } else { command.to_owned() }
}
