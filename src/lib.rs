//! visidog gives a coding agent a contract, and exits 0 only when the contract's proofs really pass.
//!
//! `docs/architecture.md` maps the modules. The library exists for the binary and its tests; the
//! command line is the stable interface.

pub mod agent;
pub mod bootstrap;
pub mod config;
pub mod contract;
pub mod process;
pub mod proof;
pub mod text;
pub mod workspace;
