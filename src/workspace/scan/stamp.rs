//! Tells from a file's metadata whether it has changed.

use rustix::fs::Stat;
use xxhash_rust::xxh3::xxh3_64;

use crate::workspace::store::ObjectId;

/// A hash of a file's metadata. It changes whenever the file does, since no program can set the change time back.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
pub fn stamp(stat: &Stat) -> u64 {
    let times = [stat.st_mtime as u64, stat.st_mtime_nsec as u64, stat.st_ctime as u64, stat.st_ctime_nsec as u64];
    let identity = [stat.st_dev as u64, stat.st_ino as u64, stat.st_size as u64, stat.st_mode as u64];
    xxh3_64([times, identity].map(|numbers| numbers.map(u64::to_le_bytes)).as_flattened().as_flattened())
}

/// Whether a further edit is sure to change the stamp. Within one tick of the file system's clock it might not.
pub fn is_settled(stat: &Stat, now: jiff::Timestamp) -> bool {
    settles_at(stat) < now.as_nanosecond()
}

/// The time, in nanoseconds, after which [`is_settled`] is true.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
pub fn settles_at(stat: &Stat) -> i128 {
    let tick: i128 = if stat.st_ctime_nsec == 0 { 2_000_000_000 } else { 20_000_000 };
    stat.st_ctime as i128 * 1_000_000_000 + stat.st_ctime_nsec as i128 + tick
}

/// An id for a file whose content is not read. A copy that keeps the time gets the same one.
pub fn uncaptured_id(stat: &Stat) -> ObjectId {
    let mut id = ObjectId::default();
    let size_and_time = format!("{} {} {}", stat.st_size, stat.st_mtime, stat.st_mtime_nsec);
    id.0[..8].copy_from_slice(&xxh3_64(size_and_time.as_bytes()).to_le_bytes());
    id
}
