//! Finds a goal, and reads its contract together with the project's config.

mod specification;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
pub use specification::Companion;

use crate::config::{self, Budget, Config};
use crate::contract::{Contract, Place};
use crate::error::{OrUserError, UserError};
use crate::ids::{GoalId, ProofId};
use crate::journal::{Journal, Lock};
use crate::proof::{self, Outline, Proof};
use crate::text;
use crate::workspace::{Project, Workspace};

/// The id of a contract at the project's root.
const ROOT_ID: &str = "root";
const CONTRACT_NAMES: [&str; 3] = ["GOAL.md", "goal.md", "Goal.md"];

pub struct Goal {
    pub project: Project,
    pub place: Place,
    pub config: Config,
    pub contract: Contract,
    pub proofs: Vec<Proof>,
    pub outline: Outline,
    /// The documents beside a task list.
    pub specification: Vec<Companion>,
}

impl Goal {
    pub fn load(project: &Project, place: Place) -> Result<Goal> {
        let config = Config::load(&project.dir)?;
        let contract = Contract::read(&project.dir, &place.contract)?;
        Goal::new(project, place, config, contract)
    }

    pub fn new(project: &Project, place: Place, config: Config, contract: Contract) -> Result<Goal> {
        let goal = Goal::unchecked(project, place, config, contract);
        goal.contract.validate(&goal.config)?;
        Ok(goal)
    }

    /// Enough to show the goal, though perhaps not to run it.
    pub fn unchecked(project: &Project, place: Place, config: Config, contract: Contract) -> Goal {
        let contract = contract.knowing(&config);
        let (proofs, mut outline) = proof::resolve(&contract, &config);
        let fixed = ["goals", config.memory.folder].into_iter().chain(config::FILES).map(PathBuf::from);
        outline.sealed =
            fixed.chain(contract_in(&project.dir, Path::new(""))).chain([place.contract.clone()]).collect();
        outline.contract.clone_from(&place.contract);
        let specification = if contract.is_task_list() { specification::beside(&place) } else { Vec::new() };
        Goal { project: project.clone(), place, config, contract, proofs, outline, specification }
    }

    pub fn workspace(&self) -> Result<Workspace> {
        let proof_files = self.proof_files();
        let shared = crate::workspace::access::shared(&self.project, &self.config.sandbox);
        Ok(Workspace { proof_files, shared, ..Workspace::open(&self.project, &self.outline.sealed)? })
    }

    /// The files in goals' folders that the proofs name.
    pub fn proof_files(&self) -> Vec<PathBuf> {
        let files =
            self.proofs.iter().flat_map(|proof| proof::files_in_goals(&proof.label.script(), &self.project.dir));
        files.filter_map(|file| self.project.inside(&file)).collect()
    }

    /// For a command that asks no intake. Refuses an unresolved command, and gives a line for all else that is unread.
    pub fn without_intake(&self) -> Result<Vec<String>> {
        self.contract.validate_without_intake(&self.config)?;
        Ok(self.contract.unread().map(|it| format!("{}:{}: {it}", self.place.contract.display(), it.line)).collect())
    }

    pub fn written_budget(&self) -> Budget {
        self.contract.budget.or(self.config.budget)
    }

    /// The proofs with these ids, and any other that shares a command with one of them.
    pub fn proofs_with(&self, ids: &[ProofId]) -> Vec<&Proof> {
        let asked: Vec<&Proof> = self.proofs.iter().filter(|proof| ids.contains(&proof.label.id)).collect();
        self.proofs
            .iter()
            .filter(|proof| asked.iter().any(|other| other.label.script() == proof.label.script()))
            .collect()
    }
}

pub fn journal_path(project: &Project, id: &GoalId) -> PathBuf {
    project.goal_state(id).join("journal.jsonl")
}

pub fn read_journal(project: &Project, place: &Place) -> Result<Journal> {
    Journal::load(&journal_path(project, &place.id), &place.folder().join("journal.jsonl"))
}

/// The usual place of the goal with this id.
pub fn place_of(project: &Project, id: &GoalId) -> Place {
    let folder = Path::new("goals").join(id);
    let contract = contract_in(&project.dir, &folder).unwrap_or_else(|| folder.join(CONTRACT_NAMES[0]));
    Place { project: project.dir.clone(), id: id.clone(), contract }
}

/// Every goal of the project, by id.
pub fn all(project: &Project) -> Vec<Place> {
    let folders = std::fs::read_dir(project.dir.join("goals")).into_iter().flatten().flatten();
    let places = folders
        .filter_map(|folder| folder.file_name().into_string().ok())
        .map(|id| place_of(project, &GoalId::new(id)));
    let mut places: Vec<Place> = places.filter(|place| project.dir.join(&place.contract).is_file()).collect();
    places.extend(contract_in(&project.dir, Path::new("")).map(|contract| at_path(project, contract)));
    places.sort_by(|a, b| a.id.cmp(&b.id));
    places
}

/// The goals that have run from a contract outside `goals/`, such as a task list.
fn elsewhere(project: &Project) -> Vec<Place> {
    let folders = std::fs::read_dir(project.dir.join("goals")).into_iter().flatten().flatten();
    let places = folders
        .filter_map(|folder| folder.file_name().into_string().ok())
        .map(|id| place_of(project, &GoalId::new(id)));
    let with_its_contract = |place: Place| {
        let found = at_path(project, read_journal(project, &place).ok()?.state.outline.contract);
        (found.id == place.id && found.id != ROOT_ID && project.dir.join(&found.contract).is_file()).then_some(found)
    };
    places.filter(|place| !project.dir.join(&place.contract).is_file()).filter_map(with_its_contract).collect()
}

/// `wanted` is an id or a path. Left out, it is `active_goal`, else the only goal.
pub fn find(project: &Project, wanted: Option<&str>) -> Result<Place> {
    // An agent may have deleted the goal's folder before a crash. The next run puts it back.
    let crashed =
        || Lock::note(&project.state).filter(|holder| holder.project == project.dir).map(|holder| holder.goal);
    let crashed =
        || crashed().filter(|id| wanted.is_none_or(|wanted| *id == wanted) && journal_path(project, id).exists());
    let found = match wanted {
        Some(wanted) => named(project, wanted, Path::new(".")),
        None => default(project),
    };
    found.or_else(|error| crashed().map(|id| place_of(project, &id)).ok_or(error))
}

fn default(project: &Project) -> Result<Place> {
    let config = Config::load(&project.dir)?;
    if let Some(active) = &config.active_goal {
        let file = config.path.unwrap_or_default();
        return named(project, active, &project.dir).with_context(|| format!("{}: active_goal", file.display()));
    }
    let mut places = all(project);
    if places.is_empty() {
        places = elsewhere(project);
    }
    match places.len() {
        0 => bail!(UserError::new(
            format!("there is no goal in {}", project.dir.display()),
            "visidog init \"what you want done\""
        )),
        1 => places.pop().context("no goal"),
        _ => bail!(UserError::new(
            format!("there are several goals: {}", ids(&places)),
            "name one, or set active_goal in goal.config.yml"
        )),
    }
}

fn named(project: &Project, wanted: &str, from: &Path) -> Result<Place> {
    let by_id = place_of(project, &GoalId::new(wanted));
    if !wanted.contains('/') && !wanted.starts_with('.') && project.dir.join(&by_id.contract).is_file() {
        return Ok(by_id);
    }
    if let Ok(path) = from.join(wanted).canonicalize() {
        let outside = || {
            UserError::new(
                format!("{wanted} is outside the project in {}", project.dir.display()),
                "give its project with -C DIR",
            )
        };
        let inside = path.strip_prefix(&project.dir).or_user_error(outside)?;
        let files = [Some(inside.to_owned()), contract_in(&project.dir, inside), Some(inside.join("tasks.md"))];
        if let Some(contract) = files.into_iter().flatten().find(|file| project.dir.join(file).is_file()) {
            return Ok(at_path(project, contract));
        }
    }
    let mut places = all(project);
    places.extend(elsewhere(project));
    match places.iter().position(|place| place.id == wanted) {
        Some(index) => Ok(places.swap_remove(index)),
        None if places.is_empty() => bail!(UserError::new(
            format!("there is no goal `{wanted}`, nor any other, in {}/goals", project.dir.display()),
            "visidog init \"what you want done\""
        )),
        None => bail!(UserError::new(
            format!("there is no goal `{wanted}` in goals/; there is: {}", ids(&places)),
            "visidog list"
        )),
    }
}

pub fn at_path(project: &Project, contract: PathBuf) -> Place {
    let parts: Vec<_> = contract.iter().map(|part| part.to_string_lossy()).collect();
    let is_usual = |name: &str| CONTRACT_NAMES.contains(&name);
    let id = match parts.as_slice() {
        [goals, id, name] if goals == "goals" && is_usual(name) => id.to_string(),
        [name] if is_usual(name) => ROOT_ID.into(),
        _ => slug::slugify(contract.with_extension("").to_string_lossy()),
    };
    Place { project: project.dir.clone(), id: GoalId::new(id), contract }
}

fn contract_in(project: &Path, folder: &Path) -> Option<PathBuf> {
    CONTRACT_NAMES.iter().map(|name| folder.join(name)).find(|path| project.join(path).is_file())
}

fn ids(places: &[Place]) -> String {
    text::list(&places.iter().map(|place| place.id.as_str()).collect::<Vec<_>>(), 10)
}

/// A goal that is written anew after its folder was deleted must not inherit the old one's run.
pub fn retire_journal(project: &Project, id: &GoalId) -> Result<()> {
    let path = journal_path(project, id);
    if path.exists() {
        std::fs::rename(&path, path.with_extension("deleted.jsonl"))
            .with_context(|| format!("cannot move {}", path.display()))?;
    }
    Ok(())
}
