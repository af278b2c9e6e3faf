//! The interface through which the finish line runs proofs.

use std::sync::Arc;

use anyhow::Result;

use crate::proof::{Proof, ProofResult};
use crate::workspace::ObjectId;

/// Runs proofs on a tree in a clean checkout.
pub trait ProofRunner {
    fn run(&mut self, tree: ObjectId, scripts: Scripts, proofs: &[&Proof]) -> Result<ProofRuns>;

    /// Runs the holdout on the tree that ships.
    fn holdout_passes(&mut self) -> Result<bool>;
}

/// Which version of the scripts and settings a tree has. The checkout is cleared whenever this changes, so that
/// nothing which the changed scripts left behind can help the original ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Scripts {
    Shipped,
    Original,
}

/// The outcome of running some proofs on one tree.
pub struct ProofRuns {
    pub results: Vec<Arc<ProofResult>>,
    /// The tree as the proofs left it.
    pub tree_after: ObjectId,
    /// Text to append to a failure, which says why a proof may fail in this checkout and pass in the work tree.
    pub checkout_remark: String,
}
