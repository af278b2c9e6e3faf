//! The config's keys that come from goal-mode, another tool whose config visidog reads.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Count, List};
use super::{CheckpointDepth, MemorySettings};

/// Keys that are accepted whatever they hold, and have no effect.
pub type IgnoredKeys = serde_json::Map<String, serde_json::Value>;

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    RunUntilComplete,
    SingleIteration,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { docs: [PATH] }")]
pub struct Intake {
    /// Documents that intake is pointed at.
    pub docs: Option<List<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(expecting = "a map such as { branch_prefix: goal/ }")]
pub struct CloudAgent {
    /// What the names of goals' branches start with. Default: `goal/`.
    pub branch_prefix: Option<String>,
    #[serde(flatten)]
    pub ignored: IgnoredKeys,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with `checkpoints`, `wiki` or `skill`")]
pub struct MemoryKeys {
    /// When set, notes go to `memory/` instead of `goals/memory/`.
    skill: Option<String>,
    /// When notes are written, and how fully.
    checkpoints: Option<Checkpoints>,
    /// The pages under `wiki/`.
    wiki: Option<Wiki>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { enabled: false }")]
struct Checkpoints {
    /// False turns every checkpoint off.
    enabled: Option<bool>,
    /// Default: full.
    on_phase_complete: Option<CheckpointDepth>,
    /// Default: full.
    on_blocked: Option<CheckpointDepth>,
    /// Default: full.
    on_complete: Option<CheckpointDepth>,
    /// Default: light.
    on_session_limit: Option<CheckpointDepth>,
    /// A light checkpoint this often; 0 for never. Default: 10.
    every_n_iterations: Option<Count>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { per_goal_page: false }")]
struct Wiki {
    /// Whether a full checkpoint writes `wiki/goal-<id>.md`. Default: true.
    per_goal_page: Option<bool>,
}

impl From<MemoryKeys> for MemorySettings {
    fn from(keys: MemoryKeys) -> MemorySettings {
        let default = MemorySettings::default();
        let checkpoints = keys.checkpoints.unwrap_or_default();
        let enabled = checkpoints.enabled.unwrap_or(true);
        let depth = |written: Option<CheckpointDepth>, default| {
            if enabled { written.unwrap_or(default) } else { CheckpointDepth::Skip }
        };
        let every = checkpoints.every_n_iterations.map_or(default.every_n_iterations, |count| count.0);
        MemorySettings {
            folder: if keys.skill.is_some_and(|skill| !skill.is_empty()) { "memory" } else { default.folder },
            on_phase_complete: depth(checkpoints.on_phase_complete, default.on_phase_complete),
            on_blocked: depth(checkpoints.on_blocked, default.on_blocked),
            on_complete: depth(checkpoints.on_complete, default.on_complete),
            on_session_limit: depth(checkpoints.on_session_limit, default.on_session_limit),
            every_n_iterations: if enabled { every } else { 0 },
            per_goal_page: keys.wiki.and_then(|wiki| wiki.per_goal_page).unwrap_or(default.per_goal_page),
        }
    }
}
