//! The loop itself.

use std::sync::atomic::AtomicU32;

use anyhow::Result;

use super::admit::Inheritance;
use super::allowance::Allowance;
use super::next::{Action, Limits, Situation};
use super::turn::Bench;
use super::{Desk, Options, Purpose};
use crate::agent::Team;
use crate::journal::{Cause, Ending, Event, Mode};
use crate::logs::Logs;
use crate::memory::Occasion;
use crate::process::Host;
use crate::proof::{Aside, Proof, Site};
use crate::report::HeldFiles;
use crate::workspace::{Checkout, Folder};

pub struct Runner {
    pub desk: Desk,
    pub team: Team,
    pub host: Host,
    pub logs: Logs,
    pub options: Options,
    pub limits: Limits,
    pub allowance: Allowance,
    pub holdout: Vec<Proof>,
    pub aside: Aside,
    pub bench: Bench,
    /// How often a read-only turn was caught with a changed tree.
    pub disturbances: AtomicU32,
}

/// Where a phase is worked on: the work tree, or a lane's copy of it.
#[derive(Clone, Copy)]
pub struct Spot<'a> {
    pub folder: &'a Folder,
    pub site: Site<'a>,
}

impl<'a> From<&'a Checkout> for Spot<'a> {
    fn from(checkout: &'a Checkout) -> Self {
        Spot { folder: &checkout.tree, site: checkout.into() }
    }
}

impl Runner {
    pub fn drive(&mut self) -> Result<Ending> {
        if let Some(missing) = self.missing_agent() {
            return Ok(missing);
        }
        if matches!(self.options.purpose, Purpose::Plan { .. }) {
            HeldFiles::of(&self.desk.goal).lines().iter().for_each(|line| self.desk.progress.say(line));
        }
        loop {
            let action = self.desk.state(|state| Situation { state, limits: self.limits }.next());
            if !matches!(action, Action::Record(_) | Action::End(_)) {
                self.allowance.check(&self.host.stop)?;
            }
            let here = self.work_tree();
            match action {
                Action::Survey => self.survey()?,
                Action::Rehearse => self.rehearse()?,
                Action::Intake => self.intake()?,
                Action::WriteCriteria => self.write_criteria()?,
                Action::Fix(proof) => self.fix(&proof)?,
                Action::PlanMaster => self.plan_master()?,
                Action::PlanPhases(phases) => self.plan_phases(&phases)?,
                Action::Work { phase, steps } => {
                    self.between_iterations()?;
                    self.work(here, phase, &steps, self.desk.state(|state| state.iteration + 1))?;
                }
                Action::Prove { phase, proofs } => self.prove(here, phase, &proofs)?,
                Action::Review(scope) => self.review(here, scope)?,
                Action::Commit => self.commit()?,
                Action::Finish => self.finish()?,
                Action::Verify => self.verify()?,
                Action::Fork(phases) => self.run_lanes(&phases)?,
                Action::Merge(phase) => self.merge(phase)?,
                Action::RollBack(tree) => self.roll_back(tree)?,
                Action::Restart => self.restart()?,
                Action::Record(Event::PhaseCompleted { phase }) => {
                    self.desk.record(Event::PhaseCompleted { phase })?;
                    self.desk.remember(Occasion::PhaseEnd(phase))?;
                }
                Action::Record(event) => self.desk.record(event)?,
                Action::End(ending) => return Ok(ending),
            }
        }
    }

    pub fn work_tree(&self) -> Spot<'_> {
        Spot { folder: &self.desk.workspace.tree, site: Site::in_work_tree(&self.desk.goal.project.dir, &[]) }
    }

    /// Found out before the baseline is paid for, unless the session may need no turn.
    fn missing_agent(&self) -> Option<Ending> {
        let needs_one = self.desk.state(|state| state.session != Some(Mode::Recheck));
        self.team.missing().filter(|_| needs_one).map(super::turn::no_agent)
    }

    fn between_iterations(&self) -> Result<()> {
        let (iteration, length) =
            (self.desk.state(|state| state.iteration), self.desk.goal.config.execution.max_steps_per_session);
        let began = self.limits.first_iteration;
        if self.options.until_complete && iteration > began && (iteration - began).is_multiple_of(length) {
            self.desk.record(Event::SessionChained)?;
        }
        self.desk.remember(Occasion::BetweenIterations)?;
        self.desk.write_plan()?;
        self.desk.prune(&self.aside)
    }

    fn restart(&mut self) -> Result<()> {
        self.desk.close(Ending::new(Cause::StepLimit, "The goal was COMPLETE, and no longer holds."))?;
        let (mode, terms) = self.desk.start_anew(&self.options, Inheritance::WrittenPlan)?;
        self.begin(mode, terms)
    }
}
