//! A person's ignored files, such as `.env` and a local database, of which git has no copy.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::files::{Fate, SavedFile, by_path, settled_stamp};
use super::{Context, Moment};
use crate::workspace::Id;
use crate::workspace::ignored::{DATABASE_PARTS, LARGEST_IGNORED_FILE, WRITE_AHEAD_LOG, files, is_env};

const MOST_BYTES: u64 = 200 << 20;
/// Each costs an `lstat` after every turn and proof.
const MOST_FILES: usize = 5000;
/// Editors and servers rewrite these at any time.
const RESTLESS: [&str; 4] = [".DS_Store", ".idea", ".log", ".vs"];

/// By path from the root.
#[derive(Default, Serialize, Deserialize)]
pub struct Ignored {
    #[serde(with = "by_path")]
    saved: BTreeMap<PathBuf, Watched>,
    /// Beyond the limits, so that only their loss can be told. Where there are too many, their folders.
    #[serde(with = "by_path")]
    unsaved: BTreeMap<PathBuf, Outline>,
}

#[derive(Serialize, Deserialize)]
struct Watched {
    file: SavedFile,
    write_ahead_log: Option<SavedFile>,
    /// When it was last compared.
    stamp: Option<u64>,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Standing {
    Intact,
    /// It is put back when the session ends, as the work may need the new content until then.
    Overwritten,
    /// The person's own programs rewrite it, so only its deletion is undone.
    Output,
}

#[derive(Serialize, Deserialize)]
struct Outline {
    size: u64,
    modified: SystemTime,
    /// A hash of its start, if it is large, which tells growing from being replaced.
    start: Option<u64>,
}

impl Ignored {
    /// `entries` are the ignored files and folders. `earlier` spares reading those that have not changed.
    pub fn save(context: &Context, entries: &[PathBuf], earlier: &Ignored) -> Ignored {
        let mut ignored = Ignored::default();
        let mut room = MOST_BYTES;
        for (path, size) in files(context.root(), entries) {
            let fits = size <= LARGEST_IGNORED_FILE.min(room) && ignored.saved.len() < MOST_FILES;
            if fits && let Some(watched) = Watched::save(context, &path, earlier.saved.get(&path)) {
                room -= size;
                ignored.saved.insert(path, watched);
                continue;
            }
            let is_crowded = ignored.unsaved.len() >= MOST_FILES / 5 && size <= LARGEST_IGNORED_FILE;
            let path = if is_crowded { path.parent().unwrap_or(&path).to_owned() } else { path };
            ignored.unsaved.extend(Outline::of(&context.root().join(&path)).map(|outline| (path, outline)));
        }
        ignored
    }

    pub fn contents(&self) -> impl Iterator<Item = Id> {
        let files = self.saved.values().flat_map(|watched| watched.write_ahead_log.iter().chain([&watched.file]));
        files.map(|file| file.content)
    }

    /// Says whether what is saved has changed.
    pub fn review(&mut self, context: &mut Context) -> bool {
        let mut has_news = false;
        self.saved.retain(|path, watched| {
            let stamp = settled_stamp(&context.root().join(path));
            let is_due = watched.standing == Standing::Overwritten && context.moment.is_last();
            if stamp.is_some() && stamp == watched.stamp && !is_due {
                return true;
            }
            has_news = true;
            watched.stamp = stamp;
            watched.review(context, path)
        });
        self.unsaved.retain(|path, outline| {
            let on_disk = context.root().join(path);
            if !outline.is_lost(&on_disk) {
                return true;
            }
            has_news = true;
            if !context.moment.is_persons_change(&on_disk) {
                context.report.lost.push(context.project.relative(path));
                return false;
            }
            Outline::of(&on_disk).map(|now| *outline = now).is_some()
        });
        has_news
    }
}

impl Outline {
    fn of(path: &Path) -> Option<Outline> {
        let found = fs::symlink_metadata(path).ok()?;
        let start = if found.len() > LARGEST_IGNORED_FILE { hash_of_start(path) } else { None };
        Some(Outline { size: found.len(), modified: found.modified().ok()?, start })
    }

    fn is_lost(&self, path: &Path) -> bool {
        let Ok(found) = fs::symlink_metadata(path) else { return true };
        if !found.is_file() || found.modified().is_ok_and(|time| time == self.modified) {
            return false;
        }
        found.len() <= self.size || self.start.is_some_and(|start| hash_of_start(path) != Some(start))
    }
}

fn hash_of_start(path: &Path) -> Option<u64> {
    Some(xxhash_rust::xxh3::xxh3_64(&crate::config::source::read(path, 4096).ok()??))
}

impl Watched {
    fn save(context: &Context, path: &Path, earlier: Option<&Watched>) -> Option<Watched> {
        let on_disk = context.root().join(path);
        let stamp = settled_stamp(&on_disk);
        let is_known = |earlier: &&Watched| {
            stamp.is_some()
                && earlier.stamp == stamp
                && earlier.standing == Standing::Intact
                && context.store.has(earlier.file.content)
        };
        let file = match earlier.filter(is_known) {
            Some(earlier) => earlier.file.clone(),
            None => save_if_small(context, &on_disk)?,
        };
        let is_restless =
            path.iter().any(|name| RESTLESS.iter().any(|end| name.as_encoded_bytes().ends_with(end.as_bytes())));
        Some(Watched {
            file,
            write_ahead_log: save_if_small(context, &beside(&on_disk, WRITE_AHEAD_LOG)),
            stamp,
            standing: if is_restless { Standing::Output } else { Standing::Intact },
        })
    }

    /// Says whether the file is still to be watched.
    fn review(&mut self, context: &mut Context, path: &Path) -> bool {
        let on_disk = context.root().join(path);
        let moment = context.moment;
        // What the person changes in a file that the run has overwritten doesn't bring their own content back.
        let is_persons =
            moment.is_after_crash(&on_disk) || moment.is_read_only() && self.standing != Standing::Overwritten;
        match self.file.fate(context.store, &on_disk).unwrap_or(Fate::Overwritten) {
            Fate::Same if self.standing == Standing::Overwritten => self.standing = Standing::Intact,
            Fate::Same => {}
            Fate::Deleted if is_persons => return false,
            Fate::Deleted => self.put_back(context, &on_disk),
            Fate::Appended if self.standing == Standing::Output => {}
            Fate::Appended => self.save_again(context, &on_disk),
            Fate::Overwritten if is_persons => self.save_again(context, &on_disk),
            Fate::Overwritten if is_env(path) => self.put_back(context, &on_disk),
            Fate::Overwritten if moment == Moment::BeforeAnyWork => {
                self.save_again(context, &on_disk);
                self.standing = Standing::Output;
            }
            Fate::Overwritten if self.standing == Standing::Output => {}
            Fate::Overwritten if !moment.is_last() => self.standing = Standing::Overwritten,
            Fate::Overwritten if is_open_elsewhere(&on_disk) => context.leave_in_use(&self.file, &on_disk),
            Fate::Overwritten => self.put_back(context, &on_disk),
        }
        true
    }

    fn put_back(&self, context: &mut Context, on_disk: &Path) {
        for part in DATABASE_PARTS.map(|ending| beside(on_disk, ending)).iter().filter(|part| part.exists()) {
            context.take_away(part);
        }
        context.put_back(&self.file, on_disk);
        if let Some(log) = &self.write_ahead_log {
            context.put_back(log, &beside(on_disk, WRITE_AHEAD_LOG));
        }
    }

    fn save_again(&mut self, context: &Context, on_disk: &Path) {
        match save_if_small(context, on_disk) {
            Some(file) => {
                self.file = file;
                self.write_ahead_log = save_if_small(context, &beside(on_disk, WRITE_AHEAD_LOG));
            }
            // It has outgrown the limit, and the earlier copy is better than none.
            None => self.standing = Standing::Output,
        }
    }
}

fn save_if_small(context: &Context, path: &Path) -> Option<SavedFile> {
    if fs::symlink_metadata(path).ok()?.len() > LARGEST_IGNORED_FILE {
        return None;
    }
    SavedFile::save(context.store, path).ok()
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// Every job has ended by now, so such a program is the person's: a server whose database must not be swapped.
fn is_open_elsewhere(file: &Path) -> bool {
    if !cfg!(target_os = "linux") {
        return duct::cmd!("/usr/sbin/lsof", "-t", file).stdout_null().stderr_null().run().is_ok();
    }
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut open =
        processes.flat_map(|process| fs::read_dir(process.path().join("fd")).into_iter().flatten().flatten());
    open.any(|link| fs::read_link(link.path()).is_ok_and(|target| target == file))
}
