//! Decides which of a goal's snapshots are kept, and deletes the rest.

use anyhow::Result;

use super::edits;
use super::goal_store::GoalStore;
use crate::journal::{Edit, Record};
use crate::proof::FilteredCopy;
use crate::workspace::ObjectId;

/// Snapshots of this many of a goal's latest changes can be restored, besides the baseline and the best.
const CHANGES_KEPT: usize = 200;
/// Fewer changes are kept if the files that they replaced add up to more than this. The last one always is.
const REPLACED_BYTES_KEPT: u64 = 200 << 20;
/// A new store is not pruned for its number of objects until the run has had this many iterations.
const ITERATIONS_BEFORE_PRUNING: u32 = 50;

/// Tells the store which snapshots this goal needs, so that no goal's pruning deletes them.
pub fn keep_latest(goal_store: &GoalStore) -> Result<()> {
    keep(goal_store, CHANGES_KEPT)
}

/// Deletes old snapshots once enough have gathered to be worth the time. No turn may be running.
pub fn prune(goal_store: &GoalStore, filtered_copy: &FilteredCopy) -> Result<()> {
    let store = &goal_store.workspace.store;
    // A large tree's first snapshot is many objects too, and none of them is old.
    let has_history = goal_store.state(|state| state.iteration > ITERATIONS_BEFORE_PRUNING) || store.has_owners();
    if (has_history && store.is_cluttered()) || store.has_grown() {
        keep(goal_store, changes_that_fit(goal_store))?;
        goal_store.workspace.tree.clear_cache();
        goal_store.control_files.clear_cache();
        filtered_copy.forget();
        store.prune();
    }
    Ok(())
}

/// How many of the latest changes fit in [`REPLACED_BYTES_KEPT`]. This reads each change, so only pruning asks.
fn changes_that_fit(goal_store: &GoalStore) -> usize {
    let store = &goal_store.workspace.store;
    let journal = goal_store.journal();
    let mut bytes = 0u64;
    let mut changes = 0;
    for edit in latest_changes(&journal.records).take(CHANGES_KEPT) {
        bytes = bytes.saturating_add(store.replaced_bytes(edit.before, edit.after).unwrap_or(0));
        if bytes > REPLACED_BYTES_KEPT {
            break;
        }
        changes += 1;
    }
    changes.max(1)
}

/// Keeps every tree that the state refers to, and those of the latest `changes` of the run and of the user.
fn keep(goal_store: &GoalStore, changes: usize) -> Result<()> {
    // This takes the control files' lock, so it must come before the journal's.
    let control_files = goal_store.control_files.snapshot();
    let journal = goal_store.journal();
    let state = &journal.state;
    let best_iteration = state.proofs.best_iteration.map(|best| best.iteration);
    let best_work = journal.records.iter().filter_map(Record::work).find(|work| Some(work.iteration) == best_iteration);

    let mut trees: Vec<ObjectId> = vec![state.baseline.tree, state.tree, state.control_files, control_files];
    trees.extend(state.initial_tree);
    trees.extend(state.delivery.committed_tree);
    trees.extend(state.cycles.current.as_ref().map(|cycle| cycle.start_tree));
    trees.extend(best_work.map(|work| work.edit.after));
    trees.extend(state.copyable.ignored);
    trees.extend(state.metrics.best.map(|best| best.tree));
    trees.extend(state.metrics.scores.values().filter_map(|score| score.baseline.tree));
    trees.extend(state.metrics.set_aside.into_iter().flat_map(|aside| [aside.without_work, aside.with_work]));
    for lane in state.phase_states.iter().filter_map(|phase_state| phase_state.lane) {
        trees.extend([lane.base, lane.tree]);
    }
    for edit in latest_changes(&journal.records).take(changes) {
        trees.extend([edit.before, edit.after]);
    }
    for edit in edits::by_user(&journal.records).rev().take(changes) {
        trees.extend([edit.before, edit.after]);
    }
    let owner = goal_store.goal.project.goal_key(goal_store.id());
    goal_store.workspace.store.keep(&owner, trees.into_iter(), [state.baseline.excludes].into_iter())
}

/// The run's changes to the tree, latest first.
fn latest_changes(records: &[Record]) -> impl Iterator<Item = &Edit> {
    records.iter().rev().filter_map(edits::by_run).filter(|edit| edit.before != edit.after)
}
