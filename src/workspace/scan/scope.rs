//! Says what a scan covers.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::workspace::git::Git;
use crate::workspace::store::ObjectId;

/// The baseline's files and ignore rules, which later snapshots keep following.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BaselineRules {
    pub tree: ObjectId,
    /// The text of the exclude files outside the work tree.
    pub excludes: ObjectId,
}

#[derive(Default)]
pub struct Scope {
    /// If this is not empty, only these paths are scanned, and ignore rules don't apply.
    pub only: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
    pub baseline: Option<BaselineRules>,
    /// The current text of the exclude files outside the work tree.
    pub excludes: Vec<u8>,
    /// Whether ignore rules match regardless of case.
    pub ignore_case: bool,
    /// If this is set, the files that git tracks are included even if they are ignored.
    pub tracked: Option<TrackedFiles>,
}

/// The paths in git's index. They are read on first use, as many scans meet no ignored file.
pub struct TrackedFiles {
    git: Git,
    sorted: OnceLock<Vec<Vec<u8>>>,
}

impl TrackedFiles {
    pub fn new(git: Git) -> Self {
        TrackedFiles { git, sorted: OnceLock::new() }
    }

    /// Whether `path` is a tracked file, or a folder that contains one.
    pub fn contains(&self, path: &Path) -> bool {
        let sorted = self.sorted.get_or_init(|| self.git.tracked());
        let file = path.as_os_str().as_bytes();
        let folder = [file, b"/"].concat();
        let first_from = |start: &[u8]| sorted.get(sorted.partition_point(|other| other.as_slice() < start));
        first_from(file).is_some_and(|found| found == file)
            || first_from(&folder).is_some_and(|found| found.starts_with(&folder))
    }
}
