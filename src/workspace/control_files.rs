//! Guards the control files: the contract, the config and the goals' folders. No agent, fixer or proof may change them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::folder::TrackedFolder;
use super::scan::Scope;
use super::store::{Change, ObjectId, Store};
use super::uncaptured::Uncaptured;
use super::workspace::Workspace;

/// Remembers the control files as the runner last left them, and reverts any other change to them.
pub struct ControlFiles {
    folder: TrackedFolder,
    store: Store,
    expected: Mutex<Expected>,
}

struct Expected {
    tree: ObjectId,
    /// Changes that have been reverted, but not reported yet.
    reverted: Vec<Change>,
}

impl ControlFiles {
    /// Starts to guard the files as they are now.
    pub fn new(workspace: &Workspace) -> Result<Self> {
        // The runner's own output may go to a file in a goal's folder, and must not be reverted.
        let mut left_out = workspace.tree.scope().left_out;
        left_out.retain(|path| !workspace.control_files.contains(path));
        let scope = Scope { only: workspace.control_files.clone(), left_out, ..Scope::default() };
        let project = &workspace.project;
        let folder = TrackedFolder::new(&project.root, &workspace.store, scope, Uncaptured::set_aside_in(project));
        let expected = Mutex::new(Expected { tree: folder.snapshot()?, reverted: Vec::new() });
        Ok(ControlFiles { folder, store: workspace.store.clone(), expected })
    }

    fn expected(&self) -> MutexGuard<'_, Expected> {
        self.expected.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The snapshot of the files as the runner last left them.
    pub fn snapshot(&self) -> ObjectId {
        self.expected().tree
    }

    /// Reverts every change that the runner didn't make, and returns those changes.
    pub fn revert_changes(&self) -> Result<Vec<Change>> {
        let mut expected = self.expected();
        self.restore(&mut expected)?;
        Ok(std::mem::take(&mut expected.reverted))
    }

    /// Accepts the files as they are now, as the user's own edit, and returns what has changed.
    pub fn accept_changes(&self) -> Result<Vec<Change>> {
        let mut expected = self.expected();
        let now = self.folder.snapshot()?;
        self.store.changed_files(std::mem::replace(&mut expected.tree, now), now)
    }

    /// Lets the runner write its files. Any other change to them is reverted first.
    pub fn update(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut expected = self.expected();
        self.restore(&mut expected)?;
        let written = write();
        expected.tree = self.folder.snapshot()?;
        written
    }

    /// Clears the scan cache. Call this before pruning the store.
    pub fn clear_cache(&self) {
        self.folder.clear_cache();
    }

    /// Goes back to an earlier snapshot of the control files.
    pub fn reset(&self, tree: ObjectId) -> Result<()> {
        let mut expected = self.expected();
        self.folder.restore(expected.tree, tree)?;
        expected.tree = self.folder.snapshot()?;
        Ok(())
    }

    fn restore(&self, expected: &mut Expected) -> Result<()> {
        let now = self.folder.snapshot()?;
        if now != expected.tree {
            expected.reverted.extend(self.store.changed_files(expected.tree, now)?);
            self.folder.restore(now, expected.tree)?;
        }
        Ok(())
    }
}
