//! Writes the files that are made from the journal: the plan, the reports and the agents' notes.

use anyhow::Result;

use super::goal_store::GoalStore;
use crate::config::CheckpointDepth;
use crate::error::Explanation;
use crate::file_io::write_atomically;
use crate::memory::{self, CheckpointTrigger};
use crate::report;

/// Writes the contract's progress, the reports and the exported journal.
pub fn write_views(goal_store: &GoalStore) -> Result<()> {
    goal_store.control_files.update(|| {
        let journal = goal_store.journal();
        let state = &journal.state;
        let changed_paths = match goal_store.workspace.store.changed_files(state.baseline.tree, state.tree) {
            Ok(changes) => changes.iter().map(|change| change.path.to_string_lossy().into_owned()).collect(),
            // A fresh clone has no snapshots, only the list that came with the journal.
            Err(_) => journal.handover.as_ref().map(|handover| handover.changed.clone()).unwrap_or_default(),
        };
        report::write_all(&goal_store.view(&journal))?;
        write_atomically(&goal_store.goal.location.folder().join("journal.jsonl"), &journal.export(changed_paths)?)
    })
}

/// Writes GOAL.md's run fields and boxes, and the phase files.
pub(in crate::run) fn write_plan(goal_store: &GoalStore) -> Result<()> {
    goal_store.control_files.update(|| report::write_contract(&goal_store.view(&goal_store.journal())))
}

/// Writes the agents' notes down, if the config asks for that at this checkpoint.
pub(in crate::run) fn write_memory(goal_store: &GoalStore, checkpoint: CheckpointTrigger) -> Result<()> {
    if goal_store.state(|state| checkpoint.depth(&goal_store.goal.config.memory, state)) == CheckpointDepth::Skip {
        return Ok(());
    }
    goal_store.control_files.update(|| {
        // The journal has the notes too, so a memory file that can't be written is not worth ending a run for.
        if let Err(error) = memory::checkpoint(&goal_store.goal, &goal_store.view(&goal_store.journal()), checkpoint) {
            goal_store.progress.say(&format!("The agents' notes were not written down: {}", Explanation::of(&error)));
        }
        Ok(())
    })
}
