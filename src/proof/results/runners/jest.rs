//! Reads the output of jest: `Tests:       1 failed, 1 skipped, 1 passed, 3 total`.

use std::collections::BTreeSet;

use super::parse::{SummaryLabels, count, last_or_sum, list_failures, sum_labelled};
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::TestResults;

pub const RUNNER: TestRunner = TestRunner {
    name: "jest",
    programs: &["jest", "react-scripts"],
    markers: &["Test Suites: ", "No tests found"],
    read,
};

const LABELS: SummaryLabels = SummaryLabels { passed: &["passed"], failed: &["failed"], skipped: &["skipped", "todo"] };

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let mut runs = Vec::new();
    let mut file = "";
    let mut suites = "";
    // A long run repeats its failures at the end.
    let mut broken_files = BTreeSet::new();
    let mut failures = Vec::new();
    for line in output.lines() {
        if let Some(rest) = line.trim_start().strip_prefix("FAIL ") {
            file = rest.split(" (").next().unwrap_or(rest).trim().trim_start_matches("./");
        } else if line == "  ● Test suite failed to run" {
            broken_files.insert(file);
        } else if let Some(title) = line.strip_prefix("  ● ").filter(|title| *title != "Console") {
            failures.push(format!("{file}::{}", title.replace(" › ", "::")));
        } else if let Some(summary) = line.strip_prefix("Test Suites: ") {
            suites = summary;
        } else if let Some(summary) = line.strip_prefix("Tests: ").filter(|rest| rest.ends_with(" total")) {
            let mut run = LABELS.read(summary);
            let failed_suites = sum_labelled(suites, &["failed"]);
            // A run that bailed says `1 failed, 1 of 3 total`.
            run.is_partial = failed_suites > 0 && suites.contains(" of ");
            if count(&broken_files) <= failed_suites {
                for file in &broken_files {
                    run.add_unloaded_file(file);
                }
            }
            broken_files.clear();
            list_failures(&mut run, std::mem::take(&mut failures));
            runs.push(run);
        } else if line.starts_with("No tests found, exiting with code") {
            runs.push(TestResults::default());
        }
    }
    last_or_sum(runs, command, RUNNER.programs)
}
