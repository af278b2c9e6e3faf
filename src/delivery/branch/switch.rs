//! Checks out a goal's branch, and brings along the contract and config that the user has just edited.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::paths::GoalPaths;
use crate::delivery::files::File;
use crate::delivery::index::{self, Index};
use crate::error::{OrUserError, UserError};
use crate::file_io::write_atomically;
use crate::ids::CommitId;
use crate::workspace::{Git, Project};
use crate::{process, text};

pub struct Switch<'a> {
    pub project: &'a Project,
    pub git: &'a Git,
    pub paths: &'a GoalPaths,
    /// HEAD is on the goal's base, so even a committed change to the contract or config is the user's edit.
    pub from_base: bool,
}

#[derive(Default)]
pub struct Switched {
    /// The folder with the user's uncommitted files, if the branch has replaced any of them.
    pub backup_dir: Option<PathBuf>,
    /// The committed files that were brought along.
    pub copied_from_base: Vec<PathBuf>,
}

impl Switch<'_> {
    /// Points `branch` at `commit` and checks it out. `source_hashes` is `Origin::sources`, which this updates.
    pub fn to(
        &self,
        branch: &str,
        commit: Option<&CommitId>,
        source_hashes: &mut BTreeMap<PathBuf, String>,
    ) -> Result<Switched> {
        let git = self.git;
        let root = &git.root;
        let earlier_hashes = source_hashes.clone();
        let mut sources = Vec::new();
        for path in self.paths.sources() {
            let Ok(content) = fs::read(root.join(&path)) else { continue };
            if self.from_base {
                source_hashes.insert(path.clone(), text::sha256(&content));
            }
            sources.push((path, content));
        }
        let head = git.resolve_commit("HEAD")?;
        let Some(commit) = commit.filter(|commit| head.as_ref() != Some(*commit)) else {
            if git.current_branch()?.as_deref() != Some(branch) {
                git.output(&["switch", "--quiet", "--no-track", "-C", branch])
                    .or_user_error(|| cannot_switch(branch))?;
            }
            return Ok(Switched::default());
        };

        let index = Index::from_head(self.project, git)?;
        index.add_recursively(&self.paths.all())?;
        let uncommitted = index.staged_paths()?;
        let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ").to_string();
        let backup_dir = self.project.state.join("before-switch").join(now);
        let replaced = self.switch_with_backup(branch, commit, &uncommitted, &backup_dir)?;

        let mut copied_from_base = Vec::new();
        for (path, content) in sources {
            let is_uncommitted = uncommitted.contains(&path);
            let is_edit = match earlier_hashes.get(&path) {
                _ if is_uncommitted && path != self.paths.contract => true,
                // An unchanged contract must not replace the branch's, to which the run has added criteria and a plan.
                Some(hash) => *hash != text::sha256(&content) && (self.from_base || is_uncommitted),
                None => is_uncommitted,
            };
            if is_edit || !root.join(&path).exists() {
                write_atomically(&root.join(&path), &content)?;
                if !is_uncommitted {
                    copied_from_base.push(path);
                }
            }
        }

        let differs = |path: &PathBuf| fs::read(root.join(path)).ok() != fs::read(backup_dir.join(path)).ok();
        // A batch's worktree has only copies of the user's files.
        if replaced.iter().any(differs) && !process::is_in_batch() {
            return Ok(Switched { backup_dir: Some(backup_dir), copied_from_base });
        }
        let _ = fs::remove_dir_all(backup_dir);
        Ok(Switched { backup_dir: None, copied_from_base })
    }

    /// Moves the `uncommitted` files to `backup_dir`, switches, and puts back those that `commit` lacks.
    /// Returns the others, which are now as `commit` has them.
    fn switch_with_backup(
        &self,
        branch: &str,
        commit: &CommitId,
        uncommitted: &[PathBuf],
        backup_dir: &Path,
    ) -> Result<Vec<PathBuf>> {
        let git = self.git;
        let root = &git.root;
        let backed_up: Vec<&PathBuf> = uncommitted.iter().filter(|path| root.join(path).is_file()).collect();
        for path in &backed_up {
            copy_file(path, root, backup_dir)?;
            fs::remove_file(root.join(path))?;
        }
        let switched = git.output(&["switch", "--quiet", "--no-track", "--no-overwrite-ignore", "-C", branch, commit]);
        let mut replaced = Vec::new();
        for path in backed_up {
            if switched.is_ok() && git.file_at(commit, path).is_ok_and(|found| found.is_some()) {
                replaced.push(path.clone());
            } else {
                copy_file(path, backup_dir, root)?;
            }
        }
        switched.or_user_error(|| cannot_switch(branch))?;
        index::restore_from_head(git, &replaced)?;
        Ok(replaced)
    }
}

fn copy_file(path: &Path, from_dir: &Path, to_dir: &Path) -> Result<()> {
    let file = File::read(&from_dir.join(path)).with_context(|| format!("cannot read {}", path.display()))?;
    file.write(&to_dir.join(path))
}

fn cannot_switch(branch: &str) -> UserError {
    UserError::new(
        format!("cannot switch to {branch}"),
        format!("commit or stash the changes that are in the way, or work where {branch} is checked out"),
    )
}
