//! A goal's branch, which has its work, and the refs that carry the rest of the run from one machine to the next.
//!
//! [`GoalBranches::enter`] checks the branch out and returns a [`GoalBranch`], which the run then saves and publishes.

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
pub use branches::GoalBranches;
pub use goal_branch::GoalBranch;
pub use publish::PullRequestOutcome;
pub use resume::fetch_originals_without_branch;
