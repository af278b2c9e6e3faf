//! mocha: `  2 passing (4ms)`, then `  1 pending` and `  1 failing`.

use super::{Census, Reader, sum};

pub const READER: Reader = Reader { name: "mocha", signs: &[" passing ("], read };

fn read(output: &str) -> Option<Census> {
    let mut in_summary = false;
    let mut census = sum(output.lines().filter_map(|line| {
        let numbered = line.strip_prefix("  ").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        in_summary = numbered && (in_summary || line.contains(" passing ("));
        in_summary.then(|| Census::from_summary(line, &["passing"], &["failing"], &["pending"]))
    }))?;
    // A failed hook is one failure, and the tests behind it are not run.
    census.partial = census.failed > 0 && output.contains("\" hook");
    Some(census)
}
