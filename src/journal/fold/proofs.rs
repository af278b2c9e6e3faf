//! Applies the results of proofs and of the finish line.

use super::{edits, metrics, phases};
use crate::contract::PhaseStatus;
use crate::finish::FinishReport;
use crate::ids::ProofId;
use crate::journal::state::BestIteration;
use crate::journal::{ItemState, Mode, Proved, State};
use crate::proof::ItemResults;

pub fn proved(state: &mut State, proved: &Proved) {
    let is_on_baseline = proved.tree == state.baseline.tree;
    state.proofs.add(proved);
    if is_on_baseline && state.finish.completed_fingerprint.is_none() {
        state.proofs.record_baseline_results(proved);
    }
    if let Some(tree_after) = proved.tree_after {
        if proved.is_baseline_run && is_on_baseline {
            state.baseline.tree = tree_after;
        }
        state.metrics.replace_tree(proved.tree, tree_after);
        state.set_tree(proved.lane, tree_after);
    }
    if let Some(items) = &proved.items {
        items_proved(state, items, proved);
    }
    edits::record_metric_values(state);
    if proved.is_baseline_run {
        baseline_run_ended(state, proved);
    }
    if proved.lane.is_none() {
        state.proofs.latest.extend(state.proofs.results_on(state.tree));
        update_best_iteration(state);
    }
    phases::update_progress(state);
}

pub fn finish_line_ran(state: &mut State, report: &FinishReport) {
    state.proofs.flaky.extend(report.flaky.iter().cloned());
    if state.session != Some(Mode::Recheck) {
        state.finish.new_tests = report.new_tests.clone();
    }
    state.finish.report = Some(report.clone());
    metrics::finish_line_ran(state, report);
}

fn baseline_run_ended(state: &mut State, proved: &Proved) {
    // A proof that was added to the goal later has its own first result, which is not on the baseline's tree.
    for result in &proved.results {
        if !result.passed && !state.proofs.must_stay_green.contains(&result.id) {
            state.proofs.began_red.insert(result.id.clone());
        }
    }
    state.proofs.require_green(state.tree);
    state.metrics.are_baselines_current = false;
}

fn update_best_iteration(state: &mut State) {
    let latest = &state.proofs.latest;
    let passes = |id: &ProofId| latest.get(id).is_some_and(|result| result.passed);
    let passing_proofs = state.goal.required_proofs().filter(|id| passes(id)).count();
    let tests = latest.values().filter_map(|result| result.test_results.as_ref());
    let passing_tests = tests.map(|tests| tests.passed).fold(0, u32::saturating_add);
    let current = BestIteration { iteration: state.iteration, passing_proofs, passing_tests };
    // While a metric is being improved, its number decides which iteration is best.
    let has_best_number = state.metrics.best.is_some();
    if state.proofs.best_iteration.is_none_or(|best| current.beats(&best) && !has_best_number) {
        state.proofs.best_iteration = Some(current);
    }
}

fn items_proved(state: &mut State, items: &ItemResults, proved: &Proved) {
    let has_progress = state.work_list.record_results(items);
    // A finished list may gain an item, for example from the base branch.
    if let Some(phase) = state.work_list_phase()
        && state.work_list.with_state(ItemState::Open).next().is_some()
    {
        for phase_state in &mut state.phase_states {
            if phase_state.phase.number == phase && phase_state.is_complete() {
                phase_state.phase.status = PhaseStatus::Planned;
            }
        }
    }
    if !has_progress {
        return;
    }
    state.failed_turns = 0;
    if state.iteration > 0 {
        state.delivery.commit_due = true;
    }
    // If only some items were proved, the result of the whole list on this tree is out of date.
    if let Some(list) = state.goal.work_list()
        && proved.results.iter().all(|result| result.id != list.id)
    {
        state.proofs.forget_result(state.tree, &list.id);
    }
}
