//! Writes a run's notes and status to the memory files.
//!
//! The same state always gives the same files, so a checkpoint can safely be repeated.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;

use super::file::{Entry, EntryKind, MemoryFile};
use super::notes::{all_notes, goal_key, hot_cache_path, memory_dir, normalised, page_path, sort_newest_first};
use crate::config::{CheckpointDepth, MemorySettings};
use crate::file_io::write_atomically;
use crate::goal::Goal;
use crate::journal::{EndCause, State, Status};
use crate::report::{View, escape_markdown};
use crate::text;

const HOT_CACHE_LINES: usize = 80;
const NOTES_ON_A_PAGE: usize = 100;
/// More new notes are read than fit on a page, as many may be duplicates.
const MAX_NEW_NOTES: usize = 10 * NOTES_ON_A_PAGE;
const LINES_IN_A_LOG: usize = 200;
/// These rules make git keep the lines of both sides when two branches have changed the shared files.
const MERGE_RULES: &str = "/hot-cache.md merge=union\n/open-loops.md merge=union\n/changelog.md merge=union\n";

/// A point in a run at which a checkpoint may be due.
#[derive(Clone, Copy)]
pub enum CheckpointTrigger {
    BetweenIterations,
    /// The phase with this number is complete.
    PhaseEnd(u32),
    SessionEnd,
}

impl CheckpointTrigger {
    /// How full a checkpoint the config asks for at this point.
    pub fn depth(self, memory: &MemorySettings, state: &State) -> CheckpointDepth {
        let iteration = state.iteration;
        match self {
            CheckpointTrigger::BetweenIterations => {
                let is_due = iteration > 0 && iteration.is_multiple_of(memory.every_n_iterations);
                if is_due { CheckpointDepth::Light } else { CheckpointDepth::Skip }
            }
            CheckpointTrigger::PhaseEnd(_) => memory.on_phase_complete,
            CheckpointTrigger::SessionEnd => {
                let Some(ending) = &state.ending else { return CheckpointDepth::Skip };
                match ending.status() {
                    Status::Complete => memory.on_complete,
                    Status::Blocked | Status::Failed => memory.on_blocked,
                    _ if iteration == 0 || ending.cause == EndCause::Planned => CheckpointDepth::Skip,
                    _ => memory.on_session_limit,
                }
            }
        }
    }
}

/// Updates the hot cache and the open loops. A full checkpoint also updates the goal's page and the changelog.
///
/// The memory files are control files, so the caller must have unlocked those for the update.
pub fn checkpoint(goal: &Goal, view: &View, trigger: CheckpointTrigger) -> Result<()> {
    let is_full = trigger.depth(&goal.config.memory, view.state) == CheckpointDepth::Full;
    let key = goal_key(&goal.location.id);
    let cache = MemoryFile::read(&hot_cache_path(goal))?;
    let page = MemoryFile::read(&page_path(goal))?;

    // Only notes that are newer than the page are added, so a note that the user has deleted from it stays deleted.
    let page_status = page.entries.iter().find(|entry| entry.kind == EntryKind::Status);
    let page_written_at = page_status.map_or("", |status| &status.at);
    let mut notes = all_notes(goal, &cache);
    notes.extend(notes_since(view, &key, page_written_at));
    sort_newest_first(&mut notes);

    let last_work = view.iterations().next_back().map(|turn| turn.at);
    let now = timestamp(last_work.or(view.state.started).unwrap_or_default()).max(page_written_at.into());
    let status_entry = |markdown| Entry { markdown, kind: EntryKind::Status, goal_key: key.clone(), at: now.clone() };
    let id = escape_markdown(&goal.location.id, 100);
    let progress = describe_progress(view, trigger);

    if is_full && goal.config.memory.per_goal_page {
        let mut entries = vec![status_entry(format!("**{progress}**{}", describe_remaining(view)))];
        entries.extend(distinct(notes.iter().filter(|note| note.goal_key == key), NOTES_ON_A_PAGE));
        page.write(&format!("Goal {id}: {}", escape_markdown(&view.title(), 200)), &entries, usize::MAX)?;
    }
    cache.write("Hot cache", &distinct(notes.iter(), HOT_CACHE_LINES), HOT_CACHE_LINES)?;

    let mut open_loop = None;
    if view.status() != Status::Complete {
        open_loop = Some(status_entry(format!("{id}: {progress}{}", describe_remaining(view))));
    }
    update_open_loops(goal, &key, open_loop)?;
    if is_full {
        add_to_changelog(goal, status_entry(format!("{now:.10} {id}: {progress}")))?;
    }
    let attributes = memory_dir(goal).join(".gitattributes");
    if goal.project.git.is_some() && attributes.symlink_metadata().is_err() {
        write_atomically(&attributes, MERGE_RULES.as_bytes())?;
    }
    Ok(())
}

/// The notes that the run's workers have made after the time `since`, newest first.
fn notes_since(view: &View, key: &str, since: &str) -> Vec<Entry> {
    let mut notes = Vec::new();
    for turn in view.iterations().rev().filter(|turn| !turn.work.notes.is_empty()) {
        let at = timestamp(turn.at);
        if at.as_str() <= since || notes.len() >= MAX_NEW_NOTES {
            break;
        }
        for note in &turn.work.notes {
            let markdown = escape_markdown(note, 300);
            notes.push(Entry { markdown, kind: EntryKind::Note, goal_key: key.into(), at: at.clone() });
        }
    }
    notes.truncate(MAX_NEW_NOTES);
    notes
}

/// Replaces the goal's line in the list of unfinished goals. A finished goal has none.
fn update_open_loops(goal: &Goal, key: &str, own_entry: Option<Entry>) -> Result<()> {
    let file = MemoryFile::read(&memory_dir(goal).join("open-loops.md"))?;
    let mut entries = Vec::from_iter(own_entry);
    entries.extend(file.entries.iter().filter(|entry| entry.goal_key != key).cloned());
    file.write("Open loops", &tidy_log(entries), usize::MAX)
}

fn add_to_changelog(goal: &Goal, entry: Entry) -> Result<()> {
    let file = MemoryFile::read(&memory_dir(goal).join("changelog.md"))?;
    let mut entries = file.entries.clone();
    if !entries.contains(&entry) {
        entries.insert(0, entry);
    }
    file.write("Changelog", &tidy_log(entries), usize::MAX)
}

fn timestamp(time: Timestamp) -> String {
    format!("{time:.6}")
}

/// "BLOCKED after 3 iterations".
fn describe_progress(view: &View, trigger: CheckpointTrigger) -> String {
    let iterations = text::count(view.state.iteration as usize, "iteration");
    match trigger {
        CheckpointTrigger::PhaseEnd(phase) => format!("Phase {phase} complete after {iterations}"),
        _ => format!("{} after {iterations}", view.status()),
    }
}

/// The sentences that follow the progress: why the run ended, what is still open, and how to go on.
fn describe_remaining(view: &View) -> String {
    if view.status() == Status::Complete {
        return String::new();
    }
    let mut sentences = Vec::new();
    if let Some(ending) = &view.ending {
        sentences.push(text::one_line(&ending.reason, 300));
    }
    let open: Vec<&str> = view.open_criteria().map(|criterion| criterion.id.as_str()).collect();
    if !open.is_empty() {
        sentences.push(format!("Open: {}.", text::list(&open, 10)));
    }
    if view.ending.is_some() {
        sentences.push(format!("Next: `{}`", view.next_command()));
    }
    format!(". {}", escape_markdown(&sentences.join(" "), 800)).trim_end().into()
}

fn distinct<'a>(notes: impl Iterator<Item = &'a Entry>, max_notes: usize) -> Vec<Entry> {
    let mut seen = HashSet::new();
    notes.filter(|note| seen.insert(normalised(&note.markdown))).take(max_notes).cloned().collect()
}

/// Sorts and shortens a log. A merge may have left its lines out of order, and some of them twice.
fn tidy_log(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut seen = HashSet::new();
    sort_newest_first(&mut entries);
    entries.retain(|entry| seen.insert((entry.markdown.clone(), entry.at.clone())));
    entries.truncate(LINES_IN_A_LOG);
    entries
}
