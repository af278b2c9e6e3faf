//! What of a run has been committed and published.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::ids::CommitId;
use crate::journal::{Event, LeftOut, Outcome, WorkStatus};
use crate::workspace::Id;

#[derive(Clone, Debug, Default)]
pub struct Delivery {
    /// The tree that the last commit of the run recorded.
    pub committed: Option<Id>,
    pub last_commit: Option<CommitId>,
    pub left_out: Vec<LeftOut>,
    pub commit_due: bool,
    pub commit_refusal: Option<String>,
    pub branch: Option<String>,
    /// What a later command needs in order to go on with the branch.
    pub branch_flag: Option<String>,
    pub pull_request: Option<String>,
    /// Why the last session's work did not get to where it was meant to go.
    pub undelivered: Option<String>,
    /// Holds the commits that were not delivered.
    pub bundle: Option<PathBuf>,
    /// The files that have conflicted with the base.
    pub conflicts: BTreeSet<String>,
}

impl Delivery {
    pub(in crate::journal) fn apply(&mut self, event: &Event) {
        match event {
            Event::Baseline { .. } => self.committed = None,
            Event::Adopted { committed, .. } => self.committed = *committed,
            Event::Moved { tree, .. } => self.committed = Some(*tree),
            // What the first proofs leave behind is not the run's work.
            Event::Proved(proved) if proved.survey && self.committed == Some(proved.tree) => {
                self.committed = proved.settled.or(self.committed);
            }
            Event::SessionStarted { .. } => self.undelivered = None,
            Event::TurnEnded(turn) if let Outcome::Work(work) = &turn.outcome => {
                // A batch is committed once one of its items passes.
                self.commit_due = if work.items.is_empty() { work.status == WorkStatus::Done } else { self.commit_due };
            }
            Event::Fixed { edit, .. } | Event::Merged { edit, .. } => self.commit_due |= edit.files > 0,
            Event::CommitDeferred => self.commit_due = false,
            Event::StepsProved { .. } => self.commit_due = true,
            Event::Reopened { .. } | Event::Resumed { .. } => self.commit_refusal = None,
            Event::CycleEnded { .. } => (self.commit_due, self.commit_refusal) = (false, None),
            Event::Committed { tree, commit, left_out } => {
                self.committed = Some(*tree);
                self.commit_due = false;
                self.last_commit = commit.clone().or(self.last_commit.take());
                self.left_out.clone_from(left_out);
            }
            Event::CommitRefused { output } => (self.commit_refusal, self.commit_due) = (Some(output.clone()), false),
            Event::Branched { branch, flag } => {
                self.branch = Some(branch.clone());
                self.branch_flag = Some(flag.clone());
                self.undelivered = None;
            }
            Event::Undelivered { reason, bundle } => {
                self.undelivered = Some(reason.clone());
                self.bundle.clone_from(bundle);
            }
            Event::Published { branch, pull_request } => {
                self.branch = Some(branch.clone());
                self.pull_request = pull_request.clone().or(self.pull_request.take());
            }
            _ => {}
        }
        if self.undelivered.is_none() {
            self.bundle = None;
        }
    }

    /// The files that were left out of the run's commits, each with its reason.
    pub fn uncommitted(&self) -> Option<String> {
        (!self.left_out.is_empty()).then(|| LeftOut::listed(&self.left_out))
    }
}
