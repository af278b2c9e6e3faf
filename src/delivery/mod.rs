//! Getting a run's work to where people look for it.

mod anchor;
mod branch;
mod commit;
mod github;
mod index;
mod line;
mod pull_request;
mod remote;
pub mod webhook;
pub mod worktree;

pub use anchor::Anchor;
pub use branch::{Branch, Branches};
pub use commit::{Committed, Committer, Hooks};
pub use line::Line;
pub use pull_request::Proposal;

/// How far the work is taken. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    WorkTree,
    Commit,
    Branch,
    Push,
    PullRequest,
}

impl Level {
    pub fn flag(self) -> &'static str {
        match self {
            Level::WorkTree => "",
            Level::Commit => "--commit",
            Level::Branch => "--branch",
            Level::Push => "--push",
            Level::PullRequest => "--pr",
        }
    }
}
