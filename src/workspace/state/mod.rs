//! The folder in which visidog keeps a work tree's journals, snapshots, logs and lock.

mod claim;
pub(super) mod location;

pub use claim::claim;
pub use location::{state_home, write_pointer};
