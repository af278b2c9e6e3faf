//! The finish line: [`check`] decides whether a tree is done, by comparing it with the baseline.
//!
//! Passing proofs are not enough, because a change can make a proof pass by weakening it. So [`check`] does this:
//!
//! 1. It finds the held files: the baseline's tests, settings and scripts that the proofs depend on (`held/`).
//! 2. It runs the proofs, and any holdout, on the tree as it would ship, in a clean checkout. A proof that fails or
//!    is flaky is a **failure** (`judge/shipped.rs`).
//! 3. It puts the changed held files back (`originals.rs`) and runs each proof again: first with the original settings
//!    and scripts, then with the original tests too. If the proof now fails, or an original test is skipped or gone,
//!    the file that made the difference is an **amendment** (`judge/original_settings.rs`, `judge/original_tests.rs`).
//!    A test that is gone counts as renamed, and is only noted, if its original passes and no fewer tests run.
//! 4. It measures the metrics, and checks that no item of a work list was deleted (`judge/metrics.rs`,
//!    `judge/work_list.rs`).
//! 5. It runs the new tests on the baseline's code, to learn whether they show the change (`judge/new_tests.rs`).
//! 6. It scans the changed lines. A new suppression, or code that tampers with the test run, is a **flag**
//!    (`flags.rs`).
//! 7. It adds a failure for each thing that may not ship, such as a change to a protected file (`check.rs`).
//!
//! The result is a [`FinishReport`] of findings. A failure must be fixed, an amendment needs the user's approval, and a
//! flag needs the verifier's or the user's. The tree passes when no finding is left open.
//!
//! `run`, `--infinite` and `verify --base` all call [`check`]. Only `checkout_runner.rs` runs proofs, so the decisions
//! in `judge/` can be tested without starting a process.

mod amendments;
mod check;
mod checkout_runner;
mod compare;
mod definitions;
mod files;
mod finding;
mod flags;
mod held;
mod inline_tests;
mod input;
mod judge;
mod lines;
mod originals;
mod paths;
mod queries;
mod report;
mod runner;
mod suppressions;
mod syntax;

pub use check::check;
pub use finding::{Amendment, Failure, Finding, Flag, OnOldCode, content_hash};
pub use input::{BestTree, Input, MetricHistory, ProofRequirement, Strictness};
pub use queries::{HeldPath, changed_held_files, executed_scripts, held_files};
pub use report::{FinishReport, Measurement, NewTests, OpenFindings};

#[cfg(test)]
mod tests;
