//! `init`: creates a goal from an objective.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::context::{CommandContext, parse_goal_id};
use crate::bootstrap::{self, NewGoal};
use crate::goal;
use crate::ids::GoalId;
use crate::report::Progress;
use crate::run::WorkTreeLock;
use crate::workspace::Project;

#[derive(Args)]
pub struct InitArgs {
    /// What you want done, in your own words
    objective: String,
    /// The goal's id [default: made from the objective]
    #[arg(long, value_parser = parse_goal_id)]
    id: Option<GoalId>,
}

impl InitArgs {
    pub fn execute(&self, context: &CommandContext) -> Result<()> {
        let project = &context.project;
        // A bad objective or id is refused before the lock creates any state.
        bootstrap::goal_id(&project.dir, &self.objective, self.id.as_ref())?;
        // Without the lock, a runner would take the new files for its agent's doing, and remove them.
        let tree_lock = WorkTreeLock::take(project, Progress::default())?;
        let new_goal = create(project, &self.objective, self.id.as_ref())?;
        tree_lock.release();

        let next = context.invocation.with_directory(&format!("visidog run {} --until-complete", new_goal.id));
        let json = || {
            json!({
                "goal_id": new_goal.id,
                "path": new_goal.contract,
                "created": new_goal.wrote_contract,
                "found": new_goal.detected,
                "next_command": next,
            })
        };
        context.format.show(json, || format!("{}\nNext: {next}\n", describe(&new_goal).join("\n")));
        Ok(())
    }
}

pub fn create(project: &Project, objective: &str, id: Option<&GoalId>) -> Result<NewGoal> {
    let new_goal = bootstrap::init(&project.dir, objective, id)?;
    if new_goal.wrote_contract {
        goal::set_journal_aside(project, &new_goal.id)?;
    }
    Ok(new_goal)
}

/// Removes a file that [`create`] wrote, and the folders that held nothing else.
pub fn remove_created_file(project: &Project, file: &Path) {
    let _ = std::fs::remove_file(project.dir.join(file));
    for folder in file.ancestors().skip(1).filter(|folder| *folder != Path::new("")) {
        let _ = std::fs::remove_dir(project.dir.join(folder));
    }
}

pub fn describe(new_goal: &NewGoal) -> Vec<String> {
    let mut lines = new_goal.detected.clone();
    if new_goal.wrote_config {
        lines.push("Wrote goal.config.yml".to_owned());
    }
    let action = if new_goal.wrote_contract { "Wrote" } else { "Kept the existing" };
    lines.push(format!("{action} {}", new_goal.contract.display()));
    lines
}
