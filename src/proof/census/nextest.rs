//! cargo-nextest: `Summary [   0.094s] 3 tests run: 2 passed, 1 failed, 1 skipped`.

use super::{Census, Reader, sum};

pub const READER: Reader = Reader { name: "nextest", signs: &["Summary ["], read };

fn read(output: &str) -> Option<Census> {
    sum(output.lines().filter_map(|line| {
        let (started, summary) = line.trim_start().strip_prefix("Summary [")?.split_once(" run: ")?;
        let census = Census::from_summary(summary, &["passed"], &["failed", "exec failed", "timed out"], &["skipped"]);
        // A cancelled run says `2/5 tests run`.
        Some(Census { partial: started.contains('/'), ..census })
    }))
}
