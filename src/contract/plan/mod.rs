//! Reads and writes the plan: the Master Plan table, and the checklist of each phase.

pub(super) mod checklist;
pub(super) mod master;
mod phase;
mod phase_file;
mod read;
pub(super) mod task_list;
mod write;

pub use phase::{MAX_PHASES, MAX_STEPS, Phase, PhaseStatus, Step, StepState};
pub(super) use read::{line_meanings, read};
pub(super) use write::write;
