//! Checks out a goal's branch where its run has got to, or makes it.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};

use super::memory::MEMORY_REF;
use super::origin::Origin;
use super::paths::Paths;
use super::publish::Pushed;
use super::state::{Restore, STATE_REFS, SavedState};
use super::survey::{Side, Survey};
use super::switch::Switch;
use super::{BaseUpdate, Branch, RESTORE};
use crate::config::Config;
use crate::contract::{Contract, Place};
use crate::delivery::api::Api;
use crate::delivery::files::{File, Files};
use crate::delivery::github::{self, GitHub};
use crate::delivery::remote::{Remote, branch_ref};
use crate::delivery::{Anchor, Comment, Level, RemoteCalls, index, worktree};
use crate::error::{OrUserError, UserError};
use crate::ids::{CommitId, GoalId};
use crate::journal::{Cause, Journal, State};
use crate::workspace::{Git, Project};
use crate::{goal, process};

/// The goals' branches of one repository.
pub struct Branches {
    pub(super) project: Project,
    pub(super) config: Config,
    pub(super) git: Git,
    pub(super) level: Level,
    /// The branch that a person has checked out.
    current: Option<String>,
    pub(super) remote: Option<Remote>,
    /// Present under `--pr`.
    pub(super) api: Option<Api>,
    /// The goals of a batch fetch and switch one at a time.
    turn: Option<std::fs::File>,
}

/// Where an invocation was started.
pub(super) struct Setting {
    /// The branch that new work would be merged into.
    pub base: Option<String>,
    /// HEAD is on that branch, and not on a goal's.
    pub is_on_base: bool,
}

impl Branches {
    /// Refuses whatever is known to fail, before any money is spent.
    pub fn open(project: &Project, config: &Config, level: Level, calls: &RemoteCalls) -> Result<Branches> {
        let git = project.git.clone().context("there is no git repository")?;
        let current =
            git.branch().or_else(|| std::env::var(process::BATCH_VARIABLE).ok()).filter(|name| !name.is_empty());
        let mut remote = None;
        let mut api = None;
        if level >= Level::Push {
            let github = GitHub::from_environment()?;
            let remote = remote.insert(Remote::find(&git, &github)?);
            if level == Level::PullRequest {
                ensure!(
                    github.token.is_some(),
                    UserError::new(
                        "--pr needs a GitHub token",
                        "set GITHUB_TOKEN or GH_TOKEN, or use --push and open the pull request yourself"
                    )
                );
                api = Some(Api::new(&github, &remote.url).context("--pr")?);
            }
            let mut references =
                vec![branch_ref(&format!("{}*", config.branch_prefix)), format!("{STATE_REFS}*"), MEMORY_REF.into()];
            references.extend(current.as_deref().map(branch_ref));
            remote.look(calls, &references)?;
        }
        let turn = Some(worktree::take_turn(&git)?);
        Ok(Branches { project: project.clone(), config: config.clone(), git, level, current, remote, api, turn })
    }

    pub(super) fn branch_of(&self, id: &GoalId) -> String {
        format!("{}{id}", self.config.branch_prefix)
    }

    /// The goal whose pull request a workflow's run is about.
    pub fn goal_of_event(&self, calls: &RemoteCalls) -> Result<Option<String>> {
        let Some((api, number)) = self.api.as_ref().zip(github::pull_of_event()) else { return Ok(None) };
        let pull = api.pull(calls, number).with_context(|| format!("cannot read pull request {number}"))?;
        let Some(id) = pull.head.branch.strip_prefix(&self.config.branch_prefix) else { return Ok(None) };
        ensure!(
            !pull.is_from_fork(),
            UserError::new(format!("pull request {number} is from a fork, so it is no goal's"), "name the goal to run")
        );
        ensure!(
            !pull.is_rejected(),
            UserError::new(
                format!("pull request {number} is closed, so there is no review to act on"),
                format!("to start again from the base, visidog run {id} --until-complete --pr")
            )
        );
        Ok(Some(id.into()))
    }

    /// The contract of a goal that may not be in the work tree.
    pub fn contract_of(&self, id: &GoalId, calls: &RemoteCalls) -> Result<Option<Contract>> {
        let place = goal::place_of(&self.project, id);
        let paths = Paths::of(&self.project, &self.config, &place);
        let (local, remote) = self.sides(id, &paths, calls)?;
        let saved = |files: &Files| Some(files.get(&paths.contract)?.content.clone());
        let mut content = [remote, local].iter().find_map(|side| match &side.state {
            Some(state) => saved(&state.files),
            None => self.git.file_at(side.tip.as_ref()?, &paths.contract),
        });
        if content.is_none() {
            content = saved(&self.merged_files(&self.memory(calls)?, id));
        }
        content.map(|content| Contract::parse(&content, &place.contract)).transpose()
    }

    pub fn enter(
        mut self,
        place: &Place,
        update: BaseUpdate,
        calls: &RemoteCalls,
        say: &dyn Fn(&str),
    ) -> Result<Branch> {
        let git = self.git.clone();
        let id = &place.id;
        let name = self.checked_name(id)?;
        let paths = Paths::of(&self.project, &self.config, place);
        let sides = self.sides(id, &paths, calls)?;
        let head = git.commit("HEAD");
        let is_at_tip =
            |side: &Side| side.tip == head && side.origin.as_ref().is_some_and(|origin| origin.start != head);
        if self.current.is_none() && (is_at_tip(&sides.0) || is_at_tip(&sides.1)) {
            // CI checks branches out detached.
            self.current = Some(name.clone());
        }
        let setting = self.setting(calls)?;
        let survey = self.survey(id, sides, setting.base.as_deref(), &paths, calls)?;

        let tip = survey.tip(&git)?;
        let latest = tip.as_ref().map(|tip| survey.latest(&git, tip));
        let saved = latest.and_then(|side| side.state.clone());
        let mut origin = match latest {
            Some(side) => side.origin.clone().unwrap_or(Origin { base: setting.base.clone(), ..Origin::default() }),
            None => self.new_origin(&survey, &setting, calls, say)?,
        };
        if let Some(closed) = survey.pull.as_ref().filter(|pull| !pull.is_open()) {
            origin.earlier_pull = closed.number;
        }
        let target = tip.clone().or(origin.start.clone());
        if let Some((ours, target)) = survey.local.tip.as_ref().zip(target.as_ref())
            && !git.is_ancestor(ours, target)
        {
            git.keep_aside(ours)?;
            say(&format!("What {name} held here stays in commit {ours:.12}."));
        }

        let was_on_branch = git.branch().as_ref() == Some(&name);
        if was_on_branch {
            self.put_back_saved_files(&paths, survey.local.state.as_ref())?;
        }
        let grown_out_of = origin.sources.clone();
        let made_on = git
            .branch()
            .or(head.as_ref().map(CommitId::to_string))
            .filter(|_| survey.local.tip.is_none() && target == head);
        let from_base = setting.is_on_base && (tip.is_none() || self.is_on_base_of(&origin, &survey));
        let switched = Switch { project: &self.project, git: &git, paths: &paths, from_base }.to(
            &name,
            target.as_deref(),
            &mut origin.sources,
        )?;
        if let Some(shelf) = &switched.shelf {
            say(&format!(
                "{name} has later versions of the goal's files. Your uncommitted ones are kept in {}",
                shelf.display()
            ));
        }
        origin.keep(&self.project.goal_state(id))?;
        self.remember(&name, survey.remote.tip.as_deref())?;
        say(&format!("{} branch {name}", if tip.is_some() { "Going on with" } else { "Starting" }));

        let memory = self.memory(calls)?;
        let mut branch = Branch {
            name,
            anchor: Anchor::here(&git, true),
            comments: self.unanswered_comments(&survey, calls)?,
            conflicts: Vec::new(),
            contract_as_found: None,
            id: id.clone(),
            merged: self.merged_files(&memory, id),
            left_behind: Files::new(),
            found: Default::default(),
            repository: self,
            paths,
            origin,
            brought: switched.brought,
            made_on,
            saved: Mutex::new(saved.clone()),
            pushed: Mutex::new(pushed(&survey)),
        };
        if tip.is_some() {
            let has_moved = target != survey.local.tip;
            let (run, is_ours) = branch.choose_run(place, saved.as_ref(), has_moved)?;
            if let Some(base) = &survey.base
                && let Err(error) = branch.follow_base(base, update, &run, calls)
            {
                say(&format!("{} has moved, but is not taken in: {error:#}", base.name));
            }
            // A batch's new worktree has copies of the main checkout's files.
            let is_disk_current = is_ours && (was_on_branch || !process::is_in_batch());
            let previous = survey.local.state.as_ref();
            let restore =
                Restore { git: &git, paths: &branch.paths, previous, sources: &grown_out_of, is_disk_current };
            saved.iter().try_for_each(|saved| restore.from(saved))?;
        } else {
            branch.begin_anew(place, &survey)?;
        }
        branch.contract_as_found = std::fs::read(git.root.join(&branch.paths.contract)).ok();
        branch.fetch_originals(place, calls)?;
        branch.found = branch.repository.borrow_notes(&memory, &branch.paths)?;
        branch.repository.turn = None;
        Ok(branch)
    }

    fn checked_name(&self, id: &GoalId) -> Result<String> {
        let name = self.branch_of(id);
        ensure!(
            self.git.output(&["check-ref-format", "--branch", &name]).is_ok(),
            UserError::new(format!("`{name}` cannot be a branch's name"), "rename the goal's folder")
        );
        ensure!(
            self.remote.as_ref().is_none_or(|remote| remote.default_branch.as_ref() != Some(&name)),
            UserError::new(
                format!("{name} is the remote's default branch, which visidog never pushes to"),
                "give the goal another id"
            )
        );
        // Older versions of git would take it without a word.
        if let Some(holder) = self.git.holder_of(&name) {
            bail!(UserError::new(format!("{name} is checked out in {}", holder.display()), "run the goal there"));
        }
        Ok(name)
    }

    /// On a goal's branch, the base is the one that its origin names.
    fn setting(&self, calls: &RemoteCalls) -> Result<Setting> {
        let on_base = Setting { base: self.current.clone(), is_on_base: true };
        let Some(id) = self.current.as_ref().and_then(|current| current.strip_prefix(&self.config.branch_prefix))
        else {
            return Ok(on_base);
        };
        let id = &GoalId::new(id);
        let paths = Paths::of(&self.project, &self.config, &goal::place_of(&self.project, id));
        let (local, remote) = self.sides(id, &paths, calls)?;
        // A goal that was merged has no state any more.
        let kept = || Origin::kept(&self.project.goal_state(id));
        Ok(match local.origin.or(remote.origin).or_else(kept) {
            Some(origin) => Setting { base: origin.base, is_on_base: false },
            None if self.config.branch_prefix.is_empty() => on_base,
            None => Setting { base: None, is_on_base: false },
        })
    }

    /// The contract of any other branch, or of a pull request's merge commit, is no edit of this goal's.
    fn is_on_base_of(&self, origin: &Origin, survey: &Survey) -> bool {
        match (&self.current, &survey.base) {
            (Some(current), _) => origin.base.as_ref().is_none_or(|base| base == current),
            (None, Some(base)) => self.git.is_ancestor("HEAD", &base.commit),
            (None, None) => true,
        }
    }

    /// Tracked files that only the runner has changed would be in the way of a switch or a merge. The state has them.
    fn put_back_saved_files(&self, paths: &Paths, saved: Option<&SavedState>) -> Result<()> {
        let mut tracked = paths.tracked_in(&self.git, "HEAD")?;
        tracked.retain(|path| {
            let on_disk = File::read(&self.git.root.join(path));
            let is_saved = saved.is_some_and(|saved| on_disk.is_some() && saved.files.get(path) == on_disk.as_ref());
            let is_changed = || on_disk.as_ref().map(|file| &file.content) != self.git.file_at("HEAD", path).as_ref();
            (is_saved || paths.is_bookkeeping(path)) && is_changed()
        });
        index::for_paths(&self.git, &RESTORE, tracked.iter().map(PathBuf::as_path))
    }

    fn unanswered_comments(&self, survey: &Survey, calls: &RemoteCalls) -> Result<Vec<Comment>> {
        let Some((api, pull)) = self.api.as_ref().zip(survey.pull.as_ref().filter(|pull| pull.is_open())) else {
            return Ok(Vec::new());
        };
        let comments = api.comments(calls, pull.number).or_user_error(|| {
            UserError::new(
                format!("cannot read the comments on pull request {}", pull.number),
                "check that the token has `pull-requests: write`, then run again",
            )
        })?;
        Ok(comments.into_unanswered())
    }

    /// Notes the remote's tip, so that a branch that was deleted there is told from one that was never pushed.
    pub(super) fn remember(&self, name: &str, tip: Option<&str>) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        for reference in [last_seen(name), format!("refs/remotes/{}/{name}", remote.name)] {
            match tip {
                Some(tip) => self.git.output(&["update-ref", &reference, tip])?,
                None => self.git.output(&["update-ref", "-d", &reference])?,
            };
        }
        Ok(())
    }

    pub(super) fn last_seen(&self, name: &str) -> Option<CommitId> {
        self.git.commit(&last_seen(name))
    }
}

fn last_seen(name: &str) -> String {
    format!("refs/visidog/pushed/{name}")
}

fn pushed(survey: &Survey) -> Pushed {
    let remote = &survey.remote;
    let in_pull = survey.pull.as_ref().and_then(|pull| pull.head.sha.as_ref());
    let is_ours = remote.origin.as_ref().is_some_and(|origin| origin.tip == remote.tip);
    Pushed {
        tip: remote.tip.clone(),
        state: remote.state.as_ref().map(|state| state.commit.clone()),
        fate: remote.fate,
        has_unkept_commits: !is_ours && in_pull != remote.tip.as_ref(),
        attempt: None,
    }
}

impl Branch {
    /// The run that goes on, and whether it is this machine's own. That may have lost to another machine's.
    fn choose_run(&self, place: &Place, saved: Option<&SavedState>, has_moved: bool) -> Result<(State, bool)> {
        let project = &self.repository.project;
        let read = |path: PathBuf| Journal::load(&path, &path).map(|journal| journal.state);
        let ours = read(goal::journal_path(project, &place.id))?;
        let theirs = match saved {
            Some(saved) => saved.run.clone(),
            None => read(self.git().root.join(self.paths.journal()))?,
        };
        // As after a plain `run` in a clone that has the branch, but not its state.
        let is_unrelated = theirs.started.is_some() && ours.started != theirs.started && ours.delivery.branch.is_none();
        let has_lost = has_moved && (ours.started != theirs.started || ours.spent.turns != theirs.spent.turns);
        if is_unrelated || has_lost {
            goal::retire_journal(project, &place.id)?;
            return Ok((theirs, false));
        }
        Ok(if ours.last_activity >= theirs.last_activity { (ours, true) } else { (theirs, false) })
    }

    /// A shallow clone lacks the commit whose tests the run is held to.
    fn fetch_originals(&self, place: &Place, calls: &RemoteCalls) -> Result<()> {
        let Some(remote) = &self.repository.remote else { return Ok(()) };
        let state = goal::read_journal(&self.repository.project, place)?.state;
        let began = state.originals_commit.iter().filter(|_| self.has_commits() || !state.ended_by(Cause::Verified));
        began.chain(&self.origin.start).try_for_each(|commit| remote.fetch_commit(calls, commit, &self.name))
    }
}
