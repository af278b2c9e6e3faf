//! What the clean checkout may use besides the tree that it proves.

use std::path::PathBuf;

use crate::workspace::{Dependency, Id, Workspace, is_virtualenv};

#[derive(Clone)]
pub struct Supplies<'a> {
    /// The config's `setup` command.
    pub setup: Option<&'a str>,
    /// The dependency folders as they were before the work.
    pub dependencies: Vec<Dependency>,
    /// A snapshot of the ignored files as they were before the work.
    pub ignored: Id,
    /// The ignored files to copy, and the virtualenvs to copy although there is a `setup`. The paths are relative
    /// to the root.
    pub lent: Vec<PathBuf>,
}

impl Supplies<'_> {
    /// The virtualenvs that are left out because there is a `setup`. It may install into one, or need its tools.
    pub(super) fn uncopied_virtualenvs(&self, workspace: &Workspace) -> Vec<PathBuf> {
        if self.setup.is_none() {
            return Vec::new();
        }
        let root = &workspace.project.root;
        let folders = self.dependencies.iter().map(|dependency| PathBuf::from(&dependency.path));
        folders.filter(|folder| !self.lent.contains(folder) && is_virtualenv(&root.join(folder))).collect()
    }
}
