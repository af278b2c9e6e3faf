//! Compares two runs of a test suite: by name if the test runner gives names, and otherwise by count.

use std::collections::BTreeSet;

use crate::proof::ProofResult;
use crate::proof::results::{TestOutcome, TestResults, short_name};
use crate::text::{count, list};

/// Which of the original tests must pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    All,
    ThoseThatPassed,
}

/// A way in which a run of the tests falls short of an earlier run.
/// The order of the variants goes into the ids of amendments.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Regression {
    Fails(String),
    Skipped(String),
    Gone(String),
    /// The test was skipped, and now runs with other content.
    Rewritten(String),
    /// This many tests fail, or test files don't load, and their names are not known.
    UnnamedFailures(u32),
    Fewer {
        now: u32,
        before: u32,
    },
}

impl Regression {
    /// The name of the test, if it is known.
    pub fn test(&self) -> Option<&str> {
        match self {
            Self::Fails(test) | Self::Skipped(test) | Self::Gone(test) | Self::Rewritten(test) => Some(test),
            Self::UnnamedFailures(_) | Self::Fewer { .. } => None,
        }
    }

    /// Whether something fails. The other regressions are tests that no longer run.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Fails(_) | Self::UnnamedFailures(_))
    }

    fn describe(&self) -> String {
        match self {
            Self::Fails(test) => format!("{test} fails"),
            Self::Skipped(test) => format!("{test} is skipped"),
            Self::Gone(test) => format!("{test} is gone"),
            Self::Rewritten(test) => format!("{test} was skipped, and has come back changed"),
            Self::UnnamedFailures(number) => {
                format!("{} or files of tests can't be loaded or fail", count(*number as usize, "test"))
            }
            Self::Fewer { now, before } => format!("only {} ran, against {before}", count(*now as usize, "test")),
        }
    }
}

pub fn describe(regressions: &[Regression]) -> String {
    list(&regressions.iter().map(Regression::describe).collect::<Vec<_>>(), 10)
}

/// What the source code says about skipped tests.
#[derive(Default)]
pub struct Skips {
    /// Tests that failed at the baseline before they reached a skip of their own. They may be skipped now.
    pub failed_before_skip: BTreeSet<String>,
    /// Whether the change adds product code that can skip tests. If so, a skipped test is a regression even if the
    /// baseline never reached it.
    pub added_by_product: bool,
}

/// The tests that a proof ran. They are empty if it reported none.
pub fn tests_of(result: &ProofResult) -> TestResults {
    result.test_results.clone().unwrap_or_default()
}

pub fn names_with(results: &TestResults, wanted: TestOutcome) -> impl Iterator<Item = &String> {
    results.tests.iter().filter(move |(_, outcome)| **outcome == wanted).map(|(name, _)| name)
}

fn named_failure_count(results: &TestResults) -> u32 {
    names_with(results, TestOutcome::Failed).count() as u32
}

/// Compares `now`, a run of the original tests against the new code, with the baseline's run.
pub fn against_baseline(before: &TestResults, now: &TestResults, scope: Scope, skips: &Skips) -> Vec<Regression> {
    let mut regressions = failing_tests(before, now, scope);
    let unnamed_failures = now.failed.saturating_sub(named_failure_count(now));
    if scope == Scope::All && unnamed_failures > 0 {
        regressions.push(Regression::UnnamedFailures(unnamed_failures));
        return regressions;
    }
    regressions.extend(missing_tests(before, now, scope, skips));
    let has_all_names = before.names_every_test() && now.names_every_test();
    if regressions.is_empty() && !has_all_names {
        regressions.extend(fewer_tests(before, now, scope, skips));
    }
    regressions
}

fn failing_tests(before: &TestResults, now: &TestResults, scope: Scope) -> Vec<Regression> {
    // Some test runners name only the failures. If that list is complete and no test is new, all the others passed.
    let named_every_failure = named_failure_count(before) >= before.failed.saturating_sub(before.non_test_failures);
    let unlisted_tests_passed =
        !before.names_every_test() && named_every_failure && !before.is_partial && now.ran() <= before.ran();
    let passed_before = |name: &String| match before.tests.get(name) {
        Some(outcome) => *outcome == TestOutcome::Passed,
        None => unlisted_tests_passed,
    };
    let failing = names_with(now, TestOutcome::Failed).filter(|name| scope == Scope::All || passed_before(name));
    failing.cloned().map(Regression::Fails).collect()
}

/// The tests that must run, and are skipped or gone.
fn missing_tests(before: &TestResults, now: &TestResults, scope: Scope, skips: &Skips) -> Vec<Regression> {
    let mut regressions = Vec::new();
    let mut new_names: Vec<&String> =
        names_with(now, TestOutcome::Passed).filter(|name| !before.tests.contains_key(*name)).collect();
    for (name, outcome_before) in &before.tests {
        let must_run = match outcome_before {
            TestOutcome::Passed => true,
            TestOutcome::Failed => scope == Scope::All && !skips.failed_before_skip.contains(name),
            TestOutcome::Skipped => false,
        };
        if !must_run {
            continue;
        }
        match now.tests.get(name) {
            Some(TestOutcome::Skipped) => regressions.push(Regression::Skipped(name.clone())),
            None if now.names_every_test() => {
                if let Some(index) = new_names.iter().position(|new| is_same_test(name, *outcome_before, new)) {
                    new_names.swap_remove(index);
                } else {
                    regressions.push(Regression::Gone(name.clone()));
                }
            }
            _ => {}
        }
    }
    if skips.added_by_product && before.names_every_test() {
        let not_in_baseline = names_with(now, TestOutcome::Skipped).filter(|name| !before.tests.contains_key(*name));
        regressions.extend(not_in_baseline.cloned().map(Regression::Skipped));
    }
    regressions
}

/// A test's full name changes when its file moves. The parameters of a passing test may also vary from run to run.
fn is_same_test(old_name: &str, outcome_before: TestOutcome, new_name: &str) -> bool {
    old_name.rsplit("::").next() == new_name.rsplit("::").next()
        || (outcome_before == TestOutcome::Passed && short_name(old_name) == short_name(new_name))
}

/// Compares only the counts.
fn fewer_tests(before: &TestResults, now: &TestResults, scope: Scope, skips: &Skips) -> Option<Regression> {
    let expected = match scope {
        Scope::All if skips.added_by_product => {
            let without_old_skips = (now.ran() + now.skipped).saturating_sub(before.skipped);
            before.ran().max(without_old_skips)
        }
        Scope::All => before.ran().saturating_sub(skips.failed_before_skip.len() as u32),
        Scope::ThoseThatPassed => before.passed,
    };
    let actual = match scope {
        Scope::All => now.ran(),
        Scope::ThoseThatPassed => now.passed,
    };
    (actual < expected).then_some(Regression::Fewer { now: actual, before: expected })
}

/// What the shipped tests lack, compared with the original ones. Both ran against the new code.
/// A test may be renamed or rewritten, as long as no fewer tests pass.
pub fn missing_from_shipped(original: &TestResults, shipped: &TestResults) -> Vec<Regression> {
    let is_skipped = |name: &&String| shipped.tests.get(*name) == Some(&TestOutcome::Skipped);
    let mut regressions: Vec<Regression> =
        names_with(original, TestOutcome::Passed).filter(is_skipped).cloned().map(Regression::Skipped).collect();
    if shipped.passed < original.passed {
        regressions.extend(renamed_or_removed(original, shipped).into_iter().map(Regression::Gone));
        if regressions.is_empty() {
            regressions.push(Regression::Fewer { now: shipped.passed, before: original.passed });
        }
    }
    regressions
}

/// The tests that passed in their original form, and whose names the shipped tests don't have.
pub fn renamed_or_removed(original: &TestResults, shipped: &TestResults) -> Vec<String> {
    if !shipped.names_every_test() {
        return Vec::new();
    }
    names_with(original, TestOutcome::Passed).filter(|name| !shipped.tests.contains_key(*name)).cloned().collect()
}

/// Whether `failing` has failures, and each of them passes in `shipped` and so was not merely left out.
pub fn failures_pass_in(failing: &TestResults, shipped: &TestResults) -> bool {
    let names_every_failure = named_failure_count(failing) + failing.unloaded_files.len() as u32 >= failing.failed;
    let has_passing_test = |file: &String| names_with(shipped, TestOutcome::Passed).any(|name| name.starts_with(file));
    let passes = |name: &String| match shipped.tests.get(name) {
        Some(outcome) => *outcome == TestOutcome::Passed,
        None => !shipped.names_every_test() && shipped.passed >= failing.ran(),
    };
    failing.failed > 0
        && names_every_failure
        && names_with(failing, TestOutcome::Failed).all(passes)
        && failing.unloaded_files.iter().all(has_passing_test)
}
