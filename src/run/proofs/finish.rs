//! Takes a run's tree to the finish line, and journals the report.

use anyhow::{Context, Result};

use super::actions::ProofActions;
use super::inherit;
use crate::config::Globs;
use crate::delivery::{CommitTarget, UncommittedChanges};
use crate::finish::{self, Finding, FinishReport, MetricHistory, ProofRequirement, Strictness};
use crate::journal::{Event, ItemState, Mode, PhaseState, State};
use crate::proof::{ItemSelection, Proof};
use crate::run::tree::guard;
use crate::workspace::{ObjectId, Store};

/// Checks the whole goal, or the open cycle under `--infinite`. `pushed_to` is given if the work goes to a remote,
/// where the user's uncommitted changes will be missing.
pub fn check(proof_actions: &ProofActions, pushed_to: Option<&CommitTarget>) -> Result<()> {
    let goal_store = proof_actions.goal_store;
    let cycle = goal_store.state(|state| match state.session {
        Some(Mode::Infinite) => state.cycles.current.as_ref().map(|cycle| cycle.phase_state.clone()),
        _ => None,
    });
    let report = judge(proof_actions, cycle.as_ref(), pushed_to)?;
    goal_store.record(Event::FinishLineRan(Box::new(report)))?;
    // COMPLETE is about the tree that is there when the run ends.
    guard::record_drift(goal_store)
}

/// Checks whether the tree of an unfinished phase is fit to keep.
pub fn assess(proof_actions: &ProofActions, phase: u32) -> Result<()> {
    let goal_store = proof_actions.goal_store;
    let phase_state = goal_store.state(|state| state.phase_state(phase).cloned()).context("no such phase")?;
    let report = Box::new(judge(proof_actions, Some(&phase_state), None)?);
    goal_store.record(Event::TreeAssessed { phase, report })?;
    guard::record_drift(goal_store)
}

/// If a phase or a cycle is `under_way`, the tree need not meet the goal, but only be fit to keep.
fn judge(
    proof_actions: &ProofActions,
    under_way: Option<&PhaseState>,
    pushed_to: Option<&CommitTarget>,
) -> Result<FinishReport> {
    let goal_store = proof_actions.goal_store;
    let workspace = &goal_store.workspace;
    let may_edit =
        goal_store.state(|state| [state.settings.may_edit.as_slice(), &goal_store.goal.contract.may_edit].concat());
    let may_edit = Globs::new(&may_edit)?;

    let work_tree = goal_store.current_tree();
    let mut tree = work_tree;
    let mut baseline = inherit::baseline_without_unapproved_changes(goal_store)?;
    let uncommitted = match pushed_to {
        Some(commit_target) => goal_store.state(|state| UncommittedChanges::find(workspace, commit_target, state))?,
        None => None,
    };
    if let Some(uncommitted) = &uncommitted {
        baseline = uncommitted.remove_from(baseline)?;
        tree = uncommitted.remove_from(tree)?;
    }

    let checkout_inputs = proof_actions.checkout_inputs();
    let mut proofs: Vec<Proof> =
        goal_store.state(|state| goal_store.goal.proofs.iter().map(|proof| state.ready_to_run(proof)).collect());
    if under_way.is_some()
        && let Some(list) = proofs.iter_mut().find(|proof| proof.info.list_command.is_some())
    {
        let done = goal_store
            .state(|state| state.work_list.with_state(ItemState::Done).map(|item| item.name.clone()).collect());
        list.selection = ItemSelection::only(done);
    }
    let mut report = proof_actions.with_prover(|prover| {
        let input = goal_store.state(|state| finish::Input {
            workspace,
            prover,
            baseline,
            tree,
            requirements: proofs
                .iter()
                .filter_map(|proof| requirement(state, &workspace.store, proof, baseline, under_way))
                .collect(),
            holdout: if under_way.is_some() { &[] } else { proof_actions.holdout },
            checkout_inputs,
            needs_new_tests: state.settings.require_new_tests && state.needs_any_new_tests(),
            is_final: under_way.is_none() || state.session == Some(Mode::Infinite),
            may_edit: &may_edit,
            // The guard has reverted each turn's changes to such files.
            is_off_limits: &|_| false,
            had_conflict: state.had_conflict,
        });
        finish::check(&input)
    })?;

    report.tree = work_tree;
    if let Some(note) = uncommitted.as_ref().and_then(UncommittedChanges::describe) {
        if let Some(Finding::Failure(failure)) = report.findings.first_mut() {
            failure.message += &format!(" {note}");
        }
        report.notes.push(note);
    }
    Ok(report)
}

/// What the finish line must show of one proof, or `None` if it need not run it.
fn requirement<'p>(
    state: &State,
    store: &Store,
    proof: &'p Proof,
    baseline: ObjectId,
    under_way: Option<&PhaseState>,
) -> Option<ProofRequirement<'p>> {
    let id = &proof.info.id;
    let before = state.result(baseline, id).cloned();
    let passes_in_work_tree = state.result(state.tree, id).is_some_and(|result| result.passed);
    let is_being_improved = under_way.is_some_and(|phase_state| state.metrics_to_improve(phase_state).contains(id));
    let must_pass = match under_way {
        None => passes_in_work_tree || state.needed_proofs().contains(id),
        Some(_) => (passes_in_work_tree && !is_being_improved) || proof.info.list_command.is_some(),
    };
    // A check that may stay red has nothing more to show unless it has tests.
    let may_have_tests = before.as_ref().is_none_or(|result| result.test_results.is_some());
    if !must_pass && !may_have_tests && !is_being_improved {
        return None;
    }

    let mut metric_history = MetricHistory { in_work_tree: state.metric_value(id), ..MetricHistory::default() };
    if let Some(score) = state.metrics.scores.get(id) {
        // A goal that was COMPLETE has had its result accepted into the baseline, so that is not measured again.
        if state.finish.completed_fingerprint.is_none() {
            metric_history.baseline_tree = score.baseline.tree.filter(|tree| store.has(*tree));
        }
        metric_history.tolerated_exit = score.baseline.tolerated_exit;
        metric_history.is_noisy = score.is_noisy;
        if is_being_improved && let Some(phase_state) = under_way {
            metric_history.best =
                state.best_tree(phase_state).map(|tree| crate::finish::BestTree { tree, value: score.best });
        }
    }
    Some(ProofRequirement {
        proof,
        strictness: if must_pass { Strictness::MustPass } else { Strictness::NoWorse },
        baseline_result: before,
        passes_in_work_tree,
        has_been_flaky: state.proofs.flaky.contains(id),
        needs_new_tests: state.needs_new_tests(id),
        metric_history,
    })
}
