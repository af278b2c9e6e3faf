//! Takes a snapshot of a folder: one `lstat` for each file, on all cores, reading only what has changed.

mod cache;
mod listing;
mod rules;
mod scope;
mod stamp;
mod tool_folders;
mod walk;

pub(super) use cache::{ScanCache, WrittenFile};
pub use scope::BaselineRules;
pub(super) use scope::{Scope, TrackedFiles};
pub(super) use stamp::{is_settled, stamp};
pub(super) use tool_folders::is_made_by_tools;
pub use tool_folders::is_package_folder;
pub use walk::MAX_FILE_BYTES;
pub(super) use walk::{Scanned, scan};
