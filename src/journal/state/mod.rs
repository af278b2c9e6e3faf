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

pub use cycles::CurrentCycle;
pub(super) use metrics::{AssessedTree, BestTree, MetricValues};
pub use metrics::{Attempt, AttemptOutcome, SetAsideWork};
pub(super) use proofs::BestIteration;
pub use requests::RequestState;
pub use spent::{Activity, OpenTurn};
pub use work_list::{Item, ItemState, TreeBeforeTry, UserEditTrees, WorkList};

use super::phase_state::TreeNovelty;
use super::{
    Edit, EndCause, Ending, Event, Intake, MetricBaseline, Mode, PhaseState, Restore, RollbackReason, RunSettings,
    SessionEnd, Status,
};
use crate::contract::{Metric, Phase, StepAuthor, StepState, Target};
use crate::finish::{FinishReport, OpenFindings};
use crate::ids::{CommitId, CriterionId, ProofId};
use crate::proof::{Proof, ProofResult, ResolvedCriterion, ResolvedGoal};
use crate::workspace::{BaselineRules, ObjectId};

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
    pub previous_ending: Option<Ending>,
    /// The project as the last session left it.
    pub session_end: SessionEnd,
    /// The work tree at the time of `ending`.
    pub tree_at_ending: ObjectId,
    pub settings: RunSettings,
    /// The criteria, checks and proofs from the contract and the config.
    pub goal: ResolvedGoal,
    /// The last trusted snapshot of the control files. Recovery from a crash restores it.
    pub control_files: ObjectId,
    /// The user has approved the plan.
    pub is_plan_approved: bool,

    /// The work tree before the run, which `rewind 0` returns to.
    pub initial_tree: Option<ObjectId>,
    /// What the work is compared with: the initial tree, plus the user's later edits.
    pub baseline: BaselineRules,
    /// The commit that was checked out when the run began.
    pub base_commit: Option<CommitId>,
    /// The commit that has the originals of the files which the run has changed. It moves with each merge of the
    /// base branch, and with each cycle that is kept.
    pub originals_commit: Option<CommitId>,
    /// The current work tree.
    pub tree: ObjectId,
    /// An `undo` or a `rewind` that has begun and has not finished.
    pub restoring: Option<Restore>,
    /// Every tree that the run has had.
    seen_trees: HashSet<ObjectId>,
    /// The changes to the tree from outside any turn, since this session's last worker turn.
    pub edits_outside_turns: Vec<Edit>,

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
    pub was_reopened: bool,

    pub proofs: proofs::ProofLog,
    pub finish: finish::FinishState,
    /// The cycles of `--infinite`.
    pub cycles: cycles::Cycles,
    pub metrics: metrics::Metrics,
    pub work_list: WorkList,
    pub prompt_context: prompt_context::PromptContext,
    pub copyable: copyable::CopyableFiles,
    pub delivery: delivery::Delivery,
    pub requests: requests::Requests,
    pub spent: spent::Spent,
}

// The session and the plan.
impl State {
    /// Whether the run has a branch, and has since done work in a session that made no commits.
    pub fn is_branch_behind(&self) -> bool {
        let last_committed = self.delivery.committed_tree.unwrap_or(self.baseline.tree);
        self.delivery.branch.is_some() && !self.settings.makes_commits && last_committed != self.tree
    }

    /// Whether the tree has changes of the run that no commit holds, or may still get some.
    pub fn has_uncommitted_work(&self) -> bool {
        let last_committed = self.delivery.committed_tree.unwrap_or(self.baseline.tree);
        self.session.is_some() || !self.delivery.left_out.is_empty() || last_committed != self.tree
    }

    /// The status after the last event. Only the lock shows whether a session that has not ended is still running.
    pub fn status(&self) -> Status {
        if let Some(ending) = &self.ending {
            return ending.status();
        }
        match self.session {
            None => self.status_between_sessions(),
            Some(Mode::Run | Mode::Plan) if self.goal.awaits_intake() => Status::Intake,
            Some(Mode::Run | Mode::Plan) if self.iteration == 0 && self.needs_first_plan() => Status::Planning,
            Some(_) => Status::Active,
        }
    }

    fn status_between_sessions(&self) -> Status {
        let mut steps = self.phase_states.iter().flat_map(|phase_state| &phase_state.phase.steps);
        if self.initial_tree.is_some() && self.requests.has_open() {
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
        let was_never_planned = |phase_state: &PhaseState| phase_state.needs_plan() && phase_state.times_reopened == 0;
        self.phase_states.is_empty() || self.phase_states.iter().any(was_never_planned)
    }

    pub fn ended_by(&self, cause: EndCause) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.cause == cause)
    }

    /// The phase with this number. Under `--infinite` it is the current cycle, whatever the number.
    pub fn phase_state(&self, phase: u32) -> Option<&PhaseState> {
        match self.session {
            Some(Mode::Infinite) => self.cycles.current.as_ref().map(|cycle| &cycle.phase_state),
            _ => self.phase_states.iter().find(|phase_state| phase_state.phase.number == phase),
        }
    }

    /// Changes the phase that [`Self::phase_state`] finds, if there is one.
    pub(super) fn update_phase(&mut self, phase: u32, change: impl FnOnce(&mut PhaseState)) {
        let phase_state = match self.session {
            Some(Mode::Infinite) => self.cycles.current.as_mut().map(|cycle| &mut cycle.phase_state),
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
    pub fn current_phase(&self) -> Option<&PhaseState> {
        self.phase_states.iter().find(|phase_state| !phase_state.is_complete())
    }

    /// The phase that works through the work list after its steps: the one that names the list's criterion, or else
    /// the last one.
    pub fn work_list_phase(&self) -> Option<u32> {
        let list = self.goal.work_list()?;
        let names_list = |phase: &Phase| self.goal.proofs_of(&phase.criteria).any(|id| *id == list.id);
        let named = self.phase_states.iter().find(|phase_state| names_list(&phase_state.phase));
        Some(named.or(self.phase_states.last())?.phase.number)
    }

    /// The tree that a phase works on: its own copy if it has one, and otherwise the work tree.
    pub fn tree_of(&self, phase: Option<u32>) -> ObjectId {
        let lane = phase.and_then(|phase| self.phase_state(phase)?.lane);
        lane.map_or(self.tree, |lane| lane.tree)
    }

    /// Sets the tree that a phase works on.
    pub(super) fn set_tree(&mut self, phase: Option<u32>, tree: ObjectId) -> TreeNovelty {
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
        for MetricValues { baseline, .. } in self.metrics.scores.values() {
            if self.goal.proof(&baseline.proof).is_some_and(|proof| proof.is_relative()) {
                baselines.push(MetricBaseline { tree: None, ..baseline.clone() });
            }
        }
        let items: Vec<String> = self.work_list.with_state(ItemState::Done).map(|item| item.name.clone()).collect();
        if baselines.is_empty() && items.is_empty() { None } else { Some(Event::Inherited { baselines, items }) }
    }
}

// Proofs and criteria.
impl State {
    pub fn result(&self, tree: ObjectId, proof: &ProofId) -> Option<&Arc<ProofResult>> {
        self.proofs.result(tree, proof)
    }

    /// Whether the proof has run on this tree and failed.
    pub(super) fn is_red(&self, tree: ObjectId, proof: &ProofId) -> bool {
        self.result(tree, proof).is_some_and(|result| !result.passed)
    }

    /// Adds to a proof what only the run knows: its metric's baseline, and its work list's items.
    pub fn ready_to_run(&self, proof: &Proof) -> Proof {
        let mut proof = proof.clone();
        proof.baseline = self.metrics.scores.get(&proof.info.id).and_then(|score| score.baseline.value);
        if proof.info.list_command.is_some() {
            proof.selection.known = self.work_list.names_unfinished_first().into();
        }
        proof
    }

    /// The proofs that run after each turn of a phase. They are those of its criteria. If it has none, they are all
    /// the needed proofs, except those that are left to other phases.
    pub fn proofs_of_phase(&self, phase_state: &PhaseState) -> BTreeSet<ProofId> {
        let own: BTreeSet<ProofId> = self.goal.proofs_of(&phase_state.phase.criteria).cloned().collect();
        if own.is_empty() { &self.needed_proofs() - &self.proofs_left_to_other_phases(phase_state) } else { own }
    }

    /// The proofs that have not been green yet, and that belong only to other unfinished phases.
    pub fn proofs_left_to_other_phases(&self, phase_state: &PhaseState) -> BTreeSet<ProofId> {
        let is_own = |id: &ProofId| self.goal.proofs_of(&phase_state.phase.criteria).any(|own| own == id);
        let mut ids = BTreeSet::new();
        for other in &self.phase_states {
            if other.is_complete() || other.phase.number == phase_state.phase.number {
                continue;
            }
            for id in self.goal.proofs_of(&other.phase.criteria) {
                if !self.proofs.must_stay_green.contains(id) && !is_own(id) {
                    ids.insert(id.clone());
                }
            }
        }
        ids
    }

    /// The proofs that must pass in the end: those that the goal requires, and those that must stay green.
    pub fn needed_proofs(&self) -> BTreeSet<ProofId> {
        let must_stay_green = self.proofs.must_stay_green.iter().filter(|id| self.goal.proof(id).is_some());
        self.goal.required_proofs().chain(must_stay_green).cloned().collect()
    }

    /// The finish line's report, if it is about the current tree.
    pub fn finish_report(&self) -> Option<&FinishReport> {
        self.finish.report.as_ref().filter(|report| report.tree == self.tree)
    }

    /// The labels of the flags that the verifier has accepted on the current tree.
    pub fn accepted_flags(&self) -> &[String] {
        match &self.finish.verdict {
            Some(verdict) if verdict.tree == self.tree => &verdict.accepted_flags,
            _ => &[],
        }
    }

    /// The findings on the current tree that nobody has approved or accepted.
    pub fn open_findings(&self) -> Option<OpenFindings<'_>> {
        self.finish_report().map(|report| report.open_findings(&self.finish.approved_findings, self.accepted_flags()))
    }

    /// Whether a criterion is met as far as is known. Its proofs must have passed last time, with new tests where
    /// those are demanded. If it is judged, the verifier must have found it satisfied.
    pub fn is_met(&self, criterion: &ResolvedCriterion) -> bool {
        for id in &criterion.proofs {
            let passed = self.proofs.latest.get(id).is_some_and(|result| result.passed);
            let failed_finish_line = self.finish_report().is_some_and(|report| report.has_failure_for(id));
            let lacks_new_tests = self.needs_new_tests(id) && !self.finish.new_tests.proofs.contains(id);
            if !passed || failed_finish_line || lacks_new_tests {
                return false;
            }
        }
        !criterion.is_judged || self.finish.judgements.get(&criterion.id).is_some_and(|judgement| judgement.satisfied)
    }

    /// Whether the proof's last run started a known test runner.
    pub fn runs_tests(&self, proof: &ProofId) -> bool {
        self.proofs.latest.get(proof).is_some_and(|result| result.test_results.is_some())
    }

    /// Whether a pass of this proof says something about the work: it was red before, or its new tests were.
    pub fn shows_change(&self, proof: &ProofId) -> bool {
        // A bound that the user rewrote during the run is a new proof, whose baseline was measured but never run.
        let missed_its_bound = self
            .metrics
            .scores
            .get(proof)
            .is_some_and(|score| score.baseline.value.is_some() && !score.baseline.is_met);
        self.proofs.began_red.contains(proof) || missed_its_bound || self.finish.new_tests.proofs.contains(proof)
    }

    /// Whether intake chose the criteria, and none of their proofs has gone from red to green.
    pub fn lacks_proof_of_objective(&self) -> bool {
        let mut proofs = self.goal.criteria.iter().flat_map(|criterion| &criterion.proofs);
        self.intake_wrote_criteria && !proofs.any(|proof| self.shows_change(proof))
    }

    /// Whether the finish line demands new tests of this proof.
    pub fn needs_new_tests(&self, proof: &ProofId) -> bool {
        self.can_have_new_tests() && self.goal.with_new_tests.contains(proof)
    }

    pub fn needs_any_new_tests(&self) -> bool {
        self.can_have_new_tests() && (self.settings.require_new_tests || !self.goal.with_new_tests.is_empty())
    }

    /// Once a goal has been COMPLETE, its tests are no longer new.
    fn can_have_new_tests(&self) -> bool {
        !self.settings.was_complete && !matches!(self.mode, Mode::Recheck | Mode::Infinite)
    }
}

// Metrics.
impl State {
    /// The number that a metric must reach. A relative bound has none until its baseline is known.
    pub fn metric_target(&self, proof: &ProofId) -> Option<Target> {
        let metric = self.goal.proof(proof)?.metric?;
        let baseline = self.metrics.scores.get(proof).and_then(|score| score.baseline.value);
        if matches!(metric, Metric::Relative(_)) && baseline.is_none() {
            return None;
        }
        Some(metric.target(baseline.unwrap_or_default()))
    }

    /// The proofs whose numbers a phase must improve. A bound that was met from the start is only a check. A goal
    /// with a work list has none, because its items measure its progress.
    pub fn metrics_to_improve(&self, phase_state: &PhaseState) -> Vec<ProofId> {
        if self.metrics.scores.is_empty() || self.goal.work_list().is_some() {
            return Vec::new();
        }
        let is_infinite = self.mode == Mode::Infinite;
        let ids = if is_infinite { self.needed_proofs() } else { self.proofs_of_phase(phase_state) };
        let is_met = |score: &MetricValues| score.baseline.is_met || (is_infinite && score.is_met);
        ids.into_iter().filter(|id| self.metrics.scores.get(id).is_some_and(|score| !is_met(score))).collect()
    }

    /// The tree that a phase's work must beat.
    pub fn best_tree(&self, phase_state: &PhaseState) -> Option<ObjectId> {
        let best = self.metrics.best?;
        let is_for_this_phase = best.phase.is_none_or(|phase| phase == phase_state.phase.number);
        if is_for_this_phase || self.mode == Mode::Infinite { Some(best.tree) } else { None }
    }

    /// The outcome for the current tree, if the finish line has assessed it.
    pub fn assessment(&self) -> Option<&AttemptOutcome> {
        let assessed = self.metrics.assessed.as_ref()?;
        if assessed.tree == self.tree { Some(&assessed.outcome) } else { None }
    }

    /// A metric's number on the current tree, from one run in the work tree.
    pub fn metric_value(&self, proof: &ProofId) -> Option<f64> {
        let tolerated_exit = self.metrics.scores.get(proof)?.baseline.tolerated_exit;
        self.result(self.tree, proof)?.value(tolerated_exit)
    }

    /// Whether the phase also has a judged criterion, or another proof that is red on the `best` tree.
    pub(super) fn has_work_besides_metrics(&self, phase_state: &PhaseState, best: ObjectId) -> bool {
        let metrics = self.metrics_to_improve(phase_state);
        if self.proofs_of_phase(phase_state).iter().any(|id| !metrics.contains(id) && self.is_red(best, id)) {
            return true;
        }
        let criteria = &phase_state.phase.criteria;
        let is_own = |id: &CriterionId| criteria.is_empty() || criteria.contains(id);
        self.goal.criteria.iter().any(|criterion| criterion.is_judged && is_own(&criterion.id))
    }

    /// Whether the current tree may be kept although its numbers are worse than those of `best`.
    ///
    /// Every criterion must be met in the end, and work on another one may make a number worse. There are two signs
    /// of such work: another proof has improved, or a planned step has made the number worse for a second time.
    pub fn justifies_worse_number(&self, phase_state: &PhaseState, best: ObjectId) -> bool {
        let metrics = self.metrics_to_improve(phase_state);
        if self.needed_proofs().iter().any(|id| !metrics.contains(id) && self.has_improved_since(best, id)) {
            return true;
        }
        self.retries_worse_step(phase_state)
            && metrics.iter().all(|id| self.metric_value(id).is_some())
            && self.has_work_besides_metrics(phase_state, best)
    }

    /// Whether a proof that was red on the `earlier` tree now passes, or has fewer failing tests.
    fn has_improved_since(&self, earlier: ObjectId, proof: &ProofId) -> bool {
        let Some(before) = self.result(earlier, proof) else { return false };
        let Some(now) = self.result(self.tree, proof) else { return false };
        let has_fewer_failures = match (&before.test_results, &now.test_results) {
            (Some(before), Some(now)) => !now.is_partial && now.failed < before.failed,
            _ => false,
        };
        !before.passed && (now.passed || has_fewer_failures)
    }

    /// Whether the last attempt was at a planned step that has already been rolled back for a worse number.
    fn retries_worse_step(&self, phase_state: &PhaseState) -> bool {
        let Some((last, earlier)) = self.metrics.attempts.split_last() else { return false };
        let steps = &phase_state.phase.steps;
        let is_planned = steps.iter().any(|step| step.author != StepAuthor::Runner && last.steps.contains(&step.text));
        let worse = Some(AttemptOutcome::Rejected(RollbackReason::Worse));
        is_planned && earlier.iter().any(|attempt| attempt.steps == last.steps && attempt.outcome == worse)
    }
}
