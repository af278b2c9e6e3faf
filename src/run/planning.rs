//! The read-only turns before the work: intake, the master plan and the phase plans.

use anyhow::{Context, Result};

use super::driver::Runner;
use super::prompt::{Brief, Detail};
use super::read_only::Question;
use super::reply;
use crate::config::Role;
use crate::contract::{self, MAX_PHASES};
use crate::goal::Goal;
use crate::journal::{Mode, Outcome, State};
use crate::proof::Standing;
use crate::text;
use crate::threads::side_by_side;

const PLANNERS_AT_ONCE: usize = 8;
const STEPS_IN_A_CYCLE: usize = 10;

impl Runner {
    pub fn intake(&self) -> Result<()> {
        let (checks, gated) = self.desk.state(|state| (state.outline.checks.clone(), !state.needed().is_empty()));
        let names: Vec<&str> = checks
            .iter()
            .map(|check| check.name.as_str())
            .filter(|name| self.desk.goal.config.checks.iter().any(|check| check.name == *name))
            .collect();
        let runs_tests = |check: &&Standing| self.desk.state(|state| state.runs_tests(&check.proof));
        let with_tests: Vec<&str> = checks.iter().filter(runs_tests).map(|check| check.name.as_str()).collect();
        self.plan_turn(Role::Intake, None, 0, &|prompt, reply, _| {
            reply::intake(prompt, reply, &names, &with_tests, gated)
        })
    }

    /// From here on, intake's criteria are written criteria like any others.
    pub fn write_criteria(&mut self) -> Result<()> {
        let desk = &mut self.desk;
        let intake = desk.state(|state| state.intake.clone()).context("intake left no criteria")?;
        let path = desk.goal.project.dir.join(&desk.goal.place.contract);
        let mut reread = None;
        desk.seal.update(|| {
            let present = contract::Contract::read(&desk.goal.project.dir, &desk.goal.place.contract)?;
            text::write_atomically(&path, &present.with_criteria(&intake.criteria, &intake.with_new_tests))?;
            reread = Some(Goal::load(&desk.goal.project, desk.goal.place.clone())?);
            Ok(())
        })?;
        desk.goal = reread
            .filter(|goal| !goal.outline.criteria.is_empty())
            .context("cannot write intake's criteria into the contract")?;
        desk.pin()
    }

    pub fn plan_master(&self) -> Result<()> {
        let (room, ids) = self.desk.state(|state| {
            (iterations_left(state), state.outline.criteria.iter().map(|claim| claim.id.clone()).collect::<Vec<_>>())
        });
        let most = room.min(MAX_PHASES);
        self.plan_turn(Role::Planner, None, room, &|prompt, reply, attempt| {
            let phases = reply::master_plan(prompt, reply, &ids)?;
            fits(phases.len(), "phases", if attempt == 1 { most } else { MAX_PHASES })?;
            Ok(Outcome::Plan(phases))
        })?;
        self.desk.write_plan()
    }

    pub fn plan_phases(&self, phases: &[u32]) -> Result<()> {
        let (room, infinite) = self.desk.state(|state| (iterations_left(state), state.session == Some(Mode::Infinite)));
        let share =
            if infinite { STEPS_IN_A_CYCLE } else { (room / phases.len().max(1)).clamp(1, contract::MAX_STEPS) };
        side_by_side(phases, PLANNERS_AT_ONCE, |&phase| {
            self.plan_turn(Role::PhasePlanner, Some(phase), share, &|prompt, reply, attempt| {
                let mut steps = reply::steps(prompt, reply, infinite)?;
                // A planner that insists is let through: the budget still ends the run, and `resume` can raise it.
                fits(steps.len(), "steps", if attempt == 1 { share } else { contract::MAX_STEPS })?;
                steps.truncate(if infinite { share } else { usize::MAX });
                Ok(Outcome::Steps { phase, steps })
            })
        })?;
        self.desk.write_plan()
    }

    fn plan_turn(
        &self,
        role: Role,
        phase: Option<u32>,
        room: usize,
        read: &dyn Fn(&str, &str, u32) -> Result<Outcome, String>,
    ) -> Result<()> {
        let prompt = |detail: Detail| self.prompt(role, &Brief { phase, room, ..Brief::default() }, detail);
        let tree = self.desk.state(|state| state.tree);
        self.consult(&Question { role, phase, spot: self.work_tree(), tree, prompt: &prompt, read })
    }
}

/// Less those that are spoken for by pending steps.
fn iterations_left(state: &State) -> usize {
    let left = state.terms.budget().max_iterations.unwrap_or(u32::MAX).saturating_sub(state.iteration) as usize;
    left.saturating_sub(state.tracks.iter().map(|track| track.phase.pending().count()).sum()).max(1)
}

fn fits(planned: usize, what: &str, most: usize) -> Result<(), String> {
    match planned <= most {
        true => Ok(()),
        false => Err(format!(
            "the plan has {planned} {what}, and the iterations left allow at most {most}. Merge them into fewer, larger {what}."
        )),
    }
}
