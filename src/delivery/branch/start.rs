//! Decides where a goal's branch goes on from: its own tip, or its base once it is merged, deleted or idle.

use std::path::Path;

use anyhow::{Result, bail};

use super::Branches;
use super::origin::{Origin, journal_at};
use crate::journal::Cause;
use crate::workspace::Git;

/// What there is of one goal's branch. All but the name and folder are commits.
pub struct Survey<'a> {
    pub name: &'a str,
    /// The goal's, from the root.
    pub folder: &'a Path,
    pub local: Option<String>,
    pub remote: Option<String>,
    /// The remote had exactly the local branch, and has it no longer.
    pub was_deleted: bool,
    /// What the work could have been merged into. A new branch begins on the first.
    pub bases: Vec<String>,
}

pub enum Start {
    /// From this tip, whose work is not merged.
    Continue(String),
    /// From a base, with the goal's files of `tip`: a COMPLETE goal that changed nothing has nothing to merge.
    Follow { base: String, tip: String },
    /// From a base, or from no commit at all.
    Anew(Option<String>),
}

impl Survey<'_> {
    pub fn merged_into(&self, git: &Git, tip: &str) -> Option<String> {
        self.bases.iter().find(|base| is_merged(git, tip, base, self.folder)).cloned()
    }

    pub fn start(&self, branches: &Branches) -> Result<Start> {
        let (git, name) = (&branches.git, self.name);
        let is_live = |tip: &String| self.merged_into(git, tip).is_none();
        let fresh = self.bases.first().cloned().or_else(|| git.commit("HEAD"));
        let is_idle = |tip: &String| {
            self.remote.is_none()
                && Origin::at(git, tip, self.folder)
                    .is_some_and(|origin| origin.start != fresh && !branches.has_work(&origin, tip))
                && journal_at(git, tip, self.folder).is_some_and(|journal| journal.state.ended_by(Cause::Verified))
        };
        let ours = self.local.clone().filter(|tip| !self.was_deleted && is_live(tip));
        Ok(match (ours, self.remote.clone().filter(is_live)) {
            (Some(ours), Some(theirs)) if git.is_ancestor(&ours, &theirs) => Start::Continue(theirs),
            (Some(ours), Some(theirs)) if !git.is_ancestor(&theirs, &ours) => bail!(
                "{name} here ({ours:.10}) and on the remote ({theirs:.10}) have diverged: another machine has worked on this goal\nnext: keep yours aside with `git branch -m {name} {name}-local`, then run again to go on from the remote's"
            ),
            (Some(tip), _) | (_, Some(tip)) => match fresh.clone().filter(|_| is_idle(&tip)) {
                Some(base) => Start::Follow { base, tip },
                None => Start::Continue(tip),
            },
            (None, None) => {
                Start::Anew(self.remote.iter().chain(&self.local).find_map(|tip| self.merged_into(git, tip)).or(fresh))
            }
        })
    }
}

impl Start {
    pub fn commit(&self) -> Option<String> {
        match self {
            Start::Continue(commit) | Start::Follow { base: commit, .. } => Some(commit.clone()),
            Start::Anew(base) => base.clone(),
        }
    }
}

/// A squash or a rebase leaves no trace in the history, but it brings the goal's journal to the base.
fn is_merged(git: &Git, tip: &str, base: &str, folder: &Path) -> bool {
    if git.is_ancestor(tip, base) {
        return true;
    }
    let last_activity = |commit| journal_at(git, commit, folder)?.state.last_activity;
    let Some(ours) = last_activity(tip) else { return false };
    let path = folder.join("journal.jsonl").to_string_lossy().into_owned();
    let latest =
        |arguments: &[&str]| git.text(&[&["log", "-1", "--no-show-signature"], arguments].concat()).unwrap_or_default();
    let has_journal = match last_activity(base) {
        Some(theirs) => theirs >= ours,
        // The goal's folder may have been deleted since.
        None => !latest(&["--format=%H", &format!("--find-object={tip}:{path}"), base, "--", &path]).is_empty(),
    };
    // Commits on top of the journal's count as merged only if they were there before the merge.
    let has_later_work = || {
        let saved = latest(&["--format=%H", tip, "--", &path]);
        let time = |arguments: &[&str]| latest(&[&["--format=%ct"], arguments].concat()).parse::<i64>().ok();
        saved != tip && (git.is_ancestor(&saved, base) || time(&[tip]) > time(&[base, "--", &path]))
    };
    has_journal && !has_later_work()
}
