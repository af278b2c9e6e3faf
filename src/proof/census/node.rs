//! node:test: `# pass 2` in TAP, `ℹ pass 2` from the spec reporter. tape's summary reads the same.

use std::collections::BTreeSet;

use super::{Census, MOST_NAMES, Reader};

pub const READER: Reader = Reader { name: "node:test", signs: &["# tests ", "ℹ tests "], read };

fn read(output: &str) -> Option<Census> {
    let mut census = Census::default();
    let mut summarised = false;
    // The spec reporter lists each failure twice.
    let mut unloaded = BTreeSet::new();
    for line in output.lines() {
        if let Some((label, number)) = counter(line) {
            let total = match label {
                "pass" => &mut census.passed,
                "fail" | "cancelled" => &mut census.failed,
                "skipped" | "todo" => &mut census.skipped,
                _ => continue,
            };
            *total = total.saturating_add(number);
            summarised = true;
        } else if let Some(file) = whole_file(line, "ok ", "✔ ") {
            census.silent += 1;
            let name = file.rsplit('/').next().filter(|_| census.silent_files.len() < MOST_NAMES);
            census.silent_files.extend(name.map(|name| crate::text::clip(name, 100)));
        } else if let Some(file) = whole_file(line, "not ok ", "✖ ") {
            unloaded.insert(file);
        }
    }
    census.silent = census.silent.min(census.passed);
    census.unloaded = census.failed.min(unloaded.len() as u32);
    summarised.then_some(census)
}

fn counter(line: &str) -> Option<(&str, u32)> {
    let (label, number) = line.strip_prefix("# ").or_else(|| line.strip_prefix("ℹ "))?.split_once(' ')?;
    Some((label, number.trim().parse().ok()?))
}

/// A file that reports no test is itself reported as one, under its path.
fn whole_file<'a>(line: &'a str, tap: &str, spec: &str) -> Option<&'a str> {
    let name = match line.strip_prefix(tap) {
        Some(rest) => rest.split_once(" - ")?.1,
        None => line.strip_prefix(spec)?.rsplit_once(" (")?.0,
    };
    let script = ["js", "mjs", "cjs", "ts", "mts", "cts"].contains(&name.rsplit_once('.')?.1);
    (script && (name.starts_with('/') || !name.contains(' '))).then_some(name)
}
