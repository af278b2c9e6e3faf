//! `undo` and `rewind`: the tree, the plan's ticks and the status go back together. What was spent stays spent.

use anyhow::{Context, Result, ensure};

use super::{GoalStore, adopt, guard, snapshots, views};
use crate::error::{OrUserError, UserError};
use crate::journal::{Cause, Edit, Ending, Event, ItemState, Outcome, Record, Restore, State};
use crate::workspace::{Favour, Id, Store};

#[derive(Clone, Copy)]
pub enum Target {
    BeforeLastChange,
    /// 0 is before the run.
    AfterIteration(u32),
}

pub fn go_back(goal_store: &GoalStore, target: Target) -> Result<()> {
    let id = &goal_store.goal.place.id;
    ensure!(
        goal_store.state(|state| state.origin.is_some()),
        UserError::new(format!("goal {id} has not run, so there is nothing to undo"), format!("visidog run {id}"))
    );
    // A person's later edits are journalled first, so that they are kept, or can be got back.
    adopt::adopt_plan(goal_store)?;
    adopt::adopt_tree(goal_store, false)?;
    let restore = plan_restore(goal_store, target)?;
    goal_store.record(Event::Restoring(Box::new(restore)))?;
    finish_restore(goal_store)
}

fn plan_restore(goal_store: &GoalStore, target: Target) -> Result<Restore> {
    let store = &goal_store.workspace.store;
    let journal = goal_store.journal();
    let records = journal.records.as_slice();
    let (end, label) = find(records, target)
        .or_user_error(|| UserError::new("cannot go back", format!("visidog log {}", goal_store.goal.place.id)))?;
    let (earlier, later) = records.split_at(end);
    // A turn that began later in another lane may have ended sooner.
    let is_later =
        |record: &Record| matches!(target, Target::AfterIteration(number) if iteration_of(record) > Some(number));
    let then = State::from_records(earlier.iter().filter(|record| !is_later(record)));

    let from_origin = matches!(target, Target::AfterIteration(0));
    let mut tree = if from_origin { journal.state.origin.unwrap_or(then.tree) } else { then.tree };
    let moved = !from_origin && later.iter().any(|record| matches!(record.event, Event::Moved { .. }));
    ensure!(
        store.has(tree) && !moved,
        UserError::new(
            format!("the snapshot {label} was pruned, or made on another machine"),
            "visidog rewind 0, or a later iteration"
        )
    );
    for lane in then.phase_states.iter().filter_map(|phase_state| phase_state.lane) {
        tree = store.merge(lane.base, tree, lane.tree, Favour::Theirs)?.tree;
    }
    let tree = with_persons_edits(store, tree, if from_origin { records } else { later })?;
    // COMPLETE is about one tree, and a person's later edits make it another.
    let still_holds = |ending: &Ending| !from_origin && (ending.cause != Cause::Verified || tree == then.ended_on);
    let ending = then.ending.clone().filter(still_holds);
    Ok(Restore {
        label,
        edit: guard::edit(goal_store, journal.state.tree, tree)?,
        phases: then.phases(),
        items_done: then.list.with_state(ItemState::Done).map(|item| item.name.clone()).collect(),
        green: then.proofs.green.into_iter().collect(),
        ending,
    })
}

/// Safe to repeat: it moves only the paths that the restore is about.
pub(super) fn finish_restore(goal_store: &GoalStore) -> Result<()> {
    let Some(edit) = goal_store.state(|state| Some(state.restoring.as_ref()?.edit.clone())) else { return Ok(()) };
    let store = &goal_store.workspace.store;
    let tree = &goal_store.workspace.tree;
    snapshots::keep_snapshots(goal_store)?;
    let moves: Vec<_> =
        store.diff(edit.before, edit.after)?.into_iter().map(|change| (change.path, change.after)).collect();
    let now = tree.snapshot()?;
    tree.restore(now, store.edit(now, &moves)?)?;
    views::write_plan(goal_store)?;
    goal_store.record(Event::Restored)?;
    tree.remember();
    views::write_views(goal_store)
}

/// `tree` with what people changed between the sessions of `records`.
pub(super) fn with_persons_edits(store: &Store, mut tree: Id, records: &[Record]) -> Result<Id> {
    for record in records {
        if let Event::Adopted { before, after, .. } = record.event
            && store.has(before)
            && store.has(after)
        {
            tree = store.merge(before, tree, after, Favour::Ours)?.tree;
        }
    }
    Ok(tree)
}

/// How many of the records lead up to the target, and the target in words.
fn find(records: &[Record], target: Target) -> Result<(usize, String)> {
    let is_change = |record: &Record| edit_in(record).is_some() && !matches!(record.event, Event::Merged { .. });
    let next_change =
        |from: usize| records.iter().skip(from).position(is_change).map_or(records.len(), |offset| from + offset);
    match target {
        Target::BeforeLastChange => {
            let found = records.iter().enumerate().rfind(|(_, record)| {
                is_change(record) && edit_in(record).is_some_and(|edit| edit.before != edit.after)
            });
            let (index, record) = found.context("the run has changed nothing")?;
            Ok((
                index,
                match (&record.event, iteration_of(record)) {
                    (_, Some(iteration)) => format!("before iteration {iteration}"),
                    (Event::Restoring(_), _) => "before the last undo".into(),
                    (Event::RolledBack { .. }, _) => "before the last rollback".into(),
                    (Event::Fixed { .. }, _) => "before the last fixer".into(),
                    _ => "before the last change".into(),
                },
            ))
        }
        Target::AfterIteration(0) => Ok((next_change(0), "before the run".into())),
        Target::AfterIteration(number) => {
            let iterations = || records.iter().filter_map(iteration_of);
            ensure!(
                iterations().any(|iteration| iteration == number),
                "there is no iteration {number}; the last is {}",
                iterations().max().unwrap_or(0)
            );
            let is_within = |record: &Record| iteration_of(record).is_some_and(|iteration| iteration <= number);
            let end = records.iter().rposition(is_within).map_or(0, |index| index + 1);
            let was_overtaken = records.iter().take(end).any(|record| iteration_of(record) > Some(number));
            Ok((if was_overtaken { end } else { next_change(end) }, format!("after iteration {number}")))
        }
    }
}

/// The change that the run made to the tree in this record.
pub(super) fn edit_in(record: &Record) -> Option<&Edit> {
    match &record.event {
        Event::TurnEnded(turn) => match &turn.outcome {
            Outcome::Work(work) => Some(&work.edit),
            Outcome::Refused { edit, .. } => Some(edit),
            _ => None,
        },
        Event::Fixed { edit, .. } | Event::Drifted { edit } | Event::Merged { edit, .. } => Some(edit),
        Event::RolledBack { edit, .. } | Event::TakenUp { edit } | Event::Parked { edit, .. } => Some(edit),
        Event::CycleEnded { rollback } => rollback.as_ref(),
        Event::Restoring(restore) => Some(&restore.edit),
        _ => None,
    }
}

fn iteration_of(record: &Record) -> Option<u32> {
    record.work().map(|work| work.iteration)
}
