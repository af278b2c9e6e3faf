//! The stages that hold the tree to the baseline's tests: their results, and their number.

use std::sync::Arc;

use anyhow::Result;

use super::hearing::Hearing;
use crate::proof::census::{Census, shortfall};
use crate::proof::{Proof, ProofResult, integrity};
use crate::workspace::Id;

impl<'a> Hearing<'a> {
    pub(super) fn original_tests(&mut self, variant: Id) -> Result<bool> {
        if variant == self.laid_out {
            return self.is_open();
        }
        let mut pairs = self.test_proofs();
        pairs.retain(|(proof, _)| !self.findings.aimed_at_new_tests.contains(&proof.label.command));
        self.lay_out(variant)?;
        let proofs: Vec<Proof> = pairs.iter().map(|(proof, _)| self.for_originals(proof)).collect();
        let results = self.prove(&proofs.iter().collect::<Vec<_>>())?;
        if !self.tests_left_alone()? {
            return Ok(false);
        }
        for ((proof, with_new), mut result) in pairs.into_iter().zip(results) {
            if result.census.is_none() && !result.passed && !self.findings.uncounted_test_changed {
                // Counting the proof before may have needed the baseline.
                self.lay_out(variant)?;
                let again = match with_new.census {
                    Some(_) => self.past_failing_steps(&self.for_originals(proof))?,
                    None => self.in_plain_sight(proof)?,
                };
                result = again.filter(|again| again.census.is_some()).unwrap_or(result);
            }
            let fault = match self.failure(&with_new, &result) {
                None => self.shortfall(proof, result.census.as_ref())?,
                failure => failure,
            };
            self.tried_with_originals.insert(proof.label.id.clone());
            if let Some(fault) = fault {
                let rule = format!(
                    "The original tests do not pass against the new code ({}: {fault}). Tests count as they were before \
                     the run. {}",
                    proof.label.name,
                    self.advice(&self.findings.tests)?
                );
                self.gate.held = self.names(&self.findings.tests);
                self.fail(proof, rule, &result);
            }
        }
        self.is_open()
    }

    /// `go test` vets the tests first, and would refuse an original for a lint error that the run mended.
    fn for_originals(&self, proof: &Proof) -> Proof {
        let mut proof = proof.clone();
        if self.findings.tests.iter().any(|overlay| overlay.path.ends_with("_test.go")) {
            proof.label.command.insert_str(0, "export GOFLAGS=\"${GOFLAGS-} -vet=off\"; ");
        }
        proof
    }

    /// `pytest | grep -q '3 passed'` may fail only for want of the added tests. The runner's own output tells.
    fn in_plain_sight(&self, proof: &Proof) -> Result<Option<Arc<ProofResult>>> {
        let Some(command) = integrity::bare_runner(&proof.label.command) else { return Ok(None) };
        let mut bare = proof.clone();
        bare.label.command = command;
        Ok(self.prove(&[&self.for_originals(&bare)])?.pop())
    }

    /// In `lint && test`, a lint error that the run mended in a test file would keep the original tests from running.
    fn past_failing_steps(&self, proof: &Proof) -> Result<Option<Arc<ProofResult>>> {
        let command = &proof.label.command;
        let manifest = self.checkout.dir.join("package.json");
        let scripts = std::fs::read_to_string(&manifest).ok().filter(|_| !manifest.is_symlink());
        if !command.contains("&&") && !command.contains("make") && scripts.is_none() {
            return Ok(None);
        }
        let going_on = |commands: &str| commands.replace(" && ", " ; ");
        let mut relaxed = proof.clone();
        relaxed.label.command = format!("export MAKEFLAGS=-i npm_config_ignore_scripts=true; {}", going_on(command));
        scripts.iter().try_for_each(|scripts| std::fs::write(&manifest, going_on(scripts)))?;
        let result = self.prove(&[&relaxed])?.pop();
        scripts.iter().try_for_each(|scripts| std::fs::write(&manifest, scripts))?;
        Ok(result)
    }

    /// Test by test where the runner is counted, so that a coverage bound doesn't matter.
    fn failure(&self, with_new: &ProofResult, result: &ProofResult) -> Option<String> {
        let Some(census) = &result.census else {
            return (!result.passed && self.findings.original_test_changed).then(|| result.why.clone());
        };
        // The command may have a further step, such as a comparison with expected output, that no runner counts.
        if !result.passed && self.findings.uncounted_test_changed && !result.excerpt.to_lowercase().contains("coverage")
        {
            return Some(format!("{}, {census}", result.why));
        }
        // Some proofs pass in spite of failing tests, or because of them.
        let tolerated = with_new.census.as_ref().filter(|_| result.passed).map_or(0, |census| census.failed);
        (census.failed > tolerated || census.partial && !result.passed).then(|| census.to_string())
    }

    pub(super) fn census(&mut self) -> Result<bool> {
        for (proof, result) in self.trial.proofs.iter().zip(self.gate.results.clone()) {
            let fault = match self.overridden_exit(proof, &result)? {
                None => self.missing_tests(proof, result.census.clone())?,
                overridden => overridden,
            };
            if let Some(fault) = fault {
                self.gate.held = self.names(&self.findings.tests);
                self.fail(proof, format!("The test census of {} does not hold: {fault}", proof.label.name), &result);
            }
        }
        self.is_open()
    }

    /// The census of a run with today's tests.
    pub(super) fn missing_tests(&mut self, proof: &Proof, mut census: Option<Census>) -> Result<Option<String>> {
        // The originals skipped no more than before, so the rest are new tests that the command's filter leaves out.
        if self.tried_with_originals.contains(&proof.label.id) && !self.findings.allowance.adds_skips {
            census.iter_mut().for_each(|census| census.skipped = 0);
        }
        self.shortfall(proof, census.as_ref())
    }

    /// Failing tests made the command fail at the baseline, and now they don't.
    fn overridden_exit(&mut self, proof: &Proof, now: &ProofResult) -> Result<Option<String>> {
        let suspect = |census: &&Census| census.failed > 0 && now.exit == Some(0) && self.findings.allowance.adds_exit;
        let Some(census) = now.census.as_ref().filter(suspect) else { return Ok(None) };
        let was_honest = self.at_baseline(proof, false)?.exit != Some(0);
        Ok(was_honest
            .then(|| format!("it exits 0 with {census}. Remove whatever overrides the exit code, and fix the code")))
    }

    fn shortfall(&mut self, proof: &Proof, now: Option<&Census>) -> Result<Option<String>> {
        let mut against = |in_checkout| {
            let before = self.at_baseline(proof, in_checkout)?;
            anyhow::Ok(shortfall(before.census.as_ref(), now, &self.findings.allowance))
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
    pub(super) fn test_proofs(&self) -> Vec<(&'a Proof, Arc<ProofResult>)> {
        let counted_before =
            |proof: &Proof| self.trial.before.get(&proof.label.id).is_some_and(|before| before.census.is_some());
        let pairs = self.trial.proofs.iter().copied().zip(self.gate.results.iter().cloned());
        let starts_runner = |proof: &Proof| self.findings.starting_runners.contains(&proof.label.command);
        let runs_tests = |proof: &Proof| counted_before(proof) || starts_runner(proof) || names_tests(proof);
        pairs.filter(|(proof, result)| result.census.is_some() || runs_tests(proof)).collect()
    }
}

/// Whether a proof whose output can't be counted runs tests all the same.
fn names_tests(proof: &Proof) -> bool {
    let label = &proof.label;
    label.is_check && integrity::is_about_tests(&label.name) || integrity::runs_tests(&label.command)
}
