//! `undo` and `rewind`.

use anyhow::Result;

use super::{Which, show_status};
use crate::run::Target;
use crate::workspace::Project;

pub fn go_back(project: &Project, which: &Which, target: Target, json: bool) -> Result<u8> {
    which.at_desk(project, |tree_lock, goal_store| {
        // An `undo` that is tried again must finish the first, not undo it.
        match target {
            Target::BeforeLastChange if tree_lock.finished_restore() => {
                goal_store.progress.say("Finished the restore that was interrupted.")
            }
            _ => crate::run::rewind::go_back(goal_store, target)?,
        }
        goal_store.progress.say("`visidog undo` takes this back.");
        Ok(show_status(&goal_store.view(&goal_store.journal()), json))
    })
}
