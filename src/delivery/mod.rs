//! Getting a run's work to where people look for it.

mod anchor;
mod branch;
mod commit;
mod github;
mod index;
mod line;
mod pull_request;
mod remote;
mod vet;
pub mod webhook;
pub mod worktree;

use crate::goal::{self, Goal};
use crate::journal::Cause;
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

/// A shallow clone that goes on from a committed journal lacks the commit that holds the original tests.
/// If it can't be fetched, the run says so.
pub fn fetch_base_commit(goal: &Goal, line: &Line) {
    let Some(git) = goal.project.git.as_ref().filter(|git| git.common.join("shallow").exists()) else { return };
    let Ok(journal) = goal::read_journal(&goal.project, &goal.place) else { return };
    let needed = journal.handover.is_some_and(|handover| !handover.changed.is_empty())
        && !journal.state.ended_by(Cause::Verified);
    if let Some(commit) = journal.state.originals_commit.filter(|_| needed) {
        let remote = github::GitHub::from_environment().and_then(|github| remote::Remote::find(git, &github));
        let _ = remote.and_then(|remote| remote.fetch_commit(line, &commit, "HEAD"));
    }
}
