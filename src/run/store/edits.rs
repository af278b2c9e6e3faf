//! Finds the changes to the tree in the journal's records: those of the run, and those of the user.

use anyhow::Result;

use crate::journal::{Edit, Event, Outcome, Record};
use crate::workspace::{Favour, Id, Store};

/// A change that the user made to the work tree, as the snapshots before and after it.
#[derive(Clone, Copy)]
pub struct UserEdit {
    pub before: Id,
    pub after: Id,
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
            Outcome::Work(work) => Some(&work.edit),
            Outcome::Refused { edit, .. } => Some(edit),
            _ => None,
        },
        Event::Fixed { edit, .. }
        | Event::Drifted { edit }
        | Event::Merged { edit, .. }
        | Event::RolledBack { edit, .. }
        | Event::TakenUp { edit }
        | Event::Parked { edit, .. } => Some(edit),
        Event::CycleEnded { rollback } => rollback.as_ref(),
        Event::Restoring(restore) => Some(&restore.edit),
        _ => None,
    }
}

/// The user's changes among `records`, oldest first.
pub fn by_user(records: &[Record]) -> impl DoubleEndedIterator<Item = UserEdit> {
    records.iter().filter_map(|record| match record.event {
        Event::Adopted { before, after, .. } => Some(UserEdit { before, after }),
        _ => None,
    })
}

/// Applies the user's edits to `tree`, except those whose snapshots are gone. Where they conflict, `Favour::Ours` keeps
/// the lines of `tree`, and `Favour::Theirs` takes the user's.
pub fn with_user_edits(
    store: &Store,
    mut tree: Id,
    edits: impl IntoIterator<Item = UserEdit>,
    favour: Favour,
) -> Result<Id> {
    for edit in edits {
        if edit.is_in(store) {
            tree = store.merge(edit.before, tree, edit.after, favour)?.tree;
        }
    }
    Ok(tree)
}
