//! One goal from the lock to the exit code: its branch, its run, its delivery and who is told.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{BAD_INPUT, batch, init};
use crate::bootstrap;
use crate::config::{self, Config};
use crate::contract::Place;
use crate::delivery::{Anchor, Branch, Branches, Level, Line, fetch_base_commit, webhook, worktree};
use crate::goal::{self, Goal};
use crate::journal::Ending;
use crate::process::Stop;
use crate::report::{self, Progress, github};
use crate::run::{self, Desk, Halt, Options, Purpose, Tenancy};
use crate::workspace::{Git, Project};

pub enum Wanted<'a> {
    Goal(Option<&'a str>),
    /// The text, and the id if one was given.
    Objective(&'a str, Option<&'a str>),
}

pub struct Session<'a> {
    pub project: &'a Project,
    pub wanted: Wanted<'a>,
    pub level: Level,
}

impl Session<'_> {
    pub fn execute(&self, options: Options, json: bool) -> Result<u8> {
        let stop = Stop::on_signals()?;
        batch::stop_with_batch();
        ensure!(
            self.level == Level::WorkTree || self.project.git.is_some(),
            "there is nothing to commit to: {} is in no git repository\nnext: git init, or leave out {}",
            self.project.dir.display(),
            self.level.flag()
        );
        // First, as it puts back a repository that was deleted before a crash.
        let tenancy = Tenancy::take(self.project, Progress::live())?;
        self.project.git.iter().filter(|_| self.level > Level::WorkTree).try_for_each(|git| git.check_usable())?;
        let ended = self.work(&tenancy, options, &stop);
        tenancy.progress.clear();
        let (desk, pushed) = ended?;
        tenancy.release();

        let journal = desk.journal();
        let view = desk.view(&journal);
        if github::is_listening() {
            let mut status = report::status(&view);
            (status["pushed"], status["report_path"]) =
                (json!(pushed), json!(view.place.folder().join("SESSION_TIME_REPORT.md").to_str()));
            github::conclude(&status, &report::markdown(&view));
        }
        super::show_status(&view, json);
        Ok(view.ending.as_ref().map_or(BAD_INPUT, Ending::exit_code))
    }

    /// Also says whether the remote has the work.
    fn work(&self, tenancy: &Tenancy, mut options: Options, stop: &Stop) -> Result<(Desk, bool)> {
        let (project, progress, began) = (self.project, &tenancy.progress, std::time::Instant::now());
        let commits = self.level >= Level::Commit || matches!(options.purpose, Purpose::Improve { .. });
        if let Some(operation) = project.git.as_ref().filter(|_| commits).and_then(Git::unfinished) {
            bail!(
                "a {operation} is under way, and a commit would conclude it\nnext: finish it with `git {operation} --continue`, or run without commits"
            );
        }
        let entered = (self.level >= Level::Branch).then(|| self.enter(progress, stop)).transpose();
        let (mut branch, place) = entered.map_err(|error| run::stopped(stop).map_or(error, Into::into))?.unzip();
        let here = || project.git.as_ref().filter(|_| commits).map(|git| Anchor::here(git, false));
        options.anchor = branch.as_ref().map(|branch| branch.anchor.clone()).or_else(here);
        options.deadline = options.deadline.map(|deadline| deadline.saturating_sub(began.elapsed()));

        let mut drafts = Vec::new();
        let ran = self.load(place, branch.as_mut(), &options, progress, &mut drafts).and_then(|goal| {
            match branch.as_mut() {
                Some(branch) => branch.note_files(&goal)?,
                None if options.resume.is_some() && worktree::latest_home(project, &goal.place).is_some() => {
                    bail!(
                        "the run of {0} is on its branch, where a batch left it\nnext: visidog resume {0} --branch",
                        goal.place.id
                    )
                }
                None => fetch_base_commit(&goal, &Line::new(run::host_for(&goal.config, &[], stop))),
            }
            run::run(tenancy, goal, &options, stop)
        });
        let desk = ran.inspect_err(|error| {
            if !error.is::<Halt>() {
                drafts.iter().for_each(|draft| init::take_back(project, draft));
            }
            branch.iter().for_each(Branch::abandon);
        })?;

        let config = &desk.goal.config;
        let webhook = config.webhook_env.as_ref().filter(|_| !matches!(options.purpose, Purpose::Plan { .. }));
        if branch.is_none() && webhook.is_none() {
            return Ok((desk, false));
        }
        let line =
            Line::for_winding_up(&run::host_for(config, &run::assemble(config, &options)?.key_variables(), stop))?;
        let pushed = branch.map_or(Ok(false), |branch| crate::run::deliver::deliver(&desk, &branch, &line))?;
        if let Some(variable) = webhook {
            let status = report::status(&desk.view(&desk.journal()));
            if let Err(error) = webhook::notify(&line, variable, &status) {
                progress.say(&format!("The webhook was not told: {error:#}"));
            }
        }
        Ok((desk, pushed))
    }

    /// Checks out the goal's branch, which may hold the only copy of the goal.
    fn enter(&self, progress: &Progress, stop: &Stop) -> Result<(Branch, Place)> {
        let (project, config) = (self.project, Config::load(&self.project.dir)?);
        let line = Line::new(run::host_for(&config, &[], stop));
        let branches = Branches::open(project, &config, self.level, &line)?;
        let on_branch = |id: &str| branches.contract_of(id, &line);
        let place = match self.wanted {
            Wanted::Objective(text, id) => {
                goal::place_of(project, &bootstrap::goal_id_among(&project.dir, text, id, &on_branch)?)
            }
            Wanted::Goal(name) => {
                goal::find(project, name).or_else(|missing| match name.or(config.active_goal.as_deref()) {
                    Some(id) if on_branch(id)?.is_some() => Ok(goal::place_of(project, id)),
                    _ => Err(missing),
                })?
            }
        };
        Ok((branches.enter(&place, &line, &|line| progress.say(line))?, place))
    }

    /// `place` is known already if the goal has a branch. `drafts` gets the files that `--objective` makes.
    fn load(
        &self,
        place: Option<Place>,
        branch: Option<&mut Branch>,
        options: &Options,
        progress: &Progress,
        drafts: &mut Vec<PathBuf>,
    ) -> Result<Goal> {
        let project = self.project;
        let (objective, id) = match self.wanted {
            Wanted::Goal(name) => return Goal::load(project, place.map_or_else(|| goal::find(project, name), Ok)?),
            Wanted::Objective(objective, id) => (objective, place.as_ref().map(|place| place.id.as_str()).or(id)),
        };
        run::assemble(&Config::load(&project.dir)?, options)?;
        let created = init::create(project, objective, id)?;
        drafts.extend(created.wrote_config.then(|| config::FILES[0].into()));
        if created.wrote_contract {
            drafts.push(created.contract.clone());
            init::describe(&created).iter().for_each(|line| progress.say(line));
            branch.map_or(Ok(()), |branch| branch.note_draft(&created.contract))?;
        }
        Goal::load(project, goal::place_of(project, &created.id))
    }
}
