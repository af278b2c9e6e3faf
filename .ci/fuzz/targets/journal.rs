//! No bytes may make the journal's reader, its fold or its views panic. Seed it with real journals.

#![no_main]

use std::path::Path;

use visidog::contract::GoalLocation;
use visidog::ids::GoalId;
use visidog::journal::Journal;
use visidog::report::{self, View};
use visidog::workspace::Project;

/// A changed line would never get past its checksum, so each gets a new one.
fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut lines = bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let (mut journal, mut sum) = (lines.next().unwrap_or_default().to_vec(), 0);
    for (body, _) in lines.filter_map(|line| line.split_last_chunk::<26>()) {
        sum = xxhash_rust::xxh3::xxh3_64_with_seed(body, sum);
        journal.extend([b"\n", body, format!(r#","sum":"{sum:016x}"}}"#).as_bytes()].concat());
    }
    journal
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let nowhere = Path::new("/nonexistent");
    let _ = Journal::parse(bytes, nowhere, nowhere);
    let Ok(journal) = Journal::parse(&with_checksums(bytes), nowhere, nowhere) else { return };
    let project = Project { dir: nowhere.into(), root: nowhere.into(), prefix: "".into(), git: None, state: nowhere.into() };
    let location = GoalLocation { project_dir: nowhere.into(), id: GoalId::new("g"), contract_path: "goals/g/GOAL.md".into() };
    let view = View::new(&project, &location, &journal);
    let _ = (report::status(&view), report::summary(&view), report::markdown(&view), report::history_text(&view));
});
