//! The keys `agent`, `agents`, `escalate`, `models` and `prices`, as they are written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Amount, Command, Either, List, Variable, checked_text, items, scalar};
use super::{AgentSpec, Api, ApiAgent, Cli, CliAgent, CommandAgent, Effort, OpenAiWire, Price, Role, yaml};

/// One agent, or several in fallback order.
pub type AgentChoice = List<Either<AgentName, AgentMap>>;

pub fn agent_specs(choice: Option<AgentChoice>) -> Vec<AgentSpec> {
    items(choice).map(|(Either::Short(AgentName(spec)) | Either::Map(AgentMap(spec)))| spec).collect()
}

#[derive(JsonSchema)]
#[schemars(extend("enum" = AgentSpec::NAMES))]
pub struct AgentName(#[schemars(with = "String")] AgentSpec);

impl<'de> Deserialize<'de> for AgentName {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        checked_text(deserializer, "an agent's name", |name| {
            AgentSpec::named(&name.to_lowercase()).map(AgentName).ok_or_else(|| unknown_agent_message(name))
        })
    }
}

fn unknown_agent_message(name: &str) -> String {
    match yaml::closest_match(name, AgentSpec::NAMES) {
        Some(meant) => format!("unknown agent `{name}`. Did you mean `{meant}`?"),
        None => format!(
            "unknown agent `{name}`. Use one of {}, or `{{ command: ... }}` for a program of your own",
            AgentSpec::NAMES.join(", ")
        ),
    }
}

scalar!(Url(String), "a URL that starts with https:// or http://", { "type": "string" }, |text| {
    ["https://", "http://"].iter().any(|scheme| text.starts_with(scheme)).then(|| text.to_owned())
});

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Agent")]
#[schemars(rename = "Described")]
pub struct AgentMap(#[schemars(with = "Agent")] AgentSpec);

/// An agent in full. Give exactly one of `cli`, `command` and `api`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Agent {
    /// An agent's own program: claude, codex, gemini, opencode or cursor.
    cli: Option<AgentName>,
    /// A shell command that reads the prompt on stdin and replies on stdout.
    command: Option<Command>,
    /// The built-in agent's wire format: anthropic or openai.
    api: Option<AgentName>,
    /// With `cli` or `api`: the model's name.
    model: Option<String>,
    /// How hard the model reasons. Default: the agent's.
    effort: Option<Effort>,
    /// With `cli`: further arguments.
    args: Option<Vec<String>>,
    /// With `api`: what that API's SDKs take, with `/v1` for openai and without for anthropic.
    base_url: Option<Url>,
    /// With `api`: the environment variable that holds the key.
    api_key_env: Option<Variable>,
    /// With `api: openai`: the format to start with. Default: responses at OpenAI, else chat.
    wire: Option<OpenAiWire>,
}

impl TryFrom<Agent> for AgentMap {
    type Error = &'static str;

    fn try_from(agent: Agent) -> Result<Self, Self::Error> {
        let Agent { cli, command, api, model, effort, args, base_url, api_key_env, wire } = agent;
        let is_openai = matches!(&api, Some(AgentName(AgentSpec::Api(named))) if named.api == Api::OpenAi);
        if wire.is_some() && !is_openai {
            return Err("`wire` needs `api: openai`");
        }
        if api.is_none() && (base_url.is_some() || api_key_env.is_some()) {
            return Err("`base_url` and `api_key_env` need `api: anthropic` or `api: openai`");
        }
        if cli.is_none() && args.is_some() {
            return Err("`args` needs `cli`");
        }
        let spec = match (cli, command, api) {
            (Some(AgentName(AgentSpec::Cli(named))), None, None) => {
                let agent = CliAgent { cli: named.cli, model, effort, args: args.unwrap_or_default() };
                check_effort(&agent)?;
                AgentSpec::Cli(agent)
            }
            (Some(_), None, None) => return Err("`cli` is one of claude, codex, gemini, opencode, cursor"),
            (None, Some(_), None) if model.is_some() => return Err("put the model in the `command` itself"),
            (None, Some(command), None) => AgentSpec::Command(CommandAgent { command: command.0, effort }),
            (None, None, Some(AgentName(AgentSpec::Api(named)))) => AgentSpec::Api(ApiAgent {
                api: named.api,
                model,
                effort,
                wire,
                base_url: base_url.map(|url| url.0),
                api_key_env: api_key_env.map(|variable| variable.0),
            }),
            (None, None, Some(_)) => return Err("`api` is anthropic or openai"),
            _ => return Err("give an agent exactly one of `cli`, `command` and `api`"),
        };
        Ok(AgentMap(spec))
    }
}

/// Refuses an `effort` that the agent's program could not be told.
fn check_effort(agent: &CliAgent) -> Result<(), &'static str> {
    match agent.cli {
        Cli::Gemini if agent.effort.is_some() => Err("Gemini CLI has no flag for `effort`. \
             Define a model alias under `modelConfigs` in its settings, and give that as `model`"),
        Cli::Cursor if agent.effort.is_some() && agent.model.is_none() => {
            Err("Cursor takes an `effort` only with a `model`")
        }
        _ => Ok(()),
    }
}

/// An agent for each role that should not use `agent`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map from roles to agents")]
pub struct Roles {
    /// Draws criteria from the objective.
    intake: Option<AgentChoice>,
    /// Writes the master plan.
    planner: Option<AgentChoice>,
    /// Writes each phase's steps.
    #[serde(rename = "phase-planner", alias = "phase_planner")]
    phase_planner: Option<AgentChoice>,
    /// Changes the code.
    worker: Option<AgentChoice>,
    /// Judges the result.
    verifier: Option<AgentChoice>,
}

impl Roles {
    pub fn by_role(self) -> BTreeMap<Role, Vec<AgentSpec>> {
        let choices = [self.intake, self.planner, self.phase_planner, self.worker, self.verifier];
        Role::ALL.into_iter().zip(choices.map(agent_specs)).filter(|(_, specs)| !specs.is_empty()).collect()
    }
}

/// Model names. A single role's entry beats `planning` and `coding`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { planning: NAME, coding: NAME }")]
pub struct Models {
    /// For every role but the worker.
    planning: Option<String>,
    /// For the worker.
    coding: Option<String>,
    /// For intake.
    intake: Option<String>,
    /// For the planner.
    #[serde(alias = "planner")]
    master_plan: Option<String>,
    /// For the phase planner.
    #[serde(alias = "phase-planner", alias = "phase_planner")]
    phase_plan: Option<String>,
    /// For the worker.
    #[serde(alias = "worker")]
    execute: Option<String>,
    /// For the verifier.
    #[serde(alias = "verifier")]
    verify: Option<String>,
    /// A key of goal-mode, another tool whose config visidog reads. It has no effect.
    pub available: Option<serde_json::Value>,
}

impl Models {
    pub fn by_role(self) -> BTreeMap<Role, String> {
        let role_models = [self.intake, self.master_plan, self.phase_plan, self.execute, self.verify];
        let mut by_role = BTreeMap::new();
        for (role, role_model) in Role::ALL.into_iter().zip(role_models) {
            let group_model = if role == Role::Worker { &self.coding } else { &self.planning };
            if let Some(model) = role_model.or_else(|| group_model.clone()) {
                by_role.insert(role, model);
            }
        }
        by_role
    }
}

/// US dollars per million tokens.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as { input: 3, output: 15 }")]
pub struct Rates {
    /// For tokens sent.
    input: Amount,
    /// For tokens received.
    output: Amount,
    /// For reading the cache. Default: a tenth of `input`.
    cached: Option<Amount>,
    /// For writing the cache. Default: 1.25 times `input`.
    cache_write: Option<Amount>,
}

impl From<Rates> for Price {
    fn from(rates: Rates) -> Price {
        Price {
            input: rates.input.0,
            output: rates.output.0,
            cached: rates.cached.map(|rate| rate.0),
            cache_write: rates.cache_write.map(|rate| rate.0),
        }
    }
}
