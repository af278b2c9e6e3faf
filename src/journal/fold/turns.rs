//! Applies the start and the end of an agent's turn.

use std::sync::Arc;

use super::{edits, metrics, phases};
use crate::config::Role;
use crate::contract::StepAuthor;
use crate::journal::{Intake, PhaseState, State, TurnEnded, TurnOutcome, Verdict, VerdictScope, Work, WorkStatus};

pub fn started(state: &mut State, role: Role, phase: Option<u32>) {
    // A worker whose phase has no step left works on the list.
    if !role.is_read_only()
        && let Some(phase) = phase
        && state.phase_state(phase).is_some_and(|phase_state| !phase_state.has_pending_steps())
    {
        state.work_list.batch_began(state.tree);
    }
}

pub fn ended(state: &mut State, turn: &TurnEnded) {
    match &turn.outcome {
        TurnOutcome::Unusable(_) => {}
        TurnOutcome::Criteria(intake) => record_intake(state, intake),
        TurnOutcome::Plan(plan) => phases::set_plan(state, plan),
        TurnOutcome::Steps { phase, steps } => {
            state.update_phase(*phase, |phase_state| phase_state.add_steps(steps, StepAuthor::Planner));
        }
        TurnOutcome::Work(work) => record_work(state, work),
        TurnOutcome::CutShort { phase, edit } => {
            edits::apply(state, Some(*phase), edit);
        }
        TurnOutcome::Verdict(verdict) => record_verdict(state, verdict),
    }
}

fn record_intake(state: &mut State, intake: &Intake) {
    state.suggested_may_edit.clone_from(&intake.suggested_may_edit);
    if !intake.extends_user_criteria {
        state.intake_wrote_criteria = true;
    }
    state.settings.written_budget = intake.budget.or(state.settings.written_budget);
    state.intake = Some(intake.clone());
}

fn record_work(state: &mut State, work: &Arc<Work>) {
    state.iteration = state.iteration.max(work.iteration);
    let was_repair = state.phase_state(work.phase).is_some_and(PhaseState::awaits_repair);
    if was_repair && work.status != WorkStatus::Interrupted {
        mark_findings_as_asked(state);
    }
    for amendment in &work.amends {
        state.finish.declared_amendments.insert(amendment.path.clone(), amendment.why.clone());
    }
    // The worker may have answered the verifier without changing a file.
    state.finish.verdict.take_if(|verdict| !verdict.verified);
    state.prompt_context.record_work(work);
    state.edits_outside_turns.clear();
    state.proofs.trees_after_fixer.clear();
    if state.proofs.may_be_fixed_by_user {
        state.proofs.forget_red(work.edit.after);
    }
    metrics::begin_attempt(state, work);
    let novelty = edits::apply(state, Some(work.phase), &work.edit);
    if work.items.is_empty() {
        state.update_phase(work.phase, |phase_state| phase_state.record_work(work, novelty));
    } else {
        state.work_list.record_work(work);
        state.update_phase(work.phase, |phase_state| phase_state.last_work = Some(work.clone()));
    }
    state.was_reopened = false;
    state.failed_turns = match work.status {
        WorkStatus::Failed => state.failed_turns + 1,
        WorkStatus::Interrupted => state.failed_turns,
        _ => 0,
    };
}

/// With no failure to fix, the repair's prompt named the amendments and flags. Each goes back to a worker only once.
fn mark_findings_as_asked(state: &mut State) {
    let Some(findings) = state.open_findings().filter(|findings| findings.failures.is_empty()) else { return };
    let mut subjects: Vec<String> = findings.amendments.iter().map(|amendment| amendment.subject.clone()).collect();
    subjects.extend(findings.flags.iter().map(|flag| flag.path.clone()));
    state.finish.asked_about.extend(subjects);
}

fn record_verdict(state: &mut State, verdict: &Verdict) {
    state.finish.record_judgements(verdict);
    // Repairing what the verifier has refused may make the number worse.
    if !verdict.verified && state.metrics.best.is_some_and(|best| best.tree == verdict.tree) {
        state.metrics.accept_unmeasured(state.tree);
    }
    match verdict.scope {
        VerdictScope::Goal | VerdictScope::Suppressions => state.finish.verdict = Some(verdict.clone()),
        VerdictScope::Step(phase) | VerdictScope::Phase(phase) => state.update_phase(phase, |phase_state| {
            if verdict.scope == VerdictScope::Step(phase) && !verdict.verified {
                phase_state.untick_last_steps();
            }
            phase_state.verdict = Some(verdict.clone());
        }),
    }
}
