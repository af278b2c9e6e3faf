//! Clears an earlier copy of all that a new one would not have. A file that is still right keeps its time stamp,
//! so that what was compiled from it is not compiled again.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::cargo;
use crate::workspace::{Entry, ObjectId, Store, remove_all};

/// What stays of an earlier copy, besides Cargo's compiled dependencies.
#[derive(Clone, Copy)]
pub enum Reuse<'a> {
    Nothing,
    /// The files that are still right stay, and so do these paths.
    FilesAnd(&'a [PathBuf]),
}

/// Removes from `container` what a fresh copy of `tree` at `root` would not have, unless `reuse` spares it.
pub fn clear_earlier_copy(store: &Store, container: &Path, root: &Path, tree: ObjectId, reuse: Reuse) -> Result<()> {
    let mut comparison = Comparison::of(store, container, root, tree)?;
    let spared = match reuse {
        Reuse::Nothing => &[],
        Reuse::FilesAnd(paths) => {
            comparison.in_both.retain(|(path, entry)| !is_same_file(store, *entry, path));
            paths
        }
    };
    let changed: Vec<PathBuf> = comparison.in_both.into_iter().map(|(path, _)| path).collect();
    let is_source =
        |path: &&PathBuf| !spared.contains(path) && !path.ends_with(".git") && !cargo::is_cargo_target(path);
    let deleted_sources = comparison.only_on_disk.iter().filter(is_source);
    let stale_packages =
        cargo::packages_containing(root, changed.iter().chain(&comparison.only_in_tree).chain(deleted_sources));
    for path in comparison.only_on_disk.iter().chain(&changed).filter(|path| !spared.contains(path)) {
        if cargo::is_cargo_target(path) {
            cargo::keep_only_compiled(path, &stale_packages)?;
        } else {
            remove_all(path)?;
        }
    }
    Ok(())
}

/// The topmost files and folders in `container` that `tree` lacks.
pub fn extras(store: &Store, container: &Path, root: &Path, tree: ObjectId) -> Result<Vec<PathBuf>> {
    Ok(Comparison::of(store, container, root, tree)?.only_on_disk)
}

/// The paths of a copy on disk, compared by name with those of a tree.
#[derive(Default)]
struct Comparison {
    only_on_disk: Vec<PathBuf>,
    /// Each comes with its entry in the tree. A folder is listed only if it can't be compared entry by entry.
    in_both: Vec<(PathBuf, Entry)>,
    only_in_tree: Vec<PathBuf>,
}

impl Comparison {
    fn of(store: &Store, container: &Path, root: &Path, tree: ObjectId) -> Result<Self> {
        let mut comparison = Comparison::default();
        for entry in fs::read_dir(container)? {
            let entry = entry?;
            if entry.path() == root && entry.file_type()?.is_dir() {
                comparison.add_folder(store, root, tree)?;
            } else {
                comparison.only_on_disk.push(entry.path());
            }
        }
        Ok(comparison)
    }

    fn add_folder(&mut self, store: &Store, folder: &Path, tree: ObjectId) -> Result<()> {
        let mut in_tree = store.list(tree)?;
        for on_disk in fs::read_dir(folder)? {
            let on_disk = on_disk?;
            let path = on_disk.path();
            let metadata = on_disk.metadata()?;
            let is_writable_folder = metadata.is_dir() && metadata.permissions().mode() & 0o700 == 0o700;
            match in_tree.remove(&on_disk.file_name()) {
                None => self.only_on_disk.push(path),
                Some(entry) if entry.is_folder() && is_writable_folder => {
                    self.add_folder(store, &path, entry.id)?;
                }
                Some(entry) => self.in_both.push((path, entry)),
            }
        }
        self.only_in_tree.extend(in_tree.into_keys().map(|name| folder.join(name)));
        Ok(())
    }
}

fn is_same_file(store: &Store, entry: Entry, path: &Path) -> bool {
    let Ok(metadata) = fs::symlink_metadata(path) else { return false };
    let has_same_permissions = metadata.permissions().mode() & 0o777 == entry.permissions() & 0o777;
    if !entry.is_file() || !metadata.is_file() || !has_same_permissions {
        return false;
    }
    matches!((fs::read(path), store.read(entry.id)), (Ok(on_disk), Ok(stored)) if on_disk == stored)
}
