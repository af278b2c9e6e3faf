//! Runs proofs and journals their results: before any work, after each turn, and at the finish line.

mod actions;
pub mod baseline;
pub mod finish;
mod inherit;
pub mod metrics;
pub mod rehearse;

pub use actions::ProofActions;
