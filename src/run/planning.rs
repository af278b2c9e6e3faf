//! The read-only turns before the work: intake, the master plan and the phase plans.

use anyhow::{Context, Result};

use super::conversations::Stretch;
use super::driver::{Runner, Spot};
use super::task::Task;
use super::turn::Turns;
use super::{GoalStore, adopt, reply, views};
use crate::config::{Budget, Role};
use crate::contract::{self, MAX_PHASES, MAX_STEPS, Phase};
use crate::goal::Goal;
use crate::ids::CriterionId;
use crate::journal::{Mode, Outcome, State};
use crate::proof::CheckEntry;
use crate::text;
use crate::threads::side_by_side;

const PLANNERS_AT_ONCE: usize = 8;
const STEPS_IN_A_CYCLE: usize = 10;

impl Turns<'_> {
    pub fn intake(&self) -> Result<()> {
        self.plan(Task::Intake { room: self.goal_store.state(iterations_left) })
    }

    pub fn plan_master(&self) -> Result<()> {
        self.plan(Task::MasterPlan { room: self.goal_store.state(iterations_left) })?;
        views::write_plan(self.goal_store)
    }

    pub fn plan_phases(&self, phases: &[u32]) -> Result<()> {
        let room = self.goal_store.state(|state| match state.session {
            Some(Mode::Infinite) => STEPS_IN_A_CYCLE,
            _ => (iterations_left(state) / phases.len().max(1)).clamp(1, MAX_STEPS),
        });
        // Side by side, each would read the project again.
        let stretch = self.goal_store.state(Stretch::of);
        let planner = self.agents.team.for_role(Role::PhasePlanner).first();
        let is_talking = planner.is_some_and(|agent| self.conversations.has(&agent.name(), stretch));
        let at_once = if is_talking { 1 } else { PLANNERS_AT_ONCE.min(phases.len()) };
        let _together = self.allowance.share_among(at_once);
        side_by_side(phases, at_once, |&phase| self.plan(Task::PhasePlan { phase, room }))?;
        views::write_plan(self.goal_store)
    }

    fn plan(&self, task: Task) -> Result<()> {
        self.consult(task, Spot::work_tree(self.goal_store), self.goal_store.state(|state| state.tree))
    }
}

pub fn read_intake(goal: &Goal, state: &State, prompt: &str, reply: &str, room: usize) -> Result<Outcome, String> {
    let names = |wanted: &dyn Fn(&CheckEntry) -> bool| -> Vec<&str> {
        state.outline.checks.iter().filter(|check| wanted(check)).map(|check| check.name.as_str()).collect()
    };
    let checks = names(&|check| goal.config.checks.iter().any(|configured| configured.name == check.name));
    let with_tests = names(&|check| state.runs_tests(&check.proof));
    let contract = goal.contract.before_intake().map_err(|error| format!("{error:#}"))?;
    let rules = reply::IntakeRules {
        contract: &contract,
        checks: &checks,
        with_tests: &with_tests,
        is_gated: contract.proofs().next().is_some()
            || state.needed().iter().any(|id| state.outline.checks.iter().any(|check| check.proof == *id)),
        budget: contract.budget.or(goal.config.budget).or(Budget::DEFAULT),
    };
    let mut intake = reply::intake(prompt, reply, &rules)?;
    // A plan that is missing or of no use is the planner's to give.
    let ids: Vec<CriterionId> =
        contract.criteria.iter().map(|written| written.id.clone()).chain(intake.ids.clone()).collect();
    let room = room.min(intake.budget.max_iterations.map_or(usize::MAX, |most| most as usize));
    let phases = reply::master_plan(prompt, reply, &ids).ok().filter(|phases| plan_fits(phases, room).is_ok());
    intake.phases = phases.filter(|_| state.phase_states.is_empty()).unwrap_or_default();
    Ok(Outcome::Criteria(intake))
}

pub fn read_master_plan(state: &State, prompt: &str, reply: &str, room: usize) -> Result<Outcome, String> {
    let ids: Vec<CriterionId> = state.outline.criteria.iter().map(|claim| claim.id.clone()).collect();
    let phases = reply::master_plan(prompt, reply, &ids)?;
    plan_fits(&phases, room)?;
    Ok(Outcome::Plan(phases))
}

pub fn read_steps(state: &State, prompt: &str, reply: &str, phase: u32, room: usize) -> Result<Outcome, String> {
    let infinite = state.session == Some(Mode::Infinite);
    let mut steps = reply::steps(prompt, reply, infinite)?;
    fits(steps.len(), "steps", room.min(MAX_STEPS))?;
    steps.truncate(if infinite { STEPS_IN_A_CYCLE } else { usize::MAX });
    Ok(Outcome::Steps { phase, steps })
}

impl Runner {
    /// From here on, intake's criteria and limits hold as if a person had written them.
    pub(super) fn pin_intake(&mut self) -> Result<()> {
        let sets_limits =
            self.goal_store.state(|state| state.intake.iter().any(|intake| intake.budget != Budget::default()));
        write_criteria(&mut self.goal_store)?;
        if !sets_limits {
            return Ok(());
        }
        let budget = self.goal_store.state(|state| state.terms.budget());
        self.goal_store.state(|state| self.allowance.open(state, state.mode, budget));
        super::check_cost_budget(&self.agents.team, budget.max_cost_usd)
    }
}

pub fn write_criteria(goal_store: &mut GoalStore) -> Result<()> {
    let intake = goal_store.state(|state| state.intake.clone()).context("intake left no criteria")?;
    let path = goal_store.goal.project.dir.join(&goal_store.goal.place.contract);
    let mut reread = None;
    goal_store.seal.update(|| {
        let present = contract::Contract::read(&goal_store.goal.project.dir, &goal_store.goal.place.contract)?;
        let present = present.knowing(&goal_store.goal.config);
        text::write_atomically(&path, &present.with_reading(&intake.drawn(), intake.budget)?)?;
        reread = Some(Goal::load(&goal_store.goal.project, goal_store.goal.place.clone())?);
        Ok(())
    })?;
    goal_store.goal = reread
        .filter(|goal| !goal.outline.awaits_intake())
        .context("cannot write intake's criteria into the contract")?;
    goal_store.workspace.proof_files = goal_store.goal.proof_files();
    goal_store.pin()?;
    if !intake.phases.is_empty() {
        return views::write_plan(goal_store);
    }
    // The new criteria are due in the last phase of a plan that a person wrote.
    adopt::adopt_plan(goal_store).map(drop)
}

/// Less those that are spoken for by pending steps.
fn iterations_left(state: &State) -> usize {
    let left = state.terms.budget().max_iterations.unwrap_or(u32::MAX).saturating_sub(state.iteration) as usize;
    left.saturating_sub(state.phase_states.iter().map(|phase_state| phase_state.phase.pending().count()).sum()).max(1)
}

fn plan_fits(phases: &[Phase], room: usize) -> Result<(), String> {
    fits(phases.len(), "phases", room.min(MAX_PHASES))?;
    phases.iter().try_for_each(|phase| fits(phase.steps.len(), "steps in a phase", MAX_STEPS))?;
    fits(phases.iter().map(|phase| phase.steps.len().max(1)).sum(), "steps", room)
}

fn fits(planned: usize, what: &str, most: usize) -> Result<(), String> {
    match planned <= most {
        true => Ok(()),
        false => Err(format!(
            "the plan has {planned} {what}, and the iterations left allow at most {most}. Merge them into fewer, larger {what}."
        )),
    }
}
