//! Journals the user's ignored files and dependency folders, which the clean checkout may copy.

use std::path::PathBuf;

use anyhow::Result;

use crate::journal::{Event, Record, SessionEnd};
use crate::run::store::GoalStore;
use crate::workspace::{DependencyFingerprint, ObjectId, ignored, is_virtualenv};

pub fn note_ignored(goal_store: &GoalStore) -> Result<()> {
    record_if_new(goal_store, ignored::snapshot(&goal_store.workspace, None)?)
}

pub fn note_dependencies(goal_store: &GoalStore) -> Result<()> {
    let root = &goal_store.goal.project.root;
    let folders =
        copyable_dependencies(goal_store).iter().map(|folder| DependencyFingerprint::take(root, folder)).collect();
    goal_store.record(Event::DependenciesRecorded { folders })
}

/// A digest that changes when something is installed.
pub fn dependency_stamps(goal_store: &GoalStore) -> String {
    DependencyFingerprint::stamps(&goal_store.goal.project.root, &copyable_dependencies(goal_store))
}

/// Journals what has changed since the last session ended, which only the user can have done.
pub fn refresh(goal_store: &GoalStore, last_session: &SessionEnd) -> Result<()> {
    let has_noted_dependencies = goal_store.state(|state| state.copyable.dependencies.is_some());
    if has_noted_dependencies && dependency_stamps(goal_store) != last_session.dependencies {
        note_dependencies(goal_store)?;
    }

    let is_end = |record: &&Record| matches!(record.event, Event::SessionEnded { .. });
    let ended_at = goal_store.journal().records.iter().rfind(is_end).map(|record| record.at);
    if let Some(ended_at) = ended_at
        && let Some(earlier) = goal_store.state(|state| state.copyable.ignored)
        && goal_store.workspace.store.has(earlier)
    {
        record_if_new(goal_store, ignored::snapshot(&goal_store.workspace, Some((earlier, ended_at)))?)?;
    }
    Ok(())
}

fn record_if_new(goal_store: &GoalStore, tree: ObjectId) -> Result<()> {
    if goal_store.state(|state| state.copyable.ignored) == Some(tree) {
        return Ok(());
    }
    goal_store.record(Event::IgnoredFilesRecorded { tree })
}

/// With `setup`, the clean checkout installs its own dependencies, and may copy only a virtualenv.
fn copyable_dependencies(goal_store: &GoalStore) -> Vec<PathBuf> {
    let mut folders = goal_store.workspace.tree.dependency_folders();
    if goal_store.goal.config.setup.is_some() {
        folders.retain(|folder| is_virtualenv(&goal_store.goal.project.root.join(folder)));
    }
    folders
}
