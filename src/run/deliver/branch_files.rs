//! Writes the goal's files for a run on a branch. A reviewer reads the contract's diff, so that is kept short.

use anyhow::Result;
use serde_json::{Value, json};

use crate::contract::{self, Contract, StepAuthor};
use crate::delivery::GoalBranch;
use crate::file_io::write_atomically;
use crate::ids::CriterionId;
use crate::journal::{State, Status};
use crate::run::store::{GoalStore, views};
use crate::text;
use crate::workspace::LocalPaths;

/// The contract gets no log and no time of day, and once the work is finished, no plan that the runner made.
pub fn write(goal_store: &GoalStore, branch: &GoalBranch) -> Result<()> {
    views::write_views(goal_store)?;
    let goal = &goal_store.goal;
    let location = &goal.location;
    goal_store.control_files.update(|| {
        let state = &goal_store.journal().state;
        let met = state.goal.criteria.iter().filter(|criterion| state.is_met(criterion));
        let passed: Vec<CriterionId> = met.map(|criterion| criterion.id.clone()).collect();
        let mut phases = state.phases();
        let is_finished = state.ending.as_ref().is_some_and(|ending| ending.cause.is_finished());
        if is_finished && phases.iter().flat_map(|phase| &phase.steps).all(|step| step.author != StepAuthor::User) {
            phases.clear();
        }
        let write_contract = |fields| {
            let progress = contract::ProgressUpdate {
                fields,
                passed: &passed,
                phases: &phases,
                context: Vec::new(),
                log: Vec::new(),
            };
            contract::write_progress(location, &progress)
        };
        let status = ("status", json!(state.status()));
        write_contract(vec![
            status.clone(),
            ("blocker", blocker(state, &LocalPaths::of(&goal.project))),
            ("last_evaluation", Value::Null),
        ])?;

        // A contract that had none of the runner's fields and sections gets none.
        let has_no_run_fields =
            |found: Contract| found.field("iteration").is_none() && found.fingerprint() == goal.contract.fingerprint();
        if let Some(found) = &branch.contract_before_session
            && Contract::parse(found, &location.contract_path).is_ok_and(has_no_run_fields)
        {
            write_atomically(&location.project_dir.join(&location.contract_path), found)?;
            write_contract(vec![status])?;
        }
        Ok(())
    })
}

fn blocker(state: &State, local_paths: &LocalPaths) -> Value {
    let blocked = state.ending.as_ref().filter(|ending| ending.status() == Status::Blocked);
    json!(blocked.map(|ending| text::one_line(&local_paths.hide(&ending.reason), 300)))
}
