//! `stop`: ends a running goal or batch, or pauses a goal that is not running.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::context::{CommandContext, GoalArg};
use super::views;
use crate::delivery::worktree;
use crate::error::{OrUserError, UserError};
use crate::goal;
use crate::journal::{EndCause, Lock, LockHolder};
use crate::process::StopSignal;
use crate::report::Invocation;
use crate::workspace::Project;

/// These endings already keep a scheduled run from working, and say more than "stopped" would.
const ENDINGS_TO_KEEP: [EndCause; 5] =
    [EndCause::Verified, EndCause::Budget, EndCause::NeedsHuman, EndCause::Review, EndCause::Approval];

pub fn stop(context: &CommandContext, goal_arg: &GoalArg) -> Result<()> {
    let project = &context.project;
    if goal_arg.goal.is_none() {
        let batch_state = worktree::batch_state_dir(project);
        if let Some(batch) = lock_holder(&batch_state) {
            stop_and_wait(&batch, &batch_state)?;
            views::list(context);
            return Ok(());
        }
    } else if let Ok(location) = context.find_goal(goal_arg) {
        let state_in_batch = worktree::project_in_batch(project, &location.id).state;
        if let Some(runner) = lock_holder(&state_in_batch) {
            stop_and_wait(&runner, &state_in_batch)?;
            return views::status(context, goal_arg);
        }
    }
    match lock_holder(&project.state) {
        Some(runner) => stop_runner(context, goal_arg, &runner),
        None => pause(context, goal_arg),
    }
}

fn stop_runner(context: &CommandContext, goal_arg: &GoalArg, runner: &LockHolder) -> Result<()> {
    let project = &context.project;
    if let Some(name) = &goal_arg.goal {
        ensure_runner_has_goal(project, name, runner)?;
    }
    // The runner may have ended while its goal was looked up.
    if let Some(runner) = lock_holder(&project.state) {
        stop_and_wait(&runner, &project.state)?;
    }
    if runner.goal.is_empty() {
        return views::status(context, goal_arg);
    }
    let runners_context = context.for_project(Project::find(&runner.project)?);
    runners_context.show_status(&goal::location_of(&runners_context.project, &runner.goal))
}

fn ensure_runner_has_goal(project: &Project, name: &str, runner: &LockHolder) -> Result<()> {
    // The projects of one repository share the lock, and may have goals of the same name.
    if runner.project != project.dir {
        let elsewhere = Invocation { directory: Some(runner.project.clone()), ..Invocation::default() };
        bail!(UserError::new(
            format!(
                "goal {name} of {} is not running, but a goal of {} is",
                project.dir.display(),
                runner.project.display()
            ),
            elsewhere.with_directory("visidog stop")
        ));
    }
    // A runner that has only just started has not found its goal yet.
    if runner.goal.is_empty() {
        return Ok(());
    }
    let id = goal::find(project, Some(name))?.id;
    ensure!(
        id == runner.goal,
        UserError::new(
            format!("goal {id} is not running, but {} is", runner.goal),
            format!("visidog stop {}", runner.goal)
        )
    );
    Ok(())
}

/// Marks the goal as stopped, so that a scheduled `run` leaves it alone.
fn pause(context: &CommandContext, goal_arg: &GoalArg) -> Result<()> {
    context.with_locked_goal(goal_arg, |_, goal_store| {
        let keeps_ending = goal_store.state(|state| ENDINGS_TO_KEEP.into_iter().any(|cause| state.ended_by(cause)));
        if !keeps_ending {
            crate::run::commands::pause(goal_store)?;
        }
        context.show_locked_status(goal_store);
        Ok(())
    })
}

/// The living process that holds the lock in `state_dir`.
fn lock_holder(state_dir: &Path) -> Option<LockHolder> {
    let holder = Lock::read_holder(state_dir)?;
    Lock::is_held(state_dir).then_some(holder)
}

fn stop_and_wait(holder: &LockHolder, state_dir: &Path) -> Result<()> {
    StopSignal::request(holder.pid).or_user_error(|| {
        UserError::new(format!("cannot signal the runner, pid {}", holder.pid), "run `visidog stop` as the same user")
    })?;
    Lock::wait_until_free(state_dir);
    Ok(())
}
