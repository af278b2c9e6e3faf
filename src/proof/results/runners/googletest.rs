//! Reads the output of GoogleTest: `[ RUN      ] Calc.Adds`, then `[       OK ] Calc.Adds (0 ms)`.
//!
//! With `--gtest_brief`, only the failed tests are named. The tests of a disabled suite are never printed.

use super::parse::list_failures;
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::{TestOutcome, TestResults, sum};

/// Each project names its own test program, so the words are those of `--gtest_filter` and `-lgtest`.
pub const RUNNER: TestRunner =
    TestRunner { name: "googletest", programs: &["gtest", "lgtest"], markers: &[BANNER], read };

/// Starts the first line of a run, and the first line of its summary.
const BANNER: &str = "[==========] ";
const PASSED: &str = "[  PASSED  ] ";
const FAILED: &str = "[  FAILED  ] ";
const SKIPPED: &str = "[  SKIPPED ] ";
const OUTCOMES: [(&str, TestOutcome); 3] =
    [("[       OK ] ", TestOutcome::Passed), (FAILED, TestOutcome::Failed), (SKIPPED, TestOutcome::Skipped)];

fn read(output: &str, command: &Command) -> Option<TestResults> {
    // CTest shows the output of the tests that it has counted, and has a reader of its own.
    if output.contains("% tests passed") {
        return None;
    }
    let mut runs: Vec<TestResults> = Vec::new();
    // The run that has begun, and has not yet printed its summary.
    let mut open: Option<TestResults> = None;
    let mut brief_failures = Vec::new();
    let mut lines = output.lines().peekable();
    while let Some(line) = lines.next() {
        if let Some(banner) = after(line, BANNER) {
            if banner.starts_with("Running ") {
                runs.extend(open.replace(TestResults::default()).map(abandon));
            } else if let Some(total) = test_count(banner) {
                let is_summary = |line: &&str| [PASSED, SKIPPED, FAILED].iter().any(|tag| line.starts_with(tag));
                let summary: Vec<&str> = std::iter::from_fn(|| lines.next_if(is_summary)).collect();
                let failures = std::mem::take(&mut brief_failures);
                let mut run = open.take().unwrap_or_else(|| brief_run(total, &summary, failures));
                run.is_partial = run.failed > 0 && command.mentions(&["gtest_fail_fast"]);
                runs.push(run);
            }
        } else if let Some(run) = &mut open {
            if let Some(test) = after(line, "[ RUN      ] ") {
                // What a test prints may look like another run, so only its own last line is read.
                if let Some(outcome) = lines.find_map(|line| outcome_of(test, line)) {
                    run.add_test(&test_name(test), outcome);
                }
            } else if let Some(test) = after(line, "[ DISABLED ] ") {
                run.add_test(&test_name(test), TestOutcome::Skipped);
            }
        } else if line.starts_with(FAILED) && line.ends_with(": SetUpTestSuite or TearDownTestSuite") {
            runs.last_mut()?.add_non_test_failures(1);
        } else if let Some(rest) = after(line, FAILED) {
            brief_failures.push(test_name(first_word(rest)));
        }
    }
    runs.extend(open.map(abandon));
    sum(runs)
}

fn abandon(run: TestResults) -> TestResults {
    TestResults { abandoned: 1, ..run }
}

/// The summary of a brief run has no count of failures: `[  PASSED  ] 3 tests.`, then `[  SKIPPED ] 2 tests.`
fn brief_run(total: u32, summary: &[&str], failures: Vec<String>) -> TestResults {
    let counted = |tag: &str| summary.iter().find_map(|line| test_count(line.strip_prefix(tag)?)).unwrap_or(0);
    let passed = counted(PASSED);
    let skipped = counted(SKIPPED);
    let failed = total.saturating_sub(passed).saturating_sub(skipped);
    let mut run = TestResults { passed, failed, skipped, ..TestResults::default() };
    list_failures(&mut run, failures);
    run
}

/// Reads `[  FAILED  ] Small/P.Even/1, where GetParam() = 3 (0 ms)`, if that is the last line of `test`.
fn outcome_of(test: &str, line: &str) -> Option<TestOutcome> {
    let is_about_test = |tag: &str| after(line, tag).is_some_and(|rest| first_word(rest) == test);
    OUTCOMES.iter().find(|(tag, _)| is_about_test(tag)).map(|(_, outcome)| *outcome)
}

/// Turns `Small/P.Even/1` into `Small/P::Even[1]`. A test keeps its name when `DISABLED_` is put before it.
fn test_name(printed: &str) -> String {
    let Some((suite, test)) = printed.split_once('.') else { return printed.to_owned() };
    let test = test.trim_start_matches("DISABLED_");
    match test.split_once('/') {
        Some((test, parameter)) => format!("{suite}::{test}[{parameter}]"),
        None => format!("{suite}::{test}"),
    }
}

/// The text after `tag`. A test may have printed something with no line end before it.
fn after<'a>(line: &'a str, tag: &str) -> Option<&'a str> {
    line.split_once(tag).map(|(_, rest)| rest)
}

fn first_word(text: &str) -> &str {
    text.split([' ', ',']).next().unwrap_or(text)
}

/// The number at the start of `3 tests.` or `1 test from 1 test suite ran.`
fn test_count(text: &str) -> Option<u32> {
    text.split_once(" test")?.0.parse().ok()
}
