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

pub use clean::{CleanCheckout, Supplies};
pub use definition::{DEFAULT_LIMIT, Label, Proof, Selection};
pub use launcher::Interrupted;
pub use location::Site;
pub use own_files::{BareCopy, files_in_goals};
pub use proof_result::{ItemFailure, ItemResults, Number, ProofResult};
pub use prover::Prover;
pub use resolved_goal::{CheckEntry, Claim, Outline, resolve};
