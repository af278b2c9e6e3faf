//! Reads the output of pytest: `=== 1 failed, 2 passed in 0.03s ===`, which `-q` prints without the `=` signs.

use std::collections::BTreeSet;

use super::parse::{SummaryLabels, count, last_or_sum, list_failures, sum_labelled};
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::{TestResults, sum};

pub const RUNNER: TestRunner = TestRunner {
    name: "pytest",
    programs: &["pytest", "py.test", "tox", "nox"],
    markers: &["passed", "failed", "error", "skipped", "deselected", "no tests ran", "test session", "%]", "conftest"],
    read,
};

const LABELS: SummaryLabels = SummaryLabels {
    passed: &["passed", "xpassed"],
    failed: &["failed", "error", "errors"],
    skipped: &["skipped", "xfailed"],
};

const LISTING_OPTIONS: &[&str] = &["--fixtures", "--fixtures-per-test", "--setup-plan", "--setup-only", "--cache-show"];

fn read(output: &str, command: &Command) -> Option<TestResults> {
    if command.has_argument(LISTING_OPTIONS) {
        return None;
    }
    // Other tools say "2 warnings in 0.31s" too.
    let is_expected = command.mentions(RUNNER.programs) || output.contains(" test session starts ");
    let mut runs = Vec::new();
    // A suite that tests a plugin prints whole sessions inside its own.
    let mut depth = 0u32;
    let mut lines = Vec::new();
    for line in output.lines() {
        if line.starts_with('=') && line.contains(" test session starts ") {
            depth += 1;
        } else if let Some(summary) = summary(line).filter(|summary| is_expected || summary.contains(" passed")) {
            depth = depth.saturating_sub(1);
            if depth == 0 && !summary.contains(" collected") {
                runs.push(with_details(LABELS.read(summary), &lines));
                lines.clear();
            }
        } else if depth <= 1 {
            lines.push(line);
        }
    }
    if runs.is_empty() && depth > 0 {
        return Some(TestResults { abandoned: 1, ..TestResults::default() });
    }
    if runs.is_empty() && output.lines().any(|line| line.starts_with("ImportError while loading conftest")) {
        return Some(TestResults { failed: 1, non_test_failures: 1, ..TestResults::default() });
    }
    if runs.is_empty() && command.mentions(RUNNER.programs) {
        return Some(with_details(progress(output)?, &lines));
    }
    last_or_sum(runs, command, &["pytest"])
}

/// The counts of a summary line, such as `1 failed, 2 passed`.
fn summary(line: &str) -> Option<&str> {
    let (counts, time) = line.trim_matches(['=', ' ']).rsplit_once(" in ")?;
    let seconds = time.split(' ').next()?;
    let is_time = seconds.contains('.') && seconds.trim_end_matches('s').parse::<f64>().is_ok();
    let is_count = |entry: &str| {
        let others = ["deselected", "warning", "warnings"];
        [LABELS.passed, LABELS.failed, LABELS.skipped, &others].iter().any(|labels| sum_labelled(entry, labels) > 0)
    };
    let first = counts.split(',').next()?;
    let is_known = (is_count(first) && !first.contains([':', '('])) || counts == "no tests ran";
    let is_listing = first.contains("test collected") || first.contains("tests collected");
    if is_time && (is_known || is_listing) { Some(counts) } else { None }
}

/// `-qq` prints no summary, only lines such as `..F.s   [100%]`.
fn progress(output: &str) -> Option<TestResults> {
    sum(output.lines().filter_map(|line| {
        let marks = line.strip_suffix("%]")?.rsplit_once('[')?.0.trim_end();
        if marks.is_empty() || !marks.chars().all(|mark| ".FEsxXuR,-".contains(mark)) {
            return None;
        }
        Some(TestResults {
            passed: count(marks.matches(['.', 'X'])),
            failed: count(marks.matches(['F', 'E'])),
            skipped: count(marks.matches(['s', 'x'])),
            ..TestResults::default()
        })
    }))
}

/// Adds names from the run's `lines`, and corrects the counts. The summary counts reports, and a test can have several.
fn with_details(mut results: TestResults, lines: &[&str]) -> TestResults {
    let headings: Vec<&str> = lines
        .iter()
        .filter(|line| line.starts_with('_') && line.ends_with('_'))
        .map(|line| line.trim_matches('_').trim())
        .collect();

    let mut files: BTreeSet<&str> = headings.iter().filter_map(|text| text.strip_prefix("ERROR collecting ")).collect();
    let errors = lines.iter().filter_map(|line| line.strip_prefix("ERROR ")?.split(" - ").next());
    files.extend(errors.filter(|name| name.ends_with(".py") && !name.contains("::")));
    let teardowns = count(headings.iter().filter(|text| text.starts_with("ERROR at teardown of ")));
    results.non_test_failures = count(&files).saturating_add(teardowns).min(results.failed);
    results.unloaded_files = files.into_iter().map(String::from).collect();

    // Each failed subtest is a failure with a heading such as `T.test_a (i=0)`. Its test is counted as passed,
    // unless it has a heading of its own.
    let subtests: Vec<&str> = headings.iter().filter_map(|text| subtest_parent(text)).collect();
    let parents: BTreeSet<&str> = subtests.iter().copied().filter(|parent| !headings.contains(parent)).collect();
    if results.failed >= count(&subtests) {
        results.failed = results.failed - count(&subtests) + count(&parents);
        results.passed = results.passed.saturating_sub(count(&parents));
    }

    // A strict `xfail` test that passes counts as passed. An original test does so after a fix removes its marker.
    let is_unexpected_pass = |line: &str| line.starts_with("[XPASS(strict)]") || line == "Unexpected success";
    let unexpected = count(lines.iter().filter(|line| is_unexpected_pass(line))).min(results.failed);
    results.passed = results.passed.saturating_add(unexpected);
    results.failed -= unexpected;
    results.non_test_failures = results.non_test_failures.min(results.failed);

    results.is_partial = lines.iter().any(|line| line.starts_with('!') && line.ends_with('!'));
    let failures = lines.iter().filter(|line| !line.contains("[XPASS") && !line.contains("Unexpected success"));
    let names = failures.filter_map(|line| line.strip_prefix("FAILED ")?.split(" - ").next());
    list_failures(&mut results, names.filter(|name| name.contains("::")).map(String::from).collect());
    results
}

/// Finds `T.test_a` in the heading of a subtest, `T.test_a (i=0)`.
fn subtest_parent(heading: &str) -> Option<&str> {
    let (parent, rest) = heading.split_once(' ')?;
    let has_open_bracket = parent.contains('[') && !parent.ends_with(']');
    if rest.starts_with(['(', '[']) && !has_open_bracket { Some(parent) } else { None }
}
