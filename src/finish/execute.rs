//! Runs the judge's proofs in the clean checkout.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::Input;
use super::judge::{Lab, Runs, Scripts};
use crate::proof::{CleanCheckout, Proof, ProofResult, Prover};
use crate::workspace::{Id, is_virtualenv};

pub struct InCheckout<'a> {
    input: &'a Input<'a>,
    /// The tree that ships.
    tree: Id,
    checkout: CleanCheckout<'a>,
    /// Those of the last run.
    scripts: Option<Scripts>,
    has_run_shipped: bool,
}

impl<'a> InCheckout<'a> {
    pub fn new(input: &'a Input<'a>, tree: Id) -> Result<Self> {
        let checkout = CleanCheckout::new(input.workspace, input.prover, input.supplies.clone())?;
        Ok(InCheckout { input, tree, checkout, scripts: None, has_run_shipped: false })
    }

    pub fn lent(&self) -> Vec<PathBuf> {
        self.checkout.lent().to_vec()
    }

    /// A proof that was red at the rehearsal may show only now that it needs an ignored file.
    fn lend_to_those_that_fail(&mut self, proofs: &[&Proof], results: &mut [Arc<ProofResult>]) -> Result<()> {
        let input = self.input;
        let store = &input.workspace.store;
        let passes_in_work_tree = |proof: &Proof| {
            let mut own = input.demands.iter().filter(|demand| demand.proof.label.id == proof.label.id);
            // A noisy number could pass with any loan, by chance.
            own.any(|demand| demand.passes_in_work_tree && !demand.number.is_noisy)
        };
        for (proof, result) in proofs.iter().zip(results) {
            if result.passed || !passes_in_work_tree(proof) {
                continue;
            }
            // What the change itself has begun to use would be missing wherever it is merged.
            let files = super::Files::of_snapshot(store, input.baseline)?;
            let changes = super::Changed::between(store, &files, input.baseline, self.tree)?;
            // Nor may the user's virtualenv make up for what the change has done to `setup`'s input.
            let is_code = |change: &super::Changed| {
                crate::ecosystem::of(&change.path).is_some() && !change.path.ends_with("setup.py")
            };
            let may_lend = |path: &Path| {
                if is_virtualenv(&input.workspace.project.root.join(path)) {
                    return changes.iter().all(is_code);
                }
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                changes.iter().all(|change| change.before().contains(&*stem) || !change.after().contains(&*stem))
            };
            if let Some(helped) = self.checkout.lend_for(self.tree, proof, result, &|it| it.passed, &may_lend)? {
                *result = helped;
            }
        }
        Ok(())
    }
}

impl Lab for InCheckout<'_> {
    fn run(&mut self, tree: Id, scripts: Scripts, proofs: &[&Proof]) -> Result<Runs> {
        let earlier = self.scripts.replace(scripts);
        if earlier.is_some_and(|earlier| earlier != scripts) {
            self.checkout.clear();
        }
        let mut results = self.checkout.prove(tree, proofs)?;
        let left = self.checkout.left_of(tree)?;
        let remark = self.checkout.remark();
        if tree == self.tree && !std::mem::replace(&mut self.has_run_shipped, true) {
            self.lend_to_those_that_fail(proofs, &mut results)?;
        }
        Ok(Runs { results, left, remark })
    }

    fn holdout(&mut self) -> Result<bool> {
        let input = self.input;
        // Logs and progress lines are within an agent's reach.
        let discreet = Prover { logs: None, announce: &|_| {}, ..input.prover };
        let results = self.checkout.prove_with(discreet, self.tree, &input.holdout.iter().collect::<Vec<_>>())?;
        Ok(results.iter().all(|result| result.passed))
    }
}
