//! Writes a run's progress into the contract and the phase files, and changes none of the user's text.

use anyhow::Result;
use serde_json::Value;

use super::author::{self, StepAuthor};
use super::markdown::inline::escape_around_code;
use super::markdown::{Document, Edits, Section, Topic};
use super::{Contract, GoalLocation, Phase, plan, settings, user_text};
use crate::file_io::write_atomically;
use crate::ids::CriterionId;
use crate::text::one_line;

/// What the contract and the phase files should show of a run.
pub struct ProgressUpdate<'a> {
    /// Keys for the front matter, such as `status` and `iteration`. The user's keys, such as budgets, are never set.
    pub fields: Vec<(&'static str, Value)>,
    /// The criteria to tick. All others are unticked.
    pub passed: &'a [CriterionId],
    /// If this is empty, the runner's own plan is removed and the user's is left as it is.
    pub phases: &'a [Phase],
    /// The bullets of Current Execution Context.
    pub context: Vec<String>,
    /// The latest few entries of the Progress Log, which replace the runner's earlier ones.
    pub log: Vec<ProgressLogEntry>,
}

#[derive(Clone, Debug)]
pub struct ProgressLogEntry {
    pub iteration: u32,
    pub title: String,
    pub lines: Vec<String>,
}

/// goal-mode writes these bullets in Current Execution Context. They are removed, as they would go stale.
const GOAL_MODE_CONTEXT: [&str; 4] =
    ["- **Planning level**:", "- **Current phase**:", "- **Active plan file**:", "- **Active step**:"];

pub fn write_progress(location: &GoalLocation, progress: &ProgressUpdate) -> Result<()> {
    let contract = Contract::read(&location.project_dir, &location.contract_path)?;
    let document = &contract.document;
    let mut edits = Edits::default();
    for (criterion, checkbox) in contract.criteria.iter().zip(&contract.checkboxes) {
        match checkbox {
            Some(checkbox) if progress.passed.contains(&criterion.id) => edits.tick(checkbox),
            Some(checkbox) => edits.untick(checkbox),
            None => {}
        }
    }
    let obsolete_files = plan::write(location, document, &contract.criteria, progress.phases, &mut edits)?;
    // A task list belongs to another tool, and gets only its ticks.
    if !contract.is_task_list() {
        write_status(document, progress, &mut edits);
    }
    let text = edits.apply(document);
    if text != document.text && keeps_user_text(document, &text) {
        write_atomically(&location.project_dir.join(&location.contract_path), &document.encode(&text))?;
    }
    for path in obsolete_files {
        // No row names the file any more, so it does no harm if it stays.
        let _ = std::fs::remove_file(location.project_dir.join(path));
    }
    Ok(())
}

fn write_status(document: &Document, progress: &ProgressUpdate, edits: &mut Edits) {
    let fields: Vec<_> =
        progress.fields.iter().filter(|(key, _)| !settings::USER_KEYS.contains(key)).cloned().collect();
    edits.set_fields(document, &fields);

    let is_generated =
        |line: &str| author::is_signed(line) || GOAL_MODE_CONTEXT.iter().any(|bullet| line.starts_with(bullet));
    let context = bullets(&progress.context);
    edits.replace_generated_lines(document, Topic::Context, "Current Execution Context", is_generated, &context);

    let entry_marker = match document.section(Topic::Log).and_then(Section::level) {
        // There is no heading of level 7, so only a bullet stays within the section.
        Some(6) => "-".to_owned(),
        Some(level) => "#".repeat((level + 1).max(3)),
        None => "###".to_owned(),
    };
    let entries: Vec<String> = progress.log.iter().map(|entry| log_entry(entry, &entry_marker)).collect();
    edits.replace_generated_lines(document, Topic::Log, "Progress Log", author::is_signed, &entries.join("\n"));
}

fn log_entry(entry: &ProgressLogEntry, marker: &str) -> String {
    let heading = format!("{marker} Iteration {} — {}", entry.iteration, signed_line(&entry.title));
    let lines = bullets(&entry.lines);
    if lines.is_empty() { heading } else { format!("{heading}\n{lines}") }
}

/// Odd Markdown, such as an open `<pre>`, can swallow what is added. The progress is only a view of the journal, so it
/// is better to leave it out of date than to change what the contract means.
fn keeps_user_text(before: &Document, text: &str) -> bool {
    let Ok(after) = before.with_text(text.to_owned()) else { return false };
    user_text::text(&after) == user_text::text(before) && settings::parse_front_matter(&after).is_ok()
}

fn signed_line(text: &str) -> String {
    format!("{} {}\n", escape_around_code(&one_line(text, 1000)), StepAuthor::Runner.signature())
}

fn bullets(lines: &[String]) -> String {
    lines.iter().filter(|line| !line.trim().is_empty()).map(|line| format!("- {}", signed_line(line))).collect()
}
