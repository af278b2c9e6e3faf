//! Edits a document by byte offset. All other bytes are copied as they are.

use std::ops::Range;

use serde_json::Value;

use super::document::Document;
use super::inline::single_line;
use super::lines::lines_with_offsets;
use super::outline::{Section, Topic};
use super::tree::{Kind, Node};
use crate::config::yaml;

/// Turns markdownlint off above the runner's text, since agents write lines of any length.
pub const LINT_OFF: &str = "<!-- markdownlint-disable -->";

/// Changes that are collected, and then applied together.
///
/// New text ends its lines with `\n`, and `apply` converts them to the document's own line ends. A change inside a
/// range that another change replaces has no effect.
#[derive(Default)]
pub struct Edits {
    changes: Vec<(Range<usize>, String)>,
    new_sections: String,
}

impl Edits {
    pub fn replace(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.changes.push((range, text.into()));
    }

    pub fn remove(&mut self, range: Range<usize>) {
        self.replace(range, "");
    }

    /// Inserts whole lines. They go before the text of any replacement that starts at the same offset.
    pub fn insert(&mut self, at: usize, lines: String) {
        if !lines.is_empty() {
            self.replace(at..at, lines);
        }
    }

    /// Makes a checkbox `[x]`, unless it is ticked already.
    pub fn tick(&mut self, checkbox: &Node) {
        if checkbox.kind != Kind::Checkbox(true) {
            self.rewrite_checkbox(checkbox, "[x]");
        }
    }

    /// Makes a checkbox `[ ]` if it is ticked. Another tool's `[-]` counts as unticked, and stays.
    pub fn untick(&mut self, checkbox: &Node) {
        if checkbox.kind != Kind::Checkbox(false) {
            self.rewrite_checkbox(checkbox, "[ ]");
        }
    }

    pub fn rewrite_checkbox(&mut self, checkbox: &Node, text: &str) {
        self.replace(checkbox.range.end.saturating_sub(3)..checkbox.range.end, text);
    }

    /// Changes the values of these keys in the front matter, and adds the keys that are missing.
    pub fn set_fields(&mut self, document: &Document, values: &[(&str, Value)]) {
        let fields = document.fields();
        let mut added = String::new();
        for (key, value) in values {
            let value = match value {
                Value::String(text) => yaml::format_scalar(&single_line(text)),
                other => other.to_string(),
            };
            match fields.iter().find(|field| field.key.eq_ignore_ascii_case(key)) {
                Some(field) => self.replace(field.value.clone(), format!(" {value}")),
                None => added.push_str(&format!("{key}: {value}\n")),
            }
        }
        match &document.front_matter {
            Some(front_matter) => self.insert(front_matter.end, added),
            None if added.is_empty() => {}
            None => self.insert(0, format!("---\n{added}---\n\n")),
        }
    }

    /// Adds a block at the end of a section, above any subsections.
    pub fn append(&mut self, document: &Document, section: &Section, block: &str) {
        self.append_within(document, section.range.clone(), block);
    }

    /// Adds a block after the last text in `range`, and keeps a blank line before the heading that follows.
    fn append_within(&mut self, document: &Document, range: Range<usize>, block: &str) {
        let at = document.whole_lines(range.clone()).end;
        let gap = if at == range.end && at < document.text.len() { "\n" } else { "" };
        self.insert(at, format!("\n{block}{gap}"));
    }

    /// Adds a section at the end of the document.
    pub fn add_section(&mut self, heading: &str, body: &str) {
        self.new_sections.push_str(&format!("\n## {heading}\n\n{body}"));
    }

    /// Removes the lines of a section that `is_generated` picks, and adds `block` at the section's end. If the section
    /// is missing, it is added under `heading`.
    pub fn replace_generated_lines(
        &mut self,
        document: &Document,
        topic: Topic,
        heading: &str,
        is_generated: impl Fn(&str) -> bool,
        block: &str,
    ) {
        let Some(section) = document.section(topic) else {
            if !block.is_empty() {
                self.add_section(heading, block);
            }
            return;
        };
        let with_subsections = section.range.start..section.end;
        let whole = document.whole_lines(with_subsections.clone());
        let mut previous_end = whole.start;
        for (start, line) in lines_with_offsets(&document.text, whole.clone()) {
            if line.trim().is_empty() {
                continue;
            }
            // The blank lines above a generated line go with it.
            if is_generated(line.trim_end()) && start > whole.start {
                self.remove(previous_end..start + line.len());
            }
            previous_end = start + line.len();
        }
        if !block.is_empty() {
            self.append_within(document, with_subsections, block);
        }
    }

    pub fn apply(mut self, document: &Document) -> String {
        let end = document.text.len();
        if !self.new_sections.is_empty() {
            let lint = if document.text.contains(LINT_OFF) { String::new() } else { format!("\n{LINT_OFF}\n") };
            self.changes.push((end..end, lint + &self.new_sections));
        }
        self.changes.sort_by_key(|(range, _)| (range.start, range.end));
        let mut text = String::with_capacity(end + 1024);
        let mut copied_to = 0;
        for (range, new) in self.changes {
            if !range.is_empty() && range.end <= copied_to {
                continue;
            }
            text.push_str(document.slice(copied_to..range.start));
            if range.is_empty() && new.ends_with('\n') && !text.is_empty() && !text.ends_with('\n') {
                text.push_str(document.line_end);
            }
            text.push_str(&new.replace('\n', document.line_end));
            copied_to = copied_to.max(range.end);
        }
        text + document.slice(copied_to..end)
    }
}
