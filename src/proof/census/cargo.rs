//! cargo test: for each binary `running 3 tests`, then `test result: ok. 2 passed; 0 failed; 1 ignored; …`.

use super::{Census, Reader, sum, tally};

pub const READER: Reader = Reader { name: "cargo test", signs: &["running ", "test result: "], read };

fn read(output: &str) -> Option<Census> {
    let mut binaries = Vec::new();
    let mut running = false;
    let abandoned = || Census { abandoned: 1, ..Census::default() };
    for line in output.lines() {
        if line.strip_prefix("running ").is_some_and(|rest| tally(rest, &["test", "tests"]) > 0) {
            binaries.extend(running.then(abandoned));
            running = true;
        } else if let Some((_, summary)) = line.strip_prefix("test result: ").and_then(|rest| rest.split_once(". ")) {
            // Tests that the command's own filter leaves out grow with every honest new test, so
            // they are not skips. One that slips out of the filter is missed among those that ran.
            binaries.push(Census::from_summary(summary, &["passed"], &["failed"], &["ignored"]));
            running = false;
        }
    }
    // Any script may say "running 3 tests".
    let is_cargo = !binaries.iter().all(|binary| binary.abandoned > 0)
        || output.contains("/deps/")
        || output.starts_with("\nrunning ");
    binaries.extend(running.then(abandoned));
    let mut census = sum(binaries).filter(|_| is_cargo)?;
    // Unless told otherwise, cargo stops at the first binary that fails.
    census.partial = census.failed > 0 && !output.contains(" target failed:") && !output.contains(" targets failed:");
    Some(census)
}
