//! What one invocation of `run`, `resume` or `plan` was asked to do.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Budget;
use crate::delivery::{CommitTarget, DeliveryLevel, GoalBranch};
use crate::journal::Mode;

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub purpose: RunPurpose,
    pub until_complete: bool,
    /// `Some` if the command is `resume`. The inner value is its `--answer`.
    pub resume: Option<Option<String>>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub budget: Budget,
    pub max_steps: Option<u32>,
    pub deadline: Option<Duration>,
    pub require_approval: bool,
    pub require_new_tests: bool,
    pub may_edit: Vec<String>,
    pub holdout: Option<PathBuf>,
    pub jobs: usize,
    /// Where commits go. Without it, nothing is committed.
    pub commit_target: Option<CommitTarget>,
    /// The goal's own branch, if the commits go to one.
    pub branch: Option<Arc<GoalBranch>>,
}

impl RunOptions {
    /// Whether the goal's branch holds work that its base lacks. That can be so even if the goal is COMPLETE.
    pub(super) fn has_unmerged_work(&self) -> bool {
        self.branch.as_ref().is_some_and(|branch| branch.has_work())
    }

    /// Where commits go, if they will be pushed.
    pub(super) fn pushed_target(&self) -> Option<&CommitTarget> {
        self.branch.as_ref().filter(|branch| branch.level() >= DeliveryLevel::Push).map(|branch| &branch.commit_target)
    }

    /// Whether the command is `plan --redo`.
    pub(super) fn is_replan(&self) -> bool {
        self.purpose == RunPurpose::Plan { redo: true }
    }

    pub(super) fn is_infinite(&self) -> bool {
        matches!(self.purpose, RunPurpose::Infinite { .. })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RunPurpose {
    /// `run` or `resume`: work until the goal is COMPLETE.
    #[default]
    Complete,
    /// `plan`: stop before any work.
    Plan { redo: bool },
    /// `run --infinite`: improve the project in cycles.
    Infinite { max_cycles: Option<u32> },
}

impl RunPurpose {
    pub(super) fn mode(self) -> Mode {
        match self {
            RunPurpose::Complete => Mode::Run,
            RunPurpose::Plan { .. } => Mode::Plan,
            RunPurpose::Infinite { .. } => Mode::Infinite,
        }
    }
}
