//! Makes the outcome of intake's or a planner's turn, and checks that the plan fits the budget.

use super::reply::{self, IntakeRules};
use crate::config::Budget;
use crate::contract::{MAX_PHASES, MAX_STEPS, Phase};
use crate::error::Explanation;
use crate::goal::Goal;
use crate::ids::CriterionId;
use crate::journal::{Mode, State, TurnOutcome};

pub const MAX_STEPS_IN_A_CYCLE: usize = 10;

pub fn of_intake(
    goal: &Goal,
    state: &State,
    prompt: &str,
    reply: &str,
    max_steps: usize,
) -> Result<TurnOutcome, String> {
    let mut checks = Vec::new();
    let mut checks_with_tests = Vec::new();
    for check in &state.goal.checks {
        if goal.config.checks.iter().any(|configured| configured.name == check.name) {
            checks.push(check.name.as_str());
        }
        if state.runs_tests(&check.proof) {
            checks_with_tests.push(check.name.as_str());
        }
    }
    let needed = state.needed_proofs();
    let needs_a_check = state.goal.checks.iter().any(|check| needed.contains(&check.proof));
    let contract = goal.contract.before_intake().map_err(|error| Explanation::of(&error).to_string())?;
    let rules = IntakeRules {
        contract: &contract,
        checks: &checks,
        checks_with_tests: &checks_with_tests,
        has_required_proof: contract.proofs().next().is_some() || needs_a_check,
        budget: contract.budget.or(goal.config.budget).or(Budget::DEFAULT),
    };
    let mut intake = reply::intake(prompt, reply, &rules)?;

    // If intake's plan is missing or of no use, the planner is asked for one.
    let ids: Vec<CriterionId> =
        contract.criteria.iter().map(|written| written.id.clone()).chain(intake.ids.clone()).collect();
    let max_steps = max_steps.min(intake.budget.max_iterations.map_or(usize::MAX, |limit| limit as usize));
    if state.phase_states.is_empty()
        && let Ok(phases) = reply::master_plan(prompt, reply, &ids)
        && check_plan_size(&phases, max_steps).is_ok()
    {
        intake.phases = phases;
    }
    Ok(TurnOutcome::Criteria(intake))
}

pub fn of_master_plan(state: &State, prompt: &str, reply: &str, max_steps: usize) -> Result<TurnOutcome, String> {
    let ids: Vec<CriterionId> = state.goal.criteria.iter().map(|criterion| criterion.id.clone()).collect();
    let phases = reply::master_plan(prompt, reply, &ids)?;
    check_plan_size(&phases, max_steps)?;
    Ok(TurnOutcome::Plan(phases))
}

pub fn of_phase_plan(
    state: &State,
    prompt: &str,
    reply: &str,
    phase: u32,
    max_steps: usize,
) -> Result<TurnOutcome, String> {
    let mut steps = reply::steps(prompt, reply)?;
    check_count(steps.len(), "steps", max_steps.min(MAX_STEPS))?;
    if state.session == Some(Mode::Infinite) {
        steps.truncate(MAX_STEPS_IN_A_CYCLE);
    } else if steps.is_empty() {
        // Only a cycle may find nothing to do.
        return Err("give at least one step.".into());
    }
    Ok(TurnOutcome::Steps { phase, steps })
}

fn check_plan_size(phases: &[Phase], max_steps: usize) -> Result<(), String> {
    check_count(phases.len(), "phases", max_steps.min(MAX_PHASES))?;
    for phase in phases {
        check_count(phase.steps.len(), "steps in a phase", MAX_STEPS)?;
    }
    check_count(phases.iter().map(|phase| phase.steps.len().max(1)).sum(), "steps", max_steps)
}

fn check_count(planned: usize, what: &str, limit: usize) -> Result<(), String> {
    if planned > limit {
        return Err(format!(
            "the plan has {planned} {what}, and the iterations left allow at most {limit}. Merge them into fewer, larger {what}."
        ));
    }
    Ok(())
}
