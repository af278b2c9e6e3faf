//! Reads what runners print. To add a runner, write its `Runner` and list it in `RUNNERS`.

mod cargo;
mod ctest;
mod go;
mod jest;
mod nextest;
mod node;
mod pytest;
mod summaries;
mod tap;
mod unittest;
mod vitest;

use super::command::Command;
use super::{Outcome, TestResults, Verbosity, is_number, sum};

pub const RUNNERS: &[Runner] = &[
    pytest::RUNNER,
    unittest::RUNNER,
    node::RUNNER,
    jest::RUNNER,
    vitest::RUNNER,
    summaries::MOCHA,
    summaries::AVA,
    cargo::RUNNER,
    nextest::RUNNER,
    go::RUNNER,
    summaries::SUREFIRE,
    summaries::GRADLE,
    summaries::RSPEC,
    summaries::MINITEST,
    ctest::RUNNER,
    summaries::PHPUNIT,
    summaries::DOTNET,
    tap::RUNNER,
];

pub struct Runner {
    pub name: &'static str,
    /// Lower-case words by which a command asks for this runner.
    pub programs: &'static [&'static str],
    /// Output that holds none of these is not this runner's, and is not read line by line.
    pub signs: &'static [&'static str],
    /// Adds up every run of this runner in the output.
    pub read: fn(&str, &Command) -> Option<TestResults>,
}

/// The variables that make runners print their tests' names.
pub fn verbose_env(command: &Command) -> impl Iterator<Item = (String, String)> {
    go::verbose_env(command).into_iter().chain(nextest::verbose_env(command))
}

/// Whether the middle of a long output was left out.
pub fn is_cut(output: &str) -> bool {
    output.contains(" bytes cut …]") && output.lines().any(|line| line.starts_with("[… ") && line.ends_with(" cut …]"))
}

/// If the command starts the runner once, the last summary is that run's, and its tests printed the others.
fn outer(mut runs: Vec<TestResults>, command: &Command, programs: &[&str]) -> Option<TestResults> {
    if command.runs_once(programs) { runs.pop() } else { sum(runs) }
}

/// A runner's words for each outcome.
struct Labels {
    passed: &'static [&'static str],
    failed: &'static [&'static str],
    skipped: &'static [&'static str],
}

impl Labels {
    fn read(&self, summary: &str) -> TestResults {
        TestResults {
            passed: tally(summary, self.passed),
            failed: tally(summary, self.failed),
            skipped: tally(summary, self.skipped),
            ..TestResults::default()
        }
    }

    /// For a summary that gives a total, and no number of passes.
    fn read_with_total(&self, summary: &str, total: &[&str]) -> TestResults {
        let mut results = self.read(summary);
        results.passed = tally(summary, total).saturating_sub(results.failed).saturating_sub(results.skipped);
        results
    }
}

/// The total for `labels` in a list such as `1 failed | 2 passed (3)`, `Failed: 1, Passed: 2` or `failures=1`.
fn tally(summary: &str, labels: &[&str]) -> u32 {
    let number = |entry: &str| {
        let (label, number) = match entry.split_once([':', '=']) {
            Some(pair) => pair,
            None => entry.split_once(' ').map(|(number, label)| (label, number))?,
        };
        if labels.contains(&label.trim()) { number.trim().parse::<u32>().ok() } else { None }
    };
    let entries = summary.split([',', ';', '|', '(', ')']).map(|entry| entry.trim().trim_end_matches('.'));
    entries.filter_map(number).fold(0, u32::saturating_add)
}

fn count<T>(items: impl IntoIterator<Item = T>) -> u32 {
    items.into_iter().count().try_into().unwrap_or(u32::MAX)
}

/// Lists failed tests that a summary has counted. More names than failures means that some are not this run's.
fn list_failures(results: &mut TestResults, mut names: Vec<String>) {
    names.sort();
    names.dedup();
    if count(&names) <= results.failed.saturating_sub(results.unloaded) {
        for name in names {
            results.list_test(&name, Outcome::Failed);
        }
    }
}
