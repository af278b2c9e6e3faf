//! Runs proofs without caching their results, as repeated measurements need.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::input::JudgeInput;
use crate::finish::input::ProofRequirement;
use crate::finish::runner::{ProofRunner, ProofRuns, Scripts};
use crate::ids::ProofId;
use crate::proof::{Proof, ProofResult};
use crate::workspace::ObjectId;

pub struct Sampler<'a> {
    pub input: &'a JudgeInput<'a>,
    runner: &'a mut dyn ProofRunner,
    /// The scripts that every tree other than the shipped one counts as having.
    other_scripts: Scripts,
    /// The proofs whose value has varied between samples.
    noisy: HashSet<ProofId>,
}

impl<'a> Sampler<'a> {
    pub fn new(input: &'a JudgeInput<'a>, runner: &'a mut dyn ProofRunner, other_scripts: Scripts) -> Self {
        Sampler { input, runner, other_scripts, noisy: HashSet::new() }
    }

    pub fn run(&mut self, tree: ObjectId, proofs: &[&Proof]) -> Result<ProofRuns> {
        let scripts = if tree == self.input.tree { Scripts::Shipped } else { self.other_scripts };
        self.runner.run(tree, scripts, proofs)
    }

    /// Runs one proof once more. All samples count as having the same scripts, so that the checkout is not cleared
    /// between samples that are compared with each other.
    pub fn sample(&mut self, tree: ObjectId, proof: &Proof) -> Result<Arc<ProofResult>> {
        let mut runs = self.runner.run(tree, self.other_scripts, &[proof])?;
        runs.results.pop().with_context(|| format!("{} gave no result", proof.info.name))
    }

    pub fn holdout_passes(&mut self) -> Result<bool> {
        self.runner.holdout_passes()
    }

    pub fn mark_noisy(&mut self, proof: &ProofId) {
        self.noisy.insert(proof.clone());
    }

    /// Whether the proof's value has varied at this finish line.
    pub fn has_seen_noise(&self, proof: &ProofId) -> bool {
        self.noisy.contains(proof)
    }

    /// Whether the proof's value has varied, either at this finish line or before it.
    pub fn is_noisy(&self, requirement: &ProofRequirement) -> bool {
        requirement.metric_history.is_noisy || self.has_seen_noise(&requirement.proof.info.id)
    }
}
