//! Finds the changes to the tree in the journal's records: those of the run, and those of the user.

use anyhow::Result;

use crate::journal::{Edit, Event, Record, TurnOutcome};
use crate::workspace::{ConflictWinner, ObjectId, Store};

/// A change that the user made to the work tree, as the snapshots before and after it.
#[derive(Clone, Copy)]
pub struct UserEdit {
    pub before: ObjectId,
    pub after: ObjectId,
}

impl UserEdit {
    /// False if a snapshot was pruned, or made on another machine.
    pub fn is_in(self, store: &Store) -> bool {
        store.has(self.before) && store.has(self.after)
    }
}

/// The change that the run made to the tree in this record.
pub fn by_run(record: &Record) -> Option<&Edit> {
    match &record.event {
        Event::TurnEnded(turn) => match &turn.outcome {
            TurnOutcome::Work(work) => Some(&work.edit),
            TurnOutcome::CutShort { edit, .. } => Some(edit),
            _ => None,
        },
        Event::FixerRan { edit, .. }
        | Event::ChangedOutsideTurn { edit }
        | Event::PhaseMerged { edit, .. }
        | Event::RolledBack { edit, .. }
        | Event::SetAsideWorkRestored { edit }
        | Event::ItemsParked { edit, .. } => Some(edit),
        Event::CycleEnded { rollback } => rollback.as_ref(),
        Event::Restoring(restore) => Some(&restore.edit),
        _ => None,
    }
}

/// The user's changes among `records`, oldest first.
pub fn by_user(records: &[Record]) -> impl DoubleEndedIterator<Item = UserEdit> {
    records.iter().filter_map(|record| match record.event {
        Event::UserEditsAdopted { before, after, .. } => Some(UserEdit { before, after }),
        _ => None,
    })
}

/// Applies the user's edits to `tree`, except those whose snapshots are gone. Where they conflict,
/// `ConflictWinner::Ours` keeps the lines of `tree`, and `ConflictWinner::Theirs` takes the user's.
pub fn with_user_edits(
    store: &Store,
    mut tree: ObjectId,
    edits: impl IntoIterator<Item = UserEdit>,
    favour: ConflictWinner,
) -> Result<ObjectId> {
    for edit in edits {
        if edit.is_in(store) {
            tree = store.merge(edit.before, tree, edit.after, favour)?.tree;
        }
    }
    Ok(tree)
}
