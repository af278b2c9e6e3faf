//! Chooses the ignored files that a copy of the project may get, and takes snapshots of them.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::listing::{self, MAX_IGNORED_FILE_BYTES};
use crate::ecosystem;
use crate::workspace::disk::{changed_since, path_changed_since};
use crate::workspace::{Entry, ObjectId, Store, TrackedFolder, Workspace};

const MAX_COPIED_FILES: usize = 2000;
const MAX_COPIED_BYTES: u64 = 50 << 20;

/// Whether any ignored file in `folder` has changed after `since`.
pub fn has_changed(folder: &TrackedFolder, since: Timestamp) -> bool {
    let files = listing::files(&folder.root, &folder.ignored());
    files.iter().any(|file| path_changed_since(&folder.root.join(&file.path), since))
}

/// The ignored files that a copy may get, as of the work tree's last snapshot.
pub fn copyable(workspace: &Workspace) -> Vec<PathBuf> {
    let mut bytes_left = MAX_COPIED_BYTES;
    let mut copyable = Vec::new();
    for file in listing::files(&workspace.project.root, &workspace.tree.ignored()) {
        if file.size <= MAX_IGNORED_FILE_BYTES.min(bytes_left) && copyable.len() < MAX_COPIED_FILES {
            bytes_left -= file.size;
            copyable.push(file.path);
        }
    }
    copyable
}

/// Takes a snapshot of the copyable files. Given an earlier snapshot and a time, it updates that snapshot with only
/// the files that have changed since.
pub fn snapshot(workspace: &Workspace, earlier: Option<(ObjectId, Timestamp)>) -> Result<ObjectId> {
    let store = &workspace.store;
    let mut edits = Vec::new();
    for path in copyable(workspace) {
        let on_disk = workspace.project.root.join(&path);
        let Ok(metadata) = fs::metadata(&on_disk) else { continue };
        let is_new = earlier.is_none_or(|(_, time)| changed_since(&metadata, time));
        if !is_new || !metadata.is_file() || metadata.len() > MAX_IGNORED_FILE_BYTES {
            continue;
        }
        let Ok(content) = fs::read(&on_disk) else { continue };
        edits.push((path, Some(Entry::file(store.write(&content)?, metadata.permissions().mode()))));
    }
    store.edit(earlier.map_or(ObjectId::EMPTY, |(tree, _)| tree), &edits)
}

/// The files in the snapshot `ignored`, without binary programs and without code that was compiled from `tree`, as
/// `lib/a.js` is from `src/a.ts`. Either would let a proof pass on what the sources once were.
pub fn without_compiled(workspace: &Workspace, ignored: ObjectId, tree: ObjectId) -> Result<Vec<PathBuf>> {
    let store = &workspace.store;
    let mut files = Vec::new();
    for file in store.changed_files(ObjectId::EMPTY, ignored)? {
        if !file.after.is_some_and(|entry| is_binary_program(store, entry)) {
            files.push(file.path);
        }
    }
    if files.iter().all(|path| CodeName::of(path).is_none()) {
        return Ok(files);
    }

    let mut source_extensions: HashMap<String, HashSet<String>> = HashMap::new();
    for file in store.changed_files(ObjectId::EMPTY, tree)? {
        if let Some(name) = CodeName::of(&file.path)
            && !name.extension.contains('.')
        {
            source_extensions.entry(name.stem.into()).or_default().insert(name.extension.into());
        }
    }
    files.retain(|path| {
        let Some(name) = CodeName::of(path) else { return true };
        let Some(extensions) = source_extensions.get(name.stem) else { return true };
        !extensions.iter().any(|extension| name.may_be_compiled_from(extension))
    });
    Ok(files)
}

fn is_binary_program(store: &Store, entry: Entry) -> bool {
    entry.permissions() & 0o111 != 0 && store.read(entry.id).is_ok_and(|content| content.contains(&0))
}

/// The name of a code file, split at its first dot: `a` and `d.ts` for `a.d.ts`.
struct CodeName<'a> {
    stem: &'a str,
    extension: &'a str,
}

impl<'a> CodeName<'a> {
    fn of(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str().filter(|name| ecosystem::language_of(name).is_some())?;
        let (stem, extension) = name.split_once('.')?;
        Some(CodeName { stem, extension })
    }

    /// `a.js` and `a.d.ts` may be compiled from `a.ts`, but `a.local.ts` is not.
    fn may_be_compiled_from(&self, source_extension: &str) -> bool {
        !self.extension.ends_with(source_extension) || self.extension.starts_with("d.")
    }
}
