//! Applies the events of a review round: a request for more work, and a merge of the base branch.

use super::{metrics, phases, sessions};
use crate::journal::{BaseMerge, EndCause, Request, State};
use crate::text;
use crate::workspace::CONFLICT_SUFFIX;

/// A request reopens a finished goal, and answers a blocked one. A goal that is paused or out of budget stays so,
/// because only the user's own command may change that.
pub fn requested(state: &mut State, request: &Request) {
    state.finish.verdict = None;
    state.finish.completed_fingerprint = None;
    if state.ended_by(EndCause::NeedsHuman) {
        sessions::resume(state, Some(&request.text));
    } else if state.ending.as_ref().is_some_and(|ending| ending.cause.is_finished()) {
        sessions::resume(state, None);
    }
}

pub fn base_merged(state: &mut State, merge: &BaseMerge) {
    if state.baseline.tree != merge.baseline {
        state.finish.report = None;
    }
    state.baseline.tree = merge.baseline;
    state.originals_commit = Some(merge.commit.clone());
    state.delivery.committed_tree = merge.committed.or(state.delivery.committed_tree);
    metrics::outdate_baselines(state);
    if !merge.conflicts.is_empty() {
        reopen_for_conflicts(state, &merge.conflicts);
        state.metrics.accept_unmeasured(state.tree);
    }
}

fn reopen_for_conflicts(state: &mut State, conflicts: &[String]) {
    state.had_conflict = true;
    state.delivery.conflicts.extend(conflicts.iter().filter(|path| !path.ends_with(CONFLICT_SUFFIX)).cloned());
    state.ending.take_if(|ending| ending.cause.is_finished());
    let files = text::list(conflicts, 20);
    let failure = format!("The base branch has moved, and merging it conflicted in {files}.");
    let step = format!(
        "Resolve the conflict with the base branch in {files}, keeping what both sides meant. Remove the conflict \
         markers, and each file that ends in {CONFLICT_SUFFIX}, which tells the base's side"
    );
    phases::ensure_one_exists(state, 0);
    let last = state.phase_states.len().saturating_sub(1);
    let current = state.phase_states.iter().position(|phase_state| !phase_state.is_complete()).unwrap_or(last);
    if let Some(phase_state) = state.phase_states.get_mut(current) {
        phase_state.unblock();
        phase_state.reopen(&failure, "base", Some(&step));
    }
}
