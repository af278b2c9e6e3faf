//! What a run can do with its goal's branch once that is checked out.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::contract;
use super::local::LocalBranch;
use super::memory::{self, SessionMemory};
use super::publish::{self, Publisher, PullRequestOutcome};
use super::restart::EarlierFiles;
use super::state::StateRef;
use crate::contract::GoalLocation;
use crate::delivery::message::CommitMessage;
use crate::delivery::{
    Comment, CommentReply, CommitTarget, Committer, DeliveryLevel, PullRequestContent, RemoteCalls, comments,
};
use crate::goal::Goal;
use crate::text;

pub struct GoalBranch {
    pub name: String,
    pub commit_target: CommitTarget,
    /// The comments on its open pull request that have no final reply.
    pub comments: Vec<Comment>,
    /// The files that conflicted when this invocation merged the base, from the repository's root.
    pub conflicts: Vec<PathBuf>,
    /// The contract's content before the session.
    pub contract_before_session: Option<Vec<u8>>,
    pub(super) local: LocalBranch,
    /// The branch or commit that HEAD was on, if this invocation created the branch there.
    pub(super) created_from: Option<String>,
    pub(super) earlier_files: EarlierFiles,
    pub(super) memory: SessionMemory,
    pub(super) state: StateRef,
    pub(super) publisher: Publisher,
}

impl std::fmt::Debug for GoalBranch {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl GoalBranch {
    pub fn level(&self) -> DeliveryLevel {
        self.local.repository.level
    }

    /// The commit at which the branch forks from its base.
    pub fn start(&self) -> Option<&str> {
        self.local.origin.start.as_deref()
    }

    pub fn has_commits(&self) -> bool {
        self.local.has_commits()
    }

    /// Whether the branch changes more than the goals' own files, and so has something to merge.
    pub fn has_work(&self) -> bool {
        let local = &self.local;
        match &local.origin.start {
            Some(start) if self.conflicts.is_empty() => {
                local.paths.work_differs(local.git(), start, &local.reference())
            }
            _ => true,
        }
    }

    /// Whether a goal with exactly this contract was finished and merged before.
    pub fn was_merged(&self, goal: &Goal) -> bool {
        self.earlier_files.was_merged(&self.local.paths, goal)
    }

    /// Whether the remote has a branch of this name with commits that are neither merged nor rejected.
    pub fn has_commits_on_remote(&self) -> bool {
        self.publisher.has_live_commits(&self.local)
    }

    /// Whether the remote has all of the branch's commits.
    pub fn is_pushed(&self) -> bool {
        self.publisher.is_up_to_date(&self.local)
    }

    /// Records the contract that `--objective` has just written, so that it is never mistaken for the user's edit.
    pub fn record_draft(&mut self, contract: &Path) -> Result<()> {
        let path = self.local.project().prefix.join(contract);
        let hash = text::sha256(std::fs::read(self.local.git().root.join(&path))?);
        self.local.origin.sources.insert(path, hash);
        Ok(())
    }

    /// Records the issue that the pull request will close.
    pub fn record_issue(&mut self, number: u64) {
        self.local.origin.issue = Some(number);
    }

    /// Writes the goal's files from an earlier branch's state, if the work tree has no contract.
    pub fn restore_earlier_goal(&self, location: &GoalLocation) -> Result<()> {
        self.earlier_files.restore_unfinished(&self.local, location)
    }

    /// Cleans up after a run that could not start. A branch that this invocation created, and that has no new
    /// commit, is deleted.
    pub fn abandon(&self) {
        let git = self.local.git();
        self.memory.remove_copied_pages();
        if let Some(previous) = &self.created_from
            && let (Ok(Some(created_at)), Ok(Some(head))) = (git.resolve_commit(previous), git.resolve_commit("HEAD"))
            && created_at == head
        {
            let _ = git.output(&["checkout", "--quiet", previous, "--"]);
            let _ = git.output(&["branch", "--quiet", "-D", &self.name]);
        }
    }

    /// Commits the contract and its plan, if they are tracked and have changed.
    pub fn commit_contract(&self, committer: &Committer, message: &CommitMessage) -> Result<()> {
        contract::commit(&self.local, committer, message)
    }

    /// Makes an empty commit, because GitHub opens no pull request for a branch that has none of its own.
    pub fn commit_placeholder(&self, committer: &Committer, message: &CommitMessage) -> Result<()> {
        contract::commit_empty(&self.local, committer, message)
    }

    /// Undoes the runner's changes to the committed files of a goal that was merged and is only proved again.
    pub fn restore_merged_files(&self, goal: &Goal) -> Result<()> {
        let tracked = self.local.tracked_goal_files()?;
        // A journal is tracked only if it was merged with the work of a branch that has no state ref.
        if self.was_merged(goal) || tracked.contains(&self.local.paths.journal()) {
            contract::restore_committed(&self.local, goal, tracked)?;
        }
        Ok(())
    }

    /// Puts the shared memory files back as they were before the session.
    pub fn restore_shared_memory(&self, goal: &Goal) -> Result<()> {
        self.memory.restore(&self.local.repository, goal)
    }

    /// Adds the goal's notes and its merged contract to the memory ref, here and on the remote.
    pub fn save_memory(&self, goal: &Goal, calls: &RemoteCalls) -> Result<()> {
        memory::save(&self.local, goal, &self.earlier_files.merged, calls)
    }

    /// Saves the goal's files, as they are on disk, on the local state ref.
    pub fn save_state(&self) -> Result<()> {
        self.state.save(&self.local)
    }

    /// Deletes the local state ref, which a merged goal no longer needs.
    pub fn remove_state(&self) -> Result<()> {
        self.state.remove(&self.local)
    }

    /// Pushes the branch and its saved state together.
    pub fn push(&self, calls: &RemoteCalls) -> Result<()> {
        self.publisher.push(&self.local, &self.state, calls)
    }

    /// Deletes the goal's state and its live branch from the remote. The goal must have nothing to merge.
    pub fn delete_from_remote(&self, calls: &RemoteCalls) -> Result<()> {
        self.publisher.delete_refs(&self.local, calls)
    }

    /// Opens or updates the pull request.
    pub fn open_or_update_pull_request(
        &self,
        calls: &RemoteCalls,
        proposal: PullRequestContent,
    ) -> Result<PullRequestOutcome> {
        publish::open_or_update_pull_request(&self.local, calls, proposal)
    }

    pub fn reply(&self, calls: &RemoteCalls, pull: u64, reply: &CommentReply) -> Result<()> {
        let api = self.local.repository.api.as_ref().context("there is no pull request")?;
        comments::post_reply(api, calls, pull, reply)
    }

    /// Fetches enough of the base's log for a worker to follow the style of its commit messages.
    pub fn fetch_recent_history(&self, calls: &RemoteCalls) {
        if let (Some(remote), Some(base)) = (&self.local.repository.remote, self.local.base_on_remote()) {
            remote.fetch_recent_history(calls, base);
        }
    }

    /// Writes a file from which any clone of the base can fetch the branch and its state, and returns its path.
    pub fn write_bundle(&self) -> Result<PathBuf> {
        publish::write_bundle(&self.local, &self.state)
    }
}
