//! cargo-nextest: `PASS [   0.003s] (1/3) calc tests::adds`, then
//! `Summary [   0.094s] 3 tests run: 2 passed, 1 failed, 1 skipped`.

use std::collections::BTreeMap;

use super::{Command, Labels, Outcome, Runner, TestResults, list_failures, outer};

pub const RUNNER: Runner = Runner { name: "nextest", programs: &["nextest"], signs: &["Summary ["], read };

const LABELS: Labels =
    Labels { passed: &["passed"], failed: &["failed", "exec failed", "timed out"], skipped: &["skipped"] };

/// Skipped tests are named only at this level.
pub fn verbose_env(command: &Command) -> Option<(String, String)> {
    let name = "NEXTEST_STATUS_LEVEL";
    (command.mentions(RUNNER.programs) && std::env::var_os(name).is_none()).then(|| (name.into(), "skip".into()))
}

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let mut runs = Vec::new();
    // A test that is retried has several lines, and the last one stands.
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
            run.partial = started.contains('/');
            run.tests = std::mem::take(&mut tests);
            if !run.is_named() {
                let failed =
                    std::mem::take(&mut run.tests).into_iter().filter(|(_, outcome)| *outcome == Outcome::Failed);
                list_failures(&mut run, failed.map(|(name, _)| name).collect());
            }
            runs.push(run);
        } else {
            tests.extend(test(line));
        }
    }
    outer(runs, command, RUNNER.programs)
}

fn test(line: &str) -> Option<(String, Outcome)> {
    let (status, rest) = line.split_once(" [")?;
    let outcome = match status.rsplit(' ').next()? {
        "PASS" | "LEAK" => Outcome::Passed,
        "SKIP" => Outcome::Skipped,
        "FAIL" | "XFAIL" | "LEAK-FAIL" | "TIMEOUT" | "TMT" | "ABORT" => Outcome::Failed,
        signal if signal.starts_with("SIG") => Outcome::Failed,
        _ => return None,
    };
    let mut rest = rest.split_once("] ")?.1;
    if rest.starts_with('(') {
        rest = rest.split_once(") ")?.1;
    }
    let (binary, name) = rest.trim().split_once(' ')?;
    Some((format!("{binary}::{}", name.trim()), outcome))
}
