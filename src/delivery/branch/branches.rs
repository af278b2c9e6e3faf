//! Checks out a goal's branch where its run has got to, or creates it.

use anyhow::{Context, Result, bail, ensure};

use super::base::{BaseMerge, BaseUpdate};
use super::discovery::{BranchCopy, Copies, Discovery};
use super::goal_branch::GoalBranch;
use super::local::LocalBranch;
use super::memory::{self, SessionMemory};
use super::origin::Origin;
use super::publish::Publisher;
use super::repository::Repository;
use super::restart::{self, EarlierFiles, StartingPoint};
use super::resume;
use super::state::{Restore, StateRef};
use super::switch::Switch;
use crate::config::Config;
use crate::contract::{Contract, GoalLocation};
use crate::delivery::files::Files;
use crate::delivery::{Comment, CommitTarget, DeliveryLevel, RemoteCalls, comments, github, pull_request, worktree};
use crate::error::{Explanation, OrUserError, UserError};
use crate::ids::{CommitId, GoalId};
use crate::workspace::Project;
use crate::{goal, process};

/// Gives access to the branches of a repository's goals, before one of them is checked out.
pub struct GoalBranches {
    repository: Repository,
    /// The branch that the user has checked out.
    current_branch: Option<String>,
    /// Makes the goals of a batch fetch and switch one at a time.
    lock: std::fs::File,
}

impl GoalBranches {
    /// Checks the remote and the token, so that what is known to fail does so before any money is spent.
    pub fn open(project: &Project, config: &Config, level: DeliveryLevel, calls: &RemoteCalls) -> Result<GoalBranches> {
        let mut repository = Repository::open(project, config, level)?;
        let current_branch = repository.git.current_branch()?.or_else(|| std::env::var(process::BATCH_VARIABLE).ok());
        let current_branch = current_branch.filter(|name| !name.is_empty());
        if level >= DeliveryLevel::Push {
            repository.connect(current_branch.as_deref(), calls)?;
        }
        let lock = worktree::lock_repository(&repository.git)?;
        Ok(GoalBranches { repository, current_branch, lock })
    }

    /// The goal whose pull request this workflow runs for.
    pub fn goal_of_event(&self, calls: &RemoteCalls) -> Result<Option<GoalId>> {
        let (Some(api), Some(number)) = (&self.repository.api, github::pull_request_of_event()) else {
            return Ok(None);
        };
        let pull =
            pull_request::get(api, calls, number).with_context(|| format!("cannot read pull request {number}"))?;
        let Some(id) = self.repository.goal_of_branch(&pull.head.branch) else { return Ok(None) };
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
        Ok(Some(id))
    }

    /// Reads a goal's contract from its state, its branch or the memory ref. The work tree need not have it.
    pub fn contract_of(&self, id: &GoalId, calls: &RemoteCalls) -> Result<Option<Contract>> {
        let repository = &self.repository;
        let location = goal::location_of(&repository.project, id);
        let paths = repository.paths(&location);
        let copies = Copies::read(repository, id, &paths, calls)?;
        let contract_in = |files: &Files| Some(files.get(&paths.contract)?.content.clone());
        let mut content = None;
        for copy in [copies.remote, copies.local] {
            if let Some(state) = &copy.state {
                content = contract_in(&state.files);
            } else if let Some(tip) = &copy.tip {
                content = repository.git.file_at(tip, &paths.contract)?;
            }
            if content.is_some() {
                break;
            }
        }
        if content.is_none() {
            content = contract_in(&memory::merged_files(repository, &memory::read(repository, calls)?, id));
        }
        content.map(|content| Contract::parse(&content, &location.contract_path)).transpose()
    }

    /// Checks out the goal's branch, merges its base, and writes the saved state's files into the work tree.
    /// `say` prints a line of progress.
    pub fn enter(
        mut self,
        location: &GoalLocation,
        update: BaseUpdate,
        calls: &RemoteCalls,
        say: &dyn Fn(&str),
    ) -> Result<GoalBranch> {
        let git = &self.repository.git.clone();
        let id = &location.id;
        let name = self.usable_branch_name(id)?;
        let paths = self.repository.paths(location);

        // Find out what exists, and which commit and state to go on from.
        let copies = Copies::read(&self.repository, id, &paths, calls)?;
        let head = git.resolve_commit("HEAD")?;
        if self.current_branch.is_none() && is_at_tip(head.as_ref(), &copies) {
            // CI checks branches out detached.
            self.current_branch = Some(name.clone());
        }
        let start = self.starting_point(calls)?;
        let found = Discovery::run(&mut self.repository, id, copies, start.base.as_deref(), &paths, calls)?;
        let live_tip = found.live_tip(git)?;
        let latest = live_tip.as_ref().map(|tip| found.latest_copy(git, tip));
        let saved = latest.and_then(|copy| copy.state.as_ref());
        let mut origin = match latest {
            Some(copy) => copy.origin.clone().unwrap_or(Origin { base: start.base.clone(), ..Origin::default() }),
            None => {
                if let Some(reason) = restart::reason(&found) {
                    say(&reason);
                }
                restart::new_origin(&mut self.repository, &found, &start, calls)?
            }
        };
        if let Some(pull) = &found.pull
            && !pull.is_open()
        {
            origin.earlier_pull = pull.number;
        }

        // Switch to that commit.
        let destination = live_tip.clone().or(origin.start.clone());
        if let (Some(local_tip), Some(destination)) = (&found.local.tip, &destination)
            && !git.is_ancestor(local_tip, destination)
        {
            git.keep_reachable(local_tip)?;
            say(&format!("The earlier local commits of {name} are kept in commit {local_tip:.12}."));
        }
        let previous_branch = git.current_branch()?;
        let was_on_branch = previous_branch.as_ref() == Some(&name);
        if was_on_branch {
            resume::discard_saved_changes(git, &paths, found.local.state.as_ref())?;
        }
        let is_created_at_head = found.local.tip.is_none() && destination == head;
        let created_from =
            if is_created_at_head { previous_branch.or(head.map(|head| head.to_string())) } else { None };
        let earlier_sources = origin.sources.clone();
        let from_base = start.is_on_base && (live_tip.is_none() || self.is_on_base_of(&origin, &found));
        let switch = Switch { project: &self.repository.project, git, paths: &paths, from_base };
        let switched = switch.to(&name, destination.as_ref(), &mut origin.sources)?;
        if let Some(backup) = &switched.backup_dir {
            say(&format!(
                "{name} has later versions of the goal's files. Your uncommitted ones are kept in {}",
                backup.display()
            ));
        }
        origin.save_local(&self.repository.project.goal_state(id))?;
        self.repository.record_remote_tip(&name, found.remote.tip.as_ref())?;
        say(&format!("{} branch {name}", if live_tip.is_some() { "Going on with" } else { "Starting" }));

        // Bring the goal's files up to date.
        let memory_files = memory::read(&self.repository, calls)?;
        let target = CommitTarget::on_goal_branch(git)?;
        let comments = self.unanswered_comments(&found, calls)?;
        let mut earlier_files = EarlierFiles::new(memory::merged_files(&self.repository, &memory_files, id));
        let copied_from_base = switched.copied_from_base;
        let mut local =
            LocalBranch { repository: self.repository, id: id.clone(), name, paths, origin, target, copied_from_base };
        let mut conflicts = Vec::new();
        if live_tip.is_some() {
            let run = resume::choose_run(&local, &found, destination.as_ref(), saved)?;
            if let Some(base) = &found.base {
                let mut merge = BaseMerge { branch: &mut local, base, calls, conflicts: &mut conflicts };
                if let Err(error) = merge.run(update, &run.state, &comments) {
                    say(&format!("{} has moved, but is not taken in: {}", base.name, Explanation::of(&error)));
                }
            }
            if let Some(saved) = saved {
                // A batch's new worktree has only copies of the main checkout's files.
                let is_disk_current = run.is_from_this_machine && (was_on_branch || !process::is_in_batch());
                let previous = found.local.state.as_ref();
                Restore { branch: &local, previous, earlier_sources: &earlier_sources, is_disk_current }
                    .apply(saved)?;
            }
        } else {
            earlier_files.clear_earlier_run(&local, location, &found)?;
        }
        let contract_as_found = std::fs::read(git.root.join(&local.paths.contract)).ok();
        resume::fetch_originals(&local, location, calls)?;
        let memory = SessionMemory::begin(&local, &memory_files)?;
        drop(self.lock);

        Ok(GoalBranch {
            name: local.name.clone(),
            commit_target: local.target.clone(),
            comments,
            conflicts,
            contract_before_session: contract_as_found,
            local,
            created_from,
            earlier_files,
            memory,
            state: StateRef::new(saved.cloned()),
            publisher: Publisher::new(&found),
        })
    }

    fn usable_branch_name(&self, id: &GoalId) -> Result<String> {
        let Repository { git, remote, .. } = &self.repository;
        let name = self.repository.branch_name(id);
        ensure!(
            git.output(&["check-ref-format", "--branch", &name]).is_ok(),
            UserError::new(format!("`{name}` cannot be a branch's name"), "rename the goal's folder")
        );
        ensure!(
            remote.as_ref().is_none_or(|remote| remote.default_branch.as_ref() != Some(&name)),
            UserError::new(
                format!("{name} is the remote's default branch, which visidog never pushes to"),
                "give the goal another id"
            )
        );
        // Older versions of git would silently check it out a second time.
        if let Some(worktree) = git.other_worktree_on(&name)? {
            bail!(UserError::new(format!("{name} is checked out in {}", worktree.display()), "run the goal there"));
        }
        Ok(name)
    }

    /// The base is the current branch. If that is a goal's branch, it is that goal's base instead.
    fn starting_point(&self, calls: &RemoteCalls) -> Result<StartingPoint> {
        let repository = &self.repository;
        let on_base = StartingPoint { base: self.current_branch.clone(), is_on_base: true };
        let Some(id) = self.current_branch.as_ref().and_then(|branch| repository.goal_of_branch(branch)) else {
            return Ok(on_base);
        };
        let paths = repository.paths(&goal::location_of(&repository.project, &id));
        let copies = Copies::read(repository, &id, &paths, calls)?;
        let origin = copies.local.origin.or(copies.remote.origin);
        // A merged goal has no state any more, but this machine's copy of its origin stays.
        let origin = origin.or_else(|| Origin::read_local(&repository.project.goal_state(&id)));
        Ok(match origin {
            Some(origin) => StartingPoint { base: origin.base, is_on_base: false },
            None if repository.config.branch_prefix.is_empty() => on_base,
            None => StartingPoint { base: None, is_on_base: false },
        })
    }

    /// Whether HEAD is on this goal's own base. Only there does a different contract count as the user's edit, and
    /// not on another branch or on a pull request's merge commit.
    fn is_on_base_of(&self, origin: &Origin, found: &Discovery) -> bool {
        match (&self.current_branch, &found.base) {
            (Some(current), _) => origin.base.as_ref().is_none_or(|base| base == current),
            (None, Some(base)) => self.repository.git.is_ancestor("HEAD", &base.commit),
            (None, None) => true,
        }
    }

    fn unanswered_comments(&self, found: &Discovery, calls: &RemoteCalls) -> Result<Vec<Comment>> {
        let open_pull = found.pull.as_ref().filter(|pull| pull.is_open());
        let (Some(api), Some(pull)) = (&self.repository.api, open_pull) else { return Ok(Vec::new()) };
        let comments = comments::list(api, calls, pull.number).or_user_error(|| {
            UserError::new(
                format!("cannot read the comments on pull request {}", pull.number),
                "check that the token has `pull-requests: write`, then run again",
            )
        })?;
        Ok(comments.into_unanswered())
    }
}

/// Whether `head` is the tip of the goal's branch, here or on the remote, and the branch has commits of its own.
fn is_at_tip(head: Option<&CommitId>, copies: &Copies) -> bool {
    let is_tip_of = |copy: &BranchCopy| {
        copy.tip.as_ref() == head && copy.origin.as_ref().is_some_and(|origin| origin.start.as_ref() != head)
    };
    is_tip_of(&copies.local) || is_tip_of(&copies.remote)
}
