//! A goal's branch, which has its work, and the refs that carry the rest of the run from one machine to the next.
//!
//! [`Branches::enter`] checks the branch out and returns a [`Branch`], which the run then saves and publishes.

mod base;
mod branches;
mod contract;
mod discovery;
mod goal_branch;
mod local;
mod memory;
mod origin;
mod paths;
mod publish;
mod repository;
mod restart;
mod resume;
mod state;
mod switch;

pub use base::BaseUpdate;
pub use branches::Branches;
pub use goal_branch::Branch;
pub use publish::Proposed;
pub use resume::fetch_base_commit;
