//! Python's unittest: `Ran 5 tests in 0.001s`, then `OK (skipped=1)` or `FAILED (failures=2)`.

use super::{Census, Reader, count_lines, sum};

pub const READER: Reader = Reader { name: "unittest", signs: &["Ran "], read };

fn read(output: &str) -> Option<Census> {
    let mut lines = output.lines().filter(|line| !line.is_empty());
    let mut runs = Vec::new();
    while let Some(line) = lines.next() {
        runs.extend(total(line).and_then(|total| outcome(total, lines.next()?)));
    }
    let mut census = sum(runs)?;
    let errors = |text: &str| count_lines(output, |line| line.starts_with("ERROR: ") && line.contains(text));
    census.unloaded = errors("unittest.loader._FailedTest").min(census.failed);
    census.partial = errors("setUpClass (") + errors("setUpModule (") > 0;
    Some(census)
}

fn total(line: &str) -> Option<u32> {
    let (number, rest) = line.strip_prefix("Ran ")?.split_once(' ')?;
    number.parse().ok().filter(|_| rest.starts_with("test") && rest.contains(" in "))
}

fn outcome(total: u32, line: &str) -> Option<Census> {
    let details = ["OK", "FAILED", "NO TESTS RAN"].iter().find_map(|word| line.strip_prefix(word))?;
    let count = |labels: &[&str]| {
        let entries = details.split(['(', ',', ')']).filter_map(|entry| entry.trim().split_once('='));
        entries
            .filter(|(label, _)| labels.contains(label))
            .filter_map(|(_, n)| n.parse().ok())
            .fold(0, u32::saturating_add)
    };
    let skipped = count(&["skipped", "expected failures"]);
    let ran = total.saturating_sub(skipped);
    // Each failed subtest is a failure of its own, so there can be more failures than tests.
    // An unexpected success passed: a fix that also removes the marker shows as one in the original tests.
    let failed = count(&["failures", "errors"]).min(ran.max(1));
    Some(Census { passed: ran.saturating_sub(failed), failed, skipped, ..Census::default() })
}
