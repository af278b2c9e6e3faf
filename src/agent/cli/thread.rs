//! A conversation that a CLI keeps in its own folder, and that a later turn names by id.

use serde::{Deserialize, Serialize};

use super::Seen;
use crate::agent::{Conversation, Usage};

/// Every request pays for the whole conversation again, so beyond this a fresh one is cheaper whatever the window.
const MOST_TOKENS: u64 = 140_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Thread {
    pub id: String,
    /// Of its turns so far, as some CLIs report only a running total.
    #[serde(with = "StoredUsage")]
    pub usage: Usage,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Usage")]
struct StoredUsage {
    input: u64,
    cached: u64,
    cache_write: u64,
    output: u64,
    cost_usd: Option<f64>,
}

impl Thread {
    /// The id goes on a command line, so it must not read as a flag.
    pub fn of(conversation: &Conversation) -> Option<Thread> {
        Thread::deserialize(&conversation.0).ok().filter(|thread| thread.id.starts_with(char::is_alphanumeric))
    }

    /// The conversation as the turn left it, if it has an id.
    pub fn after(seen: &Seen) -> Option<Thread> {
        let mut usage = seen.earlier;
        usage.add(&seen.usage);
        Some(Thread { id: seen.thread.clone().filter(|id| !id.is_empty())?, usage })
    }

    pub fn has_room(&self, seen: &Seen) -> bool {
        // Whatever is in the context was once paid for in full, so that sum is an upper bound.
        let size = seen.context.unwrap_or(self.usage.tokens());
        size < seen.window.map_or(MOST_TOKENS, |window| MOST_TOKENS.min(window / 10 * 7))
    }

    pub fn into_conversation(self) -> Option<Conversation> {
        serde_json::to_value(self).ok().map(Conversation)
    }
}
