//! CTest: `1/3 Test #1: adds .........   Passed    0.00 sec`.

use std::collections::BTreeMap;

use super::{Command, Outcome, Runner, TestResults, outer};

pub const RUNNER: Runner =
    Runner { name: "ctest", programs: &["ctest", "cmake"], signs: &["% tests passed", "No tests were found!!!"], read };

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let mut runs = Vec::new();
    // By number. With `--repeat`, a test's last line stands.
    let mut tests = BTreeMap::new();
    for line in output.lines() {
        if let Some((number, name, outcome)) = test(line) {
            tests.insert(number, (name, outcome));
        } else if line == "No tests were found!!!" || (line.contains("% tests passed") && !tests.is_empty()) {
            let mut run = TestResults::default();
            for (name, outcome) in std::mem::take(&mut tests).into_values() {
                run.add_test(name, outcome);
            }
            run.partial = run.failed > 0 && command.mentions(&["--stop-on-failure"]);
            runs.push(run);
        }
    }
    outer(runs, command, &["ctest"])
}

fn test(line: &str) -> Option<(u32, &str, Outcome)> {
    let (progress, rest) = line.strip_suffix(" sec")?.split_once("Test ")?;
    if !progress.chars().all(|c| c.is_ascii_digit() || c == '/' || c == ' ') {
        return None;
    }
    let (number, rest) = rest.trim_start().strip_prefix('#')?.split_once(": ")?;
    let (name, outcome) = match rest.rsplit_once("***") {
        Some((name, status)) if status.starts_with("Skipped") || status.contains("(Disabled)") => {
            (name, Outcome::Skipped)
        }
        Some((name, _)) => (name, Outcome::Failed),
        None => (rest.rsplit_once("   Passed")?.0, Outcome::Passed),
    };
    Some((number.parse().ok()?, name.trim_end_matches('.').trim_end(), outcome))
}
