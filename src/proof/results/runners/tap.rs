//! Reads the Test Anything Protocol, as bats and tape print it: `1..2`, `ok 1 adds`, `not ok 2 - divides # TODO`.

use super::parse::count;
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::{TestOutcome, TestResults, is_number};

pub const RUNNER: TestRunner = TestRunner { name: "TAP", programs: &["bats", "tape"], markers: &["1.."], read };

fn read(output: &str, command: &Command) -> Option<TestResults> {
    // node:test has a reader of its own.
    if output.contains("\n# duration_ms ") {
        return None;
    }
    let plans = output.lines().filter_map(|line| line.strip_prefix("1..")?.split(" #").next()?.parse::<u32>().ok());
    let planned = plans.reduce(u32::saturating_add)?;
    let points = count(output.lines().filter_map(point));
    if points == 0 && !command.mentions(RUNNER.programs) {
        return None;
    }

    // tape prints a point for each assertion, under a comment that names the test.
    let is_tape = output.starts_with("TAP version") && output.contains("\n# tests ") && output.contains("\n# pass  ");
    let mut tests: Vec<(&str, TestOutcome)> = Vec::new();
    let mut heading = None;
    for line in output.lines() {
        if is_tape && let Some(comment) = line.strip_prefix("# ") {
            match comment.strip_prefix("SKIP ") {
                Some(name) => tests.push((name, TestOutcome::Skipped)),
                None => heading = Some(comment),
            }
        } else if let Some((name, outcome)) = point(line) {
            if let Some(heading) = heading.take() {
                tests.push((heading, outcome));
            } else if is_tape && let Some((_, so_far)) = tests.last_mut() {
                if *so_far == TestOutcome::Skipped || outcome == TestOutcome::Failed {
                    *so_far = outcome;
                }
            } else {
                tests.push((name, outcome));
            }
        }
    }
    let mut results = TestResults::default();
    for (name, outcome) in tests {
        results.add_test(name, outcome);
    }
    results.is_partial = points < planned;
    if results.is_partial && results.failed == 0 {
        results.abandoned = 1;
    }
    Some(results)
}

/// Reads a test point, which is a line that starts with `ok` or `not ok`.
fn point(line: &str) -> Option<(&str, TestOutcome)> {
    let rest = line.strip_prefix("not ").unwrap_or(line).strip_prefix("ok ")?;
    let (number, rest) = rest.split_once(' ').unwrap_or((rest, ""));
    if !is_number(number) {
        return None;
    }
    let is_directive = |text: &str| ["skip", "todo"].iter().any(|word| text.to_ascii_lowercase().starts_with(word));
    let (name, outcome) = match rest.rsplit_once("# ") {
        Some((name, directive)) if is_directive(directive) => (name, TestOutcome::Skipped),
        Some((name, comment)) if comment.starts_with("time=") => (name, outcome(line)),
        _ => (rest, outcome(line)),
    };
    // `bats --timing` adds ` in 12ms`.
    let timed = name.trim().strip_suffix("ms").and_then(|name| name.rsplit_once(" in "));
    let name = timed.filter(|(_, time)| is_number(time)).map_or(name, |(name, _)| name);
    let name = name.trim_start_matches("- ").trim();
    Some((if name.is_empty() { "unnamed" } else { name }, outcome))
}

fn outcome(line: &str) -> TestOutcome {
    if line.starts_with("not ") { TestOutcome::Failed } else { TestOutcome::Passed }
}
