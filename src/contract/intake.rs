//! Writes text that is data, an objective or intake's reading, so that it can never be read as more.

use anyhow::{Result, ensure};

use super::criteria::UNWRITTEN;
use super::expectation::standard_form;
use super::markdown::inline::{self, code_span, escape};
use super::markdown::table::{self, Table};
use super::markdown::{Document, Edits, Kind, Node, Topic, is_one_of, signature};
use super::{Author, Contract, settings};
use crate::config::{Budget, Check, yaml};
use crate::ids::{CriterionId, GoalId};
use crate::text::one_line;

const HEADING: &str = "Read by intake";
/// Ends each line that intake's next reading replaces.
const MARK: &str = "<!-- intake -->";
/// Starts the comment that holds a digest of each thing that intake was asked about.
const ASKED: &str = "<!-- intake has read:";

/// A criterion from intake, or a proof for one that a person wrote.
#[derive(Clone, Debug, Default)]
pub struct Drawn {
    pub id: CriterionId,
    pub text: String,
    /// The name of a configured check.
    pub check: Option<String>,
    /// A command of the contract, and its condition.
    pub quoted: Option<(String, String)>,
    pub needs_new_tests: bool,
}

/// A new GOAL.md, from which `objective` reads back exactly.
pub fn draft(id: &GoalId, objective: &str) -> String {
    let is_plain = escape(objective) == objective && !objective.contains(':');
    let longest_run = objective.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    let body = if is_plain { objective.to_owned() } else { format!("{fence}text\n{objective}\n{fence}") };
    let first_line = objective.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or(objective);
    let title = inline::escape_around_code(&one_line(first_line, 72));
    // Filled from the end, so that no value is searched for the next mark.
    include_str!("../../templates/GOAL.md")
        .replacen("{{objective}}", &body, 1)
        .replacen("{{title}}", &title, 1)
        .replacen("{{id}}", &yaml::scalar(id), 1)
}

/// The digests of what intake has been asked about.
pub(super) fn asked(document: &Document) -> std::collections::HashSet<&str> {
    let comments =
        document.blocks(Topic::Intake).filter_map(|block| document.slice(block.range.clone()).strip_prefix(ASKED));
    comments.flat_map(str::split_whitespace).collect()
}

fn is_intakes(line: &str) -> bool {
    line.ends_with(MARK) || line.starts_with(ASKED)
}

impl Drawn {
    /// Each command as code, with its condition as Markdown.
    fn proofs(&self) -> Vec<(String, String)> {
        let check = self.check.iter().filter(|name| Check::is_valid_name(name));
        let mut proofs: Vec<_> = check.map(|name| (format!("`verify.{name}`"), String::new())).collect();
        proofs.extend(self.quoted.iter().map(|(command, condition)| (code_span(command), standard_form(condition))));
        if let Some((_, condition)) = proofs.first_mut().filter(|_| self.needs_new_tests) {
            *condition += if condition.is_empty() { "with new tests" } else { ", with new tests" };
        }
        proofs
    }
}

impl Contract {
    /// The contract as intake is to read it: without the lines of an earlier reading.
    pub fn before_intake(&self) -> Result<Contract> {
        let mut edits = Edits::default();
        edits.set_own_lines(&self.document, (Topic::Intake, HEADING), is_intakes, "");
        self.edited(edits)
    }

    /// The ids that new criteria get, in order.
    pub fn free_ids(&self) -> impl Iterator<Item = CriterionId> {
        let ids = (self.criteria.len() + 1..).map(|number| CriterionId::new(format!("C{number}")));
        ids.filter(|id| !self.criteria.iter().any(|written| written.id.eq_ignore_ascii_case(id)))
    }

    /// The file with intake's reading. It is an error if the file would not then read as intake meant it.
    pub fn with_reading(&self, drawn: &[Drawn], budget: Budget) -> Result<Vec<u8>> {
        let before = self.before_intake()?;
        let is_plain =
            before.passed_over.is_empty() && !before.is_task_list() && drawn.iter().all(|it| it.quoted.is_none());
        let plain = is_plain.then(|| before.edited(before.as_criteria(drawn))).transpose()?;
        let after = match plain.filter(|plain| plain.passed_over.is_empty() && budget == Budget::default()) {
            Some(plain) => plain,
            None => {
                // Intake's own words are read like any others, so what is passed over is known only once they are written.
                let unanswered = before.edited(before.as_section(drawn, budget, &[]))?;
                let digests: Vec<String> = unanswered.passed_over.iter().map(|it| it.digest()).collect();
                before.edited(before.as_section(drawn, budget, &digests))?
            }
        };
        ensure!(!after.needs_intake(), "the reading cannot be added to the end of {}", self.document.path.display());
        for drawn in drawn {
            let proofs = after.criteria.iter().find(|criterion| criterion.id == drawn.id).map(|it| it.proofs.len());
            ensure!(proofs >= Some(drawn.proofs().len()), "{} does not read back as it was given", drawn.id);
        }
        Ok(after.document.encode(&after.document.text))
    }

    fn edited(&self, edits: Edits) -> Result<Contract> {
        Contract::of(self.document.with_text(edits.apply(&self.document))?, self.configured.clone())
    }

    fn as_section(&self, drawn: &[Drawn], budget: Budget, digests: &[String]) -> Edits {
        // The tools that write task lists count every box as a task.
        let tick = if self.is_task_list() { "" } else { "[ ] " };
        let mut lines = Vec::new();
        for drawn in drawn {
            let is_new = self.criteria.iter().all(|written| written.id != drawn.id);
            if is_new {
                lines.push(format!("- {tick}{}: {}", drawn.id, escape(&drawn.text)));
            }
            let start = if is_new { "  -".to_owned() } else { format!("- {}:", drawn.id) };
            for (command, condition) in drawn.proofs() {
                let arrow = if condition.is_empty() { "" } else { " → " };
                lines.push(format!("{start} Proof: {command}{arrow}{condition}"));
            }
        }
        lines.extend(settings::written(budget).iter().map(|limit| format!("- {limit}")));
        let mut body: String = lines.iter().map(|line| format!("{line} {MARK}\n")).collect();
        if !digests.is_empty() {
            body += &format!("{}{ASKED} {} -->\n", if body.is_empty() { "" } else { "\n" }, digests.join(" "));
        }
        let mut edits = Edits::default();
        if self.criteria.is_empty() {
            self.placeholders.iter().for_each(|range| edits.remove(self.document.whole_lines(range.clone())));
        }
        match self.document.section(Topic::Intake) {
            Some(section) => edits.append(&self.document, section, &body),
            None => edits.insert(self.end_of_written_part(), format!("\n## {HEADING}\n\n{body}")),
        }
        edits
    }

    /// Criteria that were drawn from the objective alone go where a person would have written them.
    fn as_criteria(&self, drawn: &[Drawn]) -> Edits {
        let document = &self.document;
        let mut list = String::new();
        let mut rows = vec![["Criterion", "Verification command", "Expected"].map(str::to_owned).to_vec()];
        for drawn in drawn {
            let text = escape(&drawn.text);
            // Signed, it is not taken for a placeholder.
            let mark = if is_one_of(&text, UNWRITTEN) { signature(Author::Planner) } else { "" };
            list += &format!("- [ ] {}: {text}{mark}\n", drawn.id);
            rows.extend(
                drawn.proofs().into_iter().map(|(command, condition)| vec![drawn.id.to_string(), command, condition]),
            );
        }
        let mut edits = Edits::default();
        let mut new_sections = String::new();
        let mut placeholders = self.placeholders.iter().map(|range| document.whole_lines(range.clone()));
        match (placeholders.next(), document.section(Topic::Criteria)) {
            (Some(first), _) => edits.replace(first, list),
            (None, Some(section)) => edits.append(document, section, &list),
            (None, None) => new_sections = format!("\n## Completion Criteria\n\n{list}"),
        }
        placeholders.for_each(|lines| edits.remove(lines));
        let evidence = table::render(&rows);
        match (document.blocks(Topic::Evidence).find(|block| is_blank_table(block)), document.section(Topic::Evidence))
        {
            (Some(blank), _) => edits.replace(document.whole_lines(blank.range.clone()), evidence),
            _ if rows.len() == 1 => {}
            (None, Some(section)) => edits.append(document, section, &evidence),
            (None, None) => new_sections.push_str(&format!("\n## Evidence Required\n\n{evidence}")),
        }
        edits.insert(self.end_of_written_part(), new_sections);
        edits
    }

    /// Ahead of the runner's sections, unless a person has written more below those.
    fn end_of_written_part(&self) -> usize {
        let document = &self.document;
        let is_runners = |topic| matches!(topic, Topic::MasterPlan | Topic::Context | Topic::Log);
        let next = document.sections.iter().rev().take_while(|section| is_runners(section.topic)).last();
        let end = next.map_or(document.text.len(), |section| section.range.start);
        document.whole_lines(0..end).end.min(end)
    }
}

/// A table with no rows but a template's placeholders.
fn is_blank_table(block: &Node) -> bool {
    let is_blank = |row: &Node| {
        let command = table::cell(row, Some(1));
        inline::is_all(&Kind::Emphasis, command) && !inline::plain(command).contains('`')
            || inline::plain(&row.children).is_empty()
    };
    block.kind == Kind::Table && Table::new(block).rows.iter().all(is_blank)
}
