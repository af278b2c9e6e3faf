//! Applies the events that replace the tree or the baseline outside an agent's turn.

use super::{cycles, edits, metrics};
use crate::finish::NewTests;
use crate::ids::CommitId;
use crate::journal::{Edit, PhaseState, Restore, State, UserEditTrees};
use crate::workspace::{BaselineRules, ObjectId};

pub fn baseline_taken(state: &mut State, baseline: BaselineRules, commit: Option<&CommitId>) {
    state.initial_tree = Some(baseline.tree);
    state.baseline = baseline;
    state.base_commit = commit.cloned();
    state.originals_commit = commit.cloned();
    state.set_tree(None, baseline.tree);
}

pub fn user_edits_adopted(state: &mut State, before: ObjectId, after: ObjectId) {
    // If one of these proofs is red now, the user broke it, and the run need not fix it.
    let results = state.proofs.results_on(before);
    state.proofs.must_stay_green.retain(|id| !results.get(id).is_some_and(|result| result.passed));
    state.proofs.has_baseline_run = false;
    state.metrics.forget_best();
    state.work_list.user_edits.push(UserEditTrees { before, after });
    state.work_list.tree_changed();
    state.set_tree(None, after);
}

pub fn moved_to_clone(state: &mut State, tree: ObjectId, baseline: BaselineRules) {
    state.initial_tree = Some(baseline.tree);
    state.baseline = baseline;
    for phase_state in &mut state.phase_states {
        phase_state.lane = None;
    }
    state.metrics.forget_best();
    cycles::restart_from(state, baseline.tree);
    state.proofs.forget_all();
    for score in state.metrics.scores.values_mut() {
        score.baseline.tree = None;
    }
    if state.finish.completed_fingerprint.is_none() {
        metrics::outdate_baselines(state);
    }
    state.work_list.moved_to_clone();
    state.set_tree(None, tree);
}

pub fn changed_outside_turn(state: &mut State, edit: &Edit) {
    state.edits_outside_turns.push(edit.clone());
    state.metrics.replace_tree(edit.before, edit.after);
    edits::apply(state, None, edit);
}

pub fn restore_began(state: &mut State, restore: &Restore) {
    let tree = restore.edit.after;
    state.phase_states = restore.phases.iter().cloned().map(PhaseState::new).collect();
    state.set_tree(None, tree);
    state.ending = restore.ending.clone();
    state.tree_at_ending = tree;
    state.session_end.discarded.clear();
    state.cycles.current = None;
    state.failed_turns = 0;
    state.work_list.reset(&restore.items_done);

    state.proofs.must_stay_green = restore.green.iter().cloned().collect();
    state.proofs.latest = state.proofs.results_on(tree);
    state.proofs.has_baseline_run = false;
    state.proofs.trees_after_fixer.clear();

    state.finish.judgements.clear();
    if let Some(verdict) = state.finish.verdict.clone().filter(|verdict| verdict.tree == tree) {
        state.finish.record_judgements(&verdict);
    }
    if tree == state.baseline.tree {
        state.finish.new_tests = NewTests::default();
    }

    state.metrics.forget_best();
    state.metrics.set_aside = None;
    for score in state.metrics.scores.values_mut() {
        score.is_met = score.baseline.is_met;
    }
    state.restoring = Some(restore.clone());
}
