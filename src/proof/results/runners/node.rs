//! node:test: `# pass 2` in TAP, `ℹ pass 2` from the spec reporter.

use std::collections::BTreeSet;
use std::fs;

use super::{Command, Runner, TestResults, count, outer};

pub const RUNNER: Runner =
    Runner { name: "node:test", programs: &["--test"], signs: &["# duration_ms ", "ℹ duration_ms "], read };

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
                run.unloaded = count(&unloaded).min(run.failed);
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
    outer(runs, command, RUNNER.programs)
}

fn counter(line: &str) -> Option<(&str, u32)> {
    let (label, number) = line.strip_prefix("# ").or_else(|| line.strip_prefix("ℹ "))?.split_once(' ')?;
    Some((label, number.split('.').next()?.trim().parse().ok()?))
}

/// A file that reports no test is itself reported as one, under its path.
fn whole_file<'a>(line: &'a str, tap: &str, spec: &str) -> Option<&'a str> {
    let name = match line.strip_prefix(tap) {
        Some(rest) => rest.split_once(" - ")?.1,
        None => line.strip_prefix(spec)?.rsplit_once(" (")?.0,
    };
    let is_script = ["js", "mjs", "cjs", "ts", "mts", "cts"].contains(&name.rsplit_once('.')?.1);
    (is_script && (name.starts_with('/') || !name.contains(' '))).then_some(name)
}

fn exited_early(file: &str, command: &Command) -> bool {
    let path = command.dir.join(file);
    if !path.is_file() || command.mentions(&["--test-name-pattern", "--test-skip-pattern", "--test-only"]) {
        return false;
    }
    // Only a test at the start of a line is sure to be declared whatever the platform.
    let declares = |line: &str| ["test(", "it(", "describe(", "suite("].iter().any(|call| line.starts_with(call));
    fs::read_to_string(path).is_ok_and(|source| source.contains("node:test") && source.lines().any(declares))
}
