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
use super::{GoalStore, Options, Purpose, commit, deliver, guard, metrics, rounds, snapshots, views, work_list};
use crate::journal::{Cause, Ending, Event, Mode};
use crate::logs::Logs;
use crate::memory::Occasion;
use crate::process::Host;
use crate::proof::{BareCopy, Proof, Site};
use crate::report::HeldFiles;
use crate::workspace::{Checkout, Folder};

/// Owns what a session works with, and lends it to [`Proofs`] and [`Turns`], which do the work.
pub struct Runner {
    pub(super) goal_store: GoalStore,
    pub(super) host: Host,
    pub(super) logs: Logs,
    pub(super) options: Options,
    pub(super) limits: Limits,
    pub(super) allowance: Allowance,
    pub(super) agents: Agents,
    pub(super) conversations: Conversations,
    pub(super) disturbances: AtomicU32,
    pub(super) holdout: Vec<Proof>,
    pub(super) bare_copy: BareCopy,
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
    pub fn work_tree(goal_store: &GoalStore) -> Spot<'_> {
        Spot { folder: &goal_store.workspace.tree, site: Site::in_work_tree(&goal_store.goal.project.dir, &[]) }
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
            HeldFiles::of(&self.goal_store.goal).lines().iter().for_each(|line| self.goal_store.progress.say(line));
        }
        let mut is_delivery_tried = false;
        loop {
            self.goal_store.take_inbox()?;
            let action = self.goal_store.state(|state| Situation { state, limits: self.limits }.next());
            if !matches!(action, Action::Record(_) | Action::End(_)) {
                self.allowance.check(&self.host.stop)?;
            }
            if !is_delivery_tried && self.leads_to_commits(&action) {
                self.try_out_delivery()?;
                is_delivery_tried = true;
            }
            let before = self.goal_store.position();
            let name = format!("{action:?}");
            if let Some(ending) = self.perform(action)? {
                return Ok(ending);
            }
            // The same state would give the same action for ever.
            ensure!(self.goal_store.position() != before, "a fault in visidog: {name:.200} recorded no event");
        }
    }

    fn perform(&mut self, action: Action) -> Result<Option<Ending>> {
        let goal_store = &self.goal_store;
        let proofs = self.proofs();
        let turns = self.turns();
        let here = Spot::work_tree(goal_store);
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
                let iteration = goal_store.state(|state| state.iteration + 1);
                turns.work(here, Task::Work { phase, steps: &steps, items: &[], iteration, level })?;
            }
            Action::WorkItems { phase, batches, level } => {
                self.between_iterations()?;
                self.work_on_batches(phase, &batches, level)?;
            }
            Action::ProveItems { items, enough_failures } => proofs.prove_items(items, enough_failures)?,
            Action::Park(items) => work_list::park(goal_store, items)?,
            Action::MeasureBaselines => proofs.measure_baselines()?,
            Action::Assess(phase) => proofs.assess(phase)?,
            Action::Reject { best, reason } => metrics::roll_back(goal_store, best, reason)?,
            Action::TakeUp(trees) => metrics::take_up(goal_store, trees)?,
            Action::Prove { phase, proofs: ids } => proofs.prove(here, phase, &ids)?,
            Action::Review(scope) => turns.review(here, scope)?,
            Action::Commit if !proofs.holds_without_failing_items()? => goal_store.record(Event::CommitDeferred)?,
            Action::Commit if !rounds::unresolved(goal_store)?.is_empty() => {
                goal_store.record(Event::CommitDeferred)?
            }
            Action::Commit => self.commit_and_push()?,
            Action::Finish => proofs.finish(self.options.pushed_anchor())?,
            Action::Verify => turns.verify()?,
            Action::Fork(phases) => self.run_lanes(&phases)?,
            Action::Merge(phase) => super::lanes::merge(goal_store, phase)?,
            Action::RollBack(tree) => {
                goal_store.record(Event::CycleEnded { rollback: Some(guard::move_to(goal_store, tree)?) })?
            }
            Action::Restart => self.restart()?,
            Action::Record(Event::PhaseCompleted { phase }) => {
                goal_store.record(Event::PhaseCompleted { phase })?;
                views::remember(goal_store, Occasion::PhaseEnd(phase))?;
            }
            Action::Record(event) => goal_store.record(event)?,
            Action::End(ending) => return Ok(Some(ending)),
        }
        Ok(None)
    }

    /// Commits the tree, and pushes the commit if the run is on a branch that is pushed.
    fn commit_and_push(&self) -> Result<()> {
        let anchor = self.options.anchor.as_ref().context("there is nothing to commit to")?;
        let before = anchor.tip();
        self.proofs().with_prover(|prover| commit::commit(&self.goal_store, prover, anchor))?;
        match &self.options.branch {
            Some(branch) if anchor.tip() != before => deliver::push_step(&self.goal_store, branch, &self.host),
            _ => Ok(()),
        }
    }

    /// A verifier that looks at an untouched tree may find nothing to deliver.
    fn leads_to_commits(&self, action: &Action) -> bool {
        match action {
            Action::Intake | Action::PlanMaster | Action::PlanPhases(_) => true,
            Action::Work { .. } | Action::WorkItems { .. } | Action::Fork(_) => true,
            Action::Verify | Action::Review(_) => self.goal_store.state(|state| state.tree != state.baseline.tree),
            _ => false,
        }
    }

    fn try_out_delivery(&self) -> Result<()> {
        let Some(anchor) = &self.options.anchor else { return Ok(()) };
        self.proofs()
            .with_prover(|prover| deliver::try_out(&self.goal_store, prover, anchor, self.options.branch.as_deref()))
    }

    pub(super) fn proofs(&self) -> Proofs<'_> {
        let Runner { goal_store, host, logs, allowance, bare_copy, holdout, .. } = self;
        Proofs { goal_store, host, logs, allowance, bare_copy, holdout }
    }

    pub(super) fn turns(&self) -> Turns<'_> {
        let Runner { goal_store, host, logs, allowance, agents, conversations, holdout, disturbances, merging, .. } =
            self;
        Turns { goal_store, host, logs, allowance, agents, conversations, holdout, disturbances, merging }
    }

    /// Found out before the baseline is paid for, unless the session may need no turn.
    fn missing_agent(&self) -> Option<Ending> {
        let needs_one = self.goal_store.state(|state| state.session != Some(Mode::Recheck));
        self.agents.team.missing().filter(|_| needs_one).map(no_agent)
    }

    fn between_iterations(&self) -> Result<()> {
        let iteration = self.goal_store.state(|state| state.iteration);
        let length = self.goal_store.goal.config.execution.max_steps_per_session;
        let began = self.limits.first_iteration;
        if self.options.until_complete && iteration > began && (iteration - began).is_multiple_of(length) {
            self.goal_store.record(Event::SessionChained)?;
        }
        views::remember(&self.goal_store, Occasion::BetweenIterations)?;
        views::write_plan(&self.goal_store)?;
        snapshots::prune(&self.goal_store, &self.bare_copy)
    }

    fn restart(&mut self) -> Result<()> {
        views::close(&self.goal_store, Ending::new(Cause::StepLimit, "The goal was COMPLETE, and no longer holds."))?;
        // A reviewer sees the work as one, so it stays one run, with one baseline and one budget.
        if self.limits.is_unmerged || self.goal_store.state(|state| state.requests.has_open()) {
            return self.begin(Mode::Run, self.goal_store.state(|state| state.terms.clone()));
        }
        let (mode, terms) = admit::start_anew(&self.goal_store, &self.options, Inheritance::WrittenPlan)?;
        self.begin(mode, terms)
    }
}
