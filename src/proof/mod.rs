//! Proofs: running them, and telling whether they passed.

mod clean;
pub mod excerpt;
mod fairly;
mod items;
pub mod noise;
mod outline;
mod prover;
pub mod results;

pub use clean::{CleanCheckout, Supplies};
pub use fairly::{Aside, files_in_goals};
pub use items::{ItemFailure, ItemResults, Selection};
pub use outline::{Claim, DEFAULT_LIMIT, Label, Outline, Proof, Standing, resolve};
pub use prover::{Interrupted, Number, ProofResult, Prover, Site};
