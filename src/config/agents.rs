//! The roles of a run, and the agents and models that the config chooses for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Intake,
    Planner,
    PhasePlanner,
    Worker,
    Verifier,
}

impl Role {
    pub const ALL: [Role; 5] = [Role::Intake, Role::Planner, Role::PhasePlanner, Role::Worker, Role::Verifier];

    pub fn name(self) -> &'static str {
        match self {
            Role::Intake => "intake",
            Role::Planner => "planner",
            Role::PhasePlanner => "phase-planner",
            Role::Worker => "worker",
            Role::Verifier => "verifier",
        }
    }

    /// Only the worker may change files.
    pub fn is_read_only(self) -> bool {
        self != Role::Worker
    }
}

/// All that the config says about agents.
#[derive(Clone, Debug, Default)]
pub struct AgentSettings {
    /// `agent`, in fallback order. If it is empty, an agent is detected.
    pub default: Vec<AgentSpec>,
    /// `agents`: the roles that do not use the default.
    pub by_role: BTreeMap<Role, Vec<AgentSpec>>,
    /// `escalate`: stronger workers, weakest first.
    pub escalation: Vec<AgentSpec>,
    /// `models`, spread over the roles: `coding` is the worker's, `planning` everyone else's.
    pub models: BTreeMap<Role, String>,
    /// The models from `.cursor/goal.models.yml`, whose names only Cursor knows.
    pub cursor_models: BTreeMap<Role, String>,
    /// `prices`, by model name.
    pub prices: BTreeMap<String, Price>,
}

impl AgentSettings {
    /// Every agent that the config names.
    pub fn all(&self) -> impl Iterator<Item = &AgentSpec> {
        self.default.iter().chain(self.by_role.values().flatten()).chain(&self.escalation)
    }

    /// The command line of each `command` agent.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.all().filter_map(|agent| match agent {
            AgentSpec::Command(command) => Some(command.command.as_str()),
            _ => None,
        })
    }
}

/// One agent, as the config describes it.
#[derive(Clone, Debug, PartialEq)]
pub enum AgentSpec {
    /// `none`: fixers and proofs are the whole run.
    None,
    /// `claude`, or `{ cli: claude, model: NAME, args: [...] }`.
    Cli(CliAgent),
    /// `{ command: ./my-agent.sh }`.
    Command(CommandAgent),
    /// `{ api: anthropic, model: NAME, base_url: URL, api_key_env: NAME }`.
    Api(ApiAgent),
}

impl AgentSpec {
    /// The agent that a bare name means: a CLI, `none`, or an API with its defaults.
    pub fn named(name: &str) -> Option<AgentSpec> {
        let cli = |cli| Some(AgentSpec::Cli(CliAgent { cli, model: None, effort: None, args: Vec::new() }));
        let api = |api| {
            Some(AgentSpec::Api(ApiAgent {
                api,
                model: None,
                effort: None,
                base_url: None,
                api_key_env: None,
                wire: None,
            }))
        };
        match name {
            "none" => Some(AgentSpec::None),
            "claude" => cli(Cli::Claude),
            "codex" => cli(Cli::Codex),
            "gemini" => cli(Cli::Gemini),
            "opencode" => cli(Cli::OpenCode),
            "cursor" => cli(Cli::Cursor),
            "anthropic" => api(Api::Anthropic),
            "openai" => api(Api::OpenAi),
            _ => None,
        }
    }

    pub const NAMES: [&str; 8] = ["claude", "codex", "gemini", "opencode", "cursor", "anthropic", "openai", "none"];
}

#[derive(Clone, Debug, PartialEq)]
pub struct CliAgent {
    pub cli: Cli,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommandAgent {
    /// The shell command.
    pub command: String,
    pub effort: Option<Effort>,
}

/// How hard a model reasons. Each model takes only some of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Effort {
    pub fn name(self) -> &'static str {
        match self {
            Effort::None => "none",
            Effort::Minimal => "minimal",
            Effort::Low => "low",
            Effort::Medium => "medium",
            Effort::High => "high",
            Effort::Xhigh => "xhigh",
            Effort::Max => "max",
        }
    }
}

/// An agent that has a command-line program of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    Cursor,
}

/// The built-in agent, which calls a model's API directly.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiAgent {
    pub api: Api,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub wire: Option<OpenAiWire>,
}

/// Chat Completions or Responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OpenAiWire {
    Chat,
    Responses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Anthropic,
    OpenAi,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// The price of reading the cache. The default is a tenth of the input price.
    pub cached: Option<f64>,
    /// The price of writing the cache. The default is 1.25 times the input price.
    pub cache_write: Option<f64>,
}
