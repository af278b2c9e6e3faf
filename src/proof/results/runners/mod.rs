//! Reads test results from what test runners print.
//!
//! To add a test runner:
//!
//! 1. Write `NAME.rs` here, with a [`Runner`] and its `read` function. `ctest.rs` is a short example that names every
//!    test, and `parse.rs` has helpers for counts. A runner that prints only counts can go in `counts_only.rs`.
//! 2. Declare the module below, and add the runner to [`RUNNERS`].
//! 3. If a variable makes it print its tests' names, add that to [`verbose_env`].
//! 4. Add its command to `test_runners` in `ecosystems/LANGUAGE.toml`, so that the finish line recognises it.
//! 5. Add a sample of its real output to `SAMPLES` in `../tests.rs`.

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
pub use runner::Runner;

use super::command::Command;

pub const RUNNERS: &[Runner] = &[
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
