//! The runs that a verdict rests on. No proof runs twice on a tree, except to expose a flake.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Case, Demand};
use crate::finish::originals::Edit;
use crate::ids::ProofId;
use crate::proof::{Proof, ProofResult};
use crate::workspace::Id;

/// Runs proofs on a tree in a clean checkout.
pub trait Lab {
    fn run(&mut self, tree: Id, scripts: Scripts, proofs: &[&Proof]) -> Result<Runs>;

    /// Whether the checks that no agent may see pass on the tree that ships.
    fn holdout(&mut self) -> Result<bool>;
}

/// Whose scripts and settings a tree has. What the changed ones leave behind must not help the originals.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scripts {
    Shipped,
    Original,
}

pub struct Runs {
    pub results: Vec<Arc<ProofResult>>,
    /// The tree with what the proofs did to it.
    pub left: Id,
    /// Why a proof may fail here and pass in the work tree.
    pub remark: String,
}

pub struct Trials<'a> {
    pub case: &'a Case<'a>,
    /// The ids of the proofs whose number has varied from run to run.
    pub noisy: HashSet<ProofId>,
    lab: &'a mut dyn Lab,
    /// Those of every tree but the one that ships.
    other_scripts: Scripts,
    /// The first result of each proof, by tree and proof id.
    results: HashMap<(Id, ProofId), Arc<ProofResult>>,
}

impl<'a> Trials<'a> {
    pub fn new(case: &'a Case<'a>, lab: &'a mut dyn Lab, other_scripts: Scripts) -> Self {
        Trials { case, noisy: HashSet::new(), lab, other_scripts, results: HashMap::new() }
    }

    pub fn afresh(&mut self, tree: Id, proofs: &[&Proof]) -> Result<Runs> {
        let scripts = if tree == self.case.tree { Scripts::Shipped } else { self.other_scripts };
        let mut runs = self.lab.run(tree, scripts, proofs)?;
        let case = self.case;
        for result in &mut runs.results {
            if let Some(demand) = case.demands.iter().find(|demand| demand.proof.label.id == result.id) {
                *result = super::numbers::confirmed(self, tree, demand, result)?;
            }
            self.results.entry((tree, result.id.clone())).or_insert_with(|| result.clone());
        }
        Ok(runs)
    }

    /// One more run, which is not remembered. Runs that are compared share the checkout, and what was built in it.
    pub fn sample(&mut self, tree: Id, proof: &Proof) -> Result<Arc<ProofResult>> {
        self.lab.run(tree, self.other_scripts, &[proof])?.results.pop().context("no result")
    }

    pub fn known(&self, tree: Id, proof: &Proof) -> Option<Arc<ProofResult>> {
        self.results.get(&(tree, proof.label.id.clone())).cloned()
    }

    pub fn result(&mut self, tree: Id, proof: &Proof) -> Result<Arc<ProofResult>> {
        if self.known(tree, proof).is_none() {
            self.afresh(tree, &[proof])?;
        }
        self.known(tree, proof).with_context(|| format!("{} gave no result", proof.label.name))
    }

    /// The proof's result at the baseline, from the work tree if its details are still known.
    pub fn at_baseline(&mut self, demand: &Demand) -> Result<Arc<ProofResult>> {
        let in_checkout = self.known(self.case.baseline, demand.proof);
        let in_work_tree = demand.before.as_ref().filter(|before| before.census.is_none() || before.output.is_some());
        match in_checkout.or(in_work_tree.cloned()) {
            Some(known) => Ok(known),
            None => self.result(self.case.baseline, demand.proof),
        }
    }

    pub fn holdout(&mut self) -> Result<bool> {
        self.lab.holdout()
    }

    /// The tree that ships, with these files put back.
    pub fn tree_with<'e>(&self, edits: impl IntoIterator<Item = &'e Edit<'e>>) -> Result<Id> {
        self.case.store.edit(self.case.tree, &edits.into_iter().map(Edit::on_tree).collect::<Vec<_>>())
    }
}
