//! What every command that changes a goal works with: its journal, its snapshots and its control files.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::inbox::Inbox;
use crate::goal::Goal;
use crate::ids::GoalId;
use crate::journal::{Event, Journal, Request, State};
use crate::report::{Progress, View};
use crate::run::host::configured_secrets;
use crate::workspace::{ControlFiles, LocalPaths, ObjectId, Workspace};

/// An open goal. Only the holder of the work tree's lock can get one.
pub struct GoalStore {
    pub goal: Goal,
    pub progress: Progress,
    pub(in crate::run) workspace: Workspace,
    /// Its lock must be taken before the journal's, never after.
    pub(in crate::run) control_files: ControlFiles,
    journal: Mutex<Journal>,
}

impl GoalStore {
    pub(in crate::run) fn new(mut goal: Goal, mut journal: Journal, progress: Progress) -> Result<GoalStore> {
        journal.secrets = configured_secrets(&goal.config);
        journal.local_paths = LocalPaths::of(&goal.project);
        // The journal's outline is redacted. If this one were not, the user would seem to have edited the contract.
        goal.resolved = journal.redacted(goal.resolved);

        let workspace = goal.open_workspace()?;
        let baseline = journal.state.baseline;
        let has_baseline = journal.state.initial_tree.is_some()
            && workspace.store.has(baseline.tree)
            && workspace.store.has(baseline.excludes);
        workspace.tree.set_baseline(has_baseline.then_some(baseline));
        let control_files = ControlFiles::new(&workspace)?;
        Ok(GoalStore { goal, progress, workspace, control_files, journal: Mutex::new(journal) })
    }

    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the state. The journal is locked meanwhile, so `read` must not read or record through `self`.
    pub fn state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.journal().state)
    }

    pub fn view<'a>(&'a self, journal: &'a Journal) -> View<'a> {
        View::new(&self.goal.project, &self.goal.location, journal)
    }

    /// Moves the requests of `revise` from the inbox into the journal.
    pub fn take_inbox(&self) -> Result<()> {
        let inbox = self.inbox();
        for request in inbox.requests() {
            let id = request.id.clone();
            self.record_request(request)?;
            inbox.remove(&id)?;
        }
        Ok(())
    }

    pub(in crate::run) fn inbox(&self) -> Inbox {
        Inbox::of(&self.goal.project, self.id())
    }

    pub(in crate::run) fn id(&self) -> &GoalId {
        &self.goal.location.id
    }

    /// The work tree as the journal last saw it.
    pub(in crate::run) fn current_tree(&self) -> ObjectId {
        self.state(|state| state.tree)
    }

    pub(in crate::run) fn baseline_tree(&self) -> ObjectId {
        self.state(|state| state.baseline.tree)
    }

    /// The tree that the next commit starts from.
    pub(in crate::run) fn committed_tree(&self) -> ObjectId {
        self.state(|state| state.delivery.committed_tree.unwrap_or(state.baseline.tree))
    }

    /// A value that changes with every event, also when a new run begins with an empty journal.
    pub(in crate::run) fn journal_version(&self) -> impl PartialEq + use<> {
        let journal = self.journal();
        (journal.state.started, journal.records.len())
    }

    pub(in crate::run) fn record(&self, event: Event) -> Result<()> {
        self.record_from(|_| event)
    }

    /// Records an event that is made from the state. Nothing else is recorded in between.
    pub(in crate::run) fn record_from(&self, make: impl FnOnce(&State) -> Event) -> Result<()> {
        let mut journal = self.journal();
        let baseline = journal.state.baseline;
        let event = make(&journal.state);
        journal.append(event)?;
        if journal.state.baseline != baseline {
            self.workspace.tree.set_baseline(Some(journal.state.baseline));
        }
        if let Some(record) = journal.records.last() {
            self.progress.show_event(&record.event, &journal.state);
        }
        Ok(())
    }

    /// Records a request, unless the journal has it already.
    pub(in crate::run) fn record_request(&self, request: Request) -> Result<()> {
        if self.state(|state| state.requests.get(&request.id).is_some()) {
            return Ok(());
        }
        self.record(Event::Requested(request))
    }

    /// Records the contract and the config as they are now. The run goes by them from here on.
    pub(in crate::run) fn record_contract(&self) -> Result<()> {
        self.record(self.contract_event())
    }

    pub(in crate::run) fn contract_event(&self) -> Event {
        Event::GoalResolved { goal: self.goal.resolved.clone(), control_files: self.control_files.snapshot() }
    }
}
