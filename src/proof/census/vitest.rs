//! vitest: `      Tests  1 failed | 1 passed | 1 skipped (3)`.

use super::{Census, Reader, sum};

pub const READER: Reader = Reader { name: "vitest", signs: &[" Test Files  "], read };

fn read(output: &str) -> Option<Census> {
    sum(output.lines().filter_map(|line| {
        if let Some(summary) = line.trim_start().strip_prefix("Tests  ") {
            return Some(Census::from_summary(
                summary,
                &["passed"],
                &["failed"],
                &["skipped", "todo", "expected fail"],
            ));
        }
        let suites = line.strip_prefix('⎯')?.trim_matches(['⎯', ' ']).strip_prefix("Failed Suites ")?;
        Some(Census::not_loaded(suites.parse().ok()?))
    }))
}
