//! Keeps commits where the run began, whatever an agent has checked out since.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Result;

use crate::ids::CommitId;
use crate::workspace::Git;

#[derive(Clone, Debug)]
pub struct Anchor {
    /// Absent on a detached HEAD.
    branch: Option<String>,
    /// The run's last commit, or the one that it began on.
    tip: Arc<Mutex<Option<CommitId>>>,
    /// The branch is a goal's own, so nobody else may have rewound it.
    pub(super) exclusive: bool,
    /// Why commits could not be signed.
    pub(super) signer_fault: Arc<OnceLock<String>>,
}

impl Anchor {
    pub fn here(git: &Git, exclusive: bool) -> Anchor {
        let tip = Arc::new(Mutex::new(git.commit("HEAD")));
        Anchor { branch: git.branch(), tip, exclusive, signer_fault: Arc::default() }
    }

    pub fn tip(&self) -> Option<CommitId> {
        self.tip.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn advance(&self, commit: Option<CommitId>) {
        *self.tip.lock().unwrap_or_else(PoisonError::into_inner) = commit;
    }

    /// Puts HEAD back. The files stay as they are, since they are what was proved.
    pub(super) fn hold(&self, git: &Git) -> Result<()> {
        let tip = self.tip();
        let was = git.commit("HEAD");
        let has_strayed = git.branch() != self.branch;
        if !has_strayed && was == tip {
            return Ok(());
        }
        match (&self.branch, &tip) {
            (Some(branch), tip) => {
                let reference = format!("refs/heads/{branch}");
                let is_lost = |tip: &&CommitId| match git.commit(&reference) {
                    Some(now) => self.exclusive && !git.is_ancestor(tip, &now),
                    None => true,
                };
                if let Some(tip) = tip.as_ref().filter(is_lost) {
                    git.output(&["update-ref", &reference, tip])?;
                }
                git.output(&["symbolic-ref", "HEAD", &reference])?;
            }
            (None, Some(tip)) if has_strayed => drop(git.output(&["update-ref", "--no-deref", "HEAD", tip])?),
            (None, _) => {}
        }
        if let Some((was, now)) = was.zip(git.commit("HEAD")).filter(|(was, now)| was != now) {
            git.move_index(&was, &now)?;
        }
        Ok(())
    }
}
