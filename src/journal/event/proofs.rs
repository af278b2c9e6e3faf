//! What is stored about a run of proofs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ids::ProofId;
use crate::proof::{ItemResults, ProofResult};
use crate::workspace::ObjectId;

/// The results of some proofs on one tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proved {
    pub tree: ObjectId,
    /// The tree after the proofs ran, if they changed it.
    #[serde(rename = "settled", default, skip_serializing_if = "Option::is_none")]
    pub tree_after: Option<ObjectId>,
    /// The phase whose copy of the tree was proved, or `None` for the work tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<u32>,
    /// Every proof was run, to learn which are green before any work.
    #[serde(rename = "survey", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_baseline_run: bool,
    /// The first few files that the proofs rewrote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewritten: Vec<String>,
    pub ms: u64,
    pub results: Vec<Arc<ProofResult>>,
    /// The results of the work list's items, if any were proved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<Arc<ItemResults>>,
}

/// A metric's number before any work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MetricBaseline {
    pub proof: ProofId,
    /// The tree that was measured, or `None` if its snapshot is no longer available.
    pub tree: Option<ObjectId>,
    /// The mean of the runs, or `None` if one of them gave no number.
    pub value: Option<f64>,
    /// The runs gave different numbers.
    pub is_noisy: bool,
    /// The number already meets the bound.
    pub is_met: bool,
    /// The command's non-zero exit code at the baseline. A later run with the same code still gives a usable number.
    pub tolerated_exit: Option<i32>,
}
