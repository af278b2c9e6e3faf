//! Starts a goal's branch from its base: for the first time, or after the last one was merged, rejected or deleted.

use anyhow::Result;

use super::base::Base;
use super::discovery::{BranchStatus, Discovery};
use super::local::LocalBranch;
use super::origin::Origin;
use super::paths::GoalPaths;
use super::repository::Repository;
use super::state;
use crate::contract::{self, Contract, GoalLocation};
use crate::delivery::RemoteCalls;
use crate::delivery::files::Files;
use crate::delivery::remote::branch_ref;
use crate::goal::{self, Goal};

/// Where HEAD was when visidog was invoked.
pub struct StartingPoint {
    /// The branch that new work would be merged into.
    pub base: Option<String>,
    /// HEAD was on that branch, and not on a goal's.
    pub is_on_base: bool,
}

/// Tells the user why a goal that had a branch before starts again.
pub fn reason(found: &Discovery) -> Option<String> {
    let earlier = found.earlier_copy();
    let has_run = earlier.state.is_some();
    match (earlier.status, &found.pull) {
        (BranchStatus::Rejected, Some(pull)) => {
            Some(format!("Pull request {} was closed, so the goal starts again from its base.", pull.number))
        }
        (BranchStatus::Merged, _) if has_run => {
            Some(format!("{} was merged, so the goal starts from its base.", found.name))
        }
        (BranchStatus::Missing, _) if has_run => Some(format!("{} was deleted, so the goal starts again.", found.name)),
        _ => None,
    }
}

/// Chooses the commit that the new branch starts on.
pub fn new_origin(
    repository: &mut Repository,
    found: &Discovery,
    point: &StartingPoint,
    calls: &RemoteCalls,
) -> Result<Origin> {
    let head = repository.git.resolve_commit("HEAD")?;
    let mut start = if point.is_on_base {
        head.clone()
    } else if let Some(base) = &point.base {
        repository.git.resolve_commit(&branch_ref(base))?
    } else {
        None
    };
    // Nobody keeps a local base up to date while a goal's branch is checked out, and a detached HEAD may have
    // the earlier work.
    if (found.has_earlier_branch() || !point.is_on_base)
        && let Some(base) = Base::find(repository, point.base.as_deref(), calls)?
    {
        let is_local_usable = match (&point.base, &start) {
            // A base that the remote lacks can't be out of date.
            (Some(name), Some(local)) => *name != base.name || repository.git.is_ancestor(&base.commit, local),
            _ => false,
        };
        if !is_local_usable {
            start = Some(base.commit);
        }
    }
    let start = start.or(head);
    let issue = found.earlier_copy().origin.as_ref().and_then(|origin| origin.issue);
    Ok(Origin { base: point.base.clone(), tip: start.clone(), start, issue, ..Origin::default() })
}

/// The files that defined the goal on its earlier branches.
pub struct EarlierFiles {
    /// The files as they were when the goal's finished work was last merged.
    pub merged: Files,
    /// The files of a branch that ended in any other way.
    unfinished: Files,
}

impl EarlierFiles {
    pub fn new(merged: Files) -> EarlierFiles {
        EarlierFiles { merged, unfinished: Files::new() }
    }

    /// Whether a goal with exactly this contract was finished and merged.
    pub fn was_merged(&self, paths: &GoalPaths, goal: &Goal) -> bool {
        let Some(file) = self.merged.get(&paths.contract) else { return false };
        Contract::parse(&file.content, &goal.location.contract_path)
            .is_ok_and(|merged| merged.fingerprint() == goal.resolved.fingerprint)
    }

    /// Removes the earlier branch's state, journal and plan, and keeps the files that define the goal.
    pub fn clear_earlier_run(
        &mut self,
        branch: &LocalBranch,
        location: &GoalLocation,
        found: &Discovery,
    ) -> Result<()> {
        let git = branch.git();
        let paths = &branch.paths;
        let earlier = found.earlier_copy();
        let is_merged = earlier.status == BranchStatus::Merged;
        if let Some(saved) = &earlier.state {
            let is_finished = saved.run.ending.as_ref().is_some_and(|ending| ending.cause.is_finished());
            if is_merged && is_finished {
                self.merged = state::without_journal(&saved.files, paths);
            } else {
                self.unfinished = state::without_journal(&saved.files, paths);
            }
        }
        if is_merged {
            self.restore_unfinished(branch, location)?;
        }
        // A revert takes the new tests with it, so the proofs would pass as if the goal were met.
        if state::origin_in(&self.merged, paths).is_some_and(|merged| merged.is_reverted_in(git, "HEAD")) {
            let reverted = std::mem::take(&mut self.merged);
            if self.unfinished.is_empty() {
                self.unfinished = reverted;
            }
        }
        state::write_missing(branch, &self.merged)?;
        if found.local.state.is_some() {
            git.output(&["update-ref", "-d", &branch.state_ref()])?;
        }

        if goal::read_journal(branch.project(), location)?.state.delivery.branch.is_none() {
            return Ok(());
        }
        goal::set_journal_aside(branch.project(), &location.id)?;
        if !branch.tracked_goal_files()?.contains(&paths.journal()) {
            let _ = std::fs::remove_file(git.root.join(paths.journal()));
        }
        self.remove_plan(branch, location)
    }

    /// Writes the files of an unfinished branch, if its state had the only copy of the contract.
    pub fn restore_unfinished(&self, branch: &LocalBranch, location: &GoalLocation) -> Result<()> {
        if branch.git().root.join(&branch.paths.contract).exists() || self.unfinished.is_empty() {
            return Ok(());
        }
        state::write_missing(branch, &self.unfinished)?;
        self.remove_plan(branch, location)
    }

    /// Removes the runner's plan, because its steps were ticked for work that is not on the new branch.
    fn remove_plan(&self, branch: &LocalBranch, location: &GoalLocation) -> Result<()> {
        let tracked = branch.tracked_goal_files()?;
        let Ok(on_disk) = Contract::read(&location.project_dir, &location.contract_path) else { return Ok(()) };
        if !tracked.contains(&branch.paths.contract) {
            let no_progress = contract::ProgressUpdate {
                fields: Vec::new(),
                passed: &[],
                phases: &[],
                context: Vec::new(),
                log: Vec::new(),
            };
            return contract::write_progress(location, &no_progress);
        }
        if contract::read_plan(location, &on_disk)?.is_empty() {
            for path in self.unfinished.keys() {
                if branch.paths.is_plan(path) && !tracked.contains(path) {
                    let _ = std::fs::remove_file(branch.git().root.join(path));
                }
            }
        }
        Ok(())
    }
}
