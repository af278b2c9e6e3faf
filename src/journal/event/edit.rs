//! What is stored about a change to the tree.

use serde::{Deserialize, Serialize};

use super::delivery::RequestReply;
use crate::contract::Phase;
use crate::ids::ProofId;
use crate::journal::Ending;
use crate::workspace::ObjectId;

/// A change to the tree, after whatever was off limits has been reverted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edit {
    pub before: ObjectId,
    pub after: ObjectId,
    /// How many files changed.
    pub files: usize,
    /// The first few of the changed files.
    pub paths: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reverted: Vec<Reverted>,
    /// Only ignored files changed, such as dependencies. The tree's id is the same, but its results are out of date.
    #[serde(rename = "installed", default, skip_serializing_if = "std::ops::Not::not")]
    pub changed_only_ignored: bool,
}

/// A file whose change was undone because it is off limits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reverted {
    pub path: String,
    pub why: String,
}

/// Why work on a metric was rolled back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RollbackReason {
    Worse,
    WithinNoise,
    /// The budget ran out before the work had beaten the best number.
    OutOfBudget,
    /// The session ended before the work had beaten the best number. The next session puts the work back.
    SetAside,
}

/// The earlier state that an `undo` or a `rewind` returns to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restore {
    /// Names that state, as in "before iteration 3".
    pub label: String,
    pub edit: Edit,
    pub phases: Vec<Phase>,
    /// The proofs that had been green by then.
    pub green: Vec<ProofId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items_done: Vec<String>,
    /// The requests that had been done by then. Older journals lack this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replies: Option<Vec<RequestReply>>,
    pub ending: Option<Ending>,
}
