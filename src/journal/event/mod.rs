//! The events that a run records. The files beside this one hold the events' contents.
//!
//! All of these types are the stored format. Change them only by adding variants, or fields with defaults. A
//! `#[serde(rename)]` gives the stored name where it differs from the name in Rust.

mod delivery;
mod edit;
mod intake;
mod proofs;
mod session;
mod turn;

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use delivery::{BaseMerge, Request, RequestReply, UncommittedFile};
pub use edit::{Edit, Restore, Reverted, RollbackReason};
pub use intake::{Intake, LineReading, QuotedCommand};
pub use proofs::{MetricBaseline, Proved};
pub use session::{Mode, RunSettings, SessionEnd};
pub use turn::{
    DeclaredAmendment, Judgement, NotesForReview, OBJECTIVE_ID, TurnEnded, TurnOutcome, Verdict, VerdictScope, Work,
    WorkStatus,
};

use super::Ending;
use crate::config::Role;
use crate::contract::Phase;
use crate::finish::FinishReport;
use crate::ids::{CommitId, FindingId, ProofId};
use crate::proof::ResolvedGoal;
use crate::workspace::{BaselineRules, DependencyFingerprint, ObjectId};

/// One line of the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    /// The time that the run has spent so far. It does not advance between sessions.
    pub clock_ms: u64,
    pub event: Event,
}

impl Record {
    /// What the worker did, if this record is the end of a worker's turn.
    pub fn work(&self) -> Option<&Work> {
        let Event::TurnEnded(turn) = &self.event else { return None };
        if let TurnOutcome::Work(work) = &turn.outcome { Some(work) } else { None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The contract and the config were read: for the first time, or after the user or intake changed them.
    #[serde(rename = "pinned")]
    GoalResolved {
        #[serde(rename = "outline")]
        goal: ResolvedGoal,
        /// A snapshot of the control files.
        #[serde(rename = "sealed")]
        control_files: ObjectId,
    },
    /// The work tree was snapshotted before any work.
    #[serde(rename = "baseline")]
    BaselineTaken {
        #[serde(rename = "pinned")]
        snapshot: BaselineRules,
        /// The commit that was checked out.
        commit: Option<CommitId>,
    },
    /// The user changed the tree between sessions. The same changes were made to the other trees that are named
    /// here, so that they don't count as the run's work.
    #[serde(rename = "adopted")]
    UserEditsAdopted {
        before: ObjectId,
        after: ObjectId,
        baseline: BaselineRules,
        /// The tree that the next commit starts from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        committed: Option<ObjectId>,
        /// The tree that the current cycle of `--infinite` would be rolled back to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cycle_start: Option<ObjectId>,
    },
    /// The run continues in a fresh clone, which has none of the earlier snapshots.
    #[serde(rename = "moved")]
    MovedToClone {
        tree: ObjectId,
        baseline: BaselineRules,
    },
    /// The user wrote or edited the plan. An empty plan makes planning start again.
    PlanAdopted {
        phases: Vec<Phase>,
    },
    /// The contents of the dependency folders were fingerprinted, so that a later change to them is noticed.
    #[serde(rename = "dependencies_noted")]
    DependenciesRecorded {
        folders: Vec<DependencyFingerprint>,
    },
    /// The user's ignored files were snapshotted, so that the clean checkout can get copies of them.
    #[serde(rename = "ignored_noted")]
    IgnoredFilesRecorded {
        tree: ObjectId,
    },
    /// The proofs gave the same results in the clean checkout as in the work tree.
    Rehearsed {
        /// The ignored files that had to be copied into the clean checkout.
        #[serde(rename = "lent")]
        copied: Vec<PathBuf>,
        ms: u64,
    },
    /// The user approved the plan.
    #[serde(rename = "approved")]
    PlanApproved,
    /// The user let a blocked or paused run continue, perhaps with an answer to its question.
    Resumed {
        answer: Option<String>,
    },
    SessionStarted {
        mode: Mode,
        #[serde(rename = "terms")]
        settings: RunSettings,
        /// A snapshot of the control files.
        #[serde(rename = "sealed")]
        control_files: ObjectId,
    },
    /// `--until-complete` continued into another session.
    SessionChained,
    /// Proofs ran in the work tree, or in a phase's copy of it.
    Proved(Proved),
    TurnStarted {
        turn: u32,
        role: Role,
        phase: Option<u32>,
        iteration: u32,
        /// A snapshot of the control files.
        #[serde(rename = "sealed")]
        control_files: ObjectId,
    },
    TurnEnded(Box<TurnEnded>),
    /// A check's `fix` command ran.
    #[serde(rename = "fixed")]
    FixerRan {
        proof: ProofId,
        ms: u64,
        edit: Edit,
    },
    /// The tree changed outside any turn, because of a proof, a commit hook or a crash.
    #[serde(rename = "drifted")]
    ChangedOutsideTurn {
        edit: Edit,
    },
    /// The worker did not report its steps as done, but the phase's proofs show that they are.
    StepsProved {
        phase: u32,
    },
    /// The phase's steps are done, but a proof, the finish line, the verifier or a hook rejected the work.
    #[serde(rename = "reopened")]
    PhaseReopened {
        phase: u32,
        failure: String,
        /// Equal for two reopenings with the same failure. It is empty if the failure is a red proof.
        signature: String,
        /// The step that a worker gets for the failure. Older journals have none, and the phase is planned again.
        repair: Option<String>,
    },
    /// Several turns in a row made no progress, so the phase is planned again.
    #[serde(rename = "stalled")]
    PhaseStalled {
        phase: u32,
    },
    /// The phase can't continue without the user.
    PhaseBlocked {
        phase: u32,
        ending: Ending,
    },
    PhaseCompleted {
        phase: u32,
    },
    /// The finish line judged the finished work.
    #[serde(rename = "gated")]
    FinishLineRan(Box<FinishReport>),
    /// The finish line judged unfinished work on a metric, to decide whether to keep it.
    #[serde(rename = "assessed")]
    TreeAssessed {
        phase: u32,
        report: Box<FinishReport>,
    },
    /// The metrics were measured on the baseline.
    BaselinesMeasured {
        baselines: Vec<MetricBaseline>,
        ms: u64,
    },
    /// The work tree was restored to the tree with the best number.
    RolledBack {
        edit: Edit,
        reason: RollbackReason,
    },
    /// Unfinished work that was rolled back when a session ended is in the tree again.
    #[serde(rename = "taken_up")]
    SetAsideWorkRestored {
        edit: Edit,
    },
    /// The goal has a work list and no plan, so it got a plan of one phase without a planner's turn.
    ListPlanned,
    /// These items failed too often, and their files were restored.
    #[serde(rename = "parked")]
    ItemsParked {
        items: Vec<String>,
        edit: Edit,
    },
    /// The user, or the base branch, deleted the files of these items.
    ItemsDropped {
        items: Vec<String>,
    },
    /// The run took over from the goal's archived run what the tree no longer shows: the baselines of relative
    /// bounds, and the items that were done.
    Inherited {
        baselines: Vec<MetricBaseline>,
        items: Vec<String>,
    },
    /// The user approved the findings with these ids.
    AmendmentsApproved {
        ids: Vec<FindingId>,
    },
    /// These phases began to run in parallel, each in its own copy of the tree.
    #[serde(rename = "forked")]
    PhasesForked {
        phases: Vec<u32>,
    },
    /// A phase's copy was merged into the work tree.
    #[serde(rename = "merged")]
    PhaseMerged {
        phase: u32,
        edit: Edit,
        conflicts: Vec<String>,
    },
    /// A cycle of `--infinite` began.
    CycleStarted {
        number: u32,
    },
    CycleEnded {
        /// The edit that undid the cycle, if it was not kept.
        rollback: Option<Edit>,
    },
    /// The run's changes up to `tree` are committed.
    Committed {
        tree: ObjectId,
        /// `None` if there was nothing to commit.
        commit: Option<CommitId>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left_out: Vec<UncommittedFile>,
    },
    /// No commit was made, because the items that pass would break a check without those that still fail.
    CommitDeferred,
    /// Git or a commit hook rejected the commit.
    CommitRefused {
        output: String,
    },
    /// The run works on a branch of its own.
    Branched {
        branch: String,
        /// The option that asked for the branch: `--branch`, `--push` or `--pr`.
        flag: String,
    },
    /// The branch was pushed.
    Published {
        branch: String,
        pull_request: Option<String>,
    },
    /// Committing, pushing or opening the pull request failed after the session had ended.
    #[serde(rename = "undelivered")]
    DeliveryFailed {
        reason: String,
        /// A git bundle that contains the commits.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bundle: Option<PathBuf>,
    },
    /// The user or a reviewer asked for more work.
    Requested(Request),
    /// A reply to the comment with this id was posted on the pull request.
    #[serde(rename = "answered")]
    CommentAnswered {
        id: String,
    },
    /// A later commit of the base branch was merged into the goal's branch.
    BaseMerged(BaseMerge),
    /// An `undo` or a `rewind` began. If it is interrupted, the next command finishes it first.
    Restoring(Box<Restore>),
    /// The `undo` or `rewind` finished.
    Restored,
    #[serde(rename = "ended")]
    SessionEnded {
        ending: Ending,
        #[serde(rename = "left")]
        session_end: SessionEnd,
    },
}
