//! Chooses and checks a new goal's id, which names its folder and its branch.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::contract::Contract;
use crate::error::UserError;
use crate::ids::GoalId;
use crate::text::{one_line, sha256};

const MAX_SLUG_CHARS: usize = 40;
const MAX_ID_CHARS: usize = 60;
/// `goals/memory` holds the agents' notes.
const RESERVED_ID: &str = "memory";

pub fn contract_path(id: &GoalId) -> PathBuf {
    Path::new("goals").join(id).join("GOAL.md")
}

/// The id for a goal with this objective. If none is given, one is made that is always the same for the same text.
pub fn goal_id(project_dir: &Path, objective: &str, given_id: Option<&GoalId>) -> Result<GoalId> {
    goal_id_with_branches(project_dir, objective, given_id, &|_| Ok(None))
}

/// Like [`goal_id`], but also avoids the ids of other goals that are only on their branches.
pub fn goal_id_with_branches(
    project_dir: &Path,
    objective: &str,
    given_id: Option<&GoalId>,
    contract_on_branch: &dyn Fn(&GoalId) -> Result<Option<Contract>>,
) -> Result<GoalId> {
    ensure!(
        !one_line(objective, 1).is_empty(),
        UserError::new("the objective is empty", "say what should be true when the goal is complete")
    );
    let existing_contract = |id: &GoalId| {
        let path = contract_path(id);
        if project_dir.join(&path).exists() {
            Contract::read(project_dir, &path).map(Some)
        } else {
            contract_on_branch(id)
        }
    };
    let has_other_objective =
        |contract: &Contract| !contract.objective.split_whitespace().eq(objective.split_whitespace());

    if let Some(id) = given_id {
        validate_id(id)?;
        if let Some(other) = existing_contract(id)?.filter(has_other_objective) {
            bail!(UserError::new(
                format!("the goal `{id}` has another objective: \"{}\"", one_line(&other.objective, 100)),
                format!("continue it with `visidog run {id}`, or choose another --id")
            ));
        }
        return Ok(id.clone());
    }

    let plain = GoalId::new(slug(objective));
    let hash: String = sha256(objective.trim()).chars().take(8).collect();
    let hashed = GoalId::new(format!("{}-{hash}", if plain.is_empty() { "goal" } else { &plain }));
    // A goal that once got the hashed id keeps it, even if the plain one has since become free.
    let needs_hash = validate_id(&plain).is_err()
        || existing_contract(&hashed)?.is_some()
        || existing_contract(&plain)?.as_ref().is_some_and(has_other_objective);
    Ok(if needs_hash { hashed } else { plain })
}

/// As many whole words of the objective as fit, joined by hyphens.
fn slug(objective: &str) -> String {
    let words: String = slug::slugify(one_line(objective, 200)).chars().take(MAX_SLUG_CHARS + 1).collect();
    if words.len() <= MAX_SLUG_CHARS {
        return words;
    }
    match words.rsplit_once('-') {
        Some((whole_words, _)) => whole_words.to_owned(),
        None => words.chars().take(MAX_SLUG_CHARS).collect(),
    }
}

/// Refuses an id that a new goal may not have.
pub fn validate_id(id: &GoalId) -> Result<()> {
    ensure!(
        !id.eq_ignore_ascii_case(RESERVED_ID),
        UserError::new(format!("`{RESERVED_ID}` is the folder of agents' notes"), "choose another --id")
    );
    let is_plain_word = id.starts_with(char::is_alphanumeric)
        && id.chars().count() <= MAX_ID_CHARS
        && id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    let is_refused_by_git = id.contains("..") || id.ends_with('.') || id.ends_with(".lock");
    ensure!(
        is_plain_word && !is_refused_by_git,
        UserError::new(
            format!("`{}` cannot be a goal's id", one_line(id, 80)),
            format!("use up to {MAX_ID_CHARS} letters, digits, `-` and `_`, such as fix-parser")
        )
    );
    Ok(())
}
