//! A person's ignored files, such as `.env` and a local database, of which git has no copy.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{Fate, SavedFile, by_path, settled_stamp};
use super::{Context, Moment};
use crate::workspace::dotenv::is_env_file;
use crate::workspace::scan::is_made_by_tools;

pub const LARGEST_IGNORED_FILE: u64 = 20 << 20;
const MOST_BYTES: u64 = 200 << 20;
/// Each costs an `lstat` after every turn and proof.
const MOST_FILES: usize = 5000;
/// What is not saved is only watched, up to this many paths for each ignored folder.
const MOST_LISTED: usize = 2 * MOST_FILES;
/// Compilers write these beside the sources.
const BUILD_PRODUCTS: [&str; 11] = ["a", "class", "d", "dylib", "gcda", "gcno", "o", "pyc", "pyo", "so", "tsbuildinfo"];

/// By path from the root.
#[derive(Default, Serialize, Deserialize)]
pub struct Ignored {
    #[serde(with = "by_path")]
    saved: BTreeMap<PathBuf, Watched>,
    /// Beyond the limits, with each one's size. Only their loss can be told.
    #[serde(with = "by_path")]
    unsaved: BTreeMap<PathBuf, u64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Watched {
    file: SavedFile,
    /// When it was last compared.
    stamp: Option<u64>,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Standing {
    Intact,
    /// It is put back when the session ends, as the work may need the new content until then.
    Overwritten,
    /// The proofs rewrite it before any agent has worked, so only its deletion is undone.
    Output,
}

impl Ignored {
    /// `entries` are the ignored files and folders. `earlier` spares reading those that have not changed.
    pub fn save(context: &Context, entries: &[PathBuf], earlier: &Ignored) -> Ignored {
        let mut ignored = Ignored::default();
        let mut found = Vec::new();
        for entry in entries {
            let limit = found.len() + MOST_LISTED;
            list(context.root(), entry, limit, &mut found);
            if found.len() >= limit {
                ignored.unsaved.insert(entry.clone(), 0);
            }
        }
        // A large folder of data must not crowd out the few files beside the sources.
        found.sort_by_key(|(path, size)| (!is_env(path), path.components().count(), *size));
        let mut room = MOST_BYTES;
        for (path, size) in found {
            let fits = size <= LARGEST_IGNORED_FILE.min(room) && ignored.saved.len() < MOST_FILES;
            match fits.then(|| Watched::save(context, &path, earlier.saved.get(&path))).flatten() {
                Some(watched) => {
                    room -= size;
                    ignored.saved.insert(path, watched);
                }
                None => drop(ignored.unsaved.insert(path, size)),
            }
        }
        ignored
    }

    pub fn contents(&self) -> impl Iterator<Item = crate::workspace::Id> {
        self.saved.values().map(|watched| watched.file.content)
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
        if context.moment.is_last() || context.moment == Moment::AfterReadOnlyTurn {
            self.note_losses(context);
        }
        has_news
    }

    fn note_losses(&mut self, context: &mut Context) {
        self.unsaved.retain(|path, size| {
            let found = fs::symlink_metadata(context.root().join(path));
            let is_lost = found.map_or(true, |found| found.is_file() && found.len() < *size);
            if is_lost && context.moment != Moment::AfterReadOnlyTurn {
                context.report.lost.push(context.project.relative(path));
            }
            !is_lost
        });
    }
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
            None => SavedFile::save(context.store, &on_disk).ok()?,
        };
        Some(Watched { file, stamp, standing: Standing::Intact })
    }

    /// Says whether the file is still to be watched.
    fn review(&mut self, context: &mut Context, path: &Path) -> bool {
        let on_disk = context.root().join(path);
        let fate = self.file.fate(context.store, &on_disk).unwrap_or(Fate::Overwritten);
        let is_persons = context.moment.is_persons_change(&on_disk) && self.standing != Standing::Overwritten;
        match fate {
            Fate::Same if self.standing == Standing::Overwritten => self.standing = Standing::Intact,
            Fate::Same => {}
            Fate::Deleted if is_persons => return false,
            Fate::Deleted => context.put_back(&self.file, &on_disk),
            Fate::Appended => self.save_again(context, &on_disk),
            Fate::Overwritten if is_persons || context.moment.is_after_crash(&on_disk) => {
                self.save_again(context, &on_disk)
            }
            Fate::Overwritten if is_env(path) => context.put_back(&self.file, &on_disk),
            Fate::Overwritten if context.moment == Moment::BeforeAnyWork => {
                self.save_again(context, &on_disk);
                self.standing = Standing::Output;
            }
            Fate::Overwritten if self.standing == Standing::Output => {}
            Fate::Overwritten if !context.moment.is_last() => self.standing = Standing::Overwritten,
            Fate::Overwritten if is_open_elsewhere(&on_disk) => context.leave_in_use(&self.file, &on_disk),
            Fate::Overwritten => context.put_back(&self.file, &on_disk),
        }
        true
    }

    /// If it has outgrown the limit, the earlier copy is better than none.
    fn save_again(&mut self, context: &Context, on_disk: &Path) {
        let is_small = fs::symlink_metadata(on_disk).is_ok_and(|found| found.len() <= LARGEST_IGNORED_FILE);
        match is_small.then(|| SavedFile::save(context.store, on_disk)) {
            Some(Ok(file)) => self.file = file,
            _ => self.standing = Standing::Output,
        }
    }
}

fn is_env(path: &Path) -> bool {
    path.file_name().is_some_and(is_env_file)
}

fn list(root: &Path, path: &Path, limit: usize, found: &mut Vec<(PathBuf, u64)>) {
    let on_disk = root.join(path);
    let Ok(about) = fs::symlink_metadata(&on_disk) else { return };
    if about.is_dir() {
        if is_made_by_tools(&on_disk) {
            return;
        }
        for entry in fs::read_dir(&on_disk).into_iter().flatten().flatten() {
            if found.len() < limit {
                list(root, &path.join(entry.file_name()), limit, found);
            }
        }
    } else if about.is_file() || about.is_symlink() {
        let is_built = path.extension().is_some_and(|end| BUILD_PRODUCTS.iter().any(|known| end == *known));
        if !is_built {
            found.push((path.to_owned(), about.len()));
        }
    }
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
