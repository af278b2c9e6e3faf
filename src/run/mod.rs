//! The loop. `next` says what to do, `driver` does it, and everything that happens is journalled.

mod admit;
mod adopt;
mod agents;
mod allowance;
mod branch_files;
mod commit;
mod commit_message;
mod conversations;
pub mod deliver;
mod driver;
mod finish;
mod goal_store;
mod guard;
mod inbox;
mod inherit;
mod lanes;
mod metrics;
mod next;
mod planning;
mod prompt;
mod prove;
mod read_only;
mod recover;
mod rehearse;
mod reply;
mod review;
pub mod rewind;
mod rounds;
mod session;
mod snapshots;
mod task;
mod turn;
pub mod views;
mod work;
mod work_list;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use allowance::{Halt, stopped};
pub use goal_store::GoalStore;
pub use inbox::Inbox;
pub use recover::WorkTreeLock;
pub use rewind::Target;
pub use session::{assemble, check_cost_budget, configured_secrets, holdout_proofs, host_for, run};

use crate::config::Budget;
use crate::delivery::{Anchor, Branch, Level};
use crate::journal::Mode;

/// What one invocation of `run`, `resume` or `plan` was asked to do.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub purpose: Purpose,
    pub until_complete: bool,
    /// Set by `resume`, with its answer if one was given.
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
    /// Present if steps are to be committed.
    pub anchor: Option<Anchor>,
    /// Present if they go to the goal's own branch.
    pub branch: Option<Arc<Branch>>,
}

impl Options {
    /// Whether the goal's branch holds work that is not the project's own yet, even if the goal is COMPLETE.
    fn is_unmerged(&self) -> bool {
        self.branch.as_ref().is_some_and(|branch| branch.has_work())
    }

    /// Where the commits are that will be pushed.
    fn pushed_anchor(&self) -> Option<&Anchor> {
        self.branch.as_ref().filter(|branch| branch.level() >= Level::Push).map(|branch| &branch.anchor)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Finish,
    Plan {
        redo: bool,
    },
    Improve {
        max_cycles: Option<u32>,
    },
}

impl Purpose {
    fn mode(self) -> Mode {
        match self {
            Purpose::Finish => Mode::Run,
            Purpose::Plan { .. } => Mode::Plan,
            Purpose::Improve { .. } => Mode::Infinite,
        }
    }
}
