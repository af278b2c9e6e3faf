//! Temporary folders, named so that those of a runner that was killed can be found.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

use super::{Project, remove_all};
use crate::error::{OrUserError, UserError};

/// A temporary folder outside the work tree, where tools that search parent folders can't find it.
pub fn scratch(project: &Project) -> Result<TempDir> {
    let parent = scratch_parent(project);
    let mut builder = tempfile::Builder::new();
    let prefix = own_prefix(project);
    let made =
        builder.prefix(&prefix).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir_in(&parent);
    made.or_user_error(|| {
        UserError::new(format!("cannot make a folder in {}", parent.display()), "set TMPDIR to a writable folder")
    })
}

/// How the path of each of this process's temporary folders begins.
pub fn scratch_start(project: &Project) -> PathBuf {
    scratch_parent(project).join(own_prefix(project))
}

fn own_prefix(project: &Project) -> String {
    format!("{}{}-", project.scratch_prefix(), std::process::id())
}

pub fn scratch_parent(project: &Project) -> PathBuf {
    let usual = std::env::temp_dir();
    if usual.canonicalize().is_ok_and(|path| path.starts_with(&project.root)) { "/tmp".into() } else { usual }
}

/// Removes the copies that a killed runner left. Only the holder of the lock may call it.
pub fn sweep_scratch(project: &Project) {
    let prefix = project.scratch_prefix();
    for entry in fs::read_dir(scratch_parent(project)).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix(&prefix)?.split('-').next()?.parse().ok());
        // `verify` makes copies without the lock.
        let is_gone = |pid| {
            rustix::process::Pid::from_raw(pid).is_some_and(|pid| rustix::process::test_kill_process(pid).is_err())
        };
        if owner.is_some_and(is_gone) {
            let _ = remove_all(&entry.path());
        }
    }
}
