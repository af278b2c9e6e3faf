//! Applies the results of proofs and of the finish line.

use super::{edits, metrics, phases};
use crate::contract::PhaseStatus;
use crate::finish::Report;
use crate::ids::ProofId;
use crate::journal::{ItemState, Mode, Proved, State};
use crate::proof::ItemResults;

pub fn proved(state: &mut State, proved: &Proved) {
    let is_on_baseline = proved.tree == state.baseline.tree;
    state.proofs.add(proved);
    if is_on_baseline && state.finish.completed.is_none() {
        state.proofs.record_baseline_results(proved);
    }
    if let Some(tree_after) = proved.settled {
        if proved.survey && is_on_baseline {
            state.baseline.tree = tree_after;
        }
        state.metrics.replace_tree(proved.tree, tree_after);
        state.set_tree(proved.lane, tree_after);
    }
    if let Some(items) = &proved.items {
        items_proved(state, items, proved);
    }
    edits::record_metric_values(state);
    if proved.survey {
        baseline_run_ended(state, proved);
    }
    if proved.lane.is_none() {
        state.proofs.latest.extend(state.proofs.results_on(state.tree));
        update_best_iteration(state);
    }
    phases::update_progress(state);
}

pub fn finish_line_ran(state: &mut State, report: &Report) {
    state.proofs.flaky.extend(report.flaky.iter().cloned());
    if state.session != Some(Mode::Recheck) {
        state.finish.new_tests = report.new_tests.clone();
    }
    state.finish.gate = Some(report.clone());
    metrics::finish_line_ran(state, report);
}

fn baseline_run_ended(state: &mut State, proved: &Proved) {
    // A proof that was added to the goal later has its own first result, which is not on the baseline's tree.
    for result in &proved.results {
        if !result.passed && !state.proofs.green.contains(&result.id) {
            state.proofs.began_red.insert(result.id.clone());
        }
    }
    state.proofs.require_green(state.tree);
    state.metrics.are_baselines_current = false;
}

fn update_best_iteration(state: &mut State) {
    let latest = &state.proofs.latest;
    let passes = |id: &ProofId| latest.get(id).is_some_and(|result| result.passed);
    let passing_proofs = state.outline.required().filter(|id| passes(id)).count();
    let tests = latest.values().filter_map(|result| result.census.as_ref());
    let passing_tests = tests.map(|tests| tests.passed).fold(0, u32::saturating_add);
    let score = (passing_proofs, passing_tests);
    // While a metric is being improved, its number decides which iteration is best.
    let has_best_number = state.metrics.best.is_some();
    if state.proofs.best.is_none_or(|(_, best)| score > best && !has_best_number) {
        state.proofs.best = Some((state.iteration, score));
    }
}

fn items_proved(state: &mut State, items: &ItemResults, proved: &Proved) {
    let has_progress = state.list.record_results(items);
    // A finished list may gain an item, for example from the base branch.
    if let Some(phase) = state.phase_with_list()
        && state.list.with_state(ItemState::Open).next().is_some()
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
    if let Some(list) = state.outline.work_list()
        && proved.results.iter().all(|result| result.id != list.id)
    {
        state.proofs.forget_result(state.tree, &list.id);
    }
}
