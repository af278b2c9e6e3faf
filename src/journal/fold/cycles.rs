//! Applies the start and the end of a cycle of `--infinite`.

use super::{edits, metrics};
use crate::contract::{Phase, StepAuthor};
use crate::journal::state::CurrentCycle;
use crate::journal::{AttemptOutcome, Edit, PhaseState, RollbackReason, State};
use crate::workspace::ObjectId;

pub fn started(state: &mut State, number: u32) {
    let phase = Phase { number, name: format!("Cycle {number}"), ..Phase::default() };
    state.cycles.started = number;
    state.cycles.current = Some(CurrentCycle { phase_state: PhaseState::new(phase), start_tree: state.tree });
    state.metrics.set_tree_to_beat(state.tree);
}

/// Makes `tree` the one that the current cycle began with, if a cycle is running.
pub fn restart_from(state: &mut State, tree: ObjectId) {
    if let Some(cycle) = &mut state.cycles.current {
        cycle.start_tree = tree;
        state.metrics.set_tree_to_beat(tree);
    }
}

pub fn ended(state: &mut State, rollback: Option<&Edit>) {
    let Some(CurrentCycle { phase_state, start_tree }) = state.cycles.current.take() else { return };
    let outcome = if let Some(edit) = rollback {
        roll_back(state, edit);
        "rolled back"
    } else if state.tree == start_tree {
        "changed nothing"
    } else {
        keep(state);
        "kept"
    };
    state.cycles.add_to_history(&describe(&phase_state.phase, outcome));
    state.cycles.rollback_reason =
        if rollback.is_some() { Some(phase_state.failure.unwrap_or_default()) } else { None };
    state.cycles.empty_cycles = if state.tree == start_tree { state.cycles.empty_cycles + 1 } else { 0 };
    state.baseline.tree = state.tree;
    state.proofs.require_green(state.tree);
}

fn roll_back(state: &mut State, edit: &Edit) {
    let reason = match state.assessment() {
        Some(AttemptOutcome::Rejected(reason)) => *reason,
        _ => RollbackReason::Worse,
    };
    state.metrics.close_attempts(&AttemptOutcome::Rejected(reason));
    edits::apply(state, None, edit);
    state.proofs.latest = state.proofs.results_on(state.tree);
}

fn keep(state: &mut State) {
    if let Some(report) = state.finish.report.clone()
        && !report.numbers.is_empty()
    {
        metrics::keep_tree(state, None, &report, &AttemptOutcome::Better);
    }
    if let Some(commit) = &state.delivery.last_commit {
        state.originals_commit = Some(commit.clone());
    }
}

fn describe(cycle: &Phase, outcome: &str) -> String {
    let planned = cycle.steps.iter().filter(|step| step.author == StepAuthor::Planner);
    let steps: Vec<&str> = planned.map(|step| step.text.as_str()).collect();
    format!("Cycle {} ({outcome}): {}", cycle.number, steps.join("; "))
}
