//! Writes a new goal's contract, and a config with the detected checks if the project has none.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::detector::{DetectedConfig, Detector};
use super::{cargo, go, id, java, make, node, python, workflows};
use crate::config::yaml::format_scalar;
use crate::config::{CONFIG_FILE, Check, Config, GOAL_MODE_CONFIG_FILE};
use crate::contract::{self, Contract};
use crate::file_io::write_atomically;
use crate::ids::GoalId;

const CONFIG_TEMPLATE: &str = include_str!("../../templates/goal.config.yml");
const NO_CHECKS: &str = "\
# No check was detected, and a goal needs one. Add yours like this:
# verify:
#   test:
#     command: ./run-tests.sh";

/// What [`init`] did.
#[derive(Clone, Debug)]
pub struct NewGoal {
    pub id: GoalId,
    /// The contract's path, relative to the project.
    pub contract: PathBuf,
    pub wrote_contract: bool,
    pub wrote_config: bool,
    /// A line for each thing that was detected. There are none if the project had a config already.
    pub detected: Vec<String>,
}

/// Writes whichever of the config and the goal's contract is missing.
pub fn init(project_dir: &Path, objective: &str, id: Option<&GoalId>) -> Result<NewGoal> {
    ensure!(project_dir.is_dir(), "{} is not a folder", project_dir.display());
    let id = id::goal_id(project_dir, objective, id)?;
    let contract_path = id::contract_path(&id);
    let draft = contract::draft(&id, objective);
    // Nothing is written if the draft or an existing config can't be read.
    Contract::parse(draft.as_bytes(), &contract_path)?;
    Config::load(project_dir)?;

    let is_missing = |path: &Path| project_dir.join(path).symlink_metadata().is_err();
    let wrote_config = is_missing(Path::new(CONFIG_FILE)) && is_missing(Path::new(GOAL_MODE_CONFIG_FILE));
    let mut detected = Vec::new();
    if wrote_config {
        let config = detect(project_dir, objective).into_config();
        write_atomically(&project_dir.join(CONFIG_FILE), config_text(&config).as_bytes())?;
        detected = config.description;
    }
    let wrote_contract = is_missing(&contract_path);
    if wrote_contract {
        write_atomically(&project_dir.join(&contract_path), draft.as_bytes())?;
    }
    Ok(NewGoal { id, contract: contract_path, wrote_contract, wrote_config, detected })
}

/// The best guess at a command that installs the dependencies in a clean checkout, even with no lockfile.
pub fn fallback_setup(project_dir: &Path) -> Option<String> {
    detect(project_dir, "").setup_command()
}

/// Whether [`init`] wrote the config with this content, whatever the user has added to it since.
pub fn is_generated_config(config: &[u8]) -> bool {
    CONFIG_TEMPLATE.lines().next().is_some_and(|first_line| config.starts_with(first_line.as_bytes()))
}

pub(super) fn detect<'a>(project_dir: &'a Path, objective: &'a str) -> Detector<'a> {
    let mut detector = Detector::new(project_dir, objective);
    cargo::detect(&mut detector);
    go::detect(&mut detector);
    python::detect(&mut detector);
    node::detect(&mut detector);
    java::detect(&mut detector);
    // These two come last, as they add to or adjust what the manifests gave.
    make::detect(&mut detector);
    workflows::detect(&mut detector);
    detector
}

fn config_text(config: &DetectedConfig) -> String {
    let setup = match &config.setup {
        Some(command) => format!("setup: {}", format_scalar(command)),
        None => "# setup: npm ci".to_owned(),
    };
    CONFIG_TEMPLATE.replacen("{{verify}}", &verify_section(&config.checks), 1).replacen("{{setup}}", &setup, 1)
}

fn verify_section(checks: &[Check]) -> String {
    if checks.is_empty() {
        return NO_CHECKS.to_owned();
    }
    let mut lines = vec!["verify:".to_owned()];
    for check in checks {
        lines.push(format!("  {}:", format_scalar(&check.name)));
        lines.push(format!("    command: {}", format_scalar(&check.command)));
        lines.push("    required: false".into());
        if let Some(fix) = &check.fix {
            lines.push(format!("    fix: {}", format_scalar(fix)));
        }
        if check.parallel {
            lines.push("    parallel: true".into());
        }
    }
    lines.join("\n")
}
