//! Finds the user's uncommitted changes, which a pushed branch will lack and so must not rely on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::commit_target::CommitTarget;
use super::index;
use crate::journal::State;
use crate::text;
use crate::workspace::{ConflictWinner, ObjectId, Workspace};

/// The changes in the work tree that are not committed, and that the run did not make.
pub struct UncommittedChanges<'a> {
    workspace: &'a Workspace,
    with_changes: ObjectId,
    without_changes: ObjectId,
    user_files: Vec<String>,
    /// The files that the proofs wrote themselves, and will write again.
    proof_outputs: Vec<PathBuf>,
}

impl<'a> UncommittedChanges<'a> {
    pub fn find(
        workspace: &'a Workspace,
        target: &CommitTarget,
        state: &State,
    ) -> Result<Option<UncommittedChanges<'a>>> {
        // This is the work tree before the run's latest changes.
        let with_changes = state.delivery.committed_tree.unwrap_or(state.baseline.tree);
        let (Some(git), Some(tip)) = (&workspace.project.git, target.tip()) else { return Ok(None) };
        let changed = git.output(&["diff", "-z", "--name-only", "--no-renames", "--no-relative", &tip, "--"])?;
        let untracked = git.output(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let listed = index::paths_in(&changed).chain(index::paths_in(&untracked));
        let is_left_out =
            |path: &Path| state.delivery.left_out.iter().any(|file| file.path == workspace.project.display_path(path));
        let dirty: HashSet<&Path> =
            listed.filter(|path| !workspace.is_control_file(path) && !is_left_out(path)).collect();
        if dirty.is_empty() {
            return Ok(None);
        }
        let is_dirty = |path: &Path| path.ancestors().any(|path| dirty.contains(path));
        let without_changes = workspace.with_paths_from_commit(with_changes, &tip, &is_dirty)?;
        let mut user_files = Vec::new();
        let mut proof_outputs = Vec::new();
        for change in workspace.store.changed_files(without_changes, with_changes)? {
            if change.before.is_none() && state.proofs.rewritten.contains(&change.path) {
                proof_outputs.push(change.path);
            } else {
                user_files.push(workspace.project.display_path(&change.path));
            }
        }
        if user_files.is_empty() && proof_outputs.is_empty() {
            return Ok(None);
        }
        Ok(Some(UncommittedChanges { workspace, with_changes, without_changes, user_files, proof_outputs }))
    }

    /// The snapshot `tree` without these changes. Where the run has changed the same lines, the run's version stays.
    pub fn remove_from(&self, tree: ObjectId) -> Result<ObjectId> {
        let store = &self.workspace.store;
        let tree = store.merge(self.with_changes, self.without_changes, tree, ConflictWinner::Theirs)?.tree;
        store.edit(tree, &self.proof_outputs.iter().map(|path| (path.clone(), None)).collect::<Vec<_>>())
    }

    /// A note that names the user's files, if there are any.
    pub fn describe(&self) -> Option<String> {
        if self.user_files.is_empty() {
            return None;
        }
        Some(format!(
            "The uncommitted changes to {} are not the run's, so they are not pushed, and the work must pass without them.",
            text::list(&self.user_files, 5)
        ))
    }
}
