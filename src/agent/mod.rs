//! Runs agents: a turn goes in, and text, usage and a classified failure come out.

mod builtin;
mod cli;
mod command;
mod failure;
mod files;
mod interface;
mod json;
mod team;
mod transcript;
mod turn;
mod usage;

pub use failure::{Failure, FailureKind};
pub use files::{AGENT_FILES, is_agent_file};
pub use interface::{Agent, Reply};
pub use team::Team;
pub use turn::{Conversation, Turn, TurnObserver};
pub use usage::Usage;
