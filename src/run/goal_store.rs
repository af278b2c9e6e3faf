//! What every command that changes a goal works with: its journal, its snapshots and its sealed files.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::{WorkTreeLock, adopt, views};
use crate::goal::{self, Goal};
use crate::ids::FindingId;
use crate::journal::{Cause, Ending, Event, Journal, State};
use crate::proof::Supplies;
use crate::report::{Progress, View};
use crate::workspace::{Checkout, Id, Loan, LocalPaths, Seal, Workspace};

pub struct GoalStore {
    pub goal: Goal,
    pub workspace: Workspace,
    pub seal: Seal,
    pub progress: Progress,
    journal: Mutex<Journal>,
}

impl GoalStore {
    /// The lock shows that no runner is at work, and that any crash has been dealt with.
    pub fn open(tree_lock: &WorkTreeLock, goal: Goal) -> Result<GoalStore> {
        let mut journal = goal::read_journal(&goal.project, &goal.place)?;
        if journal.state.session.is_some() || journal.state.restoring.is_some() {
            tree_lock.recover(&goal.project, &goal.place.id)?;
            let goal = Goal::load(&goal.project, goal.place)?;
            journal = goal::read_journal(&goal.project, &goal.place)?;
            return GoalStore::with(tree_lock, goal, journal);
        }
        GoalStore::with(tree_lock, goal, journal)
    }

    pub(super) fn with(tree_lock: &WorkTreeLock, mut goal: Goal, mut journal: Journal) -> Result<GoalStore> {
        journal.secrets = super::configured_secrets(&goal.config);
        journal.local_paths = LocalPaths::of(&goal.project);
        // Else it would differ from the journal's, as if a person had edited the contract.
        goal.outline = journal.redacted(goal.outline);
        tree_lock.announce(&goal.project, &goal.place.id, None)?;
        let workspace = goal.workspace()?;
        let baseline = journal.state.origin.map(|_| journal.state.baseline);
        workspace
            .tree
            .pin(baseline.filter(|pinned| workspace.store.has(pinned.tree) && workspace.store.has(pinned.excludes)));
        let seal = Seal::new(&workspace)?;
        Ok(GoalStore { goal, workspace, seal, progress: tree_lock.progress.clone(), journal: Mutex::new(journal) })
    }

    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the state. `read` must not record anything.
    pub fn state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.journal().state)
    }

    pub fn record(&self, event: Event) -> Result<()> {
        self.record_from(|_| event)
    }

    /// Nothing else is recorded between reading the state and recording the event.
    pub fn record_from(&self, make: impl FnOnce(&State) -> Event) -> Result<()> {
        let mut journal = self.journal();
        let baseline = journal.state.baseline;
        let event = make(&journal.state);
        journal.append(event)?;
        if journal.state.baseline != baseline {
            self.workspace.tree.pin(Some(journal.state.baseline));
        }
        if let Some(record) = journal.records.last() {
            self.progress.event(&record.event, &journal.state);
        }
        Ok(())
    }

    pub fn view<'a>(&'a self, journal: &'a Journal) -> View<'a> {
        View::new(&self.goal.project, &self.goal.place, journal)
    }

    /// Changes with every event, also when a new run begins.
    pub(super) fn position(&self) -> (Option<jiff::Timestamp>, usize) {
        let journal = self.journal();
        (journal.state.started, journal.records.len())
    }

    /// A copy of `tree` for a turn. Besides the loan, it has links to the sealed files.
    pub(super) fn copy_for_agent(&self, tree: Id, loan: Loan) -> Result<Checkout> {
        let project = &self.goal.project;
        let workspace = &self.workspace;
        let links = workspace.sealed.iter().filter(|path| project.root.join(path).exists()).cloned().collect();
        Checkout::new(workspace, tree, &Loan { links, ..loan })
    }

    pub(super) fn supplies(&self) -> Supplies<'_> {
        self.state(|state| Supplies {
            setup: self.goal.config.setup.as_deref(),
            dependencies: state.lendable.dependencies.clone().unwrap_or_default(),
            ignored: state.lendable.ignored.filter(|tree| self.workspace.store.has(*tree)).unwrap_or(Id::EMPTY),
            lent: state.lendable.lent.clone(),
        })
    }

    /// `approve`, when the finish line is waiting for a person. If the tree or the goal has changed since, the
    /// approval stands for the content that was shown, and the next run finds out whether that is all.
    pub fn approve_findings(&self, ids: Vec<FindingId>) -> Result<()> {
        let tree = self.workspace.tree.snapshot_as_found()?.tree;
        let is_unchanged = self.state(|state| {
            let mut outline = self.goal.outline.clone();
            outline.promote_checks();
            state.ended_by(Cause::Review) && state.tree == tree && state.outline == outline
        });
        self.record(Event::AmendmentsApproved { ids })?;
        if !is_unchanged {
            self.progress.say("The tree or the goal has changed since, so the next run must prove it again.");
            return views::write_views(self);
        }
        self.record(Event::Ended {
            ending: self.state(super::next::verified),
            left: self.state(|state| state.left.clone()),
        })?;
        views::write_views(self)
    }

    /// `approve`, of a plan.
    pub fn approve(&self) -> Result<()> {
        adopt::adopt_plan(self)?;
        self.record(Event::Approved)?;
        views::write_views(self)
    }

    /// `stop`, when nothing is running: the next scheduled `run` then leaves the goal alone.
    pub fn pause(&self) -> Result<()> {
        adopt::adopt_plan(self)?;
        if self.state(|state| state.outline.proofs.is_empty()) {
            self.pin()?;
        }
        let left = self.state(|state| state.left.clone());
        self.record(Event::Ended { ending: Ending::new(Cause::Stop, "Stopped by `visidog stop`."), left })?;
        views::write_views(self)
    }

    pub(super) fn pin(&self) -> Result<()> {
        self.record(Event::Pinned { outline: self.goal.outline.clone(), sealed: self.seal.snapshot() })
    }
}
