//! Keeps the person's own index in step with the runner's commits.
//!
//! An index that lags behind a commit shows it as undone, and the person's next commit would revert it. So the
//! changes are staged there before the commit is made. A kill in between leaves them staged, which does no harm.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::index::{self, Difference, Index, Version};
use crate::error::UserError;
use crate::workspace::Git;

/// An editor's `git status` holds the lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

pub struct Staging<'a> {
    git: &'a Git,
    /// What the index had for each path that was staged.
    earlier: Vec<(PathBuf, Version)>,
    by_person: HashMap<PathBuf, Version>,
}

impl<'a> Staging<'a> {
    /// `changes` are those of `ours`, the index that will be committed.
    pub fn begin(git: &'a Git, ours: &Index, changes: &[Difference]) -> Result<Staging<'a>> {
        let by_person: HashMap<PathBuf, Version> =
            index::staged_by_person(git)?.into_iter().map(|staged| (staged.path, staged.after)).collect();
        let mut earlier = Vec::new();
        let mut wanted = Vec::new();
        for change in changes {
            let theirs = by_person.get(&change.path);
            let with_both = theirs.and_then(|theirs| combine(git, ours.scratch.path(), change, theirs));
            earlier.push((change.path.clone(), theirs.unwrap_or(&change.before).clone()));
            wanted.push((change.path.clone(), with_both.unwrap_or_else(|| change.after.clone())));
        }
        set(git, &wanted)?;
        Ok(Staging { git, earlier, by_person })
    }

    pub fn undo(self) -> Result<()> {
        set(self.git, &self.earlier)
    }

    /// Takes in what a hook has changed in the commit. The index holds the run's changes even if this fails.
    pub fn finish(self, parent: Option<&str>) {
        let in_commit = parent.and_then(|parent| self.git.changed_between(parent, "HEAD").ok()).unwrap_or_default();
        let paths = in_commit.iter().chain(self.earlier.iter().map(|(path, _)| path));
        let ours = paths.filter(|path| !self.by_person.contains_key(*path));
        let _ = await_lock(self.git)
            .and_then(|()| index::for_paths(self.git, &["reset", "-q"], ours.map(PathBuf::as_path)));
    }
}

pub fn await_lock(git: &Git) -> Result<()> {
    let lock = git.dir.join("index.lock");
    let began = Instant::now();
    while lock.exists() {
        ensure!(
            began.elapsed() < LOCK_PATIENCE,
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

fn set(git: &Git, entries: &[(PathBuf, Version)]) -> Result<()> {
    let mut lines = Vec::new();
    for (path, Version { mode, id }) in entries {
        lines.extend([format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
    }
    await_lock(git)?;
    Git::finish(git.command(&["update-index", "-z", "--index-info"]).stdin_bytes(lines)).map(drop)
}

/// The file with both what the person has staged and the run's change, if the two don't collide.
fn combine(git: &Git, scratch: &Path, change: &Difference, theirs: &Version) -> Option<Version> {
    let mut merge = vec![PathBuf::from("merge-file"), "-p".into()];
    for (name, version) in [("theirs", theirs), ("base", &change.before), ("ours", &change.after)] {
        let file = scratch.join(name);
        std::fs::write(&file, git.output(&["cat-file", "blob", &version.id]).ok()?).ok()?;
        merge.push(file);
    }
    let merged = git.output(&merge).ok()?;
    let id = Git::finish(git.command(&["hash-object", "-w", "--stdin"]).stdin_bytes(merged)).ok()?;
    let mode = if change.after.mode == change.before.mode { &theirs.mode } else { &change.after.mode };
    Some(Version { mode: mode.clone(), id: String::from_utf8_lossy(id.trim_ascii()).into() })
}
