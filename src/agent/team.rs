//! Turns the config and the flags into agents for each role.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Agent;
use super::builtin::Builtin;
use super::cli::CliRunner;
use super::command::Command;
use crate::config::{AgentSpec, Agents, Cli, Role};

const NO_AGENT: &str = "no agent was found. Install one (npm install -g @anthropic-ai/claude-code; codex, gemini, \
    opencode and cursor work too), set ANTHROPIC_API_KEY or OPENAI_API_KEY for the built-in agent, or set `agent` in \
    goal.config.yml. With `--agent none`, only fixers and proofs run.";

pub struct Team {
    /// Each role's fallback order. Empty when nothing was configured or found.
    specs: BTreeMap<Role, Vec<AgentSpec>>,
    agents: BTreeMap<Role, Vec<Arc<dyn Agent>>>,
    escalation: Vec<Arc<dyn Agent>>,
    key_variables: Vec<String>,
}

impl Team {
    /// `agent` and `model` are the flags, which beat the config for every role. Spawns nothing.
    pub fn assemble(config: &Agents, agent: Option<&str>, model: Option<&str>) -> Result<Team> {
        let unknown = |name| format!("unknown agent `{name}`; choose one of {}", AgentSpec::NAMES.join(", "));
        let flagged = agent.map(|name| AgentSpec::named(name).with_context(|| unknown(name))).transpose()?;
        let detected = if flagged.is_none() && config.default.is_empty() { detect() } else { None };
        let mut specs = BTreeMap::new();
        let mut agents = BTreeMap::new();
        for role in Role::ALL {
            let listed = configured(config, role);
            let order = match &flagged {
                // The flag picks the agent; what the config says about that agent, such as its server, holds.
                Some(flagged) => vec![listed.iter().find(|spec| same_kind(spec, flagged)).unwrap_or(flagged).clone()],
                None if listed.is_empty() => Vec::from_iter(detected.clone()),
                None => listed.to_vec(),
            };
            let mut built = Vec::new();
            for (place, spec) in order.iter().enumerate() {
                // A model's name means nothing to the other vendors in a fallback order.
                let flag = model.filter(|_| place == 0);
                built.extend(build(spec, flag.or_else(|| model_for(config, role, spec)), config)?);
            }
            agents.insert(role, built);
            specs.insert(role, order);
        }
        let key = |spec: &AgentSpec| if let AgentSpec::Api(api) = spec { api.api_key_env.clone() } else { None };
        let mut team =
            Team { specs, agents, escalation: Vec::new(), key_variables: distinct(config.all().filter_map(key)) };
        if !team.is_none() {
            for spec in &config.escalation {
                team.escalation.extend(build(spec, model_for(config, Role::Worker, spec), config)?);
            }
        }
        Ok(team)
    }

    /// In fallback order. Empty with `none`, or when no agent was found.
    pub fn for_role(&self, role: Role) -> &[Arc<dyn Agent>] {
        self.agents.get(&role).map_or(&[], Vec::as_slice)
    }

    /// The stronger workers of `escalate`, weakest first.
    pub fn escalation(&self) -> &[Arc<dyn Agent>] {
        &self.escalation
    }

    pub fn is_none(&self) -> bool {
        self.specs.get(&Role::Worker).is_some_and(|order| order == &[AgentSpec::None])
    }

    /// Why some role can't be played, and how to get an agent for it.
    pub fn missing(&self) -> Option<String> {
        let in_a_role = self.specs.iter().find_map(|(role, order)| {
            if order.is_empty() {
                return (!self.is_none()).then(|| NO_AGENT.to_owned());
            }
            let causes: Vec<String> = self.for_role(*role).iter().map(|it| it.unavailable()).collect::<Option<_>>()?;
            (!causes.is_empty()).then(|| causes.join(" "))
        });
        let escalated = || self.escalation.iter().find_map(|agent| agent.unavailable());
        in_a_role.or_else(|| escalated().map(|cause| format!("An agent in `escalate` cannot run: {cause}")))
    }

    /// The config's `api_key_env` names, to withhold and redact.
    pub fn key_variables(&self) -> Vec<String> {
        self.key_variables.clone()
    }
}

fn configured(config: &Agents, role: Role) -> &[AgentSpec] {
    config.by_role.get(&role).filter(|order| !order.is_empty()).unwrap_or(&config.default)
}

fn detect() -> Option<AgentSpec> {
    let found = AgentSpec::NAMES.into_iter().filter_map(AgentSpec::named).filter(|spec| match spec {
        AgentSpec::Cli(agent) => super::cli::is_detected(agent.cli),
        AgentSpec::Api(agent) => super::builtin::is_detected(agent.api),
        AgentSpec::None | AgentSpec::Command(_) => false,
    });
    found.min_by_key(|spec| matches!(spec, AgentSpec::Cli(agent) if super::cli::is_last_resort(agent.cli)))
}

/// The agent's own `model`, else the role's from `models` if that was meant for this agent.
fn model_for<'a>(config: &'a Agents, role: Role, spec: &'a AgentSpec) -> Option<&'a str> {
    let (own, is_cursor) = match spec {
        AgentSpec::Cli(agent) => (agent.model.as_ref(), agent.cli == Cli::Cursor),
        AgentSpec::Api(agent) => (agent.model.as_ref(), false),
        AgentSpec::None | AgentSpec::Command(_) => return None,
    };
    // `planning` names a model of the planner's agent, which a verifier from another vendor can't use.
    let shares_planning = role.is_read_only() && config.models.get(&role) == config.models.get(&Role::Planner);
    let meant_for = configured(config, if shares_planning { Role::Planner } else { role }).first();
    let by_role = config.models.get(&role).filter(|_| meant_for.is_none_or(|first| same_kind(first, spec)));
    own.or(by_role).or(config.cursor_models.get(&role).filter(|_| is_cursor)).map(String::as_str)
}

fn same_kind(one: &AgentSpec, other: &AgentSpec) -> bool {
    match (one, other) {
        (AgentSpec::Cli(one), AgentSpec::Cli(other)) => one.cli == other.cli,
        (AgentSpec::Api(one), AgentSpec::Api(other)) => one.api == other.api,
        _ => one == other,
    }
}

fn build(spec: &AgentSpec, model: Option<&str>, config: &Agents) -> Result<Option<Arc<dyn Agent>>> {
    Ok(Some(match spec {
        AgentSpec::None => return Ok(None),
        AgentSpec::Command(agent) => Arc::new(Command(agent.clone())),
        AgentSpec::Cli(agent) => Arc::new(CliRunner::new(agent, model, &config.prices)),
        AgentSpec::Api(agent) => Arc::new(Builtin::new(agent, model, &config.prices)?),
    }))
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<std::collections::BTreeSet<T>>().into_iter().collect()
}
