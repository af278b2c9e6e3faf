//! Computes the [`State`] from events. This file dispatches each event, and the files beside it apply them.

mod cycles;
mod edits;
mod metrics;
mod phases;
mod proofs;
mod rounds;
mod sessions;
mod trees;
mod turns;

use super::{EndCause, Event, PhaseState, Record, State, TurnOutcome};

impl State {
    pub fn from_records<'a>(records: impl IntoIterator<Item = &'a Record>) -> State {
        let mut state = State::default();
        for record in records {
            state.apply(record);
        }
        state
    }

    pub fn apply(&mut self, record: &Record) {
        let event = &record.event;
        self.started.get_or_insert(record.at);
        self.last_activity = Some(record.at);
        self.spent.apply(record);
        self.delivery.apply(event);
        self.requests.apply(event);
        self.copyable.apply(event);
        if outdates_finish_report(self, event) {
            self.finish.report = None;
        }
        if ends_conversations(self, event) {
            self.prompt_context.conversation_epoch += 1;
        }
        dispatch(self, event);
    }
}

fn dispatch(state: &mut State, event: &Event) {
    match event {
        Event::GoalResolved { goal: resolved, control_files } => {
            sessions::goal_resolved(state, resolved, *control_files)
        }
        Event::SessionStarted { mode, settings, control_files } => {
            sessions::started(state, *mode, settings, *control_files)
        }
        Event::SessionEnded { ending, session_end: left } => sessions::ended(state, ending, left),
        Event::Resumed { answer } => sessions::resume(state, answer.as_deref()),
        Event::PlanApproved => {
            state.is_plan_approved = true;
            state.ending.take_if(|ending| ending.cause == EndCause::Approval);
        }

        Event::BaselineTaken { snapshot, commit } => trees::baseline_taken(state, *snapshot, commit.as_ref()),
        Event::UserEditsAdopted { before, after, baseline, cycle_start, .. } => {
            state.baseline = *baseline;
            trees::user_edits_adopted(state, *before, *after);
            if let Some(tree) = cycle_start {
                cycles::restart_from(state, *tree);
            }
        }
        Event::MovedToClone { tree, baseline } => trees::moved_to_clone(state, *tree, *baseline),
        Event::ChangedOutsideTurn { edit } => trees::changed_outside_turn(state, edit),
        Event::Restoring(restore) => trees::restore_began(state, restore),
        Event::Restored => state.restoring = None,

        Event::TurnStarted { control_files, role, phase, .. } => {
            state.control_files = *control_files;
            turns::started(state, *role, *phase);
        }
        Event::TurnEnded(turn) => turns::ended(state, turn),

        Event::Proved(proved) => proofs::proved(state, proved),
        Event::Rehearsed { .. } => state.proofs.is_rehearsed = true,
        Event::DependenciesRecorded { .. } => {
            // Between sessions, this means that the user has installed something.
            if state.session.is_none() {
                state.proofs.forget_red(state.tree);
            }
        }
        Event::FixerRan { proof, edit, .. } => {
            state.proofs.trees_after_fixer.entry(proof.clone()).or_default().push(edit.after);
            edits::apply(state, None, edit);
        }
        Event::FinishLineRan(report) => proofs::finish_line_ran(state, report),
        Event::AmendmentsApproved { ids } => state.finish.approved_findings.extend(ids.iter().cloned()),

        Event::PlanAdopted { phases } => phases::plan_adopted(state, phases),
        Event::ListPlanned => phases::plan_work_list(state),
        Event::StepsProved { phase } => state.update_phase(*phase, PhaseState::mark_last_work_done),
        Event::PhaseReopened { phase, failure, signature, repair } => {
            phases::reopened(state, *phase, failure, signature, repair.as_deref());
        }
        Event::PhaseStalled { phase } => state.update_phase(*phase, PhaseState::stall),
        Event::PhaseBlocked { phase, ending } => {
            state.update_phase(*phase, |phase_state| phase_state.blocked = Some(ending.clone()));
        }
        Event::PhaseCompleted { phase } => {
            state.proofs.require_green(state.tree);
            state.update_phase(*phase, PhaseState::complete);
        }
        Event::PhasesForked { phases } => phases::forked(state, phases),
        Event::PhaseMerged { phase, edit, conflicts } => phases::merged(state, *phase, edit, conflicts),

        Event::BaselinesMeasured { baselines, .. } => {
            metrics::set_baselines(state, baselines);
            state.metrics.are_baselines_current = true;
        }
        Event::TreeAssessed { phase, report } => metrics::assessed(state, *phase, report),
        Event::RolledBack { edit, reason } => metrics::rolled_back(state, edit, *reason),
        Event::SetAsideWorkRestored { edit } => metrics::set_aside_work_restored(state, edit),
        Event::Inherited { baselines, items } => {
            metrics::set_baselines(state, baselines);
            state.metrics.scores.retain(|id, _| state.goal.proof(id).is_some());
            state.work_list.add(items);
        }

        Event::ItemsParked { items, edit } => {
            state.work_list.park(items);
            edits::apply(state, None, edit);
        }
        Event::ItemsDropped { items } => state.work_list.remove(items),

        Event::CycleStarted { number } => cycles::started(state, *number),
        Event::CycleEnded { rollback } => cycles::ended(state, rollback.as_ref()),

        Event::Requested(request) => rounds::requested(state, request),
        Event::BaseMerged(merge) => rounds::base_merged(state, merge),

        // These change only the parts of the state that have an `apply` of their own.
        Event::IgnoredFilesRecorded { .. }
        | Event::SessionChained
        | Event::Committed { .. }
        | Event::CommitDeferred
        | Event::CommitRefused { .. }
        | Event::CommentAnswered { .. }
        | Event::Branched { .. }
        | Event::DeliveryFailed { .. }
        | Event::Published { .. } => {}
    }
}

/// Whether the finish line might now judge the same tree differently.
fn outdates_finish_report(state: &State, event: &Event) -> bool {
    match event {
        Event::GoalResolved { .. } | Event::BaselineTaken { .. } | Event::Resumed { .. } => true,
        Event::SessionStarted { mode, .. } => {
            // COMPLETE must never depend on the clean checkout of an earlier invocation.
            let has_passed = state.finish.report.as_ref().is_some_and(|report| report.failures().next().is_none());
            has_passed || sessions::must_prove_again(state, *mode)
        }
        Event::TurnEnded(turn) => matches!(&turn.outcome, TurnOutcome::Work(work) if work.edit.changed_only_ignored),
        _ => false,
    }
}

/// Whether what agents remember from their conversations would now mislead them.
fn ends_conversations(state: &State, event: &Event) -> bool {
    match event {
        // Intake's own change to the contract is part of its conversation.
        Event::GoalResolved { .. } => state.intake.is_none(),
        Event::PlanAdopted { phases } => phases.is_empty(),
        Event::PhaseStalled { .. } | Event::Restoring(_) | Event::MovedToClone { .. } | Event::CycleStarted { .. } => {
            true
        }
        _ => false,
    }
}
