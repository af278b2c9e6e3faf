//! Where a run stands. Only `fold` changes it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Cause, Edit, Ending, Intake, Judgement, Left, LeftOut, Mode, Restore, Reverted, Status, Terms, Track, Verdict, Work,
};
use crate::agent::Usage;
use crate::config::Role;
use crate::contract::Phase;
use crate::finish::{NewTests, Open, Report};
use crate::proof::{Claim, Outline, ProofResult};
use crate::workspace::{Dependency, Id, Pinned};

/// By proof id.
pub type Results = BTreeMap<String, Arc<ProofResult>>;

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
    /// The ending that a session on probation returns to.
    pub suspended: Option<Ending>,
    pub left: Left,
    /// The tree that the ending is about.
    pub ended_on: Id,
    pub terms: Terms,
    pub outline: Outline,
    pub sealed: Id,
    pub approved: bool,
    /// The latest few questions and answers.
    pub answers: VecDeque<String>,

    /// The work tree before the run, for `rewind 0`.
    pub origin: Option<Id>,
    /// What the run is held to: the origin with people's later changes.
    pub baseline: Pinned,
    pub base_commit: Option<String>,
    /// The commit that holds the originals of what the run has changed. Each cycle that is kept moves it on.
    pub originals_commit: Option<String>,
    pub tree: Id,
    pub dependencies: Option<Vec<Dependency>>,
    /// The person's ignored files before the work, and those of them that the proofs need.
    pub ignored: Option<Id>,
    pub lent: Vec<PathBuf>,
    pub restoring: Option<Restore>,
    pub(super) seen: HashSet<Id>,

    pub surveyed: bool,
    pub rehearsed: bool,
    /// The proofs that failed before any work.
    pub began_red: BTreeSet<String>,
    /// As the finish line last found them.
    pub new_tests: NewTests,
    /// The proofs that have been green and so may not end red.
    pub green: BTreeSet<String>,
    /// Files that the proofs rewrote before any work was done.
    pub volatile: BTreeSet<String>,
    pub flaky: BTreeSet<String>,
    /// Each proof's last result in the work tree, which may be of an earlier tree.
    pub latest: Results,
    pub(super) results: HashMap<Id, Results>,
    /// The trees on which each fixer has run since the last iteration.
    pub fixes: BTreeMap<String, Vec<Id>>,
    pub gate: Option<Report>,
    /// Why workers changed what tests or settings demand, by path.
    pub declared: BTreeMap<String, String>,
    /// The files of the amendments and flags that a worker has been asked about.
    pub queried: BTreeSet<String>,
    /// The ids of the findings that a person has approved.
    pub approved_findings: BTreeSet<String>,
    pub verdict: Option<Verdict>,
    /// The fingerprint of the contract that was found COMPLETE.
    pub completed: Option<String>,
    pub judgements: BTreeMap<String, Judgement>,

    pub intake: Option<Intake>,
    pub has_intakes_criteria: bool,
    pub suggested_may_edit: Vec<String>,
    pub tracks: Vec<Track>,
    /// Merging a lane has put conflict markers into the tree.
    pub had_conflict: bool,
    /// The cycle of `--infinite` that is under way, and the tree that it began with.
    pub cycle: Option<(Track, Id)>,
    pub cycles: u32,
    pub empty_cycles: u32,
    /// Why the last cycle was rolled back, if it was.
    pub rolled_back: Option<String>,
    /// What the latest cycles did.
    pub cycle_history: VecDeque<String>,

    pub iteration: u32,
    pub recent: VecDeque<Arc<Work>>,
    /// Undone since the last worker was told.
    pub reverted: Vec<Reverted>,
    pub notes: VecDeque<String>,
    /// Worker turns in a row that crashed or timed out.
    pub failed_turns: u32,
    /// Changes to the tree from outside any turn, since this session's last worker turn.
    pub drifts: Vec<Edit>,
    /// The iteration that got furthest, with its passing proofs and tests.
    pub best: Option<(u32, (usize, u32))>,

    /// The tree that the last commit of the run recorded.
    pub committed: Option<Id>,
    pub last_commit: Option<String>,
    pub left_out: Vec<LeftOut>,
    pub commit_due: bool,
    pub commit_refusal: Option<String>,
    pub branch: Option<String>,
    /// What a later command needs in order to go on with the branch.
    pub branch_flag: Option<String>,
    pub pull_request: Option<String>,
    /// Why the last session's work did not get to where it was meant to go.
    pub undelivered: Option<String>,

    pub clock_ms: u64,
    pub by_activity_ms: BTreeMap<Activity, u64>,
    pub turns: u32,
    pub open_turns: BTreeMap<u32, OpenTurn>,
    pub usage: Usage,
    /// Turns whose cost is not known.
    pub unpriced_turns: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct OpenTurn {
    pub role: Role,
    pub phase: Option<u32>,
    pub iteration: u32,
    pub started_ms: u64,
}

/// goal-mode's names for where the time goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Intake,
    MasterPlan,
    PhasePlan,
    Worker,
    Verifier,
    VerifyCommands,
    Orchestration,
    /// Fixers.
    Other,
}

impl From<Role> for Activity {
    fn from(role: Role) -> Self {
        match role {
            Role::Intake => Activity::Intake,
            Role::Planner => Activity::MasterPlan,
            Role::PhasePlanner => Activity::PhasePlan,
            Role::Worker => Activity::Worker,
            Role::Verifier => Activity::Verifier,
        }
    }
}

impl State {
    /// As of the last event. Whether an open session is still alive is for the lock to say.
    pub fn status(&self) -> Status {
        let unplanned = |track: &Track| track.needs_plan() && track.cycle == 0;
        let unplanned = self.tracks.is_empty() || self.tracks.iter().any(unplanned);
        match (&self.ending, self.session) {
            (Some(ending), _) => ending.status(),
            (None, None) if self.tracks.is_empty() => Status::Draft,
            (None, None)
                if self
                    .tracks
                    .iter()
                    .flat_map(|track| &track.phase.steps)
                    .all(|step| step.state == crate::contract::StepState::Pending) =>
            {
                Status::Planned
            }
            (None, None) => Status::Continue,
            (None, Some(Mode::Run | Mode::Plan)) if self.outline.criteria.is_empty() => Status::Intake,
            (None, Some(Mode::Run | Mode::Plan)) if unplanned && self.iteration == 0 => Status::Planning,
            (None, Some(_)) => Status::Active,
        }
    }

    pub fn ended_by(&self, cause: Cause) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.cause == cause)
    }

    /// A phase of the plan, or the open cycle under `--infinite`.
    pub fn track(&self, phase: u32) -> Option<&Track> {
        match self.session {
            Some(Mode::Infinite) => self.cycle.as_ref().map(|(track, _)| track),
            _ => self.tracks.iter().find(|track| track.phase.number == phase),
        }
    }

    pub fn phases(&self) -> Vec<Phase> {
        self.tracks.iter().map(|track| track.phase.clone()).collect()
    }

    /// The first phase that is not complete.
    pub fn current(&self) -> Option<&Track> {
        self.tracks.iter().find(|track| !track.is_complete())
    }

    /// The tree that a phase works on.
    pub fn tree_of(&self, phase: Option<u32>) -> Id {
        phase.and_then(|phase| self.track(phase)?.lane).map_or(self.tree, |lane| lane.tree)
    }

    pub fn result(&self, tree: Id, proof: &str) -> Option<&Arc<ProofResult>> {
        self.results.get(&tree)?.get(proof)
    }

    pub fn results_on(&self, tree: Id) -> Results {
        self.results.get(&tree).cloned().unwrap_or_default()
    }

    /// The proofs that the goal itself asks for, and those that may not go from green to red.
    pub fn needed(&self) -> BTreeSet<String> {
        let kept_green = self.green.iter().filter(|id| self.outline.label(id).is_some());
        self.outline.required().chain(kept_green).cloned().collect()
    }

    /// The finish line's findings, if they are about the present tree.
    pub fn current_gate(&self) -> Option<&Report> {
        self.gate.as_ref().filter(|gate| gate.tree == self.tree)
    }

    /// The flags that the verifier has accepted on the present tree.
    pub fn accepted_flags(&self) -> &[String] {
        self.verdict.as_ref().filter(|verdict| verdict.tree == self.tree).map_or(&[], |verdict| &verdict.accepted)
    }

    /// What the finish line found on the present tree, and nobody has cleared.
    pub fn open_findings(&self) -> Option<Open<'_>> {
        self.current_gate().map(|gate| gate.open(&self.approved_findings, self.accepted_flags()))
    }

    /// A worker's reason for an amendment. It may have named the file, its folder, or one of its tests.
    pub fn declaration(&self, subject: &str) -> Option<&String> {
        let covers =
            |path: &&String| std::path::Path::new(subject).starts_with(path) || subject.ends_with(&format!("::{path}"));
        self.declared.get(subject).or_else(|| self.declared.get(self.declared.keys().find(covers)?))
    }

    /// Whether a criterion holds as far as is known: its proofs last passed, and if it is judged, it was found satisfied.
    pub fn holds(&self, claim: &Claim) -> bool {
        let in_clean_checkout = |id: &String| self.current_gate().is_none_or(|gate| !gate.fails(id));
        let proved = claim
            .proofs
            .iter()
            .all(|id| self.latest.get(id).is_some_and(|result| result.passed) && in_clean_checkout(id));
        let has_evidence = |id| !self.needs_new_tests(id) || self.new_tests.proofs.contains(id);
        proved
            && claim.proofs.iter().all(has_evidence)
            && (!claim.judged || self.judgements.get(&claim.id).is_some_and(|judgement| judgement.satisfied))
    }

    /// Whether a known test runner was seen in the proof.
    pub fn runs_tests(&self, proof: &str) -> bool {
        self.latest.get(proof).is_some_and(|result| result.census.is_some())
    }

    /// Whether a proof that passes says something about the work: it was red before, or its new tests were.
    pub fn shows_change(&self, proof: &String) -> bool {
        self.began_red.contains(proof) || self.new_tests.proofs.contains(proof)
    }

    /// Intake chose the criteria, and no command among them has gone from red to green.
    pub fn is_objective_unshown(&self) -> bool {
        let mut proofs = self.outline.criteria.iter().flat_map(|claim| &claim.proofs);
        self.has_intakes_criteria && !proofs.any(|proof| self.shows_change(proof))
    }

    /// Whether the finish line demands new tests of this proof. Those of a goal that was COMPLETE are no longer new.
    pub fn needs_new_tests(&self, proof: &String) -> bool {
        self.can_have_new_tests() && self.outline.with_new_tests.contains(proof)
    }

    pub fn needs_any_new_tests(&self) -> bool {
        self.can_have_new_tests() && (self.terms.require_new_tests || !self.outline.with_new_tests.is_empty())
    }

    fn can_have_new_tests(&self) -> bool {
        !self.terms.was_complete && !matches!(self.mode, Mode::Recheck | Mode::Infinite)
    }

    /// The files that were left out of the run's commits, each with its reason.
    pub fn uncommitted(&self) -> Option<String> {
        (!self.left_out.is_empty()).then(|| LeftOut::listed(&self.left_out))
    }

    /// The whole cost, if every turn's is known.
    pub fn cost(&self) -> Option<f64> {
        (self.unpriced_turns == 0).then(|| self.usage.cost_usd.unwrap_or(0.0))
    }
}
