//! Takes a run's tree to the finish line, and journals the report.

use anyhow::{Context, Result};

use super::inherit;
use super::runner::ProofRunner;
use crate::config::Globs;
use crate::delivery::{Anchor, Uncommitted};
use crate::finish::{self, Demand, Finding, Need, NumberFacts, Report};
use crate::journal::{Event, ItemState, Mode, PhaseState, State};
use crate::proof::{Proof, Selection};
use crate::run::tree::guard;
use crate::workspace::{Id, Store};

/// Checks the whole goal, or the open cycle under `--infinite`. `pushed_to` is given if the work goes to a remote,
/// where the user's uncommitted changes will be missing.
pub fn check(runner: &ProofRunner, pushed_to: Option<&Anchor>) -> Result<()> {
    let goal_store = runner.goal_store;
    let cycle = goal_store.state(|state| match state.session {
        Some(Mode::Infinite) => state.infinite.cycle.as_ref().map(|(phase_state, _)| phase_state.clone()),
        _ => None,
    });
    let report = judge(runner, cycle.as_ref(), pushed_to)?;
    goal_store.record(Event::Gated(Box::new(report)))?;
    // COMPLETE is about the tree that is there when the run ends.
    guard::record_drift(goal_store)
}

/// Checks whether the tree of an unfinished phase is fit to keep.
pub fn assess(runner: &ProofRunner, phase: u32) -> Result<()> {
    let goal_store = runner.goal_store;
    let phase_state = goal_store.state(|state| state.phase_state(phase).cloned()).context("no such phase")?;
    let report = Box::new(judge(runner, Some(&phase_state), None)?);
    goal_store.record(Event::Assessed { phase, report })?;
    guard::record_drift(goal_store)
}

/// If a phase or a cycle is `under_way`, the tree need not meet the goal, but only be fit to keep.
fn judge(runner: &ProofRunner, under_way: Option<&PhaseState>, pushed_to: Option<&Anchor>) -> Result<Report> {
    let goal_store = runner.goal_store;
    let workspace = &goal_store.workspace;
    let may_edit =
        goal_store.state(|state| [state.terms.may_edit.as_slice(), &goal_store.goal.contract.may_edit].concat());
    let may_edit = Globs::new(&may_edit)?;

    let work_tree = goal_store.current_tree();
    let mut tree = work_tree;
    let mut baseline = inherit::baseline_without_unapproved_changes(goal_store)?;
    let uncommitted = match pushed_to {
        Some(anchor) => goal_store.state(|state| Uncommitted::find(workspace, anchor, state))?,
        None => None,
    };
    if let Some(uncommitted) = &uncommitted {
        baseline = uncommitted.take_out_of(baseline)?;
        tree = uncommitted.take_out_of(tree)?;
    }

    let supplies = runner.checkout_supplies();
    let mut proofs: Vec<Proof> =
        goal_store.state(|state| goal_store.goal.proofs.iter().map(|proof| state.completed_proof(proof)).collect());
    if under_way.is_some()
        && let Some(list) = proofs.iter_mut().find(|proof| proof.label.items.is_some())
    {
        let done =
            goal_store.state(|state| state.list.with_state(ItemState::Done).map(|item| item.name.clone()).collect());
        list.selection = Selection::only(done);
    }
    let mut report = runner.with_prover(|prover| {
        let input = goal_store.state(|state| finish::Input {
            workspace,
            prover,
            baseline,
            tree,
            demands: proofs
                .iter()
                .filter_map(|proof| demand(state, &workspace.store, proof, baseline, under_way))
                .collect(),
            holdout: if under_way.is_some() { &[] } else { runner.holdout },
            supplies,
            needs_new_tests: state.terms.require_new_tests && state.needs_any_new_tests(),
            is_final: under_way.is_none() || state.session == Some(Mode::Infinite),
            may_edit: &may_edit,
            // The guard has reverted each turn's changes to such files.
            is_off_limits: &|_| false,
            had_conflict: state.had_conflict,
        });
        finish::check(&input)
    })?;

    report.tree = work_tree;
    if let Some(note) = uncommitted.as_ref().and_then(Uncommitted::in_words) {
        if let Some(Finding::Failure(failure)) = report.findings.first_mut() {
            failure.message += &format!(" {note}");
        }
        report.notes.push(note);
    }
    Ok(report)
}

/// What the finish line must show of one proof, or `None` if it need not run it.
fn demand<'p>(
    state: &State,
    store: &Store,
    proof: &'p Proof,
    baseline: Id,
    under_way: Option<&PhaseState>,
) -> Option<Demand<'p>> {
    let id = &proof.label.id;
    let before = state.result(baseline, id).cloned();
    let passes_in_work_tree = state.result(state.tree, id).is_some_and(|result| result.passed);
    let is_being_improved = under_way.is_some_and(|phase_state| state.pushed(phase_state).contains(id));
    let must_pass = match under_way {
        None => passes_in_work_tree || state.needed().contains(id),
        Some(_) => (passes_in_work_tree && !is_being_improved) || proof.label.items.is_some(),
    };
    // A check that may stay red has nothing more to show unless it has tests.
    let may_have_tests = before.as_ref().is_none_or(|result| result.census.is_some());
    if !must_pass && !may_have_tests && !is_being_improved {
        return None;
    }

    let mut number = NumberFacts { in_work_tree: state.value(id), ..NumberFacts::default() };
    if let Some(score) = state.metrics.scores.get(id) {
        // A goal that was COMPLETE has had its result accepted into the baseline, so that is not measured again.
        if state.finish.completed.is_none() {
            number.baseline_tree = score.baseline.tree.filter(|tree| store.has(*tree));
        }
        number.tolerated_exit = score.baseline.tolerated_exit;
        number.is_noisy = score.is_noisy;
        if is_being_improved && let Some(phase_state) = under_way {
            number.best = state.best_tree(phase_state).map(|tree| (tree, score.best));
        }
    }
    Some(Demand {
        proof,
        need: if must_pass { Need::MustPass } else { Need::NoWorse },
        before,
        passes_in_work_tree,
        has_been_flaky: state.proofs.flaky.contains(id),
        needs_new_tests: state.needs_new_tests(id),
        number,
    })
}
