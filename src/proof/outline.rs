//! What must be proved: the contract's criteria and the config's checks, resolved to commands.

use std::path::PathBuf;
use std::time::Duration;

use crate::config::{Check, Config};
use crate::contract::{self, Contract, Expectation, Metric, Source};
use crate::ids::{CriterionId, ProofId};
use crate::text;

/// For a proof with no `timeout_seconds`, and for `setup`.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(1800);

/// A command and the condition under which it passes.
#[derive(Clone)]
pub struct Proof {
    pub label: Label,
    pub expect: Expectation,
    pub limit: Duration,
    pub parallel: bool,
    pub junit: Option<String>,
    /// The number that a relative bound is relative to, once it has been measured.
    pub baseline: Option<f64>,
    /// For a work list: which of its items to prove.
    pub selection: super::Selection,
}

/// What the journal keeps of a proof.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub id: ProofId,
    /// The check's name, else the command.
    pub name: String,
    pub command: String,
    pub expected: String,
    pub is_check: bool,
    pub fix: Option<String>,
    /// Present if the condition is a bound.
    pub metric: Option<Metric>,
    /// For a work list: the command that lists the items, for each of which `command` runs.
    pub items: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub id: CriterionId,
    pub text: String,
    /// The verifier must find it satisfied, besides any proofs.
    pub judged: bool,
    pub proofs: Vec<ProofId>,
}

/// A proof that is tied to no criterion.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckEntry {
    pub name: String,
    pub proof: ProofId,
    pub required: bool,
}

/// The goal as the journal keeps it, so that views need neither contract nor config.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub title: String,
    /// Relative to the project.
    pub contract: PathBuf,
    pub sealed: Vec<PathBuf>,
    pub fingerprint: String,
    pub criteria: Vec<Claim>,
    pub checks: Vec<CheckEntry>,
    pub proofs: Vec<Label>,
    /// The ids of the proofs that must run a new test which fails on the old code.
    pub with_new_tests: Vec<ProofId>,
    /// The contract holds something that the grammar passed over.
    pub needs_intake: bool,
}

impl Label {
    /// Whether its bound is relative to the baseline's number.
    pub fn is_relative(&self) -> bool {
        matches!(self.metric, Some(Metric::Relative(_)))
    }

    /// All the shell text that the proof runs.
    pub fn script(&self) -> String {
        match &self.items {
            Some(items) => format!("{items}\n{}", self.command),
            None => self.command.clone(),
        }
    }
}

impl Outline {
    /// The proof of the `## For each` section.
    pub fn work_list(&self) -> Option<&Label> {
        self.proofs.iter().find(|label| label.items.is_some())
    }

    pub fn label(&self, id: &ProofId) -> Option<&Label> {
        self.proofs.iter().find(|proof| proof.id == *id)
    }

    pub fn name<'a>(&'a self, id: &'a ProofId) -> &'a str {
        self.label(id).map_or(id, |label| &label.name)
    }

    pub fn proofs_of<'a>(&'a self, criteria: &'a [CriterionId]) -> impl Iterator<Item = &'a ProofId> {
        self.criteria.iter().filter(|claim| criteria.contains(&claim.id)).flat_map(|claim| &claim.proofs)
    }

    /// The proofs that gate COMPLETE whatever they did at the baseline.
    pub fn required(&self) -> impl Iterator<Item = &ProofId> {
        let checks = self.checks.iter().filter(|check| check.required).map(|check| &check.proof);
        self.criteria.iter().flat_map(|claim| &claim.proofs).chain(checks)
    }

    pub fn awaits_intake(&self) -> bool {
        self.needs_intake || self.criteria.is_empty()
    }

    pub fn has_judged(&self) -> bool {
        self.criteria.iter().any(|claim| claim.judged)
    }

    /// With no agent there is no intake, and where no criteria are written, the checks are the criteria.
    pub fn promote_checks(&mut self) {
        let claim = |(check, number): (&CheckEntry, usize)| Claim {
            id: CriterionId::new(format!("C{number}")),
            text: format!("The {} check passes", check.name),
            judged: false,
            proofs: vec![check.proof.clone()],
        };
        self.needs_intake = false;
        if self.criteria.is_empty() {
            self.criteria = self.checks.iter().zip(1..).map(claim).collect();
        }
    }
}

impl Proof {
    pub fn of_check(check: &Check, expect: Expectation) -> Proof {
        let mut proof = Proof::of_command(&check.command, expect);
        proof.label.name = check.name.clone();
        proof.label.is_check = true;
        proof.label.fix = check.fix.clone();
        let limit = check.timeout_seconds.map_or(DEFAULT_LIMIT, Duration::from_secs);
        Proof { limit, parallel: check.parallel, junit: check.junit.clone(), ..proof }
    }

    pub fn of_command(command: &str, expect: Expectation) -> Proof {
        // A condition in free words needs exit 0 from the command, so it shares that proof.
        let expected = if expect.is_exit_zero() { Expectation::default().to_string() } else { expect.to_string() };
        let id = id_of(command, &expected);
        let label = Label {
            id,
            name: text::one_line(command, 60),
            command: command.into(),
            expected,
            is_check: false,
            fix: None,
            metric: expect.metric(),
            items: None,
        };
        Proof {
            label,
            expect,
            limit: DEFAULT_LIMIT,
            parallel: false,
            junit: None,
            baseline: None,
            selection: Default::default(),
        }
    }

    /// The condition, with a relative bound worked out if the baseline is known.
    pub fn condition(&self) -> Expectation {
        self.baseline.map_or_else(|| self.expect.clone(), |baseline| self.expect.against(baseline))
    }

    /// The same command, run for each item that `items` lists.
    pub fn for_each(mut self, items: &str) -> Proof {
        let label = &mut self.label;
        label.id = id_of(&label.id, items);
        label.items = Some(items.into());
        label.is_check = false;
        label.metric = None;
        label.fix = None;
        self
    }
}

fn id_of(first: &str, second: &str) -> ProofId {
    ProofId::new(text::sha256(format!("{first}\0{second}")).chars().take(12).collect::<String>())
}

/// Every proof once, and how the criteria and checks use them.
pub fn resolve(contract: &Contract, config: &Config) -> (Vec<Proof>, Outline) {
    let mut proofs: Vec<Proof> = Vec::new();
    let mut with_new_tests = Vec::new();
    let mut add = |proof: Proof| {
        let id = proof.label.id.clone();
        with_new_tests.extend(proof.expect.needs_new_tests.then(|| id.clone()));
        if !proofs.iter().any(|known| known.label.id == id) {
            proofs.push(proof);
        }
        id
    };
    let written = |proof: &contract::Proof| {
        let is_it = |check: &&Check| match &proof.source {
            Source::Check(name) => check.name == *name,
            Source::Shell(command) => check.command == *command,
        };
        let resolved = match (config.checks.iter().find(is_it), &proof.source) {
            (Some(check), _) => Proof::of_check(check, proof.expect.clone()),
            (None, Source::Shell(command) | Source::Check(command)) => Proof::of_command(command, proof.expect.clone()),
        };
        match &proof.items {
            Some(items) => resolved.for_each(items),
            None => resolved,
        }
    };

    let mut outline =
        Outline { title: contract.title.clone(), fingerprint: contract.fingerprint(), ..Outline::default() };
    for check in &config.checks {
        let proof = add(Proof::of_check(check, Expectation::default()));
        outline.checks.push(CheckEntry { name: check.name.clone(), proof, required: check.required });
    }
    for criterion in &contract.criteria {
        let proofs = criterion.proofs.iter().map(|proof| add(written(proof))).collect();
        outline.criteria.push(Claim {
            id: criterion.id.clone(),
            text: criterion.text.clone(),
            judged: criterion.is_judged(),
            proofs,
        });
    }
    for proof in contract.loose_proofs.iter().map(written) {
        outline.checks.push(CheckEntry { name: proof.label.name.clone(), proof: add(proof), required: true });
    }
    outline.proofs = proofs.iter().map(|proof| proof.label.clone()).collect();
    outline.with_new_tests = with_new_tests;
    outline.needs_intake = contract.needs_intake();
    (proofs, outline)
}
