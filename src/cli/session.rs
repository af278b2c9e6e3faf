//! One goal from the lock to the exit code: its branch, its run, its delivery and who is told.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{BAD_INPUT, batch, init};
use crate::bootstrap;
use crate::config::{self, Config};
use crate::contract::Place;
use crate::delivery::{
    Anchor, BaseUpdate, Branch, Branches, Issue, Level, RemoteCalls, fetch_base_commit, webhook, worktree,
};
use crate::error::UserError;
use crate::goal::{self, Goal};
use crate::ids::GoalId;
use crate::journal::Ending;
use crate::process::{Stop, deadline};
use crate::report::{self, Progress, github};
use crate::run::{self, GoalStore, Halt, Options, Purpose, WorkTreeLock};
use crate::workspace::{Git, Project};

pub enum Wanted<'a> {
    Goal(Option<&'a str>),
    /// The text, and the id if one was given.
    Objective(&'a str, Option<&'a str>),
    /// Its number, and the same.
    Issue(u64, Option<&'a str>),
}

pub struct Session<'a> {
    pub project: &'a Project,
    pub wanted: Wanted<'a>,
    pub level: Level,
}

impl Session<'_> {
    pub fn execute(&self, options: Options, json: bool) -> Result<u8> {
        let stop = Stop::on_signals()?;
        options.deadline.and_then(deadline::set);
        batch::stop_with_batch();
        ensure!(
            self.level == Level::WorkTree || self.project.git.is_some(),
            UserError::new(
                format!("there is nothing to commit to: {} is in no git repository", self.project.dir.display()),
                format!("git init, or leave out {}", self.level.flag())
            )
        );
        // First, as it puts back a repository that was deleted before a crash.
        let tree_lock = WorkTreeLock::take(self.project, Progress::live())?;
        self.project.git.iter().filter(|_| self.level > Level::WorkTree).try_for_each(|git| git.check_usable())?;
        let ended = self.work(&tree_lock, options, &stop);
        tree_lock.progress.clear();
        let (goal_store, pushed) = ended?;
        tree_lock.release();

        let journal = goal_store.journal();
        let view = goal_store.view(&journal);
        // A signal that has cut the delivery short is why the command ends.
        let interrupted =
            run::stopped(&stop).filter(|_| view.state.delivery.undelivered.is_some()).map(|Halt(ending)| ending);
        let code = interrupted.as_ref().or(view.ending.as_ref()).map_or(BAD_INPUT, Ending::exit_code);
        if github::is_listening() {
            let mut status = report::status(&view);
            status["exit_code"] = json!(code);
            status["pushed"] = json!(pushed);
            status["report_path"] = json!(view.place.folder().join("SESSION_TIME_REPORT.md").to_str());
            github::conclude(&status, &report::markdown(&view));
        }
        super::show_status(&view, json);
        Ok(code)
    }

    /// Also says whether the remote has the work.
    fn work(&self, tree_lock: &WorkTreeLock, mut options: Options, stop: &Stop) -> Result<(GoalStore, bool)> {
        let project = self.project;
        let progress = &tree_lock.progress;
        let commits = self.level >= Level::Commit || matches!(options.purpose, Purpose::Improve { .. });
        if let Some(operation) = project.git.as_ref().filter(|_| commits).and_then(Git::unfinished) {
            bail!(UserError::new(
                format!("a {operation} is under way, and a commit would conclude it"),
                format!("finish it with `git {operation} --continue`, or run without commits")
            ));
        }
        let or_stopped = |error| run::stopped(stop).map_or(error, Into::into);
        let issue = self.read_issue(stop).map_err(or_stopped)?;
        let entered = (self.level >= Level::Branch).then(|| self.enter(&options, progress, stop)).transpose();
        let (mut branch, place) = entered.map_err(or_stopped)?.unzip();
        let here = || project.git.as_ref().filter(|_| commits).map(|git| Anchor::here(git, false));
        options.anchor = branch.as_ref().map(|branch| branch.anchor.clone()).or_else(here);

        let mut drafts = Vec::new();
        let loaded = self.load(place, branch.as_mut(), issue.as_ref(), &options, progress, &mut drafts);
        options.branch = branch.map(Arc::new);
        let ran = loaded.and_then(|goal| {
            if options.branch.is_none() {
                ensure!(
                    options.resume.is_none() || worktree::latest_home(project, &goal.place).is_none(),
                    UserError::new(
                        format!("the run of {0} is on its branch, where a batch left it", goal.place.id),
                        format!("visidog resume {0} --branch", goal.place.id)
                    )
                );
                fetch_base_commit(&goal, &RemoteCalls::new(run::host_for(&goal.config, &[], stop)));
            }
            run::run(tree_lock, goal, &options, stop)
        });
        let goal_store = ran.inspect_err(|error| {
            if !error.is::<Halt>() {
                drafts.iter().for_each(|draft| init::take_back(project, draft));
            }
            options.branch.iter().for_each(|branch| branch.abandon());
        })?;

        let config = &goal_store.goal.config;
        let webhook = config.webhook_env.as_ref().filter(|_| !matches!(options.purpose, Purpose::Plan { .. }));
        if options.branch.is_none() && webhook.is_none() {
            return Ok((goal_store, false));
        }
        let host = run::host_for(config, &run::assemble(config, &options)?.key_variables(), stop);
        options.branch.iter().try_for_each(|branch| run::deliver::deliver(&goal_store, branch, &host))?;
        let pushed = options.branch.as_ref().is_some_and(|branch| branch.is_pushed());
        if let Some(variable) = webhook {
            let calls = RemoteCalls::for_winding_up(&host)?;
            let status = report::status(&goal_store.view(&goal_store.journal()));
            if let Err(error) = webhook::notify(&calls, variable, &status) {
                progress.say(&format!("The webhook was not told: {error:#}"));
            }
        }
        Ok((goal_store, pushed))
    }

    fn read_issue(&self, stop: &Stop) -> Result<Option<Issue>> {
        let Wanted::Issue(number, _) = self.wanted else { return Ok(None) };
        let calls = RemoteCalls::new(run::host_for(&Config::load(&self.project.dir)?, &[], stop));
        Issue::read(self.project.git.as_ref(), &calls, number).map(Some)
    }

    /// The same issue is the same goal, however its text is edited later.
    fn place_of_issue(&self, number: u64, id: Option<&str>) -> Result<Place> {
        let place =
            goal::place_of(self.project, &GoalId::new(id.map_or_else(|| format!("issue-{number}"), String::from)));
        if !self.project.dir.join(&place.contract).exists() {
            // It refuses an id that no new goal may have.
            bootstrap::goal_id(&self.project.dir, "the issue", Some(&place.id))?;
        }
        Ok(place)
    }

    /// Checks out the goal's branch, whose state may hold the only copy of the goal.
    fn enter(&self, options: &Options, progress: &Progress, stop: &Stop) -> Result<(Branch, Place)> {
        let project = self.project;
        let config = Config::load(&self.project.dir)?;
        let line = RemoteCalls::new(run::host_for(&config, &[], stop));
        let branches = Branches::open(project, &config, self.level, &line)?;
        let on_branch = |id: &GoalId| branches.contract_of(id, &line);
        let place = match self.wanted {
            Wanted::Objective(text, id) => {
                goal::place_of(project, &bootstrap::goal_id_among(&project.dir, text, id, &on_branch)?)
            }
            Wanted::Issue(number, id) => self.place_of_issue(number, id)?,
            Wanted::Goal(name) => {
                let of_event = if name.is_none() { branches.goal_of_event(&line)? } else { None };
                let name = name.or(of_event.as_deref());
                goal::find(project, name).or_else(|missing| match name.or(config.active_goal.as_deref()) {
                    Some(id) if on_branch(&GoalId::new(id))?.is_some() => Ok(goal::place_of(project, &GoalId::new(id))),
                    _ => Err(missing),
                })?
            }
        };
        let update = match options.purpose {
            Purpose::Improve { .. } => BaseUpdate::Never,
            _ if options.resume.is_some() => BaseUpdate::Resuming,
            _ => BaseUpdate::Unasked,
        };
        let mut branch = branches.enter(&place, update, &line, &|line| progress.say(line))?;
        match self.wanted {
            Wanted::Goal(_) => branch.restore_earlier_goal(&place)?,
            Wanted::Issue(number, _) => branch.note_issue(number),
            Wanted::Objective(..) => {}
        }
        Ok((branch, place))
    }

    /// `place` is known already if the goal has a branch. `drafts` gets the files that a new goal is given.
    fn load(
        &self,
        place: Option<Place>,
        branch: Option<&mut Branch>,
        issue: Option<&Issue>,
        options: &Options,
        progress: &Progress,
        drafts: &mut Vec<PathBuf>,
    ) -> Result<Goal> {
        let project = self.project;
        let (objective, id) = match self.wanted {
            Wanted::Goal(name) => return Goal::load(project, place.map_or_else(|| goal::find(project, name), Ok)?),
            Wanted::Objective(objective, id) => (objective, place.map(|place| place.id).or(id.map(GoalId::new))),
            Wanted::Issue(number, id) => {
                let place = self.place_of_issue(number, id)?;
                if project.dir.join(&place.contract).exists() {
                    return Goal::load(project, place);
                }
                let Some(issue) = issue.filter(|issue| issue.is_open) else {
                    bail!(UserError::new(
                        format!("issue {number} is closed"),
                        "reopen it, or give what you want done as --objective"
                    ))
                };
                (issue.objective.as_str(), Some(place.id))
            }
        };
        run::assemble(&Config::load(&project.dir)?, options)?;
        let created = init::create(project, objective, id.as_deref())?;
        drafts.extend(created.wrote_config.then(|| config::FILES[0].into()));
        if created.wrote_contract {
            drafts.push(created.contract.clone());
            init::describe(&created).iter().for_each(|line| progress.say(line));
            branch.map_or(Ok(()), |branch| branch.note_draft(&created.contract))?;
        }
        Goal::load(project, goal::place_of(project, &created.id))
    }
}
