//! `approve`: accepts a run's amendments, or its plan.

use anyhow::{Result, bail, ensure};

use super::context::{CommandContext, GoalArg};
use super::error::SUCCESS;
use crate::contract::GoalLocation;
use crate::delivery::worktree;
use crate::error::{OrUserError, UserError};
use crate::goal;
use crate::ids::FindingId;
use crate::journal::{EndCause, Ending, Event, Lock, State};
use crate::report::View;
use crate::run::GoalStore;
use crate::workspace::Project;

pub fn approve(context: &CommandContext, goal_arg: &GoalArg) -> Result<u8> {
    let location = context.find_goal(goal_arg)?;
    if let Some(batch_home) = worktree::project_if_last_run_in_batch(&context.project, &location) {
        approve_in_batch(context, &batch_home, &location)?;
        return Ok(SUCCESS);
    }
    context.with_locked_goal(goal_arg, |_, goal_store| {
        let exit_code = approve_locked(context, goal_store)?;
        context.show_locked_status(goal_store);
        Ok(exit_code)
    })
}

fn approve_locked(context: &CommandContext, goal_store: &GoalStore) -> Result<u8> {
    let ended_by = |cause| goal_store.state(|state| state.ended_by(cause));
    if ended_by(EndCause::Verified) {
        goal_store.progress.say("There is nothing to approve.");
        return Ok(SUCCESS);
    }
    if let Some(ids) = goal_store.state(findings_to_approve) {
        crate::run::commands::approve_findings(goal_store, ids)?;
        return Ok(goal_store.state(|state| state.ending.as_ref().map_or(SUCCESS, Ending::exit_code)));
    }

    let location = &goal_store.goal.location;
    let id = &location.id;
    if ended_by(EndCause::Review) {
        let next_command = goal_store.view(&goal_store.journal()).for_invocation(&context.invocation).next_command();
        bail!(UserError::new(format!("goal {id} has changed since its amendments were approved"), next_command));
    }
    let has_plan = ended_by(EndCause::Approval) || goal_store.state(|state| !state.phase_states.is_empty());
    ensure!(
        has_plan,
        UserError::new(
            format!("goal {id} has no plan to approve yet"),
            format!("visidog plan {}", context.invocation.goal_argument(location))
        )
    );
    crate::run::commands::approve_plan(goal_store)?;
    Ok(SUCCESS)
}

/// Only records the approval. The goal's work is on its branch, so it is the next batch that completes it.
fn approve_in_batch(context: &CommandContext, batch_home: &Project, location: &GoalLocation) -> Result<()> {
    let lock = Lock::take(&batch_home.state)?;
    let mut journal = goal::read_journal(batch_home, location)?;
    journal.secrets = context.secrets();
    let ids = findings_to_approve(&journal.state).or_user_error(|| {
        let view = View::new(batch_home, location, &journal).for_invocation(&context.invocation);
        UserError::new(format!("goal {} has no amendments to approve", location.id), view.next_command())
    })?;
    journal.append(Event::AmendmentsApproved { ids })?;
    lock.clear_holder();
    context.format.show_status(&View::new(batch_home, location, &journal).for_invocation(&context.invocation));
    Ok(())
}

/// `None` if nothing waits for approval, or if there is also a failure, which no approval can clear.
fn findings_to_approve(state: &State) -> Option<Vec<FindingId>> {
    let open = state.open_findings().filter(|open| open.digest().is_some())?;
    Some(open.ids().into_iter().collect())
}
