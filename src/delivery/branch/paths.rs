//! Tells which of the repository's files are a goal's own, and what kind each is.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::origin;
use crate::config::{self, Config};
use crate::contract::GoalLocation;
use crate::delivery::index;
use crate::ids::CommitId;
use crate::memory;
use crate::workspace::{Git, Project};

const JOURNAL: &str = "journal.jsonl";
/// Any machine can write these again from the journal.
const VIEWS: [&str; 4] = ["SESSION_TIME_REPORT.md", "receipt.json", "status.json", "time-log.json"];

/// The paths of a goal's files, from the repository's root.
pub struct GoalPaths {
    pub folder: PathBuf,
    pub contract: PathBuf,
    pub configs: Vec<PathBuf>,
    /// The goal's page in the memory folder.
    pub notes: PathBuf,
    /// The files and folders that belong to any of the project's goals.
    all_goals: Vec<PathBuf>,
}

impl GoalPaths {
    pub fn new(project: &Project, config: &Config, location: &GoalLocation) -> GoalPaths {
        let prefix = &project.prefix;
        GoalPaths {
            folder: prefix.join("goals").join(&location.id),
            contract: prefix.join(&location.contract_path),
            configs: config::FILES.iter().map(|file| prefix.join(file)).collect(),
            notes: prefix.join(memory::page_path_in_project(config, &location.id)),
            all_goals: ["goals", "GOAL.md", config.memory.folder].iter().map(|path| prefix.join(path)).collect(),
        }
    }

    pub fn journal(&self) -> PathBuf {
        self.folder.join(JOURNAL)
    }

    pub fn origin(&self) -> PathBuf {
        self.folder.join(origin::FILE)
    }

    /// Whether only the runner reads and writes this file.
    pub fn is_bookkeeping(&self, path: &Path) -> bool {
        let name = path.strip_prefix(&self.folder).ok().and_then(Path::to_str);
        name.is_some_and(|name| VIEWS.contains(&name) || name == JOURNAL || name == origin::FILE)
    }

    pub fn is_plan(&self, path: &Path) -> bool {
        path.starts_with(self.folder.join("phases"))
    }

    /// The files that the user writes to steer the goal: the config and the contract.
    pub fn sources(&self) -> Vec<PathBuf> {
        self.configs.iter().chain([&self.contract]).cloned().collect()
    }

    /// All of the goal's files and folders.
    pub fn all(&self) -> Vec<PathBuf> {
        self.sources().into_iter().chain([self.folder.clone(), self.notes.clone()]).collect()
    }

    /// Whether it is a file of the project itself, and not one of a goal's.
    pub fn is_work(&self, path: &Path) -> bool {
        !self.all_goals.iter().chain(&self.configs).chain([&self.contract]).any(|own| path.starts_with(own))
    }

    /// The project's own files that differ between two commits. The list is empty if git can't compare them.
    pub fn changed_work(&self, git: &Git, before: &CommitId, after: &CommitId) -> Vec<PathBuf> {
        let mut changed = git.changed_between(before, after).unwrap_or_default();
        changed.retain(|path| self.is_work(path));
        changed
    }

    /// Whether two commits or trees differ in the project's own files. If git can't compare them, the answer is yes.
    pub fn work_differs(&self, git: &Git, before: &str, after: &str) -> bool {
        git.changed_between(before, after).map_or(true, |changed| changed.iter().any(|path| self.is_work(path)))
    }

    /// The goal's files that `revision` has.
    pub fn tracked_in(&self, git: &Git, revision: &str) -> Result<Vec<PathBuf>> {
        if git.resolve_commit(revision)?.is_none() {
            return Ok(Vec::new());
        }
        let list = ["--literal-pathspecs", "ls-tree", "-r", "-z", "--name-only", "--full-tree", revision, "--"];
        let arguments: Vec<PathBuf> = list.into_iter().map(PathBuf::from).chain(self.all()).collect();
        Ok(index::paths_in(&git.output(&arguments)?).map(Path::to_owned).collect())
    }
}
