//! Commits a run's work, pushes it, and keeps its pull request up to date.

mod branch;
mod branch_files;
mod commit;
mod commit_message;

pub use branch::deliver;
pub(super) use branch::{check_deliverable, push_step};
pub(super) use commit::commit_step;
