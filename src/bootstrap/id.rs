//! A goal's id: its folder's name, and part of its branch's.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::contract::Contract;
use crate::ids::GoalId;
use crate::text::{one_line, sha256};

const MAX_SLUG: usize = 40;

/// `goals/memory` holds agents' notes.
const RESERVED: &str = "memory";

pub fn contract_path(id: &GoalId) -> PathBuf {
    Path::new("goals").join(id).join("GOAL.md")
}

/// The given id if it can be this objective's, else one made from the objective: the same for the same text.
pub fn goal_id(project: &Path, objective: &str, id: Option<&str>) -> Result<GoalId> {
    goal_id_among(project, objective, id, &|_| Ok(None))
}

/// `elsewhere` finds the contract of a goal that is not in the work tree.
pub fn goal_id_among(
    project: &Path,
    objective: &str,
    id: Option<&str>,
    elsewhere: &dyn Fn(&GoalId) -> Result<Option<Contract>>,
) -> Result<GoalId> {
    ensure!(
        !one_line(objective, 1).is_empty(),
        "the objective is empty. Say what should be true when the goal is complete"
    );
    let written = |id: &GoalId| match contract_path(id) {
        path if project.join(&path).exists() => Contract::read(project, &path).map(Some),
        _ => elsewhere(id),
    };
    let other_objective = |id: &GoalId| -> Result<Option<String>> {
        Ok(written(id)?
            .map(|contract| contract.objective)
            .filter(|written| !written.split_whitespace().eq(objective.split_whitespace())))
    };
    if let Some(id) = id.map(GoalId::new) {
        validate(&id)?;
        if let Some(other) = other_objective(&id)? {
            anyhow::bail!(
                "the goal `{id}` has another objective: \"{}\". Continue it with `visidog run {id}`, or choose another --id",
                one_line(&other, 100)
            );
        }
        return Ok(id);
    }
    let slug = GoalId::new(slug(objective));
    let hash: String = sha256(objective.trim()).chars().take(8).collect();
    let hashed = GoalId::new(format!("{}-{hash}", if slug.is_empty() { "goal" } else { &slug }));
    let is_taken = validate(&slug).is_err() || written(&hashed)?.is_some() || other_objective(&slug)?.is_some();
    Ok(if is_taken { hashed } else { slug })
}

/// As many whole words as fit.
fn slug(objective: &str) -> String {
    let words: String = slug::slugify(one_line(objective, 200)).chars().take(MAX_SLUG + 1).collect();
    match words.rsplit_once('-') {
        _ if words.len() <= MAX_SLUG => words,
        Some((whole, _)) => whole.to_owned(),
        None => words.chars().take(MAX_SLUG).collect(),
    }
}

fn validate(id: &str) -> Result<()> {
    ensure!(!id.eq_ignore_ascii_case(RESERVED), "`{RESERVED}` is the folder of agents' notes. Choose another --id");
    let is_valid = id.starts_with(char::is_alphanumeric)
        && id.chars().count() <= 60
        && id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && !(id.contains("..") || id.ends_with('.') || id.ends_with(".lock"));
    ensure!(
        is_valid,
        "`{}` cannot be a goal's id. Use up to 60 letters, digits, `-` and `_`, such as fix-parser",
        one_line(id, 80)
    );
    Ok(())
}
