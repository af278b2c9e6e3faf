//! Helpers that the readers of all test runners share, mostly for summaries such as `1 failed, 2 passed`.

use crate::proof::results::command::Command;
use crate::proof::results::test_results::{TestOutcome, TestResults, sum};

/// Whether the middle of a long output was left out.
pub fn is_cut(output: &str) -> bool {
    output.contains(" bytes cut …]") && output.lines().any(|line| line.starts_with("[… ") && line.ends_with(" cut …]"))
}

/// Adds up the runs. But if the command starts the runner only once, just the last run counts: the earlier summaries
/// were printed by its tests.
pub fn last_or_sum(mut runs: Vec<TestResults>, command: &Command, programs: &[&str]) -> Option<TestResults> {
    if command.runs_once(programs) { runs.pop() } else { sum(runs) }
}

/// The words with which a runner's summary counts each outcome.
pub struct SummaryLabels {
    pub passed: &'static [&'static str],
    pub failed: &'static [&'static str],
    pub skipped: &'static [&'static str],
}

impl SummaryLabels {
    pub fn read(&self, summary: &str) -> TestResults {
        TestResults {
            passed: sum_labelled(summary, self.passed),
            failed: sum_labelled(summary, self.failed),
            skipped: sum_labelled(summary, self.skipped),
            ..TestResults::default()
        }
    }

    /// Reads a summary that gives a total, and no number of passes.
    pub fn read_with_total(&self, summary: &str, total: &[&str]) -> TestResults {
        let mut results = self.read(summary);
        results.passed = sum_labelled(summary, total).saturating_sub(results.failed).saturating_sub(results.skipped);
        results
    }
}

/// Adds up the numbers with these labels in a list such as `1 failed | 2 passed (3)`, `Failed: 1, Passed: 2` or
/// `failures=1`.
pub fn sum_labelled(summary: &str, labels: &[&str]) -> u32 {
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

/// How many items there are, as the type that [`TestResults`] counts in.
pub fn count<T>(items: impl IntoIterator<Item = T>) -> u32 {
    items.into_iter().count().try_into().unwrap_or(u32::MAX)
}

/// Lists failed tests that a summary has counted. If there are more names than failures, some are from
/// another run, and none is listed.
pub fn list_failures(results: &mut TestResults, mut names: Vec<String>) {
    names.sort();
    names.dedup();
    if count(&names) <= results.failed.saturating_sub(results.non_test_failures) {
        for name in names {
            results.list_test(&name, TestOutcome::Failed);
        }
    }
}
