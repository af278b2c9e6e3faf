//! Rolls the work tree back to the one with the best metric, and brings back the work that this set aside.

use anyhow::Result;

use super::guard;
use crate::journal::{EndCause, Ending, Event, Mode, RollbackReason, State};
use crate::run::store::GoalStore;
use crate::workspace::{ConflictWinner, ObjectId};

pub fn roll_back(goal_store: &GoalStore, best: ObjectId, reason: RollbackReason) -> Result<()> {
    let edit = guard::restore(goal_store, best)?;
    goal_store.record(Event::RolledBack { edit, reason })
}

/// Applies the change from `without` to `with` again. It is dropped if the user has since changed the same lines, or
/// if its snapshots are on another machine.
pub fn restore_set_aside(goal_store: &GoalStore, without: ObjectId, with: ObjectId) -> Result<()> {
    guard::record_drift(goal_store)?;
    let store = &goal_store.workspace.store;
    let mut tree = goal_store.current_tree();
    if store.has(without) && store.has(with) {
        let merged = store.merge(without, tree, with, ConflictWinner::Neither)?;
        if merged.conflicts.is_empty() {
            tree = merged.tree;
        }
    }
    let edit = guard::restore(goal_store, tree)?;
    goal_store.record(Event::SetAsideWorkRestored { edit })
}

/// When a session ends unfinished, the user must find the best tree, and that is what is delivered.
pub fn leave_best_tree(goal_store: &GoalStore, ending: &Ending) -> Result<()> {
    let reason = match ending.cause {
        EndCause::Verified | EndCause::Review => return Ok(()),
        EndCause::Budget => RollbackReason::OutOfBudget,
        _ => RollbackReason::SetAside,
    };
    match goal_store.state(better_tree) {
        Some(best) if goal_store.workspace.store.has(best) => roll_back(goal_store, best, reason),
        _ => Ok(()),
    }
}

/// The best tree, if the work tree holds an attempt that has not beaten it.
fn better_tree(state: &State) -> Option<ObjectId> {
    let best = state.metrics.best?.tree;
    let is_working = matches!(state.session, Some(Mode::Run | Mode::Infinite));
    let has_open_attempt = !state.metrics.open_attempts().is_empty();
    (is_working && has_open_attempt && best != state.tree).then_some(best)
}
