//! Keeps a run's commits on the branch where it began, whatever an agent has checked out since.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Result;

use super::remote::branch_ref;
use crate::ids::CommitId;
use crate::workspace::Git;

/// Where a run's commits go. Clones share the tip and the signing error.
#[derive(Clone, Debug)]
pub struct CommitTarget {
    /// `None` on a detached HEAD.
    branch: Option<String>,
    /// The run's last commit, or the one that it began on.
    tip: Arc<Mutex<Option<CommitId>>>,
    /// The branch belongs to one goal. On any other branch, the user may commit or rewind during the run.
    pub(super) is_goal_branch: bool,
    /// Why signing failed. Once this is set, the signing program is not run again.
    pub(super) signing_error: Arc<OnceLock<String>>,
}

impl CommitTarget {
    /// Targets whatever the user has checked out.
    pub fn at_head(git: &Git) -> Result<CommitTarget> {
        let tip = Arc::new(Mutex::new(git.resolve_commit("HEAD")?));
        Ok(CommitTarget { branch: git.current_branch()?, tip, is_goal_branch: false, signing_error: Arc::default() })
    }

    /// Targets the goal's own branch, which must be checked out.
    pub(super) fn on_goal_branch(git: &Git) -> Result<CommitTarget> {
        Ok(CommitTarget { is_goal_branch: true, ..CommitTarget::at_head(git)? })
    }

    pub fn tip(&self) -> Option<CommitId> {
        self.tip.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set_tip(&self, commit: Option<CommitId>) {
        *self.tip.lock().unwrap_or_else(PoisonError::into_inner) = commit;
    }

    /// Moves HEAD back to the target. The files stay as they are, since they are what was proved.
    pub(super) fn restore_head(&self, git: &Git) -> Result<()> {
        let tip = self.tip();
        let old_head = git.resolve_commit("HEAD")?;
        let is_on_other_branch = git.current_branch()? != self.branch;
        if !is_on_other_branch && old_head == tip {
            return Ok(());
        }
        if let Some(branch) = &self.branch {
            let reference = branch_ref(branch);
            if let Some(tip) = &tip {
                self.reset_if_lost(git, &reference, tip)?;
            }
            git.output(&["symbolic-ref", "HEAD", &reference])?;
        } else if is_on_other_branch && let Some(tip) = &tip {
            git.output(&["update-ref", "--no-deref", "HEAD", tip])?;
        }
        if let Some(old_head) = old_head
            && let Some(new_head) = git.resolve_commit("HEAD")?
            && old_head != new_head
        {
            git.move_index(&old_head, &new_head)?;
        }
        Ok(())
    }

    /// Moves the branch back to `tip` if it was deleted, or is a goal's branch and no longer contains `tip`.
    fn reset_if_lost(&self, git: &Git, reference: &str, tip: &CommitId) -> Result<()> {
        if let Some(current) = git.resolve_commit(reference)? {
            if !self.is_goal_branch || git.is_ancestor(tip, &current) {
                return Ok(());
            }
            git.keep_reachable(&current)?;
        }
        git.output(&["update-ref", reference, tip]).map(drop)
    }
}
