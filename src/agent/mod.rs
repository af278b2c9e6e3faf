//! Agents: a turn goes in, and text, usage and a classified failure come out.

mod builtin;
mod cli;
mod command;
mod failure;
mod files;
mod json;
mod team;
mod transcript;
mod usage;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::{Effort, Role};
use crate::process::{Host, Job, Sandbox};
pub use files::{AGENT_FILES, is_agent_file};
pub use team::Team;
pub use usage::Usage;

pub trait Agent: Send + Sync {
    /// The agent, its model and its effort, such as `claude (claude-sonnet-4-5, low effort)`.
    fn name(&self) -> String;
    /// The kind of account that a turn would be billed to, in words.
    fn account(&self) -> String;
    /// Whether a turn's cost will be known, from the agent itself or from configured prices.
    fn knows_cost(&self) -> bool;
    /// Whether the agent reports tokens.
    fn counts_tokens(&self) -> bool;
    fn take(&self, turn: &Turn) -> Reply;
    /// Why no turn can start, with the remedy, as far as that is known without starting one.
    fn unavailable(&self) -> Option<String> {
        None
    }
    /// Where the agent keeps its login and state, which it writes even in a read-only turn. Its folders are made.
    fn own_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// For an agent that shows its progress, when the config sets no idle limit.
const DEFAULT_IDLE: Duration = Duration::from_secs(600);

pub struct Turn<'a> {
    pub role: Role,
    pub goal: &'a str,
    pub phase: Option<u32>,
    pub iteration: u32,
    /// With a conversation, this is only a further message.
    pub prompt: &'a str,
    /// From this agent's reply to an earlier turn in the same folder.
    pub conversation: Option<&'a Conversation>,
    pub dir: &'a Path,
    pub limit: Duration,
    /// `execution.idle_timeout_seconds`, if the config sets it.
    pub idle: Option<Duration>,
    /// What is left of the cost budget, for an agent that can enforce one itself.
    pub cost_left: Option<f64>,
    /// Raised by `--infinite`; an agent without a temperature ignores it.
    pub temperature: Option<f32>,
    /// Absent if the sandbox is off, or the system has none.
    pub sandbox: Option<Sandbox>,
    /// Further environment for the agent's processes.
    pub env: Vec<(String, String)>,
    pub host: &'a Host,
    pub watch: &'a dyn Watch,
}

impl Turn<'_> {
    /// Nothing follows from the verifier's conversation, so it isn't kept.
    fn stands_alone(&self) -> bool {
        self.role == Role::Verifier
    }

    /// Gives `job` this turn's folder, environment, time limit and sandbox.
    fn equip(&self, mut job: Job) -> Job {
        let own = [
            ("VISIDOG_ROLE", self.role.name().to_owned()),
            ("VISIDOG_MODE", if self.role.is_read_only() { "plan" } else { "act" }.to_owned()),
            ("VISIDOG_GOAL", self.goal.to_owned()),
            ("VISIDOG_PHASE", self.phase.map(|phase| phase.to_string()).unwrap_or_default()),
            ("VISIDOG_ITERATION", self.iteration.to_string()),
        ];
        job.env.extend(own.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(self.env.clone()));
        Job { dir: self.dir.into(), limit: job.limit.or(Some(self.limit)), sandbox: self.sandbox.clone(), ..job }
    }
}

/// The runner's view of a turn in progress.
pub trait Watch: Sync {
    /// Takes the turn's usage so far, and breaks when a budget is spent.
    fn usage(&self, so_far: &Usage) -> ControlFlow<()>;
    /// A few words on what the agent is doing, for the progress display.
    fn activity(&self, doing: &str);
    /// Whether `undo` can bring back the present state of this file, given relative to the turn's folder.
    fn can_undo(&self, path: &Path) -> bool;
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    pub usage: Usage,
    pub failure: Option<Failure>,
    /// A bounded record of the turn for the log. The runner redacts it.
    pub transcript: String,
    /// Absent if the agent can't go on from here, or is near its context limit. A turn that failed may have one.
    pub conversation: Option<Conversation>,
}

/// What an agent needs in order to go on where a turn ended. Only that agent reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation(pub serde_json::Value);

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    /// The cause in a sentence or two, with the remedy where there is one.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// Only a person can fix it: not installed, a bad key, no credit, an unknown model, denied permissions,
    /// a model that refuses the task.
    Unusable,
    /// The provider is overloaded or out of reach. The runner backs off.
    Overloaded,
    /// The provider took the request and sent nothing.
    Silent,
    /// A rate limit or a usage window, with its end if that is known.
    RateLimited(Option<jiff::Timestamp>),
    ContextOverflow,
    /// The conversation that it was given is gone. The runner asks again with a whole prompt.
    ConversationLost,
    /// The turn's or the idle limit ran out.
    TimedOut,
    /// [`Watch::usage`] broke, or the agent's own cost limit did.
    OverBudget,
    /// The run was told to stop.
    Stopped,
    /// Anything else, such as a non-zero exit.
    Failed,
}

impl FailureKind {
    /// The provider turned the turn down, so it is not work, an iteration or a stall.
    pub fn is_refusal(self) -> bool {
        use FailureKind::*;
        matches!(self, Unusable | Overloaded | Silent | RateLimited(_) | ContextOverflow | ConversationLost)
    }
}

/// The runner tells agents apart by name, so `details` are whatever sets one apart from another of its kind.
fn name_of(kind: &str, details: impl IntoIterator<Item = String>, effort: Option<Effort>) -> String {
    let details: Vec<String> = details.into_iter().chain(effort.map(|it| format!("{} effort", it.name()))).collect();
    if details.is_empty() { kind.into() } else { format!("{kind} ({})", details.join(", ")) }
}

/// An environment variable that is set and not blank, as CI leaves a missing secret blank.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
