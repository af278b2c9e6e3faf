//! Journals a session's ending, with what the next invocation needs to tell what the user has changed since.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::store::{GoalStore, edits, snapshots, views};
use super::tree::ignored_files;
use crate::journal::{Ending, Event, SessionEnd};
use crate::memory::CheckpointTrigger;
use crate::workspace::ConflictWinner;

const MAX_DISCARDED_PATHS: usize = 20;

pub fn close_session(goal_store: &GoalStore, ending: Ending) -> Result<()> {
    let put_back = goal_store.workspace.backup.end(&goal_store.goal.project)?.sentences();
    // Once the session has ended, a plan on disk that differs from the journal's is taken for the user's.
    views::write_plan(goal_store)?;
    let session_end = SessionEnd {
        commit: goal_store.goal.project.head(),
        dependencies: ignored_files::dependency_stamps(goal_store),
        discarded: discarded_edits(goal_store).unwrap_or_default(),
        restore_notes: put_back,
    };
    snapshots::keep_latest(goal_store)?;
    goal_store.record(Event::SessionEnded { ending, session_end })?;
    goal_store.workspace.tree.save_cache();
    views::write_memory(goal_store, CheckpointTrigger::SessionEnd)?;
    views::write_views(goal_store)
}

/// The files in which the user's uncommitted work is gone, as after `git reset --hard`.
fn discarded_edits(goal_store: &GoalStore) -> Result<Vec<String>> {
    let store = &goal_store.workspace.store;
    let Some(origin) = goal_store.state(|state| state.initial_tree) else { return Ok(Vec::new()) };
    let Some(commit) = goal_store.state(|state| state.base_commit.clone()) else { return Ok(Vec::new()) };
    let now = goal_store.current_tree();
    let changes = store.changed_files(goal_store.baseline_tree(), now)?;
    let overwritten: HashSet<PathBuf> =
        changes.into_iter().filter(|change| change.before.is_some()).map(|change| change.path).collect();
    if overwritten.is_empty() {
        return Ok(Vec::new());
    }

    // The user's work is the difference between these two trees. Whatever applying it again would change is gone.
    let users =
        edits::with_user_edits(store, origin, edits::by_user(&goal_store.journal().records), ConflictWinner::Ours)?;
    let committed = goal_store.workspace.with_paths_from_commit(users, &commit, &|path| overwritten.contains(path))?;
    let reapplied = store.merge(committed, now, users, ConflictWinner::Ours)?.tree;
    Ok(store
        .changed_files(now, reapplied)?
        .iter()
        .filter(|change| change.after.is_none_or(|entry| !entry.is_uncaptured()))
        .take(MAX_DISCARDED_PATHS)
        .map(|change| goal_store.goal.project.display_path(&change.path))
        .collect())
}
