//! Shows a run's state in GOAL.md and the phase files, touching nothing but the runner's own parts.

use anyhow::Result;
use serde_json::Value;

use super::markdown::inline::escape_around_code;
use super::markdown::{Document, Edits, Topic, signature, signer};
use super::{Author, Contract, Phase, Place, human, plan, settings};
use crate::ids::CriterionId;
use crate::text::{one_line, write_atomically};

pub struct Progress<'a> {
    /// Run fields for the front matter: status, iteration, blocker… A person's keys, such as budgets, are never set.
    pub fields: Vec<(&'static str, Value)>,
    /// The criteria to tick; all others are unticked.
    pub passed: &'a [CriterionId],
    /// With none, the runner's own plan is removed and a person's is left as it is.
    pub phases: &'a [Phase],
    /// The bullets of Current Execution Context.
    pub context: Vec<String>,
    /// The latest few entries, which replace the runner's earlier ones.
    pub log: Vec<LogEntry>,
}

#[derive(Clone, Debug)]
pub struct LogEntry {
    pub iteration: u32,
    pub title: String,
    pub lines: Vec<String>,
}

/// goal-mode's own bullets in Current Execution Context, which would go stale.
const GOAL_MODE_CONTEXT: [&str; 4] =
    ["- **Planning level**:", "- **Current phase**:", "- **Active plan file**:", "- **Active step**:"];

pub fn write_progress(place: &Place, progress: &Progress) -> Result<()> {
    let contract = Contract::read(&place.project, &place.contract)?;
    let document = &contract.document;
    let mut edits = Edits::default();
    for (criterion, tick) in contract.criteria.iter().zip(&contract.ticks) {
        tick.iter().for_each(|tick| edits.set_tick(tick, progress.passed.contains(&criterion.id)));
    }
    let obsolete = plan::write(place, &contract, progress.phases, &mut edits)?;
    // A task list belongs to another tool, and gets only its ticks.
    if !contract.is_task_list() {
        add_status(document, progress, &mut edits);
    }
    let text = edits.apply(document);
    if text != document.text && keeps_human_part(document, &text) {
        write_atomically(&place.project.join(&place.contract), &document.encode(&text))?;
    }
    obsolete.iter().for_each(|path| drop(std::fs::remove_file(place.project.join(path))));
    Ok(())
}

fn add_status(document: &Document, progress: &Progress, edits: &mut Edits) {
    let fields: Vec<_> = progress.fields.iter().filter(|(key, _)| !settings::KEYS.contains(key)).cloned().collect();
    document.set_fields(&fields, edits);
    let is_signed = |line: &str| signer(line).is_some();
    let is_context = |line: &str| is_signed(line) || GOAL_MODE_CONTEXT.iter().any(|bullet| line.starts_with(bullet));
    edits.set_own_lines(
        document,
        (Topic::Context, "Current Execution Context"),
        is_context,
        &bullets(&progress.context),
    );
    let level = match document.section(Topic::Log).and_then(|log| log.heading.as_ref()).map(|heading| &heading.kind) {
        Some(super::markdown::Kind::Heading(level)) => (level + 1).max(3),
        _ => 3,
    };
    let entry = |entry: &LogEntry| {
        // Below a heading of the deepest level, only a bullet stays within the section.
        let mark = if level > 6 { "-".to_owned() } else { "#".repeat(level) };
        let heading = format!("{mark} Iteration {} — {}", entry.iteration, signed(&entry.title));
        let lines = bullets(&entry.lines);
        if lines.is_empty() { heading } else { format!("{heading}\n{lines}") }
    };
    let log: Vec<String> = progress.log.iter().map(entry).collect();
    edits.set_own_lines(document, (Topic::Log, "Progress Log"), is_signed, &log.join("\n"));
}

/// Odd Markdown, such as an open `<pre>`, can swallow what is added. The file is only a view of the
/// journal, so it is then better left behind than changed in meaning.
fn keeps_human_part(before: &Document, text: &str) -> bool {
    let after = before.with_text(text.to_owned());

    after.is_ok_and(|after| human::text(&after) == human::text(before) && settings::front_matter(&after).is_ok())
}

fn signed(text: &str) -> String {
    format!("{} {}\n", escape_around_code(&one_line(text, 1000)), signature(Author::Runner))
}

fn bullets(lines: &[String]) -> String {
    lines.iter().filter(|line| !line.trim().is_empty()).map(|line| format!("- {}", signed(line))).collect()
}
