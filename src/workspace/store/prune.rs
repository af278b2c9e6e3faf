//! Keeps the store from growing without bound.

use std::ffi::OsString;

use anyhow::Result;

use super::entry::Entry;
use super::id::ObjectId;
use super::objects::Objects;
use super::tree::{self, Listing};
use crate::file_io::write_atomically;
use crate::text;
use crate::workspace::disk;

const GROWTH_BEFORE_PRUNING: u64 = 64 << 20;

/// Points the owner's ref at a tree that lists all of the objects, so that git sees them as reachable.
pub fn keep(
    objects: &Objects,
    owner: &str,
    trees: impl Iterator<Item = ObjectId>,
    blobs: impl Iterator<Item = ObjectId>,
) -> Result<()> {
    let entries = trees.map(|id| Entry::folder(id, 0o755)).chain(blobs.map(|id| Entry::file(id, 0o644)));
    let stored = entries.filter(|entry| entry.id != ObjectId::EMPTY && objects.has(entry.id));
    let listing: Listing = stored.map(|entry| (OsString::from(entry.id.to_string()), entry)).collect();
    let root = tree::write_listing(objects, &listing)?;
    write_atomically(&objects.path.join("refs/keep").join(text::sha256(owner)), format!("{root}\n").as_bytes())
}

pub fn has_owners(objects: &Objects) -> bool {
    std::fs::read_dir(objects.path.join("refs/keep")).is_ok_and(|mut owners| owners.next().is_some())
}

pub fn is_cluttered(objects: &Objects) -> bool {
    let files_in =
        |folder: &str| std::fs::read_dir(objects.path.join("objects").join(folder)).map_or(0, Iterator::count);
    // Loose objects are spread evenly over 256 folders, and each pack is two files.
    files_in("17") > 16 || files_in("pack") > 100
}

pub fn has_grown(objects: &Objects) -> bool {
    objects.growth() > GROWTH_BEFORE_PRUNING
}

pub fn replaced_bytes(objects: &Objects, before: ObjectId, after: ObjectId) -> Result<u64> {
    let replaced = tree::changed_files(objects, before, after)?.into_iter().filter_map(|change| change.before);
    replaced.filter(|entry| entry.is_file()).map(|entry| objects.size(entry.id)).sum()
}

pub fn prune(objects: &Objects) {
    let packs = disk::entries(&objects.path.join("objects/pack"))
        .filter(|file| file.path().extension().is_some_and(|extension| extension == "pack"))
        .count();
    // Packing a large file takes seconds, so it is left loose unless a repack is needed anyway.
    if packs > 1 || is_cluttered(objects) {
        let _ = objects.git(&["repack", "-adqn", "--window=0", "--no-write-bitmap-index"]).status();
    }
    let _ = objects.git(&["prune", "--expire=now"]).status();
    objects.reset_growth();
}
