//! Where the project is, and where visidog keeps its state about it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::git::Git;
use super::state::location;
use crate::ids::{CommitId, GoalId};
use crate::text;

const MANIFESTS: [&str; 4] = ["Cargo.toml", "package.json", "pyproject.toml", "go.mod"];

#[derive(Clone, Debug)]
pub struct Project {
    /// The folder with the config and `goals/`. Commands run here.
    pub dir: PathBuf,
    /// The folder that snapshots cover. That is the whole repository, since a proof may need a sibling folder.
    pub root: PathBuf,
    /// `dir` relative to `root`.
    pub prefix: PathBuf,
    pub git: Option<Git>,
    /// The folder for journals, snapshots, logs and the lock. It lies outside the work tree.
    pub state: PathBuf,
}

impl Project {
    /// The project in `start`, or the nearest one above it in the same repository.
    pub fn find(start: &Path) -> Result<Self> {
        let start = start.canonicalize().with_context(|| format!("cannot open the folder {}", start.display()))?;
        let found = Git::containing(&start);
        let git = deleted_repository(&start, found.as_ref()).or(found);
        let top = git.as_ref().map_or(start.as_path(), |git| git.root.as_path());
        let dir = nearest_with_goals(&start, top).unwrap_or(&start).to_owned();

        // A goal that began with no repository stays where it is if an agent runs `git init`.
        let root = match &git {
            Some(git) if !location::is_root_of_state(&dir) => git.root.clone(),
            _ => dir.clone(),
        };
        let git = git.filter(|git| git.root == root);
        let state = location::locate(&root, git.as_ref())?;
        let prefix = dir.strip_prefix(&root).unwrap_or(Path::new("")).to_owned();
        Ok(Project { git, dir, root, prefix, state })
    }

    /// The project around the current folder.
    pub fn current() -> Result<Self> {
        Project::find(Path::new("."))
    }

    /// The work tree and its git directories, which lie elsewhere for a linked worktree.
    pub fn own_folders(&self) -> Vec<PathBuf> {
        let repository = self.git.iter().flat_map(|git| [git.dir.clone(), git.common_dir.clone()]);
        [self.root.clone()].into_iter().chain(repository).collect()
    }

    /// The folder of the snapshots.
    pub fn store_dir(&self) -> PathBuf {
        self.state.join("store")
    }

    /// The commit that is checked out.
    pub fn head(&self) -> Option<CommitId> {
        self.git.as_ref()?.resolve_commit("HEAD").ok().flatten()
    }

    /// The folder of one goal's journal and logs.
    pub fn goal_state(&self, id: &GoalId) -> PathBuf {
        self.state.join("goals").join(self.goal_key(id))
    }

    /// The name of a goal's state folder. It tells goals with the same id apart when projects share a work tree.
    pub fn goal_key(&self, id: &GoalId) -> String {
        if self.prefix.as_os_str().is_empty() {
            return id.to_string();
        }
        format!("{id}-{}", short_hash(self.prefix.as_os_str().as_encoded_bytes()))
    }

    /// Makes an absolute path relative to the root. `None` unless it lies below the root.
    pub fn relative_to_root(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&self.root).ok().filter(|rest| !rest.as_os_str().is_empty()).map(Path::to_owned)
    }

    /// Turns a path that is relative to the root into one relative to `dir`, as globs and messages spell it.
    pub fn display_path(&self, path: &Path) -> String {
        let shared =
            self.prefix.components().zip(path.components()).take_while(|(ours, theirs)| ours == theirs).count();
        let up = "../".repeat(self.prefix.components().count() - shared);
        format!("{up}{}", path.components().skip(shared).collect::<PathBuf>().display())
    }

    /// The start of the name of each temporary folder of this work tree.
    pub fn scratch_prefix(&self) -> String {
        format!("visidog-{}-", short_hash(location::original_path(&self.state).as_os_str().as_encoded_bytes()))
    }
}

/// The nearest folder from `start` up to `top` that has goals or a config.
fn nearest_with_goals<'a>(start: &'a Path, top: &Path) -> Option<&'a Path> {
    for dir in start.ancestors().take_while(|dir| dir.starts_with(top)) {
        if ["goals", "GOAL.md"].iter().chain(&crate::config::FILES).any(|name| dir.join(name).exists()) {
            return Some(dir);
        }
        // A folder with a manifest of its own is a project of its own.
        if MANIFESTS.iter().any(|name| dir.join(name).exists()) {
            return None;
        }
    }
    None
}

/// The repository that a turn deleted before its runner died. Whoever takes the lock next restores it.
fn deleted_repository(start: &Path, found: Option<&Git>) -> Option<Git> {
    let mut below_found = start.ancestors().take_while(|dir| found.is_none_or(|git| git.root != *dir));
    let root = below_found.find(|dir| location::existing(dir).is_some_and(|state| location::has_git_backup(&state)))?;
    Some(Git::at(root))
}

fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    text::sha256(bytes).chars().take(12).collect()
}
