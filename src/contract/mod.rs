//! Reads GOAL.md, task lists and phase files as users write them, and edits them in place.

mod author;
mod criteria;
mod criterion;
mod draft;
mod expectation;
mod id_syntax;
mod intake;
mod labels;
mod limits;
mod line_meaning;
mod location;
mod markdown;
mod parsed;
mod passed_over;
mod plan;
mod progress;
mod quotation;
mod settings;
#[cfg(test)]
pub(crate) mod tests;
mod user_text;

pub use author::StepAuthor;
pub use criterion::{Criterion, ProofSource, ProofSpec};
pub use draft::draft;
pub use expectation::{Expectation, Metric, Target};
pub use intake::IntakeCriterion;
pub use limits::budget_lines;
pub use line_meaning::LineMeaning;
pub use location::GoalLocation;
pub use parsed::{Contract, read_plan};
pub use passed_over::{PassOverReason, PassedOver};
pub use plan::{MAX_PHASES, MAX_STEPS, Phase, PhaseStatus, Step, StepState};
pub use progress::{ProgressLogEntry, ProgressUpdate, write_progress};
pub use quotation::{CheckedQuotation, Quotation};
