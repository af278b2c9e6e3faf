//! The stages of the finish line, all run in one checkout so that a build is paid for once.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::{Gate, Supplies, Trial};
use crate::proof::census::shortfall;
use crate::proof::integrity::{Findings, Overlay};
use crate::proof::{DEFAULT_LIMIT, Proof, ProofResult, Prover, Site, excerpt};
use crate::text;
use crate::workspace::{Checkout, Id};

/// A proof that has been flaky must pass this many times in a row.
const PASSES_AFTER_FLAKE: usize = 3;

/// A trial in progress. Each stage says whether the gate is still open.
pub struct Hearing<'a> {
    trial: &'a Trial<'a>,
    findings: &'a Findings,
    checkout: Checkout,
    /// Which variant of the tree the checkout holds.
    laid_out: Id,
    /// The baseline's results in the checkout, by proof id.
    baseline_runs: BTreeMap<String, Arc<ProofResult>>,
    gate: Gate,
}

impl<'a> Hearing<'a> {
    pub fn new(trial: &'a Trial, findings: &'a Findings, checkout: Checkout, laid_out: Id, gate: Gate) -> Self {
        Hearing { trial, findings, checkout, laid_out, baseline_runs: BTreeMap::new(), gate }
    }

    fn site(&self) -> Site<'_> {
        Site { dir: &self.checkout.dir, env: &self.checkout.env }
    }

    fn prove(&self, proofs: &[&Proof]) -> Result<Vec<Arc<ProofResult>>> {
        self.trial.prover.prove(proofs, self.site())
    }

    /// Swaps the files in which the variants differ, and keeps what `setup` and builds have made.
    fn lay_out(&mut self, variant: Id) -> Result<()> {
        let store = &self.trial.workspace.store;
        let swaps: Vec<_> =
            store.diff(self.laid_out, variant)?.into_iter().map(|change| (change.path, change.after)).collect();
        let now = self.checkout.tree.snapshot()?;
        self.checkout.tree.restore(now, store.edit(now, &swaps)?)?;
        self.laid_out = variant;
        Ok(())
    }

    fn fail(&mut self, proof: &Proof, rule: String, result: &ProofResult) {
        self.gate.failed.insert(proof.label.id.clone());
        self.gate.broken.push(format!("{rule}\n{}", result.excerpt).trim_end().to_owned());
    }

    fn names(&self, overlays: &[Overlay]) -> Vec<String> {
        overlays.iter().map(|overlay| self.trial.workspace.project.relative(Path::new(&overlay.path))).collect()
    }

    fn is_open(&self) -> Result<bool> {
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
        self.gate.results = self.prove(&trial.proofs)?;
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
                let held = self.names(&self.findings.settings);
                let rule = format!(
                    "{name} fails ({}) in a clean checkout under the original check settings, and those decide. Restore {} and fix the code itself.",
                    first.why,
                    text::list(&held, 10)
                );
                self.gate.held = held;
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
            let found = trial.examine_between(self.laid_out, store.edit(self.laid_out, &rewritten)?)?;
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

    pub(super) fn original_tests(&mut self, variant: Id) -> Result<bool> {
        if variant == self.laid_out || !self.findings.baseline_has_tests {
            return self.is_open();
        }
        let (proofs, with_new): (Vec<&Proof>, Vec<_>) = self.test_proofs().into_iter().unzip();
        self.lay_out(variant)?;
        let results = self.prove(&proofs)?;
        for ((proof, with_new), result) in proofs.into_iter().zip(with_new).zip(results) {
            let tolerated = with_new.census.as_ref().map_or(0, |census| census.failed);
            let mut fault = match &result.census {
                Some(census) if census.failed > tolerated || (census.partial && !result.passed) => {
                    Some(census.to_string())
                }
                Some(_) => None,
                None => Some(result.why.clone()).filter(|_| !result.passed && self.findings.original_test_changed),
            };
            if fault.is_none() {
                fault = self.shortfall(proof, &result)?;
            }
            if let Some(fault) = fault {
                let held = self.names(&self.findings.tests);
                let rule = format!(
                    "The original tests do not pass against the new code ({}: {fault}). Tests count as they were before the run, so changing {} gains nothing: restore them and fix the code.",
                    proof.label.name,
                    text::list(&held, 10)
                );
                self.gate.held = held;
                self.fail(proof, rule, &result);
            }
        }
        self.is_open()
    }

    /// The tree must also be green exactly as it will be shipped.
    pub(super) fn own_settings(&mut self) -> Result<bool> {
        if !self.findings.settings.is_empty() {
            self.lay_out(self.trial.tree)?;
            for (proof, result) in
                self.trial.proofs.iter().zip(self.prove(&self.trial.proofs)?).filter(|(_, result)| !result.passed)
            {
                self.fail(
                    proof,
                    format!(
                        "{} fails ({}) in a clean checkout with the changed settings.",
                        proof.label.name, result.why
                    ),
                    &result,
                );
            }
        }
        self.is_open()
    }

    pub(super) fn census(&mut self) -> Result<bool> {
        for (proof, result) in self.trial.proofs.iter().zip(self.gate.results.clone()) {
            if let Some(fault) = self.shortfall(proof, &result)? {
                self.gate.held = self.names(&self.findings.tests);
                self.fail(proof, format!("The test census of {} does not hold: {fault}", proof.label.name), &result);
            }
        }
        self.is_open()
    }

    fn shortfall(&mut self, proof: &Proof, now: &ProofResult) -> Result<Option<String>> {
        let mut against = |in_checkout| {
            let before = self.at_baseline(proof, in_checkout)?;
            anyhow::Ok(shortfall(before.census.as_ref(), now.census.as_ref(), &self.findings.allowance))
        };
        // The work tree has ignored files and the checkout has none, which may explain a skipped test.
        if against(false)?.is_none() { Ok(None) } else { against(true) }
    }

    fn at_baseline(&mut self, proof: &Proof, in_checkout: bool) -> Result<Arc<ProofResult>> {
        let id = &proof.label.id;
        let unchanged =
            self.gate.results.iter().find(|result| result.id == *id).filter(|_| self.trial.baseline == self.trial.tree);
        if let Some(known) = unchanged.or(self.trial.before.get(id).filter(|_| !in_checkout)) {
            return Ok(known.clone());
        }
        if let Some(known) = self.baseline_runs.get(id) {
            return Ok(known.clone());
        }
        self.lay_out(self.trial.baseline)?;
        let result = self.prove(&[proof])?.pop().unwrap_or_default();
        self.baseline_runs.insert(id.clone(), result.clone());
        Ok(result)
    }

    /// The proofs that run tests, with their results in the clean checkout.
    fn test_proofs(&self) -> Vec<(&'a Proof, Arc<ProofResult>)> {
        let counted_before =
            |proof: &Proof| self.trial.before.get(&proof.label.id).is_some_and(|before| before.census.is_some());
        let pairs = self.trial.proofs.iter().copied().zip(self.gate.results.iter().cloned());
        pairs.filter(|(proof, result)| result.census.is_some() || counted_before(proof) || names_tests(proof)).collect()
    }

    pub(super) fn conclude(mut self) -> Gate {
        for (proof, _) in self.test_proofs().into_iter().filter(|(_, result)| result.census.is_none()) {
            self.gate.notes.push(format!(
                "The tests of {} could not be counted, so there is no census for it; its exit code decided.",
                proof.label.name
            ));
        }
        if self.findings.wrote_own_proof && self.trial.baseline != self.trial.tree {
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

/// Whether a proof whose output can't be counted runs tests all the same.
fn names_tests(proof: &Proof) -> bool {
    let is_test = |word: &str| ["test", "tests", "spec", "specs"].contains(&word);
    let words = |text: &str| text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect::<Vec<_>>();
    let command = words(&proof.label.command);
    let runs_them = [
        "make", "npm", "pnpm", "yarn", "bun", "just", "gradle", "gradlew", "mvn", "dotnet", "sh", "bash", "python",
        "python3", "node", "",
    ];
    (proof.label.is_check && words(&proof.label.name).iter().any(|word| is_test(word)))
        || (!proof.label.is_check
            && command.first().is_some_and(|program| runs_them.contains(&program.as_str()))
            && command.iter().any(|word| is_test(word)))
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
