//! Takes a snapshot: one `lstat` a file, on all cores, reading only what has changed.

mod memo;
mod rules;

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use xxhash_rust::xxh3::Xxh3Default;

use super::store::Writer;
use super::{Entry, Id, Store};
pub(super) use memo::{Memo, Written, is_settled, stamp};
use rules::{Kept, Level};
pub use rules::{Pinned, is_of_packages};
pub(super) use rules::{Scope, is_made_by_tools};

/// A larger file is noticed when it changes, but its content is not kept.
pub const LARGEST_FILE: u64 = 100 * 1024 * 1024;
/// Bounds the recursion; real trees are far shallower.
const DEEPEST: usize = 200;

#[derive(Default)]
pub struct Scanned {
    pub tree: Id,
    /// Ignored folders of installed packages.
    pub dependencies: Vec<PathBuf>,
    pub uncaptured: Vec<PathBuf>,
    /// The listings that left other ignored files or folders out.
    with_ignored: Vec<Arc<rules::Listing>>,
    entries: usize,
}

impl Scanned {
    pub fn ignored(&self) -> Vec<PathBuf> {
        self.with_ignored.iter().flat_map(|listing| &listing.ignored).cloned().collect()
    }
}

struct Scan<'a> {
    store: &'a Store,
    writer: Writer<'a>,
    scope: &'a Scope,
    memo: &'a Memo,
    started: jiff::Timestamp,
    found: Mutex<Scanned>,
    /// Goes into the memo only once the store holds what it names.
    learned: Mutex<Vec<(u64, Id)>>,
}

pub(super) fn scan(root: &Path, store: &Store, scope: &Scope, memo: &mut Memo) -> Result<Scanned> {
    let failed = || format!("cannot take a snapshot of {}", root.display());
    let writer = Writer::new(store);
    let started = jiff::Timestamp::now();
    let scan = Scan { store, writer, scope, memo, started, found: Mutex::default(), learned: Mutex::default() };
    let folder = rustix::fs::open(root, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).with_context(failed)?;
    let top = Level::top(scope, store)?;
    let tree = scan.folder(&folder, &rustix::fs::fstat(&folder)?, Path::new(""), &top, &Kept::root(scope));
    let Scan { writer, found, learned, .. } = scan;
    writer.finish().with_context(failed)?;
    let tree = tree.with_context(failed)?.unwrap_or(Id::EMPTY);
    memo.learn(learned.into_inner().unwrap_or_else(PoisonError::into_inner));
    let found = found.into_inner().unwrap_or_else(PoisonError::into_inner);
    memo.last_entries = Some(found.entries);
    Ok(Scanned { tree, ..found })
}

impl Scan<'_> {
    /// `None` for a folder that holds only ignored files.
    fn folder(&self, folder: &OwnedFd, stat: &Stat, path: &Path, above: &Level, own: &Kept) -> Result<Option<Id>> {
        let level = above.enter(path, read_small(folder.as_fd(), ".gitignore"), own, self.store, self.memo)?;
        let key = level.key(stamp(stat));
        let listing = match self.memo.listing(key) {
            Some(listing) => listing,
            None => {
                let listing = Arc::new(level.select(read_names(folder)?, folder.as_fd(), self.scope, self.store)?);
                if memo::is_settled(stat, self.started) {
                    self.memo.remember_listing(key, listing.clone());
                }
                listing
            }
        };
        self.note(|found| {
            found.entries += listing.kept.len();
            found.dependencies.extend(listing.dependencies.iter().cloned());
            if !listing.ignored.is_empty() {
                found.with_ignored.push(listing.clone());
            }
        });

        // Files are too cheap to share out one by one, but each folder may be large.
        let batch = match listing.folders {
            _ if self.memo.is_small() => usize::MAX,
            0 | 1 => 512,
            _ => 1,
        };
        let entries =
            listing.kept.par_iter().with_min_len(batch).map(|kept| self.entry(folder.as_fd(), path, &level, kept));
        let entries: Vec<Option<Entry>> = entries.collect::<Result<_>>()?;
        let named =
            || listing.kept.iter().zip(&entries).filter_map(|(kept, entry)| Some((kept.name.as_os_str(), (*entry)?)));
        if named().next().is_none() && !listing.was_empty {
            return Ok(None);
        }

        let mut digest = Xxh3Default::new();
        for (name, entry) in named() {
            digest.update(name.as_bytes());
            digest.update(&entry.key());
        }
        self.memoized(digest.digest(), true, || self.store.write_tree(named())).map(Some)
    }

    fn entry(&self, folder: BorrowedFd, at: &Path, level: &Level, kept: &Kept) -> Result<Option<Entry>> {
        let name = kept.name.as_os_str();
        let Ok(stat) = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { return Ok(None) };
        #[allow(clippy::useless_conversion, reason = "the mode is narrower on macOS")]
        let permissions = u32::from(stat.st_mode);
        let open = |flags| rustix::fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
        let size = stat.st_size.unsigned_abs();

        let refusal = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile if size > LARGEST_FILE => Errno::FBIG,
            FileType::RegularFile => match self.memo.content(stamp(&stat)) {
                Some(id) => return Ok(Some(Entry::file(id, permissions))),
                None => match open(OFlags::NONBLOCK) {
                    Ok(file) => {
                        let read = || self.writer.add(std::fs::File::from(file), size);
                        let id = self.memoized(stamp(&stat), memo::is_settled(&stat, self.started), read);
                        return Ok(Some(Entry::file(
                            id.with_context(|| at.join(name).display().to_string())?,
                            permissions,
                        )));
                    }
                    Err(error) => error,
                },
            },
            FileType::Directory if level.depth >= DEEPEST => Errno::FBIG,
            FileType::Directory => match open(OFlags::DIRECTORY) {
                Ok(inner) => {
                    let tree = self.folder(&inner, &stat, &at.join(name), level, kept)?;
                    return Ok(tree.map(|tree| Entry::folder(tree, permissions)));
                }
                Err(error) => error,
            },
            FileType::Symlink => {
                let Ok(target) = rustix::fs::readlinkat(folder, name, Vec::new()) else { return Ok(None) };
                let write = || self.store.write(target.as_bytes());
                return Ok(Some(Entry::link(self.memoized(
                    stamp(&stat),
                    memo::is_settled(&stat, self.started),
                    write,
                )?)));
            }
            _ => return Ok(None),
        };
        match refusal {
            Errno::FBIG | Errno::ACCESS | Errno::PERM => {
                self.note(|found| found.uncaptured.push(at.join(name)));
                Ok(Some(Entry::uncaptured(memo::stand_in(&stat))))
            }
            Errno::NOENT | Errno::LOOP | Errno::NOTDIR => Ok(None),
            error => Err(error).with_context(|| at.join(name).display().to_string()),
        }
    }

    fn memoized(&self, key: u64, lasting: bool, make: impl FnOnce() -> Result<Id>) -> Result<Id> {
        if let Some(id) = self.memo.content(key) {
            return Ok(id);
        }
        let id = make()?;
        if lasting {
            self.learned.lock().unwrap_or_else(PoisonError::into_inner).push((key, id));
        }
        Ok(id)
    }

    fn note(&self, add: impl FnOnce(&mut Scanned)) {
        add(&mut self.found.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

fn read_names(folder: &OwnedFd) -> Result<Vec<(OsString, FileType)>> {
    let mut names = Vec::new();
    for entry in rustix::fs::Dir::read_from(folder)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            names.push((name.to_owned(), entry.file_type()));
        }
    }
    names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(names)
}

fn read_small(folder: BorrowedFd, name: &str) -> Vec<u8> {
    use std::io::Read;
    let mut content = Vec::new();
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(file) = rustix::fs::openat(folder, name, flags, Mode::empty()) {
        let _ = std::fs::File::from(file).take(super::store::STREAMED).read_to_end(&mut content);
    }
    content
}
