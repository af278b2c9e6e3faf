//! Proofs: running them, and the rules that keep a green one honest.

pub mod census;
mod compare;
pub mod excerpt;
mod fairly;
mod gate;
pub mod integrity;
mod outline;
mod prover;

pub use fairly::{Aside, files_in_goals};
pub use gate::{Gate, Trial};
pub use outline::{Claim, DEFAULT_LIMIT, Label, Outline, Proof, Standing, resolve};
pub use prover::{Interrupted, ProofResult, Prover, Site};
