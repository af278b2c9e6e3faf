//! What every command on a project starts from, and the two ways that it gets at a goal: to read it or to change it.

use std::convert::Infallible;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::Result;
use clap::Args;

use super::output::OutputFormat;
use crate::config::Config;
use crate::contract::{self, Contract, GoalLocation};
use crate::delivery::worktree;
use crate::goal::{self, Goal};
use crate::ids::GoalId;
use crate::journal::{Event, Journal, PhaseState, Record, Request};
use crate::process::Secrets;
use crate::report::{Invocation, Progress, View};
use crate::run::{self, GoalStore, Inbox, WorkTreeLock};
use crate::workspace::Project;

#[derive(Args)]
pub struct GoalArg {
    /// The goal's id or path [default: active_goal in the config, or the only goal]
    pub goal: Option<String>,
}

/// The parser for `--id`. Whether a new goal may have the id is checked when the goal is created.
pub fn parse_goal_id(text: &str) -> Result<GoalId, Infallible> {
    Ok(GoalId::new(text))
}

pub struct CommandContext {
    pub project: Project,
    pub format: OutputFormat,
    pub invocation: Invocation,
    secrets: OnceLock<Secrets>,
}

impl CommandContext {
    /// Finds the project around the current folder.
    pub fn new(format: OutputFormat, invocation: &Invocation) -> Result<Self> {
        let project = Project::find(Path::new("."))?;
        let current = Path::new(".").canonicalize()?;
        let depth = current.strip_prefix(&project.dir).map_or(0, |below| below.components().count());
        let invocation = Invocation { depth, ..invocation.clone() };
        Ok(CommandContext { project, format, invocation, secrets: OnceLock::new() })
    }

    /// The context for another project of the same repository. Its commands are suggested with `-C`.
    pub fn for_project(&self, project: Project) -> Self {
        let invocation = if project.dir == self.project.dir {
            self.invocation.clone()
        } else {
            Invocation { directory: Some(project.dir.clone()), ..Invocation::default() }
        };
        CommandContext { project, format: self.format, invocation, secrets: OnceLock::new() }
    }

    pub fn find_goal(&self, argument: &GoalArg) -> Result<GoalLocation> {
        goal::find(&self.project, argument.goal.as_deref())
    }

    /// What must be redacted. A config that has since been broken is ignored, so that reports can still be read.
    pub fn secrets(&self) -> Secrets {
        let from_config = || run::configured_secrets(&Config::load(&self.project.dir).unwrap_or_default());
        self.secrets.get_or_init(from_config).clone()
    }

    /// Calls `read` with a view of the goal's latest run. It takes no lock and writes nothing.
    pub fn with_view<T>(&self, location: &GoalLocation, read: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        let batch_home = worktree::project_if_last_run_in_batch(&self.project, location);
        let project = batch_home.as_ref().unwrap_or(&self.project);
        let mut journal = goal::read_journal(project, location)?;
        journal.secrets = self.secrets();
        if journal.records.is_empty() {
            fill_state_from_files(&mut journal, project, location)?;
        }
        apply_waiting_requests(&mut journal, project, &location.id);
        read(&View::without_lock(project, location, &journal).for_invocation(&self.invocation))
    }

    /// Calls `change` on the goal while the work tree is locked.
    pub fn with_locked_goal<T>(
        &self,
        argument: &GoalArg,
        change: impl FnOnce(&WorkTreeLock, &GoalStore) -> Result<T>,
    ) -> Result<T> {
        let tree_lock = WorkTreeLock::take(&self.project, Progress::default())?;
        let goal = Goal::load(&self.project, self.find_goal(argument)?)?;
        let result = change(&tree_lock, &tree_lock.open_goal(goal)?)?;
        tree_lock.release();
        Ok(result)
    }

    /// Prints the status of a goal that this process has locked.
    pub fn show_locked_status(&self, goal_store: &GoalStore) {
        let journal = goal_store.journal();
        self.format.show_status(&goal_store.view(&journal).for_invocation(&self.invocation));
    }

    /// Prints the status of any goal.
    pub fn show_status(&self, location: &GoalLocation) -> Result<()> {
        self.with_view(location, |view| {
            self.format.show_status(view);
            Ok(())
        })
    }
}

/// A goal that has never run is shown as its files describe it, even if it has nothing to prove yet.
fn fill_state_from_files(journal: &mut Journal, project: &Project, location: &GoalLocation) -> Result<()> {
    let config = Config::load(&project.dir)?;
    let contract = Contract::read(&project.dir, &location.contract_path)?;
    let goal = Goal::unchecked(project, location.clone(), config, contract);
    let plan = contract::read_plan(location, &goal.contract)?;
    journal.state.phase_states = plan.into_iter().map(PhaseState::new).collect();
    journal.state.settings.written_budget = goal.written_budget();
    journal.state.goal = goal.resolved;
    Ok(())
}

/// A request that waits in the inbox for the next run is shown as having reopened the goal already.
fn apply_waiting_requests(journal: &mut Journal, project: &Project, id: &GoalId) {
    let state = &mut journal.state;
    let Some(at) = state.last_activity else { return };
    for request in Inbox::of(project, id).requests() {
        if state.requests.get(&request.id).is_none() {
            let event = Event::Requested(Request { text: journal.secrets.redact(&request.text), ..request });
            state.apply(&Record { at, clock_ms: state.spent.clock_ms, event });
        }
    }
}
