//! Writes text that is data, an objective or a model's criteria, so that it can never be read as more.

use super::criteria::UNWRITTEN;
use super::markdown::inline::{self, escape};
use super::markdown::table::{self, Table};
use super::markdown::{Edits, Kind, Node, Topic, is_one_of, signature};
use super::{Author, Contract};
use crate::config::{Check, yaml};
use crate::text::one_line;

/// A new GOAL.md, from which `objective` reads back exactly.
pub fn draft(id: &str, objective: &str) -> String {
    let is_plain = escape(objective) == objective && !objective.ends_with(':');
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

impl Contract {
    /// The file with intake's criteria, each a text and perhaps the name of the check that proves it.
    /// `with_new_tests` are the indices of those that demand new tests.
    pub fn with_criteria(&self, drawn: &[(String, Option<String>)], with_new_tests: &[usize]) -> Vec<u8> {
        let document = &self.document;
        let free_ids =
            (1..).map(|number| format!("C{number}")).filter(|id| self.criteria.iter().all(|old| old.id != *id));
        let mut list = String::new();
        let mut rows = vec![["Criterion", "Verification command", "Expected"].map(str::to_owned).to_vec()];
        for (id, (index, (text, check))) in free_ids.zip(drawn.iter().enumerate()) {
            let text = escape(text);
            // Signed, it is not taken for a placeholder.
            let mark = if is_one_of(&text, UNWRITTEN) { signature(Author::Planner) } else { "" };
            list.extend([format!("- [ ] {id}: {text}{mark}").as_str(), "\n"]);
            if let Some(name) = check.as_ref().filter(|name| Check::is_valid_name(name)) {
                let expected = if with_new_tests.contains(&index) { "with new tests" } else { "" };
                rows.push(vec![id, format!("`verify.{name}`"), expected.into()]);
            }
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
        let is_runners = |topic| matches!(topic, Topic::MasterPlan | Topic::Context | Topic::Log);
        let next = document.sections.iter().find(|section| is_runners(section.topic));
        let end = next.map_or(document.text.len(), |section| section.range.start);
        edits.insert(document.whole_lines(0..end).end.min(end), new_sections);
        document.encode(&edits.apply(document))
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
