//! Delivers a run's work: as commits, on a branch, to the remote and as a pull request.

mod api;
mod branch;
mod comments;
mod commit;
mod commit_checks;
mod commit_target;
mod commit_tree;
mod files;
mod github;
mod index;
mod issue;
mod level;
pub mod message;
mod pull_request;
mod remote;
mod remote_calls;
mod signing;
mod staging;
mod uncommitted;
pub mod webhook;
pub mod worktree;

pub use branch::{BaseUpdate, Branch, Branches, Proposed, fetch_base_commit};
pub use comments::{Comment, Meaning, Reply, approver_of};
pub use commit::{Committed, Committer, Hooks};
pub use commit_target::Anchor;
pub use github::is_on_pull_request;
pub use issue::Issue;
pub use level::Level;
pub use pull_request::Proposal;
pub use remote_calls::RemoteCalls;
pub use uncommitted::Uncommitted;
