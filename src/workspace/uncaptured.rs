//! Restoring around the files whose content no snapshot holds: those too large, or unreadable.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Change, Entry, Project};

/// Where a folder's uncaptured files go when something else must take their place, and come back from.
pub enum Uncaptured {
    /// The work tree's may be the only copies, so they are moved to this folder.
    Shelved(PathBuf),
    /// A checkout's are copies of those below this root.
    CopiedFrom(PathBuf),
}

impl Uncaptured {
    pub fn shelved(project: &Project) -> Self {
        Uncaptured::Shelved(project.state.join("uncaptured"))
    }

    /// Whether a restore of `root` can make this change.
    pub fn allows(&self, root: &Path, change: &Change) -> bool {
        let Uncaptured::Shelved(shelf) = self else { return true };
        let can_go =
            |entry: Entry| !entry.is_uncaptured() || change.after.is_some() && root.join(&change.path).is_file();
        let can_come = |entry: Entry| !entry.is_uncaptured() || place(shelf, change, entry).exists();
        change.before.is_none_or(can_go) && change.after.is_none_or(can_come)
    }

    pub fn take_away(&self, path: &Path, change: &Change, entry: Entry) -> Result<()> {
        match self {
            Uncaptured::Shelved(shelf) => move_file(path, &place(shelf, change, entry)),
            Uncaptured::CopiedFrom(_) => Ok(remove_all(path)?),
        }
    }

    pub fn bring(&self, path: &Path, change: &Change, entry: Entry) -> Result<()> {
        match self {
            Uncaptured::Shelved(shelf) => move_file(&place(shelf, change, entry), path),
            Uncaptured::CopiedFrom(root) => {
                remove_all(path)?;
                // An unreadable file stays absent, and a proof that needs it says so.
                let _ = copy(&root.join(&change.path), path);
                Ok(())
            }
        }
    }
}

fn place(shelf: &Path, change: &Change, entry: Entry) -> PathBuf {
    shelf.join(format!("{:.16}", entry.id)).join(&change.path)
}

fn move_file(from: &Path, to: &Path) -> Result<()> {
    to.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::rename(from, to).or_else(|_| copy(from, to).and_then(|()| fs::remove_file(from)))?)
}

/// Keeps the time, which is a part of an uncaptured file's id.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::copy(from, to).and_then(|_| fs::File::open(to)?.set_modified(fs::metadata(from)?.modified()?))
}

/// Removes a file, or a folder even if it holds read-only ones.
pub fn remove_all(path: &Path) -> std::io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(_) => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            fs::read_dir(path)?.try_for_each(|entry| remove_all(&entry?.path()))?;
            fs::remove_dir(path)
        }),
    }
}
