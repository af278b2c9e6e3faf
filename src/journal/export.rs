//! Prepares records for leaving this machine, by removing what is bulky, what is local, and what agents may not read.

use std::sync::Arc;

use super::{EndCause, Ending, Event, Record, SessionEnd, State};
use crate::proof::ProofResult;
use crate::workspace::LocalPaths;

/// Only this many of the last records keep the output of failed proofs.
const RECORDS_WITH_OUTPUT: usize = 20;
/// The stored names of the fields whose paths are not hidden. They contain the user's own words, lines of the
/// project's files, or text that is compared with the goal's files.
const UNCHANGED_FIELDS: [&str; 7] = ["answer", "diff", "may_edit", "outline", "phases", "steps", "text"];

pub fn exported_records(records: &[Record], local_paths: &LocalPaths) -> impl Iterator<Item = Record> {
    let first_with_output = records.len().saturating_sub(RECORDS_WITH_OUTPUT);
    records.iter().cloned().enumerate().map(move |(index, mut record)| {
        match &mut record.event {
            Event::SessionStarted { settings, .. } => {
                settings.holdout = None;
                // The sandbox's mechanism comes first, and a list of local paths follows it.
                if let Some(end) = settings.sandbox.find("; ") {
                    settings.sandbox.truncate(end);
                }
            }
            Event::SessionEnded { session_end: left, .. } => left.restore_notes.clear(),
            Event::DeliveryFailed { bundle, .. } => *bundle = None,
            Event::Proved(proved) if index < first_with_output => {
                for result in &mut proved.results {
                    *result = Arc::new(ProofResult { excerpt: String::new(), ..ProofResult::clone(result) });
                }
            }
            _ => {}
        }
        Record { event: local_paths.hide_within(record.event, &UNCHANGED_FIELDS), ..record }
    })
}

/// A record that ends the session, if one is running.
///
/// Another machine reads an export from the middle of a session only if this machine is lost. It has none of the
/// snapshots that it would need to end the session itself.
pub fn end_of_running_session(state: &State, clock_ms: u64, local_paths: &LocalPaths) -> Option<Record> {
    state.session?;
    let ending =
        state.previous_ending.clone().unwrap_or_else(|| Ending::new(EndCause::Crash, "The run was interrupted."));
    let event = local_paths.hide_within(Event::SessionEnded { ending, session_end: SessionEnd::default() }, &[]);
    Some(Record { at: state.last_activity?, clock_ms, event })
}
