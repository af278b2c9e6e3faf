//! Changes to a document by byte offset. What no edit names is copied as it is.

use std::ops::Range;

use super::{Document, Node, Section, Topic};

/// Turns markdownlint off from where the runner's text starts: agents' lines are as long as they are.
pub const LINT_OFF: &str = "<!-- markdownlint-disable -->";

/// Texts end their lines with `\n`; `apply` gives them the document's own line ends. A change
/// within a range that is replaced has no effect.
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

    /// Adds whole lines, before whatever else is done at this offset.
    pub fn insert(&mut self, at: usize, lines: String) {
        if !lines.is_empty() {
            self.replace(at..at, lines);
        }
    }

    pub fn set_tick(&mut self, tick: &Node, ticked: bool) {
        if tick.kind != super::Kind::Tick(ticked) {
            self.set_box(tick, if ticked { "[x]" } else { "[ ]" });
        }
    }

    pub fn set_box(&mut self, tick: &Node, text: &str) {
        self.replace(tick.range.end.saturating_sub(3)..tick.range.end, text);
    }

    /// Adds a block at the end of a section's own text.
    pub fn append(&mut self, document: &Document, section: &Section, block: &str) {
        let at = document.whole_lines(section.range.clone()).end;
        let gap = if at == section.range.end && at < document.text.len() { "\n" } else { "" };
        self.insert(at, format!("\n{block}{gap}"));
    }

    /// Adds a section at the end of the document.
    pub fn add_section(&mut self, heading: &str, body: &str) {
        self.new_sections.push_str(&format!("\n## {heading}\n\n{body}"));
    }

    /// Replaces the lines of a section that `is_own` picks by `block`, which goes last.
    pub fn set_own_lines(
        &mut self,
        document: &Document,
        (topic, heading): (Topic, &str),
        is_own: impl Fn(&str) -> bool,
        block: &str,
    ) {
        let Some(section) = document.section(topic) else {
            if !block.is_empty() {
                self.add_section(heading, block);
            }
            return;
        };
        let whole = document.whole_lines(section.range.start..section.end);
        let mut last_end = whole.start;
        for (start, line) in super::lines(&document.text, whole.clone()).filter(|(_, line)| !line.trim().is_empty()) {
            if is_own(line.trim_end()) && start > whole.start {
                self.remove(last_end..start + line.len());
            }
            last_end = start + line.len();
        }
        if !block.is_empty() {
            let gap = if whole.end == section.end && whole.end < document.text.len() { "\n" } else { "" };
            self.insert(whole.end, format!("\n{block}{gap}"));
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
        let mut done = 0;
        for (range, new) in self.changes {
            if !range.is_empty() && range.end <= done {
                continue;
            }
            text.push_str(document.slice(done..range.start));
            if range.is_empty() && new.ends_with('\n') && !text.is_empty() && !text.ends_with('\n') {
                text.push_str(document.line_end);
            }
            text.push_str(&new.replace('\n', document.line_end));
            done = done.max(range.end);
        }
        text + document.slice(done..end)
    }
}
