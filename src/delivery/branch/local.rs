//! The facts about a checked-out goal branch that merging, saving and pushing all need.

use std::path::PathBuf;

use anyhow::Result;

use super::origin::Origin;
use super::paths::GoalPaths;
use super::repository::Repository;
use crate::delivery::remote::branch_ref;
use crate::delivery::signing::Signer;
use crate::delivery::{CommitTarget, RemoteCalls};
use crate::ids::{CommitId, GoalId};
use crate::workspace::{Git, Project};

pub struct LocalBranch {
    pub repository: Repository,
    pub id: GoalId,
    pub name: String,
    pub paths: GoalPaths,
    pub origin: Origin,
    pub target: CommitTarget,
    /// The contract and config files that were copied from the base, where they are committed.
    pub copied_from_base: Vec<PathBuf>,
}

impl LocalBranch {
    pub fn git(&self) -> &Git {
        &self.repository.git
    }

    pub fn project(&self) -> &Project {
        &self.repository.project
    }

    pub fn reference(&self) -> String {
        branch_ref(&self.name)
    }

    pub fn state_ref(&self) -> String {
        self.repository.state_ref(&self.id)
    }

    pub fn tip(&self) -> Option<CommitId> {
        self.git().resolve_commit(&self.reference()).ok().flatten()
    }

    pub fn has_commits(&self) -> bool {
        self.tip() != self.origin.start
    }

    /// The goal's own files that HEAD has.
    pub fn tracked_goal_files(&self) -> Result<Vec<PathBuf>> {
        self.paths.tracked_in(self.git(), "HEAD")
    }

    /// The remote's branch that the work is to be merged into.
    pub fn base_on_remote(&self) -> Option<&str> {
        let remote = self.repository.remote.as_ref()?;
        let named = self.origin.base.as_deref().filter(|base| remote.listed_tip(base).is_some());
        named.or(remote.default_branch.as_deref())
    }

    pub fn signer<'a>(&'a self, calls: &'a RemoteCalls) -> Signer<'a> {
        Signer { git: self.git(), host: &calls.host, target: &self.target }
    }
}
