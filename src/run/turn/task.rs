//! What an agent's turn is for.

use crate::config::Role;
use crate::ids::CriterionId;
use crate::journal::{Request, State, VerdictScope};
use crate::run::tree::WorkDir;
use crate::workspace::ObjectId;

/// Further requests wait for the next turn.
const MAX_REQUESTS_IN_A_TURN: usize = 20;

/// `max_steps` is how many steps the budget leaves room for.
#[derive(Clone, Copy)]
pub enum Task<'a> {
    Intake { max_steps: usize },
    MasterPlan { max_steps: usize },
    PhasePlan { phase: u32, max_steps: usize },
    Work(Assignment<'a>),
    Review(&'a VerifierTask),
}

/// What a worker is asked to do.
#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    pub phase: u32,
    /// Indices into the phase's steps.
    pub steps: &'a [usize],
    /// The batch, if the turn is for the work list.
    pub items: &'a [String],
    pub iteration: u32,
    /// Which agent of `escalate` takes the turn, counted from 1. The usual worker is 0.
    pub level: usize,
}

/// What a verifier is asked about.
pub struct VerifierTask {
    pub scope: VerdictScope,
    pub tree: ObjectId,
    pub fingerprint: String,
    /// The criteria that need its evidence.
    pub judged: Vec<CriterionId>,
}

impl<'a> Task<'a> {
    pub fn role(self) -> Role {
        match self {
            Task::Intake { .. } => Role::Intake,
            Task::MasterPlan { .. } => Role::Planner,
            Task::PhasePlan { .. } => Role::PhasePlanner,
            Task::Work(_) => Role::Worker,
            Task::Review(_) => Role::Verifier,
        }
    }

    pub fn phase(self) -> Option<u32> {
        match self {
            Task::Intake { .. } | Task::MasterPlan { .. } => None,
            Task::PhasePlan { phase, .. } => Some(phase),
            Task::Work(assignment) => Some(assignment.phase),
            Task::Review(verifier_task) => phase_of(verifier_task.scope),
        }
    }

    pub fn steps(self) -> &'a [usize] {
        if let Task::Work(assignment) = self { assignment.steps } else { &[] }
    }

    pub fn items(self) -> &'a [String] {
        if let Task::Work(assignment) = self { assignment.items } else { &[] }
    }
}

pub fn phase_of(scope: VerdictScope) -> Option<u32> {
    match scope {
        VerdictScope::Step(phase) | VerdictScope::Phase(phase) => Some(phase),
        VerdictScope::Goal | VerdictScope::Suppressions => None,
    }
}

/// A task, and where it is to be done.
#[derive(Clone, Copy)]
pub struct TurnInput<'a> {
    pub task: Task<'a>,
    pub work_dir: WorkDir<'a>,
    /// The snapshot of what `work_dir` holds.
    pub tree: ObjectId,
    /// What was wrong with the last reply, if the agent is being asked again.
    pub complaint: Option<&'a str>,
}

impl TurnInput<'_> {
    /// The reviewers' open requests that this turn is to do. Turns that run side by side get none, as each would do the
    /// same work.
    pub fn requests<'s>(&self, state: &'s State) -> Vec<&'s Request> {
        if self.task.role() != Role::Worker || self.work_dir.is_copy() {
            return Vec::new();
        }
        state.requests.open().take(MAX_REQUESTS_IN_A_TURN).collect()
    }
}
