//! The read-only turns before the work: intake, the master plan and the phase plans.

use anyhow::{Context, Result};

use super::conversations::Generation;
use super::plan_outcome::MAX_STEPS_IN_A_CYCLE;
use super::runner::TurnRunner;
use super::task::Task;
use crate::config::Role;
use crate::contract::{Contract, MAX_STEPS};
use crate::file_io::write_atomically;
use crate::goal::Goal;
use crate::journal::{Mode, State};
use crate::run::store::{GoalStore, views};
use crate::run::tree::{WorkDir, adopt_plan};
use crate::threads::parallel_map;

const MAX_PARALLEL_PLANNERS: usize = 8;

pub fn intake(turns: &TurnRunner) -> Result<()> {
    consult(turns, Task::Intake { max_steps: turns.goal_store.state(unplanned_iterations) })
}

pub fn plan_master(turns: &TurnRunner) -> Result<()> {
    consult(turns, Task::MasterPlan { max_steps: turns.goal_store.state(unplanned_iterations) })?;
    views::write_plan(turns.goal_store)
}

pub fn plan_phases(turns: &TurnRunner, phases: &[u32]) -> Result<()> {
    let max_steps = turns.goal_store.state(|state| match state.session {
        Some(Mode::Infinite) => MAX_STEPS_IN_A_CYCLE,
        _ => (unplanned_iterations(state) / phases.len().max(1)).clamp(1, MAX_STEPS),
    });
    // A planner that has read the project plans one phase after the other. Side by side, each would read it again.
    let generation = turns.goal_store.state(Generation::of);
    let planner = turns.agents.team.for_role(Role::PhasePlanner).first();
    let has_conversation = planner.is_some_and(|agent| turns.conversations.has(&agent.name(), generation));
    let jobs = if has_conversation { 1 } else { MAX_PARALLEL_PLANNERS.min(phases.len()) };
    let _sharing = turns.budget.share_among(jobs);
    parallel_map(phases, jobs, |&phase| consult(turns, Task::PhasePlan { phase, max_steps }))?;
    views::write_plan(turns.goal_store)
}

/// Writes intake's criteria into the contract, and loads the goal again from it.
pub fn write_criteria(goal_store: &mut GoalStore) -> Result<()> {
    let intake = goal_store.state(|state| state.intake.clone()).context("intake left no criteria")?;
    let goal = &goal_store.goal;
    let mut reloaded = None;
    goal_store.control_files.update(|| {
        let contract = Contract::read(&goal.project.dir, &goal.location.contract_path)?.with_config(&goal.config);
        let completed = contract.with_intake(&intake.contract_criteria(), intake.budget)?;
        write_atomically(&goal.project.dir.join(&goal.location.contract_path), &completed)?;
        reloaded = Some(Goal::load(&goal.project, goal.location.clone())?);
        Ok(())
    })?;
    goal_store.goal = reloaded
        .filter(|goal| !goal.resolved.awaits_intake())
        .context("cannot write intake's criteria into the contract")?;
    goal_store.workspace.proof_files = goal_store.goal.proof_files();
    goal_store.record_contract()?;
    if intake.phases.is_empty() {
        // If the user wrote a plan, the new criteria are due in its last phase.
        adopt_plan(goal_store)?;
        Ok(())
    } else {
        views::write_plan(goal_store)
    }
}

fn consult(turns: &TurnRunner, task: Task) -> Result<()> {
    turns.consult(task, WorkDir::work_tree(turns.goal_store), turns.goal_store.current_tree())
}

/// The iterations that are left once the pending steps have had theirs, and at least one.
fn unplanned_iterations(state: &State) -> usize {
    let left = state.settings.budget().max_iterations.unwrap_or(u32::MAX).saturating_sub(state.iteration) as usize;
    let pending = state.phase_states.iter().map(|phase_state| phase_state.phase.pending_steps().count()).sum();
    left.saturating_sub(pending).max(1)
}
