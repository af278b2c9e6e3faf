//! Finds where a goal's branch has got to, here and on the remote, and checks it out.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::Branch;
use super::origin::Origin;
use super::start::{Start, Survey};
use super::switch::Switch;
use crate::config::{self, Config};
use crate::contract::{Contract, Place};
use crate::delivery::github::GitHub;
use crate::delivery::pull_request::Pulls;
use crate::delivery::remote::Remote;
use crate::delivery::{Anchor, Level, Line, worktree};
use crate::journal::Cause;
use crate::workspace::{Git, Project};
use crate::{goal, process};

/// The goals' branches of one repository.
pub struct Branches {
    pub(super) project: Project,
    pub(super) git: Git,
    pub(super) level: Level,
    prefix: String,
    /// The branch that a person has checked out.
    current: Option<String>,
    pub(super) remote: Option<Remote>,
    pub(super) pulls: Option<Pulls>,
    /// The goals of a batch fetch and switch one at a time.
    turn: Option<std::fs::File>,
}

impl Branches {
    /// Refuses whatever is known to fail, before any money is spent.
    pub fn open(project: &Project, config: &Config, level: Level, line: &Line) -> Result<Branches> {
        let git = project.git.clone().context("there is no git repository")?;
        let current =
            git.branch().or_else(|| std::env::var(process::BATCH_VARIABLE).ok()).filter(|name| !name.is_empty());
        let (prefix, mut remote, mut pulls) = (config.branch_prefix.clone(), None, None);
        if level >= Level::Push {
            let github = GitHub::from_environment()?;
            let remote = remote.insert(Remote::find(&git, &github)?);
            pulls = (level == Level::PullRequest).then(|| Pulls::new(&github, &remote.url)).transpose()?;
            remote.look(line, &[format!("{prefix}*")].into_iter().chain(current.clone()).collect::<Vec<_>>())?;
        }
        let turn = Some(worktree::take_turn(&git)?);
        Ok(Branches { project: project.clone(), git, level, prefix, current, remote, pulls, turn })
    }

    /// The contract of a goal that may exist only on its branch.
    pub fn contract_of(&self, id: &str, line: &Line) -> Result<Option<Contract>> {
        let (name, path) = (format!("{}{id}", self.prefix), goal::place_of(&self.project, id).contract);
        let (local, remote) = self.tips(&name, line)?;
        let content = remote.or(local).and_then(|tip| self.git.file_at(&tip, &self.project.prefix.join(&path)));
        content.map(|content| Contract::parse(&content, &path)).transpose()
    }

    fn tips(&self, name: &str, line: &Line) -> Result<(Option<String>, Option<String>)> {
        let local = self.git.commit(&format!("refs/heads/{name}"));
        let remote = self.remote.as_ref().map(|remote| remote.fetch_branch(line, name, local.is_some()));
        Ok((local, remote.transpose()?.flatten()))
    }

    /// Checks out the goal's branch where its run has got to, or makes it.
    pub fn enter(mut self, place: &Place, line: &Line, say: &dyn Fn(&str)) -> Result<Branch> {
        let (git, name) = (self.git.clone(), self.name_for(&place.id)?);
        let (folder, head) = (self.project.prefix.join("goals").join(&place.id), git.commit("HEAD"));
        let (local, remote) = self.tips(&name, line)?;
        if self.current.is_none() && [&local, &remote].contains(&&head) && Origin::at(&git, "HEAD", &folder).is_some() {
            // CI checks branches out detached.
            self.current = Some(name.clone());
        }
        let (base, from_base) = self.base(&name);
        let was_deleted =
            self.remote.is_some() && remote.is_none() && local.is_some() && local == git.commit(&last_seen(&name));
        let bases = self.bases(base.as_ref(), from_base, line)?;
        let survey = Survey { name: &name, folder: &folder, local, remote, was_deleted, bases };
        let start = survey.start(&self)?;
        let (target, goes_on) = (start.commit(), matches!(start, Start::Continue(_)));
        let mut origin = match &start {
            Start::Continue(tip) => self.origin_of(&place.id, tip).unwrap_or(Origin { base, ..Origin::default() }),
            Start::Follow { tip, .. } => {
                Origin { start: target.clone(), ..self.origin_of(&place.id, tip).unwrap_or_default() }
            }
            Start::Anew(start) => Origin { base, start: start.clone(), ..Origin::default() },
        };
        if let Start::Anew(Some(base)) = &start
            && let Some(tip) = survey.local.as_ref().filter(|tip| !git.is_ancestor(tip, base))
        {
            git.keep_aside(tip)?;
            say(&format!("{name} was merged or deleted, so it starts anew. What it held stays in commit {tip:.12}."));
        }

        let configs = config::FILES.map(|file| self.project.prefix.join(file));
        let contract = self.project.prefix.join(&place.contract);
        let switch = Switch {
            project: &self.project,
            git: &git,
            folder: &folder,
            contract: &contract,
            configs: &configs,
            from_base,
        };
        let made_on = git.branch().or(head.clone()).filter(|_| survey.local.is_none() && target == head);
        let switched = switch.to(&name, target.as_deref(), &mut origin.sources)?;
        if let Some(shelf) = &switched.shelf {
            say(&format!(
                "{name} has later versions of the goal's files. Your uncommitted ones are kept in {}",
                shelf.display()
            ));
        }
        if let Start::Follow { tip, .. } = &start {
            let (source, unedited) = (format!("--source={tip}"), format!(":(exclude){}", contract.display()));
            git.output(&["restore", &source, "--", &folder.to_string_lossy(), &unedited])?;
        }
        origin.write(&self.project.goal_state(&place.id))?;
        self.remember(&name, survey.remote.as_deref())?;
        if target != survey.local || !goes_on {
            self.drop_foreign_journal(place, &folder, goes_on)?;
        }
        self.fetch_history(place, &name, &origin, line)?;
        say(&format!("{} branch {name}", if goes_on { "Going on with" } else { "Starting" }));

        self.turn = None;
        let superseded = survey.remote.clone().filter(|tip| survey.merged_into(&git, tip).is_some());
        let (anchor, brought) = (Anchor::here(&git, true), switched.brought);
        Ok(Branch {
            name,
            anchor,
            repository: self,
            folder,
            origin,
            brought,
            superseded,
            made_on,
            found: Default::default(),
        })
    }

    fn name_for(&self, id: &str) -> Result<String> {
        let name = format!("{}{id}", self.prefix);
        ensure!(
            self.git.output(&["check-ref-format", "--branch", &name]).is_ok(),
            "`{name}` cannot be a branch's name\nnext: rename the goal's folder"
        );
        ensure!(
            self.remote.as_ref().is_none_or(|remote| remote.default_branch.as_ref() != Some(&name)),
            "{name} is the remote's default branch, which visidog never pushes to\nnext: give the goal another id"
        );
        // Older versions of git would take it without a word.
        if let Some(holder) = self.git.holder_of(&name) {
            bail!("{name} is checked out in {}\nnext: run the goal there", holder.display());
        }
        Ok(name)
    }

    fn origin_of(&self, id: &str, tip: &str) -> Option<Origin> {
        let folder = self.project.prefix.join("goals").join(id);
        let kept = Origin::kept(&self.project.goal_state(id));
        let kept = kept.filter(|kept| kept.start.as_ref().is_some_and(|start| self.git.is_ancestor(start, tip)));
        Origin::at(&self.git, tip, &folder).or(kept)
    }

    /// The branch to merge into, and whether HEAD is on it. On a goal's branch, it is the one that its origin names.
    fn base(&self, name: &str) -> (Option<String>, bool) {
        let on_goal = self.current.as_ref().and_then(|current| current.strip_prefix(&self.prefix));
        match on_goal.and_then(|id| self.origin_of(id, "HEAD")) {
            Some(origin) => (origin.base, false),
            None if self.current.as_deref() == Some(name) => (None, false),
            None => (self.current.clone(), true),
        }
    }

    /// The commits that the goal's work could have been merged into. A new branch begins on the first.
    fn bases(&mut self, base: Option<&String>, from_base: bool, line: &Line) -> Result<Vec<String>> {
        let here = if from_base { Some("HEAD".into()) } else { base.map(|base| format!("refs/heads/{base}")) };
        let mut bases = Vec::from_iter(here.and_then(|revision| self.git.commit(&revision)));
        if let Some(remote) = &mut self.remote {
            if let Some(base) = base.filter(|base| !from_base && remote.head(base).is_none()) {
                remote.look(line, std::slice::from_ref(base))?;
            }
            let base = base.filter(|base| remote.head(base).is_some()).or(remote.default_branch.as_ref());
            let theirs = base.map(|base| remote.fetch_branch(line, base, false)).transpose()?.flatten();
            // Nobody keeps a local base up to date while a goal's branch is checked out.
            let is_behind =
                |ours: &String| !from_base && theirs.as_ref().is_some_and(|theirs| self.git.is_ancestor(ours, theirs));
            bases.retain(|ours| !is_behind(ours));
            bases.extend(theirs);
        }
        bases.dedup();
        Ok(bases)
    }

    /// This machine's journal may be of a branch that was deleted, or that lost to another machine's.
    fn drop_foreign_journal(&self, place: &Place, folder: &Path, goes_on: bool) -> Result<()> {
        let ours = goal::read_journal(&self.project, place)?.state;
        let path = self.git.root.join(folder).join("journal.jsonl");
        let exported = crate::journal::Journal::parse(&std::fs::read(&path).unwrap_or_default(), &path, &path)?.state;
        if (goes_on || ours.delivery.branch.is_some())
            && (ours.started, ours.spent.turns) != (exported.started, exported.spent.turns)
        {
            goal::retire_journal(&self.project, &place.id)?;
        }
        Ok(())
    }

    /// A shallow clone lacks the commit whose tests the run is held to.
    fn fetch_history(&self, place: &Place, name: &str, origin: &Origin, line: &Line) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let state = goal::read_journal(&self.project, place)?.state;
        let began = state.originals_commit.iter().filter(|_| !state.ended_by(Cause::Verified));
        began.chain(&origin.start).try_for_each(|commit| remote.fetch_commit(line, commit, name))
    }

    /// Notes the remote's tip, so that a branch that was deleted there is told from one that was never pushed.
    pub(super) fn remember(&self, name: &str, tip: Option<&str>) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        for reference in [last_seen(name), format!("refs/remotes/{}/{name}", remote.name)] {
            self.git.output(&tip.map_or(["update-ref", "-d", &reference], |tip| ["update-ref", &reference, tip]))?;
        }
        Ok(())
    }

    /// Whether the branch changes anything besides the runner's own files.
    pub(super) fn has_work(&self, origin: &Origin, tip: &str) -> bool {
        let own = ["goals", "GOAL.md", "memory/wiki/goal-*.md"].iter().chain(&config::FILES);
        let own: Vec<String> =
            own.map(|path| format!(":(exclude){}", self.project.prefix.join(path).display())).collect();
        origin.start.as_ref().is_none_or(|start| {
            let diff = ["diff-tree", "--quiet", "-r", "--end-of-options", start, tip, "--"];
            self.git.output(&diff.into_iter().chain(own.iter().map(String::as_str)).collect::<Vec<_>>()).is_err()
        })
    }
}

fn last_seen(name: &str) -> String {
    format!("refs/visidog/pushed/{name}")
}
