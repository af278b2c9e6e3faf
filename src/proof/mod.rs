//! Runs proofs, and decides whether they passed.

mod clean;
mod definition;
pub mod excerpt;
mod items;
mod launcher;
mod location;
pub mod noise;
mod own_files;
mod proof_result;
mod prover;
mod resolved_goal;
pub mod results;
mod verdict;

pub use clean::{CheckoutInputs, CleanCheckout};
pub use definition::{DEFAULT_TIME_LIMIT, ItemSelection, Proof, ProofInfo};
pub use launcher::Interrupted;
pub use location::ProofLocation;
pub use own_files::{FilteredCopy, files_in_goals};
pub use proof_result::{ItemFailure, ItemResults, MetricReading, ProofResult};
pub use prover::Prover;
pub use resolved_goal::{ResolvedCheck, ResolvedCriterion, ResolvedGoal, resolve};
