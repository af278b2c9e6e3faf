//! One runner per work tree, by a lock that the operating system lets go of when the runner dies.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::Usage;
use crate::error::UserError;
use crate::ids::GoalId;

/// The lock file is rewritten in place at this size, which works on a full disk too.
const NOTE_SIZE: usize = 4096;

pub struct Lock {
    /// The work tree itself, where runners need not agree on the folder of its state.
    folder: Option<File>,
    /// Locked against other runners. Nothing else ever locks it, so a failure to get it is final.
    file: File,
    /// Locked too, for `status` and `stop` to test and wait on without keeping a runner out.
    alive: File,
    /// What the last holder left, if it did not finish.
    pub abandoned: Option<Holder>,
}

/// What a runner says about itself, renewed every second.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub pid: u32,
    pub since: Timestamp,
    pub project: PathBuf,
    /// Empty until the command has found its goal.
    pub goal: GoalId,
    pub pulse: Option<Pulse>,
}

/// What a crash would otherwise lose: the time and tokens of the turns in progress.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pulse {
    pub at: Timestamp,
    pub clock_ms: u64,
    pub turns: Vec<(u32, Usage)>,
}

/// Another runner holds the work tree: exit code 6.
#[derive(Debug)]
pub struct Busy;

impl std::error::Error for Busy {}

impl std::fmt::Display for Busy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("another runner holds this work tree")
    }
}

impl Busy {
    fn with(holder: Option<Holder>) -> anyhow::Error {
        let who = match holder {
            Some(Holder { pid, goal, since, .. }) if goal.is_empty() => format!("pid {pid}, since {since:.0}"),
            Some(Holder { pid, goal, since, .. }) => format!("pid {pid} on goal {goal}, since {since:.0}"),
            None => "it is starting or ending".to_owned(),
        };
        anyhow::Error::new(UserError::new(who, "wait for it, or end it with `visidog stop`")).context(Busy)
    }

    /// The runner keeps its state in another folder, so nothing more is known of it.
    fn elsewhere() -> anyhow::Error {
        let hint = "wait for it, or run `visidog stop` with its values of those";
        anyhow::Error::new(UserError::new("it has another HOME or XDG_STATE_HOME", hint)).context(Busy)
    }
}

impl Lock {
    pub fn take(state: &Path) -> Result<Lock> {
        let open = |name| -> std::io::Result<File> {
            crate::text::make_private_folder(state)?;
            File::options().create(true).truncate(false).write(true).open(state.join(name))
        };
        let failed = || format!("cannot lock {}", state.display());
        let file = open("lock").with_context(failed)?;
        let alive = open("alive").with_context(failed)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(Busy::with(Lock::note(state))),
            taken => taken.with_context(failed)?,
        }
        alive.lock().with_context(failed)?;
        Ok(Lock { folder: None, file, alive, abandoned: Lock::note(state) })
    }

    /// Also locks a folder of the project's own. Some network file systems can't, which is no reason to refuse.
    pub fn extend_to(&mut self, folder: &Path) -> Result<()> {
        self.folder = File::open(folder).ok();
        match self.folder.as_ref().map(File::try_lock) {
            Some(Err(TryLockError::WouldBlock)) => Err(Busy::elsewhere()),
            _ => Ok(()),
        }
    }

    pub fn announce(&self, holder: &Holder) -> Result<()> {
        let note = format!("{:<NOTE_SIZE$}", serde_json::to_string(holder)?);
        self.file.write_all_at(note.as_bytes(), 0).context("cannot write the lock file")
    }

    /// Says that nothing is left to recover.
    pub fn release(&self) {
        let _ = self.file.write_all_at(&[b' '; NOTE_SIZE], 0);
    }

    /// Keeps a `stop` that the journal had no room for, as a file's length, which takes none.
    pub fn note_stop(&self, is_stopped: bool) {
        let _ = self.alive.set_len(is_stopped.into());
    }

    pub fn was_stopped(&self) -> bool {
        self.alive.metadata().is_ok_and(|file| file.len() > 0)
    }

    /// The present holder, or the last one if it died.
    pub fn note(state: &Path) -> Option<Holder> {
        let bytes = fs::read(state.join("lock")).ok()?;
        serde_json::Deserializer::from_slice(&bytes).into_iter().next()?.ok()
    }

    /// When the holder last renewed its note.
    pub fn last_sign_of_life(&self) -> Option<Timestamp> {
        self.file.metadata().and_then(|file| file.modified()).ok()?.try_into().ok()
    }

    pub fn is_held(state: &Path) -> bool {
        File::open(state.join("alive"))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn wait_until_free(state: &Path) {
        let _ = File::open(state.join("alive")).and_then(|file| file.lock_shared());
    }
}
