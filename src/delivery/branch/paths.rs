//! Which of the repository's files are a goal's own, and what kind each is.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::origin;
use crate::config::{self, Config};
use crate::contract::Place;
use crate::delivery::index;
use crate::memory;
use crate::workspace::{Git, Project};

const JOURNAL: &str = "journal.jsonl";
/// Any machine can write these again from the journal.
const VIEWS: [&str; 4] = ["SESSION_TIME_REPORT.md", "receipt.json", "status.json", "time-log.json"];

/// All from the repository's root.
pub struct Paths {
    pub folder: PathBuf,
    pub contract: PathBuf,
    pub configs: Vec<PathBuf>,
    /// The goal's notes.
    pub page: PathBuf,
    /// Those of every goal of the project.
    all_goals: Vec<PathBuf>,
}

impl Paths {
    pub fn of(project: &Project, config: &Config, place: &Place) -> Paths {
        let prefix = &project.prefix;
        Paths {
            folder: prefix.join("goals").join(&place.id),
            contract: prefix.join(&place.contract),
            configs: config::FILES.iter().map(|file| prefix.join(file)).collect(),
            page: prefix.join(memory::page_of(config, &place.id)),
            all_goals: ["goals", "GOAL.md", config.memory.folder].iter().map(|path| prefix.join(path)).collect(),
        }
    }

    pub fn journal(&self) -> PathBuf {
        self.folder.join(JOURNAL)
    }

    pub fn origin(&self) -> PathBuf {
        self.folder.join(origin::FILE)
    }

    /// What only the runner reads and writes.
    pub fn is_bookkeeping(&self, path: &Path) -> bool {
        let name = path.strip_prefix(&self.folder).ok().and_then(Path::to_str);
        name.is_some_and(|name| VIEWS.contains(&name) || name == JOURNAL || name == origin::FILE)
    }

    pub fn is_plan(&self, path: &Path) -> bool {
        path.starts_with(self.folder.join("phases"))
    }

    /// The files that a person writes to steer the goal.
    pub fn sources(&self) -> Vec<PathBuf> {
        self.configs.iter().chain([&self.contract]).cloned().collect()
    }

    /// The goal's files and folders.
    pub fn own(&self) -> Vec<PathBuf> {
        self.sources().into_iter().chain([self.folder.clone(), self.page.clone()]).collect()
    }

    /// Whether it is a file of the project itself, and not one of a goal's.
    pub fn is_work(&self, path: &Path) -> bool {
        !self.all_goals.iter().chain(&self.configs).chain([&self.contract]).any(|own| path.starts_with(own))
    }

    /// Whether two commits or trees differ in the project itself. In doubt they do.
    pub fn work_differs(&self, git: &Git, before: &str, after: &str) -> bool {
        git.changed_between(before, after).map_or(true, |changed| changed.iter().any(|path| self.is_work(path)))
    }

    /// Those of the goal's files that a commit has.
    pub fn tracked_in(&self, git: &Git, commit: &str) -> Result<Vec<PathBuf>> {
        if git.commit(commit).is_none() {
            return Ok(Vec::new());
        }
        let list = ["--literal-pathspecs", "ls-tree", "-r", "-z", "--name-only", "--full-tree", commit, "--"];
        let arguments: Vec<PathBuf> = list.into_iter().map(PathBuf::from).chain(self.own()).collect();
        Ok(index::paths_in(&git.output(&arguments)?).map(Path::to_owned).collect())
    }
}
