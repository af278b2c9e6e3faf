//! The steps of one phase, in the contract or a phase file.
//!
//! The runner signs the steps that it adds, and rewrites them freely. Of a person's step it changes only
//! the box and a note at the end of the line.

use std::ops::Range;

use anyhow::Result;

use super::{Author, Step, StepState};
use crate::contract::MAX_STEPS;
use crate::contract::markdown::inline::{self, escape_around_code, tidy};
use crate::contract::markdown::{Document, Edits, Kind, Node, Topic, signature, signer};

const DROPPED: &str = "**(dropped)**";
/// Marks a person's step that the present plan does not have.
const SET_ASIDE: &str = "<!-- set aside -->";

/// An item with a box and no boxes below it.
struct Entry<'a> {
    step: Step,
    signed: bool,
    set_aside: bool,
    is_placeholder: bool,
    node: &'a Node,
    tick: &'a Node,
    /// The runner's note at the end of its text; empty if there is none.
    note: Range<usize>,
    /// The items with boxes that it lies within, outermost first.
    parents: Vec<&'a Node>,
}

/// The lists of a phase file.
pub fn under_plan(document: &Document) -> Vec<&Node> {
    document.blocks(Topic::Plan).collect()
}

fn entries<'a>(document: &Document, lists: &[&'a Node]) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    lists.iter().for_each(|list| collect(document, list, &mut Vec::new(), &mut entries));
    entries
}

fn collect<'a>(document: &Document, list: &'a Node, parents: &mut Vec<&'a Node>, entries: &mut Vec<Entry<'a>>) {
    for node in list.children.iter().filter(|node| node.kind == Kind::Item) {
        let item = node.as_item();
        let before = entries.len();
        parents.extend(item.tick.map(|_| node));
        item.below.iter().for_each(|below| collect(document, below, parents, entries));
        let Some(tick) = item.tick else { continue };
        parents.pop();
        if entries.len() == before {
            entries.push(entry(document, node, tick, parents));
        }
    }
}

fn entry<'a>(document: &Document, node: &'a Node, tick: &'a Node, parents: &[&'a Node]) -> Entry<'a> {
    let item = node.as_item();
    let raw = |node: &Node| document.slice(node.range.clone());
    let noted = item.head.iter().position(|node| [DROPPED, SET_ASIDE].contains(&raw(node)));
    let (words, note) = item.head.split_at(noted.unwrap_or(item.head.len()));
    let end = item.head.last().map_or(tick.range.end, |last| last.range.end);
    // Once a person has written below a signed step, it is theirs.
    let by = item.head.last().and_then(|last| signer(raw(last))).filter(|_| item.below.is_empty());
    let mut text = inline::plain(words);
    if is_optional(document, tick) {
        text += " (optional)";
    }
    if by.is_none() {
        let details = item.below.iter().filter(|below| below.kind == Kind::List).flat_map(|list| &list.children);
        let details: Vec<String> = details.map(|detail| inline::plain(detail.as_item().head)).collect();
        let path = parents.iter().map(|parent| inline::plain(parent.as_item().head));
        text = path.chain([text]).collect::<Vec<_>>().join(" › ");
        if !details.is_empty() {
            text = tidy(&format!("{text} ({})", details.join("; ")));
        }
    }
    let ticks = parents.iter().filter_map(|parent| parent.as_item().tick).chain([tick]);
    let state = match note.split_first() {
        _ if !ticks.into_iter().any(|tick| tick.kind == Kind::Tick(true)) => StepState::Pending,
        Some((mark, reason)) if raw(mark) == DROPPED => StepState::Dropped(inline::plain(reason)),
        _ => StepState::Done,
    };
    Entry {
        is_placeholder: by.is_none()
            && (inline::is_all(&Kind::Emphasis, words) && text.contains("pending") || text.is_empty()),
        step: Step { text, state, by: by.unwrap_or(Author::Human) },
        signed: by.is_some(),
        set_aside: note.first().is_some_and(|mark| raw(mark) == SET_ASIDE),
        node,
        tick,
        note: note
            .first()
            .map_or(end, |mark| mark.range.start - usize::from(document.slice(0..mark.range.start).ends_with(' ')))
            ..end,
        parents: parents.to_vec(),
    }
}

/// Kiro writes `- [ ]* 2.2`.
fn is_optional(document: &Document, tick: &Node) -> bool {
    document.slice(tick.range.end..document.text.len()).starts_with("* ")
}

/// Each step, with its offset.
pub fn read(document: &Document, lists: &[&Node]) -> Result<Vec<(usize, Step)>> {
    // In a task list such a box is a task that was begun. In a plan of one's own it may as well be one that was given up.
    let is_odd = |tick: &&Node| !document.slice(tick.range.clone()).ends_with(" ]") && tick.kind == Kind::Tick(false);
    if let Some(tick) = document.blocks(Topic::Plan).flat_map(Node::items).filter_map(|item| item.tick).find(is_odd) {
        return Err(document.error(tick.range.start, "is this step done? Write its box as `[x]` or `[ ]`"));
    }
    let entries = entries(document, lists);
    if let Some(extra) = entries.iter().filter(|entry| !entry.signed).nth(MAX_STEPS) {
        let message = format!("a phase has at most {MAX_STEPS} steps. Split it into phases");
        return Err(document.error(extra.node.range.start, message));
    }
    let steps = entries.into_iter().filter(|entry| !entry.set_aside && !entry.is_placeholder);
    Ok(steps.map(|entry| (entry.node.range.start, entry.step)).collect())
}

/// Whether a person wrote any step.
pub fn has_written_steps(document: &Document, list: &Node) -> bool {
    entries(document, &[list]).iter().any(|entry| !entry.signed && !entry.is_placeholder)
}

/// Leaves the checklist as a person wrote it, ticks aside.
pub fn remove_runners_text(document: &Document, lists: &[&Node], edits: &mut Edits) {
    for entry in entries(document, lists) {
        edits.remove(if entry.signed { document.whole_lines(entry.node.range.clone()) } else { entry.note });
    }
}

/// Makes the checklist read as `steps`.
pub fn write(document: &Document, lists: &[&Node], steps: &[Step], edits: &mut Edits) {
    let entries = entries(document, lists);
    let written: Vec<&Entry> = entries.iter().filter(|entry| !entry.signed && !entry.is_placeholder).collect();
    if written.is_empty() {
        let is_own = |line: &str| signer(line).is_some() || line.starts_with("- [ ]") && line.contains("_pending");
        return edits.set_own_lines(document, (Topic::Plan, "Plan"), is_own, &lines(steps, "- "));
    }
    entries
        .iter()
        .filter(|entry| entry.signed)
        .for_each(|entry| edits.remove(document.whole_lines(entry.node.range.clone())));
    let texts: Vec<String> = steps.iter().map(|step| tidy(&step.text)).collect();
    // The steps before `next` have their place. Each parent is kept with the range of its steps.
    let mut next = 0;
    let mut parents: Vec<(&Node, Range<usize>)> = Vec::new();
    for entry in &written {
        let same = || (next..steps.len()).filter(|index| texts.get(*index) == Some(&entry.step.text));
        let found = same()
            .find(|index| steps.get(*index).is_some_and(|step| step.by == Author::Human))
            .or_else(|| same().next());
        let Some((index, step)) = found.and_then(|index| Some((index, steps.get(index)?))) else {
            edits.replace(entry.note.clone(), format!(" {SET_ASIDE}"));
            continue;
        };
        let opened = entry.parents.iter().find(|parent| parents.iter().all(|(seen, _)| seen.range != parent.range));
        let neighbour = opened.copied().unwrap_or(entry.node);
        let before = lines(steps.get(next..index).unwrap_or_default(), bullet(document, neighbour));
        edits.insert(document.whole_lines(neighbour.range.clone()).start, before);
        // An optional task below a ticked one was skipped, and its box goes on saying so.
        if step.state != entry.step.state || !is_optional(document, entry.tick) {
            edits.set_tick(entry.tick, step.state != StepState::Pending);
        }
        edits.replace(entry.note.clone(), note(step));
        next = index + 1;
        for parent in &entry.parents {
            match parents.iter_mut().find(|(seen, _)| seen.range == parent.range) {
                Some((_, own)) => own.end = next,
                None => parents.push((parent, index..next)),
            }
        }
    }
    for (parent, own) in parents {
        let done = steps.get(own).unwrap_or_default().iter().all(|step| step.state != StepState::Pending);
        parent.as_item().tick.into_iter().for_each(|tick| edits.set_tick(tick, done));
    }
    if let Some(last) = written.last() {
        let last = last.parents.first().copied().unwrap_or(last.node);
        let rest = lines(steps.get(next..).unwrap_or_default(), bullet(document, last));
        edits.insert(document.whole_lines(last.range.clone()).end, rest);
    }
}

/// What precedes an item's box on its line.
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

fn lines(steps: &[Step], bullet: &str) -> String {
    let line = |step: &Step| {
        let tick = if step.state == StepState::Pending { ' ' } else { 'x' };
        // A comment right after the box would start a block of its own.
        let text = Some(escape_around_code(&step.text)).filter(|text| !text.is_empty()).unwrap_or("&nbsp;".to_owned());
        format!("{bullet}[{tick}] {text}{} {}\n", note(step), signature(step.by))
    };
    steps.iter().map(line).collect()
}
