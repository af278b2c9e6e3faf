//! Finds where a goal's branch has got to, here and on the remote, and checks it out.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::Branch;
use super::origin::{Origin, is_merged, journal_at};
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
        let (git, name) = (self.git.clone(), format!("{}{}", self.prefix, place.id));
        ensure!(
            git.output(&["check-ref-format", "--branch", &name]).is_ok(),
            "`{name}` cannot be a branch's name\nnext: rename the goal's folder"
        );
        let default_branch = self.remote.as_ref().and_then(|remote| remote.default_branch.clone());
        ensure!(
            default_branch.as_ref() != Some(&name),
            "{name} is the remote's default branch, which visidog never pushes to\nnext: give the goal another id"
        );
        let (folder, head) = (self.project.prefix.join("goals").join(&place.id), git.commit("HEAD"));
        let (local, theirs) = self.tips(&name, line)?;
        if self.current.is_none() && [&local, &theirs].contains(&&head) && Origin::at(&git, "HEAD", &folder).is_some() {
            // CI checks branches out detached.
            self.current = Some(name.clone());
        }

        // On a goal's branch, the base is the one that its origin names.
        let on_goal = self.current.as_ref().and_then(|current| current.strip_prefix(&self.prefix));
        let kept = |id: &str| Origin::kept(&self.project.goal_state(id));
        let left = on_goal.and_then(|id| Origin::at(&git, "HEAD", &folder.with_file_name(id)).or_else(|| kept(id)));
        let own_kept = kept(&place.id).filter(|_| local.is_some());
        let from_base = left.is_none() && self.current.as_ref() != Some(&name);
        let base = if from_base { self.current.clone() } else { left.and_then(|origin| origin.base) };
        let bases = self.bases(base.as_ref(), from_base, line)?;
        let fresh = bases.first().cloned().or(head.clone());

        let merged_into = |tip: &String| bases.iter().find(|base| is_merged(&git, tip, base, &folder)).cloned();
        let was_deleted =
            self.remote.is_some() && theirs.is_none() && local.is_some() && local == git.commit(&last_seen(&name));
        let is_idle = |tip: &String| {
            Origin::at(&git, tip, &folder).is_some_and(|origin| origin.start != fresh && !self.has_work(&origin, tip))
                && journal_at(&git, tip, &folder).is_some_and(|journal| journal.state.ended_by(Cause::Verified))
        };
        let superseded = theirs.clone().filter(|tip| merged_into(tip).is_some());
        let ours = local.clone().filter(|tip| merged_into(tip).is_none() && !was_deleted);
        let live = self.furthest(&name, ours, theirs.clone().filter(|_| superseded.is_none()))?;
        // A COMPLETE goal that changed nothing has nothing to merge, so its branch follows the base.
        let idle = live.clone().filter(|tip| theirs.is_none() && is_idle(tip));
        let live = live.filter(|_| idle.is_none());
        let merged = theirs.iter().chain(&local).find_map(merged_into);
        let target = live.clone().or(merged).or(fresh);
        if let Some(tip) = local.as_ref().filter(|tip| was_deleted && merged_into(tip).is_none()) {
            git.output(&["update-ref", &format!("refs/visidog/deleted/{tip:.12}"), tip])?;
            say(&format!(
                "{name} was deleted on the remote, so the goal starts anew. Its earlier work stays in commit {tip:.12}."
            ));
        }

        let earlier = live.as_ref().or(idle.as_ref()).and_then(|tip| Origin::at(&git, tip, &folder).or(own_kept));
        let mut origin =
            earlier.unwrap_or(Origin { base, start: target.clone().filter(|_| live.is_none()), ..Origin::default() });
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
        let made_on = git.branch().or(head.clone()).filter(|_| local.is_none() && target == head);
        let switched = switch.to(&name, target.as_deref(), &mut origin.sources)?;
        if let Some(shelf) = &switched.shelf {
            say(&format!(
                "{name} has later versions of the goal's files. Your uncommitted ones are kept in {}",
                shelf.display()
            ));
        }
        if let Some(tip) = &idle {
            let (source, unedited) = (format!("--source={tip}"), format!(":(exclude){}", contract.display()));
            git.output(&["restore", &source, "--", &folder.to_string_lossy(), &unedited])?;
            origin.start.clone_from(&target);
        }
        origin.write(&self.project.goal_state(&place.id))?;
        self.remember(&name, theirs.as_deref())?;
        if target != local || live.is_none() {
            self.drop_foreign_journal(place, &folder, live.is_some())?;
        }
        self.fetch_history(place, &name, &origin, line)?;
        say(&format!("{} branch {name}", if live.is_some() { "Going on with" } else { "Starting" }));

        self.turn = None;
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

    fn furthest(&self, name: &str, ours: Option<String>, theirs: Option<String>) -> Result<Option<String>> {
        match (ours, theirs) {
            (Some(ours), Some(theirs)) if self.git.is_ancestor(&ours, &theirs) => Ok(Some(theirs)),
            (Some(ours), Some(theirs)) if !self.git.is_ancestor(&theirs, &ours) => bail!(
                "{name} here ({ours:.10}) and on the remote ({theirs:.10}) have diverged: another machine has worked on this goal\nnext: keep yours aside with `git branch -m {name} {name}-local`, then run again to go on from the remote's"
            ),
            (ours, theirs) => Ok(ours.or(theirs)),
        }
    }

    /// This machine's journal may be of a branch that was deleted, or that lost to another machine's.
    fn drop_foreign_journal(&self, place: &Place, folder: &Path, goes_on: bool) -> Result<()> {
        let ours = goal::read_journal(&self.project, place)?.state;
        let path = self.git.root.join(folder).join("journal.jsonl");
        let exported = crate::journal::Journal::parse(&std::fs::read(&path).unwrap_or_default(), &path, &path)?.state;
        if (goes_on || ours.branch.is_some()) && (ours.started, ours.turns) != (exported.started, exported.turns) {
            goal::retire_journal(&self.project, &place.id)?;
        }
        Ok(())
    }

    /// A shallow clone lacks the commit whose tests the run is held to.
    fn fetch_history(&self, place: &Place, name: &str, origin: &Origin, line: &Line) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let state = goal::read_journal(&self.project, place)?.state;
        let began = state.base_commit.iter().filter(|_| !state.ended_by(Cause::Verified));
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
