//! What the clean checkout may use besides the tree that it proves.

use std::path::PathBuf;

use crate::workspace::{DependencyFingerprint, ObjectId, Workspace, is_virtualenv};

#[derive(Clone)]
pub struct CheckoutInputs<'a> {
    /// The config's `setup` command.
    pub setup: Option<&'a str>,
    /// The dependency folders as they were before the work.
    pub dependencies: Vec<DependencyFingerprint>,
    /// A snapshot of the ignored files as they were before the work.
    pub ignored: ObjectId,
    /// The ignored files to copy, and the virtualenvs to copy although there is a `setup`. The paths are relative
    /// to the root.
    pub copied: Vec<PathBuf>,
}

impl CheckoutInputs<'_> {
    /// The virtualenvs that are left out because there is a `setup`. It may install into one, or need its tools.
    pub(super) fn uncopied_virtualenvs(&self, workspace: &Workspace) -> Vec<PathBuf> {
        if self.setup.is_none() {
            return Vec::new();
        }
        let root = &workspace.project.root;
        let folders = self.dependencies.iter().map(|dependency| PathBuf::from(&dependency.path));
        folders.filter(|folder| !self.copied.contains(folder) && is_virtualenv(&root.join(folder))).collect()
    }
}
