//! Chooses the agents for each role, from the config and the flags.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::builtin::{self, Builtin};
use super::command::Command;
use super::{Agent, cli};
use crate::config::{AgentSettings, AgentSpec, Cli, Role};
use crate::error::{OrUserError, UserError};

const NO_AGENT: &str = "no agent was found. Install one (npm install -g @anthropic-ai/claude-code; codex, gemini, \
    opencode and cursor work too), set ANTHROPIC_API_KEY or OPENAI_API_KEY for the built-in agent, or set `agent` in \
    goal.config.yml. With `--agent none`, only fixers and proofs run.";

/// The agents that play each role.
pub struct Team {
    /// Each role's fallback order. Empty when nothing was configured or found.
    specs: BTreeMap<Role, Vec<AgentSpec>>,
    agents: BTreeMap<Role, Vec<Arc<dyn Agent>>>,
    escalation: Vec<Arc<dyn Agent>>,
    key_variables: Vec<String>,
}

impl Team {
    /// `agent` and `model` are the flags, which override the config for every role. This starts no process.
    pub fn from_config(config: &AgentSettings, agent: Option<&str>, model: Option<&str>) -> Result<Team> {
        let unknown = |name| {
            UserError::new(format!("unknown agent `{name}`"), format!("choose one of {}", AgentSpec::NAMES.join(", ")))
        };
        let flagged = agent.map(|name| AgentSpec::named(name).or_user_error(|| unknown(name))).transpose()?;
        let detected = if flagged.is_none() && config.default.is_empty() { detect() } else { None };
        let mut specs = BTreeMap::new();
        let mut agents = BTreeMap::new();
        for role in Role::ALL {
            let listed = configured(config, role);
            let order = match &flagged {
                // The flag picks the agent, but the config's settings for that agent, such as its server, still apply.
                Some(flagged) => vec![listed.iter().find(|spec| same_kind(spec, flagged)).unwrap_or(flagged).clone()],
                None if listed.is_empty() => Vec::from_iter(detected.clone()),
                None => listed.to_vec(),
            };
            let mut built = Vec::new();
            for (position, spec) in order.iter().enumerate() {
                // A model's name means nothing to the other vendors in a fallback order.
                let flag = if position == 0 { model } else { None };
                built.extend(build(spec, flag.or_else(|| model_for(config, role, spec)), config)?);
            }
            agents.insert(role, built);
            specs.insert(role, order);
        }
        let mut key_variables = BTreeSet::new();
        for spec in config.all() {
            if let AgentSpec::Api(api) = spec {
                key_variables.extend(api.api_key_env.clone());
            }
        }
        let mut team = Team { specs, agents, escalation: Vec::new(), key_variables: Vec::from_iter(key_variables) };
        if !team.is_agentless() {
            for spec in &config.escalation {
                team.escalation.extend(build(spec, model_for(config, Role::Worker, spec), config)?);
            }
        }
        Ok(team)
    }

    /// The role's agents in fallback order. There are none with `--agent none`, or when no agent was found.
    pub fn for_role(&self, role: Role) -> &[Arc<dyn Agent>] {
        self.agents.get(&role).map_or(&[], Vec::as_slice)
    }

    /// The stronger workers of `escalate`, weakest first.
    pub fn escalation(&self) -> &[Arc<dyn Agent>] {
        &self.escalation
    }

    /// Whether the user has asked for no agent, as with `--agent none`.
    pub fn is_agentless(&self) -> bool {
        self.specs.get(&Role::Worker).is_some_and(|order| order == &[AgentSpec::None])
    }

    /// Why some role can't be played, and how to get an agent for it.
    pub fn why_incomplete(&self) -> Option<String> {
        for (role, order) in &self.specs {
            if order.is_empty() && !self.is_agentless() {
                return Some(NO_AGENT.into());
            }
            let agents = self.for_role(*role);
            // This is `None` as soon as one of the agents is available.
            let causes: Option<Vec<String>> = agents.iter().map(|agent| agent.why_unavailable()).collect();
            if !agents.is_empty()
                && let Some(causes) = causes
            {
                return Some(causes.join(" "));
            }
        }
        let cause = self.escalation.iter().find_map(|agent| agent.why_unavailable())?;
        Some(format!("An agent in `escalate` cannot run: {cause}"))
    }

    /// The config's `api_key_env` names, to withhold and redact.
    pub fn key_variables(&self) -> Vec<String> {
        self.key_variables.clone()
    }
}

fn configured(config: &AgentSettings, role: Role) -> &[AgentSpec] {
    config.by_role.get(&role).filter(|order| !order.is_empty()).unwrap_or(&config.default)
}

/// Finds an agent that is installed or has a key.
fn detect() -> Option<AgentSpec> {
    let found = AgentSpec::NAMES.into_iter().filter_map(AgentSpec::named).filter(|spec| match spec {
        AgentSpec::Cli(agent) => cli::is_detected(agent.cli),
        AgentSpec::Api(agent) => builtin::is_detected(agent.api),
        AgentSpec::None | AgentSpec::Command(_) => false,
    });
    found.min_by_key(|spec| matches!(spec, AgentSpec::Cli(agent) if cli::is_last_resort(agent.cli)))
}

/// The agent's own `model`, else the role's from `models` if that was meant for this agent.
fn model_for<'a>(config: &'a AgentSettings, role: Role, spec: &'a AgentSpec) -> Option<&'a str> {
    let (own, is_cursor) = match spec {
        AgentSpec::Cli(agent) => (agent.model.as_ref(), agent.cli == Cli::Cursor),
        AgentSpec::Api(agent) => (agent.model.as_ref(), false),
        AgentSpec::None | AgentSpec::Command(_) => return None,
    };
    if let Some(model) = own {
        return Some(model);
    }
    // `planning` names a model of the planner's agent, which a verifier from another vendor can't use.
    let shares_planning = role.is_read_only() && config.models.get(&role) == config.models.get(&Role::Planner);
    let meant_for = configured(config, if shares_planning { Role::Planner } else { role }).first();
    if meant_for.is_none_or(|first| same_kind(first, spec))
        && let Some(model) = config.models.get(&role)
    {
        return Some(model);
    }
    if is_cursor { config.cursor_models.get(&role).map(String::as_str) } else { None }
}

fn same_kind(one: &AgentSpec, other: &AgentSpec) -> bool {
    match (one, other) {
        (AgentSpec::Cli(one), AgentSpec::Cli(other)) => one.cli == other.cli,
        (AgentSpec::Api(one), AgentSpec::Api(other)) => one.api == other.api,
        _ => one == other,
    }
}

fn build(spec: &AgentSpec, model: Option<&str>, config: &AgentSettings) -> Result<Option<Arc<dyn Agent>>> {
    Ok(Some(match spec {
        AgentSpec::None => return Ok(None),
        AgentSpec::Command(agent) => Arc::new(Command(agent.clone())),
        AgentSpec::Cli(agent) => Arc::new(cli::runner(agent, model, &config.prices)),
        AgentSpec::Api(agent) => Arc::new(Builtin::new(agent, model, &config.prices)?),
    }))
}
