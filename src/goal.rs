//! A goal: its contract, read together with the project's config.

mod locate;
mod specification;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use locate::{INIT_HINT, all, at_path, find, journal_path, no_goals_error, place_of, read_journal, retire_journal};
pub use specification::Companion;

use crate::config::{self, Budget, Config};
use crate::contract::{Contract, Place};
use crate::ids::ProofId;
use crate::proof::{self, Outline, Proof};
use crate::workspace::{Project, Workspace, access};

pub struct Goal {
    pub project: Project,
    pub place: Place,
    pub config: Config,
    pub contract: Contract,
    /// The commands of the criteria and of the config's checks.
    pub proofs: Vec<Proof>,
    pub outline: Outline,
    /// The documents beside a task list. Any other contract has none.
    pub specification: Vec<Companion>,
}

impl Goal {
    /// Reads the goal from the work tree, and refuses one that can't be run.
    pub fn load(project: &Project, location: Place) -> Result<Goal> {
        let config = Config::load(&project.dir)?;
        let contract = Contract::read(&project.dir, &location.contract)?;
        Goal::new(project, location, config, contract)
    }

    pub fn new(project: &Project, location: Place, config: Config, contract: Contract) -> Result<Goal> {
        let goal = Goal::unchecked(project, location, config, contract);
        goal.contract.validate(&goal.config)?;
        Ok(goal)
    }

    /// Skips validation, for commands that only show the goal.
    pub fn unchecked(project: &Project, location: Place, config: Config, contract: Contract) -> Goal {
        let contract = contract.knowing(&config);
        let (proofs, mut outline) = proof::resolve(&contract, &config);
        outline.sealed = control_files(project, &location, &config);
        outline.contract.clone_from(&location.contract);
        let specification = if contract.is_task_list() { specification::beside(&location) } else { Vec::new() };
        Goal { project: project.clone(), place: location, config, contract, proofs, outline, specification }
    }

    /// Opens the project's snapshots, with this goal's control files left out of them.
    pub fn workspace(&self) -> Result<Workspace> {
        let proof_files = self.proof_files();
        let shared = access::shared(&self.project, &self.config.sandbox);
        Ok(Workspace { proof_files, shared, ..Workspace::open(&self.project, &self.outline.sealed)? })
    }

    /// The files under `goals/` that the proofs name.
    pub fn proof_files(&self) -> Vec<PathBuf> {
        let files =
            self.proofs.iter().flat_map(|proof| proof::files_in_goals(&proof.label.script(), &self.project.dir));
        files.filter_map(|file| self.project.inside(&file)).collect()
    }

    /// Checks that the goal can run with no intake turn.
    ///
    /// An unresolved command is an error. The result has a warning for each other part that was passed over.
    pub fn without_intake(&self) -> Result<Vec<String>> {
        self.contract.validate_without_intake(&self.config)?;
        let path = self.place.contract.display();
        Ok(self.contract.unread().map(|unread| format!("{path}:{}: {unread}", unread.line)).collect())
    }

    /// The budget from the contract, or else from the config. Flags and defaults are not applied.
    pub fn written_budget(&self) -> Budget {
        self.contract.budget.or(self.config.budget)
    }

    /// The proofs with these ids, and any other that has the same command as one of them.
    pub fn proofs_with(&self, ids: &[ProofId]) -> Vec<&Proof> {
        let with_ids = self.proofs.iter().filter(|proof| ids.contains(&proof.label.id));
        let scripts: Vec<_> = with_ids.map(|proof| proof.label.script()).collect();
        self.proofs.iter().filter(|proof| scripts.contains(&proof.label.script())).collect()
    }
}

/// The files and folders that agents may not change, relative to the project.
fn control_files(project: &Project, location: &Place, config: &Config) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::from("goals"), PathBuf::from(config.memory.folder)];
    paths.extend(config::FILES.map(PathBuf::from));
    paths.extend(locate::contract_in(&project.dir, Path::new("")));
    paths.push(location.contract.clone());
    paths
}
