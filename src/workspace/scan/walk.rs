//! Walks a folder in parallel, and writes its files and trees to the store.

use std::ffi::OsStr;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use xxhash_rust::xxh3::Xxh3Default;

use super::cache::ScanCache;
use super::listing::{IncludedEntry, Listing};
use super::rules::{DirEntry, FolderRules};
use super::scope::Scope;
use super::stamp::{is_settled, stamp, uncaptured_id};
use crate::workspace::store::{BulkWriter, Entry, MAX_IN_MEMORY, ObjectId, Store};

/// A larger file is noticed when it changes, but its content is not kept.
pub const MAX_FILE_BYTES: u64 = 100 * 1024 * 1024;
/// Bounds the recursion; real trees are far shallower.
const MAX_DEPTH: usize = 200;

/// The result of a scan.
#[derive(Default)]
pub struct Scanned {
    pub tree: ObjectId,
    /// The ignored folders of installed packages.
    pub dependencies: Vec<PathBuf>,
    /// The files that were too large or unreadable.
    pub uncaptured: Vec<PathBuf>,
    /// The listings that left out an ignored file or folder.
    with_ignored: Vec<Arc<Listing>>,
    entry_count: usize,
}

impl Scanned {
    pub fn ignored(&self) -> Vec<PathBuf> {
        self.with_ignored.iter().flat_map(|listing| &listing.ignored).cloned().collect()
    }
}

pub fn scan(root: &Path, store: &Store, scope: &Scope, cache: &mut ScanCache) -> Result<Scanned> {
    let failed = || format!("cannot take a snapshot of {}", root.display());
    let writer = store.bulk_writer();
    let started = jiff::Timestamp::now();
    let walk = Walk { store, writer, scope, cache, started, found: Mutex::default(), new_objects: Mutex::default() };
    let folder = rustix::fs::open(root, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).with_context(failed)?;
    let global_rules = FolderRules::global(scope, store)?;
    let baseline = scope.baseline.map(|baseline_rules| baseline_rules.tree);
    let root_entry = IncludedEntry { name: Default::default(), baseline, is_ignored: false };
    let tree = walk.folder(&folder, &rustix::fs::fstat(&folder)?, Path::new(""), &global_rules, &root_entry);

    let Walk { writer, found, new_objects, .. } = walk;
    writer.finish().with_context(failed)?;
    let tree = tree.with_context(failed)?.unwrap_or(ObjectId::EMPTY);
    cache.add(new_objects.into_inner().unwrap_or_else(PoisonError::into_inner));
    let found = found.into_inner().unwrap_or_else(PoisonError::into_inner);
    cache.last_entry_count = Some(found.entry_count);
    Ok(Scanned { tree, ..found })
}

struct Walk<'a> {
    store: &'a Store,
    writer: BulkWriter<'a>,
    scope: &'a Scope,
    cache: &'a ScanCache,
    started: jiff::Timestamp,
    found: Mutex<Scanned>,
    /// These go into the cache only at the end, once the store really has the objects.
    new_objects: Mutex<Vec<(u64, ObjectId)>>,
}

impl Walk<'_> {
    /// Stores a folder and returns its tree, or `None` if it holds only ignored files.
    fn folder(
        &self,
        folder: &OwnedFd,
        stat: &Stat,
        path: &Path,
        parent_rules: &FolderRules,
        entry: &IncludedEntry,
    ) -> Result<Option<ObjectId>> {
        let rules = parent_rules.enter(path, read_gitignore(folder.as_fd()), entry, self.store, self.cache)?;
        let listing = self.listing(folder, stat, &rules)?;

        // Files are too cheap to share out among the threads one by one, but each folder may be large.
        let batch = if self.cache.is_small() {
            usize::MAX
        } else if listing.folders <= 1 {
            512
        } else {
            1
        };
        let entries: Vec<Option<Entry>> = listing
            .included
            .par_iter()
            .with_min_len(batch)
            .map(|included| self.entry(folder.as_fd(), path, &rules, included))
            .collect::<Result<_>>()?;
        let named_entries = || {
            let names = listing.included.iter().map(|included| included.name.as_os_str());
            names.zip(&entries).filter_map(|(name, entry)| Some((name, (*entry)?)))
        };
        if named_entries().next().is_none() && !listing.is_empty_on_disk {
            return Ok(None);
        }

        let mut hasher = Xxh3Default::new();
        for (name, entry) in named_entries() {
            hasher.update(name.as_bytes());
            hasher.update(&entry.to_bytes());
        }
        let digest = hasher.digest();
        if let Some(tree) = self.cache.content(digest) {
            return Ok(Some(tree));
        }
        let tree = self.store.write_tree(named_entries())?;
        self.remember(digest, tree);
        Ok(Some(tree))
    }

    /// Lists a folder, from the cache if it can, and records what the listing left out.
    fn listing(&self, folder: &OwnedFd, stat: &Stat, rules: &FolderRules) -> Result<Arc<Listing>> {
        let key = rules.listing_key(stamp(stat));
        let listing = match self.cache.listing(key) {
            Some(listing) => listing,
            None => {
                let listing = Arc::new(rules.select(read_entries(folder)?, folder.as_fd(), self.scope, self.store)?);
                if is_settled(stat, self.started) {
                    self.cache.add_listing(key, listing.clone());
                }
                listing
            }
        };
        let mut found = self.found();
        found.entry_count += listing.included.len();
        found.dependencies.extend(listing.dependencies.iter().cloned());
        if !listing.ignored.is_empty() {
            found.with_ignored.push(listing.clone());
        }
        Ok(listing)
    }

    /// Stores one entry of the folder at `folder_path`. Returns `None` if it has vanished, or is a pipe or the like.
    fn entry(
        &self,
        folder: BorrowedFd,
        folder_path: &Path,
        rules: &FolderRules,
        included: &IncludedEntry,
    ) -> Result<Option<Entry>> {
        let name = included.name.as_os_str();
        let Ok(stat) = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { return Ok(None) };
        #[allow(clippy::useless_conversion, reason = "the mode is narrower on macOS")]
        let permissions = u32::from(stat.st_mode);
        let size = stat.st_size.unsigned_abs();
        let path = || folder_path.join(name);
        let open = |flags| rustix::fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());

        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile if size > MAX_FILE_BYTES => Ok(Some(self.uncaptured(path(), &stat))),
            FileType::RegularFile => {
                if let Some(id) = self.cache.content(stamp(&stat)) {
                    return Ok(Some(Entry::file(id, permissions)));
                }
                let file = match open(OFlags::NONBLOCK) {
                    Ok(file) => std::fs::File::from(file),
                    Err(error) => return self.unopenable(path(), &stat, error),
                };
                let id = self.writer.add(file, size).with_context(|| path().display().to_string())?;
                self.remember_if_settled(&stat, id);
                Ok(Some(Entry::file(id, permissions)))
            }
            FileType::Directory if rules.depth >= MAX_DEPTH => Ok(Some(self.uncaptured(path(), &stat))),
            FileType::Directory => {
                let subfolder = match open(OFlags::DIRECTORY) {
                    Ok(subfolder) => subfolder,
                    Err(error) => return self.unopenable(path(), &stat, error),
                };
                let tree = self.folder(&subfolder, &stat, &path(), rules, included)?;
                Ok(tree.map(|tree| Entry::folder(tree, permissions)))
            }
            FileType::Symlink => {
                let Ok(target) = rustix::fs::readlinkat(folder, name, Vec::new()) else { return Ok(None) };
                if let Some(id) = self.cache.content(stamp(&stat)) {
                    return Ok(Some(Entry::link(id)));
                }
                let id = self.store.write(target.as_bytes())?;
                self.remember_if_settled(&stat, id);
                Ok(Some(Entry::link(id)))
            }
            _ => Ok(None),
        }
    }

    fn unopenable(&self, path: PathBuf, stat: &Stat, error: Errno) -> Result<Option<Entry>> {
        match error {
            Errno::FBIG | Errno::ACCESS | Errno::PERM => Ok(Some(self.uncaptured(path, stat))),
            // It was deleted or replaced during the scan.
            Errno::NOENT | Errno::LOOP | Errno::NOTDIR => Ok(None),
            error => Err(error).with_context(|| path.display().to_string()),
        }
    }

    fn uncaptured(&self, path: PathBuf, stat: &Stat) -> Entry {
        self.found().uncaptured.push(path);
        Entry::uncaptured(uncaptured_id(stat))
    }

    fn remember_if_settled(&self, stat: &Stat, content: ObjectId) {
        if is_settled(stat, self.started) {
            self.remember(stamp(stat), content);
        }
    }

    fn remember(&self, key: u64, object: ObjectId) {
        self.new_objects.lock().unwrap_or_else(PoisonError::into_inner).push((key, object));
    }

    fn found(&self) -> MutexGuard<'_, Scanned> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The folder's entries, sorted by name.
fn read_entries(folder: &OwnedFd) -> Result<Vec<DirEntry>> {
    let mut entries = Vec::new();
    for entry in rustix::fs::Dir::read_from(folder)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            entries.push(DirEntry { name: name.to_owned(), kind: entry.file_type() });
        }
    }
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

fn read_gitignore(folder: BorrowedFd) -> Vec<u8> {
    let mut content = Vec::new();
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(file) = rustix::fs::openat(folder, ".gitignore", flags, Mode::empty()) {
        let _ = std::fs::File::from(file).take(MAX_IN_MEMORY).read_to_end(&mut content);
    }
    content
}
