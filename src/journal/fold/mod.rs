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

use super::{Cause, Event, Outcome, PhaseState, Record, State};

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
        self.lendable.apply(event);
        if outdates_finish_report(self, event) {
            self.finish.gate = None;
        }
        if ends_conversations(self, event) {
            self.relay.fresh_starts += 1;
        }
        dispatch(self, event);
    }
}

fn dispatch(state: &mut State, event: &Event) {
    match event {
        Event::Pinned { outline, sealed } => sessions::goal_resolved(state, outline, *sealed),
        Event::SessionStarted { mode, terms, sealed } => sessions::started(state, *mode, terms, *sealed),
        Event::Ended { ending, left } => sessions::ended(state, ending, left),
        Event::Resumed { answer } => sessions::resume(state, answer.as_deref()),
        Event::Approved => {
            state.approved = true;
            state.ending.take_if(|ending| ending.cause == Cause::Approval);
        }

        Event::Baseline { pinned, commit } => trees::baseline_taken(state, *pinned, commit.as_ref()),
        Event::Adopted { before, after, baseline, cycle_start, .. } => {
            state.baseline = *baseline;
            trees::user_edits_adopted(state, *before, *after);
            if let Some(tree) = cycle_start {
                cycles::restart_from(state, *tree);
            }
        }
        Event::Moved { tree, baseline } => trees::moved_to_clone(state, *tree, *baseline),
        Event::Drifted { edit } => trees::changed_outside_turn(state, edit),
        Event::Restoring(restore) => trees::restore_began(state, restore),
        Event::Restored => state.restoring = None,

        Event::TurnStarted { sealed, role, phase, .. } => {
            state.sealed = *sealed;
            turns::started(state, *role, *phase);
        }
        Event::TurnEnded(turn) => turns::ended(state, turn),

        Event::Proved(proved) => proofs::proved(state, proved),
        Event::Rehearsed { .. } => state.proofs.rehearsed = true,
        Event::DependenciesNoted { .. } => {
            // Between sessions, this means that the user has installed something.
            if state.session.is_none() {
                state.proofs.forget_red(state.tree);
            }
        }
        Event::Fixed { proof, edit, .. } => {
            state.proofs.fixes.entry(proof.clone()).or_default().push(edit.after);
            edits::apply(state, None, edit);
        }
        Event::Gated(report) => proofs::finish_line_ran(state, report),
        Event::AmendmentsApproved { ids } => state.finish.approved_findings.extend(ids.iter().cloned()),

        Event::PlanAdopted { phases } => phases::plan_adopted(state, phases),
        Event::ListPlanned => phases::plan_work_list(state),
        Event::StepsProved { phase } => state.update_phase(*phase, PhaseState::mark_last_work_done),
        Event::Reopened { phase, failure, signature, repair } => {
            phases::reopened(state, *phase, failure, signature, repair.as_deref());
        }
        Event::Stalled { phase } => state.update_phase(*phase, PhaseState::stall),
        Event::PhaseBlocked { phase, ending } => {
            state.update_phase(*phase, |phase_state| phase_state.blocked = Some(ending.clone()));
        }
        Event::PhaseCompleted { phase } => {
            state.proofs.require_green(state.tree);
            state.update_phase(*phase, PhaseState::complete);
        }
        Event::Forked { phases } => phases::forked(state, phases),
        Event::Merged { phase, edit, conflicts } => phases::merged(state, *phase, edit, conflicts),

        Event::BaselinesMeasured { baselines, .. } => {
            metrics::set_baselines(state, baselines);
            state.metrics.are_baselines_current = true;
        }
        Event::Assessed { phase, report } => metrics::assessed(state, *phase, report),
        Event::RolledBack { edit, reason } => metrics::rolled_back(state, edit, *reason),
        Event::TakenUp { edit } => metrics::set_aside_work_restored(state, edit),
        Event::Inherited { baselines, items } => {
            metrics::set_baselines(state, baselines);
            state.metrics.scores.retain(|id, _| state.outline.label(id).is_some());
            state.list.add(items);
        }

        Event::Parked { items, edit } => {
            state.list.park(items);
            edits::apply(state, None, edit);
        }
        Event::ItemsDropped { items } => state.list.remove(items),

        Event::CycleStarted { number } => cycles::started(state, *number),
        Event::CycleEnded { rollback } => cycles::ended(state, rollback.as_ref()),

        Event::Requested(request) => rounds::requested(state, request),
        Event::BaseMerged(merge) => rounds::base_merged(state, merge),

        // These change only the parts of the state that have an `apply` of their own.
        Event::IgnoredNoted { .. }
        | Event::SessionChained
        | Event::Committed { .. }
        | Event::CommitDeferred
        | Event::CommitRefused { .. }
        | Event::Answered { .. }
        | Event::Branched { .. }
        | Event::Undelivered { .. }
        | Event::Published { .. } => {}
    }
}

/// Whether the finish line might now judge the same tree differently.
fn outdates_finish_report(state: &State, event: &Event) -> bool {
    match event {
        Event::Pinned { .. } | Event::Baseline { .. } | Event::Resumed { .. } => true,
        Event::SessionStarted { mode, .. } => {
            // COMPLETE must never depend on the clean checkout of an earlier invocation.
            let has_passed = state.finish.gate.as_ref().is_some_and(|report| report.failures().next().is_none());
            has_passed || sessions::must_prove_again(state, *mode)
        }
        Event::TurnEnded(turn) => matches!(&turn.outcome, Outcome::Work(work) if work.edit.installed),
        _ => false,
    }
}

/// Whether what agents remember from their conversations would now mislead them.
fn ends_conversations(state: &State, event: &Event) -> bool {
    match event {
        // Intake's own change to the contract is part of its conversation.
        Event::Pinned { .. } => state.intake.is_none(),
        Event::PlanAdopted { phases } => phases.is_empty(),
        Event::Stalled { .. } | Event::Restoring(_) | Event::Moved { .. } | Event::CycleStarted { .. } => true,
        _ => false,
    }
}
