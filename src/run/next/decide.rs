//! The order of a session: the baseline, intake, the plan, the phases and the finish line.

use super::action::Action;
use super::situation::Situation;
use super::{finish, infinite, metrics, phase, work_list};
use crate::contract::StepAuthor;
use crate::ids::ProofId;
use crate::journal::{EndCause, Ending, Event, Mode, PhaseState, State};
use crate::text;

/// Each change from outside a turn means proving and verifying again. That spends no iteration, so it needs a limit.
const MAX_DRIFTS: usize = 5;

pub fn action(situation: Situation) -> Action {
    let state = situation.state;
    if let Some(action) = prepare(situation) {
        return action;
    }
    match state.session.unwrap_or_default() {
        Mode::Infinite => infinite::action(situation),
        Mode::Recheck | Mode::ReproveOnly => finish::action(situation),
        Mode::Plan => intake(state).or_else(|| plan(situation)).unwrap_or_else(|| Action::End(planned_ending(state))),
        Mode::Run => intake(state)
            .or_else(|| run_fixers_first(situation))
            .or_else(|| try_finish_line_first(situation))
            .or_else(|| plan(situation))
            .or_else(|| wait_for_approval(state))
            .or_else(|| phase::action(situation))
            .unwrap_or_else(|| finish::action(situation)),
    }
}

/// What must be done first in every mode.
fn prepare(situation: Situation) -> Option<Action> {
    let state = situation.state;
    if let Some(phase_state) = state.phase_states.iter().find(|phase_state| phase_state.lane.is_some()) {
        return Some(Action::Merge(phase_state.phase.number));
    }
    if !state.proofs.has_baseline_run {
        return Some(Action::RunBaseline);
    }
    let obstacle = missing_program(state).or_else(|| work_list::empty_list(state)).or_else(|| endless_drift(state));
    if let Some(ending) = obstacle {
        return Some(Action::End(ending));
    }
    if is_rehearsal_due(situation) {
        return Some(Action::Rehearse);
    }
    metrics::measure_baselines(state).or_else(|| metrics::restore_set_aside(state))
}

fn is_rehearsal_due(situation: Situation) -> bool {
    let state = situation.state;
    let may_take_agent_turns =
        !situation.limits.is_agentless && !matches!(state.session, Some(Mode::Recheck | Mode::ReproveOnly));
    // Once there is work in the tree, a disagreement with the clean checkout may be the worker's to fix.
    let is_untouched = state.iteration == 0 && state.tree == state.baseline.tree;
    may_take_agent_turns && is_untouched && !state.proofs.is_rehearsed
}

/// Blocks the run if a required check can't start, or if no proof at all can.
fn missing_program(state: &State) -> Option<Ending> {
    // Once an agent has been at the tree, a missing program may be its doing, and is its to fix.
    if state.tree != state.baseline.tree {
        return None;
    }
    let resolved = &state.goal;
    let error_of = |id: &ProofId| state.result(state.tree, id)?.missing_program.as_ref();
    let mut ids: Vec<&ProofId> = resolved.required_proofs().collect();
    if resolved.proofs.iter().all(|proof| error_of(&proof.id).is_some()) {
        ids.extend(resolved.proofs.iter().map(|proof| &proof.id));
    }
    let (id, error) = ids.into_iter().find_map(|id| Some((id, error_of(id)?)))?;
    let info = resolved.proof(id)?;
    let reason = format!(
        "The {} check (`{}`) cannot run because a program is not installed: {error}",
        info.name,
        text::one_line(&info.command, 120)
    );
    let options = vec![
        "Install the program or the project's dependencies, or add its folder to PATH (cron's is short), then run again".into(),
        format!("Change or remove the {} check in goal.config.yml, then run again", info.name),
        "In CI, let `setup` in goal.config.yml install it, then run again".into(),
    ];
    Some(Ending::blocked(EndCause::Environment, reason, options))
}

fn endless_drift(state: &State) -> Option<Ending> {
    let last = state.edits_outside_turns.iter().filter(|edit| edit.before != edit.after).nth(MAX_DRIFTS - 1)?;
    if let Some(ending) = &state.previous_ending {
        return Some(ending.clone());
    }
    let reason = format!(
        "The tree keeps changing outside any turn, so no proof of it lasts. Changed last: {}.",
        text::list(&last.paths, 10)
    );
    let options = vec![
        "Stop what writes there (a git hook, a running program, or a proof that uses an absolute path), then run again"
            .into(),
        "Untrack those files and have git ignore them, then run again".into(),
    ];
    Some(Ending::blocked(EndCause::Environment, reason, options))
}

fn intake(state: &State) -> Option<Action> {
    if !state.goal.awaits_intake() {
        return None;
    }
    Some(if state.intake.is_some() { Action::WriteCriteria } else { Action::Intake })
}

/// Fixers cost nothing, so they run before the first worker does.
fn run_fixers_first(situation: Situation) -> Option<Action> {
    let state = situation.state;
    let has_worked = state.phase_states.iter().any(|phase_state| phase_state.last_work.is_some());
    if has_worked || awaits_approval(state) {
        return None;
    }
    let needed = Vec::from_iter(state.needed_proofs());
    let has_run_a_fixer = !state.proofs.trees_after_fixer.is_empty();
    if has_run_a_fixer && let Some(prove) = situation.prove(None, &needed) {
        return Some(prove);
    }
    situation.fix(&needed)
}

/// A refactoring goal is green before it starts, and a fixer may have done all there is to do.
fn try_finish_line_first(situation: Situation) -> Option<Action> {
    let state = situation.state;
    if situation.limits.is_agentless {
        return Some(wait_for_approval(state).unwrap_or_else(|| finish::action(situation)));
    }
    if state.needs_any_new_tests() && state.tree == state.baseline.tree {
        return None;
    }
    let is_unplanned = state.phase_states.is_empty() || !unplanned_phases(state).is_empty();
    let has_no_steps = is_unplanned && !state.phase_states.iter().any(PhaseState::has_pending_steps);
    let mut steps = state.phase_states.iter().flat_map(|phase_state| &phase_state.phase.steps);
    let is_done_by_fixers = state.iteration == 0
        && !state.proofs.trees_after_fixer.is_empty()
        && !state.was_reopened
        && steps.all(|step| step.author == StepAuthor::Planner);
    let is_refuted =
        state.finish.verdict.as_ref().is_some_and(|verdict| !verdict.verified && verdict.tree == state.tree);
    if (has_no_steps || is_done_by_fixers) && !is_refuted && situation.is_all_green() {
        return Some(finish::action(situation));
    }
    None
}

fn plan(situation: Situation) -> Option<Action> {
    let state = situation.state;
    if situation.limits.is_agentless {
        return None;
    }
    let action = if state.phase_states.is_empty() {
        if state.goal.work_list().is_some() {
            return Some(Action::Record(Event::ListPlanned));
        }
        Action::PlanMaster
    } else {
        let unplanned = unplanned_phases(state);
        if unplanned.is_empty() {
            return None;
        }
        Action::PlanPhases(unplanned)
    };
    Some(situation.end_if_out_of_iterations().unwrap_or(action))
}

/// The phases that have never had a plan.
fn unplanned_phases(state: &State) -> Vec<u32> {
    let unplanned =
        state.phase_states.iter().filter(|phase_state| phase_state.needs_plan() && phase_state.times_reopened == 0);
    unplanned.map(|phase_state| phase_state.phase.number).collect()
}

fn planned_ending(state: &State) -> Ending {
    let steps: usize = state.phase_states.iter().map(|phase_state| phase_state.phase.pending_steps().count()).sum();
    let mut reason = format!(
        "The plan has {} and {} to do.",
        text::count(state.phase_states.len(), "phase"),
        text::count(steps, "step")
    );
    if state.goal.work_list().is_some() {
        reason += &format!(" The list has {}.", text::count(state.work_list.items.len(), "item"));
    }
    Ending::new(EndCause::Planned, reason)
}

fn awaits_approval(state: &State) -> bool {
    state.settings.require_approval && !state.is_plan_approved
}

fn wait_for_approval(state: &State) -> Option<Action> {
    if !awaits_approval(state) {
        return None;
    }
    Some(Action::End(Ending::new(EndCause::Approval, "The plan is waiting for approval. Nothing has been changed.")))
}
