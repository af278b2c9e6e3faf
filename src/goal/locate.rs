//! Finds a goal by its id or path, and its journal.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::config::Config;
use crate::contract::GoalLocation;
use crate::error::{OrUserError, UserError};
use crate::ids::GoalId;
use crate::journal::{Journal, Lock};
use crate::text;
use crate::workspace::Project;

/// The command to suggest when a project has no goal.
pub const INIT_HINT: &str = "visidog init \"what you want done\"";
/// The id of a contract in the project's own folder.
const ROOT_ID: &str = "root";
const CONTRACT_NAMES: [&str; 3] = ["GOAL.md", "goal.md", "Goal.md"];

/// The goal that `name`, an id or a path, stands for. With no name, it is `active_goal`, or else the only goal.
pub fn find(project: &Project, name: Option<&str>) -> Result<GoalLocation> {
    let found = match name {
        Some(name) => find_named(project, name, Path::new(".")),
        None => find_default(project),
    };
    // An agent may have deleted the goal's folder before a crash. The next run puts it back.
    if found.is_err()
        && let Some(id) = goal_in_lock(project)
        && name.is_none_or(|name| id == name)
    {
        return Ok(location_of(project, &id));
    }
    found
}

/// The goal of a runner that has not released the lock, because it is still running or has crashed.
fn goal_in_lock(project: &Project) -> Option<GoalId> {
    let holder = Lock::read_holder(&project.state)?;
    (holder.project == project.dir && journal_path(project, &holder.goal).exists()).then_some(holder.goal)
}

fn find_default(project: &Project) -> Result<GoalLocation> {
    let config = Config::load(&project.dir)?;
    if let Some(active) = &config.active_goal {
        let file = config.path.unwrap_or_default();
        return find_named(project, active, &project.dir).with_context(|| format!("{}: active_goal", file.display()));
    }
    let mut locations = all(project);
    if locations.is_empty() {
        locations = with_outside_contract(project);
    }
    if locations.len() > 1 {
        bail!(UserError::new(
            format!("there are several goals: {}", list_ids(&locations)),
            "name one, or set active_goal in goal.config.yml"
        ));
    }
    locations.pop().or_user_error(|| no_goals_error(project))
}

/// If `name` is a path, it is relative to `base_dir`.
fn find_named(project: &Project, name: &str, base_dir: &Path) -> Result<GoalLocation> {
    let by_id = location_of(project, &GoalId::new(name));
    let could_be_id = !name.contains('/') && !name.starts_with('.');
    if could_be_id && has_contract(project, &by_id) {
        return Ok(by_id);
    }
    if let Ok(path) = base_dir.join(name).canonicalize() {
        let path = path.strip_prefix(&project.dir).or_user_error(|| {
            UserError::new(
                format!("{name} is outside the project in {}", project.dir.display()),
                "give its project with -C DIR",
            )
        })?;
        let candidates = [Some(path.to_owned()), contract_in(&project.dir, path), Some(path.join("tasks.md"))];
        if let Some(contract) = candidates.into_iter().flatten().find(|file| project.dir.join(file).is_file()) {
            return Ok(location_of_contract(project, contract));
        }
    }
    let mut locations = all(project);
    locations.extend(with_outside_contract(project));
    if let Some(location) = locations.iter().find(|location| location.id == name) {
        return Ok(location.clone());
    }
    if locations.is_empty() {
        let cause = format!("there is no goal `{name}`, nor any other, in {}/goals", project.dir.display());
        bail!(UserError::new(cause, INIT_HINT));
    }
    let cause = format!("there is no goal `{name}` in goals/; there is: {}", list_ids(&locations));
    bail!(UserError::new(cause, "visidog list"))
}

pub fn no_goals_error(project: &Project) -> UserError {
    UserError::new(format!("there is no goal in {}", project.dir.display()), INIT_HINT)
}

/// Every goal in `goals/`, and the one in the project's own folder, sorted by id.
pub fn all(project: &Project) -> Vec<GoalLocation> {
    let mut locations: Vec<GoalLocation> =
        goal_folders(project).filter(|location| has_contract(project, location)).collect();
    if let Some(contract) = contract_in(&project.dir, Path::new("")) {
        locations.push(location_of_contract(project, contract));
    }
    locations.sort_by(|a, b| a.id.cmp(&b.id));
    locations
}

/// The goals that have run from a contract outside `goals/`, such as a task list. Only their journals name it.
fn with_outside_contract(project: &Project) -> Vec<GoalLocation> {
    let mut locations = Vec::new();
    for folder in goal_folders(project).filter(|folder| !has_contract(project, folder)) {
        let Ok(journal) = read_journal(project, &folder) else { continue };
        let location = location_of_contract(project, journal.state.goal.contract);
        if location.id == folder.id && location.id != ROOT_ID && has_contract(project, &location) {
            locations.push(location);
        }
    }
    locations
}

/// A location for each name in `goals/`, whether or not there is a contract at it.
fn goal_folders(project: &Project) -> impl Iterator<Item = GoalLocation> {
    let entries = std::fs::read_dir(project.dir.join("goals")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).map(|id| location_of(project, &GoalId::new(id)))
}

/// The location of the goal `goals/ID/GOAL.md`, which need not exist.
pub fn location_of(project: &Project, id: &GoalId) -> GoalLocation {
    let folder = Path::new("goals").join(id);
    let contract = contract_in(&project.dir, &folder).unwrap_or_else(|| folder.join(CONTRACT_NAMES[0]));
    GoalLocation { project_dir: project.dir.clone(), id: id.clone(), contract_path: contract }
}

/// The location of the goal with this contract. One outside `goals/ID/` gets an id that is made from its path.
pub fn location_of_contract(project: &Project, contract: PathBuf) -> GoalLocation {
    let parts: Vec<_> = contract.iter().map(|part| part.to_string_lossy()).collect();
    let is_contract_name = |name: &str| CONTRACT_NAMES.contains(&name);
    let id = match parts.as_slice() {
        [goals, id, name] if goals == "goals" && is_contract_name(name) => id.to_string(),
        [name] if is_contract_name(name) => ROOT_ID.into(),
        _ => slug::slugify(contract.with_extension("").to_string_lossy()),
    };
    GoalLocation { project_dir: project.dir.clone(), id: GoalId::new(id), contract_path: contract }
}

/// The GOAL.md in `folder`, however it is capitalised. Both `folder` and the result are relative to the project.
pub(super) fn contract_in(project_dir: &Path, folder: &Path) -> Option<PathBuf> {
    CONTRACT_NAMES.iter().map(|name| folder.join(name)).find(|path| project_dir.join(path).is_file())
}

fn has_contract(project: &Project, location: &GoalLocation) -> bool {
    project.dir.join(&location.contract_path).is_file()
}

fn list_ids(locations: &[GoalLocation]) -> String {
    let ids: Vec<&GoalId> = locations.iter().map(|location| &location.id).collect();
    text::list(&ids, 10)
}

/// The journal in this machine's state folder.
pub fn journal_path(project: &Project, id: &GoalId) -> PathBuf {
    project.goal_state(id).join("journal.jsonl")
}

/// Reads this machine's journal, or the copy in the goal's folder that another machine left.
pub fn read_journal(project: &Project, location: &GoalLocation) -> Result<Journal> {
    Journal::load(&journal_path(project, &location.id), &location.folder().join("journal.jsonl"))
}

/// Renames the goal's journal, so that a new goal with the same id does not inherit its run.
pub fn set_journal_aside(project: &Project, id: &GoalId) -> Result<()> {
    let path = journal_path(project, id);
    if path.exists() {
        std::fs::rename(&path, path.with_extension("deleted.jsonl"))
            .with_context(|| format!("cannot move {}", path.display()))?;
    }
    Ok(())
}
