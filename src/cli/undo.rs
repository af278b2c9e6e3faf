//! `undo` and `rewind`: put the work tree back as it was.

use anyhow::Result;

use super::context::{CommandContext, GoalArg};
use crate::run::{RewindTarget, rewind};

pub fn restore(context: &CommandContext, goal_arg: &GoalArg, target: RewindTarget) -> Result<()> {
    context.with_locked_goal(goal_arg, |tree_lock, goal_store| {
        // Taking the lock finishes an interrupted restore. An `undo` that is only a second try must not undo that.
        if matches!(target, RewindTarget::BeforeLastChange) && tree_lock.has_finished_restore() {
            goal_store.progress.say("Finished the restore that was interrupted.");
        } else {
            rewind::rewind_to(goal_store, target)?;
        }
        goal_store.progress.say("`visidog undo` takes this back.");
        context.show_locked_status(goal_store);
        Ok(())
    })
}
