//! pytest: `=== 1 failed, 2 passed in 0.03s ===`, which `-q` prints without the rules.

use std::collections::HashSet;

use super::{Census, Reader, count_lines, sum, tally};

pub const READER: Reader = Reader {
    name: "pytest",
    signs: &["passed", "failed", "error", "skipped", "deselected", "no tests ran", "test session", "%]", "conftest"],
    read,
};

const PASSED: &[&str] = &["passed"];
const FAILED: &[&str] = &["failed", "error", "errors"];
const SKIPPED: &[&str] = &["skipped", "deselected", "xfailed", "xpassed"];

fn read(output: &str) -> Option<Census> {
    let mut runs = Vec::new();
    let mut sessions = 0u32;
    // A suite that tests a plugin prints whole sessions inside its own; only the outer one counts.
    for line in output.lines() {
        if line.starts_with('=') && line.contains(" test session starts ") {
            sessions += 1;
        } else if let Some(run) = summary(line) {
            sessions = sessions.saturating_sub(1);
            runs.extend((sessions == 0).then_some(run));
        }
    }
    runs.extend((sessions > 0).then(|| Census { abandoned: sessions, ..Census::default() }));
    runs.extend(output.contains("ImportError while loading conftest").then(|| Census::not_loaded(1)));
    let mut census = sum(runs).or_else(|| progress(output))?;

    let heading = |text: &str| count_lines(output, |line| line.starts_with('_') && line.contains(text));
    let listed = count_lines(output, |line| line.starts_with("ERROR ") && line.contains(".py") && !line.contains("::"));
    census.unloaded = census.unloaded.max(heading(" ERROR collecting ").max(listed).min(census.failed));
    // A test whose teardown or subtests fail is reported as passed as well, and each subtest as a failure.
    let subtests: Vec<_> = output.lines().filter(|line| line.starts_with("SUBFAIL")).collect();
    let parents: HashSet<_> = subtests.iter().map(|line| line.split(' ').find(|word| word.contains("::"))).collect();
    census.passed = census.passed.saturating_sub(heading(" ERROR at teardown of ") + parents.len() as u32);
    census.failed = census.failed.saturating_sub((subtests.len() - parents.len()) as u32);
    // A fix that also removes a strict `xfail` marker shows as this in the original tests.
    let unexpected = count_lines(output, |line| line.starts_with("[XPASS(strict)]")).min(census.failed);
    (census.passed, census.failed) = (census.passed.saturating_add(unexpected), census.failed - unexpected);
    census.partial = output.contains("!! stopping after ") || output.contains("Interrupted: ");
    Some(census)
}

fn summary(line: &str) -> Option<Census> {
    let line = line.trim_matches(['=', ' ']);
    if !line.starts_with(|c: char| c.is_ascii_digit() || c == 'n') {
        return None;
    }
    let (counts, time) = line.rsplit_once(" in ")?;
    time.split(' ').next()?.trim_end_matches('s').parse::<f64>().ok().filter(|_| time.contains('.'))?;
    let known = [PASSED, FAILED, SKIPPED, &["warning", "warnings"]].iter().any(|labels| tally(counts, labels) > 0);
    (known || counts == "no tests ran").then(|| Census::from_summary(counts, PASSED, FAILED, SKIPPED))
}

/// `-qq` prints no summary, only lines such as `..F.s   [100%]`.
fn progress(output: &str) -> Option<Census> {
    let mut census = sum(output.lines().filter_map(|line| {
        let marks = line.strip_suffix("%]")?.rsplit_once('[')?.0.trim_end();
        let count = |wanted: &[char]| marks.matches(wanted).count() as u32;
        let (passed, failed, skipped) = (count(&['.']), count(&['F', 'E']), count(&['s', 'x', 'X']));
        let only_marks = !marks.is_empty() && marks.chars().all(|mark| ".FEsxXu,-".contains(mark));
        only_marks.then(|| Census { passed, failed, skipped, ..Census::default() })
    }))?;
    census.failed += count_lines(output, |line| line.starts_with("SUBFAIL"));
    Some(census)
}
