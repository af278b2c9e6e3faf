//! Journals the work tree as the user has left it: as a new run's baseline, or as a change between two sessions.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::{ignored_files, left_out};
use crate::error::{OrUserError, UserError};
use crate::journal::Event;
use crate::run::store::GoalStore;
use crate::text;
use crate::workspace::{ConflictWinner, MAX_FILE_BYTES, ObjectId};

/// What becomes of the changes that the run has made so far.
#[derive(Clone, Copy, PartialEq)]
pub enum RunChanges {
    /// The goal is COMPLETE, so they become part of the baseline.
    Accepted,
    /// They stay out of the baseline, so the finish line still checks them.
    Unaccepted,
}

pub fn adopt_tree(goal_store: &GoalStore, run_changes: RunChanges) -> Result<()> {
    if goal_store.state(|state| state.initial_tree.is_none()) {
        keep_earlier_time_log(goal_store)?;
        return goal_store.record(baseline_event(goal_store)?);
    }
    if is_fresh_clone(goal_store) {
        return adopt_fresh_clone(goal_store, run_changes);
    }

    let work_tree = &goal_store.workspace.tree;
    let last_session = goal_store.state(|state| state.session_end.clone());
    let is_on_same_commit = goal_store.goal.project.head() == last_session.commit;
    // If the user changed the ignore rules, the second snapshot is taken by the new ones.
    for _ in 0..2 {
        let now = if is_on_same_commit { work_tree.snapshot()? } else { work_tree.snapshot_baseline()?.tree };
        if now == goal_store.current_tree() {
            break;
        }
        adopt_snapshot(goal_store, now, run_changes)?;
    }
    left_out::refresh(goal_store)?;
    ignored_files::refresh(goal_store, &last_session)
}

/// Journals `now` as the user's change. The same change is applied to the baseline, to the tree that the next commit
/// starts from, and to the tree that an open cycle would be rolled back to.
pub fn adopt_snapshot(goal_store: &GoalStore, now: ObjectId, run_changes: RunChanges) -> Result<()> {
    let store = &goal_store.workspace.store;
    let before = goal_store.current_tree();
    let with_change = |tree| store.merge(before, tree, now, ConflictWinner::Theirs).map(|merged| merged.tree);

    let mut baseline = goal_store.state(|state| state.baseline);
    let committed = match run_changes {
        RunChanges::Accepted => Some(goal_store.committed_tree()),
        RunChanges::Unaccepted => goal_store.state(|state| state.delivery.committed_tree),
    };
    let committed = committed.filter(|tree| store.has(*tree)).map(with_change).transpose()?;
    baseline.tree = match run_changes {
        RunChanges::Accepted => now,
        RunChanges::Unaccepted => with_change(baseline.tree)?,
    };
    let cycle_start = goal_store.state(|state| state.cycles.current.as_ref().map(|cycle| cycle.start_tree));
    let cycle_start = cycle_start.map(with_change).transpose()?;
    goal_store.record(Event::UserEditsAdopted { before, after: now, baseline, committed, cycle_start })
}

/// Snapshots the work tree, and returns the event that makes it the baseline.
pub fn baseline_event(goal_store: &GoalStore) -> Result<Event> {
    let workspace = &goal_store.workspace;
    let project = &goal_store.goal.project;
    let baseline_rules = workspace.tree.snapshot_baseline()?;
    if !workspace.store.has_owners() {
        // A first snapshot may be large, but none of it is old enough to prune.
        workspace.store.reset_growth();
    }
    let uncaptured: Vec<String> = workspace.tree.uncaptured().iter().map(|path| project.display_path(path)).collect();
    if !uncaptured.is_empty() {
        let limit = MAX_FILE_BYTES >> 20;
        goal_store.progress.say(&format!(
            "Over {limit} MB or unreadable, so `undo` cannot restore and never touches: {}",
            text::list(&uncaptured, 5)
        ));
    }
    Ok(Event::BaselineTaken { snapshot: baseline_rules, commit: project.head() })
}

/// Whether the journal came from another machine, or the snapshots that it names are gone.
fn is_fresh_clone(goal_store: &GoalStore) -> bool {
    let journal = goal_store.journal();
    let state = &journal.state;
    let needed = [state.tree, state.baseline.tree, state.baseline.excludes];
    journal.handover.is_some() || !needed.into_iter().all(|id| goal_store.workspace.store.has(id))
}

/// Rebuilds the baseline: it is this tree, with the files that the run has changed as they were in the base commit.
fn adopt_fresh_clone(goal_store: &GoalStore, run_changes: RunChanges) -> Result<()> {
    goal_store.workspace.tree.set_baseline(None);
    let mut baseline = goal_store.workspace.tree.snapshot_baseline()?;
    let tree = baseline.tree;
    let handover = goal_store.journal().handover.take();
    // Without a list, any file may have been changed by the run.
    let changed: Option<HashSet<&Path>> =
        handover.as_ref().map(|handover| handover.changed.iter().map(Path::new).collect());

    if run_changes == RunChanges::Unaccepted
        && changed.as_ref().is_none_or(|paths| !paths.is_empty())
        && let Some(commit) = goal_store.state(|state| state.originals_commit.clone())
        && let Some(git) = &goal_store.goal.project.git
    {
        git.resolve_commit(&commit).or_user_error(|| {
            let id = goal_store.id();
            UserError::new(
                format!(
                    "this run began on commit {commit}, which this clone lacks, so its tests cannot be compared with the originals"
                ),
                format!("git fetch --depth=1 origin {commit}, or delete goals/{id}/journal.jsonl to start again"),
            )
        })?;
        let is_changed = |path: &Path| changed.as_ref().is_none_or(|paths| paths.contains(path));
        baseline.tree = goal_store.workspace.with_paths_from_commit(tree, &commit, &is_changed)?;
    }
    goal_store.record(Event::MovedToClone { tree, baseline })
}

/// The tool goal-mode writes a time log with the same name as ours. It can't be made again, so it is renamed.
fn keep_earlier_time_log(goal_store: &GoalStore) -> Result<()> {
    let folder = goal_store.goal.location.folder();
    let log = folder.join("time-log.json");
    if !log.exists() || folder.join("journal.jsonl").exists() {
        return Ok(());
    }
    goal_store.control_files.update(|| Ok(std::fs::rename(&log, folder.join("time-log.earlier.json"))?))
}
