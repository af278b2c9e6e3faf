//! What is stored about the start and the end of a session.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::Budget;
use crate::ids::CommitId;

/// What a session was started to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Run,
    Plan,
    Infinite,
    /// Prove a COMPLETE goal again.
    Recheck,
    /// Prove a FAILED or BLOCKED goal whose tree the user has changed, and start no work.
    #[serde(rename = "probation")]
    ReproveOnly,
}

/// The limits and permissions of a run. Command-line flags are kept here, so that a later plain `run` obeys them too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSettings {
    /// The budget from the command line.
    #[serde(rename = "flags")]
    pub flag_budget: Budget,
    /// The budget from the contract, or else from the config.
    #[serde(rename = "written")]
    pub written_budget: Budget,
    pub may_edit: Vec<String>,
    pub holdout: Option<PathBuf>,
    /// Whether the run has a holdout. Agents can read an exported journal, so it has this and not the path.
    pub has_holdout: bool,
    pub require_approval: bool,
    pub require_new_tests: bool,
    /// An earlier run completed the same contract, so its new tests are already written.
    pub was_complete: bool,
    /// Whether the latest session made commits. Unlike the flags above, it does not carry over to the next session.
    #[serde(rename = "commits")]
    pub makes_commits: bool,
    pub is_in_batch: bool,
    /// A description of the latest session's sandbox.
    pub sandbox: String,
}

impl RunSettings {
    /// The budget that applies.
    pub fn budget(&self) -> Budget {
        self.flag_budget.or(self.written_budget).or(Budget::DEFAULT)
    }
}

/// The project as a session left it. The next session compares with this to find what the user has changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionEnd {
    /// The commit that was checked out.
    pub commit: Option<CommitId>,
    /// A digest of the dependency folders' time stamps.
    pub dependencies: String,
    /// The files that had uncommitted edits before the run, and have lost them.
    pub discarded: Vec<String>,
    /// Sentences that say which of the user's refs, settings and ignored files were restored, and which were lost.
    #[serde(rename = "put_back", skip_serializing_if = "Vec::is_empty")]
    pub restore_notes: Vec<String>,
}
