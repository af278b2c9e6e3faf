//! How much of a run's work has been committed and pushed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::ids::CommitId;
use crate::journal::{Event, TurnOutcome, UncommittedFile, WorkStatus};
use crate::workspace::ObjectId;

#[derive(Clone, Debug, Default)]
pub struct Delivery {
    /// The tree of the run's last commit.
    pub committed_tree: Option<ObjectId>,
    pub(in crate::journal) last_commit: Option<CommitId>,
    /// The changed files that the last commit could not include.
    pub left_out: Vec<UncommittedFile>,
    /// There is finished work that has not been committed.
    pub commit_due: bool,
    /// What git or a hook printed when it rejected the last commit.
    pub commit_refusal: Option<String>,
    pub branch: Option<String>,
    /// The option, such as `--pr`, that a later command needs in order to continue on the branch.
    pub branch_flag: Option<String>,
    pub pull_request: Option<String>,
    /// Why the last session's work could not be committed, pushed or put in a pull request.
    pub failure: Option<String>,
    /// A git bundle with the commits that were not delivered.
    pub bundle: Option<PathBuf>,
    /// The files that have conflicted with the base branch.
    pub conflicts: BTreeSet<String>,
}

impl Delivery {
    pub(in crate::journal) fn apply(&mut self, event: &Event) {
        match event {
            Event::BaselineTaken { .. } => self.committed_tree = None,
            Event::UserEditsAdopted { committed, .. } => self.committed_tree = *committed,
            Event::MovedToClone { tree, .. } => self.committed_tree = Some(*tree),
            // The files that the baseline run leaves behind are not the run's work.
            Event::Proved(proved) if proved.is_baseline_run && self.committed_tree == Some(proved.tree) => {
                self.committed_tree = proved.tree_after.or(self.committed_tree);
            }
            Event::SessionStarted { .. } => self.failure = None,
            // A batch of items is not committed until one of them passes.
            Event::TurnEnded(turn)
                if let TurnOutcome::Work(work) = &turn.outcome
                    && work.items.is_empty() =>
            {
                self.commit_due = work.status == WorkStatus::Done;
            }
            Event::FixerRan { edit, .. } | Event::PhaseMerged { edit, .. } => self.commit_due |= edit.files > 0,
            Event::CommitDeferred => self.commit_due = false,
            Event::StepsProved { .. } => self.commit_due = true,
            Event::PhaseReopened { .. } | Event::Resumed { .. } => self.commit_refusal = None,
            Event::CycleEnded { .. } => {
                self.commit_due = false;
                self.commit_refusal = None;
            }
            Event::Committed { tree, commit, left_out } => {
                self.committed_tree = Some(*tree);
                self.commit_due = false;
                if commit.is_some() {
                    self.last_commit.clone_from(commit);
                }
                self.left_out.clone_from(left_out);
            }
            Event::CommitRefused { output } => {
                self.commit_due = false;
                self.commit_refusal = Some(output.clone());
            }
            Event::Branched { branch, flag } => {
                self.branch = Some(branch.clone());
                self.branch_flag = Some(flag.clone());
                self.failure = None;
            }
            Event::DeliveryFailed { reason, bundle } => {
                self.failure = Some(reason.clone());
                self.bundle.clone_from(bundle);
            }
            Event::Published { branch, pull_request } => {
                self.branch = Some(branch.clone());
                if pull_request.is_some() {
                    self.pull_request.clone_from(pull_request);
                }
            }
            _ => {}
        }
        if self.failure.is_none() {
            self.bundle = None;
        }
    }

    /// The files that were left out of the run's commits, each with its reason.
    pub fn describe_uncommitted(&self) -> Option<String> {
        if self.left_out.is_empty() { None } else { Some(UncommittedFile::describe_all(&self.left_out)) }
    }
}
