//! Resolves the contract's criteria and the config's checks to the proofs that must pass.

use std::path::PathBuf;

use super::{Proof, ProofInfo};
use crate::config::Config;
use crate::contract::{self, Contract, Expectation, ProofSource};
use crate::ids::{CriterionId, ProofId};

/// A goal's criteria, checks and proofs. The journal stores this, so that reports need no contract and no config.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResolvedGoal {
    pub title: String,
    /// The contract's path, relative to the project.
    pub contract: PathBuf,
    /// The files and folders that agents may not change.
    pub control_files: Vec<PathBuf>,
    /// The contract's fingerprint.
    pub fingerprint: String,
    pub criteria: Vec<ResolvedCriterion>,
    pub checks: Vec<ResolvedCheck>,
    /// Each proof once, however many criteria and checks use it.
    pub proofs: Vec<ProofInfo>,
    /// The proofs that must run a new test which fails on the old code.
    pub with_new_tests: Vec<ProofId>,
    /// The contract has text that the grammar could not read.
    pub needs_intake: bool,
}

/// A criterion, with the ids of its proofs.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedCriterion {
    pub id: CriterionId,
    pub text: String,
    /// The verifier must find the criterion satisfied, whether or not it also has proofs.
    pub is_judged: bool,
    pub proofs: Vec<ProofId>,
}

/// A check of the config, or a proof in the contract that belongs to no criterion.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedCheck {
    pub name: String,
    pub proof: ProofId,
    /// The check must pass in the end, even if it failed at the baseline.
    pub required: bool,
}

impl ResolvedGoal {
    /// The proof of the `## For each` section.
    pub fn work_list(&self) -> Option<&ProofInfo> {
        self.proofs.iter().find(|proof| proof.list_command.is_some())
    }

    pub fn proof(&self, id: &ProofId) -> Option<&ProofInfo> {
        self.proofs.iter().find(|proof| proof.id == *id)
    }

    /// The proof's name, or its id if the goal no longer has it.
    pub fn proof_name<'a>(&'a self, id: &'a ProofId) -> &'a str {
        self.proof(id).map_or(id, |proof| &proof.name)
    }

    pub fn proofs_of<'a>(&'a self, ids: &'a [CriterionId]) -> impl Iterator<Item = &'a ProofId> {
        self.criteria.iter().filter(|criterion| ids.contains(&criterion.id)).flat_map(|criterion| &criterion.proofs)
    }

    /// The proofs that must pass for COMPLETE, whatever their results at the baseline were.
    pub fn required_proofs(&self) -> impl Iterator<Item = &ProofId> {
        let checks = self.checks.iter().filter(|check| check.required).map(|check| &check.proof);
        self.criteria.iter().flat_map(|criterion| &criterion.proofs).chain(checks)
    }

    pub fn awaits_intake(&self) -> bool {
        self.needs_intake || self.criteria.is_empty()
    }

    pub fn has_judged_criteria(&self) -> bool {
        self.criteria.iter().any(|criterion| criterion.is_judged)
    }

    /// Does without intake, for a run that has no agent. If there are no criteria, each check becomes one.
    pub fn skip_intake(&mut self) {
        self.needs_intake = false;
        if !self.criteria.is_empty() {
            return;
        }
        for (index, check) in self.checks.iter().enumerate() {
            self.criteria.push(ResolvedCriterion {
                id: CriterionId::new(format!("C{}", index + 1)),
                text: format!("The {} check passes", check.name),
                is_judged: false,
                proofs: vec![check.proof.clone()],
            });
        }
    }
}

/// Returns each proof once, and the goal that refers to them by id.
pub fn resolve(contract: &Contract, config: &Config) -> (Vec<Proof>, ResolvedGoal) {
    let mut proofs: Vec<Proof> = Vec::new();
    let mut with_new_tests = Vec::new();
    let mut add = |proof: Proof| {
        let id = proof.info.id.clone();
        if proof.expect.needs_new_tests {
            with_new_tests.push(id.clone());
        }
        if !proofs.iter().any(|earlier| earlier.info.id == id) {
            proofs.push(proof);
        }
        id
    };

    let mut goal =
        ResolvedGoal { title: contract.title.clone(), fingerprint: contract.fingerprint(), ..ResolvedGoal::default() };
    for check in &config.checks {
        let proof = add(Proof::of_check(check, Expectation::default()));
        goal.checks.push(ResolvedCheck { name: check.name.clone(), proof, required: check.required });
    }
    for criterion in &contract.criteria {
        goal.criteria.push(ResolvedCriterion {
            id: criterion.id.clone(),
            text: criterion.text.clone(),
            is_judged: criterion.is_judged(),
            proofs: criterion.proofs.iter().map(|written| add(resolve_proof(written, config))).collect(),
        });
    }
    for written in &contract.loose_proofs {
        let proof = resolve_proof(written, config);
        goal.checks.push(ResolvedCheck { name: proof.info.name.clone(), proof: add(proof), required: true });
    }
    goal.proofs = proofs.iter().map(|proof| proof.info.clone()).collect();
    goal.with_new_tests = with_new_tests;
    goal.needs_intake = contract.needs_intake();
    (proofs, goal)
}

/// A proof that names a check, or that has the same command as one, gets that check's settings.
fn resolve_proof(written: &contract::ProofSpec, config: &Config) -> Proof {
    let check = config.checks.iter().find(|check| match &written.source {
        ProofSource::Check(name) => check.name == *name,
        ProofSource::Shell(command) => check.command == *command,
    });
    let (ProofSource::Shell(command) | ProofSource::Check(command)) = &written.source;
    let proof = match check {
        Some(check) => Proof::of_check(check, written.expect.clone()),
        None => Proof::of_command(command, written.expect.clone()),
    };
    match &written.items {
        Some(list_command) => proof.for_each(list_command),
        None => proof,
    }
}
