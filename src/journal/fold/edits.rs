//! Applies a change of the tree, and updates what is known about the new tree. Many events contain such a change.

use crate::ids::ProofId;
use crate::journal::phase_state::TreeNovelty;
use crate::journal::{Edit, State};
use crate::proof::excerpt;

/// How many characters of output explain why an attempt gave no number.
const ERROR_LENGTH: usize = 1200;

/// Applies the edit to the phase's own copy of the tree if it has one, and otherwise to the work tree.
pub fn apply(state: &mut State, phase: Option<u32>, edit: &Edit) -> TreeNovelty {
    state.prompt_context.record_reverted(edit);
    if edit.before != edit.after || edit.changed_only_ignored {
        state.work_list.tree_changed();
    }
    if edit.changed_only_ignored {
        state.proofs.forget(edit.after);
    }
    let novelty = state.set_tree(phase, edit.after);
    // A tree that the run has had before is not proved again.
    state.proofs.latest.extend(state.proofs.results_on(state.tree));
    record_metric_values(state);
    novelty
}

/// Records the numbers that the proofs gave in the work tree, unless the finish line has better ones for this tree.
pub fn record_metric_values(state: &mut State) {
    let is_best = state.metrics.best.is_some_and(|best| best.tree == state.tree);
    if is_best || state.assessment().is_some() {
        return;
    }
    let mut values = Vec::new();
    let mut error = None;
    for id in state.metrics.scores.keys() {
        if let Some(value) = state.metric_value(id) {
            values.push((id.clone(), value));
        } else if error.is_none()
            && let Some(result) = state.result(state.tree, id)
        {
            error = Some(format!("{}\n{}", result.why, excerpt::shorten(&result.excerpt, ERROR_LENGTH)));
        }
    }
    if let Some(attempt) = state.metrics.current_attempt_mut() {
        attempt.error = error;
    }
    for (id, value) in values {
        record_metric_value(state, &id, value);
    }
}

pub fn record_metric_value(state: &mut State, proof: &ProofId, value: f64) {
    let Some(score) = state.metrics.scores.get_mut(proof) else { return };
    score.latest = Some(value);
    // Nothing is rolled back for such a metric, so the current tree is the one that counts.
    if score.baseline.is_met || state.goal.work_list().is_some() {
        score.best = Some(value);
    }
    if let Some(attempt) = state.metrics.current_attempt_mut() {
        attempt.values.insert(proof.clone(), value);
    }
}
