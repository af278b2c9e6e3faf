//! Where a run stands. Only `fold` changes it.

mod delivery;
mod finish;
mod lendable;
mod metrics;
mod proofs;
mod relay;
mod requests;
mod spent;
mod work_list;

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

pub use metrics::{Attempt, Fate};
pub(super) use metrics::{Best, Score};
pub use proofs::Results;
pub(super) use relay::push_bounded;
pub use requests::Tracked;
pub use spent::{Activity, OpenTurn};
pub use work_list::{Item, ItemState, Untouched, WorkList};

use super::{Baseline, Cause, Edit, Ending, Event, Intake, Mode, PhaseState, Restore, SessionEnd, Status, Terms};
use crate::contract::Phase;
use crate::finish::{Open, Report};
use crate::ids::{CommitId, ProofId};
use crate::proof::{Claim, Outline, Proof, ProofResult};
use crate::workspace::{Id, Pinned};

#[derive(Clone, Debug, Default)]
pub struct State {
    pub started: Option<Timestamp>,
    pub last_activity: Option<Timestamp>,
    /// The session that has not ended: it is running, or it crashed.
    pub session: Option<Mode>,
    /// That of the latest session, ended or not.
    pub mode: Mode,
    /// How the last session ended, until a person or a new session moves on from it.
    pub ending: Option<Ending>,
    /// The ending that a session that only proves again returns to.
    pub suspended: Option<Ending>,
    pub left: SessionEnd,
    /// The tree that the ending is about.
    pub ended_on: Id,
    pub terms: Terms,
    pub outline: Outline,
    pub sealed: Id,
    pub approved: bool,

    /// The work tree before the run, for `rewind 0`.
    pub origin: Option<Id>,
    /// What the run is held to: the origin with people's later changes.
    pub baseline: Pinned,
    pub base_commit: Option<CommitId>,
    /// The commit that holds the originals of what the run has changed. Each cycle that is kept moves it on.
    pub originals_commit: Option<CommitId>,
    pub tree: Id,
    pub restoring: Option<Restore>,
    pub(super) seen: HashSet<Id>,
    /// Changes to the tree from outside any turn, since this session's last worker turn.
    pub drifts: Vec<Edit>,

    pub intake: Option<Intake>,
    pub has_intakes_criteria: bool,
    pub suggested_may_edit: Vec<String>,
    pub phase_states: Vec<PhaseState>,
    /// Merging a lane has put conflict markers into the tree.
    pub had_conflict: bool,
    pub iteration: u32,
    /// Worker turns in a row that crashed or timed out, and made no progress.
    pub failed_turns: u32,
    /// Work has been sent back since the last worker turn.
    pub was_sent_back: bool,

    pub proofs: proofs::ProofLog,
    pub finish: finish::Findings,
    pub infinite: Cycles,
    pub metrics: metrics::Metrics,
    pub list: WorkList,
    pub relay: relay::Relay,
    pub lendable: lendable::Lendable,
    pub delivery: delivery::Delivery,
    pub requests: requests::Requests,
    pub spent: spent::Spent,
}

/// Those of `--infinite`.
#[derive(Clone, Debug, Default)]
pub struct Cycles {
    /// The one that is under way, and the tree that it began with.
    pub cycle: Option<(PhaseState, Id)>,
    pub cycles: u32,
    pub empty_cycles: u32,
    /// Why the last cycle was rolled back, if it was.
    pub rolled_back: Option<String>,
    /// What the latest cycles did.
    pub cycle_history: VecDeque<String>,
}

impl State {
    /// As of the last event. Whether an open session is still alive is for the lock to say.
    pub fn status(&self) -> Status {
        let unplanned = |phase_state: &PhaseState| phase_state.needs_plan() && phase_state.cycle == 0;
        let unplanned = self.phase_states.is_empty() || self.phase_states.iter().any(unplanned);
        match (&self.ending, self.session) {
            (Some(ending), _) => ending.status(),
            (None, None) if self.origin.is_some() && self.requests.has_open() => Status::Continue,
            (None, None) if self.phase_states.is_empty() => Status::Draft,
            (None, None)
                if self
                    .phase_states
                    .iter()
                    .flat_map(|phase_state| &phase_state.phase.steps)
                    .all(|step| step.state == crate::contract::StepState::Pending) =>
            {
                Status::Planned
            }
            (None, None) => Status::Continue,
            (None, Some(Mode::Run | Mode::Plan)) if self.outline.awaits_intake() => Status::Intake,
            (None, Some(Mode::Run | Mode::Plan)) if unplanned && self.iteration == 0 => Status::Planning,
            (None, Some(_)) => Status::Active,
        }
    }

    pub fn ended_by(&self, cause: Cause) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.cause == cause)
    }

    /// A phase of the plan, or the open cycle under `--infinite`.
    pub fn phase_state(&self, phase: u32) -> Option<&PhaseState> {
        match self.session {
            Some(Mode::Infinite) => self.infinite.cycle.as_ref().map(|(phase_state, _)| phase_state),
            _ => self.phase_states.iter().find(|phase_state| phase_state.phase.number == phase),
        }
    }

    pub fn phases(&self) -> Vec<Phase> {
        self.phase_states.iter().map(|phase_state| phase_state.phase.clone()).collect()
    }

    /// The first phase that is not complete.
    pub fn current(&self) -> Option<&PhaseState> {
        self.phase_states.iter().find(|phase_state| !phase_state.is_complete())
    }

    /// The tree that a phase works on.
    pub fn tree_of(&self, phase: Option<u32>) -> Id {
        phase.and_then(|phase| self.phase_state(phase)?.lane).map_or(self.tree, |lane| lane.tree)
    }

    pub fn result(&self, tree: Id, proof: &ProofId) -> Option<&Arc<ProofResult>> {
        self.proofs.result(tree, proof)
    }

    pub fn phase_with_list(&self) -> Option<u32> {
        work_list::phase_with_list(&self.outline, &self.phase_states)
    }

    /// What a new run of the same goal takes over, if there is anything.
    pub fn inheritance(&self) -> Option<Event> {
        let is_relative = |id: &ProofId| self.outline.label(id).is_some_and(|it| it.is_relative());
        let baselines = self.metrics.scores.values().map(|score| Baseline { tree: None, ..score.baseline.clone() });
        let baselines: Vec<Baseline> = baselines.filter(|baseline| is_relative(&baseline.proof)).collect();
        let items: Vec<String> = self.list.with_state(ItemState::Done).map(|item| item.name.clone()).collect();
        (!baselines.is_empty() || !items.is_empty()).then_some(Event::Inherited { baselines, items })
    }

    /// A proof with what the run has learned of its baseline.
    pub fn completed_proof(&self, proof: &Proof) -> Proof {
        let mut proof = proof.clone();
        proof.baseline = self.metrics.scores.get(&proof.label.id).and_then(|score| score.baseline.value);
        if proof.label.items.is_some() {
            proof.selection.known = self.list.unfinished_first().into();
        }
        proof
    }

    /// The proofs that run after each turn of a phase: its own, or else all that no other open phase is to turn green.
    pub fn proofs_of_phase(&self, phase_state: &PhaseState) -> BTreeSet<ProofId> {
        let own: BTreeSet<ProofId> = self.outline.proofs_of(&phase_state.phase.criteria).cloned().collect();
        if own.is_empty() { &self.needed() - &self.left_to_others(phase_state) } else { own }
    }

    /// The proofs that have not been green yet, and that only other open phases have.
    pub fn left_to_others(&self, phase_state: &PhaseState) -> BTreeSet<ProofId> {
        let others = self
            .phase_states
            .iter()
            .filter(|other| !other.is_complete() && other.phase.number != phase_state.phase.number);
        let theirs = others.flat_map(|other| self.outline.proofs_of(&other.phase.criteria));
        let is_own = |id: &ProofId| self.outline.proofs_of(&phase_state.phase.criteria).any(|own| own == id);
        theirs.filter(|id| !self.proofs.green.contains(*id) && !is_own(id)).cloned().collect()
    }

    /// The proofs that the goal itself asks for, and those that may not go from green to red.
    pub fn needed(&self) -> BTreeSet<ProofId> {
        let kept_green = self.proofs.green.iter().filter(|id| self.outline.label(id).is_some());
        self.outline.required().chain(kept_green).cloned().collect()
    }

    /// The finish line's findings, if they are about the present tree.
    pub fn current_gate(&self) -> Option<&Report> {
        self.finish.gate.as_ref().filter(|gate| gate.tree == self.tree)
    }

    /// The flags that the verifier has accepted on the present tree.
    pub fn accepted_flags(&self) -> &[String] {
        self.finish
            .verdict
            .as_ref()
            .filter(|verdict| verdict.tree == self.tree)
            .map_or(&[], |verdict| &verdict.accepted)
    }

    /// What the finish line found on the present tree, and nobody has cleared.
    pub fn open_findings(&self) -> Option<Open<'_>> {
        self.current_gate().map(|gate| gate.open(&self.finish.approved_findings, self.accepted_flags()))
    }

    /// Whether a criterion holds as far as is known: its proofs last passed, and if it is judged, it was found satisfied.
    pub fn holds(&self, claim: &Claim) -> bool {
        let in_clean_checkout = |id: &ProofId| self.current_gate().is_none_or(|gate| !gate.fails(id));
        let proved = claim
            .proofs
            .iter()
            .all(|id| self.proofs.latest.get(id).is_some_and(|result| result.passed) && in_clean_checkout(id));
        let has_evidence = |id| !self.needs_new_tests(id) || self.finish.new_tests.proofs.contains(id);
        proved
            && claim.proofs.iter().all(has_evidence)
            && (!claim.judged || self.finish.judgements.get(&claim.id).is_some_and(|judgement| judgement.satisfied))
    }

    /// Whether a known test runner was seen in the proof.
    pub fn runs_tests(&self, proof: &ProofId) -> bool {
        self.proofs.latest.get(proof).is_some_and(|result| result.census.is_some())
    }

    /// Whether a proof that passes says something about the work: it was red before, or its new tests were.
    pub fn shows_change(&self, proof: &ProofId) -> bool {
        self.proofs.began_red.contains(proof) || self.finish.new_tests.proofs.contains(proof)
    }

    /// Intake chose the criteria, and no command among them has gone from red to green.
    pub fn is_objective_unshown(&self) -> bool {
        let mut proofs = self.outline.criteria.iter().flat_map(|claim| &claim.proofs);
        self.has_intakes_criteria && !proofs.any(|proof| self.shows_change(proof))
    }

    /// Whether the finish line demands new tests of this proof. Those of a goal that was COMPLETE are no longer new.
    pub fn needs_new_tests(&self, proof: &ProofId) -> bool {
        self.can_have_new_tests() && self.outline.with_new_tests.contains(proof)
    }

    pub fn needs_any_new_tests(&self) -> bool {
        self.can_have_new_tests() && (self.terms.require_new_tests || !self.outline.with_new_tests.is_empty())
    }

    fn can_have_new_tests(&self) -> bool {
        !self.terms.was_complete && !matches!(self.mode, Mode::Recheck | Mode::Infinite)
    }
}
