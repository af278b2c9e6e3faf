//! The sections of the config, with their defaults filled in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `sandbox` section. Its paths are as the user wrote them, so they may start with `~`.
#[derive(Clone, Debug)]
pub struct SandboxSettings {
    pub enabled: bool,
    pub writable: Vec<String>,
    pub readable: Vec<String>,
}

/// One entry of `verify`.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub command: String,
    /// A required check must pass for any goal to be COMPLETE. Any other only may not go from green to red.
    pub required: bool,
    pub timeout_seconds: Option<u64>,
    /// A command that fixes what the check finds.
    pub fix: Option<String>,
    /// Whether it may run beside other parallel checks.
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

/// The limits from one source, such as the flags or the config. `None` leaves a limit to the next source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub max_iterations: Option<u32>,
    pub max_hours: Option<f64>,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
}

impl Budget {
    pub const DEFAULT: Budget =
        Budget { max_iterations: Some(50), max_hours: Some(8.0), max_tokens: None, max_cost_usd: None };

    /// Takes from `other` each limit that is not set here.
    pub fn or(self, other: Budget) -> Budget {
        Budget {
            max_iterations: self.max_iterations.or(other.max_iterations),
            max_hours: self.max_hours.or(other.max_hours),
            max_tokens: self.max_tokens.or(other.max_tokens),
            max_cost_usd: self.max_cost_usd.or(other.max_cost_usd),
        }
    }
}

/// The `execution` section.
#[derive(Clone, Debug)]
pub struct ExecutionSettings {
    /// It is 1 under `mode: single_iteration`.
    pub max_steps_per_session: u32,
    pub turn_timeout_seconds: u64,
    /// If it is not set, a `command` agent has no such limit, and every other has ten minutes.
    pub idle_timeout_seconds: Option<u64>,
    pub review: ReviewFrequency,
}

impl Default for ExecutionSettings {
    fn default() -> Self {
        ExecutionSettings {
            max_steps_per_session: 10,
            turn_timeout_seconds: 1800,
            idle_timeout_seconds: None,
            review: ReviewFrequency::End,
        }
    }
}

/// When a model verifier joins the runner's own checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Review")]
pub enum ReviewFrequency {
    Step,
    Phase,
    End,
}

/// The `memory` section: when the agents' notes are written down, and how fully.
#[derive(Clone, Debug)]
pub struct MemorySettings {
    /// `goals/memory`, or `memory` if `memory.skill` is set.
    pub folder: &'static str,
    pub on_phase_complete: CheckpointDepth,
    pub on_blocked: CheckpointDepth,
    pub on_complete: CheckpointDepth,
    pub on_session_limit: CheckpointDepth,
    /// How often there is a light checkpoint; 0 is never.
    pub every_n_iterations: u32,
    pub per_goal_page: bool,
}

impl Default for MemorySettings {
    fn default() -> Self {
        MemorySettings {
            folder: "goals/memory",
            on_phase_complete: CheckpointDepth::Full,
            on_blocked: CheckpointDepth::Full,
            on_complete: CheckpointDepth::Full,
            on_session_limit: CheckpointDepth::Light,
            every_n_iterations: 10,
            per_goal_page: true,
        }
    }
}

/// How much a checkpoint writes. A light one updates the hot cache and the open loops, and a full one also the
/// goal's page and the changelog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Depth")]
pub enum CheckpointDepth {
    Skip,
    Light,
    Full,
}
