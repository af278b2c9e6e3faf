//! Runs the finish line's proofs in the clean checkout.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::files::{FileChange, Files};
use super::input::Input;
use super::runner::{ProofRunner, ProofRuns, Scripts};
use crate::ecosystem;
use crate::proof::{CleanCheckout, Proof, ProofResult, Prover};
use crate::workspace::{ObjectId, is_virtualenv};

pub struct CheckoutRunner<'a> {
    input: &'a Input<'a>,
    shipped_tree: ObjectId,
    checkout: CleanCheckout<'a>,
    previous_scripts: Option<Scripts>,
    has_run_shipped_tree: bool,
}

impl<'a> CheckoutRunner<'a> {
    pub fn new(input: &'a Input<'a>, shipped_tree: ObjectId) -> Result<Self> {
        let checkout = CleanCheckout::new(input.workspace, input.prover, input.checkout_inputs.clone())?;
        Ok(CheckoutRunner { input, shipped_tree, checkout, previous_scripts: None, has_run_shipped_tree: false })
    }

    /// The ignored files that have been copied into the checkout.
    pub fn copied_files(&self) -> Vec<PathBuf> {
        self.checkout.copied().to_vec()
    }

    /// Tries each proof that fails only in the checkout again with ignored files, and keeps the result if they help.
    /// The rehearsal can't discover this need for a proof that failed at the baseline anyway.
    fn retry_with_ignored_files(&mut self, proofs: &[&Proof], results: &mut [Arc<ProofResult>]) -> Result<()> {
        let input = self.input;
        let store = &input.workspace.store;
        for (proof, result) in proofs.iter().zip(results) {
            if result.passed || !self.passes_reliably_in_work_tree(proof) {
                continue;
            }
            let files = Files::of_snapshot(store, input.baseline)?;
            let changes = FileChange::between(store, &files, input.baseline, self.shipped_tree)?;
            let is_copyable = |path: &Path| is_copyable(&input.workspace.project.root, path, &changes);
            let passes = |retry: &ProofResult| retry.passed;
            if let Some(retry) =
                self.checkout.copy_missing_files(self.shipped_tree, proof, result, &passes, &is_copyable)?
            {
                *result = retry;
            }
            files.ensure_reads_succeeded()?;
        }
        Ok(())
    }

    /// A noisy metric is not reliable: it could pass by chance with any file copied in.
    fn passes_reliably_in_work_tree(&self, proof: &Proof) -> bool {
        self.input.requirements.iter().any(|requirement| {
            requirement.proof.info.id == proof.info.id
                && requirement.passes_in_work_tree
                && !requirement.metric_history.is_noisy
        })
    }
}

/// Whether an ignored file can be copied into the checkout without hiding a fault of the change.
fn is_copyable(root: &Path, path: &Path, changes: &[FileChange]) -> bool {
    if is_virtualenv(&root.join(path)) {
        // The user's virtualenv would hide a change that breaks `setup`, such as a removed dependency.
        return changes.iter().all(|change| ecosystem::is_code(&change.path) && !change.path.ends_with("setup.py"));
    }
    // A file that the change has begun to use would be missing wherever the change is merged.
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    !changes.iter().any(|change| !change.before().contains(&*stem) && change.after().contains(&*stem))
}

impl ProofRunner for CheckoutRunner<'_> {
    fn run(&mut self, tree: ObjectId, scripts: Scripts, proofs: &[&Proof]) -> Result<ProofRuns> {
        if self.previous_scripts.is_some_and(|previous| previous != scripts) {
            self.checkout.clear();
        }
        self.previous_scripts = Some(scripts);
        let version = if tree == self.shipped_tree {
            "in a clean checkout"
        } else {
            "with some files as they were before the change"
        };
        let announce = |name: &str| (self.input.prover.announce)(&format!("{name} {version}"));
        let mut results =
            self.checkout.prove_with(Prover { announce: &announce, ..self.input.prover }, tree, proofs)?;
        let tree_after = self.checkout.tree_after_proofs(tree)?;
        let checkout_remark = self.checkout.changed_dependencies_note();
        if tree == self.shipped_tree && !self.has_run_shipped_tree {
            self.has_run_shipped_tree = true;
            self.retry_with_ignored_files(proofs, &mut results)?;
        }
        Ok(ProofRuns { results, tree_after, checkout_remark })
    }

    fn holdout_passes(&mut self) -> Result<bool> {
        // An agent can read logs and progress lines, so the holdout writes neither.
        let silent_prover = Prover { logs: None, announce: &|_| {}, ..self.input.prover };
        let holdout: Vec<&Proof> = self.input.holdout.iter().collect();
        let results = self.checkout.prove_with(silent_prover, self.shipped_tree, &holdout)?;
        Ok(results.iter().all(|result| result.passed))
    }
}
