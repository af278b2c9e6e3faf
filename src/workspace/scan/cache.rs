//! Remembers what earlier scans have read, so that a later one can skip it.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::Stat;
use xxhash_rust::xxh3::xxh3_64;

use super::listing::Listing;
use super::stamp::{settles_at, stamp};
use crate::file_io::write_atomically;
use crate::workspace::store::ObjectId;

/// Passes a key through unchanged, since the keys are hashes already.
#[derive(Default)]
struct IdentityHasher(u64);

impl Hasher for IdentityHasher {
    fn finish(&self) -> u64 {
        self.0
    }
    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64(bytes);
    }
    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }
}

type ByHash<T> = HashMap<u64, T, BuildHasherDefault<IdentityHasher>>;

#[derive(Default)]
pub struct ScanCache {
    /// Maps a file's stamp, or the digest of a folder's entries, to its object.
    contents: ByHash<ObjectId>,
    listings: Mutex<ByHash<Arc<Listing>>>,
    /// Maps a folder of the baseline to the text of its `.gitignore`.
    baseline_rules: Mutex<HashMap<ObjectId, Arc<[u8]>>>,
    /// How many of the contents were added since the last save.
    unsaved: usize,
    pub(super) last_entry_count: Option<usize>,
}

/// A file whose content is known because the runner has just written it.
pub struct WrittenFile {
    stamp: u64,
    settles_at: i128,
    content: ObjectId,
}

impl WrittenFile {
    pub fn new(stat: &Stat, content: ObjectId) -> Self {
        WrittenFile { stamp: stamp(stat), settles_at: settles_at(stat), content }
    }
}

impl ScanCache {
    /// Reads what [`Self::save`] wrote: for each entry, the 8 bytes of its key and the 20 of its id.
    pub fn load(path: &Path) -> ScanCache {
        let bytes = std::fs::read(path).unwrap_or_default();
        let record =
            |record: &[u8; 28]| Some((u64::from_le_bytes(*record.first_chunk()?), ObjectId(*record.last_chunk()?)));
        ScanCache { contents: bytes.as_chunks().0.iter().filter_map(record).collect(), ..ScanCache::default() }
    }

    /// Only speed depends on the saved copy, so a failure to write it is no error.
    pub fn save(&mut self, path: &Path) {
        // Rewriting a large cache for a few entries would cost more than reading those files again.
        if self.unsaved > self.contents.len() / 100 {
            let bytes: Vec<u8> =
                self.contents.iter().flat_map(|(key, id)| key.to_le_bytes().into_iter().chain(id.0)).collect();
            let _ = write_atomically(path, &bytes);
            self.unsaved = 0;
        }
    }

    pub fn add(&mut self, contents: Vec<(u64, ObjectId)>) {
        self.unsaved += contents.len();
        self.contents.extend(contents);
    }

    /// Adds files that the runner has just written. Call this before anything else can change them.
    pub fn add_written(&mut self, files: impl Iterator<Item = WrittenFile>) {
        let now = jiff::Timestamp::now().as_nanosecond();
        self.add(files.filter(|file| file.settles_at < now).map(|file| (file.stamp, file.content)).collect());
    }

    /// Whether the last scan saw so few files that waking other threads would cost more than it saves.
    pub(super) fn is_small(&self) -> bool {
        self.last_entry_count.is_some_and(|entries| entries < 1000)
    }

    pub fn content(&self, key: u64) -> Option<ObjectId> {
        self.contents.get(&key).copied()
    }

    pub(super) fn listing(&self, key: u64) -> Option<Arc<Listing>> {
        self.listings.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned()
    }

    pub(super) fn add_listing(&self, key: u64, listing: Arc<Listing>) {
        self.listings.lock().unwrap_or_else(PoisonError::into_inner).insert(key, listing);
    }

    pub fn forget_listings(&mut self) {
        self.listings = Mutex::default();
    }

    pub(super) fn baseline_rules(
        &self,
        folder: ObjectId,
        read: impl FnOnce() -> anyhow::Result<Vec<u8>>,
    ) -> anyhow::Result<Arc<[u8]>> {
        let cached = || self.baseline_rules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rules) = cached().get(&folder) {
            return Ok(rules.clone());
        }
        let rules: Arc<[u8]> = read()?.into();
        cached().insert(folder, rules.clone());
        Ok(rules)
    }
}
