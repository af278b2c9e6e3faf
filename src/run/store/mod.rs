//! A goal's stored state: its journal, its snapshots, and the files that are made from them.

pub(super) mod edits;
mod goal_store;
mod inbox;
pub(super) mod snapshots;
pub mod views;

pub use goal_store::GoalStore;
pub use inbox::Inbox;
