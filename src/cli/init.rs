//! `init`.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::bootstrap::{self, Created};
use crate::report::Progress;
use crate::run::WorkTreeLock;
use crate::workspace::Project;

#[derive(Args)]
pub struct Init {
    /// What you want done, in your own words
    objective: String,
    /// The goal's id; left out, it is made from the objective
    #[arg(long)]
    id: Option<String>,
}

impl Init {
    pub fn execute(&self, project: &Project, json: bool) -> Result<u8> {
        bootstrap::goal_id(&project.dir, &self.objective, self.id.as_deref())?;
        // A runner would take a new goal for its agent's doing, and undo it.
        let tree_lock = WorkTreeLock::take(project, Progress::default())?;
        let created = create(project, &self.objective, self.id.as_deref())?;
        tree_lock.release();
        let next = format!("visidog run {} --until-complete", created.id);
        let document = || json!({"goal_id": created.id, "path": created.contract, "created": created.wrote_contract, "found": created.found, "next_command": next});
        Ok(super::show(json, document, || format!("{}\nNext: {next}\n", describe(&created).join("\n"))))
    }
}

pub fn create(project: &Project, objective: &str, id: Option<&str>) -> Result<Created> {
    let created = bootstrap::init(&project.dir, objective, id)?;
    if created.wrote_contract {
        crate::goal::retire_journal(project, &created.id)?;
    }
    Ok(created)
}

/// Removes a file that `create` wrote, and the folders that held nothing else.
pub fn take_back(project: &Project, file: &Path) {
    let _ = std::fs::remove_file(project.dir.join(file));
    for folder in file.ancestors().skip(1).filter(|folder| *folder != Path::new("")) {
        let _ = std::fs::remove_dir(project.dir.join(folder));
    }
}

pub fn describe(created: &Created) -> Vec<String> {
    let mut lines = created.found.clone();
    lines.extend(created.wrote_config.then(|| "Wrote goal.config.yml".to_owned()));
    lines.push(format!(
        "{} {}",
        if created.wrote_contract { "Wrote" } else { "Kept the existing" },
        created.contract.display()
    ));
    lines
}
