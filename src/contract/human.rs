//! The part of a contract that a person owns.

use std::ops::Range;

use super::markdown::inline::{self, fold};
use super::markdown::{Document, Edits, Kind, LINT_OFF, Node, Section, Topic};
use super::plan::{checklist, master, task_list};

/// The body with empty boxes and LF line ends, less what the runner writes.
pub fn text(document: &Document) -> String {
    let mut edits = Edits::default();
    edits.remove(0..document.body);
    // Takes the blank lines before it along, so that adding or removing it leaves no trace.
    let cut = |edits: &mut Edits, range: Range<usize>| {
        let lines = document.whole_lines(range);
        let start = document.whole_lines(0..lines.start).end.min(lines.start);
        edits.remove(start..lines.end);
    };
    let table = master::find(document).map(|table| table.node.range.clone());
    for section in &document.sections {
        if matches!(section.topic, Topic::Context | Topic::Log) {
            edits.remove(section.range.clone());
            continue;
        }
        if section.topic == Topic::MasterPlan && !section.inherited {
            section.heading.iter().for_each(|heading| cut(&mut edits, heading.range.clone()));
        }
        for block in &section.blocks {
            if Some(&block.range) == table.as_ref() || document.slice(block.range.clone()).trim() == LINT_OFF {
                cut(&mut edits, block.range.clone());
            }
            block.walk(&mut |node: &Node| {
                if matches!(node.kind, Kind::Tick(_)) {
                    edits.set_box(node, "[ ]");
                }
            });
        }
    }
    let mut lists = checklist::under_plan(document);
    lists.extend(task_list::phases(document).into_iter().flat_map(|phase| phase.lists));
    checklist::remove_runners_text(document, &lists, &mut edits);
    let text = edits.apply(document).replace("\r\n", "\n");
    let mut kept = String::with_capacity(text.len());
    // Sections come and go with blank lines around them: a heading always has exactly one before it.
    for line in text.trim().lines() {
        if line.starts_with("## ") && !kept.is_empty() {
            kept.truncate(kept.trim_end().len());
            kept.push_str("\n\n");
        }
        kept.extend([line, "\n"]);
    }
    kept
}

/// Leaves out a line such as `Status: done`, which contracts without front matter have near the top.
pub fn without_typed_status(text: &str) -> String {
    let is_status = |line: &str| {
        let words = line.split_once(':').map(|(name, value)| (fold(name), fold(value)));
        words.is_some_and(|(name, value)| ["status", "statut"].contains(&&*name) && value.split(' ').count() <= 2)
    };
    let (top, rest) = text.split_once("\n## ").unwrap_or((text, ""));
    top.lines().filter(|line| !line.is_empty() && !is_status(line)).chain([rest]).collect::<Vec<_>>().join("\n")
}

/// `in_front_matter` is the `objective` key.
pub fn title_and_objective(document: &Document, in_front_matter: Option<String>) -> (String, String) {
    let is_top = |section: &&Section| section.heading.as_ref().is_some_and(|heading| heading.kind == Kind::Heading(1));
    let top = document.sections.iter().find(is_top);
    let heading =
        top.and_then(|top| top.heading.as_ref()).map(|heading| inline::plain(&heading.children)).unwrap_or_default();
    let heading = match heading.split_once([':', '—', '–']) {
        Some((label, rest)) if ["goal", "objective", "objectif"].contains(&&*fold(label)) => rest.trim(),
        _ if ["goal", "goal md"].contains(&&*fold(&heading)) => "",
        _ => &heading,
    };
    let title = Some(heading).filter(|heading| !heading.is_empty()).or(document.field("title"));
    let sections = document.sections.iter().filter(|section| section.topic == Topic::Objective && !section.inherited);
    let written = sections.map(|section| objective(document, section)).rfind(|objective| !objective.is_empty());
    let objective = written
        .or(in_front_matter)
        .or(title.map(str::to_owned))
        .unwrap_or_else(|| crate::text::clip(text(document).trim(), 2000));
    (title.map_or_else(|| crate::text::one_line(&objective, 80), str::to_owned), objective)
}

fn objective(document: &Document, section: &Section) -> String {
    let blocks: Vec<&Node> =
        section.blocks.iter().filter(|block| document.slice(block.range.clone()).trim() != LINT_OFF).collect();
    let (Some(first), Some(last)) = (blocks.first(), blocks.last()) else { return String::new() };
    let raw = document.slice(first.range.start..last.range.end).trim().replace(document.line_end, "\n");
    // `init` fences an objective that Markdown would not leave alone.
    let fenced = raw.split_once('\n').and_then(|(_, rest)| rest.rsplit_once('\n'));
    match fenced {
        Some((content, _)) if blocks.len() == 1 && first.kind == Kind::Fence("text".to_owned()) => content.to_owned(),
        _ => raw,
    }
}
