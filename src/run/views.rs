//! Ending a session, and writing the files that are views of the journal.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::{GoalStore, adopt, snapshots};
use crate::config::Depth;
use crate::journal::{Ending, Event, SessionEnd};
use crate::memory::{self, Occasion};
use crate::report;
use crate::text;
use crate::workspace::Favour;

pub(super) fn close(goal_store: &GoalStore, ending: Ending) -> Result<()> {
    let put_back = goal_store.workspace.saved.end(&goal_store.goal.project)?.sentences();
    // Once the session has ended, a plan on disk that differs from the journal's is taken for a person's.
    write_plan(goal_store)?;
    let commit = goal_store.goal.project.head();
    let left = SessionEnd {
        commit,
        dependencies: adopt::dependency_stamps(goal_store),
        discarded: discarded_edits(goal_store).unwrap_or_default(),
        put_back,
    };
    snapshots::keep_snapshots(goal_store)?;
    goal_store.record(Event::Ended { ending, left })?;
    goal_store.workspace.tree.remember();
    remember(goal_store, Occasion::SessionEnd)?;
    write_views(goal_store)
}

/// Writes the agents' notes down, if the config asks for that now.
pub(super) fn remember(goal_store: &GoalStore, occasion: Occasion) -> Result<()> {
    if goal_store.state(|state| occasion.depth(&goal_store.goal.config.memory, state)) == Depth::Skip {
        return Ok(());
    }
    goal_store.seal.update(|| {
        // The journal has the notes too, so a memory file that can't be written is not worth ending a run for.
        if let Err(error) = memory::checkpoint(&goal_store.goal, &goal_store.view(&goal_store.journal()), occasion) {
            goal_store.progress.say(&format!("The agents' notes were not written down: {error:#}"));
        }
        Ok(())
    })
}

/// GOAL.md's run fields and boxes, and the phase files.
pub(super) fn write_plan(goal_store: &GoalStore) -> Result<()> {
    goal_store.seal.update(|| report::write_contract(&goal_store.view(&goal_store.journal())))
}

pub fn write_views(goal_store: &GoalStore) -> Result<()> {
    goal_store.seal.update(|| {
        let journal = goal_store.journal();
        let state = &journal.state;
        let changed = goal_store.workspace.store.changed_files(state.baseline.tree, state.tree);
        let changed =
            changed.map(|changes| changes.iter().map(|change| change.path.to_string_lossy().into_owned()).collect());
        let changed = changed.ok().or_else(|| Some(journal.handover.as_ref()?.changed.clone())).unwrap_or_default();
        report::write_all(&goal_store.view(&journal))?;
        text::write_atomically(&goal_store.goal.place.folder().join("journal.jsonl"), &journal.export(changed)?)
    })
}

/// The files in which a person's uncommitted work is gone, as after `git reset --hard`.
fn discarded_edits(goal_store: &GoalStore) -> Result<Vec<String>> {
    let store = &goal_store.workspace.store;
    let (origin, now, commit) = goal_store.state(|state| (state.origin, state.tree, state.base_commit.clone()));
    let (Some(origin), Some(commit)) = (origin, commit) else { return Ok(Vec::new()) };
    let by_run: HashSet<PathBuf> = store
        .changed_files(goal_store.state(|state| state.baseline.tree), now)?
        .into_iter()
        .filter(|change| change.before.is_some())
        .map(|change| change.path)
        .collect();
    if by_run.is_empty() {
        return Ok(Vec::new());
    }
    let origin = super::rewind::with_persons_edits(store, origin, &goal_store.journal().records)?;
    let committed = goal_store.workspace.as_in_commit(origin, &commit, &|path| by_run.contains(path))?;
    let with_edits = store.merge(committed, now, origin, Favour::Ours)?.tree;
    Ok(store
        .changed_files(now, with_edits)?
        .iter()
        .filter(|change| change.after.is_none_or(|entry| !entry.is_uncaptured()))
        .take(20)
        .map(|change| goal_store.goal.project.relative(&change.path))
        .collect())
}
