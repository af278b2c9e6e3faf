//! visidog gives a coding agent a contract, and exits 0 only when the contract's proofs really pass.
//!
//! `docs/architecture.md` maps the modules. The library exists for the binary and its tests; the
//! command line is the stable interface.

pub mod agent;
pub mod bootstrap;
pub mod cli;
pub mod config;
pub mod contract;
pub mod delivery;
pub mod ecosystem;
pub mod error;
pub mod file_io;
pub mod finish;
pub mod goal;
pub mod ids;
pub mod journal;
pub mod logs;
pub mod memory;
pub mod net;
pub mod process;
pub mod proof;
pub mod report;
pub mod run;
pub mod shell;
pub mod text;
pub mod threads;
pub mod verify;
pub mod workspace;
