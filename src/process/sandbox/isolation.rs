//! Narrows a sandbox for a job in a copy of the project, so that a path into the original is an error.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Sandbox;
use crate::process::ISOLATION_VARIABLE;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Isolation {
    pub work_tree: PathBuf,
    /// The folders of the work tree's repository, unless the copy commits to it.
    pub repository: Vec<PathBuf>,
    /// The folder around the copy.
    pub place: PathBuf,
    /// What the copy uses of the work tree.
    pub lent: Vec<PathBuf>,
}

impl Isolation {
    /// That of this whole process, if it works on one goal of a batch.
    pub fn of_batch() -> Option<Isolation> {
        serde_json::from_str(&std::env::var(ISOLATION_VARIABLE).ok()?).ok()
    }

    pub fn confine(&self, sandbox: &Sandbox) -> Sandbox {
        let mut sandbox = sandbox.clone();
        let is_original = |path: &PathBuf| *path == self.work_tree || self.repository.contains(path);
        sandbox.writable.retain(|path| !is_original(path));
        sandbox.readable.retain(|path| !is_original(path));
        sandbox.allow_writing([self.place.clone()]);
        sandbox.allow_reading(self.lent.iter().chain(&self.repository).cloned());
        // Tools and their settings must stay within reach.
        if std::env::home_dir().is_some_and(|home| home.starts_with(&self.work_tree)) {
            return sandbox;
        }
        sandbox.hide([self.work_tree.clone()]);
        sandbox.originals.push(self.work_tree.clone());
        // It lies in a temporary folder. Protecting it would also close what is writable inside it.
        if sandbox.can_write(&self.work_tree) && !sandbox.writable.iter().any(|path| path.starts_with(&self.work_tree))
        {
            sandbox.protect([self.work_tree.clone()]);
        }
        sandbox
    }
}

impl Sandbox {
    /// An agent's own program or settings may lie in the work tree, and what it reads there proves nothing.
    pub fn allow_reading_originals(&mut self) {
        self.allow_reading(self.originals.clone());
    }
}
