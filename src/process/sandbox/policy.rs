//! Says which paths a job may read and write.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::mechanism;

/// What a job may touch. Each path is canonical, and stands for all that lies below it.
///
/// The methods that add paths skip any that doesn't exist.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// Only these may be written.
    pub(super) writable: Vec<PathBuf>,
    /// These may not be written, even inside a writable folder.
    pub(super) protected: Vec<PathBuf>,
    /// These may not be read. Everything else may.
    pub(super) hidden: Vec<PathBuf>,
    /// These may be read, even inside a hidden folder.
    pub(super) readable: Vec<PathBuf>,
    /// The work trees that are hidden because the job runs in a copy of them.
    #[serde(skip)]
    pub(super) originals: Vec<PathBuf>,
}

impl Sandbox {
    /// The name of what enforces a sandbox on this machine, if anything does.
    pub fn mechanism() -> Option<&'static str> {
        mechanism::is_available().then_some(mechanism::NAME)
    }

    /// Allows writing, and with it reading.
    pub fn allow_writing(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        add_canonical(&mut self.writable, paths);
    }

    pub fn allow_reading(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        add_canonical(&mut self.readable, paths);
    }

    /// Forbids writing, even inside a writable folder. [`Self::contains_protected`] explains what that costs.
    pub fn protect(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        add_canonical(&mut self.protected, paths);
    }

    /// Forbids reading. Inside a writable folder this works only for a path that is also protected.
    pub fn hide(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        add_canonical(&mut self.hidden, paths);
    }

    pub fn can_write(&self, path: &Path) -> bool {
        is_within(path, &self.writable) && !is_within(path, &self.protected)
    }

    pub(super) fn can_read(&self, path: &Path) -> bool {
        !is_within(path, &self.hidden) || is_within(path, &self.readable) || self.can_write(path)
    }

    /// Whether a protected path lies in `folder`. Landlock then allows no new file directly in `folder`.
    pub fn contains_protected(&self, folder: &Path) -> bool {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        self.protected.iter().any(|path| path.starts_with(&folder))
    }

    /// Lets an agent in a copy read the work tree, where its own program or settings may lie. That is safe because
    /// what an agent reads proves nothing.
    pub fn allow_reading_originals(&mut self) {
        self.allow_reading(self.originals.clone());
    }
}

fn add_canonical(list: &mut Vec<PathBuf>, paths: impl IntoIterator<Item = PathBuf>) {
    for path in paths.into_iter().filter_map(|path| path.canonicalize().ok()) {
        if !list.contains(&path) {
            list.push(path);
        }
    }
}

pub fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}
