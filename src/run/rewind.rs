//! `undo` and `rewind`: the tree, the plan's ticks and the status go back together. What was spent stays spent.

use anyhow::{Context, Result, ensure};

use super::store::{GoalStore, edits, snapshots, views};
use super::tree::adopt::{self, RunChanges};
use super::tree::{adopt_plan, guard};
use crate::error::{OrUserError, UserError};
use crate::journal::{EndCause, Ending, Event, ItemState, Record, Restore, State};
use crate::workspace::ConflictWinner;

/// The point in a run to go back to.
#[derive(Clone, Copy)]
pub enum RewindTarget {
    BeforeLastChange,
    /// Iteration 0 means before the run.
    AfterIteration(u32),
}

/// Where a target lies in the journal.
struct JournalPosition {
    /// How many records lead up to it.
    records: usize,
    /// For messages, such as "after iteration 3".
    label: String,
}

pub fn rewind_to(goal_store: &GoalStore, target: RewindTarget) -> Result<()> {
    let id = goal_store.id();
    ensure!(
        goal_store.state(|state| state.initial_tree.is_some()),
        UserError::new(format!("goal {id} has not run, so there is nothing to undo"), format!("visidog run {id}"))
    );
    // The user's later edits are journalled first, so that they are kept, or can be got back.
    adopt_plan(goal_store)?;
    adopt::adopt_tree(goal_store, RunChanges::Unaccepted)?;
    let restore = plan_restore(goal_store, target)?;
    goal_store.record(Event::Restoring(Box::new(restore)))?;
    finish_restore(goal_store)
}

fn plan_restore(goal_store: &GoalStore, target: RewindTarget) -> Result<Restore> {
    let store = &goal_store.workspace.store;
    let journal = goal_store.journal();
    let records = journal.records.as_slice();
    let position = locate(records, target)
        .or_user_error(|| UserError::new("cannot go back", format!("visidog log {}", goal_store.id())))?;
    let (earlier, later) = records.split_at(position.records);
    // A turn that began later in another lane may have ended sooner.
    let is_later_turn =
        |record: &Record| matches!(target, RewindTarget::AfterIteration(number) if iteration_of(record) > Some(number));
    let past = State::from_records(earlier.iter().filter(|record| !is_later_turn(record)));

    let is_to_origin = matches!(target, RewindTarget::AfterIteration(0));
    let mut tree = if is_to_origin { journal.state.initial_tree.unwrap_or(past.tree) } else { past.tree };
    let is_from_other_clone =
        !is_to_origin && later.iter().any(|record| matches!(record.event, Event::MovedToClone { .. }));
    ensure!(
        store.has(tree) && !is_from_other_clone,
        UserError::new(
            format!("the snapshot {} was pruned, or made on another machine", position.label),
            "visidog rewind 0, or a later iteration"
        )
    );
    for lane in past.phase_states.iter().filter_map(|phase_state| phase_state.lane) {
        tree = store.merge(lane.base, tree, lane.tree, ConflictWinner::Theirs)?.tree;
    }
    let user_edits = edits::by_user(if is_to_origin { records } else { later });
    let tree = edits::with_user_edits(store, tree, user_edits, ConflictWinner::Ours)?;

    // COMPLETE is about one tree, and the user's later edits make it another.
    let still_holds =
        |ending: &Ending| !is_to_origin && (ending.cause != EndCause::Verified || tree == past.tree_at_ending);
    Ok(Restore {
        label: position.label,
        edit: guard::edit_between(goal_store, journal.state.tree, tree)?,
        ending: past.ending.clone().filter(still_holds),
        phases: past.phases(),
        items_done: past.work_list.with_state(ItemState::Done).map(|item| item.name.clone()).collect(),
        replies: Some(past.requests.replies()),
        green: past.proofs.must_stay_green.into_iter().collect(),
    })
}

/// Carries out the restore that the journal has announced. It writes only the paths of that restore, so it is safe
/// to repeat.
pub(super) fn finish_restore(goal_store: &GoalStore) -> Result<()> {
    let Some(edit) = goal_store.state(|state| Some(state.restoring.as_ref()?.edit.clone())) else { return Ok(()) };
    let store = &goal_store.workspace.store;
    let work_tree = &goal_store.workspace.tree;
    snapshots::keep_latest(goal_store)?;
    let entries: Vec<_> =
        store.diff(edit.before, edit.after)?.into_iter().map(|change| (change.path, change.after)).collect();
    let now = work_tree.snapshot()?;
    work_tree.restore(now, store.edit(now, &entries)?)?;
    views::write_plan(goal_store)?;
    goal_store.record(Event::Restored)?;
    work_tree.save_cache();
    views::write_views(goal_store)
}

fn locate(records: &[Record], target: RewindTarget) -> Result<JournalPosition> {
    match target {
        RewindTarget::BeforeLastChange => before_last_change(records),
        RewindTarget::AfterIteration(0) => {
            Ok(JournalPosition { records: next_change(records, 0), label: "before the run".into() })
        }
        RewindTarget::AfterIteration(number) => after_iteration(records, number),
    }
}

fn before_last_change(records: &[Record]) -> Result<JournalPosition> {
    let changes_tree = |record: &Record| edits::by_run(record).is_some_and(|edit| edit.before != edit.after);
    let index = records
        .iter()
        .rposition(|record| is_undoable(record) && changes_tree(record))
        .context("the run has changed nothing")?;
    let record = &records[index];
    let label = match (&record.event, iteration_of(record)) {
        (_, Some(iteration)) => format!("before iteration {iteration}"),
        (Event::Restoring(_), _) => "before the last undo".into(),
        (Event::RolledBack { .. }, _) => "before the last rollback".into(),
        (Event::FixerRan { .. }, _) => "before the last fixer".into(),
        _ => "before the last change".into(),
    };
    Ok(JournalPosition { records: index, label })
}

fn after_iteration(records: &[Record], number: u32) -> Result<JournalPosition> {
    let iterations: Vec<u32> = records.iter().filter_map(iteration_of).collect();
    ensure!(
        iterations.contains(&number),
        "there is no iteration {number}; the last is {}",
        iterations.iter().max().unwrap_or(&0)
    );
    let is_within = |record: &Record| iteration_of(record).is_some_and(|iteration| iteration <= number);
    let end = records.iter().rposition(is_within).map_or(0, |index| index + 1);
    // The records up to the next change are about the same tree, unless a later iteration had ended already.
    let was_overtaken = records[..end].iter().any(|record| iteration_of(record) > Some(number));
    Ok(JournalPosition {
        records: if was_overtaken { end } else { next_change(records, end) },
        label: format!("after iteration {number}"),
    })
}

/// The index of the first change at or after `from`, or else the number of records.
fn next_change(records: &[Record], from: usize) -> usize {
    records.iter().skip(from).position(is_undoable).map_or(records.len(), |offset| from + offset)
}

/// A merge is no change of its own: it belongs to the turns that it brings into the work tree.
fn is_undoable(record: &Record) -> bool {
    edits::by_run(record).is_some() && !matches!(record.event, Event::PhaseMerged { .. })
}

fn iteration_of(record: &Record) -> Option<u32> {
    record.work().map(|work| work.iteration)
}
