//! Proofs: running them, and telling whether they passed.

mod clean;
pub mod excerpt;
mod items;
pub mod noise;
mod outline;
mod own_files;
mod prover;
pub mod results;

pub use clean::{CleanCheckout, Supplies};
pub use items::{ItemFailure, ItemResults, Selection};
pub use outline::{CheckEntry, Claim, DEFAULT_LIMIT, Label, Outline, Proof, resolve};
pub use own_files::{BareCopy, files_in_goals};
pub use prover::{Interrupted, Number, ProofResult, Prover, Site};
