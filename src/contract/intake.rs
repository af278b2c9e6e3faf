//! Writes intake's criteria, proofs and limits into the contract. A model's words are escaped, so that they can never
//! be read back as a command.

use std::collections::HashSet;
use std::ops::Range;

use super::criteria::PLACEHOLDERS;
use super::expectation::standard_form;
use super::markdown::inline::{self, code_span, escape, plain_text};
use super::markdown::table::{self, Table};
use super::markdown::{Document, Edits, Kind, Node, Topic, is_one_of};
use super::{Criterion, StepAuthor, limits};
use crate::config::{Budget, Check};
use crate::ids::CriterionId;

const HEADING: &str = "Read by intake";
/// Ends each line that intake wrote, and that its next run replaces.
const LINE_MARKER: &str = "<!-- intake -->";
/// Starts the comment that holds a digest of each thing that intake was asked about.
const DIGESTS_MARKER: &str = "<!-- intake has read:";

/// A criterion that intake wrote. If `id` is that of one of the user's criteria, it only adds proofs to that one.
#[derive(Clone, Debug, Default)]
pub struct IntakeCriterion {
    pub id: CriterionId,
    pub text: String,
    /// The name of a check in the config.
    pub check: Option<String>,
    /// A command that intake quoted from the contract, and its condition.
    pub quoted: Option<(String, String)>,
    pub needs_new_tests: bool,
}

/// A proof, ready to be written into a list or a table.
struct ProofMarkdown {
    command: String,
    condition: String,
}

impl IntakeCriterion {
    fn proofs(&self) -> Vec<ProofMarkdown> {
        let mut proofs = Vec::new();
        if let Some(name) = &self.check
            && Check::is_valid_name(name)
        {
            proofs.push(ProofMarkdown { command: format!("`verify.{name}`"), condition: String::new() });
        }
        if let Some((command, condition)) = &self.quoted {
            proofs.push(ProofMarkdown { command: code_span(command), condition: standard_form(condition) });
        }
        if self.needs_new_tests
            && let Some(first) = proofs.first_mut()
        {
            first.condition += if first.condition.is_empty() { "with new tests" } else { ", with new tests" };
        }
        proofs
    }

    /// Whether `criteria` has this one, with at least as many proofs.
    pub(super) fn is_among(&self, criteria: &[Criterion]) -> bool {
        let criterion = criteria.iter().find(|criterion| criterion.id == self.id);
        criterion.is_some_and(|criterion| criterion.proofs.len() >= self.proofs().len())
    }
}

/// The digests of the passed-over texts that intake has been asked about.
pub fn answered_digests(document: &Document) -> HashSet<&str> {
    let comments =
        document.blocks(Topic::Intake).filter_map(|block| document.source(block).strip_prefix(DIGESTS_MARKER));
    comments.flat_map(str::split_whitespace).collect()
}

/// The edits that remove all that intake wrote in its section.
pub fn clear_section(document: &Document) -> Edits {
    let is_from_intake = |line: &str| line.ends_with(LINE_MARKER) || line.starts_with(DIGESTS_MARKER);
    let mut edits = Edits::default();
    edits.replace_generated_lines(document, Topic::Intake, HEADING, is_from_intake, "");
    edits
}

/// Works out the edits that add intake's criteria to a contract.
pub struct IntakeWriter<'a> {
    pub document: &'a Document,
    pub user_criteria: &'a [Criterion],
    pub placeholders: &'a [Range<usize>],
    pub is_task_list: bool,
    pub additions: &'a [IntakeCriterion],
}

impl IntakeWriter<'_> {
    /// Writes everything into intake's own section, with the `digests` of what it was asked about.
    pub fn in_own_section(&self, budget: Budget, digests: &[String]) -> Edits {
        // The tools that write task lists count every checkbox as a task.
        let checkbox = if self.is_task_list { "" } else { "[ ] " };
        let mut lines = Vec::new();
        for addition in self.additions {
            let is_new = self.user_criteria.iter().all(|criterion| criterion.id != addition.id);
            if is_new {
                lines.push(format!("- {checkbox}{}: {}", addition.id, escape(&addition.text)));
            }
            let start = if is_new { "  -".to_owned() } else { format!("- {}:", addition.id) };
            for ProofMarkdown { command, condition } in addition.proofs() {
                let arrow = if condition.is_empty() { "" } else { " → " };
                lines.push(format!("{start} Proof: {command}{arrow}{condition}"));
            }
        }
        lines.extend(limits::budget_lines(budget).iter().map(|limit| format!("- {limit}")));
        let mut body: String = lines.iter().map(|line| format!("{line} {LINE_MARKER}\n")).collect();
        if !digests.is_empty() {
            let gap = if body.is_empty() { "" } else { "\n" };
            body += &format!("{gap}{DIGESTS_MARKER} {} -->\n", digests.join(" "));
        }
        let mut edits = Edits::default();
        if self.user_criteria.is_empty() {
            for placeholder in self.placeholders {
                edits.remove(self.document.whole_lines(placeholder.clone()));
            }
        }
        match self.document.section(Topic::Intake) {
            Some(section) => edits.append(self.document, section, &body),
            None => edits.insert(self.end_of_user_sections(), format!("\n## {HEADING}\n\n{body}")),
        }
        edits
    }

    /// Writes the criteria where a user would have: under Completion Criteria and Evidence Required.
    pub fn in_standard_sections(&self) -> Edits {
        let document = self.document;
        let mut list = String::new();
        let mut rows = vec![["Criterion", "Verification command", "Expected"].map(str::to_owned).to_vec()];
        for addition in self.additions {
            let text = escape(&addition.text);
            // The signature keeps a text such as "TODO" from being read as a placeholder.
            let signature = if is_one_of(&text, PLACEHOLDERS) { StepAuthor::Planner.signature() } else { "" };
            list += &format!("- [ ] {}: {text}{signature}\n", addition.id);
            for proof in addition.proofs() {
                rows.push(vec![addition.id.to_string(), proof.command, proof.condition]);
            }
        }
        let mut edits = Edits::default();
        let mut new_sections = String::new();
        if let Some((first, others)) = self.placeholders.split_first() {
            edits.replace(document.whole_lines(first.clone()), list);
            for other in others {
                edits.remove(document.whole_lines(other.clone()));
            }
        } else if let Some(section) = document.section(Topic::Criteria) {
            edits.append(document, section, &list);
        } else {
            new_sections += &format!("\n## Completion Criteria\n\n{list}");
        }
        let evidence = table::render(&rows);
        let has_proofs = rows.len() > 1;
        if let Some(blank) = document.blocks(Topic::Evidence).find(|block| is_blank_table(block)) {
            edits.replace(document.whole_lines(blank.range.clone()), evidence);
        } else if has_proofs {
            match document.section(Topic::Evidence) {
                Some(section) => edits.append(document, section, &evidence),
                None => new_sections += &format!("\n## Evidence Required\n\n{evidence}"),
            }
        }
        edits.insert(self.end_of_user_sections(), new_sections);
        edits
    }

    /// The offset above the runner's sections at the end of the file.
    fn end_of_user_sections(&self) -> usize {
        let document = self.document;
        let from_the_end = document.sections.iter().rev();
        let generated =
            from_the_end.take_while(|section| matches!(section.topic, Topic::MasterPlan | Topic::Context | Topic::Log));
        let end = generated.last().map_or(document.text.len(), |section| section.range.start);
        document.whole_lines(0..end).end.min(end)
    }
}

/// Whether a block is a table with no rows but a template's placeholders.
fn is_blank_table(block: &Node) -> bool {
    let is_blank = |row: &Node| {
        let command = table::cell(row, Some(1));
        let is_placeholder = inline::is_italic(command) && !plain_text(command).contains('`');
        is_placeholder || plain_text(&row.children).is_empty()
    };
    block.kind == Kind::Table && Table::new(block).rows.iter().all(is_blank)
}
