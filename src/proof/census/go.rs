//! go test, with `-v` or `-json`: `--- PASS: TestName (0.00s)`. Without either, passes are not printed.

use std::borrow::Cow;

use super::{Census, Reader};

pub const READER: Reader = Reader { name: "go test", signs: &["=== RUN ", " failed]", "no tests to run"], read };

fn read(output: &str) -> Option<Census> {
    let mut census = Census::default();
    let (mut verbose, mut package_passed) = (false, false);
    for line in output.lines().map(printed) {
        let line = line.trim();
        if line.starts_with("=== RUN ") || line == "testing: warning: no tests to run" {
            verbose = true;
        } else if line.contains("--- PASS: ") {
            census.passed += 1;
        } else if line.contains("--- FAIL: ") {
            census.failed += 1;
        } else if line.contains("--- SKIP: ") {
            census.skipped += 1;
        } else if line.ends_with("PASS") {
            package_passed = true;
        } else if line.starts_with("ok  \t") {
            // A test binary that exits 0 before its tests have run is still "ok".
            census.abandoned += u32::from(!std::mem::take(&mut package_passed));
        } else if line.starts_with("FAIL\t") && line.ends_with(" failed]") {
            census = census.plus(Census::not_loaded(1));
        } else if line.starts_with("panic: ") {
            census.partial = true;
        }
    }
    match verbose {
        true => Some(census),
        false => (census.unloaded > 0).then(|| Census::not_loaded(census.unloaded)),
    }
}

/// The line that a `-json` event stands for. Events of packages interleave, so their closing lines are left out.
fn printed(line: &str) -> Cow<'_, str> {
    if !line.starts_with("{\"") {
        return line.into();
    }
    let event: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
    let text = event.get("Output").and_then(|text| text.as_str()).filter(|text| !text.starts_with("ok  \t"));
    text.unwrap_or_default().to_owned().into()
}
