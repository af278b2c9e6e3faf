//! What a caller gives the finish line.

use std::sync::Arc;

use crate::config::Globs;
use crate::proof::{CheckoutInputs, Proof, ProofResult, Prover};
use crate::workspace::{ObjectId, Workspace};

pub struct Input<'a> {
    pub workspace: &'a Workspace,
    pub prover: Prover<'a>,
    /// The snapshot from before the work.
    pub baseline: ObjectId,
    /// The snapshot to judge.
    pub tree: ObjectId,
    pub requirements: Vec<ProofRequirement<'a>>,
    /// Checks that must pass, and that no agent may see.
    pub holdout: &'a [Proof],
    pub checkout_inputs: CheckoutInputs<'a>,
    /// At least one proof must run a new test that fails on the old code.
    pub needs_new_tests: bool,
    /// No more work follows. Otherwise the only question is whether the tree is fit to keep.
    pub is_final: bool,
    /// The held files whose changes the user has approved in advance.
    pub may_edit: &'a Globs,
    /// Says whether a file may not differ from the baseline at all. Its path is relative to the project.
    pub is_off_limits: &'a dyn Fn(&str) -> bool,
    /// A merge has written conflict markers into the tree during the run.
    pub had_conflict: bool,
}

/// What the finish line requires of one proof, and what the caller already knows about that proof.
#[derive(Clone)]
pub struct ProofRequirement<'a> {
    pub proof: &'a Proof,
    pub strictness: Strictness,
    /// The proof's result at the baseline, in the work tree.
    pub baseline_result: Option<Arc<ProofResult>>,
    pub passes_in_work_tree: bool,
    pub has_been_flaky: bool,
    /// The proof must run a new test that fails on the old code.
    pub needs_new_tests: bool,
    pub metric_history: MetricHistory,
}

/// How well a proof must do. In every case, the tests that passed at the baseline must still pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    MustPass,
    /// The proof may keep failing, but it must be able to run.
    MustRun,
    /// The proof may keep failing, even if it can't run.
    NoWorse,
}

/// What earlier measurements have shown about a proof's metric.
#[derive(Clone, Copy, Default)]
pub struct MetricHistory {
    /// The tree on which to measure the baseline of a relative bound again. Without it, the recorded value is used.
    pub baseline_tree: Option<ObjectId>,
    /// A non-zero exit code with which the value still counts, as for a linter that prints its number of errors.
    pub tolerated_exit: Option<i32>,
    /// The value has varied between runs on one tree.
    pub is_noisy: bool,
    /// The value that was measured in the work tree.
    pub in_work_tree: Option<f64>,
    /// The tree to beat, and its value if that is known.
    pub best: Option<BestTree>,
}

/// The tree with the best number so far, and that number.
#[derive(Clone, Copy)]
pub struct BestTree {
    pub tree: ObjectId,
    pub value: Option<f64>,
}
