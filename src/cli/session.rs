//! Takes one goal through `run`, `resume` or `plan`: the lock, its branch, the run itself, delivery and the report.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::context::CommandContext;
use super::error::BAD_INPUT;
use super::{batch, init};
use crate::bootstrap;
use crate::config::{self, Config};
use crate::contract::GoalLocation;
use crate::delivery::{
    BaseUpdate, CommitTarget, DeliveryLevel, GoalBranch, GoalBranches, Issue, RemoteCalls,
    fetch_originals_without_branch, webhook, worktree,
};
use crate::error::{Explanation, UserError};
use crate::goal::{self, Goal};
use crate::ids::GoalId;
use crate::journal::Ending;
use crate::process::{StopSignal, deadline};
use crate::report::github::{self, StepOutputs};
use crate::report::{self, Invocation, Progress, View};
use crate::run::{self, EndSession, GoalStore, RunOptions, RunPurpose, WorkTreeLock};
use crate::workspace::Project;

/// How the command line names the goal.
#[derive(Clone, Copy)]
pub enum GoalSource<'a> {
    /// A goal that exists, by its id or path. `None` is the default goal.
    Existing(Option<&'a str>),
    Objective {
        text: &'a str,
        id: Option<&'a GoalId>,
    },
    Issue {
        number: u64,
        id: Option<&'a GoalId>,
    },
}

/// One invocation of `run`, `resume` or `plan`, on one goal.
pub struct GoalRun<'a> {
    context: &'a CommandContext,
    project: &'a Project,
    source: GoalSource<'a>,
    level: DeliveryLevel,
    options: RunOptions,
    /// The command line, with the flags that the next command must repeat.
    invocation: Invocation,
    stop: StopSignal,
    progress: Progress,
    /// The files that were written for a new goal. They are removed again if the run is refused.
    created_files: Vec<PathBuf>,
    /// Whether the remote has the work, once the run has ended.
    is_pushed: bool,
}

/// The goal's branch, once it is checked out.
struct EnteredBranch {
    branch: GoalBranch,
    location: GoalLocation,
}

impl<'a> GoalRun<'a> {
    pub fn new(
        context: &'a CommandContext,
        source: GoalSource<'a>,
        level: DeliveryLevel,
        options: RunOptions,
    ) -> Result<Self> {
        let invocation =
            Invocation { agent: options.agent.clone(), model: options.model.clone(), ..context.invocation.clone() };
        Ok(GoalRun {
            context,
            project: &context.project,
            source,
            level,
            options,
            invocation,
            stop: StopSignal::on_signals()?,
            progress: Progress::with_spinner(),
            created_files: Vec::new(),
            is_pushed: false,
        })
    }

    pub fn execute(mut self) -> Result<u8> {
        if let Some(length) = self.options.deadline {
            deadline::set(length);
        }
        batch::stop_when_batch_dies();
        ensure!(
            self.level == DeliveryLevel::WorkTree || self.project.git.is_some(),
            UserError::new(
                format!("there is nothing to commit to: {} is in no git repository", self.project.dir.display()),
                format!("git init, or leave out {}", self.level.flag())
            )
        );
        // Taking the lock puts back a repository that was deleted before a crash, so git is checked after it.
        let tree_lock = WorkTreeLock::take(self.project, self.progress.clone())?;
        if self.level > DeliveryLevel::WorkTree
            && let Some(git) = &self.project.git
        {
            git.check_usable()?;
        }
        let result = self.run_and_deliver(&tree_lock);
        self.progress.finish();
        let goal_store = result?;
        self.is_pushed = self.options.branch.as_ref().is_some_and(|branch| branch.is_pushed());
        tree_lock.release();
        Ok(self.report(&goal_store))
    }

    fn run_and_deliver(&mut self, tree_lock: &WorkTreeLock) -> Result<GoalStore> {
        self.ensure_can_commit()?;
        let issue = self.read_issue().map_err(|error| self.unless_stopped(error))?;
        let mut entered = None;
        if self.level >= DeliveryLevel::Branch {
            entered = Some(self.enter_branch().map_err(|error| self.unless_stopped(error))?);
        }
        self.options.commit_target = match (&entered, &self.project.git) {
            (Some(entered), _) => Some(entered.branch.commit_target.clone()),
            (None, Some(git)) if self.makes_commits() => Some(CommitTarget::at_head(git)?),
            (None, _) => None,
        };

        let loaded = self.load_goal(entered.as_mut(), issue.as_ref());
        self.options.branch = entered.map(|entered| Arc::new(entered.branch));
        match loaded.and_then(|goal| self.run(tree_lock, goal)) {
            Ok(goal_store) => {
                self.deliver(&goal_store)?;
                Ok(goal_store)
            }
            Err(error) => {
                self.clean_up_after(&error);
                Err(error)
            }
        }
    }

    /// An error that a signal caused is reported as that signal.
    fn unless_stopped(&self, error: anyhow::Error) -> anyhow::Error {
        run::end_if_stopped(&self.stop).map_or(error, Into::into)
    }

    fn makes_commits(&self) -> bool {
        self.level >= DeliveryLevel::Commit || matches!(self.options.purpose, RunPurpose::Infinite { .. })
    }

    fn ensure_can_commit(&self) -> Result<()> {
        if self.makes_commits()
            && let Some(git) = &self.project.git
            && let Some(operation) = git.operation_in_progress()
        {
            bail!(UserError::new(
                format!("a {operation} is under way, and a commit would conclude it"),
                format!("finish it with `git {operation} --continue`, or run without commits")
            ));
        }
        Ok(())
    }

    fn remote_calls(&self, config: &Config) -> RemoteCalls {
        RemoteCalls::new(run::host_for(config, &[], &self.stop))
    }

    fn read_issue(&self) -> Result<Option<Issue>> {
        let GoalSource::Issue { number, .. } = self.source else { return Ok(None) };
        let calls = self.remote_calls(&Config::load(&self.project.dir)?);
        Issue::read(self.project.git.as_ref(), &calls, number).map(Some)
    }

    /// An issue's goal is found by its number, so that it stays the same goal when the issue's text is edited.
    fn locate_issue_goal(&self, number: u64, id: Option<&GoalId>) -> Result<GoalLocation> {
        let id = id.cloned().unwrap_or_else(|| GoalId::new(format!("issue-{number}")));
        let location = goal::location_of(self.project, &id);
        if !self.project.dir.join(&location.contract_path).exists() {
            bootstrap::validate_id(&id)?;
        }
        Ok(location)
    }

    /// Checks out the goal's branch. Its saved state may hold the only copy of the goal.
    fn enter_branch(&self) -> Result<EnteredBranch> {
        let project = self.project;
        let config = Config::load(&project.dir)?;
        let calls = self.remote_calls(&config);
        let branches = GoalBranches::open(project, &config, self.level, &calls)?;
        let location = match self.source {
            GoalSource::Existing(name) => self.find_here_or_on_branch(name, &config, &branches, &calls)?,
            GoalSource::Objective { text, id } => {
                let contract_on_branch = |id: &GoalId| branches.contract_of(id, &calls);
                goal::location_of(
                    project,
                    &bootstrap::goal_id_with_branches(&project.dir, text, id, &contract_on_branch)?,
                )
            }
            GoalSource::Issue { number, id } => self.locate_issue_goal(number, id)?,
        };
        let base_update = if matches!(self.options.purpose, RunPurpose::Infinite { .. }) {
            BaseUpdate::Never
        } else if self.options.resume.is_some() {
            BaseUpdate::OnResume
        } else {
            BaseUpdate::OnRun
        };
        let mut branch = branches.enter(&location, base_update, &calls, &|line| self.progress.say(line))?;
        match self.source {
            GoalSource::Existing(_) => branch.restore_earlier_goal(&location)?,
            GoalSource::Issue { number, .. } => branch.record_issue(number),
            GoalSource::Objective { .. } => {}
        }
        Ok(EnteredBranch { branch, location })
    }

    /// In GitHub Actions, a goal that is not named is the one whose pull request started the workflow.
    fn find_here_or_on_branch(
        &self,
        name: Option<&str>,
        config: &Config,
        branches: &GoalBranches,
        calls: &RemoteCalls,
    ) -> Result<GoalLocation> {
        let goal_of_event = if name.is_none() { branches.goal_of_event(calls)? } else { None };
        let name = name.or(goal_of_event.as_deref());
        let found = goal::find(self.project, name);
        if found.is_err()
            && let Some(id) = name.or(config.active_goal.as_deref()).map(GoalId::new)
            && branches.contract_of(&id, calls)?.is_some()
        {
            return Ok(goal::location_of(self.project, &id));
        }
        found
    }

    /// Loads the goal, after creating it if it is a new objective or issue.
    fn load_goal(&mut self, entered: Option<&mut EnteredBranch>, issue: Option<&Issue>) -> Result<Goal> {
        let project = self.project;
        let location_on_branch = entered.as_ref().map(|entered| entered.location.clone());
        let branch = entered.map(|entered| &mut entered.branch);
        let location = match self.source {
            GoalSource::Existing(name) => match location_on_branch {
                Some(location) => location,
                None => goal::find(project, name)?,
            },
            GoalSource::Objective { text, id } => {
                let id = location_on_branch.as_ref().map(|location| &location.id).or(id);
                self.create_goal(text, id, branch)?
            }
            GoalSource::Issue { number, id } => {
                let location = self.locate_issue_goal(number, id)?;
                if project.dir.join(&location.contract_path).exists() {
                    location
                } else if let Some(issue) = issue.filter(|issue| issue.is_open) {
                    self.create_goal(&issue.objective, Some(&location.id), branch)?
                } else {
                    bail!(UserError::new(
                        format!("issue {number} is closed"),
                        "reopen it, or give what you want done as --objective"
                    ));
                }
            }
        };
        Goal::load(project, location)
    }

    fn create_goal(
        &mut self,
        objective: &str,
        id: Option<&GoalId>,
        branch: Option<&mut GoalBranch>,
    ) -> Result<GoalLocation> {
        // An unknown agent is refused before any file is written.
        run::assemble_team(&Config::load(&self.project.dir)?, &self.options)?;
        let new_goal = init::create(self.project, objective, id)?;
        if new_goal.wrote_config {
            self.created_files.push(config::CONFIG_FILE.into());
        }
        if new_goal.wrote_contract {
            self.created_files.push(new_goal.contract.clone());
            for line in init::describe(&new_goal) {
                self.progress.say(&line);
            }
            if let Some(branch) = branch {
                branch.record_draft(&new_goal.contract)?;
            }
        }
        Ok(goal::location_of(self.project, &new_goal.id))
    }

    fn run(&self, tree_lock: &WorkTreeLock, goal: Goal) -> Result<GoalStore> {
        if self.options.branch.is_none() {
            let id = &goal.location.id;
            if self.options.resume.is_some()
                && worktree::project_if_last_run_in_batch(self.project, &goal.location).is_some()
            {
                bail!(UserError::new(
                    format!("the run of {id} is on its branch, where a batch left it"),
                    format!("visidog resume {id} --branch")
                ));
            }
            fetch_originals_without_branch(&goal, &self.remote_calls(&goal.config));
        }
        run::run(tree_lock, goal, &self.options, &self.stop)
    }

    fn clean_up_after(&self, error: &anyhow::Error) {
        // A `EndSession` means that the run had begun, so its goal stays.
        if !error.is::<EndSession>() {
            for file in &self.created_files {
                init::remove_created_file(self.project, file);
            }
        }
        if let Some(branch) = &self.options.branch {
            branch.abandon();
        }
    }

    /// Saves and pushes the goal's branch, and calls the webhook.
    fn deliver(&self, goal_store: &GoalStore) -> Result<()> {
        let config = &goal_store.goal.config;
        let is_plan = matches!(self.options.purpose, RunPurpose::Plan { .. });
        let webhook_variable = if is_plan { None } else { config.webhook_env.as_ref() };
        if self.options.branch.is_none() && webhook_variable.is_none() {
            return Ok(());
        }
        let host = run::host_for(config, &run::assemble_team(config, &self.options)?.key_variables(), &self.stop);
        if let Some(branch) = &self.options.branch {
            run::deliver::deliver(goal_store, branch, &host)?;
        }
        if let Some(variable) = webhook_variable {
            let calls = RemoteCalls::after_session(&host)?;
            let status = report::status(&goal_store.view(&goal_store.journal()).for_invocation(&self.invocation));
            if let Err(error) = webhook::notify(&calls, variable, &status.to_json()) {
                self.progress.say(&format!("The webhook was not told: {}", Explanation::of(&error)));
            }
        }
        Ok(())
    }

    /// Prints the result, and gives the exit code.
    fn report(&self, goal_store: &GoalStore) -> u8 {
        let journal = goal_store.journal();
        let view = goal_store.view(&journal).for_invocation(&self.invocation);
        let exit_code = self.exit_code(&view);
        if github::should_report() {
            let outputs = StepOutputs {
                exit_code: Some(exit_code),
                pushed: Some(self.is_pushed),
                report_path: view.location.folder().join(report::TIME_REPORT).to_str().map(String::from),
                ..report::status(&view).into()
            };
            github::finish_step(&outputs, &report::markdown(&view));
        }
        self.context.format.show_status(&view);
        exit_code
    }

    fn exit_code(&self, view: &View) -> u8 {
        // If a signal has cut the delivery short, the exit code is the signal's.
        if view.state.delivery.failure.is_some()
            && let Some(EndSession(interruption)) = run::end_if_stopped(&self.stop)
        {
            return interruption.exit_code();
        }
        view.ending.as_ref().map_or(BAD_INPUT, Ending::exit_code)
    }
}
