//! What a scan may skip because an earlier one has seen it.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::Stat;
use xxhash_rust::xxh3::xxh3_64;

use super::rules::Listing;
use crate::workspace::Id;

/// The keys are hashes already.
#[derive(Default)]
struct AsIs(u64);

impl Hasher for AsIs {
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

type ByHash<T> = HashMap<u64, T, BuildHasherDefault<AsIs>>;

#[derive(Default)]
pub struct Memo {
    /// A file's stamp, or the digest of a folder's entries, to its object.
    contents: ByHash<Id>,
    listings: Mutex<ByHash<Arc<Listing>>>,
    /// The id of a baseline's folder to the ignore rules in it.
    pinned_rules: Mutex<HashMap<Id, Arc<[u8]>>>,
    unsaved: usize,
    pub(super) last_entries: Option<usize>,
}

/// A file whose content is known because the runner has just written it.
pub struct Written {
    stamp: u64,
    settles_at: i128,
    content: Id,
}

impl Written {
    pub fn new(stat: &Stat, content: Id) -> Self {
        Written { stamp: stamp(stat), settles_at: settles_at(stat), content }
    }
}

impl Memo {
    pub fn load(path: &Path) -> Memo {
        let bytes = std::fs::read(path).unwrap_or_default();
        let record = |record: &[u8; 28]| Some((u64::from_le_bytes(*record.first_chunk()?), Id(*record.last_chunk()?)));
        Memo { contents: bytes.as_chunks().0.iter().filter_map(record).collect(), ..Memo::default() }
    }

    /// Only speed depends on the saved copy, so a failure to write it is no error.
    pub fn save(&mut self, path: &Path) {
        // Rewriting a large memo for a few entries would cost more than reading those files again.
        if self.unsaved > self.contents.len() / 100 {
            let bytes: Vec<u8> =
                self.contents.iter().flat_map(|(key, id)| key.to_le_bytes().into_iter().chain(id.0)).collect();
            let _ = crate::text::write_atomically(path, &bytes);
            self.unsaved = 0;
        }
    }

    pub fn learn(&mut self, contents: Vec<(u64, Id)>) {
        self.unsaved += contents.len();
        self.contents.extend(contents);
    }

    /// Must precede any use of the files.
    pub fn learn_written(&mut self, files: impl Iterator<Item = Written>) {
        let now = jiff::Timestamp::now().as_nanosecond();
        self.learn(files.filter(|file| file.settles_at < now).map(|file| (file.stamp, file.content)).collect());
    }

    /// Whether the last scan saw so few files that waking other threads would cost more than it saves.
    pub(super) fn is_small(&self) -> bool {
        self.last_entries.is_some_and(|entries| entries < 1000)
    }

    pub fn content(&self, key: u64) -> Option<Id> {
        self.contents.get(&key).copied()
    }

    pub(super) fn listing(&self, key: u64) -> Option<Arc<Listing>> {
        self.listings.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned()
    }

    pub(super) fn remember_listing(&self, key: u64, listing: Arc<Listing>) {
        self.listings.lock().unwrap_or_else(PoisonError::into_inner).insert(key, listing);
    }

    pub fn forget_listings(&mut self) {
        self.listings = Mutex::default();
    }

    pub(super) fn pinned_rules(
        &self,
        folder: Id,
        read: impl FnOnce() -> anyhow::Result<Vec<u8>>,
    ) -> anyhow::Result<Arc<[u8]>> {
        let known = || self.pinned_rules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rules) = known().get(&folder) {
            return Ok(rules.clone());
        }
        let rules: Arc<[u8]> = read()?.into();
        known().insert(folder, rules.clone());
        Ok(rules)
    }
}

/// Changes whenever the file does: no program can set the change time back.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
pub fn stamp(stat: &Stat) -> u64 {
    let times = [stat.st_mtime as u64, stat.st_mtime_nsec as u64, stat.st_ctime as u64, stat.st_ctime_nsec as u64];
    let place = [stat.st_dev as u64, stat.st_ino as u64, stat.st_size as u64, stat.st_mode as u64];
    xxh3_64([times, place].map(|numbers| numbers.map(u64::to_le_bytes)).as_flattened().as_flattened())
}

/// Whether a further edit would get a new stamp. Within one tick of the file system's clock it might not.
pub fn is_settled(stat: &Stat, now: jiff::Timestamp) -> bool {
    settles_at(stat) < now.as_nanosecond()
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn settles_at(stat: &Stat) -> i128 {
    let tick: i128 = if stat.st_ctime_nsec == 0 { 2_000_000_000 } else { 20_000_000 };
    stat.st_ctime as i128 * 1_000_000_000 + stat.st_ctime_nsec as i128 + tick
}

/// An id for a file whose content is not read. A copy that keeps the time gets the same one.
pub fn stand_in(stat: &Stat) -> Id {
    let mut id = Id::default();
    let facts = format!("{} {} {}", stat.st_size, stat.st_mtime, stat.st_mtime_nsec);
    id.0[..8].copy_from_slice(&xxh3_64(facts.as_bytes()).to_le_bytes());
    id
}
