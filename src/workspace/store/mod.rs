//! The private object store that holds snapshots: a bare git repository that only visidog writes.
//!
//! [`Store`] is the interface. The files beside this one do the work, on top of `objects.rs`.

mod bulk;
mod entry;
mod id;
mod merge;
mod objects;
mod patch;
mod prune;
mod tree;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub(super) use bulk::BulkWriter;
pub use entry::{Change, Entry};
pub use id::ObjectId;
use merge::MergedTree;
pub use merge::{CONFLICT_SUFFIX, ConflictWinner};
pub(super) use objects::MAX_IN_MEMORY;
use objects::Objects;
use tree::Listing;

/// Holds snapshots and the contents of their files. A clone is another handle to the same store.
#[derive(Clone)]
pub struct Store {
    objects: Objects,
}

impl Store {
    /// Opens the store, and makes it first if it doesn't exist.
    pub fn open_or_create(path: &Path) -> Result<Self> {
        Ok(Store { objects: Objects::create(path)? })
    }

    /// Opens the store without writing anything.
    pub fn open_existing(path: &Path) -> Result<Self> {
        Ok(Store { objects: Objects::open(path)? })
    }

    pub fn has(&self, id: ObjectId) -> bool {
        self.objects.has(id)
    }

    pub fn read(&self, id: ObjectId) -> Result<Vec<u8>> {
        self.objects.read(id)
    }

    pub fn size(&self, id: ObjectId) -> Result<u64> {
        self.objects.size(id)
    }

    /// Stores a file's content.
    pub fn write(&self, content: &[u8]) -> Result<ObjectId> {
        self.objects.write_blob(content)
    }

    pub(super) fn copy_out(&self, id: ObjectId, to: &mut impl Write) -> Result<()> {
        self.objects.copy_out(id, to)
    }

    pub(super) fn bulk_writer(&self) -> BulkWriter<'_> {
        BulkWriter::new(&self.objects)
    }

    /// The entries directly in a snapshot, or in a folder of one.
    pub fn list(&self, tree: ObjectId) -> Result<Listing> {
        tree::list(&self.objects, tree)
    }

    pub fn write_tree<'a>(&self, entries: impl Iterator<Item = (&'a OsStr, Entry)>) -> Result<ObjectId> {
        tree::write(&self.objects, entries)
    }

    pub fn entry(&self, tree: ObjectId, path: &Path) -> Result<Option<Entry>> {
        tree::entry(&self.objects, tree, path)
    }

    /// The content at `path`, if that is a regular file.
    pub fn read_file(&self, tree: ObjectId, path: &Path) -> Result<Option<Vec<u8>>> {
        match self.entry(tree, path)? {
            Some(entry) if entry.is_file() => self.read(entry.id).map(Some),
            _ => Ok(None),
        }
    }

    /// The paths that differ. A folder is listed, before its contents, if it was added or removed or its mode changed.
    pub fn diff(&self, before: ObjectId, after: ObjectId) -> Result<Vec<Change>> {
        tree::diff(&self.objects, before, after)
    }

    /// Like [`Self::diff`], without the folders.
    pub fn changed_files(&self, before: ObjectId, after: ObjectId) -> Result<Vec<Change>> {
        tree::changed_files(&self.objects, before, after)
    }

    /// Returns `tree` with each path set or removed. An edit of a folder is about the folder alone, as in a
    /// [`Change`]: the folder keeps its contents, and is removed only if it is empty.
    pub fn edit(&self, tree: ObjectId, edits: &[(PathBuf, Option<Entry>)]) -> Result<ObjectId> {
        tree::edit(&self.objects, tree, edits)
    }

    /// Returns `tree` without the empty folders that `other` lacks, as git can't commit those.
    pub fn without_empty_folders(&self, tree: ObjectId, other: ObjectId) -> Result<ObjectId> {
        tree::without_empty_folders(&self.objects, tree, other)
    }

    /// The unified diff between two snapshots, cut at about `max_bytes`.
    pub fn patch(
        &self,
        before: ObjectId,
        after: ObjectId,
        max_bytes: usize,
        display_path: &dyn Fn(&Path) -> String,
    ) -> Result<String> {
        patch::patch(&self.objects, before, after, max_bytes, display_path)
    }

    /// Applies the changes from `base` to `theirs` on top of `ours`.
    pub fn merge(
        &self,
        base: ObjectId,
        ours: ObjectId,
        theirs: ObjectId,
        favour: ConflictWinner,
    ) -> Result<MergedTree> {
        merge::merge(&self.objects, base, ours, theirs, favour)
    }

    /// The files changed since `before` that still show a conflict, from [`Self::merge`] or from git.
    pub fn unresolved_conflicts(&self, before: ObjectId, after: ObjectId) -> Result<Vec<PathBuf>> {
        merge::unresolved(&self.objects, before, after)
    }

    /// Sets the snapshots and files that `owner` still needs, which [`Self::prune`] then spares.
    pub fn keep(
        &self,
        owner: &str,
        trees: impl Iterator<Item = ObjectId>,
        blobs: impl Iterator<Item = ObjectId>,
    ) -> Result<()> {
        prune::keep(&self.objects, owner, trees, blobs)
    }

    /// Whether [`Self::keep`] has ever been called, as it is when a session ends.
    pub fn has_owners(&self) -> bool {
        prune::has_owners(&self.objects)
    }

    /// Whether there are more than about 4,000 loose objects, or 50 packs.
    pub fn is_cluttered(&self) -> bool {
        prune::is_cluttered(&self.objects)
    }

    /// Whether large files have added enough since the last pruning to make another worthwhile.
    pub fn has_grown(&self) -> bool {
        prune::has_grown(&self.objects)
    }

    /// Starts the count behind [`Self::has_grown`] again.
    pub fn reset_growth(&self) {
        self.objects.reset_growth();
    }

    /// The size of the files that `before` has and `after` no longer does.
    pub fn replaced_bytes(&self, before: ObjectId, after: ObjectId) -> Result<u64> {
        prune::replaced_bytes(&self.objects, before, after)
    }

    /// Deletes whatever no owner keeps. A failure only leaves the store as large as it was.
    pub fn prune(&self) {
        prune::prune(&self.objects);
    }
}
