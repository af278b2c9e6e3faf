//! Tells which files a command has read, by their access times.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};

/// The access time of an unread file, in seconds since 1970.
const UNREAD: i64 = 1;

/// Sets a path's access time so far back that the next read replaces it, even under `relatime`. Returns whether that
/// worked.
pub fn mark_unread(path: &Path) -> bool {
    let times = Timestamps {
        last_access: Timespec { tv_sec: UNREAD, tv_nsec: 0 },
        last_modification: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
    };
    utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

/// Whether a file was read, or a folder listed, since [`mark_unread`].
pub fn was_read(path: &Path) -> bool {
    fs::symlink_metadata(path).map_or(true, |metadata| metadata.atime() != UNREAD)
}

/// Whether the file system of `folder` records reads of both files and folders. One that is mounted `noatime` doesn't.
pub fn are_recorded_in(folder: &Path) -> bool {
    let Ok(probe) = tempfile::tempdir_in(folder) else { return false };
    let folder = probe.path();
    let file = probe.path().join("file");
    fs::write(&file, "x").is_ok()
        && mark_unread(&file)
        && mark_unread(folder)
        && fs::read(&file).is_ok()
        && fs::read_dir(folder).is_ok_and(|entries| entries.count() == 1)
        && was_read(&file)
        && was_read(folder)
}
