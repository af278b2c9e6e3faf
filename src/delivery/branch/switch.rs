//! Checks out a goal's branch, and brings along the contract and config that a person has just edited.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::paths::Paths;
use crate::delivery::files::File;
use crate::delivery::index::{self, Index};
use crate::error::{OrUserError, UserError};
use crate::text;
use crate::workspace::{Git, Project};

pub struct Switch<'a> {
    pub project: &'a Project,
    pub git: &'a Git,
    pub paths: &'a Paths,
    /// HEAD is on no goal's branch, so even its committed files speak for the person.
    pub from_base: bool,
}

#[derive(Default)]
pub struct Switched {
    /// Holds uncommitted files that the branch has other versions of.
    pub shelf: Option<PathBuf>,
    /// Committed files that were brought along.
    pub brought: Vec<PathBuf>,
}

impl Switch<'_> {
    /// Points `branch` at `commit` and checks it out. `seen` is `Origin::sources`.
    pub fn to(&self, branch: &str, commit: Option<&str>, seen: &mut BTreeMap<PathBuf, String>) -> Result<Switched> {
        let git = self.git;
        let root = &self.git.root;
        let sources = self.paths.sources();
        let held: Vec<(&PathBuf, Vec<u8>)> =
            sources.iter().filter_map(|path| Some((path, fs::read(root.join(path)).ok()?))).collect();
        let hashes =
            held.iter().filter(|_| self.from_base).map(|(path, content)| ((*path).clone(), text::sha256(content)));
        let before = seen.clone();
        seen.extend(hashes);
        let Some(commit) = commit.filter(|commit| git.commit("HEAD").as_deref() != Some(commit)) else {
            if git.branch().as_deref() != Some(branch) {
                git.output(&["switch", "--quiet", "--no-track", "-C", branch]).or_user_error(|| refusal(branch))?;
            }
            return Ok(Switched::default());
        };

        let index = Index::new(self.project, git)?;
        index.add_below(&self.paths.own())?;
        let uncommitted = index.staged()?;
        let shelf = self
            .project
            .state
            .join("before-switch")
            .join(jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ").to_string());
        let shelved: Vec<&PathBuf> = uncommitted.iter().filter(|path| root.join(path).is_file()).collect();
        let copy = |from: &Path, to: &Path, path: &Path| {
            File::read(&from.join(path))
                .with_context(|| format!("cannot read {}", path.display()))?
                .write(&to.join(path))
        };
        for path in &shelved {
            copy(root, &shelf, path)?;
            fs::remove_file(root.join(path))?;
        }
        let switched = git.output(&["switch", "--quiet", "--no-track", "--no-overwrite-ignore", "-C", branch, commit]);
        let (in_branch, own): (Vec<&PathBuf>, Vec<&PathBuf>) =
            shelved.iter().partition(|path| switched.is_ok() && git.file_at(commit, path).is_some());
        own.iter().try_for_each(|path| copy(&shelf, root, path))?;
        switched.or_user_error(|| refusal(branch))?;
        index::for_paths(git, &super::RESTORE, in_branch.iter().map(|path| path.as_path()))?;

        let mut brought = Vec::new();
        for (path, content) in held {
            let is_uncommitted = uncommitted.contains(path);
            let is_edit = match before.get(path) {
                _ if is_uncommitted && *path != self.paths.contract => true,
                // The branch's contract has grown out of the one that was seen, with criteria and a plan.
                Some(hash) => *hash != text::sha256(&content) && (self.from_base || is_uncommitted),
                None => is_uncommitted,
            };
            if is_edit || !root.join(path).exists() {
                text::write_atomically(&root.join(path), &content)?;
                brought.extend((!is_uncommitted).then(|| path.clone()));
            }
        }
        let is_replaced = |path: &&PathBuf| fs::read(root.join(path)).ok() != fs::read(shelf.join(path)).ok();
        // A batch's worktree holds only copies.
        let shelf = match in_branch.iter().any(is_replaced) && !crate::process::is_in_batch() {
            true => Some(shelf),
            false => fs::remove_dir_all(shelf).ok().and(None),
        };
        Ok(Switched { shelf, brought })
    }
}

fn refusal(branch: &str) -> UserError {
    UserError::new(
        format!("cannot switch to {branch}"),
        format!("commit or stash the changes that are in the way, or work where {branch} is checked out"),
    )
}
