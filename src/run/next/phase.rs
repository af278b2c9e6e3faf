//! What comes next within the plan's phases.

use std::collections::BTreeSet;

use super::action::Action;
use super::send_back::{self, MAKE_GREEN};
use super::situation::Situation;
use super::{commit, finish, metrics, work_list};
use crate::config::ReviewFrequency;
use crate::ids::ProofId;
use crate::journal::{EndCause, Ending, Event, PhaseState, State, VerdictScope, Work, WorkStatus};
use crate::text;
use crate::workspace::ObjectId;

/// Returns `None` once every phase is complete.
pub fn action(situation: Situation) -> Option<Action> {
    let state = situation.state;
    let first_open = state.current_phase()?;
    let is_complete = |number: &u32| state.phase_state(*number).is_none_or(PhaseState::is_complete);
    let is_ready = |phase_state: &&PhaseState| {
        !phase_state.is_complete()
            && phase_state.blocked.is_none()
            && phase_state.phase.depends_on.iter().all(is_complete)
    };
    let ready: Vec<&PhaseState> = state.phase_states.iter().filter(is_ready).collect();
    // A phase that was sent back comes first, or each merged phase would be sent back for the same failure.
    let Some(first) =
        ready.iter().min_by_key(|phase_state| (phase_state.times_reopened == 0, phase_state.has_pending_steps()))
    else {
        // The proofs run first, so that the report shows where the tree stands.
        let prove = situation.prove(None, state.goal.required_proofs());
        return Some(prove.unwrap_or_else(|| Action::End(blocked_ending(state, first_open))));
    };

    // What a blocked phase has left red must be known, so that the others are not blamed for it.
    if trees_of_blocked_phases(state).any(|tree| tree == state.tree)
        && let Some(prove) = situation.prove_all()
    {
        return Some(prove);
    }
    let action = in_phase(situation, first);
    if matches!(action, Action::Work { .. }) && situation.limits.jobs > 1 {
        let forkable = ready.iter().filter(|phase_state| can_have_lane(situation, phase_state));
        let phases: Vec<u32> = forkable.map(|phase_state| phase_state.phase.number).collect();
        if phases.len() > 1 {
            return Some(Action::Fork(phases));
        }
    }
    Some(action)
}

/// Returns `None` when the phase's lane has gone as far as it can before being merged.
pub fn action_in_lane(situation: Situation, phase: u32) -> Option<Action> {
    let state = situation.state;
    let phase_state = state.phase_state(phase).filter(|phase_state| phase_state.blocked.is_none())?;
    if !phase_state.has_pending_steps() {
        let prove = situation.prove(Some(phase), &state.proofs_of_phase(phase_state));
        return prove.or_else(|| review_step(situation, phase_state));
    }
    let action = in_phase(situation, phase_state);
    let works_in_lane = matches!(
        action,
        Action::Prove { .. } | Action::Work { .. } | Action::Review(_) | Action::Record(Event::StepsProved { .. })
    );
    works_in_lane.then_some(action)
}

fn can_have_lane(situation: Situation, phase_state: &PhaseState) -> bool {
    phase_state.has_pending_steps()
        && situation.state.metrics_to_improve(phase_state).is_empty()
        && !phase_state.needs_plan()
        && !phase_state.awaits_repair()
        && !phase_state.is_out_of_turns(situation.limits.escalations)
}

/// The trees on which phases became blocked.
fn trees_of_blocked_phases(state: &State) -> impl Iterator<Item = ObjectId> {
    let blocked = state.phase_states.iter().filter(|phase_state| phase_state.blocked.is_some());
    blocked.filter_map(|phase_state| Some(phase_state.last_work.as_ref()?.edit.after))
}

/// The ending when no open phase can go on: one is blocked, or they wait for each other.
fn blocked_ending(state: &State, first_open: &PhaseState) -> Ending {
    let mut open = state.phase_states.iter().filter(|phase_state| !phase_state.is_complete());
    if let Some(ending) = open.find_map(|phase_state| phase_state.blocked.clone()) {
        return ending.with_option(may_edit_option(state));
    }
    let reason = format!("Phase {} waits for a phase that waits for it.", first_open.phase.number);
    let options = vec!["Correct the Dependencies sections of the phase files, then `visidog resume`".into()];
    Ending::blocked(EndCause::NeedsHuman, reason, options)
}

/// The option to resume with the `--may-edit` globs that intake suggested.
fn may_edit_option(state: &State) -> Option<String> {
    let mut flags = String::new();
    for glob in &state.suggested_may_edit {
        if !state.settings.may_edit.contains(glob)
            && let Ok(quoted) = shlex::try_quote(glob)
        {
            flags += &format!(" --may-edit {quoted}");
        }
    }
    if flags.is_empty() {
        return None;
    }
    Some(format!(
        "If the goal is meant to change tests or settings, approve that in advance: `visidog resume --until-complete{flags}`"
    ))
}

fn in_phase(situation: Situation, phase_state: &PhaseState) -> Action {
    let state = situation.state;
    let phase = phase_state.phase.number;
    if let Some(action) = work_list::action(situation, phase_state) {
        return action;
    }
    let due = proofs_due(situation, phase_state);
    if let Some(action) = situation.prove(Some(phase), &due).or_else(|| metrics::judge_attempt(situation, phase_state))
    {
        return action;
    }

    let tree = state.tree_of(Some(phase));
    let own: Vec<ProofId> = state.goal.proofs_of(&phase_state.phase.criteria).cloned().collect();
    let has_turned_green = phase_state.was_red && situation.red(tree, &own).is_empty();
    if has_turned_green && phase_state.last_work.as_deref().is_some_and(may_be_done_without_saying) {
        return Action::Record(Event::StepsProved { phase });
    }
    if let Some(action) = review_step(situation, phase_state).or_else(|| commit::after_step(situation, phase_state)) {
        return action;
    }
    if are_steps_done(phase_state) {
        return close_phase(situation, phase_state, &own);
    }
    let red = situation.red(tree, &due);
    let escalations = situation.limits.escalations;
    let is_stuck =
        if red.is_empty() { phase_state.is_stalled(escalations) } else { phase_state.is_out_of_turns(escalations) };
    if is_stuck {
        return handle_stall(situation, phase_state, &red);
    }
    if phase_state.needs_plan() {
        return situation.within_limits(Action::PlanPhases(vec![phase]));
    }
    // Once the phase's proofs pass, one turn gets all its remaining steps, and may drop those that are not needed.
    let steps = phase_state.phase.pending_steps().take(if has_turned_green { usize::MAX } else { 1 }).collect();
    situation.within_limits(situation.work(phase_state, steps))
}

fn are_steps_done(phase_state: &PhaseState) -> bool {
    !phase_state.has_pending_steps() && !phase_state.needs_plan()
}

/// The proofs that must have a result before the phase goes on.
fn proofs_due(situation: Situation, phase_state: &PhaseState) -> BTreeSet<ProofId> {
    let state = situation.state;
    let is_at_end = are_steps_done(phase_state);
    let mut due = if is_at_end {
        let all: BTreeSet<ProofId> = state.goal.proofs.iter().map(|proof| proof.id.clone()).collect();
        &all - &state.proofs_left_to_other_phases(phase_state)
    } else if phase_state.awaits_repair() && phase_state.lane.is_none() {
        situation.needed_by(phase_state)
    } else {
        state.proofs_of_phase(phase_state)
    };
    // A whole list takes long to prove, and its batches are proved as they go.
    if let Some(list) = state.goal.work_list()
        && !(is_at_end && work_list::belongs_to(state, phase_state))
    {
        due.remove(&list.id);
    }
    due
}

/// The agent crashed after doing the work, or found nothing to do once the user had stepped in.
fn may_be_done_without_saying(work: &Work) -> bool {
    match work.status {
        WorkStatus::Failed => work.edit.files > 0,
        WorkStatus::Partial => work.edit.files == 0,
        _ => false,
    }
}

fn review_step(situation: Situation, phase_state: &PhaseState) -> Option<Action> {
    if situation.limits.review != ReviewFrequency::Step || phase_state.verdict.is_some() {
        return None;
    }
    let is_step_done = phase_state.last_work.as_ref().is_some_and(|work| work.status == WorkStatus::Done);
    let is_sent_back = phase_state.needs_plan() || phase_state.awaits_repair();
    // The final verifier stands in for the review of the very last step.
    let is_very_last = !phase_state.has_pending_steps() && situation.is_last_open_phase(phase_state);
    if !is_step_done || is_sent_back || is_very_last {
        return None;
    }
    Some(Action::Review(VerdictScope::Step(phase_state.phase.number)))
}

/// The phase's steps are done, and every proof has been run. `own` holds the proofs of its criteria.
fn close_phase(situation: Situation, phase_state: &PhaseState, own: &[ProofId]) -> Action {
    let state = situation.state;
    let phase = phase_state.phase.number;
    let is_last = situation.is_last_open_phase(phase_state);
    let broken_by_others: Vec<ProofId> =
        trees_of_blocked_phases(state).flat_map(|tree| situation.red(tree, &state.proofs.must_stay_green)).collect();
    let must_pass = |id: &&ProofId| {
        is_last || own.contains(id) || (state.proofs.must_stay_green.contains(*id) && !broken_by_others.contains(id))
    };
    let red = situation.red(state.tree, state.needed_proofs().iter().filter(must_pass));
    if !red.is_empty() {
        return send_back::fix_or_send_back(situation, phase_state, &red, repair_step(state, phase_state, &red));
    }

    let criteria = &phase_state.phase.criteria;
    let has_judged =
        state.goal.criteria.iter().any(|criterion| criterion.is_judged && criteria.contains(&criterion.id));
    let needs_review = !is_last && (has_judged || situation.limits.review == ReviewFrequency::Phase);
    match phase_state.verdict.as_ref().filter(|verdict| verdict.scope == VerdictScope::Phase(phase)) {
        Some(verdict) if !verdict.verified => send_back::for_verdict(phase_state, verdict),
        None if needs_review => Action::Review(VerdictScope::Phase(phase)),
        _ => Action::Record(Event::PhaseCompleted { phase }),
    }
}

/// The text of the step that a worker gets for the `red` proofs.
fn repair_step(state: &State, phase_state: &PhaseState, red: &[ProofId]) -> &'static str {
    let passed_in_lane = |id: &ProofId| {
        let result = phase_state.last_work.as_ref().and_then(|work| state.result(work.edit.after, id));
        result.is_some_and(|result| result.passed)
    };
    if phase_state.merged && red.iter().all(|id| state.proofs.must_stay_green.contains(id) || passed_in_lane(id)) {
        "Phases that ran side by side were merged, and the merged tree fails its proofs: make their work fit together"
    } else if red.iter().all(|id| state.metrics_to_improve(phase_state).contains(id)) {
        "Move the number towards its target, by the next most promising change"
    } else {
        MAKE_GREEN
    }
}

/// A stalled phase is planned again once, and then blocked for the user.
fn handle_stall(situation: Situation, phase_state: &PhaseState, red: &[ProofId]) -> Action {
    let phase = phase_state.phase.number;
    // The worker may only have failed to say that it is done.
    if red.is_empty() && !situation.state.was_reopened && phase_state.lane.is_none() {
        if let Some(prove) = situation.prove(None, &situation.needed_by(phase_state)) {
            return prove;
        }
        if situation.is_all_green() {
            return finish::action(situation);
        }
    }
    if !phase_state.replanned {
        return Action::Record(Event::PhaseStalled { phase });
    }

    let mut reason =
        format!("Phase {phase} ({}) has stalled: no progress, even after a new plan.", phase_state.phase.name);
    if let Some(failure) = &phase_state.failure {
        // The first line is enough, unless it only introduces a list.
        let summary = failure.lines().next().filter(|line| !line.ends_with(':')).unwrap_or(failure);
        reason += &format!(" {}", text::one_line(summary, 700));
    } else if !red.is_empty() {
        reason += &format!(" {}.", situation.describe_red(red));
    }
    if let Some(work) = &phase_state.last_work {
        if let Some(reverted) = work.edit.reverted.first() {
            reason += &format!(" Its last change to {} was reverted, as {}.", reverted.path, reverted.why);
        }
        if !work.summary.is_empty() {
            reason += &format!(" The worker last said: {}", text::one_line(&work.summary, 500));
        }
    }
    Action::Record(Event::PhaseBlocked { phase, ending: Ending::blocked(EndCause::NeedsHuman, reason, Vec::new()) })
}
