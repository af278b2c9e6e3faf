//! The folder where `revise` leaves requests, since only the holder of the lock may write the journal.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::delivery::worktree;
use crate::file_io::{make_private_folder, write_atomically};
use crate::ids::GoalId;
use crate::journal::Request;
use crate::workspace::Project;

const ID_PREFIX: &str = "revise-";

/// Holds one file for each request, named by the request's id.
pub struct Inbox {
    dir: PathBuf,
}

impl Inbox {
    /// A goal has the same inbox in the main checkout and in a batch's worktree.
    pub fn of(project: &Project, id: &GoalId) -> Inbox {
        Inbox { dir: worktree::main_state_dir(project, id).join("requests").join(project.goal_key(id)) }
    }

    pub fn add(&self, request: &str) -> Result<()> {
        let id = format!("{ID_PREFIX}{}-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.6f"), std::process::id());
        make_private_folder(&self.dir).with_context(|| format!("cannot make {}", self.dir.display()))?;
        write_atomically(&self.dir.join(id), request.as_bytes())
    }

    /// The waiting requests, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        let Ok(files) = fs::read_dir(&self.dir) else { return Vec::new() };
        let mut requests = Vec::new();
        for file in files.flatten() {
            if let Ok(id) = file.file_name().into_string()
                && id.starts_with(ID_PREFIX)
                && let Ok(text) = fs::read_to_string(file.path())
            {
                requests.push(Request { id, text, ..Request::default() });
            }
        }
        requests.sort_by(|a, b| a.id.cmp(&b.id));
        requests
    }

    pub(super) fn remove(&self, request_id: &str) -> Result<()> {
        let file = self.dir.join(request_id);
        fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))
    }
}
