//! The records as they may leave this machine: less what is bulky, local, or not for agents' eyes.

use std::sync::Arc;

use super::{Cause, Ending, Event, Journal, Record, SessionEnd};
use crate::proof::ProofResult;

/// An export keeps the failing output of only this many of its last records.
const EXPORTED_IN_FULL: usize = 20;
/// People's own words, lines of the project's files, and what is compared with the goal's files.
const AS_WRITTEN: [&str; 7] = ["answer", "diff", "may_edit", "outline", "phases", "steps", "text"];

impl Journal {
    pub(super) fn exported_records(&self) -> impl Iterator<Item = Record> {
        let slim_until = self.records.len().saturating_sub(EXPORTED_IN_FULL);
        let records = self.records.iter().cloned().enumerate().map(move |(index, mut record)| {
            match &mut record.event {
                Event::SessionStarted { terms, .. } => {
                    terms.holdout = None;
                    // What follows the mechanism is a list of places.
                    terms.sandbox.truncate(terms.sandbox.find("; ").unwrap_or(terms.sandbox.len()));
                }
                Event::Ended { left, .. } => left.put_back.clear(),
                Event::Undelivered { bundle, .. } => *bundle = None,
                Event::Proved(proved) if index < slim_until => {
                    for result in &mut proved.results {
                        *result = Arc::new(ProofResult { excerpt: String::new(), ..ProofResult::clone(result) });
                    }
                }
                _ => {}
            }
            Record { event: self.local_paths.hide_within(record.event, &AS_WRITTEN), ..record }
        });
        records.chain(self.end_of_open_session())
    }

    /// Another machine reads a copy from the middle of a session only if this one is lost, and it has none of the
    /// snapshots with which to close the session itself.
    fn end_of_open_session(&self) -> Option<Record> {
        self.state.session?;
        let interrupted = || Ending::new(Cause::Crash, "The run was interrupted.");
        let ending = self.state.suspended.clone().unwrap_or_else(interrupted);
        let event = self.local_paths.hide_within(Event::Ended { ending, left: SessionEnd::default() }, &[]);
        Some(Record { at: self.state.last_activity?, clock_ms: self.clock_ms(), event })
    }
}
