//! Where the project is, and where visidog keeps its state about it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Git;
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
        let git = Git::around(&start);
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
        let private = private_state(&dir);
        let (root, state) = match (&git, private) {
            (Some(git), private) if !private.as_ref().is_ok_and(|state| state.exists()) => {
                (git.root.clone(), git.dir.join("visidog"))
            }
            (_, private) => (dir.clone(), private?),
        };
        let prefix = dir.strip_prefix(&root).unwrap_or(Path::new("")).to_owned();
        Ok(Project { git: git.filter(|git| git.root == root), dir, root, prefix, state })
    }

    /// The folder of the snapshots.
    pub fn store(&self) -> PathBuf {
        self.state.join("store")
    }

    /// The commit that is checked out.
    pub fn head(&self) -> Option<String> {
        self.git.as_ref()?.commit("HEAD")
    }

    /// The folder of one goal's journal and logs.
    pub fn goal_state(&self, id: &str) -> PathBuf {
        self.state.join("goals").join(self.goal_key(id))
    }

    /// Tells goals of the same name apart when several projects share a work tree.
    pub fn goal_key(&self, id: &str) -> String {
        match self.prefix.as_os_str().is_empty() {
            true => id.to_owned(),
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
        format!("visidog-{}-", short_hash(self.state.as_os_str().as_encoded_bytes()))
    }
}

/// visidog's folder in the user's state directory.
pub fn state_home() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(configured.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("visidog"))
}

fn private_state(dir: &Path) -> Result<PathBuf> {
    let base = state_home().context("this folder is in no git repository and there is no home folder to keep state in\nnext: set HOME or XDG_STATE_HOME")?;
    // The birth time keeps a new folder from inheriting the state of a deleted one at the same path.
    let born = std::fs::metadata(dir).and_then(|folder| folder.created()).ok();
    let born = born.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok()).unwrap_or_default();
    let key = short_hash([dir.as_os_str().as_encoded_bytes(), &born.as_nanos().to_le_bytes()].concat());
    let name = text::clip(&dir.file_name().unwrap_or_default().to_string_lossy(), 40);
    Ok(base.join(format!("{name}-{key}")))
}

fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    text::sha256(bytes).chars().take(12).collect()
}
