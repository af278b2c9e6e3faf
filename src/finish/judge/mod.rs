//! The finish line's decisions. It asks a [`Lab`] for each run that it needs, and starts no process itself.

mod blame;
mod evidence;
mod numbers;
mod original;
mod shipped;
mod trials;
mod work_list;

use std::sync::Arc;

use anyhow::Result;

pub use numbers::NumberFacts;
pub use trials::{Lab, Runs, Scripts};

use super::amendments::Amendments;
use super::definitions::Definitions;
use super::files::{Changed, Files};
use super::finding::{Failure, Finding, Report};
use super::flags::{self, Baseline};
use super::held::{Held, Reason};
use super::originals::{Edit, Kind, Originals};
use crate::ids::ProofId;
use crate::proof::results::TestResults;
use crate::proof::{Proof, ProofResult, Selection};
use crate::workspace::{Id, Store};
use evidence::Evidence;
use original::OneProof;
use trials::Trials;

/// One proof, and what is already known of it.
#[derive(Clone)]
pub struct Demand<'a> {
    pub proof: &'a Proof,
    pub need: Need,
    /// Its result at the baseline, in the work tree.
    pub before: Option<Arc<ProofResult>>,
    pub passes_in_work_tree: bool,
    pub has_been_flaky: bool,
    /// It must run a new test that fails on the old code.
    pub needs_new_tests: bool,
    pub number: NumberFacts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    MustPass,
    /// It may stay red, but must be able to run.
    MustRun,
    /// It may stay red, or stay unable to run.
    NoWorse,
}

pub struct Case<'a> {
    pub store: &'a Store,
    /// The folder where proofs run, from the root.
    pub project: &'a str,
    pub baseline: Id,
    pub tree: Id,
    pub demands: &'a [Demand<'a>],
    pub setup: Option<&'a str>,
    /// One proof or another must run a new test that fails on the old code.
    pub needs_new_tests: bool,
    /// If not, more work follows, and it is too early to ask what the new tests show.
    pub is_final: bool,
    /// Takes a path from the root.
    pub may_edit: &'a dyn Fn(&str) -> bool,
}

/// What can be known without running anything.
struct Facts<'a> {
    case: &'a Case<'a>,
    held: &'a Held<'a>,
    changes: &'a [Changed<'a>],
    originals: &'a Originals<'a>,
    definitions: Definitions<'a>,
    reader: flags::Reader<'a>,
}

/// What the runs have shown so far.
#[derive(Default)]
struct Found<'a> {
    failures: Vec<Failure>,
    amendments: Amendments<'a>,
    flaky: Vec<ProofId>,
    notes: Vec<String>,
    baseline: Baseline,
}

impl Found<'_> {
    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// Each demand's proof, with what only the baseline can tell, if no run has noted it: a list's items, or the number
/// that a bound is relative to.
pub fn with_baseline_facts(lab: &mut dyn Lab, baseline: Id, demands: &[Demand]) -> Result<Vec<Proof>> {
    let mut proofs = Vec::new();
    for demand in demands {
        let mut proof = demand.proof.clone();
        if proof.label.items.is_some() && proof.selection.relist && proof.selection.known.is_empty() {
            let listing =
                Proof { selection: Selection { enough_failures: 0, ..Selection::default() }, ..proof.clone() };
            let listed =
                lab.run(baseline, Scripts::Original, &[&listing])?.results.pop().and_then(|it| it.items.clone());
            proof.selection.known = listed.map(|items| items.new.as_slice().into()).unwrap_or_default();
        }
        if proof.label.is_relative() && proof.baseline.is_none() {
            let result = lab.run(baseline, Scripts::Original, &[&proof])?.results.pop();
            proof.baseline = result.and_then(|result| result.value(result.exit_to_tolerate()));
        }
        proofs.push(proof);
    }
    Ok(proofs)
}

/// Paths in the report are from the root.
pub fn judge(case: &Case, lab: &mut dyn Lab) -> Result<Report> {
    let files = Files::of_snapshot(case.store, case.baseline)?;
    let changes = Changed::between(case.store, &files, case.baseline, case.tree)?;
    let commands: Vec<String> = case.demands.iter().map(|demand| demand.proof.label.script()).collect();
    let held = Held::of(&files, case.project, &commands, case.setup);
    let originals = Originals::new(case.store, &held, &changes);
    let mut edits: Vec<Vec<Edit>> =
        held.traces.iter().map(|trace| originals.for_proof(trace)).collect::<Result<_>>()?;
    let mut changed_items: Vec<Vec<Edit>> = Vec::new();
    for (demand, edits) in case.demands.iter().zip(&mut edits) {
        // A list's items are what its proof is about, even where they are tests or scripts.
        let items = work_list::paths(case, demand);
        changed_items.push(edits.extract_if(.., |edit| work_list::is_among(&items, edit.path())).collect());
    }
    let is_whole = |edit: &&Edit| {
        ![Reason::InlineTests, Reason::PartlySettings].contains(&edit.reason)
            && !matches!(edit.reason, Reason::Unresolved(_))
    };
    let tests =
        originals.tests()?.iter().chain(edits.iter().flatten()).filter(is_whole).map(|edit| edit.change.path.as_str());
    let new_tests = changes.iter().filter(|change| change.old.is_none() && held.is_new_test(change, &changes));
    let reader = flags::Reader {
        held: &held,
        changes: &changes,
        tests: tests.chain(new_tests.map(|change| change.path.as_str())).collect(),
    };

    let definitions = Definitions::new(&held.layout, &changes);
    let facts = Facts { case, held: &held, changes: &changes, originals: &originals, definitions, reader };

    let has_changed_settings = edits.iter().flatten().any(|edit| edit.kind == Kind::Setting);
    let mut trials = Trials::new(case, lab, if has_changed_settings { Scripts::Original } else { Scripts::Shipped });
    let mut found = Found::default();
    let results = shipped::judge(&facts, &mut trials, &mut found)?;
    if found.failures.is_empty() && case.tree != case.baseline {
        run_originals(&facts, &edits, &mut trials, &mut found)?;
        for ((demand, trace), changed) in case.demands.iter().zip(&held.traces).zip(&edits) {
            OneProof::new(&facts, &mut trials, &mut found, demand, trace, changed.clone())?.judge()?;
        }
        for (demand, items) in case.demands.iter().zip(&changed_items) {
            work_list::amend_changed_tests(&mut trials, &mut found, demand, items)?;
        }
    }
    let mut numbers = Vec::new();
    for (demand, changed) in case.demands.iter().zip(&edits) {
        numbers.extend(numbers::measure(&facts, &mut trials, &mut found, demand, changed)?);
        work_list::amend_lost_items(&facts, &mut found, demand);
    }
    let mut evidence = Evidence::default();
    if found.failures.is_empty() && case.is_final {
        for (demand, changed) in case.demands.iter().zip(&edits) {
            evidence.gather(&facts, &mut trials, demand, changed)?;
        }
        found.failures.extend(evidence.failures(&facts));
    }

    let mut findings: Vec<Finding> = found.failures.into_iter().map(Finding::Failure).collect();
    findings.extend(found.amendments.into_findings(case.store)?);
    findings.extend(facts.reader.flags(found.baseline).into_iter().map(Finding::Flag));
    files.ensure_read()?;
    Ok(Report {
        tree: case.tree,
        baseline: case.baseline,
        ms: 0,
        results,
        findings,
        flaky: found.flaky,
        notes: found.notes,
        new_tests: evidence.into_summary(),
        lent: Vec::new(),
        numbers,
    })
}

/// Runs the proofs that share their original files together, so that a checkout is prepared once for them.
fn run_originals(facts: &Facts, edits: &[Vec<Edit>], trials: &mut Trials, found: &mut Found) -> Result<()> {
    let mut by_tree: Vec<(Id, Vec<&Proof>)> = Vec::new();
    for (demand, edits) in facts.case.demands.iter().zip(edits) {
        let tree = trials.tree_with(edits.iter().filter(|edit| !(facts.case.may_edit)(edit.path())))?;
        match by_tree.iter_mut().find(|(known, _)| *known == tree) {
            Some((_, proofs)) => proofs.push(demand.proof),
            None => by_tree.push((tree, vec![demand.proof])),
        }
    }
    for (tree, proofs) in by_tree.into_iter().filter(|(tree, _)| *tree != facts.case.tree) {
        let left = trials.afresh(tree, &proofs)?.left;
        found.failures.extend(shipped::rewritten_tests(facts, trials, tree, left, &proofs)?);
    }
    Ok(())
}

fn tests_of(result: &ProofResult) -> TestResults {
    result.census.clone().unwrap_or_default()
}
