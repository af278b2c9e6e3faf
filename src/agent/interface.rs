//! What every kind of agent can do, and what it replies with.

use std::path::PathBuf;

use super::failure::Failure;
use super::turn::{Conversation, Turn};
use super::usage::Usage;
use crate::config::Effort;

pub trait Agent: Send + Sync {
    /// The agent, its model and its effort, such as `claude (claude-sonnet-4-5, low effort)`.
    fn name(&self) -> String;
    /// The kind of account that a turn would be billed to, in words.
    fn account(&self) -> String;
    /// Whether a turn's cost will be known, from the agent itself or from configured prices.
    fn knows_cost(&self) -> bool;
    /// Whether the agent reports tokens.
    fn counts_tokens(&self) -> bool;
    /// Runs one turn. Errors are reported in the reply.
    fn take_turn(&self, turn: &Turn) -> Reply;
    /// Why no turn can start and how to fix that, if this is known without starting one.
    fn why_unavailable(&self) -> Option<String> {
        None
    }
    /// Where the agent keeps its login and state, which it writes even in a read-only turn. Creates missing folders.
    fn state_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    pub usage: Usage,
    pub failure: Option<Failure>,
    /// A bounded record of the turn for the log. The runner redacts it.
    pub transcript: String,
    /// `None` if the agent can't go on from here, or is near its context limit. A turn that failed may have one.
    pub conversation: Option<Conversation>,
}

impl Reply {
    /// The reply to a turn that could not start.
    pub(super) fn failed(failure: Failure) -> Reply {
        Reply { failure: Some(failure), ..Reply::default() }
    }
}

/// A name such as `claude (opus, low effort)`. The runner tells agents apart by name, so `details` must have whatever
/// sets one apart from another of its kind.
pub(super) fn agent_name(kind: &str, mut details: Vec<String>, effort: Option<Effort>) -> String {
    if let Some(effort) = effort {
        details.push(format!("{} effort", effort.name()));
    }
    if details.is_empty() { kind.into() } else { format!("{kind} ({})", details.join(", ")) }
}
