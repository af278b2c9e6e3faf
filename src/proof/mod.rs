//! Proofs: running them, and the rules that keep a green one honest.

pub mod census;
pub mod excerpt;
pub mod integrity;
