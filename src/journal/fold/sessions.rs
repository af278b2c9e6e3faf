//! Applies the events around a session: reading the goal, starting, ending and resuming.

use super::phases;
use crate::journal::{EndCause, Ending, Mode, RunSettings, SessionEnd, State};
use crate::proof::ResolvedGoal;
use crate::workspace::ObjectId;

pub fn goal_resolved(state: &mut State, goal: &ResolvedGoal, control_files: ObjectId) {
    let previous = &state.goal;
    let has_new_proof = goal.proofs.iter().any(|proof| previous.proof(&proof.id).is_none());
    if has_new_proof {
        state.proofs.has_baseline_run = false;
        state.proofs.is_rehearsed = false;
    }
    if goal.fingerprint != previous.fingerprint {
        state.finish.judgements.clear();
    }
    if goal.work_list().map(|proof| &proof.list_command) != previous.work_list().map(|proof| &proof.list_command) {
        state.work_list.keep_only_done();
    }
    state.metrics.scores.retain(|id, _| goal.proof(id).is_some());
    state.goal = goal.clone();
    state.control_files = control_files;
    if let Some(intake) = state.intake.take()
        && intake.is_written_in(goal)
        && state.phase_states.is_empty()
    {
        phases::set_plan(state, &intake.phases);
    }
}

pub fn started(state: &mut State, mode: Mode, settings: &RunSettings, control_files: ObjectId) {
    if must_prove_again(state, mode) {
        forget_results(state);
    }
    let previous_ending = state.ending.take();
    state.previous_ending = if mode == Mode::ReproveOnly { previous_ending } else { None };
    state.session = Some(mode);
    state.mode = mode;
    state.settings = settings.clone();
    state.control_files = control_files;
    state.cycles.empty_cycles = 0;
    state.edits_outside_turns.clear();
}

pub fn ended(state: &mut State, ending: &Ending, session_end: &SessionEnd) {
    state.session = None;
    state.previous_ending = None;
    state.session_end = session_end.clone();
    state.tree_at_ending = state.tree;
    if ending.cause == EndCause::Verified {
        state.finish.completed_fingerprint = Some(state.goal.fingerprint.clone());
        state.metrics.accept_unmeasured(state.tree);
    }
    state.ending = Some(ending.clone());
}

pub fn resume(state: &mut State, answer: Option<&str>) {
    let was_ready_for_review = state.ended_by(EndCause::Review);
    if state.ended_by(EndCause::Approval) {
        state.is_plan_approved = true;
    }
    if state.ended_by(EndCause::Environment) {
        forget_results(state);
    }
    if answer.is_some() || state.ended_by(EndCause::NeedsHuman) {
        state.work_list.unpark();
        state.metrics.assessed.take_if(|assessed| !assessed.outcome.is_kept());
    }
    let ending = state.ending.take();
    state.proofs.may_be_fixed_by_user = true;
    if let Some(answer) = answer {
        if was_ready_for_review {
            reopen_for_answer(state);
        }
        state.prompt_context.record_answer(ending.as_ref(), answer);
        state.finish.verdict = None;
    } else {
        drop_blocked_repairs(state);
    }
    for phase_state in &mut state.phase_states {
        phase_state.unblock();
    }
    state.finish.verdict.take_if(|verdict| !verdict.verified);
    state.failed_turns = 0;
    state.proofs.trees_after_fixer.clear();
}

/// Whether a session in this mode distrusts earlier results, because something outside the tree may have changed.
pub fn must_prove_again(state: &State, mode: Mode) -> bool {
    matches!(mode, Mode::Recheck | Mode::ReproveOnly) || state.ended_by(EndCause::Environment)
}

fn forget_results(state: &mut State) {
    state.proofs.forget(state.tree);
    state.proofs.has_baseline_run = false;
    state.delivery.commit_refusal = None;
}

/// An answer to a run that was ready for review asks for more work.
fn reopen_for_answer(state: &mut State) {
    phases::ensure_one_exists(state, 0);
    if let Some(last) = state.phase_states.last_mut() {
        let failure = "A person has read the amendments, and has answered instead of approving them.";
        last.reopen(failure, "review", Some("Do what the person's latest answer asks"));
    }
}

/// The user may have fixed the failure, and the proofs can show that without a worker's turn.
fn drop_blocked_repairs(state: &mut State) {
    for phase_state in &mut state.phase_states {
        if phase_state.is_blocked_on_repair() {
            phase_state.drop_repair();
            state.proofs.forget_red(state.tree);
        }
    }
}
