//! Requests from `revise` that are not in the journal yet, which only the holder of the lock may write.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::GoalStore;
use crate::delivery::worktree;
use crate::ids::GoalId;
use crate::journal::{Event, Request};
use crate::text;
use crate::workspace::Project;

const ID_START: &str = "revise-";

pub struct Inbox(PathBuf);

impl Inbox {
    /// A goal has the same one in the main checkout and in a batch.
    pub fn of(project: &Project, id: &GoalId) -> Inbox {
        Inbox(worktree::main_state(project, id).join("requests").join(project.goal_key(id)))
    }

    pub fn add(&self, request: &str) -> Result<()> {
        let id = format!("{ID_START}{}-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.6f"), std::process::id());
        text::make_private_folder(&self.0).with_context(|| format!("cannot make {}", self.0.display()))?;
        text::write_atomically(&self.0.join(id), request.as_bytes())
    }

    /// Oldest first.
    pub fn requests(&self) -> Vec<Request> {
        let read = |file: std::fs::DirEntry| {
            let id = file.file_name().into_string().ok().filter(|name| name.starts_with(ID_START))?;
            Some(Request { id, text: std::fs::read_to_string(file.path()).ok()?, ..Request::default() })
        };
        let mut requests: Vec<Request> =
            std::fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(read).collect();
        requests.sort_by(|a, b| a.id.cmp(&b.id));
        requests
    }
}

impl GoalStore {
    pub(super) fn inbox(&self) -> Inbox {
        Inbox::of(&self.goal.project, &self.goal.place.id)
    }

    pub fn take_inbox(&self) -> Result<()> {
        let inbox = self.inbox();
        for request in inbox.requests() {
            let file = inbox.0.join(&request.id);
            self.record_request(request)?;
            std::fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
        }
        Ok(())
    }

    /// One that the journal has already is passed over.
    pub(super) fn record_request(&self, request: Request) -> Result<()> {
        if self.state(|state| state.requests.get(&request.id).is_some()) {
            return Ok(());
        }
        self.record(Event::Requested(request))
    }
}
