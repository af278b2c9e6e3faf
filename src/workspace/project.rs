//! Where the project is, and where visidog keeps its state about it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Git, Saved, state};
use crate::ids::{CommitId, GoalId};
use crate::text;

#[derive(Clone, Debug)]
pub struct Project {
    /// Holds the config and `goals/`; commands run here.
    pub dir: PathBuf,
    /// What snapshots cover: the whole repository, since a proof may need a sibling folder.
    pub root: PathBuf,
    /// `dir` relative to `root`.
    pub prefix: PathBuf,
    pub git: Option<Git>,
    /// Outside the work tree: journals, snapshots, logs and the lock.
    pub state: PathBuf,
}

impl Project {
    /// The project in `start`, or the nearest one above it in the same repository.
    pub fn find(start: &Path) -> Result<Self> {
        let start = start.canonicalize().with_context(|| format!("cannot open the folder {}", start.display()))?;
        let found = Git::around(&start);
        let git = deleted_repository(&start, found.as_ref()).or(found);
        let top = git.as_ref().map_or(start.as_path(), |git| git.root.as_path());
        let has_goals =
            |dir: &&Path| ["goals", "GOAL.md"].iter().chain(&crate::config::FILES).any(|name| dir.join(name).exists());
        // A folder with a manifest of its own is a project of its own.
        let has_manifest = |dir: &&Path| {
            ["Cargo.toml", "package.json", "pyproject.toml", "go.mod"].iter().any(|name| dir.join(name).exists())
        };
        let mut above = start.ancestors().take_while(|dir| dir.starts_with(top));
        let dir = above.find(|dir| has_goals(dir) || has_manifest(dir)).filter(has_goals).unwrap_or(&start).to_owned();

        // A goal that began with no repository stays where it is if an agent runs `git init`.
        let root = match &git {
            Some(git) if !state::has_own(&dir) => git.root.clone(),
            _ => dir.clone(),
        };
        let git = git.filter(|git| git.root == root);
        let state = state::locate(&root, git.as_ref())?;
        let prefix = dir.strip_prefix(&root).unwrap_or(Path::new("")).to_owned();
        Ok(Project { git, dir, root, prefix, state })
    }

    /// The project that the command was given, which is the one around the current folder.
    pub fn current() -> Result<Self> {
        Project::find(Path::new("."))
    }

    /// The work tree and its repository, which a linked worktree has elsewhere.
    pub fn own_folders(&self) -> Vec<PathBuf> {
        let repository = self.git.iter().flat_map(|git| [git.dir.clone(), git.common.clone()]);
        [self.root.clone()].into_iter().chain(repository).collect()
    }

    /// The folder of the snapshots.
    pub fn store(&self) -> PathBuf {
        self.state.join("store")
    }

    /// The commit that is checked out.
    pub fn head(&self) -> Option<CommitId> {
        self.git.as_ref()?.commit("HEAD")
    }

    /// The folder of one goal's journal and logs.
    pub fn goal_state(&self, id: &GoalId) -> PathBuf {
        self.state.join("goals").join(self.goal_key(id))
    }

    /// Tells goals of the same name apart when several projects share a work tree.
    pub fn goal_key(&self, id: &GoalId) -> String {
        match self.prefix.as_os_str().is_empty() {
            true => id.to_string(),
            false => format!("{id}-{}", short_hash(self.prefix.as_os_str().as_encoded_bytes())),
        }
    }

    /// An absolute path as a path from the root, if it lies below it.
    pub fn inside(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&self.root).ok().filter(|rest| !rest.as_os_str().is_empty()).map(Path::to_owned)
    }

    /// A path from the root as the project's own globs and messages spell it.
    pub fn relative(&self, path: &Path) -> String {
        let shared =
            self.prefix.components().zip(path.components()).take_while(|(ours, theirs)| ours == theirs).count();
        let up = "../".repeat(self.prefix.components().count() - shared);
        format!("{up}{}", path.components().skip(shared).collect::<PathBuf>().display())
    }

    /// Starts the name of each temporary folder of this work tree.
    pub fn scratch_prefix(&self) -> String {
        format!("visidog-{}-", short_hash(state::first_path(&self.state).as_os_str().as_encoded_bytes()))
    }
}

/// The repository that a turn deleted before its runner died. Whoever takes the lock next puts it back.
fn deleted_repository(start: &Path, found: Option<&Git>) -> Option<Git> {
    let mut below_found = start.ancestors().take_while(|dir| found.is_none_or(|git| git.root != *dir));
    let root = below_found.find(|dir| state::existing(dir).is_some_and(|state| Saved::holds_repository(&state)))?;
    Some(Git { root: root.into(), dir: root.join(".git"), common: root.join(".git") })
}

fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    text::sha256(bytes).chars().take(12).collect()
}
