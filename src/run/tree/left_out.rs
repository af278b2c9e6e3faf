//! Keeps track of the run's changes that could not be committed.

use anyhow::Result;

use crate::journal::{Event, UncommittedFile};
use crate::run::store::GoalStore;
use crate::workspace::Project;

/// What earlier commits left out, less what the user has committed or discarded since.
pub fn remaining(goal_store: &GoalStore) -> Vec<UncommittedFile> {
    let mut files = goal_store.state(|state| state.delivery.left_out.clone());
    files.retain(|file| is_uncommitted(&goal_store.goal.project, &file.path));
    files
}

/// Journals the list anew if the user has dealt with some of its files.
pub fn refresh(goal_store: &GoalStore) -> Result<()> {
    let left_out = remaining(goal_store);
    if goal_store.state(|state| state.delivery.left_out.len() != left_out.len())
        && let Some(tree) = goal_store.state(|state| state.delivery.committed_tree)
    {
        goal_store.record(Event::Committed { tree, commit: None, left_out })?;
    }
    Ok(())
}

/// If git fails, the file counts as uncommitted.
fn is_uncommitted(project: &Project, path: &str) -> bool {
    let Some(git) = &project.git else { return false };
    let file = project.dir.join(path);
    // Asked from the file's own folder, git answers for a submodule too.
    let folder = file.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(&project.dir);
    let folder = folder.to_string_lossy();
    let file = file.to_string_lossy();
    let status = git.output(&["-C", &folder, "--literal-pathspecs", "status", "--porcelain", "--", &file]);
    !status.is_ok_and(|status| status.is_empty())
}
