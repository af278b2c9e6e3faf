//! The state of a run, and the questions that can be asked of it. Only `fold` changes it.

mod bounded;
mod copyable;
mod cycles;
mod delivery;
mod finish;
mod metrics;
mod prompt_context;
mod proofs;
mod requests;
mod spent;
mod work_list;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

pub use metrics::{Attempt, Fate};
pub(super) use metrics::{BestTree, Score};
pub use requests::Tracked;
pub use spent::{Activity, OpenTurn};
pub use work_list::{Item, ItemState, Untouched, WorkList};

use super::phase_state::TreeNovelty;
use super::{
    Baseline, Cause, Edit, Ending, Event, Intake, Mode, PhaseState, Restore, RollbackReason, SessionEnd, Status, Terms,
};
use crate::contract::{Author, Metric, Phase, StepState, Target};
use crate::finish::{Open, Report};
use crate::ids::{CommitId, CriterionId, ProofId};
use crate::proof::{Claim, Outline, Proof, ProofResult};
use crate::workspace::{Id, Pinned};

#[derive(Clone, Debug, Default)]
pub struct State {
    /// The time of the first record.
    pub started: Option<Timestamp>,
    pub last_activity: Option<Timestamp>,
    /// The mode of the session that has not ended, if there is one. That session is running, or it crashed.
    pub session: Option<Mode>,
    /// The mode of the latest session, whether or not it has ended.
    pub mode: Mode,
    /// How the last session ended. The next session, or the user's approval or answer, clears it.
    pub ending: Option<Ending>,
    /// How the previous session ended, during a `ReproveOnly` session. If the proofs still fail, that session ends
    /// in the same way.
    pub suspended: Option<Ending>,
    /// The project as the last session left it.
    pub left: SessionEnd,
    /// The work tree at the time of `ending`.
    pub ended_on: Id,
    pub terms: Terms,
    /// The criteria, checks and proofs from the contract and the config.
    pub outline: Outline,
    /// The last trusted snapshot of the control files. Recovery from a crash restores it.
    pub sealed: Id,
    /// The user has approved the plan.
    pub approved: bool,

    /// The work tree before the run, which `rewind 0` returns to.
    pub origin: Option<Id>,
    /// What the work is compared with: the initial tree, plus the user's later edits.
    pub baseline: Pinned,
    /// The commit that was checked out when the run began.
    pub base_commit: Option<CommitId>,
    /// The commit that has the originals of the files which the run has changed. It moves with each merge of the
    /// base branch, and with each cycle that is kept.
    pub originals_commit: Option<CommitId>,
    /// The current work tree.
    pub tree: Id,
    /// An `undo` or a `rewind` that has begun and has not finished.
    pub restoring: Option<Restore>,
    /// Every tree that the run has had.
    seen_trees: HashSet<Id>,
    /// The changes to the tree from outside any turn, since this session's last worker turn.
    pub drifts: Vec<Edit>,

    /// Intake's reply, until the contract is read again with its criteria.
    pub intake: Option<Intake>,
    /// The user wrote no criteria, so intake chose all of them.
    pub(super) intake_wrote_criteria: bool,
    /// The files that intake expects to need `may_edit`. They are only shown to the user.
    pub suggested_may_edit: Vec<String>,
    /// The phases of the plan, in order.
    pub phase_states: Vec<PhaseState>,
    /// A merge of a phase or of the base branch has put conflict markers into the tree.
    pub had_conflict: bool,
    /// The number of the latest worker's turn.
    pub iteration: u32,
    /// How many worker turns in a row crashed or timed out, and made no progress.
    pub failed_turns: u32,
    /// A phase has been reopened since the last worker's turn.
    pub was_sent_back: bool,

    pub proofs: proofs::ProofLog,
    pub finish: finish::FinishState,
    /// The cycles of `--infinite`.
    pub infinite: cycles::Cycles,
    pub metrics: metrics::Metrics,
    pub list: WorkList,
    pub relay: prompt_context::PromptContext,
    pub lendable: copyable::CopyableFiles,
    pub delivery: delivery::Delivery,
    pub requests: requests::Requests,
    pub spent: spent::Spent,
}

// The session and the plan.
impl State {
    /// The status after the last event. Only the lock shows whether a session that has not ended is still running.
    pub fn status(&self) -> Status {
        if let Some(ending) = &self.ending {
            return ending.status();
        }
        match self.session {
            None => self.status_between_sessions(),
            Some(Mode::Run | Mode::Plan) if self.outline.awaits_intake() => Status::Intake,
            Some(Mode::Run | Mode::Plan) if self.iteration == 0 && self.needs_first_plan() => Status::Planning,
            Some(_) => Status::Active,
        }
    }

    fn status_between_sessions(&self) -> Status {
        let mut steps = self.phase_states.iter().flat_map(|phase_state| &phase_state.phase.steps);
        if self.origin.is_some() && self.requests.has_open() {
            Status::Continue
        } else if self.phase_states.is_empty() {
            Status::Draft
        } else if steps.all(|step| step.state == StepState::Pending) {
            Status::Planned
        } else {
            Status::Continue
        }
    }

    fn needs_first_plan(&self) -> bool {
        let was_never_planned = |phase_state: &PhaseState| phase_state.needs_plan() && phase_state.cycle == 0;
        self.phase_states.is_empty() || self.phase_states.iter().any(was_never_planned)
    }

    pub fn ended_by(&self, cause: Cause) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.cause == cause)
    }

    /// The phase with this number. Under `--infinite` it is the current cycle, whatever the number.
    pub fn phase_state(&self, phase: u32) -> Option<&PhaseState> {
        match self.session {
            Some(Mode::Infinite) => self.infinite.cycle.as_ref().map(|(phase_state, _)| phase_state),
            _ => self.phase_states.iter().find(|phase_state| phase_state.phase.number == phase),
        }
    }

    /// Changes the phase that [`Self::phase_state`] finds, if there is one.
    pub(super) fn update_phase(&mut self, phase: u32, change: impl FnOnce(&mut PhaseState)) {
        let phase_state = match self.session {
            Some(Mode::Infinite) => self.infinite.cycle.as_mut().map(|(phase_state, _)| phase_state),
            _ => self.phase_states.iter_mut().find(|phase_state| phase_state.phase.number == phase),
        };
        if let Some(phase_state) = phase_state {
            change(phase_state);
        }
    }

    pub fn phases(&self) -> Vec<Phase> {
        self.phase_states.iter().map(|phase_state| phase_state.phase.clone()).collect()
    }

    /// The first phase that is not complete.
    pub fn current(&self) -> Option<&PhaseState> {
        self.phase_states.iter().find(|phase_state| !phase_state.is_complete())
    }

    /// The phase that works through the work list after its steps: the one that names the list's criterion, or else
    /// the last one.
    pub fn phase_with_list(&self) -> Option<u32> {
        let list = self.outline.work_list()?;
        let names_list = |phase: &Phase| self.outline.proofs_of(&phase.criteria).any(|id| *id == list.id);
        let named = self.phase_states.iter().find(|phase_state| names_list(&phase_state.phase));
        Some(named.or(self.phase_states.last())?.phase.number)
    }

    /// The tree that a phase works on: its own copy if it has one, and otherwise the work tree.
    pub fn tree_of(&self, phase: Option<u32>) -> Id {
        let lane = phase.and_then(|phase| self.phase_state(phase)?.lane);
        lane.map_or(self.tree, |lane| lane.tree)
    }

    /// Sets the tree that a phase works on.
    pub(super) fn set_tree(&mut self, phase: Option<u32>, tree: Id) -> TreeNovelty {
        let phase_state = self.phase_states.iter_mut().find(|phase_state| Some(phase_state.phase.number) == phase);
        match phase_state.and_then(|phase_state| phase_state.lane.as_mut()) {
            Some(lane) => lane.tree = tree,
            None => self.tree = tree,
        }
        if self.seen_trees.insert(tree) { TreeNovelty::New } else { TreeNovelty::SeenBefore }
    }

    /// The event with which a new run of the same goal takes over from this one, if there is anything to take over.
    pub fn inheritance(&self) -> Option<Event> {
        let mut baselines = Vec::new();
        for Score { baseline, .. } in self.metrics.scores.values() {
            if self.outline.label(&baseline.proof).is_some_and(|proof| proof.is_relative()) {
                baselines.push(Baseline { tree: None, ..baseline.clone() });
            }
        }
        let items: Vec<String> = self.list.with_state(ItemState::Done).map(|item| item.name.clone()).collect();
        if baselines.is_empty() && items.is_empty() { None } else { Some(Event::Inherited { baselines, items }) }
    }
}

// Proofs and criteria.
impl State {
    pub fn result(&self, tree: Id, proof: &ProofId) -> Option<&Arc<ProofResult>> {
        self.proofs.result(tree, proof)
    }

    /// Whether the proof has run on this tree and failed.
    pub(super) fn is_red(&self, tree: Id, proof: &ProofId) -> bool {
        self.result(tree, proof).is_some_and(|result| !result.passed)
    }

    /// Adds to a proof what only the run knows: its metric's baseline, and its work list's items.
    pub fn completed_proof(&self, proof: &Proof) -> Proof {
        let mut proof = proof.clone();
        proof.baseline = self.metrics.scores.get(&proof.label.id).and_then(|score| score.baseline.value);
        if proof.label.items.is_some() {
            proof.selection.known = self.list.names_unfinished_first().into();
        }
        proof
    }

    /// The proofs that run after each turn of a phase. They are those of its criteria. If it has none, they are all
    /// the needed proofs, except those that are left to other phases.
    pub fn proofs_of_phase(&self, phase_state: &PhaseState) -> BTreeSet<ProofId> {
        let own: BTreeSet<ProofId> = self.outline.proofs_of(&phase_state.phase.criteria).cloned().collect();
        if own.is_empty() { &self.needed() - &self.left_to_others(phase_state) } else { own }
    }

    /// The proofs that have not been green yet, and that belong only to other unfinished phases.
    pub fn left_to_others(&self, phase_state: &PhaseState) -> BTreeSet<ProofId> {
        let is_own = |id: &ProofId| self.outline.proofs_of(&phase_state.phase.criteria).any(|own| own == id);
        let mut ids = BTreeSet::new();
        for other in &self.phase_states {
            if other.is_complete() || other.phase.number == phase_state.phase.number {
                continue;
            }
            for id in self.outline.proofs_of(&other.phase.criteria) {
                if !self.proofs.green.contains(id) && !is_own(id) {
                    ids.insert(id.clone());
                }
            }
        }
        ids
    }

    /// The proofs that must pass in the end: those that the goal requires, and those that must stay green.
    pub fn needed(&self) -> BTreeSet<ProofId> {
        let must_stay_green = self.proofs.green.iter().filter(|id| self.outline.label(id).is_some());
        self.outline.required().chain(must_stay_green).cloned().collect()
    }

    /// The finish line's report, if it is about the current tree.
    pub fn current_gate(&self) -> Option<&Report> {
        self.finish.gate.as_ref().filter(|report| report.tree == self.tree)
    }

    /// The labels of the flags that the verifier has accepted on the current tree.
    pub fn accepted_flags(&self) -> &[String] {
        match &self.finish.verdict {
            Some(verdict) if verdict.tree == self.tree => &verdict.accepted,
            _ => &[],
        }
    }

    /// The findings on the current tree that nobody has approved or accepted.
    pub fn open_findings(&self) -> Option<Open<'_>> {
        self.current_gate().map(|report| report.open(&self.finish.approved_findings, self.accepted_flags()))
    }

    /// Whether a criterion is met as far as is known. Its proofs must have passed last time, with new tests where
    /// those are demanded. If it is judged, the verifier must have found it satisfied.
    pub fn holds(&self, criterion: &Claim) -> bool {
        for id in &criterion.proofs {
            let passed = self.proofs.latest.get(id).is_some_and(|result| result.passed);
            let failed_finish_line = self.current_gate().is_some_and(|report| report.fails(id));
            let lacks_new_tests = self.needs_new_tests(id) && !self.finish.new_tests.proofs.contains(id);
            if !passed || failed_finish_line || lacks_new_tests {
                return false;
            }
        }
        !criterion.judged || self.finish.judgements.get(&criterion.id).is_some_and(|judgement| judgement.satisfied)
    }

    /// Whether the proof's last run started a known test runner.
    pub fn runs_tests(&self, proof: &ProofId) -> bool {
        self.proofs.latest.get(proof).is_some_and(|result| result.census.is_some())
    }

    /// Whether a pass of this proof says something about the work: it was red before, or its new tests were.
    pub fn shows_change(&self, proof: &ProofId) -> bool {
        self.proofs.began_red.contains(proof) || self.finish.new_tests.proofs.contains(proof)
    }

    /// Whether intake chose the criteria, and none of their proofs has gone from red to green.
    pub fn is_objective_unshown(&self) -> bool {
        let mut proofs = self.outline.criteria.iter().flat_map(|criterion| &criterion.proofs);
        self.intake_wrote_criteria && !proofs.any(|proof| self.shows_change(proof))
    }

    /// Whether the finish line demands new tests of this proof.
    pub fn needs_new_tests(&self, proof: &ProofId) -> bool {
        self.can_have_new_tests() && self.outline.with_new_tests.contains(proof)
    }

    pub fn needs_any_new_tests(&self) -> bool {
        self.can_have_new_tests() && (self.terms.require_new_tests || !self.outline.with_new_tests.is_empty())
    }

    /// Once a goal has been COMPLETE, its tests are no longer new.
    fn can_have_new_tests(&self) -> bool {
        !self.terms.was_complete && !matches!(self.mode, Mode::Recheck | Mode::Infinite)
    }
}

// Metrics.
impl State {
    /// The number that a metric must reach. A relative bound has none until its baseline is known.
    pub fn target(&self, proof: &ProofId) -> Option<Target> {
        let metric = self.outline.label(proof)?.metric?;
        let baseline = self.metrics.scores.get(proof).and_then(|score| score.baseline.value);
        if matches!(metric, Metric::Relative(_)) && baseline.is_none() {
            return None;
        }
        Some(metric.target(baseline.unwrap_or_default()))
    }

    /// The proofs whose numbers a phase must improve. A bound that was met from the start is only a check. A goal
    /// with a work list has none, because its items measure its progress.
    pub fn pushed(&self, phase_state: &PhaseState) -> Vec<ProofId> {
        if self.metrics.scores.is_empty() || self.outline.work_list().is_some() {
            return Vec::new();
        }
        let is_infinite = self.mode == Mode::Infinite;
        let ids = if is_infinite { self.needed() } else { self.proofs_of_phase(phase_state) };
        let is_met = |score: &Score| score.baseline.is_met || (is_infinite && score.is_met);
        ids.into_iter().filter(|id| self.metrics.scores.get(id).is_some_and(|score| !is_met(score))).collect()
    }

    /// The tree that a phase's work must beat.
    pub fn best_tree(&self, phase_state: &PhaseState) -> Option<Id> {
        let best = self.metrics.best?;
        let is_for_this_phase = best.phase.is_none_or(|phase| phase == phase_state.phase.number);
        if is_for_this_phase || self.mode == Mode::Infinite { Some(best.tree) } else { None }
    }

    /// The outcome for the current tree, if the finish line has assessed it.
    pub fn assessment(&self) -> Option<&Fate> {
        let (tree, outcome) = self.metrics.assessed.as_ref()?;
        if *tree == self.tree { Some(outcome) } else { None }
    }

    /// A metric's number on the current tree, from one run in the work tree.
    pub fn value(&self, proof: &ProofId) -> Option<f64> {
        let tolerated_exit = self.metrics.scores.get(proof)?.baseline.tolerated_exit;
        self.result(self.tree, proof)?.value(tolerated_exit)
    }

    /// Whether the phase also has a judged criterion, or another proof that is red on the `best` tree.
    pub(super) fn has_work_besides_metrics(&self, phase_state: &PhaseState, best: Id) -> bool {
        let metrics = self.pushed(phase_state);
        if self.proofs_of_phase(phase_state).iter().any(|id| !metrics.contains(id) && self.is_red(best, id)) {
            return true;
        }
        let criteria = &phase_state.phase.criteria;
        let is_own = |id: &CriterionId| criteria.is_empty() || criteria.contains(id);
        self.outline.criteria.iter().any(|criterion| criterion.judged && is_own(&criterion.id))
    }

    /// Whether the current tree may be kept although its numbers are worse than those of `best`.
    ///
    /// Every criterion must be met in the end, and work on another one may make a number worse. There are two signs
    /// of such work: another proof has improved, or a planned step has made the number worse for a second time.
    pub fn may_cost_some(&self, phase_state: &PhaseState, best: Id) -> bool {
        let metrics = self.pushed(phase_state);
        if self.needed().iter().any(|id| !metrics.contains(id) && self.has_improved_since(best, id)) {
            return true;
        }
        self.retries_worse_step(phase_state)
            && metrics.iter().all(|id| self.value(id).is_some())
            && self.has_work_besides_metrics(phase_state, best)
    }

    /// Whether a proof that was red on the `earlier` tree now passes, or has fewer failing tests.
    fn has_improved_since(&self, earlier: Id, proof: &ProofId) -> bool {
        let Some(before) = self.result(earlier, proof) else { return false };
        let Some(now) = self.result(self.tree, proof) else { return false };
        let has_fewer_failures = match (&before.census, &now.census) {
            (Some(before), Some(now)) => !now.partial && now.failed < before.failed,
            _ => false,
        };
        !before.passed && (now.passed || has_fewer_failures)
    }

    /// Whether the last attempt was at a planned step that has already been rolled back for a worse number.
    fn retries_worse_step(&self, phase_state: &PhaseState) -> bool {
        let Some((last, earlier)) = self.metrics.attempts.split_last() else { return false };
        let steps = &phase_state.phase.steps;
        let is_planned = steps.iter().any(|step| step.by != Author::Runner && last.steps.contains(&step.text));
        let worse = Some(Fate::Rejected(RollbackReason::Worse));
        is_planned && earlier.iter().any(|attempt| attempt.steps == last.steps && attempt.fate == worse)
    }
}
