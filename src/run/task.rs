//! What an agent's turn is for.

use super::reply::VerifierTask;
use crate::config::Role;

#[derive(Clone, Copy)]
pub enum Task<'a> {
    /// `room` is how many steps may be planned.
    Intake {
        room: usize,
    },
    MasterPlan {
        room: usize,
    },
    PhasePlan {
        phase: u32,
        room: usize,
    },
    /// `level` counts the agents of `escalate` from 1.
    Work {
        phase: u32,
        steps: &'a [usize],
        /// The batch, if the turn is for the work list.
        items: &'a [String],
        iteration: u32,
        level: usize,
    },
    Review {
        phase: Option<u32>,
        verifier_task: &'a VerifierTask,
    },
}

impl<'a> Task<'a> {
    pub fn items(self) -> &'a [String] {
        if let Task::Work { items, .. } = self { items } else { &[] }
    }

    pub fn role(self) -> Role {
        match self {
            Task::Intake { .. } => Role::Intake,
            Task::MasterPlan { .. } => Role::Planner,
            Task::PhasePlan { .. } => Role::PhasePlanner,
            Task::Work { .. } => Role::Worker,
            Task::Review { .. } => Role::Verifier,
        }
    }

    pub fn phase(self) -> Option<u32> {
        match self {
            Task::Intake { .. } | Task::MasterPlan { .. } => None,
            Task::PhasePlan { phase, .. } | Task::Work { phase, .. } => Some(phase),
            Task::Review { phase, .. } => phase,
        }
    }
}
