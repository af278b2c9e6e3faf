//! A goal's branch, which carries its work and its state from one machine to the next.

mod enter;
mod origin;
mod start;
mod switch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use enter::Branches;
use origin::Origin;

use super::index::{self, Index};
use super::{Anchor, Committer, Level, Line, Proposal, commit};
use crate::goal::Goal;
use crate::journal::State;
use crate::workspace::Git;
use crate::{bootstrap, memory, text};

/// Also in a sparse checkout that leaves the goal's folder out.
const RESTORE: [&str; 4] = ["checkout", "-q", "--ignore-skip-worktree-bits", "HEAD"];

pub struct Branch {
    pub name: String,
    pub anchor: Anchor,
    repository: Branches,
    /// The goal's folder, from the root.
    folder: PathBuf,
    origin: Origin,
    brought: Vec<PathBuf>,
    /// The remote's tip, if it was merged and the branch has begun again.
    superseded: Option<String>,
    /// Where HEAD was, if the branch has just been made there.
    made_on: Option<String>,
    found: Found,
}

/// The runner's files before the session.
#[derive(Default)]
struct Found {
    /// The goal's own were as the branch has them.
    saved: bool,
    shared_memory: BTreeMap<PathBuf, Vec<u8>>,
}

impl Branch {
    pub fn level(&self) -> Level {
        self.repository.level
    }

    fn git(&self) -> &Git {
        &self.repository.git
    }

    /// Goes back from a branch on which nothing has happened, if this invocation made it.
    pub fn abandon(&self) {
        let git = self.git();
        if let Some(earlier) = self.made_on.as_ref().filter(|earlier| git.commit(earlier) == git.commit("HEAD")) {
            let _ = git.output(&["checkout", "--quiet", earlier, "--"]);
            let _ = git.output(&["branch", "--quiet", "-D", &self.name]);
        }
    }

    /// Notes the contract that `--objective` has just written, so that the same draft is never taken for an edit.
    pub fn note_draft(&mut self, contract: &Path) -> Result<()> {
        let path = self.repository.project.prefix.join(contract);
        let hash = text::sha256(std::fs::read(self.git().root.join(&path))?);
        self.origin.sources.insert(path, hash);
        Ok(())
    }

    /// What the next machine needs besides the work. A config counts unless it is a person's uncommitted work.
    fn own_paths(&self, goal: &Goal) -> Vec<PathBuf> {
        let (git, prefix) = (self.git(), &goal.project.prefix);
        let is_ours = |path: &PathBuf| {
            git.file_at("HEAD", path).is_none()
                && std::fs::read(git.root.join(path)).is_ok_and(|text| bootstrap::wrote(&text))
        };
        let config = goal.config.path.as_ref().map(|path| prefix.join(path)).filter(is_ours);
        let files =
            memory::own_files(goal).into_iter().chain([goal.place.contract.clone()]).map(|path| prefix.join(path));
        files.chain(config).chain(self.brought.clone()).chain([self.folder.clone()]).collect()
    }

    /// Those of the goal's own files that differ from the branch's.
    fn unsaved(&self, goal: &Goal) -> Result<Vec<PathBuf>> {
        let index = Index::new(&goal.project, self.git())?;
        index.add_below(&self.own_paths(goal))?;
        index.staged()
    }

    /// Must precede the session.
    pub fn note_files(&mut self, goal: &Goal) -> Result<()> {
        self.found = Found { saved: self.unsaved(goal)?.is_empty(), shared_memory: shared_memory(goal) };
        Ok(())
    }

    /// The run as the branch's last commit has it, unless the goal's files had changed since.
    pub fn saved_state(&self) -> Option<State> {
        origin::journal_at(self.git(), "HEAD", &self.folder).filter(|_| self.found.saved).map(|journal| journal.state)
    }

    /// The memory files that all goals write would conflict between branches, and uncommitted they would
    /// be in the way of the next switch or pull. The goal's page has the notes, so they are put back.
    pub fn tidy_memory(&self, goal: &Goal) -> Result<()> {
        for path in shared_memory(goal).into_keys().filter(|_| goal.config.memory.per_goal_page) {
            match self.found.shared_memory.get(&path) {
                Some(content) => text::write_atomically(&path, content)?,
                None => std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        Ok(())
    }

    pub fn save(&self, goal: &Goal, committer: &Committer, message: &str) -> Result<()> {
        self.origin.write(&self.git().root.join(&self.folder))?;
        committer.paths(&self.own_paths(goal), message)
    }

    /// Puts back the goal's files, when a session has changed only their dates.
    pub fn discard_unsaved(&self, goal: &Goal) -> Result<()> {
        let unsaved = self.unsaved(goal)?;
        let saved = unsaved.iter().filter(|path| self.git().file_at("HEAD", path).is_some());
        index::for_paths(self.git(), &RESTORE, saved.map(PathBuf::as_path))
    }

    pub fn has_work(&self) -> bool {
        self.repository.has_work(&self.origin, "HEAD")
    }

    pub fn lacks_persons_edits(&self) -> bool {
        let runners = format!(":(exclude){}", self.repository.project.prefix.join("goals").display());
        self.git().output(&["status", "--porcelain", "--", &runners]).is_ok_and(|changes| !changes.is_empty())
    }

    /// Whether the remote has an unmerged branch of this name.
    pub fn is_on_remote(&self) -> bool {
        self.superseded.is_none()
            && self.repository.remote.as_ref().is_some_and(|remote| remote.head(&self.name).is_some())
    }

    pub fn has_commits(&self) -> bool {
        self.git().commit("HEAD") != self.origin.start
    }

    pub fn push(&self, line: &Line) -> Result<()> {
        let (git, remote) = (self.git(), self.repository.remote.as_ref().context("there is no remote")?);
        let mut tip = git.commit("HEAD").context("there is no commit")?;
        if let Some(merged) = self.superseded.as_ref().filter(|merged| !git.is_ancestor(merged, &tip)) {
            // After a squash the old commits are in no other branch. As a second parent they need no force.
            let message = format!("Begin {} again after its merge", self.name);
            let join = git.command(&["commit-tree", "HEAD^{tree}", "-p", &tip, "-p", merged, "-m", &message]);
            let join = commit::identity(git).into_iter().fold(join, |join, (name, value)| join.env(name, value));
            tip = String::from_utf8_lossy(&Git::finish(join)?).trim().to_owned();
            git.output(&["update-ref", "HEAD", &tip])?;
        }
        if remote.head(&self.name) != Some(&tip) {
            remote.push(line, &tip, &self.name)?;
        }
        self.repository.remember(&self.name, Some(&tip))
    }

    /// The pull request's address, if there is one.
    pub fn propose(&self, line: &Line, proposal: &Proposal) -> Result<Option<String>> {
        let Some((pulls, remote)) = self.repository.pulls.as_ref().zip(self.repository.remote.as_ref()) else {
            return Ok(None);
        };
        let base =
            self.origin.base.as_ref().filter(|base| remote.head(base).is_some()).or(remote.default_branch.as_ref());
        pulls.propose(line, &self.name, base.context("the remote has no default branch to merge into")?, proposal)
    }
}

fn shared_memory(goal: &Goal) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = std::fs::read_dir(goal.project.dir.join(goal.config.memory.folder)).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), std::fs::read(entry.path()).ok()?))).collect()
}
