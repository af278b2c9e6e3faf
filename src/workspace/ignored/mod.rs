//! The user's ignored files, such as `.env` or a generated `_version.py`, which a proof may need in a copy.

mod copyable;
pub(super) mod listing;

pub use copyable::{copyable, has_changed, snapshot, without_compiled};
