//! Reads and writes the steps of one phase, in the contract or in a phase file.
//!
//! The runner signs the steps that it adds, and rewrites them freely. In a step that the user wrote, it changes only
//! the checkbox and a note at the end of the line.

use std::ops::Range;

use anyhow::Result;

use super::phase::{MAX_STEPS, Step, StepState};
use crate::contract::author::{self, StepAuthor};
use crate::contract::markdown::inline::{self, escape_around_code, plain_text, single_line};
use crate::contract::markdown::{Document, Edits, Item, Kind, Node, Topic};

const DROPPED: &str = "**(dropped)**";
/// Marks a step of the user's that the current plan does not have.
const SET_ASIDE: &str = "<!-- set aside -->";

/// A list item that has a checkbox, and no checkboxes below it.
struct Entry<'a> {
    step: Step,
    is_signed: bool,
    is_set_aside: bool,
    is_placeholder: bool,
    node: &'a Node,
    checkbox: &'a Node,
    /// The runner's note at the end of the line. The range is empty if there is none.
    note: Range<usize>,
    /// The enclosing items that have checkboxes, outermost first.
    parents: Vec<&'a Node>,
}

impl<'a> Entry<'a> {
    fn new(document: &Document, node: &'a Node, checkbox: &'a Node, parents: &[&'a Node]) -> Entry<'a> {
        let item = node.as_item();
        let note_index = item.head.iter().position(|node| [DROPPED, SET_ASIDE].contains(&document.source(node)));
        let (words, note) = item.head.split_at(note_index.unwrap_or(item.head.len()));
        let note_marker = note.first().map(|marker| document.source(marker));
        let line_end = item.head.last().map_or(checkbox.range.end, |last| last.range.end);
        let note_start = match note.first() {
            Some(marker) if document.slice(0..marker.range.start).ends_with(' ') => marker.range.start - 1,
            Some(marker) => marker.range.start,
            None => line_end,
        };
        // A signed step becomes the user's once they write something below it.
        let signed_by = match item.head.last() {
            Some(last) if item.below.is_empty() => StepAuthor::of_signed_line(document.source(last)),
            _ => None,
        };
        let mut text = plain_text(words);
        if is_optional(document, checkbox) {
            text += " (optional)";
        }
        if signed_by.is_none() {
            text = with_context(text, &item, parents);
        }
        let mut checkboxes = parents.iter().filter_map(|parent| parent.as_item().checkbox).chain([checkbox]);
        let state = if !checkboxes.any(|checkbox| checkbox.kind == Kind::Checkbox(true)) {
            StepState::Pending
        } else if note_marker == Some(DROPPED) {
            StepState::Dropped(plain_text(&note[1..]))
        } else {
            StepState::Done
        };
        let is_unwritten = text.is_empty() || (inline::is_italic(words) && text.contains("pending"));
        Entry {
            step: Step { text, state, author: signed_by.unwrap_or(StepAuthor::User) },
            is_signed: signed_by.is_some(),
            is_set_aside: note_marker == Some(SET_ASIDE),
            is_placeholder: signed_by.is_none() && is_unwritten,
            node,
            checkbox,
            note: note_start..line_end,
            parents: parents.to_vec(),
        }
    }

    fn is_user_step(&self) -> bool {
        !self.is_signed && !self.is_placeholder
    }
}

/// Adds the enclosing items and the details below to a step's text: "Kitchen › Cups (by size; by colour)".
fn with_context(text: String, item: &Item, parents: &[&Node]) -> String {
    let mut path: Vec<String> = parents.iter().map(|parent| plain_text(parent.as_item().head)).collect();
    path.push(text);
    let text = path.join(" › ");
    let details: Vec<String> = item.below.iter().flat_map(Node::items).map(|detail| plain_text(detail.head)).collect();
    if details.is_empty() { text } else { single_line(&format!("{text} ({})", details.join("; "))) }
}

/// Kiro marks an optional task with a star: `- [ ]* 2.2`.
fn is_optional(document: &Document, checkbox: &Node) -> bool {
    document.slice(checkbox.range.end..document.text.len()).starts_with("* ")
}

/// The blocks under a Plan heading, which is where a phase file has its steps.
pub fn under_plan(document: &Document) -> Vec<&Node> {
    document.blocks(Topic::Plan).collect()
}

fn entries<'a>(document: &Document, lists: &[&'a Node]) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for list in lists {
        collect_entries(document, list, &mut Vec::new(), &mut entries);
    }
    entries
}

fn collect_entries<'a>(document: &Document, list: &'a Node, parents: &mut Vec<&'a Node>, entries: &mut Vec<Entry<'a>>) {
    for node in list.children.iter().filter(|node| node.kind == Kind::Item) {
        let item = node.as_item();
        let count_before = entries.len();
        if item.checkbox.is_some() {
            parents.push(node);
        }
        for block in item.below {
            collect_entries(document, block, parents, entries);
        }
        if let Some(checkbox) = item.checkbox {
            parents.pop();
            if entries.len() == count_before {
                entries.push(Entry::new(document, node, checkbox, parents));
            }
        }
    }
}

pub struct LocatedStep {
    /// Its offset in the document.
    pub at: usize,
    pub step: Step,
}

pub fn read(document: &Document, lists: &[&Node]) -> Result<Vec<LocatedStep>> {
    // In a task list, `[-]` marks a task that was begun. Under Plan it may also mean one that was given up.
    for checkbox in document.blocks(Topic::Plan).flat_map(Node::items).filter_map(|item| item.checkbox) {
        if checkbox.kind == Kind::Checkbox(false) && !document.source(checkbox).ends_with(" ]") {
            return Err(document.error(checkbox.range.start, "is this step done?", "write its box as `[x]` or `[ ]`"));
        }
    }
    let entries = entries(document, lists);
    if let Some(extra) = entries.iter().filter(|entry| !entry.is_signed).nth(MAX_STEPS) {
        let cause = format!("a phase has at most {MAX_STEPS} steps");
        return Err(document.error(extra.node.range.start, cause, "split it into phases"));
    }
    let steps = entries.into_iter().filter(|entry| !entry.is_set_aside && !entry.is_placeholder);
    Ok(steps.map(|entry| LocatedStep { at: entry.node.range.start, step: entry.step }).collect())
}

pub fn has_user_steps(document: &Document, list: &Node) -> bool {
    entries(document, &[list]).iter().any(Entry::is_user_step)
}

/// Removes the runner's steps and notes, which leaves the checklist as the user wrote it, apart from ticks.
pub fn remove_generated_text(document: &Document, lists: &[&Node], edits: &mut Edits) {
    for entry in entries(document, lists) {
        edits.remove(if entry.is_signed { document.whole_lines(entry.node.range.clone()) } else { entry.note });
    }
}

/// An enclosing item, with the indices of the steps that lie within it.
struct Parent<'a> {
    node: &'a Node,
    steps: Range<usize>,
}

/// Edits the checklist so that it reads as `steps`. The user's lines stay, and all other steps go between them.
pub fn write(document: &Document, lists: &[&Node], steps: &[Step], edits: &mut Edits) {
    let entries = entries(document, lists);
    let user_entries: Vec<&Entry> = entries.iter().filter(|entry| entry.is_user_step()).collect();
    let Some(last_entry) = user_entries.last() else {
        let is_placeholder = |line: &str| line.starts_with("- [ ]") && line.contains("_pending");
        let is_generated = |line: &str| author::is_signed(line) || is_placeholder(line);
        edits.replace_generated_lines(document, Topic::Plan, "Plan", is_generated, &render(steps, "- "));
        return;
    };
    for entry in entries.iter().filter(|entry| entry.is_signed) {
        edits.remove(document.whole_lines(entry.node.range.clone()));
    }
    let texts: Vec<String> = steps.iter().map(|step| single_line(&step.text)).collect();
    // The steps before this index have been written.
    let mut next = 0;
    let mut parents: Vec<Parent> = Vec::new();
    for entry in &user_entries {
        let with_same_text = || (next..steps.len()).filter(|index| texts[*index] == entry.step.text);
        let by_user = with_same_text().find(|index| steps[*index].author == StepAuthor::User);
        let Some(index) = by_user.or_else(|| with_same_text().next()) else {
            edits.replace(entry.note.clone(), format!(" {SET_ASIDE}"));
            continue;
        };
        // Steps that come before the first entry of an enclosing item go above that item.
        let is_new = |node: &&Node| parents.iter().all(|seen| seen.node.range != node.range);
        let neighbour = entry.parents.iter().copied().find(is_new).unwrap_or(entry.node);
        let added = render(&steps[next..index], bullet(document, neighbour));
        edits.insert(document.whole_lines(neighbour.range.clone()).start, added);
        update_user_step(document, entry, &steps[index], edits);
        next = index + 1;
        for node in &entry.parents {
            match parents.iter_mut().find(|seen| seen.node.range == node.range) {
                Some(parent) => parent.steps.end = next,
                None => parents.push(Parent { node, steps: index..next }),
            }
        }
    }
    for parent in parents {
        let Some(checkbox) = parent.node.as_item().checkbox else { continue };
        if steps[parent.steps].iter().any(|step| step.state == StepState::Pending) {
            edits.untick(checkbox);
        } else {
            edits.tick(checkbox);
        }
    }
    let last_item = last_entry.parents.first().copied().unwrap_or(last_entry.node);
    let added = render(&steps[next..], bullet(document, last_item));
    edits.insert(document.whole_lines(last_item.range.clone()).end, added);
}

fn update_user_step(document: &Document, entry: &Entry, step: &Step, edits: &mut Edits) {
    // An unticked optional task below a ticked one was skipped, so its checkbox stays empty.
    if step.state != entry.step.state || !is_optional(document, entry.checkbox) {
        match step.state {
            StepState::Pending => edits.untick(entry.checkbox),
            _ => edits.tick(entry.checkbox),
        }
    }
    edits.replace(entry.note.clone(), note(step));
}

/// The text before an item's checkbox, such as "  - " or "1. ".
fn bullet<'a>(document: &'a Document, item: &Node) -> &'a str {
    let line = document.slice(document.whole_lines(item.range.clone()));
    line.split_once('[').map(|(bullet, _)| bullet).filter(|bullet| !bullet.contains('\n')).unwrap_or("- ")
}

fn note(step: &Step) -> String {
    match &step.state {
        StepState::Dropped(reason) => format!(" {DROPPED} {}", inline::escape(reason)).trim_end().to_owned(),
        _ => String::new(),
    }
}

/// A signed line for each step.
fn render(steps: &[Step], bullet: &str) -> String {
    let mut lines = String::new();
    for step in steps {
        let tick = if step.state == StepState::Pending { ' ' } else { 'x' };
        let text = escape_around_code(&step.text);
        // A comment right after the checkbox would start a block of its own.
        let text = if text.is_empty() { "&nbsp;" } else { &text };
        lines += &format!("{bullet}[{tick}] {text}{} {}\n", note(step), step.author.signature());
    }
    lines
}
