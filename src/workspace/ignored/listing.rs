//! Lists the ignored files that no tool can make again.

use std::fs;
use std::path::{Path, PathBuf};

use crate::workspace::disk;
use crate::workspace::dotenv::is_env_file;
use crate::workspace::scan::is_made_by_tools;

/// A larger ignored file is neither copied nor backed up.
pub const MAX_IGNORED_FILE_BYTES: u64 = 20 << 20;
/// Bounds the files listed in each ignored folder.
const MAX_FILES_PER_FOLDER: usize = 10_000;
/// The endings of what compilers write beside the sources, and of what lasts only while a program runs.
const TRANSIENT_SUFFIXES: &str = ".a .class .d .dylib .gcda .gcno .o .pid .pyc .pyo .so .swo .swp .tsbuildinfo";
/// SQLite keeps files with these endings beside a database. One from another state of the database would corrupt it.
pub const SQLITE_SUFFIXES: [&str; 3] = [WRITE_AHEAD_LOG, "-shm", "-journal"];
pub const WRITE_AHEAD_LOG: &str = "-wal";

pub struct IgnoredFile {
    /// Relative to the root.
    pub path: PathBuf,
    pub size: u64,
}

/// The files in or among the ignored `entries`, most important first: `.env` files, then shallow and small ones.
pub fn files(root: &Path, entries: &[PathBuf]) -> Vec<IgnoredFile> {
    let mut found = Vec::new();
    for entry in entries {
        collect(root, entry, found.len() + MAX_FILES_PER_FOLDER, &mut found);
    }
    // A large folder of data must not crowd out the few files beside the sources.
    found.sort_by_cached_key(|file| (!is_env(&file.path), file.path.components().count(), file.size));
    found
}

pub fn is_env(path: &Path) -> bool {
    path.file_name().is_some_and(is_env_file)
}

fn collect(root: &Path, path: &Path, limit: usize, found: &mut Vec<IgnoredFile>) {
    let on_disk = root.join(path);
    let Ok(metadata) = fs::symlink_metadata(&on_disk) else { return };
    if metadata.is_dir() && !is_made_by_tools(&on_disk) {
        for entry in disk::entries(&on_disk) {
            if found.len() >= limit {
                return;
            }
            collect(root, &path.join(entry.file_name()), limit, found);
        }
    } else if (metadata.is_file() || metadata.is_symlink()) && !is_transient(&on_disk) {
        found.push(IgnoredFile { path: path.to_owned(), size: metadata.len() });
    }
}

fn is_transient(file: &Path) -> bool {
    let name = file.to_string_lossy();
    let mut databases = SQLITE_SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix));
    databases.any(|database| Path::new(database).is_file())
        || TRANSIENT_SUFFIXES.split(' ').any(|suffix| name.ends_with(suffix))
}
