//! Backs up the user's ignored files, such as `.env` and a local database, of which git has no copy.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::by_path;
use super::files::{FileStatus, SavedFile, settled_stamp};
use super::moment::Moment;
use super::restorer::Restorer;
use crate::workspace::ignored::listing::{
    IgnoredFile, MAX_IGNORED_FILE_BYTES, SQLITE_SUFFIXES, WRITE_AHEAD_LOG, files, is_env,
};
use crate::workspace::{ObjectId, disk};

const MAX_BYTES: u64 = 200 << 20;
/// Each file costs an `lstat` after every turn and proof.
const MAX_FILES: usize = 5000;
/// Editors and servers rewrite files and folders with these endings at any time.
const VOLATILE_SUFFIXES: [&str; 4] = [".DS_Store", ".idea", ".log", ".vs"];

/// Paths are relative to the root.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedIgnoredFiles {
    #[serde(with = "by_path")]
    saved: BTreeMap<PathBuf, WatchedFile>,
    /// The files beyond the limits, which have no copy. Only their loss can be reported. If there are too many, their
    /// folders are listed instead.
    #[serde(with = "by_path")]
    unsaved: BTreeMap<PathBuf, FileSummary>,
}

#[derive(Serialize, Deserialize)]
struct WatchedFile {
    file: SavedFile,
    write_ahead_log: Option<SavedFile>,
    /// The file's stamp at the last comparison.
    stamp: Option<u64>,
    #[serde(rename = "standing")]
    state: WatchState,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum WatchState {
    Intact,
    /// The run has overwritten it. It is restored when the session ends, as the work may need the new content until
    /// then.
    Overwritten,
    /// The user's own programs rewrite it, so only its deletion is undone.
    #[serde(rename = "Output")]
    Volatile,
}

/// Enough about a file with no copy to tell whether its content was lost.
#[derive(Serialize, Deserialize)]
struct FileSummary {
    size: u64,
    modified: SystemTime,
    /// For a large file, a hash of its first bytes. That tells a file that has grown from one that was replaced.
    #[serde(rename = "start")]
    start_hash: Option<u64>,
}

impl SavedIgnoredFiles {
    /// `entries` are the ignored files and folders. A file that is unchanged since the `previous` backup is not read
    /// again.
    pub fn save(restorer: &Restorer, entries: &[PathBuf], previous: &SavedIgnoredFiles) -> SavedIgnoredFiles {
        let mut ignored = SavedIgnoredFiles::default();
        let mut bytes_left = MAX_BYTES;
        for IgnoredFile { path, size } in files(restorer.root(), entries) {
            let fits = size <= MAX_IGNORED_FILE_BYTES.min(bytes_left) && ignored.saved.len() < MAX_FILES;
            if fits && let Some(watched) = WatchedFile::save(restorer, &path, previous.saved.get(&path)) {
                bytes_left -= size;
                ignored.saved.insert(path, watched);
                continue;
            }
            let is_crowded = ignored.unsaved.len() >= MAX_FILES / 5 && size <= MAX_IGNORED_FILE_BYTES;
            let path = if is_crowded { path.parent().unwrap_or(&path).to_owned() } else { path };
            if let Some(summary) = FileSummary::of(&restorer.root().join(&path)) {
                ignored.unsaved.insert(path, summary);
            }
        }
        ignored
    }

    /// The objects in the store that this backup needs.
    pub fn contents(&self) -> impl Iterator<Item = ObjectId> {
        let files = self.saved.values().flat_map(|watched| watched.write_ahead_log.iter().chain([&watched.file]));
        files.map(|file| file.content)
    }

    /// Restores what the run has damaged. Returns whether this record has changed.
    pub fn check(&mut self, restorer: &mut Restorer) -> bool {
        let mut has_changed = false;
        self.saved.retain(|path, watched| {
            let stamp = settled_stamp(&restorer.root().join(path));
            let must_restore_now = watched.state == WatchState::Overwritten && restorer.moment.is_last();
            if stamp.is_some() && stamp == watched.stamp && !must_restore_now {
                return true;
            }
            has_changed = true;
            watched.stamp = stamp;
            watched.check(restorer, path)
        });
        self.unsaved.retain(|path, summary| {
            let on_disk = restorer.root().join(path);
            if !summary.is_lost(&on_disk) {
                return true;
            }
            has_changed = true;
            if !restorer.moment.is_change_by_user(&on_disk) {
                restorer.report.lost.push(restorer.project.display_path(path));
                return false;
            }
            let Some(current) = FileSummary::of(&on_disk) else { return false };
            *summary = current;
            true
        });
        has_changed
    }
}

impl FileSummary {
    fn of(path: &Path) -> Option<FileSummary> {
        let metadata = fs::symlink_metadata(path).ok()?;
        let start_hash = if metadata.len() > MAX_IGNORED_FILE_BYTES { hash_of_start(path) } else { None };
        Some(FileSummary { size: metadata.len(), modified: metadata.modified().ok()?, start_hash })
    }

    fn is_lost(&self, path: &Path) -> bool {
        let Ok(metadata) = fs::symlink_metadata(path) else { return true };
        if !metadata.is_file() || metadata.modified().is_ok_and(|time| time == self.modified) {
            return false;
        }
        metadata.len() <= self.size || self.start_hash.is_some_and(|start| hash_of_start(path) != Some(start))
    }
}

fn hash_of_start(path: &Path) -> Option<u64> {
    Some(xxhash_rust::xxh3::xxh3_64(&crate::config::source::read(path, 4096).ok()??))
}

impl WatchedFile {
    fn save(restorer: &Restorer, path: &Path, previous: Option<&WatchedFile>) -> Option<WatchedFile> {
        let on_disk = restorer.root().join(path);
        let stamp = settled_stamp(&on_disk);
        let is_unchanged = |previous: &&WatchedFile| {
            stamp.is_some()
                && previous.stamp == stamp
                && previous.state == WatchState::Intact
                && restorer.store.has(previous.file.content)
        };
        let file = match previous.filter(is_unchanged) {
            Some(previous) => previous.file.clone(),
            None => save_if_small(restorer, &on_disk)?,
        };
        let is_volatile = path
            .iter()
            .any(|name| VOLATILE_SUFFIXES.iter().any(|suffix| name.as_encoded_bytes().ends_with(suffix.as_bytes())));
        Some(WatchedFile {
            file,
            write_ahead_log: save_if_small(restorer, &with_suffix(&on_disk, WRITE_AHEAD_LOG)),
            stamp,
            state: if is_volatile { WatchState::Volatile } else { WatchState::Intact },
        })
    }

    /// Compares the file with its backup, and restores it or updates the backup. Returns whether to go on watching it.
    fn check(&mut self, restorer: &mut Restorer, path: &Path) -> bool {
        let on_disk = restorer.root().join(path);
        let moment = restorer.moment;
        // If the run has overwritten a file, an edit by the user starts from the run's content, so the backup stays.
        let is_by_user = moment.changed_after_crash(&on_disk)
            || (moment == Moment::AfterReadOnlyTurn && self.state != WatchState::Overwritten);
        match self.file.status(restorer.store, &on_disk).unwrap_or(FileStatus::Overwritten) {
            FileStatus::Same if self.state == WatchState::Overwritten => self.state = WatchState::Intact,
            FileStatus::Same => {}
            FileStatus::Deleted if is_by_user => return false,
            FileStatus::Deleted => self.restore(restorer, &on_disk),
            FileStatus::Appended if self.state == WatchState::Volatile => {}
            FileStatus::Appended => self.save_again(restorer, &on_disk),
            FileStatus::Overwritten if is_by_user => self.save_again(restorer, &on_disk),
            FileStatus::Overwritten if is_env(path) => self.restore(restorer, &on_disk),
            FileStatus::Overwritten if moment == Moment::BeforeAnyWork => {
                self.save_again(restorer, &on_disk);
                self.state = WatchState::Volatile;
            }
            FileStatus::Overwritten if self.state == WatchState::Volatile => {}
            FileStatus::Overwritten if !moment.is_last() => self.state = WatchState::Overwritten,
            FileStatus::Overwritten if is_open_elsewhere(&on_disk) => restorer.leave_in_use(&self.file, &on_disk),
            FileStatus::Overwritten => self.restore(restorer, &on_disk),
        }
        true
    }

    fn restore(&self, restorer: &mut Restorer, on_disk: &Path) {
        for part in SQLITE_SUFFIXES.map(|suffix| with_suffix(on_disk, suffix)).iter().filter(|part| part.exists()) {
            restorer.remove(part);
        }
        restorer.restore(&self.file, on_disk);
        if let Some(log) = &self.write_ahead_log {
            restorer.restore(log, &with_suffix(on_disk, WRITE_AHEAD_LOG));
        }
    }

    fn save_again(&mut self, restorer: &Restorer, on_disk: &Path) {
        match save_if_small(restorer, on_disk) {
            Some(file) => {
                self.file = file;
                self.write_ahead_log = save_if_small(restorer, &with_suffix(on_disk, WRITE_AHEAD_LOG));
            }
            // It has outgrown the limit, and the previous copy is better than none.
            None => self.state = WatchState::Volatile,
        }
    }
}

fn save_if_small(restorer: &Restorer, path: &Path) -> Option<SavedFile> {
    if fs::symlink_metadata(path).ok()?.len() > MAX_IGNORED_FILE_BYTES {
        return None;
    }
    SavedFile::save(restorer.store, path).ok()
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Whether a program has the file open. Every job has ended by now, so that program is the user's, such as a server
/// whose database must not be swapped.
fn is_open_elsewhere(file: &Path) -> bool {
    if !cfg!(target_os = "linux") {
        return duct::cmd!("/usr/sbin/lsof", "-t", file).stdout_null().stderr_null().run().is_ok();
    }
    let processes = disk::entries(Path::new("/proc"));
    let mut open = processes.flat_map(|process| disk::entries(&process.path().join("fd")));
    open.any(|link| fs::read_link(link.path()).is_ok_and(|target| target == file))
}
