//! Agents' turns.
//!
//! `runner` takes one turn: it picks an agent (`agents`), renders the prompt (`prompt`), and journals the outcome that
//! `work_outcome` or `read_only` makes of the reply. `planning` and `review` ask it for their turns.

mod agents;
mod conversations;
mod plan_outcome;
pub mod planning;
mod prompt;
mod read_only;
mod reply;
pub mod review;
mod runner;
mod task;
mod work_outcome;

pub use agents::{Agents, no_agent_ending};
pub use conversations::Conversations;
pub use read_only::ReadOnlyGuard;
pub use runner::TurnRunner;
pub use task::Assignment;
