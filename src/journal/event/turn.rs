//! What is stored about an agent's turn.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Edit, Intake, RequestReply};
use crate::agent::{Failure, Usage};
use crate::config::Role;
use crate::contract::Phase;
use crate::ids::CriterionId;
use crate::journal::Ending;
use crate::workspace::ObjectId;

/// The criterion id under which the verifier judges the objective itself.
pub const OBJECTIVE_ID: &str = "objective";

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
    pub outcome: TurnOutcome,
}

/// What a turn produced.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnOutcome {
    /// The turn produced nothing usable, for this reason.
    #[serde(rename = "void")]
    Unusable(String),
    Criteria(Intake),
    Plan(Vec<Phase>),
    /// The planner's steps for one phase.
    Steps {
        phase: u32,
        steps: Vec<String>,
    },
    Work(Arc<Work>),
    /// The provider cut a worker's turn short. Its changes stay, but it does not count as an iteration.
    #[serde(rename = "refused")]
    CutShort {
        phase: u32,
        edit: Edit,
    },
    Verdict(Verdict),
}

/// What a worker did in one iteration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub iteration: u32,
    pub phase: u32,
    /// The steps that the worker was given, as indices into the phase's steps.
    pub steps: Vec<usize>,
    /// The text of the first step.
    pub title: String,
    /// The batch of items, if the turn was for the work list. Such a turn has no steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<String>,
    pub status: WorkStatus,
    pub summary: String,
    /// The index of each step that the worker found unnecessary, with its reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<(usize, String)>,
    /// What the worker wants later agents to know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub amends: Vec<DeclaredAmendment>,
    #[serde(default, skip_serializing_if = "NotesForReview::is_empty")]
    pub for_review: NotesForReview,
    /// Which agent took the turn: 0 for the usual worker, and from 1 on for the agents in `escalate`.
    #[serde(rename = "level", default)]
    pub escalation_level: usize,
    pub edit: Edit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkStatus {
    Done,
    Partial,
    /// The worker needs the user.
    Blocked(Ending),
    /// The agent crashed or ran out of time.
    Failed,
    /// The session ended during the turn.
    Interrupted,
    /// The batch's changes were dropped, because a parallel batch had changed the same lines.
    Conflicted,
}

/// A worker's statement that it changed what a test or a setting demands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeclaredAmendment {
    pub path: String,
    pub why: String,
}

/// What a worker wrote for the reviewers of its change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NotesForReview {
    /// A subject, and perhaps a body after an empty line.
    pub commit_message: String,
    pub risks: Vec<String>,
    /// The end of the worker's reply, without its summary.
    pub prose: String,
    /// One reply for each request that the turn was given.
    pub replies: Vec<RequestReply>,
}

impl NotesForReview {
    fn is_empty(&self) -> bool {
        *self == NotesForReview::default()
    }
}

/// The verifier's decision about one tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub scope: VerdictScope,
    pub tree: ObjectId,
    /// The fingerprint of the contract that the tree was judged against.
    pub fingerprint: String,
    pub verified: bool,
    pub criteria: Vec<Judgement>,
    /// The labels of the flags that the verifier accepted.
    #[serde(rename = "accepted")]
    pub accepted_flags: Vec<String>,
    /// What the verifier says is left to do.
    pub remaining: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub risks: Vec<String>,
}

/// What the verifier was asked to judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerdictScope {
    /// The latest step of the phase with this number.
    Step(u32),
    Phase(u32),
    Goal,
    /// Only the flags that a cycle of `--infinite` added.
    Suppressions,
}

/// The verifier's decision about one criterion.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judgement {
    pub id: CriterionId,
    pub satisfied: bool,
    pub evidence: String,
}
