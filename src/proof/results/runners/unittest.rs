//! Reads the output of Python's unittest, and Django on top of it: `Ran 5 tests in 0.001s`, then `OK (skipped=1)` or
//! `FAILED (failures=2)`.

use std::collections::BTreeSet;

use super::parse::{count, last_or_sum, list_failures, sum_labelled};
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::TestResults;

pub const RUNNER: TestRunner =
    TestRunner { name: "unittest", programs: &["unittest", "manage.py", "django"], markers: &["Ran "], read };

const HOOKS: &[&str] = &["setUpClass", "setUpModule", "tearDownClass", "tearDownModule"];

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let mut runs = Vec::new();
    let mut failures = Vec::new();
    let mut lines = output.lines().filter(|line| !line.is_empty()).peekable();
    while let Some(line) = lines.next() {
        if let Some(heading) = line.strip_prefix("FAIL: ").or_else(|| line.strip_prefix("ERROR: "))
            && let Some(failure) = parse_heading(heading)
        {
            failures.push(failure);
        }
        if let Some(total) = parse_total(line)
            && let Some(verdict) = lines.peek()
            && ["OK", "FAILED", "NO TESTS RAN"].iter().any(|word| verdict.split(" (").next() == Some(word))
        {
            runs.push(results(total, verdict, &std::mem::take(&mut failures), command));
        }
    }
    last_or_sum(runs, command, &["unittest", "manage.py"])
}

/// Finds the 5 in `Ran 5 tests in 0.001s`.
fn parse_total(line: &str) -> Option<u32> {
    let (number, rest) = line.strip_prefix("Ran ")?.split_once(' ')?;
    if rest.starts_with("test") && rest.contains(" in ") { number.parse().ok() } else { None }
}

struct Failure<'a> {
    method: &'a str,
    /// The method's class, as `module.Class`.
    owner: &'a str,
}

/// Reads `test_a (module.Class.test_a) (i=0)`. Before Python 3.11 the method is not repeated.
fn parse_heading(text: &str) -> Option<Failure<'_>> {
    let (method, rest) = text.split_once(" (")?;
    let id = rest.split_once(')')?.0;
    let owner = id.strip_suffix(method).and_then(|owner| owner.strip_suffix('.')).unwrap_or(id);
    Some(Failure { method, owner })
}

fn results(total: u32, verdict: &str, failures: &[Failure], command: &Command) -> TestResults {
    let mut results =
        TestResults { skipped: sum_labelled(verdict, &["skipped", "expected failures"]), ..Default::default() };
    let reported = sum_labelled(verdict, &["failures", "errors"]);
    let mut names = BTreeSet::new();
    // Any headings before the run's own were printed by its tests.
    for failure in failures.iter().rev().take(reported as usize) {
        if failure.owner == "unittest.loader._FailedTest" {
            results.add_unloaded_file(failure.method);
        } else if HOOKS.contains(&failure.method) {
            results.add_non_test_failures(1);
        } else {
            let (module, class) = failure.owner.rsplit_once('.').unwrap_or(("", failure.owner));
            names.insert(format!("{module}::{class}::{}", failure.method));
        }
    }
    // The total includes modules that failed to load, and not hooks. Each failed subtest is reported.
    let ran = total.saturating_sub(results.skipped).saturating_sub(count(&results.unloaded_files));
    let without_heading = reported.saturating_sub(count(failures));
    let failed = count(&names).saturating_add(without_heading).min(ran.max(1));
    results.passed = ran.saturating_sub(failed);
    results.failed = results.failed.saturating_add(failed);
    results.is_partial = reported > 0 && command.mentions(&["-f", "--failfast"]);
    list_failures(&mut results, names.into_iter().collect());
    results
}
