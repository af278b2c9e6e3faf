//! One phase, with what the run has learned while working on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::progress::Progress;
use super::{Ending, Verdict, Work, WorkStatus};
use crate::contract::{Author, Phase, PhaseStatus, Step, StepState};
use crate::workspace::Id;

/// Finished steps of the planner's beyond this many are forgotten, so that a plan stays bounded.
const FINISHED_STEPS_KEPT: usize = 30;
/// Turns without progress that make a stall, and after which a stronger worker takes over.
const PATIENCE: u32 = 3;
const TRIES_OF_EACH_WORKER: u32 = 2;

/// How many turns in a row may get nowhere, with so many stronger workers to try.
pub fn patience(escalations: usize) -> u32 {
    PATIENCE.max(TRIES_OF_EACH_WORKER.saturating_mul(escalations as u32 + 1))
}

#[derive(Clone, Debug, Default)]
pub struct PhaseState {
    pub phase: Phase,
    /// How often the phase was reopened.
    pub cycle: u32,
    /// Why it was last reopened.
    pub failure: Option<String>,
    pub last_work: Option<Arc<Work>>,
    /// The verifier's word on this phase since its last work.
    pub review: Option<Verdict>,
    /// One of its own proofs was seen red, and its rest has not been handed over since.
    pub was_red: bool,
    pub blocked: Option<Ending>,
    pub lane: Option<Lane>,
    /// It has run in a lane, and the merged tree has not been fixed for it yet.
    pub merged: bool,
    /// A stall has already had its one new plan.
    pub replanned: bool,
    /// Turns in a row without progress, and how many of those the last worker took.
    attempts: u32,
    attempts_of_worker: u32,
    /// The last turn left a tree that the run had not had before.
    has_new_tree: bool,
    pub(super) progress: Progress,
    /// Of what the finish line, the verifier or a hook has sent back.
    signatures: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub(super) enum TakenBack {
    /// The session ended first.
    Unjudged,
    /// The phase is only about its numbers, and the step did not help them.
    AsFailedIdea,
    /// The step may be needed for another criterion, so it is tried again.
    AsTooCostly,
}

/// A phase's own copy of the tree, while phases run side by side.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    pub base: Id,
    pub tree: Id,
}

impl PhaseState {
    pub fn new(phase: Phase) -> Self {
        PhaseState { phase, ..PhaseState::default() }
    }

    pub fn is_complete(&self) -> bool {
        self.phase.status == PhaseStatus::Complete
    }

    pub fn needs_plan(&self) -> bool {
        self.phase.status == PhaseStatus::Pending
    }

    pub fn has_pending(&self) -> bool {
        self.phase.pending().next().is_some()
    }

    /// The runner has added a step to fix something, and it is not done yet.
    pub fn awaits_repair(&self) -> bool {
        self.phase.steps.iter().any(|step| step.by == Author::Runner && step.state == StepState::Pending)
    }

    /// Steps of a person or a planner are still to do.
    pub fn has_steps_of_plan(&self) -> bool {
        self.phase.steps.iter().any(|step| step.by != Author::Runner && step.state == StepState::Pending)
    }

    /// `troubled`: something of the phase is red. Ticking off steps that were done already is no stall.
    pub fn is_stalled(&self, troubled: bool, escalations: usize) -> bool {
        let unfinished = self.last_work.as_ref().is_some_and(|work| work.status != WorkStatus::Done);
        self.attempts >= patience(escalations) && (troubled || unfinished || self.cycle > 0)
    }

    /// Which worker takes the next turn: 0 is the usual one, and each further number a stronger one.
    pub fn level(&self) -> usize {
        let is_same_step = |last: &&Arc<Work>| {
            self.awaits_repair() || self.phase.pending().next().is_some_and(|next| last.steps.contains(&next))
        };
        let last = self.last_work.as_ref().filter(is_same_step).filter(|_| !self.replanned || self.attempts > 0);
        last.map_or(0, |last| last.level + usize::from(self.attempts_of_worker >= TRIES_OF_EACH_WORKER))
    }

    /// The proofs, or whoever sent the work back, have seen it get further.
    pub(super) fn advance(&mut self) {
        self.attempts = 0;
        self.attempts_of_worker = 0;
        self.replanned = false;
    }

    pub(super) fn add_steps(&mut self, texts: &[String], by: Author) {
        let forgettable = |step: &Step| step.by != Author::Human && step.state != StepState::Pending;
        let mut excess =
            self.phase.steps.iter().filter(|step| forgettable(step)).count().saturating_sub(FINISHED_STEPS_KEPT);
        self.phase.steps.retain(|step| {
            let forget = excess > 0 && forgettable(step);
            excess -= usize::from(forget);
            !forget
        });
        self.phase.steps.extend(texts.iter().map(|text| Step { text: text.clone(), state: StepState::Pending, by }));
        self.phase.status = PhaseStatus::Planned;
    }

    pub(super) fn worked(&mut self, work: &Arc<Work>, made_new_tree: bool) {
        match &work.status {
            WorkStatus::Done => self.tick(work),
            WorkStatus::Blocked(ending) => self.blocked = Some(ending.clone()),
            WorkStatus::Partial | WorkStatus::Failed | WorkStatus::Interrupted | WorkStatus::Conflicted => {}
        }
        if work.status != WorkStatus::Interrupted {
            let is_same_worker = self.last_work.as_ref().is_some_and(|last| last.level == work.level);
            self.attempts_of_worker = if is_same_worker { self.attempts_of_worker + 1 } else { 1 };
            self.attempts += 1;
            self.has_new_tree = made_new_tree;
            // Whether the last step has got anywhere is for the proofs to say.
            if work.status == WorkStatus::Done && self.has_steps_of_plan() {
                self.attempts_of_worker = 0;
                self.attempts = if made_new_tree { 0 } else { self.attempts };
            }
            self.was_red &= work.steps.len() == 1;
        }
        self.review = None;
        self.last_work = Some(work.clone());
    }

    pub(super) fn tick(&mut self, work: &Work) {
        for (index, step) in self.phase.steps.iter_mut().enumerate().filter(|(index, _)| work.steps.contains(index)) {
            step.state = match work.dropped.iter().find(|(dropped, _)| *dropped == index) {
                Some(_) if step.by != Author::Planner => StepState::Pending,
                Some((_, reason)) => StepState::Dropped(reason.clone()),
                None => StepState::Done,
            };
        }
    }

    /// The verifier found the last step unfinished.
    pub(super) fn untick(&mut self) {
        let steps = self.last_work.iter().flat_map(|work| work.steps.clone()).collect::<Vec<_>>();
        for (_, step) in self.phase.steps.iter_mut().enumerate().filter(|(index, _)| steps.contains(index)) {
            step.state = StepState::Pending;
        }
    }

    /// The changes of these steps have been rolled back.
    pub(super) fn take_back(&mut self, texts: &[String], how: TakenBack) {
        for text in texts {
            let Some(step) = self.phase.steps.iter_mut().rfind(|step| step.text == *text) else { continue };
            step.state = match (step.by, how) {
                (Author::Runner, _) => continue,
                (_, TakenBack::Unjudged | TakenBack::AsTooCostly) => StepState::Pending,
                (Author::Planner, TakenBack::AsFailedIdea) => StepState::Dropped("rolled back".into()),
                // Only a person drops a step of theirs, and this one has been tried.
                (Author::Human, TakenBack::AsFailedIdea) => StepState::Done,
            };
        }
    }

    pub(super) fn reopen(&mut self, failure: &str, signature: &str, repair: Option<&String>) {
        // A red proof has no signature here, as `progress` has judged it.
        if !signature.is_empty() && self.signatures.insert(signature.into()) && self.has_new_tree {
            self.advance();
        }
        self.cycle += 1;
        self.failure = Some(failure.into());
        self.review = None;
        self.merged = false;
        self.was_red = false;
        match repair {
            Some(step) => self.add_steps(std::slice::from_ref(step), Author::Runner),
            None => self.phase.status = PhaseStatus::Pending,
        }
    }

    pub(super) fn stall(&mut self) {
        self.phase.steps.retain(|step| step.by == Author::Human || step.state != StepState::Pending);
        self.phase.status = PhaseStatus::Pending;
        self.cycle += 1;
        self.attempts = 0;
        self.attempts_of_worker = 0;
        self.replanned = true;
    }

    pub(super) fn is_blocked_on_repair(&self) -> bool {
        self.blocked.is_some() && self.awaits_repair()
    }

    pub(super) fn drop_repair(&mut self) {
        self.phase.steps.retain(|step| step.by != Author::Runner || step.state != StepState::Pending);
        self.failure = None;
    }

    /// A person has stepped in, so the phase gets its full patience again.
    pub(super) fn forgive(&mut self) {
        self.blocked = None;
        self.advance();
    }
}
