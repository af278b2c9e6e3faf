//! Merges the work that was done in copies of the tree into the work tree.

use anyhow::{Context, Result};

use super::guard;
use crate::journal::{Edit, Event};
use crate::run::store::GoalStore;
use crate::workspace::ConflictWinner;

/// Merges a phase's lane. A conflict stays in the files, between markers, for a worker to resolve.
pub fn merge_lane(goal_store: &GoalStore, phase: u32) -> Result<()> {
    guard::record_drift(goal_store)?;
    let workspace = &goal_store.workspace;
    let lane = goal_store.state(|state| state.phase_state(phase)?.lane).context("the phase has no lane")?;
    let now = goal_store.current_tree();
    let merged = workspace.store.merge(lane.base, now, lane.tree, ConflictWinner::Neither)?;
    let conflicts = merged.conflicts.iter().map(|path| workspace.project.display_path(path)).collect();
    // The files come first: after a crash, merging again finds the part that is done equal on both sides.
    workspace.tree.restore(now, merged.tree)?;
    goal_store.record(Event::PhaseMerged { phase, edit: guard::edit_between(goal_store, now, merged.tree)?, conflicts })
}

/// However a session ends, the lanes' finished work must end up in the work tree.
pub fn merge_all_lanes(goal_store: &GoalStore) -> Result<()> {
    let phases: Vec<u32> = goal_store.state(|state| {
        let in_lanes = state.phase_states.iter().filter(|phase_state| phase_state.lane.is_some());
        in_lanes.map(|phase_state| phase_state.phase.number).collect()
    });
    for phase in phases {
        merge_lane(goal_store, phase)?;
    }
    Ok(())
}

/// Merges the change of a work list's batch. Returns `None`, and changes nothing, if another batch has changed the
/// same lines.
pub fn merge_batch(goal_store: &GoalStore, in_copy: &Edit) -> Result<Option<Edit>> {
    guard::record_drift(goal_store)?;
    let now = goal_store.current_tree();
    let merged = goal_store.workspace.store.merge(in_copy.before, now, in_copy.after, ConflictWinner::Neither)?;
    if !merged.conflicts.is_empty() {
        return Ok(None);
    }
    goal_store.workspace.tree.restore(now, merged.tree)?;
    Ok(Some(Edit { reverted: in_copy.reverted.clone(), ..guard::edit_between(goal_store, now, merged.tree)? }))
}

/// The files that still show a conflict.
pub fn unresolved_conflicts(goal_store: &GoalStore) -> Result<Vec<String>> {
    if !goal_store.state(|state| state.had_conflict) {
        return Ok(Vec::new());
    }
    let paths =
        goal_store.workspace.store.unresolved_conflicts(goal_store.baseline_tree(), goal_store.current_tree())?;
    Ok(paths.iter().map(|path| goal_store.goal.project.display_path(path)).collect())
}
