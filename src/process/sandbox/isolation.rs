//! Narrows a sandbox for a job in a copy of the project, so that a path into the original is an error.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::policy::Sandbox;
use crate::process::environment::ISOLATION_VARIABLE;

/// The paths that separate a copy of the project from the original.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Isolation {
    pub work_tree: PathBuf,
    /// The folders of the work tree's repository, unless the copy commits to it.
    pub repository: Vec<PathBuf>,
    /// The folder that contains the copy.
    #[serde(rename = "place")]
    pub container: PathBuf,
    /// The paths in the work tree that the copy still reads, such as its dependency folders.
    #[serde(rename = "lent")]
    pub shared: Vec<PathBuf>,
}

impl Isolation {
    /// The isolation of this whole process, if it works on one goal of a batch.
    pub fn of_batch() -> Option<Isolation> {
        serde_json::from_str(&std::env::var(ISOLATION_VARIABLE).ok()?).ok()
    }

    /// Returns `sandbox` with access to the copy in place of the work tree.
    pub fn confine(&self, sandbox: &Sandbox) -> Sandbox {
        let mut sandbox = sandbox.clone();
        let is_original = |path: &PathBuf| *path == self.work_tree || self.repository.contains(path);
        sandbox.writable.retain(|path| !is_original(path));
        sandbox.readable.retain(|path| !is_original(path));
        sandbox.allow_writing([self.container.clone()]);
        sandbox.allow_reading(self.shared.iter().chain(&self.repository).cloned());
        // A work tree that contains the home folder can't be hidden, as tools and their settings lie there.
        if std::env::home_dir().is_some_and(|home| home.starts_with(&self.work_tree)) {
            return sandbox;
        }
        sandbox.hide([self.work_tree.clone()]);
        sandbox.originals.push(self.work_tree.clone());
        // A work tree in a temporary folder is still writable. Protect it, unless that would also close a writable
        // path inside it.
        let contains_writable = sandbox.writable.iter().any(|path| path.starts_with(&self.work_tree));
        if sandbox.can_write(&self.work_tree) && !contains_writable {
            sandbox.protect([self.work_tree.clone()]);
        }
        sandbox
    }
}
