//! Tells whether a turn changed an ignored folder of installed packages, such as `node_modules`.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_64_with_seed};

use super::disk;
use super::scan::stamp;

/// Tools write these among the packages as they run. They are neither compared nor copied.
const CACHES: [&str; 9] =
    [".cache", ".lock", ".mypy_cache", ".package-lock.json", ".tmp", ".vite", ".vite-temp", ".vitest", "__pycache__"];

/// A fingerprint of one folder of installed packages.
#[derive(Clone, Debug, PartialEq)]
pub struct DependencyFingerprint {
    /// Relative to the root.
    pub path: String,
    /// A hash of the files' metadata. It is quick to compute, but an edit that was undone changes it too.
    pub stamps: String,
    /// A hash of the files' contents.
    pub contents: String,
    /// When the fingerprint was taken.
    pub noted: Option<jiff::Timestamp>,
}

impl DependencyFingerprint {
    /// Takes the fingerprint of the folder `path`.
    pub fn take(root: &Path, path: &Path) -> Self {
        let folder = root.join(path);
        let (stamps, contents) = rayon::join(|| digest(&folder, &hash_metadata), || digest(&folder, &hash_content));
        DependencyFingerprint {
            path: path.to_string_lossy().into_owned(),
            stamps,
            contents,
            noted: Some(jiff::Timestamp::now()),
        }
    }

    pub fn is_unchanged(&self, root: &Path) -> bool {
        let folder = root.join(&self.path);
        digest(&folder, &hash_metadata) == self.stamps || digest(&folder, &hash_content) == self.contents
    }

    /// Whether a folder holds nothing but caches.
    pub fn holds_only_caches(folder: &Path) -> bool {
        folder_hash(folder, &hash_metadata) == 0
    }

    /// Whether anything in the folder was installed or edited after `since`.
    pub fn changed_since(folder: &Path, since: jiff::Timestamp) -> bool {
        folder_hash(folder, &|path| u64::from(disk::path_changed_since(path, since))) != 0
    }

    /// A hash that changes when any of the files, or anything in the folders, is touched.
    pub fn stamps(root: &Path, paths: &[PathBuf]) -> String {
        let hash = |path: PathBuf| {
            if path.is_dir() { digest(&path, &hash_metadata) } else { hash_metadata(&path).to_string() }
        };
        paths.iter().map(|path| hash(root.join(path))).collect()
    }
}

fn digest(folder: &Path, hash_file: &(dyn Fn(&Path) -> u64 + Sync)) -> String {
    format!("{:016x}", folder_hash(folder, hash_file))
}

/// Combines the hashes of all files in a folder, in any order. If every file's hash is 0, so is the result.
fn folder_hash(folder: &Path, hash_file: &(dyn Fn(&Path) -> u64 + Sync)) -> u64 {
    let entries: Vec<_> = entries_without_caches(folder).collect();
    let hash_entry = |entry: &fs::DirEntry| {
        let hash =
            if disk::is_folder(entry) { folder_hash(&entry.path(), hash_file) } else { hash_file(&entry.path()) };
        // A folder that holds only caches must not count.
        if hash == 0 { 0 } else { xxh3_64_with_seed(entry.file_name().as_encoded_bytes(), hash) }
    };
    entries.par_iter().map(hash_entry).reduce(|| 0, u64::wrapping_add)
}

pub(super) fn entries_without_caches(folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
    disk::entries(folder).filter(|entry| !CACHES.iter().any(|cache| entry.file_name() == *cache))
}

fn hash_metadata(path: &Path) -> u64 {
    rustix::fs::lstat(path).map_or(0, |stat| stamp(&stat))
}

fn hash_content(path: &Path) -> u64 {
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
