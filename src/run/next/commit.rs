//! When the work is committed.

use super::action::Action;
use super::send_back;
use super::situation::Situation;
use crate::journal::PhaseState;

/// A step is committed once it is done and has turned nothing red.
pub fn after_step(situation: Situation, phase_state: &PhaseState) -> Option<Action> {
    let state = situation.state;
    if let Some(refusal) = &state.delivery.commit_refusal {
        return Some(send_back::for_refused_commit(phase_state, refusal));
    }
    if !situation.limits.commits || !state.delivery.commit_due || phase_state.lane.is_some() {
        return None;
    }
    // While a metric is being improved, only the best tree is committed.
    let is_behind_best = state.best_tree(phase_state).is_some_and(|best| best != state.tree)
        && !state.metrics_to_improve(phase_state).is_empty();
    let awaits_repair = state.phase_states.iter().any(PhaseState::awaits_repair);
    let has_regressed = !situation.red(state.tree, &state.proofs.must_stay_green).is_empty();
    if is_behind_best || awaits_repair || has_regressed { None } else { Some(Action::Commit) }
}

/// Whether the run makes commits, and the tree has changed since the last one.
pub fn has_uncommitted_work(situation: Situation) -> bool {
    let state = situation.state;
    situation.limits.commits && state.delivery.committed_tree.unwrap_or(state.baseline.tree) != state.tree
}
