//! Reads test results from what test runners print.
//!
//! To add a test runner:
//!
//! 1. Write `NAME.rs` here, with a [`TestRunner`] and its `read` function. `ctest.rs` is a short example that names
//!    every test, and `parse.rs` has helpers for counts. Names must have the form that `TestResults::tests` describes.
//!    Set `is_partial` and `abandoned` if a run can end early. A runner that prints only counts can go in
//!    `counts_only.rs`.
//! 2. Declare the module below, and add the runner to [`RUNNERS`].
//! 3. If a variable makes it print its tests' names, add that to [`verbose_env`].
//! 4. In `ecosystems/LANGUAGE.toml`, add its command to `test_runners`, if it has a fixed one. Check that
//!    `declarations` captures the last part of a test's name, so that an amendment names the right file, and that
//!    `skips` matches the way that a test is skipped.
//! 5. In `../tests.rs`, add its real output to `SAMPLES`, and its names to
//!    `names_hold_nothing_that_changes_between_runs`.
//! 6. In `tests/it/runners.rs`, add a test that runs the real program, marked `#[ignore = "needs PROGRAM"]`. Install
//!    the program in `.ci/tools`.

mod cargo;
mod counts_only;
mod ctest;
mod go;
mod googletest;
mod jest;
mod nextest;
mod node;
mod parse;
mod pytest;
mod runner;
mod tap;
mod unittest;
mod vitest;

pub use parse::is_cut;
pub use runner::TestRunner;

use super::command::Command;

pub const RUNNERS: &[TestRunner] = &[
    pytest::RUNNER,
    unittest::RUNNER,
    node::RUNNER,
    jest::RUNNER,
    vitest::RUNNER,
    counts_only::MOCHA,
    counts_only::AVA,
    cargo::RUNNER,
    nextest::RUNNER,
    go::RUNNER,
    counts_only::SUREFIRE,
    counts_only::GRADLE,
    counts_only::RSPEC,
    counts_only::MINITEST,
    ctest::RUNNER,
    googletest::RUNNER,
    counts_only::PHPUNIT,
    counts_only::DOTNET,
    tap::RUNNER,
];

/// The variables that make runners print their tests' names.
pub fn verbose_env(command: &Command) -> impl Iterator<Item = (String, String)> {
    go::verbose_env(command).into_iter().chain(nextest::verbose_env(command))
}
