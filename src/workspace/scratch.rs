//! Temporary folders, named so that those of a runner that was killed can be found.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;
use rustix::process::{Pid, test_kill_process};
use tempfile::TempDir;

use super::disk::{self, remove_all};
use super::project::Project;
use crate::error::{OrUserError, UserError};

/// Makes a private temporary folder. It is outside the work tree, so that tools which search parent folders don't
/// find the project's files.
pub fn scratch_dir(project: &Project) -> Result<TempDir> {
    let parent = scratch_parent(project);
    let prefix = own_prefix(project);
    let private = fs::Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir_in(&parent).or_user_error(|| {
        UserError::new(format!("cannot make a folder in {}", parent.display()), "set TMPDIR to a writable folder")
    })
}

/// The start of the path of each of this process's temporary folders.
pub fn scratch_path_prefix(project: &Project) -> PathBuf {
    scratch_parent(project).join(own_prefix(project))
}

fn own_prefix(project: &Project) -> String {
    format!("{}{}-", project.scratch_prefix(), std::process::id())
}

/// The system's temporary folder, or `/tmp` if that lies inside the work tree.
pub fn scratch_parent(project: &Project) -> PathBuf {
    let usual = std::env::temp_dir();
    if usual.canonicalize().is_ok_and(|path| path.starts_with(&project.root)) { "/tmp".into() } else { usual }
}

/// Removes the temporary folders that a killed runner left. Only the holder of the lock may call this.
pub fn remove_stale_scratch(project: &Project) {
    let prefix = project.scratch_prefix();
    for entry in disk::entries(&scratch_parent(project)) {
        let name = entry.file_name();
        let Some(owner) = name.to_str().and_then(|name| owner_of(name, &prefix)) else { continue };
        // The owner may still be running, because `verify` makes copies without the lock.
        if test_kill_process(owner).is_err() {
            let _ = remove_all(&entry.path());
        }
    }
}

/// The process id in a temporary folder's name.
fn owner_of(name: &str, prefix: &str) -> Option<Pid> {
    Pid::from_raw(name.strip_prefix(prefix)?.split('-').next()?.parse().ok()?)
}
