//! Runs the proofs under the original settings, with a second chance where those are not what a proof is about.

use std::sync::Arc;

use anyhow::Result;

use super::hearing::Hearing;
use crate::proof::census::Census;
use crate::proof::compare::Comparison;
use crate::proof::{Proof, ProofResult};
use crate::workspace::{Entry, Id};

/// In lower case.
const SELECTING: [&str; 9] =
    ["ignore", "exclude", "deselect", "-k ", "norecursedirs", "testpaths", "python_files", "testmatch", "testregex"];

impl Hearing<'_> {
    pub(super) fn prove_under_original_settings(&mut self) -> Result<Vec<Arc<ProofResult>>> {
        let (trial, held_for_all) = (self.trial, self.laid_out);
        let mut results = self.prove(&trial.proofs)?;
        let failed =
            trial.proofs.iter().zip(&mut results).filter(|(_, result)| !result.passed && held_for_all != trial.tree);
        for (proof, result) in failed {
            // One proof's script may be only input to another, such as a linter, which must then see today's.
            let own = trial.held_for(proof)?;
            if own != held_for_all {
                *result = self.prove_on(own, proof)?;
            }
            if !result.passed
                && let Some(excused) = self.for_added_tests(proof, own, result)?
            {
                *result = excused;
            }
            self.lay_out(held_for_all)?;
        }
        Ok(results)
    }

    /// Added tests may need a new setting. The original settings still decide on everything else.
    fn for_added_tests(&mut self, proof: &Proof, held: Id, red: &ProofResult) -> Result<Option<Arc<ProofResult>>> {
        let (trial, findings) = (self.trial, self.findings);
        let comparison = Comparison::new(&trial.workspace.store, trial.baseline, trial.tree)?;
        let originals = comparison.overlaid(held, &findings.tests)?;
        if held == trial.tree || originals == held || self.selects_tests(held)? {
            return Ok(None);
        }
        let alone = self.prove_on(originals, proof)?;
        // Only a count can tell a setting that the tests need from one that hides them or their failure.
        let clean = |result: &ProofResult| {
            result.census.as_ref().filter(|census| result.passed && census.failed == 0).map(Census::ran)
        };
        let Some(alone) = clean(&alone) else { return Ok(None) };
        let whole = self.prove_on(trial.tree, proof)?;
        if !clean(&whole).is_some_and(|ran| ran > alone && Some(ran) >= red.census.as_ref().map(Census::ran)) {
            return Ok(None);
        }
        self.gate.notes.push(format!(
            "The tests that the run added pass `{}` only under the settings that it changed.",
            proof.label.name
        ));
        Ok(Some(whole))
    }

    /// Whether the changed settings say anything new about which tests run.
    fn selects_tests(&self, held: Id) -> Result<bool> {
        let store = &self.trial.workspace.store;
        let signs = |entry: Option<Entry>| -> Result<usize> {
            let bytes = entry.filter(|entry| entry.is_file()).map(|entry| store.read(entry.id)).transpose()?;
            let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).to_lowercase();
            Ok(SELECTING.iter().map(|sign| text.matches(sign).count()).sum())
        };
        for change in store.changed_files(held, self.trial.tree)? {
            if signs(change.after)? > signs(change.before)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn prove_on(&mut self, variant: Id, proof: &Proof) -> Result<Arc<ProofResult>> {
        self.lay_out(variant)?;
        Ok(self.prove(&[proof])?.pop().unwrap_or_default())
    }
}
