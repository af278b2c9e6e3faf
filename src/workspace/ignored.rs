//! The person's ignored files, such as `.env` or a generated `_version.py`, which a proof may need in a copy.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::dotenv::is_env_file;
use super::scan::is_made_by_tools;
use super::{Entry, Folder, Id, Workspace, changed_since};
use crate::ecosystem;

pub const LARGEST_IGNORED_FILE: u64 = 20 << 20;
const MOST_LENDABLE: usize = 2000;
const MOST_LENDABLE_BYTES: u64 = 50 << 20;
/// For each ignored folder.
const MOST_LISTED: usize = 10_000;
/// The endings of what compilers write beside the sources, and of what lasts only while a program runs.
const PASSING: &str = ".a .class .d .dylib .gcda .gcno .o .pid .pyc .pyo .so .swo .swp .tsbuildinfo";
/// SQLite keeps these beside a database, and one from another state of it would corrupt it.
pub(super) const DATABASE_PARTS: [&str; 3] = [WRITE_AHEAD_LOG, "-shm", "-journal"];
pub(super) const WRITE_AHEAD_LOG: &str = "-wal";

/// The files in the ignored `entries` that no tool can make again, each with its size.
pub(super) fn files(root: &Path, entries: &[PathBuf]) -> Vec<(PathBuf, u64)> {
    let mut found = Vec::new();
    for entry in entries {
        list(root, entry, found.len() + MOST_LISTED, &mut found);
    }
    // A large folder of data must not crowd out the few files beside the sources.
    found.sort_by_cached_key(|(path, size)| (!is_env(path), path.components().count(), *size));
    found
}

pub(super) fn is_env(path: &Path) -> bool {
    path.file_name().is_some_and(is_env_file)
}

pub fn has_changed(folder: &Folder, since: Timestamp) -> bool {
    let is_new = |path: &Path| fs::symlink_metadata(folder.root.join(path)).is_ok_and(|it| changed_since(&it, since));
    files(&folder.root, &folder.ignored()).iter().any(|(path, _)| is_new(path))
}

/// The ignored files that a copy may get, as of the work tree's last snapshot.
pub fn lendable(workspace: &Workspace) -> Vec<PathBuf> {
    let mut room = MOST_LENDABLE_BYTES;
    let mut lendable = Vec::new();
    for (path, size) in files(&workspace.project.root, &workspace.tree.ignored()) {
        if size <= LARGEST_IGNORED_FILE.min(room) && lendable.len() < MOST_LENDABLE {
            room -= size;
            lendable.push(path);
        }
    }
    lendable
}

/// A snapshot of the lendable files. Of an earlier one, only what has changed since its time is taken anew.
pub fn snapshot(workspace: &Workspace, earlier: Option<(Id, Timestamp)>) -> Result<Id> {
    let store = &workspace.store;
    let mut edits = Vec::new();
    for path in lendable(workspace) {
        let on_disk = workspace.project.root.join(&path);
        let is_wanted = |about: &fs::Metadata| {
            let is_new = earlier.is_none_or(|(_, time)| changed_since(about, time));
            about.is_file() && about.len() <= LARGEST_IGNORED_FILE && is_new
        };
        let Some(about) = fs::metadata(&on_disk).ok().filter(is_wanted) else { continue };
        let Ok(content) = fs::read(&on_disk) else { continue };
        edits.push((path, Some(Entry::file(store.write(&content)?, about.permissions().mode()))));
    }
    store.edit(earlier.map_or(Id::EMPTY, |(tree, _)| tree), &edits)
}

/// The files of such a snapshot, without programs, and without code that was compiled from `tree`, as `lib/a.js` is from `src/a.ts`.
/// That would let a proof pass on what the sources once were.
pub fn not_compiled(workspace: &Workspace, ignored: Id, tree: Id) -> Result<Vec<PathBuf>> {
    let paths = |tree| workspace.store.changed_files(Id::EMPTY, tree).map(|all| all.into_iter().map(|file| file.path));
    let is_program = |entry: Entry| {
        entry.permissions() & 0o111 != 0 && workspace.store.read(entry.id).is_ok_and(|content| content.contains(&0))
    };
    let all = workspace.store.changed_files(Id::EMPTY, ignored)?.into_iter();
    let mut files: Vec<PathBuf> =
        all.filter(|file| !file.after.is_some_and(is_program)).map(|file| file.path).collect();
    let code_name = |path: &Path| {
        let name = path.file_name()?.to_str().filter(|name| ecosystem::of(name).is_some())?;
        name.split_once('.').map(|(stem, ending)| (stem.to_owned(), ending.to_owned()))
    };
    if files.iter().any(|path| code_name(path).is_some()) {
        let mut sources: HashMap<String, HashSet<String>> = HashMap::new();
        for (stem, ending) in paths(tree)?.filter_map(|path| code_name(&path)).filter(|(_, end)| !end.contains('.')) {
            sources.entry(stem).or_default().insert(ending);
        }
        files.retain(|path| {
            let Some((stem, ending)) = code_name(path) else { return true };
            let is_source = |other: &String| !ending.ends_with(other.as_str()) || ending.starts_with("d.");
            !sources.get(&stem).is_some_and(|endings| endings.iter().any(is_source))
        });
    }
    Ok(files)
}

fn list(root: &Path, path: &Path, limit: usize, found: &mut Vec<(PathBuf, u64)>) {
    let on_disk = root.join(path);
    let Ok(about) = fs::symlink_metadata(&on_disk) else { return };
    if about.is_dir() && !is_made_by_tools(&on_disk) {
        for entry in fs::read_dir(&on_disk).into_iter().flatten().flatten() {
            if found.len() >= limit {
                return;
            }
            list(root, &path.join(entry.file_name()), limit, found);
        }
    } else if about.is_file() || about.is_symlink() {
        let name = on_disk.to_string_lossy();
        let is_of_database =
            DATABASE_PARTS.iter().any(|end| name.strip_suffix(end).is_some_and(|main| Path::new(main).is_file()));
        if !is_of_database && !PASSING.split(' ').any(|end| name.ends_with(end)) {
            found.push((path.to_owned(), about.len()));
        }
    }
}
