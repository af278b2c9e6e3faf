//! Reads the output of CTest: `1/3 Test #1: adds .........   Passed    0.00 sec`.

use std::collections::BTreeMap;

use super::parse::last_or_sum;
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::{TestOutcome, TestResults};

pub const RUNNER: TestRunner = TestRunner {
    name: "ctest",
    programs: &["ctest", "cmake"],
    markers: &["% tests passed", "No tests were found!!!"],
    read,
};

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let mut runs = Vec::new();
    // The key is the test's number. With `--repeat`, a test has several lines, and the last one counts.
    let mut tests = BTreeMap::new();
    for line in output.lines() {
        if let Some(test) = parse_test_line(line) {
            tests.insert(test.number, test);
        } else if line == "No tests were found!!!" || (line.contains("% tests passed") && !tests.is_empty()) {
            let mut run = TestResults::default();
            for test in std::mem::take(&mut tests).into_values() {
                run.add_test(test.name, test.outcome);
            }
            run.is_partial = run.failed > 0 && command.mentions(&["--stop-on-failure"]);
            runs.push(run);
        }
    }
    last_or_sum(runs, command, &["ctest"])
}

struct TestLine<'a> {
    number: u32,
    name: &'a str,
    outcome: TestOutcome,
}

fn parse_test_line(line: &str) -> Option<TestLine<'_>> {
    let (progress, rest) = line.strip_suffix(" sec")?.split_once("Test ")?;
    if !progress.chars().all(|c| c.is_ascii_digit() || c == '/' || c == ' ') {
        return None;
    }
    let (number, rest) = rest.trim_start().strip_prefix('#')?.split_once(": ")?;
    let (name, outcome) = match rest.rsplit_once("***") {
        Some((name, status)) if status.starts_with("Skipped") || status.contains("(Disabled)") => {
            (name, TestOutcome::Skipped)
        }
        Some((name, _)) => (name, TestOutcome::Failed),
        None => (rest.rsplit_once("   Passed")?.0, TestOutcome::Passed),
    };
    Some(TestLine { number: number.parse().ok()?, name: name.trim_end_matches('.').trim_end(), outcome })
}
