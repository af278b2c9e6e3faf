//! Keeps the user's index in step with the runner's commits.
//!
//! An index that lags behind a commit shows it as undone, and the user's next commit would revert it. So the
//! changes are staged there before the commit is made. A kill in between leaves them staged, which does no harm.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::index::{self, Difference, Entry, Index, Version};
use crate::error::UserError;
use crate::ids::CommitId;
use crate::workspace::Git;

/// How long to wait for `index.lock`, which an editor's `git status` takes for a moment.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Changes that are staged in the user's index for a commit that is yet to be made.
pub struct Staging<'a> {
    git: &'a Git,
    /// The entries that staging replaced.
    replaced: Vec<Entry>,
    staged_by_user: HashMap<PathBuf, Version>,
}

impl<'a> Staging<'a> {
    /// Stages the changes of `to_commit` in the user's index too.
    pub fn begin(git: &'a Git, to_commit: &Index) -> Result<Staging<'a>> {
        let changes = to_commit.differences()?;
        let staged_by_user: HashMap<PathBuf, Version> =
            index::staged_by_user(git)?.into_iter().map(|staged| (staged.path, staged.after)).collect();
        let mut replaced = Vec::new();
        let mut entries = Vec::new();
        for change in changes {
            let users_version = staged_by_user.get(&change.path);
            let merged = users_version.and_then(|version| merge(git, to_commit.scratch_dir(), &change, version));
            replaced
                .push(Entry { path: change.path.clone(), version: users_version.unwrap_or(&change.before).clone() });
            entries.push(Entry { path: change.path, version: merged.unwrap_or(change.after) });
        }
        wait_for_index_lock(git)?;
        index::set_in_user_index(git, &entries)?;
        Ok(Staging { git, replaced, staged_by_user })
    }

    pub fn undo(self) -> Result<()> {
        wait_for_index_lock(self.git)?;
        index::set_in_user_index(self.git, &self.replaced)
    }

    /// Stages what a hook changed in the commit. Errors are ignored, as the index has the run's changes already.
    pub fn finish(self, parent: Option<&CommitId>) {
        let mut paths = parent.and_then(|parent| self.git.changed_between(parent, "HEAD").ok()).unwrap_or_default();
        paths.extend(self.replaced.into_iter().map(|entry| entry.path));
        paths.retain(|path| !self.staged_by_user.contains_key(path));
        if wait_for_index_lock(self.git).is_ok() {
            let _ = index::unstage(self.git, &paths);
        }
    }
}

pub fn wait_for_index_lock(git: &Git) -> Result<()> {
    let lock = git.dir.join("index.lock");
    let began = Instant::now();
    while lock.exists() {
        ensure!(
            began.elapsed() < LOCK_TIMEOUT,
            UserError::new(
                "git's index is locked, so nothing can be committed",
                format!(
                    "end the git command that holds {}, or remove that file if none does, then run again",
                    lock.display()
                )
            )
        );
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// Merges the run's change with what the user has staged in the same file. Returns `None` if they conflict.
fn merge(git: &Git, scratch: &Path, change: &Difference, users_version: &Version) -> Option<Version> {
    let mut arguments = vec![PathBuf::from("merge-file"), "-p".into()];
    for (name, version) in [("theirs", users_version), ("base", &change.before), ("ours", &change.after)] {
        let file = scratch.join(name);
        std::fs::write(&file, git.output(&["cat-file", "blob", &version.id]).ok()?).ok()?;
        arguments.push(file);
    }
    let merged = git.output(&arguments).ok()?;
    let id = Git::run_checked(git.command(&["hash-object", "-w", "--stdin"]).stdin_bytes(merged)).ok()?;
    let mode = if change.after.mode == change.before.mode { &users_version.mode } else { &change.after.mode };
    Some(Version { mode: mode.clone(), id: String::from_utf8_lossy(id.trim_ascii()).into() })
}
