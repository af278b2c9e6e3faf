//! Shows two snapshots to the integrity rules, and turns their overlays back into snapshots.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;

use super::integrity::{Content, Overlay, Trees};
use crate::workspace::{Change, Entry, Id, Store};

pub struct Comparison<'a> {
    store: &'a Store,
    original: Id,
    paths: Vec<String>,
    changes: HashMap<String, Change>,
    /// Every file of the baseline, sorted, with each one's entry at the same index.
    originals: OnceLock<(Vec<String>, Vec<Entry>)>,
}

impl<'a> Comparison<'a> {
    pub fn new(store: &'a Store, original: Id, current: Id) -> Result<Self> {
        let named = |change: Change| (change.path.to_string_lossy().into_owned(), change);
        let changes: HashMap<_, _> = store.changed_files(original, current)?.into_iter().map(named).collect();
        let mut paths: Vec<String> = changes.keys().cloned().collect();
        paths.sort();
        Ok(Comparison { store, original, paths, changes, originals: OnceLock::new() })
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
                    let file = original.or(change.and_then(|change| change.after));
                    let permissions = file.filter(|entry| entry.is_file()).map_or(0o644, Entry::permissions);
                    Some(Entry::file(self.store.write(bytes)?, permissions))
                }
            };
            Ok((path, entry))
        };
        self.store.edit(tree, &overlays.iter().map(edit).collect::<Result<Vec<_>>>()?)
    }

    fn originals(&self) -> &(Vec<String>, Vec<Entry>) {
        self.originals.get_or_init(|| {
            let files = self.store.changed_files(Id::EMPTY, self.original).unwrap_or_default();
            let named = |file: Change| Some((file.path.to_string_lossy().into_owned(), file.after?));
            let mut files: Vec<_> = files.into_iter().filter_map(named).collect();
            files.sort_by(|a, b| a.0.cmp(&b.0));
            files.into_iter().unzip()
        })
    }

    fn content(&self, path: &str, side: fn(&Change) -> Option<Entry>) -> Option<Vec<u8>> {
        let unchanged = || {
            let (paths, entries) = self.originals();
            entries.get(paths.binary_search_by(|known| known.as_str().cmp(path)).ok()?).copied()
        };
        let entry = self.changes.get(path).map_or_else(unchanged, side).filter(|entry| entry.is_file())?;
        self.store.read(entry.id).ok()
    }
}

impl Trees for Comparison<'_> {
    fn changed(&self) -> &[String] {
        &self.paths
    }

    fn original_paths(&self) -> &[String] {
        &self.originals().0
    }

    fn original(&self, path: &str) -> Option<Vec<u8>> {
        self.content(path, |change| change.before)
    }

    fn current(&self, path: &str) -> Option<Vec<u8>> {
        self.content(path, |change| change.after)
    }
}
