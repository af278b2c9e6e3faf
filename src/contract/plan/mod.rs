//! The master plan and each phase's checklist.

use crate::ids::CriterionId;

pub(super) mod checklist;
pub(super) mod master;
mod phase_file;
mod read;
pub(super) mod task_list;
mod write;

pub use read::read_plan;
pub(super) use read::readings;
pub(super) use write::write;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Phase {
    /// As numbered in the master plan, which may start at 0 or 1.
    pub number: u32,
    pub name: String,
    /// Ids of the criteria that must pass for the phase to be complete.
    pub criteria: Vec<CriterionId>,
    /// The numbers of the phases that must be complete first.
    pub after: Vec<u32>,
    pub status: PhaseStatus,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PhaseStatus {
    /// It needs a plan.
    #[default]
    Pending,
    Planned,
    Complete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// One line.
    pub text: String,
    pub state: StepState,
    pub by: Author,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepState {
    Pending,
    Done,
    /// With the reason.
    Dropped(String),
}

/// Only a step that no person wrote may be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Human,
    Planner,
    /// Added to fix a broken rule or a bad merge.
    Runner,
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
    pub fn pending(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().enumerate().filter(|(_, step)| step.state == StepState::Pending).map(|(index, _)| index)
    }
}
