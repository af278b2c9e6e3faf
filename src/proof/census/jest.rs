//! jest: `Tests:       1 failed, 1 skipped, 1 passed, 3 total`.

use super::{Census, Reader, count_lines, sum, tally};

pub const READER: Reader = Reader { name: "jest", signs: &["Tests: "], read };

fn read(output: &str) -> Option<Census> {
    let summaries =
        output.lines().filter_map(|line| line.strip_prefix("Tests: ").filter(|rest| rest.ends_with(" total")));
    let census = sum(summaries.map(|line| Census::from_summary(line, &["passed"], &["failed"], &["skipped", "todo"])))?;
    let suites = || output.lines().filter_map(|line| line.strip_prefix("Test Suites: "));
    // A long run repeats its failures under this heading.
    let first_telling = output.split("Summary of all failing tests").next().unwrap_or(output);
    let unloaded = count_lines(first_telling, |line| line.trim() == "● Test suite failed to run");
    let failed_suites = suites().map(|line| tally(line, &["failed"])).fold(0, u32::saturating_add);
    let bailed = failed_suites > 0 && suites().any(|line| line.contains(" of "));
    Some(Census { partial: bailed, ..census }.plus(Census::not_loaded(unloaded.min(failed_suites))))
}
