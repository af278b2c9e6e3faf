//! `init`: a config with the project's real checks, and a first GOAL.md.

mod cargo;
mod go;
mod id;
mod java;
mod make;
mod node;
mod python;
mod survey;
#[cfg(test)]
mod tests;
mod workflows;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use id::{goal_id, goal_id_among};
use survey::Survey;

use crate::config::{self, Check, yaml::scalar};
use crate::contract::{self, Contract};
use crate::ids::GoalId;
use crate::text::write_atomically;

const CONFIG_TEMPLATE: &str = include_str!("../../templates/goal.config.yml");

#[derive(Clone, Debug)]
pub struct Created {
    pub id: GoalId,
    /// Relative to the project.
    pub contract: PathBuf,
    pub wrote_contract: bool,
    pub wrote_config: bool,
    /// What was detected and from where; empty if there was a config already.
    pub found: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Detected {
    pub checks: Vec<Check>,
    pub setup: Option<String>,
    pub found: Vec<String>,
}

/// Writes whichever of the config and the goal's contract is missing.
pub fn init(project: &Path, objective: &str, id: Option<&str>) -> Result<Created> {
    ensure!(project.is_dir(), "{} is not a folder", project.display());
    let id = goal_id(project, objective, id)?;
    let path = id::contract_path(&id);
    let draft = contract::draft(&id, objective);
    Contract::parse(draft.as_bytes(), &path)?;

    let is_missing = |path: &Path| project.join(path).symlink_metadata().is_err();
    let [own, goal_mode, _] = config::FILES.map(Path::new);
    let wrote_config = is_missing(own) && is_missing(goal_mode);
    let mut found = Vec::new();
    config::Config::load(project)?;
    if wrote_config {
        let detected = survey(project, objective).into_detected();
        write_atomically(&project.join(own), config_text(&detected).as_bytes())?;
        found = detected.found;
    }
    let wrote_contract = is_missing(&path);
    if wrote_contract {
        write_atomically(&project.join(&path), draft.as_bytes())?;
    }
    Ok(Created { id, contract: path, wrote_contract, wrote_config, found })
}

/// The project's checks, none of them required.
pub fn detect(project: &Path) -> Detected {
    survey(project, "").into_detected()
}

/// The detected setup, or else the best guess at installing the dependencies in a clean checkout.
pub fn fallback_setup(project: &Path) -> Option<String> {
    survey(project, "").any_setup()
}

fn survey<'a>(project: &'a Path, objective: &'a str) -> Survey<'a> {
    let mut survey = Survey::new(project, objective);
    for detect in
        [cargo::detect, go::detect, python::detect, node::detect, java::detect, make::detect, workflows::detect]
    {
        detect(&mut survey);
    }
    survey
}

/// Whether `init` wrote this config, whatever a person has added since.
pub fn wrote(config: &[u8]) -> bool {
    CONFIG_TEMPLATE.lines().next().is_some_and(|line| config.starts_with(line.as_bytes()))
}

fn config_text(detected: &Detected) -> String {
    let setup =
        detected.setup.as_ref().map_or("# setup: npm ci".to_owned(), |setup| format!("setup: {}", scalar(setup)));
    let mut verify = String::from("verify:");
    for check in &detected.checks {
        verify +=
            &format!("\n  {}:\n    command: {}\n    required: false", scalar(&check.name), scalar(&check.command));
        verify.extend(check.fix.iter().map(|fix| format!("\n    fix: {}", scalar(fix))));
        verify.extend(check.parallel.then_some("\n    parallel: true"));
    }
    if detected.checks.is_empty() {
        verify = "# No check was detected, and a goal needs one. Add yours like this:\n\
                  # verify:\n#   test:\n#     command: ./run-tests.sh"
            .to_owned();
    }
    CONFIG_TEMPLATE.replacen("{{verify}}", &verify, 1).replacen("{{setup}}", &setup, 1)
}
