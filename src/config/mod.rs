//! Reads `goal.config.yml`: what the project's checks are, who works on it, and within what limits.

mod agent_keys;
mod agents;
mod file;
mod globs;
mod goal_mode;
mod load;
mod settings;
pub(crate) mod source;
#[cfg(test)]
mod tests;
pub(crate) mod values;
pub(crate) mod yaml;

pub use agents::{
    AgentSettings, AgentSpec, Api, ApiAgent, Cli, CliAgent, CommandAgent, Effort, OpenAiWire, Price, Role,
};
pub use file::schema;
pub use globs::Globs;
pub use load::{CONFIG_FILE, Config, FILES, GOAL_MODE_CONFIG_FILE, read_holdout};
pub use settings::{
    Budget, Check, CheckpointDepth, ExecutionSettings, MemorySettings, ReviewFrequency, SandboxSettings,
};
