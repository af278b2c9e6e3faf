//! What the runner gives an agent for one turn.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::usage::Usage;
use crate::config::Role;
use crate::ids::GoalId;
use crate::process::{Host, Job, Sandbox};

/// The idle limit of an agent that streams its progress, when the config sets none.
pub(super) const DEFAULT_IDLE: Duration = Duration::from_secs(600);

pub struct Turn<'a> {
    pub role: Role,
    pub goal: &'a GoalId,
    pub phase: Option<u32>,
    pub iteration: u32,
    /// With a conversation, this is only a further message.
    pub prompt: &'a str,
    /// The conversation to continue. It comes from this agent's reply to an earlier turn in the same folder.
    pub conversation: Option<&'a Conversation>,
    pub dir: &'a Path,
    pub time_limit: Duration,
    /// `execution.idle_timeout_seconds`, if the config sets it.
    pub idle_limit: Option<Duration>,
    /// What is left of the cost budget, for an agent that can enforce one itself.
    pub cost_left: Option<f64>,
    /// `--infinite` raises the temperature. An agent without one ignores it.
    pub temperature: Option<f32>,
    /// `None` if the sandbox is off, or the system has none.
    pub sandbox: Option<Sandbox>,
    /// Further environment for the agent's processes.
    pub env: Vec<(String, String)>,
    pub host: &'a Host,
    pub observer: &'a dyn TurnObserver,
}

impl Turn<'_> {
    /// Whether no later turn will continue this one's conversation. That is so for the verifier.
    pub(super) fn is_one_shot(&self) -> bool {
        self.role == Role::Verifier
    }

    /// Gives `job` this turn's folder, environment, time limit and sandbox.
    pub(super) fn configure(&self, mut job: Job) -> Job {
        let variables = [
            ("VISIDOG_ROLE", self.role.name().to_owned()),
            ("VISIDOG_MODE", if self.role.is_read_only() { "plan" } else { "act" }.to_owned()),
            ("VISIDOG_GOAL", self.goal.to_string()),
            ("VISIDOG_PHASE", self.phase.map(|phase| phase.to_string()).unwrap_or_default()),
            ("VISIDOG_ITERATION", self.iteration.to_string()),
        ];
        job.env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
        job.env.extend_from_slice(&self.env);
        Job {
            dir: self.dir.into(),
            time_limit: job.time_limit.or(Some(self.time_limit)),
            sandbox: self.sandbox.clone(),
            ..job
        }
    }
}

/// The callbacks through which the runner follows a turn in progress.
pub trait TurnObserver: Sync {
    /// Takes the turn's usage so far, and breaks when a budget is spent.
    fn on_usage(&self, so_far: &Usage) -> ControlFlow<()>;
    /// Takes a few words on what the agent is doing, for the progress display.
    fn on_activity(&self, doing: &str);
    /// Whether `undo` can bring back the present state of this file, given relative to the turn's folder.
    fn can_undo(&self, path: &Path) -> bool;
}

/// What an agent needs in order to go on where a turn ended. Only that agent reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation(pub serde_json::Value);
