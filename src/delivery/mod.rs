//! Getting a run's work to where people look for it.

mod commit;

pub use commit::{Committed, commit_changes};
