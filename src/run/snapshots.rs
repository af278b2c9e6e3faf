//! Which of a goal's snapshots are kept, and deleting the rest.

use anyhow::Result;

use super::GoalStore;
use crate::journal::{Event, Record};
use crate::proof::BareCopy;
use crate::workspace::Id;

/// Snapshots of this many of a goal's latest changes can be restored, besides the baseline and the best.
const CHANGES_KEPT: usize = 200;
/// Fewer are kept if the files that they replaced add up to more than this. The last one always is.
const REPLACED_BYTES_KEPT: u64 = 200 << 20;

pub(super) fn keep_snapshots(goal_store: &GoalStore) -> Result<()> {
    keep_latest(goal_store, CHANGES_KEPT)
}

/// How many of the latest changes fit the bound in bytes. It reads each, so it is asked only before pruning.
fn changes_that_fit(goal_store: &GoalStore) -> usize {
    let mut bytes = 0u64;
    let fits = |[before, after]: &[Id; 2]| {
        bytes = bytes.saturating_add(goal_store.workspace.store.replaced_bytes(*before, *after).unwrap_or(0));
        bytes <= REPLACED_BYTES_KEPT
    };
    runs_changes(&goal_store.journal().records).take(CHANGES_KEPT).take_while(fits).count().max(1)
}

fn keep_latest(goal_store: &GoalStore, changes: usize) -> Result<()> {
    // The seal's lock is always taken before the journal's.
    let sealed = goal_store.seal.snapshot();
    let journal = goal_store.journal();
    let state = &journal.state;
    let mut work = journal.records.iter().filter_map(Record::work);
    let best = work.find(|work| state.proofs.best.is_some_and(|(best, _)| best == work.iteration));
    let adopted = journal.records.iter().rev().filter_map(|record| match record.event {
        Event::Adopted { before, after, .. } => Some([before, after]),
        _ => None,
    });
    let lanes =
        state.phase_states.iter().filter_map(|phase_state| phase_state.lane).flat_map(|lane| [lane.base, lane.tree]);
    let cycle = state.infinite.cycle.as_ref().map(|(_, began_with)| *began_with);
    let fixed = [
        state.origin,
        Some(state.baseline.tree),
        Some(state.tree),
        Some(state.sealed),
        Some(sealed),
        state.delivery.committed,
        cycle,
        best.map(|work| work.edit.after),
        state.lendable.ignored,
        state.metrics.best.map(|best| best.tree),
    ];
    let latest = runs_changes(&journal.records).take(changes).chain(adopted.take(changes)).flatten();
    let baselines = state.metrics.scores.values().filter_map(|score| score.baseline.tree);
    let trees = fixed
        .into_iter()
        .flatten()
        .chain(baselines)
        .chain(state.metrics.set_aside.into_iter().flatten())
        .chain(lanes)
        .chain(latest);
    goal_store.workspace.store.keep(
        &goal_store.goal.project.goal_key(&goal_store.goal.place.id),
        trees,
        [state.baseline.excludes].into_iter(),
    )
}

/// Deletes old snapshots once enough have gathered to be worth the time. No turn may be running.
pub(super) fn prune(goal_store: &GoalStore, bare_copy: &BareCopy) -> Result<()> {
    // A large tree's first snapshot is many objects too, and none of them is old.
    let has_history = goal_store.state(|state| state.iteration > 50) || goal_store.workspace.store.has_keepers();
    if has_history && goal_store.workspace.store.is_cluttered() || goal_store.workspace.store.has_grown() {
        keep_latest(goal_store, changes_that_fit(goal_store))?;
        goal_store.workspace.tree.forget();
        goal_store.seal.forget();
        bare_copy.forget();
        goal_store.workspace.store.prune();
    }
    Ok(())
}

/// The trees before and after each change, latest first.
fn runs_changes(records: &[Record]) -> impl Iterator<Item = [Id; 2]> {
    let edits = records.iter().rev().filter_map(super::rewind::edit_in);
    edits.filter(|edit| edit.before != edit.after).map(|edit| [edit.before, edit.after])
}
