//! Restores folders that contain uncaptured files. Those are too large or unreadable, so no snapshot has their content.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::disk::remove_all;
use super::project::Project;
use super::store::{Change, Entry};

/// Where a folder's uncaptured files go when a restore replaces them, and where they come back from.
pub enum Uncaptured {
    /// The work tree's files may be the only copies, so they are moved to this folder.
    SetAsideIn(PathBuf),
    /// A checkout's files are copies of those below this root.
    CopiedFrom(PathBuf),
}

impl Uncaptured {
    pub fn set_aside_in(project: &Project) -> Self {
        Uncaptured::SetAsideIn(project.state.join("uncaptured"))
    }

    /// Whether a restore of `root` may make this change. In the work tree, an uncaptured file may be replaced but
    /// not simply deleted, and it can only come back if it was set aside.
    pub fn allows(&self, root: &Path, change: &Change) -> bool {
        let Uncaptured::SetAsideIn(folder) = self else { return true };
        if change.before.is_some_and(Entry::is_uncaptured) {
            let is_replaced = change.after.is_some() && root.join(&change.path).is_file();
            if !is_replaced {
                return false;
            }
        }
        match change.after {
            Some(entry) if entry.is_uncaptured() => set_aside_path(folder, change, entry).exists(),
            _ => true,
        }
    }

    pub fn remove(&self, path: &Path, change: &Change, entry: Entry) -> Result<()> {
        match self {
            Uncaptured::SetAsideIn(folder) => move_file(path, &set_aside_path(folder, change, entry)),
            Uncaptured::CopiedFrom(_) => Ok(remove_all(path)?),
        }
    }

    pub fn restore(&self, path: &Path, change: &Change, entry: Entry) -> Result<()> {
        match self {
            Uncaptured::SetAsideIn(folder) => move_file(&set_aside_path(folder, change, entry), path),
            Uncaptured::CopiedFrom(root) => {
                remove_all(path)?;
                // An unreadable file stays absent, and a proof that needs it says so.
                let _ = copy(&root.join(&change.path), path);
                Ok(())
            }
        }
    }
}

fn set_aside_path(folder: &Path, change: &Change, entry: Entry) -> PathBuf {
    folder.join(format!("{:.16}", entry.id)).join(&change.path)
}

fn move_file(from: &Path, to: &Path) -> Result<()> {
    if let Some(parent) = to.parent() {
        fs::create_dir_all(parent)?;
    }
    // A rename can't cross from one disk to another.
    if fs::rename(from, to).is_err() {
        copy(from, to)?;
        fs::remove_file(from)?;
    }
    Ok(())
}

/// Keeps the modification time, which is a part of an uncaptured file's id.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::copy(from, to)?;
    fs::File::open(to)?.set_modified(fs::metadata(from)?.modified()?)
}
