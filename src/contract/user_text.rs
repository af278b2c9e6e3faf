//! Extracts what the user wrote in a contract: its text without the runner's parts, its title and its objective.

use std::ops::Range;

use super::markdown::inline::normalise;
use super::markdown::{Document, Edits, Kind, LINT_OFF, Node, Section, Topic};
use super::plan::{checklist, master, task_list};

/// The body without what the runner writes, and with empty checkboxes and LF line ends.
pub fn text(document: &Document) -> String {
    let mut edits = Edits::default();
    edits.remove(0..document.body_start);
    let master_plan = master::find(document).map(|table| table.node.range.clone());
    for section in &document.sections {
        if matches!(section.topic, Topic::Context | Topic::Log) {
            edits.remove(section.range.clone());
            continue;
        }
        if section.topic == Topic::MasterPlan
            && !section.inherited
            && let Some(heading) = &section.heading
        {
            edits.remove(with_blank_lines_above(document, heading));
        }
        for block in &section.blocks {
            if Some(&block.range) == master_plan.as_ref() || is_lint_comment(document, block) {
                edits.remove(with_blank_lines_above(document, block));
            }
            block.walk(&mut |node: &Node| {
                if matches!(node.kind, Kind::Checkbox(_)) {
                    edits.rewrite_checkbox(node, "[ ]");
                }
            });
        }
    }
    let mut lists = checklist::under_plan(document);
    lists.extend(task_list::phases(document).into_iter().flat_map(|phase| phase.lists));
    checklist::remove_generated_text(document, &lists, &mut edits);
    let text = edits.apply(document).replace("\r\n", "\n");
    let mut kept = String::with_capacity(text.len());
    // The runner adds blank lines with its sections, so each heading gets exactly one above it here.
    for line in text.trim().lines() {
        if line.starts_with("## ") && !kept.is_empty() {
            kept.truncate(kept.trim_end().len());
            kept.push_str("\n\n");
        }
        kept.extend([line, "\n"]);
    }
    kept
}

/// Removing this range gives the same text as if the block had never been added.
fn with_blank_lines_above(document: &Document, block: &Node) -> Range<usize> {
    let lines = document.whole_lines(block.range.clone());
    document.whole_lines(0..lines.start).end.min(lines.start)..lines.end
}

fn is_lint_comment(document: &Document, block: &Node) -> bool {
    document.source(block).trim() == LINT_OFF
}

/// Leaves out a line such as `Status: done`, which contracts without front matter have near the top.
pub fn without_status_line(text: &str) -> String {
    let is_status = |line: &str| {
        let Some((name, value)) = line.split_once(':') else { return false };
        ["status", "statut"].contains(&normalise(name).as_str()) && normalise(value).split(' ').count() <= 2
    };
    let (top, rest) = text.split_once("\n## ").unwrap_or((text, ""));
    top.lines().filter(|line| !line.is_empty() && !is_status(line)).chain([rest]).collect::<Vec<_>>().join("\n")
}

/// The first level 1 heading without a label such as "GOAL:", or else the front matter's `title`.
pub fn title(document: &Document) -> Option<String> {
    let section = document.sections.iter().find(|section| section.level() == Some(1));
    let heading = section.map(Section::name).unwrap_or_default();
    let title = match heading.split_once([':', '—', '–']) {
        Some((label, rest)) if ["goal", "objective", "objectif"].contains(&normalise(label).as_str()) => rest.trim(),
        _ if ["goal", "goal md"].contains(&normalise(&heading).as_str()) => "",
        _ => &heading,
    };
    if title.is_empty() { document.field("title").map(str::to_owned) } else { Some(title.to_owned()) }
}

/// The text of the last Objective section that has any.
pub fn objective(document: &Document) -> Option<String> {
    let sections = document.sections.iter().filter(|section| section.topic == Topic::Objective && !section.inherited);
    sections.map(|section| section_text(document, section)).rfind(|objective| !objective.is_empty())
}

fn section_text(document: &Document, section: &Section) -> String {
    let blocks: Vec<&Node> = section.blocks.iter().filter(|block| !is_lint_comment(document, block)).collect();
    let (Some(first), Some(last)) = (blocks.first(), blocks.last()) else { return String::new() };
    let source = document.slice(first.range.start..last.range.end).trim().replace(document.line_end, "\n");
    // `init` puts a fence around an objective that holds markup.
    let is_fenced = blocks.len() == 1 && first.kind == Kind::Fence("text".to_owned());
    match source.split_once('\n').and_then(|(_, rest)| rest.rsplit_once('\n')) {
        Some((content, _)) if is_fenced => content.to_owned(),
        _ => source,
    }
}
