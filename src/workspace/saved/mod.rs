//! Backs up what is the user's and is in no snapshot: the repository and small ignored files.
//!
//! They are saved when a session begins, and what the run deletes or overwrites of them is restored. A record on
//! disk lets the next runner do that after a crash.

mod by_path;
mod files;
mod ignored;
mod mirror;
mod moment;
mod refs;
mod report;
mod repository;
mod restorer;
mod session;

pub use session::Backup;
