//! Builds what a run's commands need from the config: the agents, the sandbox, the secrets and the holdout.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};

use super::options::RunOptions;
use crate::agent::{Agent, Team};
use crate::config::{self, Config, Role};
use crate::error::UserError;
use crate::process::{Denials, Host, Secrets, StopSignal};
use crate::proof::Proof;
use crate::workspace::{Project, access, dotenv, scratch_path_prefix};

/// The config's agents, with `--agent` and `--model` applied.
pub fn assemble_team(config: &Config, options: &RunOptions) -> Result<Team> {
    Team::from_config(&config.agents, options.agent.as_deref(), options.model.as_deref())
}

/// Every agent that may get a turn. One that has several roles is listed for each.
pub fn all_agents(team: &Team) -> impl Iterator<Item = &Arc<dyn Agent>> {
    Role::ALL.into_iter().flat_map(|role| team.for_role(role)).chain(team.escalation())
}

/// A host whose jobs are confined to the project of the current directory.
pub fn host_for(config: &Config, model_keys: &[String], stop: &StopSignal) -> Host {
    host_in(Project::current().ok().as_ref(), config, model_keys, stop)
}

pub fn host_in(project: Option<&Project>, config: &Config, model_keys: &[String], stop: &StopSignal) -> Host {
    let sandbox = project.and_then(|project| access::sandbox(project, &config.sandbox));
    Host {
        stop: stop.clone(),
        secrets: secrets(config, model_keys),
        jobs_lock: None,
        env: project.map(|project| access::environment(project, sandbox.as_ref())).unwrap_or_default(),
        sandbox,
        denials: Denials::default(),
        scratch_path_prefix: project.map(scratch_path_prefix).unwrap_or_default(),
    }
}

/// The file through which the next runner waits for the child processes of one that crashed.
pub fn roster_path(project: &Project) -> PathBuf {
    project.state.join("roster")
}

/// The secrets to redact when only the config is known, and not the `--agent` of a session.
pub fn configured_secrets(config: &Config) -> Secrets {
    let keys = Team::from_config(&config.agents, None, None).map(|team| team.key_variables());
    secrets(config, &keys.unwrap_or_default())
}

fn secrets(config: &Config, model_keys: &[String]) -> Secrets {
    // The `.env` files are read once, before any turn. A value that an agent writes there later is no secret.
    static IN_FILES: LazyLock<Vec<(String, String)>> =
        LazyLock::new(|| Project::current().map(|project| dotenv::private_variables(&project)).unwrap_or_default());
    Secrets::from_environment(model_keys, config.webhook_env.as_slice(), &config.pass_env).with_variables(&IN_FILES)
}

pub fn holdout_proofs(project: &Project, file: &Path) -> Result<Vec<Proof>> {
    let checks = config::read_holdout(file)?;
    let is_in_work_tree = file.canonicalize().is_ok_and(|file| file.starts_with(&project.root));
    ensure!(
        !is_in_work_tree,
        UserError::new(
            format!("{}: a holdout inside the work tree is there for the agent to read", file.display()),
            format!("move it outside {}", project.root.display())
        )
    );
    Ok(checks.iter().map(|check| Proof::of_check(check, Default::default())).collect())
}
