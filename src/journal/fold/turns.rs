//! What an agent's turn does to the state.

use std::sync::Arc;

use crate::contract::Author;
use crate::journal::{Outcome, PhaseState, Scope, State, TurnEnded, Verdict, Work, WorkStatus};

impl State {
    pub(super) fn turn_ended(&mut self, turn: &TurnEnded) {
        match &turn.outcome {
            Outcome::Void(_) => {}
            Outcome::Criteria(intake) => {
                self.suggested_may_edit.clone_from(&intake.suggested_may_edit);
                self.has_intakes_criteria |= intake.drew_the_criteria();
                self.terms.written = intake.budget.or(self.terms.written);
                self.intake = Some(intake.clone());
            }
            Outcome::Plan(phases) => self.set_plan(phases),
            Outcome::Steps { phase, steps } => {
                self.with_phase_state(*phase, |phase_state| phase_state.add_steps(steps, Author::Planner))
            }
            Outcome::Work(work) => self.worked(work),
            Outcome::Refused { phase, edit } => drop(self.edited(Some(*phase), edit)),
            Outcome::Verdict(verdict) => self.judged(verdict),
        }
    }

    fn worked(&mut self, work: &Arc<Work>) {
        self.iteration = self.iteration.max(work.iteration);
        // Its prompt named these, so each goes back to a worker only once.
        let was_asked = self.phase_state(work.phase).is_some_and(PhaseState::awaits_repair)
            && work.status != WorkStatus::Interrupted;
        if let Some(open) = self.open_findings().filter(|open| was_asked && open.failures.is_empty()) {
            let subjects = open.amendments.iter().map(|amendment| amendment.subject.clone());
            let asked: Vec<String> = subjects.chain(open.flags.iter().map(|flag| flag.path.clone())).collect();
            self.finish.queried.extend(asked);
        }
        self.finish.declared.extend(work.amends.iter().map(|declared| (declared.path.clone(), declared.why.clone())));
        // The worker may have answered the verifier without changing a file.
        self.finish.verdict.take_if(|verdict| !verdict.verified);
        self.relay.worked(work);
        self.drifts.clear();
        self.proofs.fixes.clear();
        if self.proofs.may_have_healed {
            self.proofs.forget_red(work.edit.after);
        }
        self.begin_attempt(work);
        let is_new = self.edited(Some(work.phase), &work.edit);
        if work.items.is_empty() {
            self.with_phase_state(work.phase, |phase_state| phase_state.worked(work, is_new));
        } else {
            self.list.worked(work);
            self.with_phase_state(work.phase, |phase_state| phase_state.last_work = Some(work.clone()));
        }
        self.was_sent_back = false;
        self.failed_turns = match work.status {
            WorkStatus::Failed => self.failed_turns + 1,
            WorkStatus::Interrupted => self.failed_turns,
            _ => 0,
        };
    }

    fn judged(&mut self, verdict: &Verdict) {
        self.finish.judgements.extend(verdict.criteria.iter().map(|said| (said.id.clone(), said.clone())));
        if !verdict.verified && self.metrics.best.is_some_and(|best| best.tree == verdict.tree) {
            self.distrust_best();
        }
        match verdict.scope {
            Scope::Goal | Scope::Suppressions => self.finish.verdict = Some(verdict.clone()),
            Scope::Step(phase) | Scope::Phase(phase) => self.with_phase_state(phase, |phase_state| {
                if verdict.scope == Scope::Step(phase) && !verdict.verified {
                    phase_state.untick();
                }
                phase_state.review = Some(verdict.clone());
            }),
        }
    }
}
