//! `approve` and `stop`, which change a goal's status while no session is running.

use anyhow::Result;

use super::end_session::stopped_by_user;
use super::next;
use super::store::{GoalStore, views};
use super::tree::adopt_plan;
use crate::ids::FindingId;
use crate::journal::{EndCause, Ending, Event};

/// Approves what the finish line is waiting for, which makes the goal COMPLETE. If the tree or the goal has changed
/// since, the approval stands for the content that was shown, and the next run finds out whether that is all.
pub fn approve_findings(goal_store: &GoalStore, ids: Vec<FindingId>) -> Result<()> {
    let tree = goal_store.workspace.tree.snapshot_baseline()?.tree;
    let mut resolved = goal_store.goal.resolved.clone();
    resolved.skip_intake();
    let is_unchanged =
        goal_store.state(|state| state.ended_by(EndCause::Review) && state.tree == tree && state.goal == resolved);

    goal_store.record(Event::AmendmentsApproved { ids })?;
    if is_unchanged {
        replace_ending(goal_store, goal_store.state(next::verified_ending))?;
    } else {
        goal_store.progress.say("The tree or the goal has changed since, so the next run must prove it again.");
    }
    views::write_views(goal_store)
}

pub fn approve_plan(goal_store: &GoalStore) -> Result<()> {
    adopt_plan(goal_store)?;
    goal_store.record(Event::PlanApproved)?;
    views::write_views(goal_store)
}

/// Marks the goal as stopped, so that the next scheduled `run` leaves it alone.
pub fn pause(goal_store: &GoalStore) -> Result<()> {
    adopt_plan(goal_store)?;
    if goal_store.state(|state| state.goal.proofs.is_empty()) {
        goal_store.record_contract()?;
    }
    replace_ending(goal_store, stopped_by_user())?;
    views::write_views(goal_store)
}

fn replace_ending(goal_store: &GoalStore, ending: Ending) -> Result<()> {
    goal_store.record_from(|state| Event::SessionEnded { ending, session_end: state.session_end.clone() })
}
