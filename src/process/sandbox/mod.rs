//! The operating system's guard around a job: Landlock on Linux, sandbox-exec on macOS.

mod denial;
mod isolation;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use self::landlock as system;
pub use denial::{Denials, is_refusal};
pub use isolation::Isolation;
#[cfg(not(target_os = "linux"))]
use seatbelt as system;

/// What a job may touch. Each path is real, and stands for all that lies below it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// Nothing else may be written.
    writable: Vec<PathBuf>,
    /// Not to be written even inside a writable folder.
    protected: Vec<PathBuf>,
    /// All else may be read.
    hidden: Vec<PathBuf>,
    /// To be read even inside a hidden folder.
    readable: Vec<PathBuf>,
    /// The work trees that are hidden because the job runs in a copy of them.
    #[serde(skip)]
    originals: Vec<PathBuf>,
}

impl Sandbox {
    /// What enforces a sandbox on this machine.
    pub fn mechanism() -> Option<&'static str> {
        system::is_available().then_some(system::NAME)
    }

    /// What may be written may be read too. Here and below, a path that doesn't exist is passed over.
    pub fn allow_writing(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        add_real(&mut self.writable, paths);
    }

    pub fn allow_reading(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        add_real(&mut self.readable, paths);
    }

    /// Holds inside a writable folder too, at a price: see [`Self::divides`].
    pub fn protect(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        add_real(&mut self.protected, paths);
    }

    /// Inside a writable folder this holds only for what is also protected.
    pub fn hide(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        add_real(&mut self.hidden, paths);
    }

    pub fn can_write(&self, path: &Path) -> bool {
        is_within(path, &self.writable) && !is_within(path, &self.protected)
    }

    pub fn can_read(&self, path: &Path) -> bool {
        !is_within(path, &self.hidden) || is_within(path, &self.readable) || self.can_write(path)
    }

    /// Whether something protected lies in `folder`. Landlock then allows no new file directly in it.
    pub fn divides(&self, folder: &Path) -> bool {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        self.protected.iter().any(|path| path.starts_with(&folder))
    }

    /// Confines this process, or wraps `argv`, as the system requires.
    pub(super) fn enter(&self, argv: Vec<String>) -> anyhow::Result<Vec<String>> {
        system::enter(self, argv)
    }
}

fn add_real(list: &mut Vec<PathBuf>, paths: impl IntoIterator<Item = PathBuf>) {
    for path in paths.into_iter().filter_map(|path| path.canonicalize().ok()) {
        if !list.contains(&path) {
            list.push(path);
        }
    }
}

fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}
