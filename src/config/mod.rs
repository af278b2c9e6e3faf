//! `goal.config.yml`: what the project's checks are, who works on it, and within what limits.

mod agent_keys;
mod agents;
mod file;
mod globs;
mod goal_mode;
mod load;
pub(crate) mod source;
#[cfg(test)]
mod tests;
pub(crate) mod values;
pub(crate) mod yaml;

use std::path::PathBuf;

pub use agents::{AgentSpec, Agents, Api, ApiAgent, Cli, CliAgent, CommandAgent, Effort, OpenAiWire, Price, Role};
pub use globs::Globs;
pub use load::{read_holdout, schema};

/// Where the config is looked for, in order, and goal-mode's list of models. All are sealed.
pub const FILES: [&str; 3] = ["goal.config.yml", ".cursor/goal.config.yml", ".cursor/goal.models.yml"];

/// The config with every default filled in.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file that was read, relative to the project.
    pub path: Option<PathBuf>,
    /// Keys of goal-mode that were accepted and have no effect.
    pub inert_keys: Vec<String>,
    pub active_goal: Option<String>,
    pub agents: Agents,
    pub setup: Option<String>,
    /// In the order written.
    pub checks: Vec<Check>,
    pub budget: Budget,
    pub execution: Execution,
    /// `drift.allowed_paths`: prefixes or globs. Empty allows everything.
    pub allowed_paths: Vec<String>,
    pub protect: Vec<String>,
    pub sandbox: SandboxKeys,
    /// `pass_env`: variables that children see although they are withheld by default.
    pub pass_env: Vec<String>,
    /// `notify.webhook_env`.
    pub webhook_env: Option<String>,
    /// `intake.docs`.
    pub intake_docs: Vec<String>,
    pub memory: Memory,
    /// `cloud_agent.branch_prefix`, else `goal/`.
    pub branch_prefix: String,
}

impl Default for Config {
    fn default() -> Self {
        file::File::default().into_config()
    }
}

/// The paths are as written.
#[derive(Clone, Debug)]
pub struct SandboxKeys {
    pub enabled: bool,
    pub writable: Vec<String>,
    pub readable: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub command: String,
    /// True unless the config says otherwise.
    pub required: bool,
    pub timeout_seconds: Option<u64>,
    pub fix: Option<String>,
    pub parallel: bool,
    /// A JUnit file that the command writes, for a test runner whose output cannot be counted.
    pub junit: Option<String>,
}

impl Check {
    /// Whether a contract can refer to a check of this name, as `verify.NAME` in a table cell.
    pub fn is_valid_name(name: &str) -> bool {
        !name.is_empty() && name.trim() == name && !name.contains(|c: char| c.is_control() || "`|\\".contains(c))
    }
}

/// One source's budgets; `None` leaves the choice to the next source.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Budget {
    pub max_iterations: Option<u32>,
    pub max_hours: Option<f64>,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
}

impl Budget {
    pub const DEFAULT: Budget =
        Budget { max_iterations: Some(50), max_hours: Some(8.0), max_tokens: None, max_cost_usd: None };

    pub fn or(self, other: Budget) -> Budget {
        Budget {
            max_iterations: self.max_iterations.or(other.max_iterations),
            max_hours: self.max_hours.or(other.max_hours),
            max_tokens: self.max_tokens.or(other.max_tokens),
            max_cost_usd: self.max_cost_usd.or(other.max_cost_usd),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Execution {
    /// 1 under goal-mode's `mode: single_iteration`.
    pub max_steps_per_session: u32,
    pub turn_timeout_seconds: u64,
    /// Unset, it is ten minutes for every agent but `command`, which then has none.
    pub idle_timeout_seconds: Option<u64>,
    pub review: Review,
}

impl Default for Execution {
    fn default() -> Self {
        Execution {
            max_steps_per_session: 10,
            turn_timeout_seconds: 1800,
            idle_timeout_seconds: None,
            review: Review::End,
        }
    }
}

/// When a model verifier joins the runner's own checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Review {
    Step,
    Phase,
    End,
}

/// When agents' notes are written down, and how fully.
#[derive(Clone, Debug)]
pub struct Memory {
    /// `goals/memory`, or `memory` when goal-mode's `memory.skill` is set.
    pub folder: &'static str,
    pub on_phase_complete: Depth,
    pub on_blocked: Depth,
    pub on_complete: Depth,
    pub on_session_limit: Depth,
    /// A light checkpoint this often; 0 for never.
    pub every_n_iterations: u32,
    pub per_goal_page: bool,
}

impl Default for Memory {
    fn default() -> Self {
        Memory {
            folder: "goals/memory",
            on_phase_complete: Depth::Full,
            on_blocked: Depth::Full,
            on_complete: Depth::Full,
            on_session_limit: Depth::Light,
            every_n_iterations: 10,
            per_goal_page: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Depth {
    Skip,
    Light,
    Full,
}
