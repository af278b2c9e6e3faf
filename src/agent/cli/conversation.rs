//! Refers to a conversation that a CLI keeps in its own folder, so that a later turn can resume it by id.

use serde::{Deserialize, Serialize};

use super::turn_state::TurnState;
use crate::agent::{Conversation, Usage};

/// Every request pays for the whole conversation again, so beyond this a fresh one is cheaper whatever the window.
const MAX_CONTEXT_TOKENS: u64 = 140_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CliConversation {
    pub id: String,
    /// The usage of its turns so far. Some CLIs report only a running total.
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

impl CliConversation {
    /// Refuses an id that could be read as a flag, because it goes on a command line.
    pub fn load(conversation: &Conversation) -> Option<CliConversation> {
        CliConversation::deserialize(&conversation.0).ok().filter(|loaded| loaded.id.starts_with(char::is_alphanumeric))
    }

    /// The conversation as the turn left it, if it has an id.
    pub fn after(state: &TurnState) -> Option<CliConversation> {
        let mut usage = state.earlier_usage;
        usage.add(&state.usage);
        Some(CliConversation { id: state.conversation_id.clone().filter(|id| !id.is_empty())?, usage })
    }

    /// Whether the conversation is small enough to be continued.
    pub fn has_room(&self, state: &TurnState) -> bool {
        // Whatever is in the context was once paid for in full, so that sum is an upper bound.
        let size = state.context_tokens.unwrap_or(self.usage.tokens());
        size < state.context_window.map_or(MAX_CONTEXT_TOKENS, |window| MAX_CONTEXT_TOKENS.min(window / 10 * 7))
    }

    pub fn save(self) -> Option<Conversation> {
        serde_json::to_value(self).ok().map(Conversation)
    }
}
