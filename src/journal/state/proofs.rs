//! What the proofs have shown, and on which tree.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use crate::ids::ProofId;
use crate::journal::Proved;
use crate::proof::ProofResult;
use crate::workspace::Id;

pub type ResultsByProof = BTreeMap<ProofId, Arc<ProofResult>>;

#[derive(Clone, Debug, Default)]
pub struct ProofLog {
    /// The baseline run is done, and is still valid.
    pub surveyed: bool,
    /// The rehearsal is done, and is still valid.
    pub rehearsed: bool,
    /// The proofs that failed before any work.
    pub(in crate::journal) began_red: BTreeSet<ProofId>,
    /// The proofs that have been green, and so may not end red.
    pub green: BTreeSet<ProofId>,
    /// The files that the proofs have written, relative to the root. An untracked one is their output, and not work.
    pub rewritten: BTreeSet<PathBuf>,
    pub flaky: BTreeSet<ProofId>,
    /// Each proof's last result in the work tree. It may be about an earlier tree.
    pub latest: ResultsByProof,
    /// The trees that each check's fixer has left since the last iteration.
    pub fixes: BTreeMap<ProofId, Vec<Id>>,
    /// The iteration that got furthest, with its numbers of passing proofs and passing tests.
    pub best: Option<(u32, (usize, u32))>,
    /// The user has resumed the run, and may have fixed a red proof without changing the tree.
    pub(in crate::journal) may_be_fixed_by_user: bool,
    by_tree: HashMap<Id, ResultsByProof>,
}

impl ProofLog {
    pub fn result(&self, tree: Id, proof: &ProofId) -> Option<&Arc<ProofResult>> {
        self.by_tree.get(&tree)?.get(proof)
    }

    pub fn results_on(&self, tree: Id) -> ResultsByProof {
        self.by_tree.get(&tree).cloned().unwrap_or_default()
    }

    pub(in crate::journal) fn add(&mut self, proved: &Proved) {
        let results = proved.results.iter().map(|result| (result.id.clone(), result.clone()));
        self.by_tree.entry(proved.tree).or_default().extend(results);
        if let Some(tree_after) = proved.settled {
            // The files that proofs leave behind are no reason to run them again.
            self.by_tree.insert(tree_after, self.results_on(proved.tree));
        }
        if proved.survey {
            self.surveyed = true;
            self.rehearsed = false;
        }
        self.rewritten.extend(proved.rewritten.iter().map(PathBuf::from));
    }

    pub(in crate::journal) fn replace_result(&mut self, tree: Id, result: ProofResult) {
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
    pub(in crate::journal) fn require_green(&mut self, tree: Id) {
        for (id, result) in self.results_on(tree) {
            if result.passed {
                self.green.insert(id);
            }
        }
    }

    pub(in crate::journal) fn forget_result(&mut self, tree: Id, proof: &ProofId) {
        if let Some(results) = self.by_tree.get_mut(&tree) {
            results.remove(proof);
        }
    }

    pub(in crate::journal) fn forget(&mut self, tree: Id) {
        self.by_tree.remove(&tree);
    }

    pub(in crate::journal) fn forget_red(&mut self, tree: Id) {
        self.by_tree.entry(tree).or_default().retain(|_, result| result.passed);
        self.may_be_fixed_by_user = false;
    }

    pub(in crate::journal) fn forget_all(&mut self) {
        self.by_tree.clear();
        self.surveyed = false;
    }
}
