//! Runs proofs and journals their results: before any work, after each turn, and at the finish line.

pub mod baseline;
pub mod finish;
mod inherit;
pub mod metrics;
pub mod rehearse;
mod runner;

pub use runner::ProofActions;
