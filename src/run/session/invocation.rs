//! Takes one invocation from checking its arguments to journalling its ending.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::running::Session;
use super::{admit, driver, end, rounds};
use crate::agent::Team;
use crate::config::Globs;
use crate::contract;
use crate::error::UserError;
use crate::goal::Goal;
use crate::journal::Ending;
use crate::logs::Logs;
use crate::process::{Host, StopReason, StopSignal, deadline};
use crate::run::budget::{BudgetTracker, check_cost_budget};
use crate::run::host::{assemble_team, holdout_proofs, host_in, roster_path};
use crate::run::lock::WorkTreeLock;
use crate::run::options::{RunOptions, RunPurpose};
use crate::run::store::GoalStore;

/// How often the lock file is given the time and tokens that a crash would otherwise lose.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Runs a session of the goal, unless its last ending stands. On success, the goal's journal holds the ending.
pub fn run(tree_lock: &WorkTreeLock, goal: Goal, options: &RunOptions, stop: &StopSignal) -> Result<GoalStore> {
    let deadline = options.deadline.and_then(deadline::set);
    let team = assemble_team(&goal.config, options)?;
    check_input(&goal, &team, options)?;
    let has_no_intake = team.is_agentless() || team.why_incomplete().is_some() || options.is_infinite();
    if has_no_intake {
        for warning in goal.validate_without_intake()? {
            tree_lock.progress.say(&warning);
        }
    }

    let mut goal_store = tree_lock.open_goal(goal)?;
    if team.is_agentless() {
        goal_store.goal.resolved.skip_intake();
    }
    let holdout_file = holdout_file(&goal_store, options)?;
    let holdout = match &holdout_file {
        Some(file) => holdout_proofs(&goal_store.goal.project, file)?,
        None => Vec::new(),
    };
    let earlier_flags = goal_store.state(|state| state.settings.flag_budget);
    check_cost_budget(&team, options.budget.or(earlier_flags).or(goal_store.goal.written_budget()).max_cost_usd)?;

    let mut options = options.clone();
    rounds::take_requests(&goal_store, &mut options)?;
    let Some(start) = admit::admit(&goal_store, &options)? else { return Ok(goal_store) };

    let logs = Logs::open(&goal_store.goal.project.goal_state(goal_store.id()));
    let host = session_host(&goal_store.goal, &team, &logs, holdout_file, stop)?;
    let mut session = Session::new(goal_store, team, host, logs, options, BudgetTracker::new(deadline), holdout);
    session.begin_session(start)?;
    let ending =
        drive_with_heartbeat(&mut session, tree_lock).unwrap_or_else(|error| end::ending_for(&session, &error));
    if let Err(error) = end::end_session(&session, ending) {
        if stop.reason() == Some(StopReason::Requested) {
            tree_lock.note_stop();
        }
        return Err(error);
    }
    Ok(session.goal_store)
}

fn check_input(goal: &Goal, team: &Team, options: &RunOptions) -> Result<()> {
    Globs::new(&options.may_edit).context("--may-edit")?;
    contract::read_plan(&goal.location, &goal.contract)?;
    ensure!(
        !(team.is_agentless() && options.is_infinite()),
        UserError::new("--infinite needs an agent, and it is set to none", "add --agent NAME")
    );
    Ok(())
}

/// The file of `--holdout`, or else the one that an earlier invocation was given on this machine.
fn holdout_file(goal_store: &GoalStore, options: &RunOptions) -> Result<Option<PathBuf>> {
    let earlier = goal_store.state(|state| state.settings.clone());
    let file = options.holdout.clone().or(earlier.holdout);
    ensure!(
        // A holdout runs only when a goal completes, which it never does under `--infinite`.
        file.is_some() || !earlier.has_holdout || matches!(options.purpose, RunPurpose::Infinite { .. }),
        UserError::new(
            "this run began with a holdout, which stays on each machine",
            "give it again with --holdout FILE"
        )
    );
    Ok(file)
}

fn session_host(
    goal: &Goal,
    team: &Team,
    logs: &Logs,
    holdout_file: Option<PathBuf>,
    stop: &StopSignal,
) -> Result<Host> {
    let mut host = host_in(Some(&goal.project), &goal.config, &team.key_variables(), stop);
    let roster = roster_path(&goal.project);
    std::fs::File::create(&roster)?;
    host.jobs_lock = Some(roster);
    if let Some(sandbox) = &mut host.sandbox {
        // Prompts point to the whole output of a proof.
        sandbox.allow_reading([logs.path("")]);
        sandbox.protect(holdout_file.clone());
        sandbox.hide(holdout_file);
    }
    Ok(host)
}

/// Runs the loop, while another thread keeps the lock file up to date with what has been spent.
fn drive_with_heartbeat(session: &mut Session, tree_lock: &WorkTreeLock) -> Result<Ending> {
    let project = session.goal_store.goal.project.clone();
    let id = session.goal_store.id().clone();
    let meter = session.budget.meter();
    let (alive, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(HEARTBEAT_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = tree_lock.announce(&project, &id, Some(meter.heartbeat()));
            }
        });
        let result = driver::drive(session);
        drop(alive);
        result
    })
}
