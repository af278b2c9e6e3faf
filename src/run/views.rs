//! Ending a session, and writing the files that are views of the journal.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::{Desk, adopt, snapshots};
use crate::config::Depth;
use crate::journal::{Ending, Event, Left};
use crate::memory::{self, Occasion};
use crate::report;
use crate::text;
use crate::workspace::Favour;

pub(super) fn close(desk: &Desk, ending: Ending) -> Result<()> {
    let put_back = desk.workspace.saved.end(&desk.goal.project)?.sentences();
    // Once the session has ended, a plan on disk that differs from the journal's is taken for a person's.
    write_plan(desk)?;
    let commit = desk.goal.project.head();
    let left = Left {
        commit,
        dependencies: adopt::dependency_stamps(desk),
        discarded: discarded_edits(desk).unwrap_or_default(),
        put_back,
    };
    snapshots::keep_snapshots(desk)?;
    desk.record(Event::Ended { ending, left })?;
    desk.workspace.tree.remember();
    remember(desk, Occasion::SessionEnd)?;
    write_views(desk)
}

/// Writes the agents' notes down, if the config asks for that now.
pub(super) fn remember(desk: &Desk, occasion: Occasion) -> Result<()> {
    if desk.state(|state| occasion.depth(&desk.goal.config.memory, state)) == Depth::Skip {
        return Ok(());
    }
    desk.seal.update(|| {
        // The journal has the notes too, so a memory file that can't be written is not worth ending a run for.
        if let Err(error) = memory::checkpoint(&desk.goal, &desk.view(&desk.journal()), occasion) {
            desk.progress.say(&format!("The agents' notes were not written down: {error:#}"));
        }
        Ok(())
    })
}

/// GOAL.md's run fields and boxes, and the phase files.
pub(super) fn write_plan(desk: &Desk) -> Result<()> {
    desk.seal.update(|| report::write_contract(&desk.view(&desk.journal())))
}

pub fn write_views(desk: &Desk) -> Result<()> {
    desk.seal.update(|| {
        let journal = desk.journal();
        let state = &journal.state;
        let changed = desk.workspace.store.changed_files(state.baseline.tree, state.tree);
        let changed =
            changed.map(|changes| changes.iter().map(|change| change.path.to_string_lossy().into_owned()).collect());
        let changed = changed.ok().or_else(|| Some(journal.handover.as_ref()?.changed.clone())).unwrap_or_default();
        report::write_all(&desk.view(&journal))?;
        text::write_atomically(&desk.goal.place.folder().join("journal.jsonl"), &journal.export(changed)?)
    })
}

/// The files in which a person's uncommitted work is gone, as after `git reset --hard`.
fn discarded_edits(desk: &Desk) -> Result<Vec<String>> {
    let store = &desk.workspace.store;
    let (origin, now, commit) = desk.state(|state| (state.origin, state.tree, state.base_commit.clone()));
    let (Some(origin), Some(commit)) = (origin, commit) else { return Ok(Vec::new()) };
    let by_run: HashSet<PathBuf> = store
        .changed_files(desk.state(|state| state.baseline.tree), now)?
        .into_iter()
        .filter(|change| change.before.is_some())
        .map(|change| change.path)
        .collect();
    if by_run.is_empty() {
        return Ok(Vec::new());
    }
    let origin = super::rewind::with_persons_edits(store, origin, &desk.journal().records)?;
    let committed = desk.workspace.as_in_commit(origin, &commit, &|path| by_run.contains(path))?;
    let with_edits = store.merge(committed, now, origin, Favour::Ours)?.tree;
    Ok(store
        .changed_files(now, with_edits)?
        .iter()
        .filter(|change| change.after.is_none_or(|entry| !entry.is_uncaptured()))
        .take(20)
        .map(|change| desk.goal.project.relative(&change.path))
        .collect())
}
