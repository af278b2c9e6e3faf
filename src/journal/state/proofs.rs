//! What the proofs have shown, and on which tree.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use crate::ids::ProofId;
use crate::journal::Proved;
use crate::proof::ProofResult;
use crate::workspace::ObjectId;

pub type ResultsByProof = BTreeMap<ProofId, Arc<ProofResult>>;

#[derive(Clone, Debug, Default)]
pub struct ProofLog {
    /// The baseline run is done, and is still valid.
    pub has_baseline_run: bool,
    /// The rehearsal is done, and is still valid.
    pub is_rehearsed: bool,
    /// The proofs that failed before any work.
    pub(in crate::journal) began_red: BTreeSet<ProofId>,
    /// The proofs that have been green, and so may not end red.
    pub must_stay_green: BTreeSet<ProofId>,
    /// The files that the proofs have written, relative to the root. An untracked one is their output, and not work.
    pub rewritten: BTreeSet<PathBuf>,
    pub flaky: BTreeSet<ProofId>,
    /// Each proof's last result in the work tree. It may be about an earlier tree.
    pub latest: ResultsByProof,
    /// The trees that each check's fixer has left since the last iteration.
    pub trees_after_fixer: BTreeMap<ProofId, Vec<ObjectId>>,
    /// The iteration that got furthest.
    pub best_iteration: Option<BestIteration>,
    /// The user has resumed the run, and may have fixed a red proof without changing the tree.
    pub(in crate::journal) may_be_fixed_by_user: bool,
    by_tree: HashMap<ObjectId, ResultsByProof>,
}

#[derive(Clone, Copy, Debug)]
pub struct BestIteration {
    pub iteration: u32,
    pub passing_proofs: usize,
    pub passing_tests: u32,
}

impl BestIteration {
    /// Proofs count first, and tests break a tie.
    pub(in crate::journal) fn beats(&self, other: &BestIteration) -> bool {
        (self.passing_proofs, self.passing_tests) > (other.passing_proofs, other.passing_tests)
    }
}

impl ProofLog {
    pub fn result(&self, tree: ObjectId, proof: &ProofId) -> Option<&Arc<ProofResult>> {
        self.by_tree.get(&tree)?.get(proof)
    }

    pub fn results_on(&self, tree: ObjectId) -> ResultsByProof {
        self.by_tree.get(&tree).cloned().unwrap_or_default()
    }

    pub(in crate::journal) fn add(&mut self, proved: &Proved) {
        let results = proved.results.iter().map(|result| (result.id.clone(), result.clone()));
        self.by_tree.entry(proved.tree).or_default().extend(results);
        if let Some(tree_after) = proved.tree_after {
            // The files that proofs leave behind are no reason to run them again.
            self.by_tree.insert(tree_after, self.results_on(proved.tree));
        }
        if proved.is_baseline_run {
            self.has_baseline_run = true;
            self.is_rehearsed = false;
        }
        self.rewritten.extend(proved.rewritten.iter().map(PathBuf::from));
    }

    pub(in crate::journal) fn replace_result(&mut self, tree: ObjectId, result: ProofResult) {
        let result = Arc::new(result);
        self.by_tree.entry(tree).or_default().insert(result.id.clone(), result.clone());
        self.latest.insert(result.id.clone(), result);
    }

    pub(in crate::journal) fn record_baseline_results(&mut self, proved: &Proved) {
        for result in &proved.results {
            if result.passed {
                self.began_red.remove(&result.id);
            } else {
                self.began_red.insert(result.id.clone());
            }
        }
    }

    /// From now on, every proof that passes on `tree` must stay green.
    pub(in crate::journal) fn require_green(&mut self, tree: ObjectId) {
        for (id, result) in self.results_on(tree) {
            if result.passed {
                self.must_stay_green.insert(id);
            }
        }
    }

    pub(in crate::journal) fn forget_result(&mut self, tree: ObjectId, proof: &ProofId) {
        if let Some(results) = self.by_tree.get_mut(&tree) {
            results.remove(proof);
        }
    }

    pub(in crate::journal) fn forget(&mut self, tree: ObjectId) {
        self.by_tree.remove(&tree);
    }

    pub(in crate::journal) fn forget_red(&mut self, tree: ObjectId) {
        self.by_tree.entry(tree).or_default().retain(|_, result| result.passed);
        self.may_be_fixed_by_user = false;
    }

    pub(in crate::journal) fn forget_all(&mut self) {
        self.by_tree.clear();
        self.has_baseline_run = false;
    }
}
