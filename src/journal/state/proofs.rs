//! What the proofs have shown, and on which tree.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use crate::ids::ProofId;
use crate::journal::Proved;
use crate::proof::ProofResult;
use crate::workspace::Id;

pub type Results = BTreeMap<ProofId, Arc<ProofResult>>;

#[derive(Clone, Debug, Default)]
pub struct ProofLog {
    pub surveyed: bool,
    pub rehearsed: bool,
    /// The proofs that failed before any work.
    pub began_red: BTreeSet<ProofId>,
    /// The proofs that have been green and so may not end red.
    pub green: BTreeSet<ProofId>,
    /// Files that the proofs have written, from the root. One that git doesn't track is their output, and not work.
    pub rewritten: BTreeSet<PathBuf>,
    pub flaky: BTreeSet<ProofId>,
    /// Each proof's last result in the work tree, which may be of an earlier tree.
    pub latest: Results,
    /// The trees on which each fixer has run since the last iteration.
    pub fixes: BTreeMap<ProofId, Vec<Id>>,
    /// The iteration that got furthest, with its passing proofs and tests.
    pub best: Option<(u32, (usize, u32))>,
    /// A person has stepped in, so what was red may pass now on the same tree.
    pub may_have_healed: bool,
    results: HashMap<Id, Results>,
}

impl ProofLog {
    pub fn result(&self, tree: Id, proof: &ProofId) -> Option<&Arc<ProofResult>> {
        self.results.get(&tree)?.get(proof)
    }

    pub fn results_on(&self, tree: Id) -> Results {
        self.results.get(&tree).cloned().unwrap_or_default()
    }

    pub(in crate::journal) fn add(&mut self, proved: &Proved) {
        let results = proved.results.iter().map(|result| (result.id.clone(), result.clone()));
        self.results.entry(proved.tree).or_default().extend(results);
        if let Some(settled) = proved.settled {
            // What proofs leave behind is no reason to run them again.
            self.results.insert(settled, self.results_on(proved.tree));
        }
        if proved.survey {
            self.surveyed = true;
            self.rehearsed = false;
        }
        self.rewritten.extend(proved.rewritten.iter().map(PathBuf::from));
    }

    /// Replaces a result, or forgets it.
    pub(in crate::journal) fn set(&mut self, tree: Id, proof: &ProofId, result: Option<ProofResult>) {
        let results = self.results.entry(tree).or_default();
        match result.map(Arc::new) {
            Some(result) => {
                results.insert(proof.clone(), result.clone());
                self.latest.insert(proof.clone(), result);
            }
            None => drop(results.remove(proof)),
        }
    }

    pub(in crate::journal) fn note_baseline(&mut self, proved: &Proved) {
        for result in &proved.results {
            if result.passed {
                self.began_red.remove(&result.id);
            } else {
                self.began_red.insert(result.id.clone());
            }
        }
    }

    pub(in crate::journal) fn keep_green(&mut self, tree: Id) {
        let passing = self.results_on(tree).into_iter().filter(|(_, result)| result.passed);
        self.green.extend(passing.map(|(id, _)| id));
    }

    pub(in crate::journal) fn forget(&mut self, tree: Id) {
        self.results.remove(&tree);
    }

    pub(in crate::journal) fn forget_red(&mut self, tree: Id) {
        self.results.entry(tree).or_default().retain(|_, result| result.passed);
        self.may_have_healed = false;
    }

    pub(in crate::journal) fn forget_all(&mut self) {
        self.results.clear();
        self.surveyed = false;
    }
}
