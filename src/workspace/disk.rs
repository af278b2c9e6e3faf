//! Small file-system helpers that the rest of the workspace shares.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::file_io::TEMP_PREFIX;
use jiff::Timestamp;
use tempfile::NamedTempFile;

/// The entries of a folder. A folder that is missing or unreadable has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Whether an entry is a folder, and not a link to one.
pub fn is_folder(entry: &fs::DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}

/// Whether a file has changed after `time`. This goes by its change time, which no program can set back.
pub fn changed_since(file: &fs::Metadata, time: Timestamp) -> bool {
    Timestamp::new(file.ctime(), file.ctime_nsec() as i32).is_ok_and(|changed| changed > time)
}

/// Like [`changed_since`], for a path. A link is not followed, and a missing file has not changed.
pub fn path_changed_since(path: &Path, time: Timestamp) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| changed_since(&file, time))
}

/// Removes a file or a whole folder, even one that contains read-only folders. A missing path is no error.
pub fn remove_all(path: &Path) -> std::io::Result<()> {
    let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(()) };
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(path)? {
        remove_all(&entry?.path())?;
    }
    fs::remove_dir(path)
}

/// Makes a temporary file in the folder of `path`, to be renamed to `path` once it is complete.
pub fn temporary_beside(path: &Path) -> std::io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(TEMP_PREFIX).tempfile_in(path.parent().unwrap_or(path))
}

/// Makes `path` a symbolic link to `target` in one step, replacing any file that is there.
pub fn replace_with_link(path: &Path, target: &[u8]) -> anyhow::Result<()> {
    let make_link = |temporary: &Path| std::os::unix::fs::symlink(OsStr::from_bytes(target), temporary);
    let link = tempfile::Builder::new().prefix(TEMP_PREFIX).make_in(path.parent().unwrap_or(path), make_link)?;
    Ok(link.into_temp_path().persist(path)?)
}
