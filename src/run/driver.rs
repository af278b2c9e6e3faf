//! The loop itself.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use anyhow::{Context, Result, ensure};

use super::admit::{self, Inheritance};
use super::agents::{Agents, no_agent};
use super::allowance::Allowance;
use super::conversations::Conversations;
use super::next::{Action, Limits, Situation};
use super::prove::Proofs;
use super::task::Task;
use super::turn::Turns;
use super::{Desk, Options, Purpose, commit, deliver, guard, metrics, rounds, snapshots, views, work_list};
use crate::journal::{Cause, Ending, Event, Mode};
use crate::logs::Logs;
use crate::memory::Occasion;
use crate::process::Host;
use crate::proof::{Aside, Proof, Site};
use crate::report::HeldFiles;
use crate::workspace::{Checkout, Folder};

/// Owns what a session works with, and lends it to [`Proofs`] and [`Turns`], which do the work.
pub struct Runner {
    pub(super) desk: Desk,
    pub(super) host: Host,
    pub(super) logs: Logs,
    pub(super) options: Options,
    pub(super) limits: Limits,
    pub(super) allowance: Allowance,
    pub(super) agents: Agents,
    pub(super) conversations: Conversations,
    pub(super) disturbances: AtomicU32,
    pub(super) holdout: Vec<Proof>,
    pub(super) aside: Aside,
    pub(super) copies: work_list::Copies,
    pub(super) merging: Mutex<()>,
}

/// Where a phase is worked on: the work tree, or a lane's copy of it.
#[derive(Clone, Copy)]
pub struct Spot<'a> {
    pub folder: &'a Folder,
    pub site: Site<'a>,
}

impl Spot<'_> {
    pub fn work_tree(desk: &Desk) -> Spot<'_> {
        Spot { folder: &desk.workspace.tree, site: Site::in_work_tree(&desk.goal.project.dir, &[]) }
    }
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
        let mut is_delivery_tried = false;
        loop {
            self.desk.take_inbox()?;
            let action = self.desk.state(|state| Situation { state, limits: self.limits }.next());
            if !matches!(action, Action::Record(_) | Action::End(_)) {
                self.allowance.check(&self.host.stop)?;
            }
            if !is_delivery_tried && self.leads_to_commits(&action) {
                self.try_out_delivery()?;
                is_delivery_tried = true;
            }
            let before = self.desk.position();
            let name = format!("{action:?}");
            if let Some(ending) = self.perform(action)? {
                return Ok(ending);
            }
            // The same state would give the same action for ever.
            ensure!(self.desk.position() != before, "a fault in visidog: {name:.200} recorded no event");
        }
    }

    fn perform(&mut self, action: Action) -> Result<Option<Ending>> {
        let (desk, proofs, turns) = (&self.desk, self.proofs(), self.turns());
        let here = Spot::work_tree(desk);
        match action {
            Action::Survey => proofs.survey()?,
            Action::Rehearse => proofs.rehearse()?,
            Action::Intake => turns.intake()?,
            Action::WriteCriteria => self.pin_intake()?,
            Action::Fix(proof) => proofs.fix(&proof)?,
            Action::PlanMaster => turns.plan_master()?,
            Action::PlanPhases(phases) => turns.plan_phases(&phases)?,
            Action::Work { phase, steps, level } => {
                self.between_iterations()?;
                let iteration = desk.state(|state| state.iteration + 1);
                turns.work(here, Task::Work { phase, steps: &steps, items: &[], iteration, level })?;
            }
            Action::WorkItems { phase, batches, level } => {
                self.between_iterations()?;
                self.work_on_batches(phase, &batches, level)?;
            }
            Action::ProveItems { items, enough_failures } => proofs.prove_items(items, enough_failures)?,
            Action::Park(items) => work_list::park(desk, items)?,
            Action::MeasureBaselines => proofs.measure_baselines()?,
            Action::Assess(phase) => proofs.assess(phase)?,
            Action::Reject { best, reason } => metrics::roll_back(desk, best, reason)?,
            Action::TakeUp(trees) => metrics::take_up(desk, trees)?,
            Action::Prove { phase, proofs: ids } => proofs.prove(here, phase, &ids)?,
            Action::Review(scope) => turns.review(here, scope)?,
            Action::Commit if !proofs.holds_without_failing_items()? => desk.record(Event::CommitDeferred)?,
            Action::Commit if !rounds::unresolved(desk)?.is_empty() => desk.record(Event::CommitDeferred)?,
            Action::Commit => self.commit_and_push()?,
            Action::Finish => proofs.finish(self.options.pushed_anchor())?,
            Action::Verify => turns.verify()?,
            Action::Fork(phases) => self.run_lanes(&phases)?,
            Action::Merge(phase) => super::lanes::merge(desk, phase)?,
            Action::RollBack(tree) => desk.record(Event::CycleEnded { rollback: Some(guard::move_to(desk, tree)?) })?,
            Action::Restart => self.restart()?,
            Action::Record(Event::PhaseCompleted { phase }) => {
                desk.record(Event::PhaseCompleted { phase })?;
                views::remember(desk, Occasion::PhaseEnd(phase))?;
            }
            Action::Record(event) => desk.record(event)?,
            Action::End(ending) => return Ok(Some(ending)),
        }
        Ok(None)
    }

    /// Commits the tree, and pushes the commit if the run is on a branch that is pushed.
    fn commit_and_push(&self) -> Result<()> {
        let anchor = self.options.anchor.as_ref().context("there is nothing to commit to")?;
        let before = anchor.tip();
        self.proofs().with_prover(|prover| commit::commit(&self.desk, prover, anchor))?;
        match &self.options.branch {
            Some(branch) if anchor.tip() != before => deliver::push_step(&self.desk, branch, &self.host),
            _ => Ok(()),
        }
    }

    /// A verifier that looks at an untouched tree may find nothing to deliver.
    fn leads_to_commits(&self, action: &Action) -> bool {
        match action {
            Action::Intake | Action::PlanMaster | Action::PlanPhases(_) => true,
            Action::Work { .. } | Action::WorkItems { .. } | Action::Fork(_) => true,
            Action::Verify | Action::Review(_) => self.desk.state(|state| state.tree != state.baseline.tree),
            _ => false,
        }
    }

    fn try_out_delivery(&self) -> Result<()> {
        let Some(anchor) = &self.options.anchor else { return Ok(()) };
        self.proofs().with_prover(|prover| deliver::try_out(&self.desk, prover, anchor, self.options.branch.as_deref()))
    }

    pub(super) fn proofs(&self) -> Proofs<'_> {
        let Runner { desk, host, logs, allowance, aside, holdout, .. } = self;
        Proofs { desk, host, logs, allowance, aside, holdout }
    }

    pub(super) fn turns(&self) -> Turns<'_> {
        let Runner { desk, host, logs, allowance, agents, conversations, holdout, disturbances, merging, .. } = self;
        Turns { desk, host, logs, allowance, agents, conversations, holdout, disturbances, merging }
    }

    /// Found out before the baseline is paid for, unless the session may need no turn.
    fn missing_agent(&self) -> Option<Ending> {
        let needs_one = self.desk.state(|state| state.session != Some(Mode::Recheck));
        self.agents.team.missing().filter(|_| needs_one).map(no_agent)
    }

    fn between_iterations(&self) -> Result<()> {
        let (iteration, length) =
            (self.desk.state(|state| state.iteration), self.desk.goal.config.execution.max_steps_per_session);
        let began = self.limits.first_iteration;
        if self.options.until_complete && iteration > began && (iteration - began).is_multiple_of(length) {
            self.desk.record(Event::SessionChained)?;
        }
        views::remember(&self.desk, Occasion::BetweenIterations)?;
        views::write_plan(&self.desk)?;
        snapshots::prune(&self.desk, &self.aside)
    }

    fn restart(&mut self) -> Result<()> {
        views::close(&self.desk, Ending::new(Cause::StepLimit, "The goal was COMPLETE, and no longer holds."))?;
        // A reviewer sees the work as one, so it stays one run, with one baseline and one budget.
        if self.limits.is_unmerged || self.desk.state(|state| state.requests.has_open()) {
            return self.begin(Mode::Run, self.desk.state(|state| state.terms.clone()));
        }
        let (mode, terms) = admit::start_anew(&self.desk, &self.options, Inheritance::WrittenPlan)?;
        self.begin(mode, terms)
    }
}
