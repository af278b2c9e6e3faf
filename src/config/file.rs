//! The config's keys as they are written. The doc comments on these types are the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::agent_keys::{AgentChoice, Models, Rates, Roles};
use super::goal_mode::{CloudAgent, IgnoredKeys, Intake, MemoryKeys, Mode};
use super::values::{
    Amount, CheckName, Command, Count, Either, Entries, Glob, List, Positive, Tokens, Variable, items,
};
use super::{Budget, Check, ExecutionSettings, ReviewFrequency, SandboxSettings};

/// A project's checks, its agents, and the limits that they work within.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "`key: value` lines, such as `agent: claude`")]
#[schemars(title = "goal.config.yml")]
pub struct ConfigFile {
    /// The goal that commands use when none is named: an id or a path.
    pub active_goal: Option<String>,
    /// Who does the work. A list is a fallback order. Default: detect.
    pub agent: Option<AgentChoice>,
    /// Agents for single roles.
    pub agents: Option<Roles>,
    /// Stronger workers, weakest first. The next one takes over a step that makes no progress.
    pub escalate: Option<AgentChoice>,
    /// Models for the roles.
    pub models: Option<Models>,
    /// Prices by model name, for agents that report only tokens.
    pub prices: Option<Entries<String, Rates>>,
    /// The command that prepares a fresh checkout, such as `npm ci`.
    pub setup: Option<Command>,
    /// The project's checks by name. A contract refers to one as `verify.NAME`.
    pub verify: Option<Checks>,
    /// What a goal may spend. Its front matter and the flags override these.
    pub budget: Option<BudgetKeys>,
    /// The length of sessions and turns.
    pub execution: Option<ExecutionKeys>,
    /// Where a turn may change files.
    pub drift: Option<Drift>,
    /// Globs that no turn may change.
    pub protect: Option<List<Glob>>,
    /// What agents, proofs, fixers and hooks may touch outside the project.
    pub sandbox: Option<Sandbox>,
    /// Environment variables that agents and proofs see although they are withheld by default.
    pub pass_env: Option<List<Variable>>,
    /// Where the end of a run is announced.
    pub notify: Option<Notify>,
    /// What intake reads.
    pub intake: Option<Intake>,
    /// When agents' notes are written down.
    pub memory: Option<MemoryKeys>,
    /// A section of goal-mode, another tool whose config visidog reads. Only `branch_prefix` has an effect.
    pub cloud_agent: Option<CloudAgent>,
    /// A section of goal-mode, another tool whose config visidog reads. It has no effect.
    hooks: Option<IgnoredKeys>,
    /// A section of goal-mode, another tool whose config visidog reads. It has no effect: time is always logged.
    time_tracking: Option<IgnoredKeys>,
}

/// The `verify` map. Each check is a command, or a map of keys.
pub type Checks = Entries<CheckName, Either<Command, CheckKeys>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Check")]
pub struct CheckKeys {
    /// Run through the shell in the project's folder. Exit 0 passes.
    command: Command,
    /// True: it must pass for any goal to be complete. False: it only may not go from green to red. Default: true.
    required: Option<bool>,
    /// How long it may run.
    timeout_seconds: Option<Positive>,
    /// A command that fixes what the check finds. It runs before any agent.
    fix: Option<Command>,
    /// Whether it may run beside other parallel checks. Default: false.
    parallel: Option<bool>,
    /// A JUnit file that the command writes, for a test runner whose output cannot be counted.
    junit: Option<String>,
}

pub fn checks(written: Option<Checks>) -> Vec<Check> {
    let check = |(CheckName(name), form)| {
        let keys = match form {
            Either::Map(keys) => keys,
            Either::Short(command) => {
                CheckKeys { command, required: None, timeout_seconds: None, fix: None, parallel: None, junit: None }
            }
        };
        Check {
            name,
            command: keys.command.0,
            required: keys.required.unwrap_or(true),
            timeout_seconds: keys.timeout_seconds.map(|seconds| seconds.0.into()),
            fix: keys.fix.map(|fix| fix.0),
            parallel: keys.parallel.unwrap_or(false),
            junit: keys.junit,
        }
    };
    written.into_iter().flat_map(|entries| entries.0).map(check).collect()
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { max_iterations: 50 }")]
#[schemars(rename = "Budgets")]
pub struct BudgetKeys {
    /// Worker turns. Default: 50.
    max_iterations: Option<Count>,
    /// Hours, added up over sessions. Default: 8.
    max_hours: Option<Amount>,
    /// Tokens. Default: no limit.
    max_tokens: Option<Tokens>,
    /// US dollars. Default: no limit.
    max_cost_usd: Option<Amount>,
    /// A key of goal-mode, another tool whose config visidog reads. It has no effect.
    max_tokens_hint: Option<serde_json::Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { max_steps_per_session: 10 }")]
#[schemars(rename = "Sessions")]
pub struct ExecutionKeys {
    /// Iterations in one `run`. Default: 10.
    max_steps_per_session: Option<Positive>,
    /// How long one agent turn may take. Default: 1800.
    turn_timeout_seconds: Option<Positive>,
    /// How long an agent may stay silent. Default: 600, and no limit for a `command` agent.
    idle_timeout_seconds: Option<Positive>,
    /// When a model verifier joins the runner's own checks. Default: end.
    review: Option<ReviewFrequency>,
    /// `single_iteration` makes a session one step long.
    mode: Option<Mode>,
    /// A key of goal-mode, another tool whose config visidog reads. It has no effect.
    stop_on: Option<serde_json::Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { allowed_paths: [src] }")]
pub struct Drift {
    /// Folders or globs. Changes elsewhere are reverted. Empty allows everything.
    pub allowed_paths: Option<List<Glob>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { writable: [PATH] }")]
pub struct Sandbox {
    /// False turns the sandbox off. Default: true.
    enabled: Option<bool>,
    /// Further paths outside the work tree that may be written.
    writable: Option<List<String>>,
    /// Hidden paths, such as `~/.aws`, that may be read.
    readable: Option<List<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { webhook_env: NAME }")]
pub struct Notify {
    /// The environment variable that holds a webhook's URL.
    pub webhook_env: Option<Variable>,
}

impl ConfigFile {
    /// The written keys that are accepted only so that the other tool's config can be read.
    pub fn keys_without_effect(&self) -> Vec<String> {
        let mut keys = Vec::new();
        if self.budget.as_ref().is_some_and(|budget| budget.max_tokens_hint.is_some()) {
            keys.push("budget.max_tokens_hint".to_owned());
        }
        if self.execution.as_ref().is_some_and(|execution| execution.stop_on.is_some()) {
            keys.push("execution.stop_on".to_owned());
        }
        if self.models.as_ref().is_some_and(|models| models.available.is_some()) {
            keys.push("models.available".to_owned());
        }
        for (name, section) in [
            ("hooks", self.hooks.as_ref()),
            ("time_tracking", self.time_tracking.as_ref()),
            ("cloud_agent", self.cloud_agent.as_ref().map(|section| &section.ignored)),
        ] {
            if let Some(section) = section {
                keys.extend(section.keys().map(|key| format!("{name}.{key}")));
            }
        }
        keys
    }
}

/// The JSON Schema of `goal.config.yml`.
pub fn schema() -> String {
    format!("{:#}\n", schemars::schema_for!(ConfigFile).as_value())
}

impl From<BudgetKeys> for Budget {
    fn from(keys: BudgetKeys) -> Budget {
        Budget {
            max_iterations: keys.max_iterations.map(|count| count.0),
            max_hours: keys.max_hours.map(|hours| hours.0),
            max_tokens: keys.max_tokens.map(|tokens| tokens.0),
            max_cost_usd: keys.max_cost_usd.map(|cost| cost.0),
        }
    }
}

impl From<Sandbox> for SandboxSettings {
    fn from(keys: Sandbox) -> SandboxSettings {
        SandboxSettings {
            enabled: keys.enabled.unwrap_or(true),
            writable: items(keys.writable).collect(),
            readable: items(keys.readable).collect(),
        }
    }
}

impl From<ExecutionKeys> for ExecutionSettings {
    fn from(keys: ExecutionKeys) -> ExecutionSettings {
        let default = ExecutionSettings::default();
        let steps = keys.max_steps_per_session.map_or(default.max_steps_per_session, |steps| steps.0);
        ExecutionSettings {
            max_steps_per_session: if keys.mode == Some(Mode::SingleIteration) { 1 } else { steps },
            turn_timeout_seconds: keys
                .turn_timeout_seconds
                .map_or(default.turn_timeout_seconds, |limit| limit.0.into()),
            idle_timeout_seconds: keys.idle_timeout_seconds.map(|limit| limit.0.into()),
            review: keys.review.unwrap_or(default.review),
        }
    }
}
