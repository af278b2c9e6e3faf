//! A goal: its contract, read together with the project's config.

mod locate;
mod specification;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use locate::{
    INIT_HINT, all, find, journal_path, location_of, location_of_contract, no_goals_error, read_journal,
    set_journal_aside,
};
pub use specification::SpecDocument;

use crate::config::{self, Budget, Config};
use crate::contract::{Contract, GoalLocation};
use crate::ids::ProofId;
use crate::proof::{self, Proof, ResolvedGoal};
use crate::workspace::{Project, Workspace, access};

pub struct Goal {
    pub project: Project,
    pub location: GoalLocation,
    pub config: Config,
    pub contract: Contract,
    /// The commands of the criteria and of the config's checks.
    pub proofs: Vec<Proof>,
    pub resolved: ResolvedGoal,
    /// The documents beside a task list. Any other contract has none.
    pub specification: Vec<SpecDocument>,
}

impl Goal {
    /// Reads the goal from the work tree, and refuses one that can't be run.
    pub fn load(project: &Project, location: GoalLocation) -> Result<Goal> {
        let config = Config::load(&project.dir)?;
        let contract = Contract::read(&project.dir, &location.contract_path)?;
        Goal::new(project, location, config, contract)
    }

    pub fn new(project: &Project, location: GoalLocation, config: Config, contract: Contract) -> Result<Goal> {
        let goal = Goal::unchecked(project, location, config, contract);
        goal.contract.validate(&goal.config)?;
        Ok(goal)
    }

    /// Skips validation, for commands that only show the goal.
    pub fn unchecked(project: &Project, location: GoalLocation, config: Config, contract: Contract) -> Goal {
        let contract = contract.with_config(&config);
        let (proofs, mut resolved) = proof::resolve(&contract, &config);
        resolved.control_files = control_files(project, &location, &config);
        resolved.contract.clone_from(&location.contract_path);
        let specification = if contract.is_task_list() { specification::beside(&location) } else { Vec::new() };
        Goal { project: project.clone(), location, config, contract, proofs, resolved, specification }
    }

    /// Opens the project's snapshots, with this goal's control files left out of them.
    pub fn open_workspace(&self) -> Result<Workspace> {
        let proof_files = self.proof_files();
        let shared = access::linked_paths(&self.project, &self.config.sandbox);
        Ok(Workspace {
            proof_files,
            linked_paths: shared,
            ..Workspace::open(&self.project, &self.resolved.control_files)?
        })
    }

    /// The files under `goals/` that the proofs name.
    pub fn proof_files(&self) -> Vec<PathBuf> {
        let files = self.proofs.iter().flat_map(|proof| proof::files_in_goals(&proof.info.script(), &self.project.dir));
        files.filter_map(|file| self.project.relative_to_root(&file)).collect()
    }

    /// Checks that the goal can run with no intake turn.
    ///
    /// An unresolved command is an error. The result has a warning for each other part that was passed over.
    pub fn validate_without_intake(&self) -> Result<Vec<String>> {
        self.contract.validate_without_intake(&self.config)?;
        let path = self.location.contract_path.display();
        Ok(self.contract.awaiting_intake().map(|unread| format!("{path}:{}: {unread}", unread.line)).collect())
    }

    /// The budget from the contract, or else from the config. Flags and defaults are not applied.
    pub fn written_budget(&self) -> Budget {
        self.contract.budget.or(self.config.budget)
    }

    /// The proofs with these ids, and any other that has the same command as one of them.
    pub fn proofs_sharing_commands(&self, ids: &[ProofId]) -> Vec<&Proof> {
        let with_ids = self.proofs.iter().filter(|proof| ids.contains(&proof.info.id));
        let scripts: Vec<_> = with_ids.map(|proof| proof.info.script()).collect();
        self.proofs.iter().filter(|proof| scripts.contains(&proof.info.script())).collect()
    }
}

/// The files and folders that agents may not change, relative to the project.
fn control_files(project: &Project, location: &GoalLocation, config: &Config) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::from("goals"), PathBuf::from(config.memory.folder)];
    paths.extend(config::FILES.map(PathBuf::from));
    paths.extend(locate::contract_in(&project.dir, Path::new("")));
    paths.push(location.contract_path.clone());
    paths
}
