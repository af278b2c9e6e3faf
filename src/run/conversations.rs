//! The conversations that agents can go on with, so that no model reads the same thing twice.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::Conversation;
use crate::journal::State;
use crate::text;
use crate::workspace::Id;

/// A conversation, and what its agent knows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Thread {
    pub agent: String,
    pub dir: PathBuf,
    pub conversation: Conversation,
    pub stretch: Stretch,
    /// As its last turn left it.
    pub tree: Id,
    /// The last iteration that it did. It has then been told the worker's rules.
    pub iteration: Option<u32>,
}

/// A part of one run, between two fresh starts.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stretch(Option<Timestamp>, u32);

impl Stretch {
    pub fn of(state: &State) -> Stretch {
        Stretch(state.started, state.relay.fresh_starts)
    }
}

pub struct Conversations {
    /// It holds them only between sessions, as a crash may leave one in the middle of a turn.
    file: PathBuf,
    threads: Mutex<Vec<Thread>>,
}

impl Conversations {
    pub fn open(goal_state: &Path) -> Conversations {
        let file = goal_state.join("conversations.json");
        let stored = std::fs::read(&file).ok().filter(|_| std::fs::remove_file(&file).is_ok());
        let threads = stored.and_then(|stored| serde_json::from_slice(&stored).ok()).unwrap_or_default();
        Conversations { file, threads: Mutex::new(threads) }
    }

    fn threads(&self) -> MutexGuard<'_, Vec<Thread>> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No other turn gets it until it is put back.
    pub fn take(&self, agent: &str, dir: &Path, stretch: Stretch) -> Option<Thread> {
        let mut threads = self.threads();
        threads.retain(|thread| thread.stretch == stretch && thread.dir.exists());
        let index = threads.iter().position(|thread| thread.agent == agent && thread.dir == dir)?;
        Some(threads.swap_remove(index))
    }

    pub fn put(&self, thread: Thread) {
        let mut threads = self.threads();
        threads.retain(|other| (&other.agent, &other.dir) != (&thread.agent, &thread.dir));
        threads.push(thread);
    }

    pub fn has(&self, agent: &str, stretch: Stretch) -> bool {
        self.threads().iter().any(|thread| thread.agent == agent && thread.stretch == stretch)
    }

    /// If this fails, the next session only begins fresh.
    pub fn save(&self) {
        let threads = self.threads();
        if let Some(stored) = serde_json::to_vec(&*threads).ok().filter(|_| !threads.is_empty()) {
            let _ = text::write_atomically(&self.file, &stored);
        }
    }
}
