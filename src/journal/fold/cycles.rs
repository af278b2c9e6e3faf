//! Applies the start and the end of a cycle of `--infinite`.

use super::{edits, metrics};
use crate::contract::{Author, Phase};
use crate::journal::{Edit, Fate, PhaseState, RollbackReason, State};
use crate::workspace::Id;

pub fn started(state: &mut State, number: u32) {
    let phase = Phase { number, name: format!("Cycle {number}"), ..Phase::default() };
    state.infinite.cycles = number;
    state.infinite.cycle = Some((PhaseState::new(phase), state.tree));
    state.metrics.set_tree_to_beat(state.tree);
}

/// Makes `tree` the one that the current cycle began with, if a cycle is running.
pub fn restart_from(state: &mut State, tree: Id) {
    if let Some((_, start_tree)) = &mut state.infinite.cycle {
        *start_tree = tree;
        state.metrics.set_tree_to_beat(tree);
    }
}

pub fn ended(state: &mut State, rollback: Option<&Edit>) {
    let Some((phase_state, start_tree)) = state.infinite.cycle.take() else { return };
    let outcome = if let Some(edit) = rollback {
        roll_back(state, edit);
        "rolled back"
    } else if state.tree == start_tree {
        "changed nothing"
    } else {
        keep(state);
        "kept"
    };
    state.infinite.add_to_history(&describe(&phase_state.phase, outcome));
    state.infinite.rolled_back = if rollback.is_some() { Some(phase_state.failure.unwrap_or_default()) } else { None };
    state.infinite.empty_cycles = if state.tree == start_tree { state.infinite.empty_cycles + 1 } else { 0 };
    state.baseline.tree = state.tree;
    state.proofs.require_green(state.tree);
}

fn roll_back(state: &mut State, edit: &Edit) {
    let reason = match state.assessment() {
        Some(Fate::Rejected(reason)) => *reason,
        _ => RollbackReason::Worse,
    };
    state.metrics.close_attempts(&Fate::Rejected(reason));
    edits::apply(state, None, edit);
    state.proofs.latest = state.proofs.results_on(state.tree);
}

fn keep(state: &mut State) {
    if let Some(report) = state.finish.gate.clone()
        && !report.numbers.is_empty()
    {
        metrics::keep_tree(state, None, &report, &Fate::Better);
    }
    if let Some(commit) = &state.delivery.last_commit {
        state.originals_commit = Some(commit.clone());
    }
}

fn describe(cycle: &Phase, outcome: &str) -> String {
    let planned = cycle.steps.iter().filter(|step| step.by == Author::Planner);
    let steps: Vec<&str> = planned.map(|step| step.text.as_str()).collect();
    format!("Cycle {} ({outcome}): {}", cycle.number, steps.join("; "))
}
