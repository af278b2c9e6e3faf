//! Remembers each proof's first result on each tree, so that a failure is never retried until it passes.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::bounds;
use super::sampler::Sampler;
use crate::finish::input::{ProofRequirement, Strictness};
use crate::finish::runner::ProofRuns;
use crate::ids::ProofId;
use crate::proof::{Proof, ProofResult};
use crate::workspace::ObjectId;

pub struct RunCache<'a> {
    pub sampler: Sampler<'a>,
    first_results: HashMap<(ObjectId, ProofId), Arc<ProofResult>>,
}

impl<'a> RunCache<'a> {
    pub fn new(sampler: Sampler<'a>) -> Self {
        RunCache { sampler, first_results: HashMap::new() }
    }

    /// Runs the proofs even if their results are cached. A bound that must be met is confirmed by further samples.
    pub fn run(&mut self, tree: ObjectId, proofs: &[&Proof]) -> Result<ProofRuns> {
        let input = self.sampler.input;
        let must_meet_bounds = tree == input.tree || tree != input.baseline;
        let mut runs = self.sampler.run(tree, proofs)?;
        for result in &mut runs.results {
            let requirement = input.requirements.iter().find(|requirement| requirement.proof.info.id == result.id);
            if let Some(requirement) = requirement
                && requirement.strictness == Strictness::MustPass
                && must_meet_bounds
            {
                *result = bounds::confirm(&mut self.sampler, tree, requirement, result)?;
            }
            self.first_results.entry((tree, result.id.clone())).or_insert_with(|| result.clone());
        }
        Ok(runs)
    }

    pub fn cached(&self, tree: ObjectId, proof: &Proof) -> Option<Arc<ProofResult>> {
        self.first_results.get(&(tree, proof.info.id.clone())).cloned()
    }

    /// The proof's first result on the tree. The proof runs only if there is none yet.
    pub fn result(&mut self, tree: ObjectId, proof: &Proof) -> Result<Arc<ProofResult>> {
        if self.cached(tree, proof).is_none() {
            self.run(tree, &[proof])?;
        }
        self.cached(tree, proof).with_context(|| format!("{} gave no result", proof.info.name))
    }

    /// The proof's result at the baseline. The result from the work tree saves a run, unless it has been through the
    /// journal and so has lost the names of its tests.
    pub fn baseline_result(&mut self, requirement: &ProofRequirement) -> Result<Arc<ProofResult>> {
        let baseline = self.sampler.input.baseline;
        if let Some(in_checkout) = self.cached(baseline, requirement.proof) {
            return Ok(in_checkout);
        }
        if let Some(in_work_tree) = &requirement.baseline_result
            && (in_work_tree.test_results.is_none() || in_work_tree.output.is_some())
        {
            return Ok(in_work_tree.clone());
        }
        self.result(baseline, requirement.proof)
    }
}
