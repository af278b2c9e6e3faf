//! Getting a run's work to where people look for it.

mod anchor;
mod api;
mod branch;
mod comments;
mod commit;
mod files;
mod github;
mod index;
mod issue;
pub mod message;
mod pull_request;
mod remote;
mod remote_calls;
mod signing;
mod staging;
mod uncommitted;
mod vet;
pub mod webhook;
pub mod worktree;

use anyhow::Result;

use crate::goal::{self, Goal};
use crate::journal::Cause;
use crate::workspace::Git;
pub use anchor::Anchor;
pub use branch::{BaseUpdate, Branch, Branches, Proposed};
pub use comments::{Comment, Meaning, Reply};
pub use commit::{Committed, Committer, Hooks};
pub use issue::Issue;
pub use pull_request::Proposal;
pub use remote_calls::RemoteCalls;
pub use uncommitted::Uncommitted;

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
pub fn fetch_base_commit(goal: &Goal, calls: &RemoteCalls) {
    let Some(git) = goal.project.git.as_ref().filter(|git| git.common.join("shallow").exists()) else { return };
    let Ok(journal) = goal::read_journal(&goal.project, &goal.place) else { return };
    let needed = journal.handover.is_some_and(|handover| !handover.changed.is_empty())
        && !journal.state.ended_by(Cause::Verified);
    if let Some(commit) = journal.state.originals_commit.filter(|_| needed) {
        let remote = github::GitHub::from_environment().and_then(|github| remote::Remote::find(git, &github));
        let _ = remote.and_then(|remote| remote.fetch_commit(calls, &commit, "HEAD"));
    }
}

/// Whether this is a workflow's run for a pull request.
pub fn is_on_pull_request() -> bool {
    github::pull_of_event().is_some()
}

/// Who has approved `digest` on the pull request that a workflow's run is about.
pub fn approver_of(git: Option<&Git>, calls: &RemoteCalls, digest: &str) -> Result<Option<String>> {
    let Some(pull) = github::pull_of_event() else { return Ok(None) };
    let comments = api::Api::for_reading(git)?.comments(calls, pull)?;
    Ok(comments.all.into_iter().find(|comment| comment.approves(digest)).map(|comment| comment.author))
}
