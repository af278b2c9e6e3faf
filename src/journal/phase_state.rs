//! One phase, with what the run has learned while working on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::progress::Progress;
use super::{Ending, Verdict, Work, WorkStatus};
use crate::contract::{Phase, PhaseStatus, Step, StepAuthor, StepState};
use crate::workspace::ObjectId;

/// A phase keeps only this many finished steps, besides the user's, so that a plan can't grow without limit.
const FINISHED_STEPS_KEPT: usize = 30;
/// A stall takes at least this many turns without progress.
const MIN_TURNS_BEFORE_STALL: u32 = 3;
/// After this many turns without progress, the next stronger worker takes over.
const TURNS_BEFORE_ESCALATION: u32 = 2;

/// How many turns in a row may make no progress. `escalations` is the number of stronger workers to try.
pub fn turns_before_stall(escalations: usize) -> u32 {
    MIN_TURNS_BEFORE_STALL.max(TURNS_BEFORE_ESCALATION.saturating_mul(escalations as u32 + 1))
}

#[derive(Clone, Debug, Default)]
pub struct PhaseState {
    pub phase: Phase,
    /// How often the phase was reopened or has stalled.
    pub times_reopened: u32,
    /// Why it was last reopened.
    pub failure: Option<String>,
    pub last_work: Option<Arc<Work>>,
    /// The verifier's verdict on the phase, if there is one since the last worker's turn.
    pub verdict: Option<Verdict>,
    /// One of the phase's own proofs has been red. A reopening clears this, as does a turn with several steps.
    pub was_red: bool,
    pub blocked: Option<Ending>,
    /// Present while the phase runs in parallel with others.
    pub lane: Option<Lane>,
    /// The phase's copy has been merged into the work tree, and the phase has not been reopened since.
    pub merged: bool,
    /// The phase stalled and got a new plan, and has made no progress since.
    pub replanned: bool,
    turns_without_progress: u32,
    /// How many of the turns without progress the latest worker took.
    turns_of_latest_worker: u32,
    /// The last turn left a tree that the run had not had before.
    has_new_tree: bool,
    pub(super) progress: Progress,
    /// The signatures of the failures for which the finish line, the verifier or a hook has reopened the phase.
    failure_signatures: BTreeSet<String>,
}

/// A phase's own copy of the tree, while phases run in parallel.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    /// The tree that the copy was made from.
    pub base: ObjectId,
    pub tree: ObjectId,
}

/// Whether the run has had a tree before. A return to an earlier tree is not progress.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TreeNovelty {
    New,
    SeenBefore,
}

/// What a rollback means for a step whose changes it removed.
#[derive(Clone, Copy)]
pub(super) enum StepRollback {
    /// The step was unfinished, or it may be needed for another criterion.
    Retry,
    /// The phase only has metrics to improve, and the step did not improve them.
    GiveUp,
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

    pub fn has_pending_steps(&self) -> bool {
        self.phase.pending_steps().next().is_some()
    }

    /// Whether a step that the runner added to fix something is still to do.
    pub fn awaits_repair(&self) -> bool {
        self.phase.steps.iter().any(|step| step.author == StepAuthor::Runner && step.state == StepState::Pending)
    }

    /// Whether a step of the user's or the planner's is still to do.
    pub(super) fn has_planned_steps(&self) -> bool {
        self.phase.steps.iter().any(|step| step.author != StepAuthor::Runner && step.state == StepState::Pending)
    }

    /// Whether too many turns in a row have made no progress.
    pub fn is_out_of_turns(&self, escalations: usize) -> bool {
        self.turns_without_progress >= turns_before_stall(escalations)
    }

    /// Whether the phase has stalled, judged without its proofs. Turns that only tick off steps which were already
    /// done don't make a stall, so something must also be wrong. With a red proof, being out of turns is enough.
    pub fn is_stalled(&self, escalations: usize) -> bool {
        let is_unfinished = self.last_work.as_ref().is_some_and(|work| work.status != WorkStatus::Done);
        self.is_out_of_turns(escalations) && (is_unfinished || self.times_reopened > 0)
    }

    /// Which worker takes the next turn: 0 is the usual one, and each higher number is a stronger one.
    pub fn escalation_level(&self) -> usize {
        let Some(last) = &self.last_work else { return 0 };
        let is_same_step =
            self.awaits_repair() || self.phase.pending_steps().next().is_some_and(|next| last.steps.contains(&next));
        let has_untried_plan = self.replanned && self.turns_without_progress == 0;
        if !is_same_step || has_untried_plan {
            0
        } else if self.turns_of_latest_worker >= TURNS_BEFORE_ESCALATION {
            last.escalation_level + 1
        } else {
            last.escalation_level
        }
    }

    /// Starts counting towards a stall from zero again.
    pub(super) fn record_progress(&mut self) {
        self.turns_without_progress = 0;
        self.turns_of_latest_worker = 0;
        self.replanned = false;
    }

    pub(super) fn add_steps(&mut self, texts: &[String], by: StepAuthor) {
        self.forget_oldest_steps();
        self.phase.steps.extend(texts.iter().map(|text| Step {
            text: text.clone(),
            state: StepState::Pending,
            author: by,
        }));
        self.phase.status = PhaseStatus::Planned;
    }

    fn forget_oldest_steps(&mut self) {
        let may_forget = |step: &Step| step.author != StepAuthor::User && step.state != StepState::Pending;
        let finished = self.phase.steps.iter().filter(|step| may_forget(step)).count();
        let mut excess = finished.saturating_sub(FINISHED_STEPS_KEPT);
        self.phase.steps.retain(|step| {
            if excess > 0 && may_forget(step) {
                excess -= 1;
                return false;
            }
            true
        });
    }

    pub(super) fn record_work(&mut self, work: &Arc<Work>, tree: TreeNovelty) {
        match &work.status {
            WorkStatus::Done => self.tick_steps(work),
            WorkStatus::Blocked(ending) => self.blocked = Some(ending.clone()),
            WorkStatus::Partial | WorkStatus::Failed | WorkStatus::Interrupted | WorkStatus::Conflicted => {}
        }
        if work.status != WorkStatus::Interrupted {
            self.count_turn(work, tree);
        }
        self.verdict = None;
        self.last_work = Some(work.clone());
    }

    fn count_turn(&mut self, work: &Work, tree: TreeNovelty) {
        let is_same_worker = self.last_work.as_ref().is_some_and(|last| last.escalation_level == work.escalation_level);
        self.turns_of_latest_worker = if is_same_worker { self.turns_of_latest_worker + 1 } else { 1 };
        self.turns_without_progress += 1;
        self.has_new_tree = tree == TreeNovelty::New;
        // A finished step is progress, except for the plan's last step: the proofs decide about that one.
        if work.status == WorkStatus::Done && self.has_planned_steps() {
            self.turns_of_latest_worker = 0;
            if self.has_new_tree {
                self.turns_without_progress = 0;
            }
        }
        if work.steps.len() != 1 {
            self.was_red = false;
        }
    }

    fn tick_steps(&mut self, work: &Work) {
        for &index in &work.steps {
            let Some(step) = self.phase.steps.get_mut(index) else { continue };
            step.state = match work.dropped.iter().find(|(dropped, _)| *dropped == index) {
                // A worker may drop only the planner's steps.
                Some(_) if step.author != StepAuthor::Planner => StepState::Pending,
                Some((_, reason)) => StepState::Dropped(reason.clone()),
                None => StepState::Done,
            };
        }
    }

    /// Treats the last turn as done, whatever the worker reported.
    pub(super) fn mark_last_work_done(&mut self) {
        let Some(work) = self.last_work.take() else { return };
        self.tick_steps(&work);
        self.last_work = Some(Arc::new(Work { status: WorkStatus::Done, ..Work::clone(&work) }));
    }

    /// Makes the last turn's steps pending again.
    pub(super) fn untick_last_steps(&mut self) {
        let Some(work) = &self.last_work else { return };
        for &index in &work.steps {
            if let Some(step) = self.phase.steps.get_mut(index) {
                step.state = StepState::Pending;
            }
        }
    }

    /// Updates the steps with these texts after their changes have been rolled back.
    pub(super) fn roll_back_steps(&mut self, texts: &[String], rollback: StepRollback) {
        for text in texts {
            let Some(step) = self.phase.steps.iter_mut().rfind(|step| step.text == *text) else { continue };
            step.state = match (step.author, rollback) {
                (StepAuthor::Runner, _) => continue,
                (_, StepRollback::Retry) => StepState::Pending,
                (StepAuthor::Planner, StepRollback::GiveUp) => StepState::Dropped("rolled back".into()),
                // Only the user may drop the user's step. It has been tried, so it counts as done.
                (StepAuthor::User, StepRollback::GiveUp) => StepState::Done,
            };
        }
    }

    pub(super) fn complete(&mut self) {
        self.phase.status = PhaseStatus::Complete;
        self.blocked = None;
        // Steps are still pending only if the user has done the rest of the work by hand.
        for step in &mut self.phase.steps {
            if step.state == StepState::Pending {
                step.state = StepState::Done;
            }
        }
    }

    /// Adds `repair` as a step. Without one, the phase is planned again.
    pub(super) fn reopen(&mut self, failure: &str, signature: &str, repair: Option<&str>) {
        // A red proof has no signature here, because `Progress` has already compared its failures.
        let is_new_failure = !signature.is_empty() && self.failure_signatures.insert(signature.into());
        if is_new_failure && self.has_new_tree {
            self.record_progress();
        }
        self.times_reopened += 1;
        self.failure = Some(failure.into());
        self.verdict = None;
        self.merged = false;
        self.was_red = false;
        match repair {
            Some(step) => self.add_steps(&[step.to_owned()], StepAuthor::Runner),
            None => self.phase.status = PhaseStatus::Pending,
        }
    }

    /// Drops the pending steps, except for the user's, so that the phase is planned again.
    pub(super) fn stall(&mut self) {
        self.phase.steps.retain(|step| step.author == StepAuthor::User || step.state != StepState::Pending);
        self.phase.status = PhaseStatus::Pending;
        self.times_reopened += 1;
        self.turns_without_progress = 0;
        self.turns_of_latest_worker = 0;
        self.replanned = true;
    }

    pub(super) fn is_blocked_on_repair(&self) -> bool {
        self.blocked.is_some() && self.awaits_repair()
    }

    pub(super) fn drop_repair(&mut self) {
        self.phase.steps.retain(|step| step.author != StepAuthor::Runner || step.state != StepState::Pending);
        self.failure = None;
    }

    /// Lets the phase continue, with its full number of turns before a stall.
    pub(super) fn unblock(&mut self) {
        self.blocked = None;
        self.record_progress();
    }
}
