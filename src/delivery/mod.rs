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

pub use branch::{BaseUpdate, GoalBranch, GoalBranches, PullRequestOutcome, fetch_originals_without_branch};
pub use comments::{Comment, CommentIntent, CommentReply, approver_of};
pub use commit::{CommitOutcome, Committer, GitHooks};
pub use commit_target::CommitTarget;
pub use github::is_on_pull_request;
pub use issue::Issue;
pub use level::DeliveryLevel;
pub use pull_request::PullRequestContent;
pub use remote_calls::RemoteCalls;
pub use uncommitted::UncommittedChanges;
