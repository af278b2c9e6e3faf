//! What a request, or a base that has moved, does to the state.

use crate::journal::{BaseMerge, Cause, Request, State};
use crate::text;
use crate::workspace::OTHER_SIDE;

impl State {
    /// A goal that is paused, or whose budget is spent, stays so: a request can't grant what a command must.
    pub(super) fn requested(&mut self, request: &Request) {
        self.finish.verdict = None;
        self.finish.completed = None;
        if self.ended_by(Cause::NeedsHuman) {
            self.resume(Some(&request.text));
        } else if self.ending.as_ref().is_some_and(|ending| ending.cause.is_finished()) {
            self.resume(None);
        }
    }

    pub(super) fn base_merged(&mut self, merge: &BaseMerge) {
        if self.baseline.tree != merge.baseline {
            self.finish.gate = None;
        }
        self.baseline.tree = merge.baseline;
        self.originals_commit = Some(merge.commit.clone());
        self.delivery.committed = merge.committed.or(self.delivery.committed);
        if merge.conflicts.is_empty() {
            return;
        }
        self.had_conflict = true;
        self.delivery.conflicts.extend(merge.conflicts.iter().filter(|path| !path.ends_with(OTHER_SIDE)).cloned());
        self.ending.take_if(|ending| ending.cause.is_finished());
        let files = text::list(&merge.conflicts, 20);
        let failure = format!("The base branch has moved, and merging it conflicted in {files}.");
        let step = format!(
            "Resolve the conflict with the base branch in {files}, keeping what both sides meant. Remove the conflict markers, and each file that ends in {OTHER_SIDE}, which tells the base's side"
        );
        self.ensure_phase(0);
        let last = self.phase_states.len().saturating_sub(1);
        let current = self.phase_states.iter().position(|phase_state| !phase_state.is_complete()).unwrap_or(last);
        if let Some(phase_state) = self.phase_states.get_mut(current) {
            phase_state.forgive();
            phase_state.reopen(&failure, "base", Some(&step));
        }
    }
}
