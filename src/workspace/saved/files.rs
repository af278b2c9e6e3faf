//! Saves a single file so that it can be restored exactly.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::workspace::scan::{is_settled, stamp};
use crate::workspace::{ObjectId, Store, disk};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedFile {
    pub content: ObjectId,
    mode: u32,
    modified: SystemTime,
    is_link: bool,
}

/// How a file on disk compares with its saved copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileStatus {
    Same,
    /// It has grown at its end, so nothing of it is lost.
    Appended,
    Overwritten,
    Deleted,
}

impl SavedFile {
    pub fn save(store: &Store, path: &Path) -> Result<SavedFile> {
        let metadata = fs::symlink_metadata(path)?;
        Ok(SavedFile {
            content: store.write(&content_of(path, &metadata)?)?,
            mode: metadata.mode() & 0o7777,
            modified: metadata.modified()?,
            is_link: metadata.is_symlink(),
        })
    }

    pub fn status(&self, store: &Store, path: &Path) -> Result<FileStatus> {
        let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(FileStatus::Deleted) };
        let is_same_kind = if self.is_link { metadata.is_symlink() } else { metadata.is_file() };
        if !is_same_kind || metadata.mode() & 0o7777 != self.mode {
            return Ok(FileStatus::Overwritten);
        }
        let saved = store.read(self.content)?;
        let start = if self.is_link {
            content_of(path, &metadata).ok()
        } else {
            // Only about as much is read as was saved, however large the file has become.
            crate::config::source::read(path, saved.len()).ok().flatten()
        };
        Ok(match start {
            Some(start) if start == saved => FileStatus::Same,
            Some(start) if !self.is_link && start.starts_with(&saved) => FileStatus::Appended,
            _ => FileStatus::Overwritten,
        })
    }

    /// Writes the file back with its old modification time, so that a build tool doesn't take a generated file for
    /// fresh.
    pub fn restore(&self, store: &Store, path: &Path) -> Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let content = store.read(self.content)?;
        if self.is_link {
            return disk::replace_with_link(path, &content);
        }
        let mut file = disk::temporary_beside(path)?;
        file.write_all(&content)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(self.mode))?;
        file.as_file().set_modified(self.modified)?;
        Ok(file.into_temp_path().persist(path)?)
    }
}

fn content_of(path: &Path, metadata: &fs::Metadata) -> Result<Vec<u8>> {
    if metadata.is_symlink() {
        return Ok(fs::read_link(path)?.into_os_string().into_encoded_bytes());
    }
    // Opening a pipe would block.
    anyhow::ensure!(metadata.is_file(), "it is not a file");
    Ok(fs::read(path)?)
}

/// The file's stamp. `None` if the file is missing, or so new that a further change might not alter the stamp.
pub fn settled_stamp(path: &Path) -> Option<u64> {
    let stat = rustix::fs::lstat(path).ok()?;
    is_settled(&stat, jiff::Timestamp::now()).then(|| stamp(&stat))
}
