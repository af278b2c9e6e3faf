//! Keeps the store from growing without bound.

use std::ffi::OsString;

use anyhow::Result;

use super::{Entry, Id, Store};
use crate::text;

/// Holds the number of bytes that large files have added since the last pruning, which may be sessions ago.
const GROWTH_FILE: &str = "grown";
const GROWTH_BEFORE_PRUNING: u64 = 64 << 20;
/// Smaller additions are bounded by their number.
const SMALLEST_COUNTED: u64 = 64 << 10;

impl Store {
    /// Replaces the snapshots that `owner` still needs.
    pub fn keep(&self, owner: &str, trees: impl Iterator<Item = Id>, blobs: impl Iterator<Item = Id>) -> Result<()> {
        let entries = trees.map(|id| Entry::folder(id, 0o755)).chain(blobs.map(|id| Entry::file(id, 0o644)));
        let named = entries.filter(|entry| entry.id != Id::EMPTY && self.has(entry.id));
        let listing: super::tree::Listing = named.map(|entry| (OsString::from(entry.id.to_string()), entry)).collect();
        let all = self.write_tree(listing.iter().map(|(name, entry)| (name.as_os_str(), *entry)))?;
        text::write_atomically(&self.path.join("refs/keep").join(text::sha256(owner)), format!("{all}\n").as_bytes())
    }

    /// Whether any session has ended in this store.
    pub fn has_keepers(&self) -> bool {
        std::fs::read_dir(self.path.join("refs/keep")).is_ok_and(|mut owners| owners.next().is_some())
    }

    /// Whether there are about 4,000 loose objects, going by one of their 256 folders, or 50 packs.
    pub fn is_cluttered(&self) -> bool {
        let files_in =
            |folder: &str| std::fs::read_dir(self.path.join("objects").join(folder)).map_or(0, Iterator::count);
        files_in("17") > 16 || files_in("pack") > 100
    }

    pub(super) fn note_growth(&self, bytes: u64) {
        if bytes >= SMALLEST_COUNTED {
            // Two threads may miss each other's part, which only delays the pruning.
            let _ = std::fs::write(self.path.join(GROWTH_FILE), self.growth().saturating_add(bytes).to_string());
        }
    }

    fn growth(&self) -> u64 {
        std::fs::read_to_string(self.path.join(GROWTH_FILE)).ok().and_then(|bytes| bytes.parse().ok()).unwrap_or(0)
    }

    pub fn has_grown(&self) -> bool {
        self.growth() > GROWTH_BEFORE_PRUNING
    }

    pub fn forget_growth(&self) {
        let _ = std::fs::remove_file(self.path.join(GROWTH_FILE));
    }

    /// The size of the files that `before` has and `after` no longer does.
    pub fn replaced_bytes(&self, before: Id, after: Id) -> Result<u64> {
        let replaced = self.changed_files(before, after)?.into_iter().filter_map(|change| change.before);
        replaced.filter(|entry| entry.is_file()).map(|entry| self.size(entry.id)).sum()
    }

    /// Deletes whatever no owner keeps. A failure only leaves the store as large as it was.
    pub fn prune(&self) {
        let run = |arguments: &[&str]| self.git(arguments).status().is_ok_and(|status| status.success());
        // Packing a large file takes seconds, so it is left loose unless there are packs to go through anyway.
        let has_new_packs = std::fs::read_dir(self.path.join("objects/pack")).is_ok_and(|files| {
            files.flatten().filter(|file| file.path().extension().is_some_and(|end| end == "pack")).count() > 1
        });
        if has_new_packs || self.is_cluttered() {
            run(&["repack", "-adqn", "--window=0", "--no-write-bitmap-index"]);
        }
        run(&["prune", "--expire=now"]);
        self.forget_growth();
    }
}
