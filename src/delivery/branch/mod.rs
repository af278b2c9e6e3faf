//! A goal's branch, which holds its work, and the refs that carry the rest from one machine to the next.

mod anew;
mod base;
mod contract;
mod enter;
mod memory;
mod origin;
mod paths;
mod publish;
mod state;
mod survey;
mod switch;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

pub use base::BaseUpdate;
pub use enter::Branches;
use origin::Origin;
use paths::Paths;
pub use publish::Proposed;
use publish::Pushed;
use state::SavedState;

use super::files::Files;
use super::remote::branch_ref;
use super::{Anchor, Comment, Level};
use crate::ids::{CommitId, GoalId};
use crate::text;
use crate::workspace::Git;

/// Also in a sparse checkout that leaves the goal's folder out.
const RESTORE: [&str; 4] = ["checkout", "-q", "--ignore-skip-worktree-bits", "HEAD"];

pub struct Branch {
    pub name: String,
    pub anchor: Anchor,
    /// Those on its open pull request that have had no reply.
    pub comments: Vec<Comment>,
    /// The files that conflicted when it took in its base just now, from the root.
    pub conflicts: Vec<PathBuf>,
    /// Before the session.
    pub contract_as_found: Option<Vec<u8>>,
    id: GoalId,
    repository: Branches,
    paths: Paths,
    origin: Origin,
    /// Committed files that came along from the base.
    brought: Vec<PathBuf>,
    /// Where HEAD was, if the branch has just been made there.
    made_on: Option<String>,
    /// The goal's files as they were when its finished work was last merged.
    merged: Files,
    /// Those of an earlier branch that ended in any other way.
    left_behind: Files,
    found: memory::Found,
    saved: Mutex<Option<SavedState>>,
    pushed: Mutex<Pushed>,
}

impl std::fmt::Debug for Branch {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Branch {
    pub fn level(&self) -> Level {
        self.repository.level
    }

    fn git(&self) -> &Git {
        &self.repository.git
    }

    fn tip(&self) -> Option<CommitId> {
        self.git().commit(&branch_ref(&self.name))
    }

    fn saved(&self) -> MutexGuard<'_, Option<SavedState>> {
        self.saved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pushed(&self) -> MutexGuard<'_, Pushed> {
        self.pushed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Goes back from a branch on which nothing has happened, if this invocation made it.
    pub fn abandon(&self) {
        let git = self.git();
        self.return_notes();
        if let Some(earlier) = self.made_on.as_ref().filter(|earlier| git.commit(earlier) == git.commit("HEAD")) {
            let _ = git.output(&["checkout", "--quiet", earlier, "--"]);
            let _ = git.output(&["branch", "--quiet", "-D", &self.name]);
        }
    }

    /// Notes the contract that `--objective` has just written, so that the same draft is never taken for an edit.
    pub fn note_draft(&mut self, contract: &Path) -> Result<()> {
        let path = self.repository.project.prefix.join(contract);
        let hash = text::sha256(std::fs::read(self.git().root.join(&path))?);
        self.origin.sources.insert(path, hash);
        Ok(())
    }

    pub fn note_issue(&mut self, number: u64) {
        self.origin.issue = Some(number);
    }

    /// Whether it changes the project itself, and so has something to merge.
    pub fn has_work(&self) -> bool {
        let differs = |start: &CommitId| self.paths.work_differs(self.git(), start, &branch_ref(&self.name));
        !self.conflicts.is_empty() || self.origin.start.as_ref().is_none_or(differs)
    }

    /// The commit where it leaves its base.
    pub fn start(&self) -> Option<&str> {
        self.origin.start.as_deref()
    }

    pub fn has_commits(&self) -> bool {
        self.tip() != self.origin.start
    }
}
