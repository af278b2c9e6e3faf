//! Keeps the conversations that agents can go on with, so that no model reads the same thing twice.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::Conversation;
use crate::file_io::write_atomically;
use crate::journal::State;
use crate::workspace::ObjectId;

/// A conversation, and what its agent knows.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedConversation {
    pub agent: String,
    pub dir: PathBuf,
    pub conversation: Conversation,
    #[serde(rename = "stretch")]
    pub generation: Generation,
    /// The tree as the conversation's last turn left it.
    pub tree: ObjectId,
    /// The last iteration that it worked on. If there is one, the agent has been told the worker's rules.
    pub iteration: Option<u32>,
}

/// When the run started, and how often its agents have had to start afresh since, as after a stall. A conversation
/// goes on only within its generation.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Generation(Option<Timestamp>, u32);

impl Generation {
    pub fn of(state: &State) -> Generation {
        Generation(state.started, state.prompt_context.conversation_epoch)
    }
}

pub struct Conversations {
    /// It exists only between sessions, as a crash may leave a conversation in the middle of a turn.
    file: PathBuf,
    saved: Mutex<Vec<SavedConversation>>,
}

impl Conversations {
    pub fn open(goal_state_dir: &Path) -> Conversations {
        let file = goal_state_dir.join("conversations.json");
        let mut saved = Vec::new();
        if let Ok(json) = fs::read(&file)
            && fs::remove_file(&file).is_ok()
        {
            saved = serde_json::from_slice(&json).unwrap_or_default();
        }
        Conversations { file, saved: Mutex::new(saved) }
    }

    /// Takes out an agent's conversation. No other turn gets it until it is put back.
    pub fn take(&self, agent: &str, dir: &Path, generation: Generation) -> Option<SavedConversation> {
        let mut all = self.lock();
        all.retain(|saved| saved.generation == generation && saved.dir.exists());
        let index = all.iter().position(|saved| saved.agent == agent && saved.dir == dir)?;
        Some(all.swap_remove(index))
    }

    pub fn put(&self, saved: SavedConversation) {
        let mut all = self.lock();
        all.retain(|other| other.agent != saved.agent || other.dir != saved.dir);
        all.push(saved);
    }

    pub fn has(&self, agent: &str, generation: Generation) -> bool {
        self.lock().iter().any(|saved| saved.agent == agent && saved.generation == generation)
    }

    /// A failure is ignored: the next session then begins with fresh conversations.
    pub fn save(&self) {
        let all = self.lock();
        if !all.is_empty()
            && let Ok(json) = serde_json::to_vec(&*all)
        {
            let _ = write_atomically(&self.file, &json);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<SavedConversation>> {
        self.saved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
