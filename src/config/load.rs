//! Finds and reads the config, and fills in its defaults.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::agent_keys::{Models, agent_specs};
use super::file::{self, Checks, ConfigFile};
use super::values::items;
use super::{AgentSettings, Budget, Check, ExecutionSettings, MemorySettings, SandboxSettings, source, yaml};
use crate::error::{OrUserError, UserError};

pub const CONFIG_FILE: &str = "goal.config.yml";
/// The config of goal-mode, another tool whose files visidog reads. It is used if there is no [`CONFIG_FILE`].
pub const GOAL_MODE_CONFIG_FILE: &str = ".cursor/goal.config.yml";
/// That tool's choice of models for Cursor.
const CURSOR_MODELS_FILE: &str = ".cursor/goal.models.yml";
/// Every file that the config is read from. All are control files.
pub const FILES: [&str; 3] = [CONFIG_FILE, GOAL_MODE_CONFIG_FILE, CURSOR_MODELS_FILE];

/// The config with every default filled in.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file that was read, relative to the project.
    pub path: Option<PathBuf>,
    /// The keys that were accepted only so that another tool's config can be read.
    pub keys_without_effect: Vec<String>,
    pub active_goal: Option<String>,
    pub agents: AgentSettings,
    pub setup: Option<String>,
    /// The checks of `verify`, in the order that they are written.
    pub checks: Vec<Check>,
    pub budget: Budget,
    pub execution: ExecutionSettings,
    /// `drift.allowed_paths`: folders or globs. An empty list allows everything.
    pub allowed_paths: Vec<String>,
    /// Globs that no turn may change.
    pub protect: Vec<String>,
    pub sandbox: SandboxSettings,
    /// Variables that agents and proofs see although they are withheld by default.
    pub pass_env: Vec<String>,
    /// `notify.webhook_env`.
    pub webhook_env: Option<String>,
    /// `intake.docs`.
    pub intake_docs: Vec<String>,
    pub memory: MemorySettings,
    /// `cloud_agent.branch_prefix`, or else `goal/`.
    pub branch_prefix: String,
}

impl Default for Config {
    fn default() -> Self {
        Config::from_file(ConfigFile::default())
    }
}

impl Config {
    /// The project's config, or the defaults if it has none.
    pub fn load(project_dir: &Path) -> Result<Config> {
        let read = |name: &str| source::read(&project_dir.join(name), source::MAX_BYTES);
        let mut config = if let Some(bytes) = read(CONFIG_FILE)? {
            Config::parse(&bytes, Path::new(CONFIG_FILE))?
        } else if let Some(bytes) = read(GOAL_MODE_CONFIG_FILE)? {
            Config::parse(&bytes, Path::new(GOAL_MODE_CONFIG_FILE))?
        } else {
            // If a misnamed config were ignored, its required checks and budgets would silently not count.
            ensure!(
                !project_dir.join("goal.config.yaml").exists(),
                UserError::new("goal.config.yaml is not read", "rename it to goal.config.yml")
            );
            Config::default()
        };
        if let Some(bytes) = read(CURSOR_MODELS_FILE)? {
            let file: CursorModelsFile = parse_yaml(&bytes, Path::new(CURSOR_MODELS_FILE))?;
            config.agents.cursor_models = file.models.unwrap_or_default().by_role();
        }
        Ok(config)
    }

    /// `path` is relative to the project, and is used in messages.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Config> {
        Ok(Config { path: Some(path.to_owned()), ..Config::from_file(parse_yaml(bytes, path)?) })
    }

    fn from_file(file: ConfigFile) -> Config {
        let keys_without_effect = file.keys_without_effect();
        let prices = file.prices.into_iter().flat_map(|prices| prices.0);
        let agents = AgentSettings {
            default: agent_specs(file.agent),
            by_role: file.agents.unwrap_or_default().by_role(),
            escalation: agent_specs(file.escalate),
            models: file.models.unwrap_or_default().by_role(),
            cursor_models: BTreeMap::new(),
            prices: prices.map(|(model, rates)| (model, rates.into())).collect(),
        };
        Config {
            path: None,
            keys_without_effect,
            active_goal: file.active_goal.filter(|goal| !goal.is_empty()),
            agents,
            setup: file.setup.map(|command| command.0),
            checks: file::checks(file.verify),
            budget: file.budget.unwrap_or_default().into(),
            execution: file.execution.unwrap_or_default().into(),
            allowed_paths: items(file.drift.and_then(|drift| drift.allowed_paths)).map(|glob| glob.0).collect(),
            protect: items(file.protect).map(|glob| glob.0).collect(),
            sandbox: file.sandbox.unwrap_or_default().into(),
            pass_env: items(file.pass_env).map(|variable| variable.0).collect(),
            webhook_env: file.notify.and_then(|notify| notify.webhook_env).map(|variable| variable.0),
            intake_docs: items(file.intake.and_then(|intake| intake.docs)).collect(),
            memory: file.memory.unwrap_or_default().into(),
            branch_prefix: file.cloud_agent.and_then(|keys| keys.branch_prefix).unwrap_or_else(|| "goal/".to_owned()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(expecting = "a `models:` map")]
struct CursorModelsFile {
    models: Option<Models>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `verify:` map")]
struct HoldoutFile {
    verify: Option<Checks>,
}

/// Reads the file of `--holdout`, which has a `verify:` map like the config's.
pub fn read_holdout(path: &Path) -> Result<Vec<Check>> {
    let bytes = source::read(path, source::MAX_BYTES)?.or_user_error(|| {
        UserError::new(format!("there is no {}", path.display()), "give the holdout's path with --holdout FILE")
    })?;
    let checks = file::checks(parse_yaml::<HoldoutFile>(&bytes, path)?.verify);
    ensure!(
        !checks.is_empty(),
        UserError::new(
            format!("{} holds no check", path.display()),
            "add one: `verify: { hidden: ./hidden-tests.sh }`"
        )
    );
    Ok(checks)
}

fn parse_yaml<T: DeserializeOwned + Default>(bytes: &[u8], path: &Path) -> Result<T> {
    ensure!(
        bytes.len() <= source::MAX_BYTES,
        UserError::new(format!("{} is larger than 1 MB", path.display()), "move long commands to scripts")
    );
    let (text, _) = source::decode(bytes, path)?;
    yaml::parse(&text, path)
}
