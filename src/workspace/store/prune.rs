//! Keeps the store from growing without bound.

use std::ffi::OsString;

use anyhow::Result;

use super::{Entry, Id, Store};
use crate::text;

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

    /// Deletes whatever no owner keeps. A failure only leaves the store as large as it was.
    pub fn prune(&self) {
        let run = |arguments: &[&str]| self.git(arguments).status().is_ok_and(|status| status.success());
        let _ = run(&["repack", "-adqn", "--window=0", "--no-write-bitmap-index"]) && run(&["prune", "--expire=now"]);
    }
}
