//! Where a goal's files are.

use std::path::{Path, PathBuf};

use crate::ids::GoalId;

#[derive(Clone, Debug)]
pub struct GoalLocation {
    /// The project's directory.
    pub project_dir: PathBuf,
    pub id: GoalId,
    /// Relative to the project: `goals/<id>/GOAL.md`, or a contract elsewhere.
    pub contract_path: PathBuf,
}

impl GoalLocation {
    /// The goal's own folder, `<project>/goals/<id>`.
    pub fn folder(&self) -> PathBuf {
        self.project_dir.join(self.relative_folder())
    }

    pub(super) fn relative_folder(&self) -> PathBuf {
        Path::new("goals").join(&self.id)
    }
}
