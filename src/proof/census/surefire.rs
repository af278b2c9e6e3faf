//! Maven Surefire and Failsafe: `[INFO] Tests run: 5, Failures: 1, Errors: 0, Skipped: 1`.

use super::{Census, Reader, sum};

pub const READER: Reader = Reader { name: "surefire", signs: &["Tests run: "], read };

fn read(output: &str) -> Option<Census> {
    // The line for a single class gives its time; the module's total does not.
    let totals = output.lines().filter(|line| line.contains("Tests run: ") && !line.contains("Time elapsed"));
    let mut census = sum(totals.filter_map(|line| {
        let number = |label: &str| line.split_once(label)?.1.split(',').next()?.trim().parse::<u32>().ok();
        let (failed, skipped) = (number("Failures: ")?.saturating_add(number("Errors: ")?), number("Skipped: ")?);
        let passed = number("Tests run: ")?.saturating_sub(failed).saturating_sub(skipped);
        Some(Census { passed, failed, skipped, ..Census::default() })
    }))?;
    // Modules after one that fails are not built.
    census.partial = census.failed > 0 && output.contains(" SKIPPED");
    Some(census)
}
