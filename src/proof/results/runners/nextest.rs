//! Reads the output of cargo-nextest: `PASS [   0.003s] (1/3) calc tests::adds`, then
//! `Summary [   0.094s] 3 tests run: 2 passed, 1 failed, 1 skipped`.

use std::collections::BTreeMap;

use super::parse::{SummaryLabels, last_or_sum, list_failures};
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::{TestOutcome, TestResults};

pub const RUNNER: TestRunner = TestRunner { name: "nextest", programs: &["nextest"], markers: &["Summary ["], read };

const LABELS: SummaryLabels =
    SummaryLabels { passed: &["passed"], failed: &["failed", "exec failed", "timed out"], skipped: &["skipped"] };

/// Raises the status level, because nextest names skipped tests only at the level `skip`.
pub fn verbose_env(command: &Command) -> Option<(String, String)> {
    let name = "NEXTEST_STATUS_LEVEL";
    if !command.mentions(RUNNER.programs) || std::env::var_os(name).is_some() {
        return None;
    }
    Some((name.into(), "skip".into()))
}

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let mut runs = Vec::new();
    // A test that is retried has several lines, and the last one counts.
    let mut tests = BTreeMap::new();
    for line in output.lines().map(str::trim_start) {
        if line.starts_with("Starting ") {
            // After its summary, a run repeats its failures.
            tests.clear();
        } else if let Some((started, summary)) =
            line.strip_prefix("Summary [").and_then(|rest| rest.split_once(" run: "))
        {
            let mut run = LABELS.read(summary);
            // A cancelled run says `2/5 tests run`.
            run.is_partial = started.contains('/');
            run.tests = std::mem::take(&mut tests);
            if !run.names_every_test() {
                let failed =
                    std::mem::take(&mut run.tests).into_iter().filter(|(_, outcome)| *outcome == TestOutcome::Failed);
                list_failures(&mut run, failed.map(|(name, _)| name).collect());
            }
            runs.push(run);
        } else if let Some((name, outcome)) = parse_test_line(line) {
            tests.insert(name, outcome);
        }
    }
    last_or_sum(runs, command, RUNNER.programs)
}

fn parse_test_line(line: &str) -> Option<(String, TestOutcome)> {
    let (status, rest) = line.split_once(" [")?;
    let outcome = match status.rsplit(' ').next()? {
        "PASS" | "LEAK" => TestOutcome::Passed,
        "SKIP" => TestOutcome::Skipped,
        "FAIL" | "XFAIL" | "LEAK-FAIL" | "TIMEOUT" | "TMT" | "ABORT" => TestOutcome::Failed,
        signal if signal.starts_with("SIG") => TestOutcome::Failed,
        _ => return None,
    };
    let mut rest = rest.split_once("] ")?.1;
    if rest.starts_with('(') {
        rest = rest.split_once(") ")?.1;
    }
    let (binary, name) = rest.trim().split_once(' ')?;
    Some((format!("{binary}::{}", name.trim()), outcome))
}
