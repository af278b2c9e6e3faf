//! The config as it is written. The comments on these types are the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::agent_keys::{Choice, Models, Rates, Roles, specs};
use super::goal_mode::{CloudAgent, Inert, Intake, MemoryKeys, Mode};
use super::values::{
    Amount, CheckName, Command, Count, Either, Entries, Glob, List, Positive, Tokens, Variable, items,
};
use super::{Agents, Budget, Check, Config, Execution, Review, SandboxKeys};

/// A project's checks, its agents, and the limits that they work within.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "`key: value` lines, such as `agent: claude`")]
#[schemars(title = "goal.config.yml")]
pub struct File {
    /// The goal that commands use when none is named: an id or a path.
    active_goal: Option<String>,
    /// Who does the work. A list is a fallback order. Default: detect.
    agent: Option<Choice>,
    /// Agents for single roles.
    agents: Option<Roles>,
    /// Stronger workers, weakest first. The next one takes over a step that makes no progress.
    escalate: Option<Choice>,
    /// Models for the roles.
    pub models: Option<Models>,
    /// Prices by model name, for agents that report only tokens.
    prices: Option<Entries<String, Rates>>,
    /// The command that prepares a fresh checkout, such as `npm ci`.
    setup: Option<Command>,
    /// The project's checks by name. A contract refers to one as `verify.NAME`.
    verify: Option<Checks>,
    /// What a goal may spend. Its front matter and the flags override these.
    budget: Option<Budgets>,
    /// The length of sessions and turns.
    execution: Option<Sessions>,
    /// Where a turn may change files.
    drift: Option<Drift>,
    /// Globs that no turn may change.
    protect: Option<List<Glob>>,
    /// What agents, proofs, fixers and hooks may touch outside the project.
    sandbox: Option<Sandbox>,
    /// Environment variables that agents and proofs see although they are withheld by default.
    pass_env: Option<List<Variable>>,
    /// Where the end of a run is announced.
    notify: Option<Notify>,
    /// What intake reads.
    intake: Option<Intake>,
    /// When agents' notes are written down.
    memory: Option<MemoryKeys>,
    /// goal-mode's settings, of which only `branch_prefix` has an effect.
    cloud_agent: Option<CloudAgent>,
    /// goal-mode's hooks. They have no effect.
    hooks: Option<Inert>,
    /// goal-mode's time tracking. It has no effect: time is always logged.
    time_tracking: Option<Inert>,
}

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
struct Budgets {
    /// Worker turns. Default: 50.
    max_iterations: Option<Count>,
    /// Hours, added up over sessions. Default: 8.
    max_hours: Option<Amount>,
    /// Tokens. Default: no limit.
    max_tokens: Option<Tokens>,
    /// US dollars. Default: no limit.
    max_cost_usd: Option<Amount>,
    /// goal-mode's hint. It has no effect.
    max_tokens_hint: Option<serde_json::Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { max_steps_per_session: 10 }")]
struct Sessions {
    /// Iterations in one `run`. Default: 10.
    max_steps_per_session: Option<Positive>,
    /// How long one agent turn may take. Default: 1800.
    turn_timeout_seconds: Option<Positive>,
    /// How long an agent may stay silent. Default: 600, and no limit for a `command` agent.
    idle_timeout_seconds: Option<Positive>,
    /// When a model verifier joins the runner's own checks. Default: end.
    review: Option<Review>,
    /// `single_iteration` makes a session one step long.
    mode: Option<Mode>,
    /// goal-mode's list of statuses. It has no effect.
    stop_on: Option<serde_json::Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { allowed_paths: [src] }")]
struct Drift {
    /// Folders or globs. Changes elsewhere are reverted. Empty allows everything.
    allowed_paths: Option<List<Glob>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { writable: [PATH] }")]
struct Sandbox {
    /// False turns the sandbox off. Default: true.
    enabled: Option<bool>,
    /// Further paths outside the work tree that may be written.
    writable: Option<List<String>>,
    /// Hidden paths, such as `~/.aws`, that may be read.
    readable: Option<List<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { webhook_env: NAME }")]
struct Notify {
    /// The environment variable that holds a webhook's URL.
    webhook_env: Option<Variable>,
}

impl File {
    pub fn into_config(self) -> Config {
        let budget = self.budget.unwrap_or_default();
        let sessions = self.execution.unwrap_or_default();
        let models = self.models.unwrap_or_default();
        let cloud = self.cloud_agent.unwrap_or_default();
        let sandbox = self.sandbox.unwrap_or_default();
        let single = [
            ("budget.max_tokens_hint", &budget.max_tokens_hint),
            ("execution.stop_on", &sessions.stop_on),
            ("models.available", &models.available),
        ];
        let mut inert_keys: Vec<String> =
            single.iter().filter(|(_, value)| value.is_some()).map(|(key, _)| (*key).to_owned()).collect();
        let groups = [("hooks", self.hooks), ("time_tracking", self.time_tracking), ("cloud_agent", Some(cloud.inert))];
        for (group, keys) in groups {
            inert_keys.extend(keys.into_iter().flatten().map(|(key, _)| format!("{group}.{key}")));
        }
        let prices = self.prices.into_iter().flat_map(|prices| prices.0);
        Config {
            path: None,
            inert_keys,
            active_goal: self.active_goal.filter(|goal| !goal.is_empty()),
            agents: Agents {
                default: specs(self.agent),
                by_role: self.agents.unwrap_or_default().by_role(),
                escalation: specs(self.escalate),
                models: models.by_role(),
                cursor_models: Default::default(),
                prices: prices.map(|(model, rates)| (model, rates.into())).collect(),
            },
            setup: self.setup.map(|setup| setup.0),
            checks: checks(self.verify),
            budget: Budget {
                max_iterations: budget.max_iterations.map(|count| count.0),
                max_hours: budget.max_hours.map(|hours| hours.0),
                max_tokens: budget.max_tokens.map(|tokens| tokens.0),
                max_cost_usd: budget.max_cost_usd.map(|cost| cost.0),
            },
            execution: sessions.into(),
            allowed_paths: items(self.drift.and_then(|drift| drift.allowed_paths), |glob| glob.0),
            protect: items(self.protect, |glob| glob.0),
            sandbox: SandboxKeys {
                enabled: sandbox.enabled.unwrap_or(true),
                writable: items(sandbox.writable, |path| path),
                readable: items(sandbox.readable, |path| path),
            },
            pass_env: items(self.pass_env, |name| name.0),
            webhook_env: self.notify.and_then(|notify| notify.webhook_env).map(|name| name.0),
            intake_docs: items(self.intake.unwrap_or_default().docs, |path| path),
            memory: self.memory.unwrap_or_default().into(),
            branch_prefix: cloud.branch_prefix.unwrap_or_else(|| "goal/".to_owned()),
        }
    }
}

impl From<Sessions> for Execution {
    fn from(keys: Sessions) -> Execution {
        let default = Execution::default();
        let steps = keys.max_steps_per_session.map_or(default.max_steps_per_session, |steps| steps.0);
        Execution {
            max_steps_per_session: if keys.mode == Some(Mode::SingleIteration) { 1 } else { steps },
            turn_timeout_seconds: keys
                .turn_timeout_seconds
                .map_or(default.turn_timeout_seconds, |limit| limit.0.into()),
            idle_timeout_seconds: keys.idle_timeout_seconds.map(|limit| limit.0.into()),
            review: keys.review.unwrap_or(default.review),
        }
    }
}
