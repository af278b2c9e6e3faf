//! The phases and steps of a plan.

use crate::contract::StepAuthor;
use crate::ids::CriterionId;

pub const MAX_PHASES: usize = 50;
/// How many steps the user may write in one phase. The runner's own steps don't count.
pub const MAX_STEPS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Phase {
    /// As numbered in the master plan, which may start at 0 or 1.
    pub number: u32,
    pub name: String,
    /// Ids of the criteria that must pass for the phase to be complete.
    pub criteria: Vec<CriterionId>,
    /// The numbers of the phases that must be complete first.
    pub depends_on: Vec<u32>,
    pub status: PhaseStatus,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PhaseStatus {
    /// It has no steps yet.
    #[default]
    Pending,
    Planned,
    Complete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// Always a single line.
    pub text: String,
    pub state: StepState,
    pub author: StepAuthor,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepState {
    Pending,
    Done,
    /// It was given up, for this reason.
    Dropped(String),
}

impl PhaseStatus {
    pub fn name(self) -> &'static str {
        match self {
            PhaseStatus::Pending => "pending",
            PhaseStatus::Planned => "planned",
            PhaseStatus::Complete => "complete",
        }
    }
}

impl Phase {
    /// The indices of the steps still to do.
    pub fn pending_steps(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().enumerate().filter(|(_, step)| step.state == StepState::Pending).map(|(index, _)| index)
    }
}
