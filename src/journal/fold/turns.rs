//! What an agent's turn does to the state.

use std::sync::Arc;

use super::push_bounded;
use crate::contract::Author;
use crate::journal::{Outcome, Scope, State, Track, TurnEnded, Verdict, Work, WorkStatus};

const RECENT_ITERATIONS: usize = 10;
const NOTES_KEPT: usize = 40;

impl State {
    pub(super) fn turn_ended(&mut self, turn: &TurnEnded) {
        self.open_turns.remove(&turn.turn);
        self.spend(turn.role.into(), turn.ms);
        self.usage.add(&turn.usage);
        let turned_away =
            turn.usage.tokens() == 0 && turn.failure.as_ref().is_some_and(|failure| failure.kind.is_refusal());
        self.unpriced_turns += u32::from(turn.usage.cost_usd.is_none() && !turned_away);
        match &turn.outcome {
            Outcome::Void(_) => {}
            Outcome::Criteria(intake) => {
                self.suggested_may_edit.clone_from(&intake.suggested_may_edit);
                (self.intake, self.has_intakes_criteria) = (Some(intake.clone()), true);
            }
            Outcome::Plan(phases) => self.set_plan(phases),
            Outcome::Steps { phase, steps } => self.with_track(*phase, |track| track.add_steps(steps, Author::Planner)),
            Outcome::Work(work) => self.worked(work),
            Outcome::Refused { phase, edit } => drop(self.edited(Some(*phase), edit)),
            Outcome::Verdict(verdict) => self.judged(verdict),
        }
    }

    fn worked(&mut self, work: &Arc<Work>) {
        self.iteration = self.iteration.max(work.iteration);
        // Its prompt named these, so each goes back to a worker only once.
        let was_asked =
            self.track(work.phase).is_some_and(Track::awaits_repair) && work.status != WorkStatus::Interrupted;
        if let Some(open) = self.open_findings().filter(|open| was_asked && open.failures.is_empty()) {
            let subjects = open.amendments.iter().map(|amendment| amendment.subject.clone());
            let asked: Vec<String> = subjects.chain(open.flags.iter().map(|flag| flag.path.clone())).collect();
            self.queried.extend(asked);
        }
        self.declared.extend(work.amends.iter().map(|declared| (declared.path.clone(), declared.why.clone())));
        self.reverted.clear();
        self.drifts.clear();
        let is_new = self.edited(Some(work.phase), &work.edit);
        self.with_track(work.phase, |track| track.worked(work, is_new));
        self.failed_turns = match work.status {
            WorkStatus::Failed => self.failed_turns + 1,
            WorkStatus::Interrupted => self.failed_turns,
            _ => 0,
        };
        self.commit_due = work.status == WorkStatus::Done;
        // The worker may have answered the verifier without changing a file.
        self.verdict.take_if(|verdict| !verdict.verified);
        self.fixes.clear();
        for note in &work.notes {
            self.notes.retain(|known| !known.eq_ignore_ascii_case(note));
            push_bounded(&mut self.notes, note.clone(), NOTES_KEPT);
        }
        push_bounded(&mut self.recent, work.clone(), RECENT_ITERATIONS);
    }

    fn judged(&mut self, verdict: &Verdict) {
        self.judgements.extend(verdict.criteria.iter().map(|said| (said.id.clone(), said.clone())));
        match verdict.scope {
            Scope::Goal | Scope::Suppressions => self.verdict = Some(verdict.clone()),
            Scope::Step(phase) | Scope::Phase(phase) => self.with_track(phase, |track| {
                if verdict.scope == Scope::Step(phase) && !verdict.verified {
                    track.untick();
                }
                track.review = Some(verdict.clone());
            }),
        }
    }
}
