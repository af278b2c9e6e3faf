//! Describes a run's change for a reviewer: what was wrong, what was changed and where, and what to watch out for.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use super::View;
use crate::journal::{Event, TurnOutcome, Work, WorkStatus};
use crate::text::one_line;
use crate::workspace::Store;

const CAUSES_SHOWN: usize = 5;
const SUMMARIES_SHOWN: usize = 12;
/// The length of all the workers' summaries together.
const MAX_SUMMARY_CHARS: usize = 10_000;
const RISKS_SHOWN: usize = 50;
const NOTES_SHOWN: usize = 10;

pub struct ChangedFile {
    pub path: String,
    /// "added", "changed" or "deleted".
    verb: &'static str,
}

impl fmt::Display for ChangedFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.path, self.verb)
    }
}

/// The proofs that were red before the work, each with how it failed.
pub fn causes(view: &View) -> Vec<String> {
    let baseline_run = view.records.iter().find_map(|record| match &record.event {
        Event::Proved(proved) if proved.is_baseline_run => Some(proved),
        _ => None,
    });
    let Some(baseline_run) = baseline_run else { return Vec::new() };
    let needed = view.state.needed_proofs();
    let red = baseline_run.results.iter().filter(|result| !result.passed && needed.contains(&result.id));
    let causes = red.filter_map(|result| {
        let command = one_line(&view.state.goal.proof(&result.id)?.command, 100);
        let tests = result.test_results.as_ref().map(|tests| format!(", {tests}")).unwrap_or_default();
        Some(format!("Before the work, {command} failed: {}{tests}.", result.why))
    });
    causes.take(CAUSES_SHOWN).collect()
}

/// Every file that the run has changed, in any of its sessions.
pub fn files(view: &View) -> Vec<ChangedFile> {
    let state = view.state;
    if let Ok(store) = Store::open_existing(&view.project.store_dir())
        && let Ok(changes) = store.changed_files(state.baseline.tree, state.tree)
    {
        let mut files = Vec::new();
        for change in &changes {
            let path = view.secrets.redact(&view.project.display_path(&change.path));
            files.push(ChangedFile { path, verb: change.verb() });
        }
        return files;
    }
    // Without the snapshots, as on another machine, only the names are known.
    let paths: BTreeSet<String> = match view.handover {
        Some(handover) => handover.changed.iter().map(|path| view.project.display_path(path.as_ref())).collect(),
        None => view.iterations().flat_map(|turn| turn.work.edit.paths.clone()).collect(),
    };
    paths.into_iter().map(|path| ChangedFile { path, verb: "changed" }).collect()
}

/// What the workers said about the changes that are still in the tree, oldest first.
pub fn summaries(view: &View, files: &[ChangedFile]) -> Vec<String> {
    let changed: HashSet<&String> = files.iter().map(|file| &file.path).collect();
    let last_iteration = view.iterations().next_back().map(|turn| turn.work.iteration);
    let mut summaries = Vec::new();
    for work in view.iterations().map(|turn| turn.work) {
        // The last turn counts even if it changed nothing, as it may have a warning to give.
        let is_last = Some(work.iteration) == last_iteration;
        let is_relevant = is_last || work.edit.paths.iter().any(|path| changed.contains(path));
        if is_relevant && !view.state.metrics.was_rolled_back(work.iteration) {
            summaries.extend(summary_of(work));
        }
    }
    summaries.dedup();

    let omitted = summaries.len().saturating_sub(SUMMARIES_SHOWN);
    let max_chars = MAX_SUMMARY_CHARS / summaries.len().clamp(1, SUMMARIES_SHOWN);
    let mut lines = Vec::new();
    if omitted > 0 {
        lines.push(format!("{omitted} earlier turns: see `visidog log`."));
    }
    // The end is kept because a warning tends to come last.
    lines.extend(summaries[omitted..].iter().map(|summary| crate::text::cut_middle(summary, max_chars, "…")));
    lines
}

/// Joins a turn's commit message, summary and other prose, leaving out what they repeat.
fn summary_of(work: &Work) -> Option<String> {
    if matches!(work.status, WorkStatus::Failed | WorkStatus::Interrupted) {
        return None;
    }
    let message = &work.for_review.commit_message;
    let (subject, body) = message.split_once('\n').unwrap_or((message, ""));
    let mut parts: Vec<String> = Vec::new();
    for mut part in [subject, body, &work.summary, &work.for_review.prose].map(flatten_markdown) {
        // A single word, such as "done", says nothing.
        if !part.contains(' ') || parts.iter().any(|earlier| earlier.contains(&part)) {
            continue;
        }
        if part.ends_with(char::is_alphanumeric) {
            part.push('.');
        }
        parts.push(part);
    }
    if parts.is_empty() {
        return (work.edit.files > 0).then(|| one_line(&work.title, 300));
    }
    Some(parts.join(" "))
}

/// Turns Markdown into sentences on one line, without the marks of headings, bullets and bold type.
fn flatten_markdown(markdown: &str) -> String {
    let mut text = String::new();
    for line in markdown.lines().map(str::trim) {
        let heading = line.strip_prefix('#').and_then(|rest| rest.trim_start_matches('#').strip_prefix(' '));
        let item = line.strip_prefix("- ").or(line.strip_prefix("* "));
        let starts_block = line.is_empty() || heading.is_some() || item.is_some();
        if starts_block && text.ends_with(char::is_alphanumeric) {
            text.push('.');
        }
        let mut words = match heading {
            Some(heading) => format!("{heading}:"),
            None => item.unwrap_or(line).to_owned(),
        };
        if words.matches("**").count() >= 2 {
            words = words.replace("**", "");
        }
        if !line.is_empty() {
            text += &format!(" {words}");
        }
    }
    one_line(&text, 4000)
}

/// The risks that the workers and the verifier raised, the latest first.
pub fn risks(view: &View) -> Vec<String> {
    let raised = view.turns().rev().flat_map(|(_, turn)| match &turn.outcome {
        TurnOutcome::Work(work) if !view.state.metrics.was_rolled_back(work.iteration) => {
            work.for_review.risks.as_slice()
        }
        TurnOutcome::Verdict(verdict) => &verdict.risks,
        _ => &[],
    });
    let mut seen = HashSet::new();
    raised.filter(|risk| seen.insert(*risk)).take(RISKS_SHOWN).cloned().collect()
}

/// The workers' latest notes, which may hold a warning too.
pub fn notes(view: &View) -> Vec<String> {
    view.state.prompt_context.notes.iter().rev().take(NOTES_SHOWN).cloned().collect()
}

/// Each request on a line, with what became of it.
pub fn requests(view: &View) -> Vec<String> {
    let mut lines = Vec::new();
    for tracked in &view.state.requests.all {
        let author = tracked.request.author.as_ref().map(|author| format!("{author}: ")).unwrap_or_default();
        let outcome = match &tracked.reply {
            Some(reply) if tracked.is_done() => one_line(reply, 400),
            _ => "Not done yet.".into(),
        };
        lines.push(format!("{author}\"{}\" → {outcome}", one_line(&tracked.request.text, 200)));
    }
    lines
}
