//! Ignored folders of installed packages: telling whether a turn changed one.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_64_with_seed};

use super::scan::stamp;

/// What tools write among the packages as they run. It is neither compared nor lent.
const CACHES: [&str; 9] =
    [".cache", ".lock", ".mypy_cache", ".package-lock.json", ".tmp", ".vite", ".vite-temp", ".vitest", "__pycache__"];

#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    /// Relative to the root.
    pub path: String,
    /// Of the files' stamps: quick to take again, but also changed by an edit that was put back.
    pub stamps: String,
    pub contents: String,
    pub noted: Option<jiff::Timestamp>,
}

impl Dependency {
    pub fn note(root: &Path, path: &Path) -> Self {
        let folder = root.join(path);
        let (stamps, contents) = rayon::join(|| digest(&folder, &by_stamp), || digest(&folder, &by_content));
        Dependency { path: path.to_string_lossy().into_owned(), stamps, contents, noted: Some(jiff::Timestamp::now()) }
    }

    pub fn is_unchanged(&self, root: &Path) -> bool {
        let folder = root.join(&self.path);
        digest(&folder, &by_stamp) == self.stamps || digest(&folder, &by_content) == self.contents
    }

    /// Whether a folder holds nothing but caches.
    pub fn is_empty(folder: &Path) -> bool {
        sum(folder, &by_stamp) == 0
    }

    /// Whether anything was installed in the folder, or edited, since then.
    pub fn is_newer(folder: &Path, since: jiff::Timestamp) -> bool {
        let changed = |path: &Path| fs::symlink_metadata(path).is_ok_and(|file| super::changed_since(&file, since));
        sum(folder, &|path| u64::from(changed(path))) != 0
    }

    /// Changes when any of the files, or anything in the folders, is touched.
    pub fn stamps(root: &Path, paths: &[PathBuf]) -> String {
        let of = |path: PathBuf| if path.is_dir() { digest(&path, &by_stamp) } else { by_stamp(&path).to_string() };
        paths.iter().map(|path| of(root.join(path))).collect()
    }
}

fn digest(folder: &Path, of_file: &(dyn Fn(&Path) -> u64 + Sync)) -> String {
    format!("{:016x}", sum(folder, of_file))
}

fn sum(folder: &Path, of_file: &(dyn Fn(&Path) -> u64 + Sync)) -> u64 {
    let entries: Vec<_> = packages(folder).collect();
    let of_entry = |entry: &fs::DirEntry| {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        match if is_folder { sum(&entry.path(), of_file) } else { of_file(&entry.path()) } {
            // A folder that holds only caches.
            0 => 0,
            inner => xxh3_64_with_seed(entry.file_name().as_encoded_bytes(), inner),
        }
    };
    entries.par_iter().map(of_entry).reduce(|| 0, u64::wrapping_add)
}

pub(super) fn packages(folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| !CACHES.iter().any(|cache| entry.file_name() == *cache))
}

fn by_stamp(path: &Path) -> u64 {
    rustix::fs::lstat(path).map_or(0, |stat| stamp(&stat))
}

fn by_content(path: &Path) -> u64 {
    if !fs::symlink_metadata(path).is_ok_and(|file| file.is_file()) {
        return xxh3_64(fs::read_link(path).unwrap_or_default().as_os_str().as_encoded_bytes());
    }
    let mut hasher = Xxh3Default::new();
    let mut buffer = [0; 16 * 1024];
    if let Ok(mut file) = fs::File::open(path) {
        while let Ok(length @ 1..) = file.read(&mut buffer) {
            hasher.update(&buffer[..length]);
        }
    }
    hasher.digest()
}
