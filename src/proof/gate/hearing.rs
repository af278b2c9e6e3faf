//! The stages of the finish line, all run in one checkout so that a build is paid for once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::{Gate, Supplies, Trial};
use crate::proof::integrity::{Findings, Overlay};
use crate::proof::{DEFAULT_LIMIT, Proof, ProofResult, Prover, Site, excerpt};
use crate::text;
use crate::workspace::{Checkout, Id};

/// A proof that has been flaky must pass this many times in a row.
const PASSES_AFTER_FLAKE: usize = 3;

/// A trial in progress. Each stage says whether the gate is still open.
pub struct Hearing<'a> {
    pub(super) trial: &'a Trial<'a>,
    pub(super) findings: &'a Findings,
    pub(super) checkout: Checkout,
    /// Which variant of the tree the checkout holds.
    pub(super) laid_out: Id,
    /// The baseline's results in the checkout, by proof id.
    pub(super) baseline_runs: BTreeMap<String, Arc<ProofResult>>,
    /// The ids of the proofs that were run with the baseline's tests alone.
    pub(super) tried_with_originals: BTreeSet<String>,
    pub(super) gate: Gate,
}

impl<'a> Hearing<'a> {
    pub fn new(trial: &'a Trial, findings: &'a Findings, checkout: Checkout, laid_out: Id, gate: Gate) -> Self {
        Hearing {
            trial,
            findings,
            checkout,
            laid_out,
            baseline_runs: BTreeMap::new(),
            tried_with_originals: BTreeSet::new(),
            gate,
        }
    }

    fn site(&self) -> Site<'_> {
        Site { dir: &self.checkout.dir, env: &self.checkout.env }
    }

    pub(super) fn prove(&self, proofs: &[&Proof]) -> Result<Vec<Arc<ProofResult>>> {
        self.trial.prover.prove(proofs, self.site())
    }

    /// Swaps the files in which the variants differ, and keeps what `setup` and builds have made.
    pub(super) fn lay_out(&mut self, variant: Id) -> Result<()> {
        if variant == self.laid_out {
            return Ok(());
        }
        let store = &self.trial.workspace.store;
        let swaps: Vec<_> =
            store.diff(self.laid_out, variant)?.into_iter().map(|change| (change.path, change.after)).collect();
        let now = self.checkout.tree.snapshot()?;
        self.checkout.tree.restore(now, store.edit(now, &swaps)?)?;
        self.laid_out = variant;
        Ok(())
    }

    pub(super) fn fail(&mut self, proof: &Proof, rule: String, result: &ProofResult) {
        self.gate.failed.insert(proof.label.id.clone());
        self.gate.broken.push(format!("{rule}\n{}", result.excerpt).trim_end().to_owned());
    }

    pub(super) fn names(&self, overlays: &[Overlay]) -> Vec<String> {
        overlays.iter().map(|overlay| self.trial.workspace.project.relative(Path::new(&overlay.path))).collect()
    }

    /// What to do about held files. One that the baseline lacked can't be restored.
    pub(super) fn advice(&self, overlays: &[Overlay]) -> Result<String> {
        let (mut changed, mut added) = (Vec::new(), Vec::new());
        for (overlay, name) in overlays.iter().zip(self.names(overlays)) {
            match self.trial.workspace.store.entry(self.trial.baseline, Path::new(&overlay.path))? {
                Some(_) => changed.push(name),
                None => added.push(name),
            }
        }
        let mut advice = Vec::new();
        if !changed.is_empty() {
            advice.push(format!("Restore {} and fix the code itself.", text::list(&changed, 10)));
        }
        if !added.is_empty() {
            advice.push(format!(
                "What the run added does not count here: {}. If no fix can do without that, a person must allow it with `may_edit`.",
                text::list(&added, 10)
            ));
        }
        Ok(advice.join(" "))
    }

    pub(super) fn is_open(&self) -> Result<bool> {
        Ok(self.gate.broken.is_empty())
    }

    pub(super) fn set_up(&mut self, supplies: &Supplies) -> Result<bool> {
        let Some(setup) = supplies.setup.as_ref().filter(|_| self.gate.broken.is_empty()) else {
            return self.is_open();
        };
        (self.trial.prover.announce)("setup");
        let output = self.trial.prover.run(setup, DEFAULT_LIMIT, self.site())?;
        if !output.succeeded() {
            let printed = excerpt::telling(&self.trial.prover.host.secrets.redact(&output.text()), 2000);
            self.gate
                .broken
                .push(format!("The setup command `{setup}` fails in a clean checkout.{}\n{printed}", unlent(supplies)));
        }
        self.is_open()
    }

    pub(super) fn clean_proof(&mut self, supplies: &Supplies) -> Result<bool> {
        let trial = self.trial;
        self.gate.results = self.prove_under_original_settings()?;
        for (proof, first) in trial.proofs.iter().zip(self.gate.results.clone()) {
            let (id, name) = (&proof.label.id, &proof.label.name);
            let passed_here = trial.now.get(id).is_some_and(|result| result.passed);
            let bent = !self.findings.settings.is_empty();
            // A further run can only expose a flake. It never turns a failure into a pass.
            let further = match first.passed {
                true if trial.flaky.contains(id) => PASSES_AFTER_FLAKE - 1,
                false if passed_here && !bent => 1,
                _ => 0,
            };
            let runs = (0..further).map(|_| self.prove(&[proof])).collect::<Result<Vec<_>>>()?.concat();
            if let Some(other) = runs.iter().find(|run| run.passed != first.passed) {
                self.gate.flaky.push(id.clone());
                let rule = format!(
                    "{name} is flaky: it both passed and failed on the same tree. Find the cause and make it deterministic."
                );
                self.fail(proof, rule, if first.passed { other } else { &first });
            } else if !first.passed && bent {
                let rule = format!(
                    "{name} fails ({}) in a clean checkout under the original check settings, and those decide. {}",
                    first.why,
                    self.advice(&self.findings.settings)?
                );
                self.gate.held = self.names(&self.findings.settings);
                self.fail(proof, rule, &first);
            } else if !first.passed {
                let cause = if passed_here {
                    " It passes in the work tree, so it relies on something that git ignores or that is outside the project, or it is flaky. A fix must live in files that would be committed."
                } else {
                    ""
                };
                self.fail(
                    proof,
                    format!("{name} fails ({}) in a clean checkout.{cause}{}", first.why, unlent(supplies)),
                    &first,
                );
            }
        }
        self.is_open()
    }

    /// Code under test can rewrite the tests before the runner reads them.
    pub(super) fn tests_left_alone(&mut self) -> Result<bool> {
        let (trial, store) = (self.trial, &self.trial.workspace.store);
        let mut rewritten = Vec::new();
        for change in store.changed_files(self.laid_out, self.checkout.tree.snapshot()?)? {
            let is_original = change.before.is_some() && store.entry(trial.baseline, &change.path)?.is_some();
            if is_original && !trial.volatile.contains(change.path.to_string_lossy().as_ref()) {
                rewritten.push((change.path, change.after));
            }
        }
        if !rewritten.is_empty() {
            let found = trial.examine_between(self.laid_out, store.edit(self.laid_out, &rewritten)?, &trial.proofs)?;
            if found.original_test_changed {
                let files = text::list(&self.names(&found.tests), 10);
                self.gate.broken.push(format!(
                    "Running the proofs rewrites the tests or their data: {files}. They must stay as they are."
                ));
            }
        }
        self.is_open()
    }

    pub(super) fn holdout(&mut self) -> Result<bool> {
        // Logs and progress lines are within an agent's reach.
        let discreet = Prover { logs: None, announce: &|_| {}, ..self.trial.prover };
        let results = discreet.prove(&self.trial.holdout.iter().collect::<Vec<_>>(), self.site())?;
        if results.iter().any(|result| !result.passed) {
            self.gate.broken.push("A holdout check failed. You cannot see it: it tests the same goal with other inputs. Solve the general problem, with no special cases for the visible tests.".into());
        }
        self.is_open()
    }

    /// The tree must also be green exactly as it will be shipped.
    pub(super) fn own_settings(&mut self) -> Result<bool> {
        if !self.findings.settings.is_empty() {
            self.lay_out(self.trial.tree)?;
            for (proof, result) in self.trial.proofs.iter().zip(self.prove(&self.trial.proofs)?) {
                let fault = match &result.census {
                    _ if !result.passed => Some(format!("fails ({})", result.why)),
                    Some(census) => {
                        self.missing_tests(proof, Some(census.clone()))?.map(|fault| format!("loses tests ({fault})"))
                    }
                    None => None,
                };
                if let Some(fault) = fault {
                    self.gate.held = self.names(&self.findings.settings);
                    let rule = format!("{} {fault} in a clean checkout with the changed settings.", proof.label.name);
                    self.fail(proof, rule, &result);
                }
            }
        }
        self.is_open()
    }

    pub(super) fn conclude(mut self) -> Gate {
        for (proof, _) in self.test_proofs().into_iter().filter(|(_, result)| result.census.is_none()) {
            self.gate.notes.push(format!(
                "The tests that `{}` runs could not be counted, so only its exit code decided.",
                proof.label.name
            ));
        }
        let only_new_tests =
            !self.findings.baseline_has_tests && self.gate.results.iter().any(|result| result.census.is_some());
        if (self.findings.wrote_own_proof || only_new_tests) && self.trial.baseline != self.trial.tree {
            self.gate
                .notes
                .push("The run wrote its own proof: the baseline had no tests or check script to hold it to.".into());
        }
        if !self.trial.holdout.is_empty() && self.gate.broken.is_empty() {
            self.gate.notes.push(format!("{} passed.", text::count(self.trial.holdout.len(), "holdout check")));
        }
        self.gate
    }
}

fn unlent(supplies: &Supplies) -> String {
    match supplies.changed.as_slice() {
        [] => String::new(),
        changed => format!(
            " What is installed in {} was changed during the run, so the clean checkout does not get it: put it back as it was, and declare any new dependency in the manifest.",
            text::list(changed, 5)
        ),
    }
}
