//! What can happen in a run. These types are the stored format: change them only by adding to them.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Ending;
use crate::agent::{Failure, Usage};
use crate::config::{Budget, Role};
use crate::contract::Phase;
use crate::finish::Report;
use crate::ids::{CommitId, CriterionId, FindingId, ProofId};
use crate::proof::{ItemResults, Outline, ProofResult};
use crate::workspace::{Dependency, Id, Pinned};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    /// The time that the run has spent so far. It stands still between sessions.
    pub clock_ms: u64,
    pub event: Event,
}

impl Record {
    /// The worker's turn that this record ends.
    pub fn work(&self) -> Option<&Work> {
        let Event::TurnEnded(turn) = &self.event else { return None };
        if let Outcome::Work(work) = &turn.outcome { Some(work) } else { None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The contract and config as a person left them, or as intake completed them.
    Pinned {
        outline: Outline,
        sealed: Id,
    },
    /// The work tree before the run, and the commit that it stood on.
    Baseline {
        pinned: Pinned,
        commit: Option<CommitId>,
    },
    /// A person changed the tree between sessions, and the baseline took the same changes.
    Adopted {
        before: Id,
        after: Id,
        baseline: Pinned,
        /// So did the tree that the next commit starts from, which keeps those changes out of it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        committed: Option<Id>,
        /// And the tree that an open cycle of `--infinite` would be rolled back to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cycle_start: Option<Id>,
    },
    /// The run goes on in a fresh clone, which has none of the earlier snapshots.
    Moved {
        tree: Id,
        baseline: Pinned,
    },
    /// A plan that a person wrote or edited. An empty one asks for planning to start over.
    PlanAdopted {
        phases: Vec<Phase>,
    },
    DependenciesNoted {
        folders: Vec<Dependency>,
    },
    /// A snapshot of the person's ignored files, which the clean checkout may be lent.
    IgnoredNoted {
        tree: Id,
    },
    /// The clean checkout agrees with the work tree once it has these ignored files.
    Rehearsed {
        lent: Vec<PathBuf>,
        ms: u64,
    },
    Approved,
    Resumed {
        answer: Option<String>,
    },
    SessionStarted {
        mode: Mode,
        terms: Terms,
        sealed: Id,
    },
    /// `--until-complete` went on into a further session.
    SessionChained,
    Proved(Proved),
    TurnStarted {
        turn: u32,
        role: Role,
        phase: Option<u32>,
        iteration: u32,
        sealed: Id,
    },
    TurnEnded(Box<TurnEnded>),
    Fixed {
        proof: ProofId,
        ms: u64,
        edit: Edit,
    },
    /// The tree changed outside any turn: a proof's leftovers, a commit hook, or a crash.
    Drifted {
        edit: Edit,
    },
    /// A turn did not report its steps done, but the phase's proofs show that they are.
    StepsProved {
        phase: u32,
    },
    /// The phase's steps are done but something is wrong. `repair` is the step that a worker gets for it.
    /// Only the first release left it out, and planned the phase again.
    Reopened {
        phase: u32,
        failure: String,
        signature: String,
        repair: Option<String>,
    },
    /// Several turns got nowhere: the phase is planned afresh.
    Stalled {
        phase: u32,
    },
    PhaseBlocked {
        phase: u32,
        ending: Ending,
    },
    PhaseCompleted {
        phase: u32,
    },
    Gated(Box<Report>),
    /// The finish line judged a tree on which work goes on, to learn whether it is fit to keep.
    Assessed {
        phase: u32,
        report: Box<Report>,
    },
    BaselinesMeasured {
        baselines: Vec<Baseline>,
        ms: u64,
    },
    /// The tree went back to the one with the best number.
    RolledBack {
        edit: Edit,
        reason: RollbackReason,
    },
    /// Unfinished work that a rollback had set aside is in the tree again.
    TakenUp {
        edit: Edit,
    },
    /// The goal has a work list and no plan, so one phase is all it needs.
    ListPlanned,
    /// The files of items that failed too often were restored.
    Parked {
        items: Vec<String>,
        edit: Edit,
    },
    /// A person, or the base branch, has deleted the files of these items.
    ItemsDropped {
        items: Vec<String>,
    },
    /// What the archived run knew, and the tree can no longer tell.
    Inherited {
        baselines: Vec<Baseline>,
        items: Vec<String>,
    },
    /// A person approved the findings with these ids.
    AmendmentsApproved {
        ids: Vec<FindingId>,
    },
    /// The phases go on side by side, each in a copy of the tree.
    Forked {
        phases: Vec<u32>,
    },
    Merged {
        phase: u32,
        edit: Edit,
        conflicts: Vec<String>,
    },
    CycleStarted {
        number: u32,
    },
    /// `rollback` holds the way back if the cycle was not kept.
    CycleEnded {
        rollback: Option<Edit>,
    },
    /// `commit` is absent if there was nothing to commit.
    Committed {
        tree: Id,
        commit: Option<CommitId>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left_out: Vec<LeftOut>,
    },
    /// The items that pass would break a check without those that are still failing.
    CommitDeferred,
    CommitRefused {
        output: String,
    },
    /// The run lives on this branch, by `flag`: `--branch`, `--push` or `--pr`.
    Branched {
        branch: String,
        flag: String,
    },
    Published {
        branch: String,
        pull_request: Option<String>,
    },
    /// Committing, pushing or the pull request failed after the session had ended.
    Undelivered {
        reason: String,
        /// A git bundle that holds the commits.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bundle: Option<PathBuf>,
    },
    Requested(Request),
    /// The comment with this id has had its reply on the pull request.
    Answered {
        id: String,
    },
    BaseMerged(BaseMerge),
    /// An `undo` or `rewind` began. It is finished first if it was interrupted.
    Restoring(Box<Restore>),
    Restored,
    Ended {
        ending: Ending,
        left: SessionEnd,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Run,
    Plan,
    Infinite,
    /// Proving a COMPLETE goal again.
    Recheck,
    /// Proving a FAILED or BLOCKED goal whose tree a person has changed. No work is started.
    #[serde(rename = "probation")]
    ReproveOnly,
}

/// What a person allowed. Flags last for the run, so that a later plain `run` keeps to them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub flags: Budget,
    /// From the contract, else the config.
    pub written: Budget,
    pub may_edit: Vec<String>,
    pub holdout: Option<PathBuf>,
    /// Whether the run has a holdout. An exported journal, which agents can read, keeps only this.
    pub has_holdout: bool,
    pub require_approval: bool,
    pub require_new_tests: bool,
    /// An earlier run completed the same contract, so its new tests are written already.
    pub was_complete: bool,
    /// Whether the latest session made commits. Unlike the rest, it does not carry over.
    pub commits: bool,
    pub is_in_batch: bool,
    /// What confined the latest session's jobs, in words.
    pub sandbox: String,
}

impl Terms {
    pub fn budget(&self) -> Budget {
        self.flags.or(self.written).or(Budget::DEFAULT)
    }
}

/// Further work that a person asked for, with `revise` or on the pull request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub id: String,
    pub text: String,
    /// A login on GitHub.
    pub author: Option<String>,
    /// The file and the lines that a review comment is about.
    pub about: Option<String>,
}

/// The goal's branch has taken in a later commit of its base, and is held to that one from here on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BaseMerge {
    pub commit: CommitId,
    pub baseline: Id,
    /// The tree that the merge's commit holds, if the work tree has conflicts to resolve.
    pub committed: Option<Id>,
    pub conflicts: Vec<String>,
}

/// What a worker wrote for those who review its change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ForReview {
    /// A subject, and perhaps a body after an empty line.
    pub commit_message: String,
    pub risks: Vec<String>,
    /// The end of what it said besides its summary.
    pub prose: String,
    /// One for each request that the turn was given.
    pub replies: Vec<RequestReply>,
}

impl ForReview {
    fn is_empty(&self) -> bool {
        *self == ForReview::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestReply {
    /// The request's id.
    pub request: String,
    pub text: String,
}

/// A change of the run that could not be committed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeftOut {
    pub path: String,
    pub why: String,
}

impl LeftOut {
    pub fn listed(files: &[LeftOut]) -> String {
        crate::text::list(&files.iter().map(|file| format!("{} ({})", file.path, file.why)).collect::<Vec<_>>(), 10)
    }
}

/// How a session left things, to tell later what a person has changed since.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionEnd {
    pub commit: Option<CommitId>,
    /// A digest of the dependency folders' stamps.
    pub dependencies: String,
    /// Files whose uncommitted edits from before the run are gone.
    pub discarded: Vec<String>,
    /// What was put back of the person's refs, settings and ignored files, and what was lost, in sentences.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub put_back: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proved {
    pub tree: Id,
    /// The tree with what the proofs left in it, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<Id>,
    /// The phase whose copy of the tree was proved; absent for the work tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<u32>,
    /// Every proof was run, to learn what is green before any work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub survey: bool,
    /// The first few files that the proofs rewrote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewritten: Vec<String>,
    pub ms: u64,
    pub results: Vec<Arc<ProofResult>>,
    /// Of the work list, or of some of its items.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<Arc<ItemResults>>,
}

/// A metric's number before any work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub proof: ProofId,
    /// Absent if the tree is no longer at hand.
    pub tree: Option<Id>,
    /// The mean of its runs. Absent if one of them gave no number.
    pub value: Option<f64>,
    pub is_noisy: bool,
    pub is_met: bool,
    pub tolerated_exit: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RollbackReason {
    Worse,
    WithinNoise,
    /// The budget ended on work that had not beaten the best.
    OutOfBudget,
    /// So did the session, and the next one takes that work up again.
    SetAside,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnEnded {
    pub turn: u32,
    pub role: Role,
    pub agent: String,
    pub ms: u64,
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The name of the transcript in the goal's logs.
    #[serde(default)]
    pub log: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The turn counts for nothing, and why.
    Void(String),
    Criteria(super::Intake),
    Plan(Vec<Phase>),
    Steps {
        phase: u32,
        steps: Vec<String>,
    },
    Work(Arc<Work>),
    /// A worker's turn that the provider broke off. What it changed stays, but it is no iteration.
    Refused {
        phase: u32,
        edit: Edit,
    },
    Verdict(Verdict),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub iteration: u32,
    pub phase: u32,
    /// Indices into the phase's steps, and the first one's text.
    pub steps: Vec<usize>,
    pub title: String,
    /// The batch, if the turn was for the work list. It then has no steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<String>,
    pub status: WorkStatus,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<(usize, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub amends: Vec<Declaration>,
    #[serde(default, skip_serializing_if = "ForReview::is_empty")]
    pub for_review: ForReview,
    /// Which agent of `escalate` took it, counted from 1.
    #[serde(default)]
    pub level: usize,
    pub edit: Edit,
}

/// A worker's word that it changed what a test or a setting demands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declaration {
    pub path: String,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkStatus {
    Done,
    Partial,
    Blocked(Ending),
    /// The agent crashed or ran out of time.
    Failed,
    /// The run itself ended during the turn.
    Interrupted,
    /// A batch's changes were dropped, as one that ran beside it had changed the same lines.
    Conflicted,
}

/// A change to the tree, after the guards have had their say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edit {
    pub before: Id,
    pub after: Id,
    pub files: usize,
    /// The first few of the changed files.
    pub paths: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reverted: Vec<Reverted>,
    /// Only ignored files changed, such as dependencies, so what is known about this tree no longer holds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub installed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reverted {
    pub path: String,
    pub why: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub scope: Scope,
    pub tree: Id,
    /// Of the contract that was judged.
    pub fingerprint: String,
    pub verified: bool,
    pub criteria: Vec<Judgement>,
    /// The flags that it accepted, by label.
    pub accepted: Vec<String>,
    pub remaining: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub risks: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Step(u32),
    Phase(u32),
    Goal,
    /// Only whether to accept the flags that an `--infinite` cycle added.
    Suppressions,
}

/// The id under which the verifier judges the objective itself.
pub const OBJECTIVE: &str = "objective";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judgement {
    pub id: CriterionId,
    pub satisfied: bool,
    pub evidence: String,
}

/// Everything that goes back with the tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restore {
    /// Such as "before iteration 3".
    pub label: String,
    pub edit: Edit,
    pub phases: Vec<Phase>,
    pub green: Vec<ProofId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items_done: Vec<String>,
    pub ending: Option<Ending>,
}
