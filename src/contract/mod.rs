//! GOAL.md and its phase files: read as people write them, and edited in place.

mod plan;

pub use plan::{Author, Phase, PhaseStatus, Step, StepState};
