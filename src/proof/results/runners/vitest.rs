//! Reads the output of vitest: `      Tests  1 failed | 1 passed | 1 skipped (3)`.

use super::parse::{SummaryLabels, last_or_sum, list_failures};
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::TestResults;

pub const RUNNER: TestRunner = TestRunner {
    name: "vitest",
    programs: &["vitest"],
    markers: &[" Test Files  ", "No test files found, exiting"],
    read,
};

const LABELS: SummaryLabels =
    SummaryLabels { passed: &["passed"], failed: &["failed"], skipped: &["skipped", "todo", "expected fail"] };

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let run = |line: &str| match line.trim_start().strip_prefix("Tests  ") {
        Some(summary) => Some(LABELS.read(summary)),
        None if line.starts_with("No test files found, exiting") => Some(TestResults::default()),
        None => None,
    };
    let mut results = last_or_sum(output.lines().filter_map(run).collect(), command, RUNNER.programs)?;

    // Failures go to stderr, so they may come after the summary. Failed suites are files and hooks.
    let mut section = "";
    let mut failures = Vec::new();
    for line in output.lines() {
        if line.starts_with('⎯') && line.contains(" Failed ") {
            section = line;
        } else if let Some(name) = line.strip_prefix(" FAIL  ") {
            if section.contains("Failed Tests") {
                failures.push(name.replace(" > ", "::"));
            } else if let Some((file, _)) = name.split_once(" [ ") {
                results.add_unloaded_file(file);
            } else if section.contains("Failed Suites") {
                results.add_non_test_failures(1);
            }
        }
    }
    results.is_partial = results.failed > 0 && command.mentions(&["--bail"]);
    list_failures(&mut results, failures);
    Some(results)
}
