//! Clears an earlier copy of all that a new one would not have. A file that is still right keeps its time stamp,
//! so that what was compiled from it is not compiled again.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::cargo;
use crate::workspace::{Entry, Id, Store, remove_all};

/// What stays of an earlier copy, besides Cargo's compiled dependencies.
#[derive(Clone, Copy)]
pub enum Reuse<'a> {
    Nothing,
    /// The files that are still right, and these paths.
    FilesAnd(&'a [PathBuf]),
}

pub fn sweep(store: &Store, place: &Path, root: &Path, tree: Id, reuse: Reuse) -> Result<()> {
    let mut found = Differences::default();
    found.in_place(store, place, root, tree)?;
    let mut spared = &[][..];
    if let Reuse::FilesAnd(paths) = reuse {
        spared = paths;
        found.files.retain(|(path, entry)| !is_same_file(store, *entry, path));
    }
    let changed: Vec<PathBuf> = found.files.into_iter().map(|(path, _)| path).collect();
    let is_gone_source =
        |path: &&PathBuf| !spared.contains(path) && !path.ends_with(".git") && !cargo::is_cargo_target(path);
    let gone = found.extra.iter().filter(is_gone_source);
    let stale_packages = cargo::packages_around(root, changed.iter().chain(&found.missing).chain(gone));
    for path in found.extra.iter().chain(&changed).filter(|path| !spared.contains(path)) {
        if cargo::is_cargo_target(path) {
            cargo::keep_only_compiled(path, &stale_packages)?;
        } else {
            remove_all(path)?;
        }
    }
    Ok(())
}

pub fn extras(store: &Store, place: &Path, root: &Path, tree: Id) -> Result<Vec<PathBuf>> {
    let mut found = Differences::default();
    found.in_place(store, place, root, tree)?;
    Ok(found.extra)
}

#[derive(Default)]
struct Differences {
    extra: Vec<PathBuf>,
    /// What the tree has too, each with its entry there.
    files: Vec<(PathBuf, Entry)>,
    missing: Vec<PathBuf>,
}

impl Differences {
    fn in_place(&mut self, store: &Store, place: &Path, root: &Path, tree: Id) -> Result<()> {
        for entry in fs::read_dir(place)? {
            let entry = entry?;
            if entry.path() == root && entry.file_type()?.is_dir() {
                self.in_folder(store, root, tree)?;
            } else {
                self.extra.push(entry.path());
            }
        }
        Ok(())
    }

    fn in_folder(&mut self, store: &Store, folder: &Path, tree: Id) -> Result<()> {
        let mut wanted = store.list(tree)?;
        for on_disk in fs::read_dir(folder)? {
            let on_disk = on_disk?;
            let path = on_disk.path();
            let about = on_disk.metadata()?;
            let is_writable_folder = about.is_dir() && about.permissions().mode() & 0o700 == 0o700;
            match wanted.remove(&on_disk.file_name()) {
                None => self.extra.push(path),
                Some(entry) if entry.is_folder() && is_writable_folder => {
                    self.in_folder(store, &path, entry.id)?;
                }
                Some(entry) => self.files.push((path, entry)),
            }
        }
        self.missing.extend(wanted.into_keys().map(|name| folder.join(name)));
        Ok(())
    }
}

fn is_same_file(store: &Store, entry: Entry, path: &Path) -> bool {
    let may_be_same = |about: fs::Metadata| {
        entry.is_file() && about.is_file() && about.permissions().mode() & 0o777 == entry.permissions() & 0o777
    };
    fs::symlink_metadata(path).is_ok_and(may_be_same)
        && fs::read(path).ok().zip(store.read(entry.id).ok()).is_some_and(|(found, wanted)| found == wanted)
}
