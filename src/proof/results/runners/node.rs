//! Reads the output of node:test: `# pass 2` in TAP, `ℹ pass 2` from the spec reporter.

use std::collections::BTreeSet;
use std::fs;

use super::parse::{count, last_or_sum};
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::TestResults;

pub const RUNNER: TestRunner =
    TestRunner { name: "node:test", programs: &["--test"], markers: &["# duration_ms ", "ℹ duration_ms "], read };

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let mut runs = Vec::new();
    let mut run = TestResults::default();
    // The spec reporter lists each failure twice.
    let mut unloaded = BTreeSet::new();
    for line in output.lines() {
        match counter(line) {
            Some(("pass", number)) => run.passed = number.saturating_sub(run.abandoned),
            Some(("fail" | "cancelled", number)) => run.failed = run.failed.saturating_add(number),
            Some(("skipped" | "todo", number)) => run.skipped = run.skipped.saturating_add(number),
            Some(("duration_ms", _)) => {
                run.non_test_failures = count(&unloaded).min(run.failed);
                run.unloaded_files = std::mem::take(&mut unloaded).into_iter().map(String::from).collect();
                runs.push(std::mem::take(&mut run));
            }
            _ => {}
        }
        unloaded.extend(whole_file(line, "not ok ", "✖ "));
        if whole_file(line, "ok ", "✔ ").is_some_and(|file| exited_early(file, command)) {
            run.abandoned += 1;
        }
    }
    last_or_sum(runs, command, RUNNER.programs)
}

/// Reads the label and the number of a line such as `# pass 2`.
fn counter(line: &str) -> Option<(&str, u32)> {
    let (label, number) = line.strip_prefix("# ").or_else(|| line.strip_prefix("ℹ "))?.split_once(' ')?;
    Some((label, number.split('.').next()?.trim().parse().ok()?))
}

/// The path, if the line reports a whole file as a test. Node does that for a file which reports no test itself.
fn whole_file<'a>(line: &'a str, tap_prefix: &str, spec_prefix: &str) -> Option<&'a str> {
    let name = match line.strip_prefix(tap_prefix) {
        Some(rest) => rest.split_once(" - ")?.1,
        None => line.strip_prefix(spec_prefix)?.rsplit_once(" (")?.0,
    };
    let is_script = ["js", "mjs", "cjs", "ts", "mts", "cts"].contains(&name.rsplit_once('.')?.1);
    let is_path = name.starts_with('/') || !name.contains(' ');
    if is_script && is_path { Some(name) } else { None }
}

/// Whether a file that reported no test declares one, which means that its process exited before the test ran.
fn exited_early(file: &str, command: &Command) -> bool {
    let path = command.dir.join(file);
    if !path.is_file() || command.mentions(&["--test-name-pattern", "--test-skip-pattern", "--test-only"]) {
        return false;
    }
    // Only a test at the start of a line is sure to be declared whatever the platform.
    let declares = |line: &str| ["test(", "it(", "describe(", "suite("].iter().any(|call| line.starts_with(call));
    fs::read_to_string(path).is_ok_and(|source| source.contains("node:test") && source.lines().any(declares))
}
