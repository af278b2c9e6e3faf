//! Applies the events that change the plan and its phases.

use super::edits;
use crate::contract::{Phase, PhaseStatus};
use crate::journal::phase_state::Lane;
use crate::journal::{Edit, Mode, PhaseState, State};
use crate::text;
use crate::workspace::CONFLICT_SUFFIX;

pub fn plan_adopted(state: &mut State, phases: &[Phase]) {
    if phases.is_empty() {
        state.is_plan_approved = false;
    }
    set_plan(state, phases);
}

pub fn plan_work_list(state: &mut State) {
    set_plan(state, &[Phase { name: "For each".into(), status: PhaseStatus::Planned, ..Phase::default() }]);
}

/// Replaces the plan. A phase with the same number and name as before keeps what was learned about it.
pub fn set_plan(state: &mut State, phases: &[Phase]) {
    let mut previous = std::mem::take(&mut state.phase_states);
    for phase in phases {
        let is_same = |old: &PhaseState| old.phase.number == phase.number && old.phase.name == phase.name;
        let mut phase_state = match previous.iter().position(is_same) {
            Some(index) => previous.swap_remove(index),
            None => PhaseState::default(),
        };
        phase_state.phase = phase.clone();
        phase_state.last_work = None;
        state.phase_states.push(phase_state);
    }
    update_progress(state);
}

/// Gives a goal that needed no plan a phase with this number, so that work can be sent back to it.
pub fn ensure_one_exists(state: &mut State, number: u32) {
    if state.phase_states.is_empty() {
        state.phase_states.push(PhaseState::new(Phase { number, name: "Finish".into(), ..Phase::default() }));
    }
}

pub fn reopened(state: &mut State, phase: u32, failure: &str, signature: &str, repair: Option<&str>) {
    if state.session != Some(Mode::Infinite) {
        ensure_one_exists(state, phase);
    }
    state.was_reopened = true;
    state.update_phase(phase, |phase_state| phase_state.reopen(failure, signature, repair));
    update_progress(state);
}

pub fn forked(state: &mut State, phases: &[u32]) {
    let lane = Lane { base: state.tree, tree: state.tree };
    for phase in phases {
        state.update_phase(*phase, |phase_state| phase_state.lane = Some(lane));
    }
}

pub fn merged(state: &mut State, phase: u32, edit: &Edit, conflicts: &[String]) {
    edits::apply(state, None, edit);
    state.metrics.forget_best();
    state.update_phase(phase, |phase_state| {
        phase_state.lane = None;
        phase_state.merged = true;
    });
    if conflicts.is_empty() {
        return;
    }
    state.had_conflict = true;
    let files = text::list(conflicts, 20);
    let failure = format!("Merging this phase conflicted in {files}.");
    let step = format!(
        "Resolve the merge conflict in {files}, keeping what both phases meant. Remove the conflict markers, \
         or the other version beside it, whose name ends in {CONFLICT_SUFFIX}"
    );
    state.update_phase(phase, |phase_state| phase_state.reopen(&failure, "merge", Some(&step)));
}

/// Compares the results on each unfinished phase's tree with that phase's earlier results.
pub fn update_progress(state: &mut State) {
    for index in 0..state.phase_states.len() {
        let phase_state = &state.phase_states[index];
        if phase_state.is_complete() {
            continue;
        }
        let tree = phase_state.lane.map_or(state.tree, |lane| lane.tree);
        let has_red_proof = state.goal.proofs_of(&phase_state.phase.criteria).any(|id| state.is_red(tree, id));
        // Once the planned steps are done, a repair may be for any proof that the goal needs.
        let ids =
            if phase_state.has_planned_steps() { state.proofs_of_phase(phase_state) } else { state.needed_proofs() };
        let results: Vec<_> = ids.iter().filter_map(|id| state.proofs.result(tree, id)).collect();

        let phase_state = &mut state.phase_states[index];
        phase_state.was_red |= has_red_proof;
        if phase_state.progress.observe(&results) {
            phase_state.record_progress();
            state.failed_turns = 0;
        }
    }
}
