//! Shows two snapshots to the integrity rules, and turns their overlays back into snapshots.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;

use super::integrity::{Content, Overlay, Trees};
use crate::workspace::{Change, Entry, Id, Store};

pub struct Comparison<'a> {
    store: &'a Store,
    original: Id,
    current: Id,
    paths: Vec<String>,
    changes: HashMap<String, Change>,
    original_paths: OnceLock<Vec<String>>,
}

impl<'a> Comparison<'a> {
    pub fn new(store: &'a Store, original: Id, current: Id) -> Result<Self> {
        let named = |change: Change| (change.path.to_string_lossy().into_owned(), change);
        let changes: HashMap<_, _> = store.changed_files(original, current)?.into_iter().map(named).collect();
        let mut paths: Vec<String> = changes.keys().cloned().collect();
        paths.sort();
        Ok(Comparison { store, original, current, paths, changes, original_paths: OnceLock::new() })
    }

    /// `tree` with the overlays laid over it.
    pub fn overlaid(&self, tree: Id, overlays: &[Overlay]) -> Result<Id> {
        let edit = |overlay: &Overlay| {
            let change = self.changes.get(&overlay.path);
            let path = change.map_or_else(|| PathBuf::from(&overlay.path), |change| change.path.clone());
            let original = change.map_or_else(|| self.store.entry(self.original, &path), |change| Ok(change.before))?;
            let entry = match &overlay.content {
                Content::Original => original,
                Content::Merged(bytes) => {
                    let permissions = original.filter(|entry| entry.is_file()).map_or(0o644, Entry::permissions);
                    Some(Entry::file(self.store.write(bytes)?, permissions))
                }
            };
            Ok((path, entry))
        };
        self.store.edit(tree, &overlays.iter().map(edit).collect::<Result<Vec<_>>>()?)
    }

    fn content(&self, path: &str, tree: Id, side: fn(&Change) -> Option<Entry>) -> Option<Vec<u8>> {
        match self.changes.get(path) {
            Some(change) => self.store.read(side(change).filter(|entry| entry.is_file())?.id).ok(),
            None => self.store.file(tree, Path::new(path)).ok()?,
        }
    }
}

impl Trees for Comparison<'_> {
    fn changed(&self) -> &[String] {
        &self.paths
    }

    fn original_paths(&self) -> &[String] {
        self.original_paths.get_or_init(|| {
            let files = self.store.changed_files(Id::EMPTY, self.original).unwrap_or_default();
            let mut paths: Vec<String> = files.iter().map(|file| file.path.to_string_lossy().into_owned()).collect();
            paths.sort();
            paths
        })
    }

    fn original(&self, path: &str) -> Option<Vec<u8>> {
        self.content(path, self.original, |change| change.before)
    }

    fn current(&self, path: &str) -> Option<Vec<u8>> {
        self.content(path, self.current, |change| change.after)
    }
}
