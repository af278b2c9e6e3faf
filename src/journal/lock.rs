//! Allows one runner for each work tree, with a lock that the operating system releases when the runner dies.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::Usage;
use crate::error::UserError;
use crate::file_io::make_private_folder;
use crate::ids::GoalId;

/// The lock file is rewritten in place at this size, which works on a full disk too.
const LOCK_FILE_SIZE: usize = 4096;

pub struct Lock {
    /// A folder of the work tree. Its lock keeps out a runner that uses another state folder.
    work_tree: Option<File>,
    /// Keeps other runners out, and names the holder. Only runners lock it, so a failure to lock it is final.
    file: File,
    /// A second lock, which `status` and `stop` can test and wait for without keeping a runner out.
    alive: File,
    /// The previous holder, if it died without finishing.
    pub crashed_holder: Option<LockHolder>,
}

/// The runner that has the lock. It writes this into the lock file every second.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LockHolder {
    pub pid: u32,
    pub since: Timestamp,
    pub project: PathBuf,
    /// Empty until the command has found its goal.
    pub goal: GoalId,
    #[serde(rename = "pulse")]
    pub heartbeat: Option<Heartbeat>,
}

/// The time and the tokens that the journal doesn't have yet, and that a crash would otherwise lose.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub at: Timestamp,
    pub clock_ms: u64,
    /// The number of each running turn, with its usage so far.
    pub turns: Vec<(u32, Usage)>,
}

/// The error for a work tree that another runner has locked. It gives exit code 6.
#[derive(Debug)]
pub struct WorkTreeBusy;

impl std::error::Error for WorkTreeBusy {}

impl std::fmt::Display for WorkTreeBusy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("another runner holds this work tree")
    }
}

impl WorkTreeBusy {
    fn held_by(holder: Option<LockHolder>) -> anyhow::Error {
        let who = match holder {
            Some(LockHolder { pid, goal, since, .. }) if goal.is_empty() => format!("pid {pid}, since {since:.0}"),
            Some(LockHolder { pid, goal, since, .. }) => format!("pid {pid} on goal {goal}, since {since:.0}"),
            None => "it is starting or ending".to_owned(),
        };
        anyhow::Error::new(UserError::new(who, "wait for it, or end it with `visidog stop`")).context(WorkTreeBusy)
    }

    /// The other runner keeps its state in another folder, so its lock file can't be read.
    fn held_by_unknown() -> anyhow::Error {
        let hint = "wait for it, or run `visidog stop` with the same HOME and XDG_STATE_HOME as that runner";
        anyhow::Error::new(UserError::new("it has another HOME or XDG_STATE_HOME", hint)).context(WorkTreeBusy)
    }
}

impl Lock {
    pub fn take(state_dir: &Path) -> Result<Lock> {
        let open = |name| -> std::io::Result<File> {
            make_private_folder(state_dir)?;
            File::options().create(true).truncate(false).write(true).open(state_dir.join(name))
        };
        let cannot_lock = || format!("cannot lock {}", state_dir.display());
        let file = open("lock").with_context(cannot_lock)?;
        let alive = open("alive").with_context(cannot_lock)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(WorkTreeBusy::held_by(Lock::read_holder(state_dir))),
            taken => taken.with_context(cannot_lock)?,
        }
        alive.lock().with_context(cannot_lock)?;
        Ok(Lock { work_tree: None, file, alive, crashed_holder: Lock::read_holder(state_dir) })
    }

    /// Also locks a folder of the work tree. Some network file systems can't lock a folder, which is not an error.
    pub fn also_lock(&mut self, folder: &Path) -> Result<()> {
        self.work_tree = File::open(folder).ok();
        match self.work_tree.as_ref().map(File::try_lock) {
            Some(Err(TryLockError::WouldBlock)) => Err(WorkTreeBusy::held_by_unknown()),
            _ => Ok(()),
        }
    }

    pub fn write_holder(&self, holder: &LockHolder) -> Result<()> {
        let padded = format!("{:<LOCK_FILE_SIZE$}", serde_json::to_string(holder)?);
        self.file.write_all_at(padded.as_bytes(), 0).context("cannot write the lock file")
    }

    /// Erases the holder from the lock file, so that the next runner finds no crash to recover from.
    pub fn clear_holder(&self) {
        let _ = self.file.write_all_at(&[b' '; LOCK_FILE_SIZE], 0);
    }

    /// Remembers a `stop` that could not be journalled on a full disk. It sets a file's length, which takes no space.
    pub fn remember_stop(&self) {
        let _ = self.alive.set_len(1);
    }

    pub fn forget_stop(&self) {
        let _ = self.alive.set_len(0);
    }

    pub fn was_stopped(&self) -> bool {
        self.alive.metadata().is_ok_and(|file| file.len() > 0)
    }

    /// The current holder, or the last one if it died.
    pub fn read_holder(state_dir: &Path) -> Option<LockHolder> {
        let bytes = fs::read(state_dir.join("lock")).ok()?;
        serde_json::Deserializer::from_slice(&bytes).into_iter().next()?.ok()
    }

    /// When the lock file was last written.
    pub fn last_written(&self) -> Option<Timestamp> {
        self.file.metadata().and_then(|file| file.modified()).ok()?.try_into().ok()
    }

    pub fn is_held(state_dir: &Path) -> bool {
        let Ok(alive) = File::open(state_dir.join("alive")) else { return false };
        matches!(alive.try_lock_shared(), Err(TryLockError::WouldBlock))
    }

    pub fn wait_until_free(state_dir: &Path) {
        let _ = File::open(state_dir.join("alive")).and_then(|file| file.lock_shared());
    }
}
