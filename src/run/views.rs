//! Ending a session, and writing the files that are views of the journal.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::Desk;
use crate::config::Depth;
use crate::journal::{Ending, Event, Left, Record};
use crate::memory::{self, Occasion};
use crate::proof::Aside;
use crate::report::{self, View};
use crate::text;
use crate::workspace::{Favour, Id};

/// Snapshots of this many of a goal's latest changes can be restored, besides the baseline and the best.
const CHANGES_KEPT: usize = 200;
/// Fewer are kept if the files that they replaced add up to more than this. The last one always is.
const REPLACED_BYTES_KEPT: u64 = 200 << 20;

impl Desk {
    pub(super) fn close(&self, ending: Ending) -> Result<()> {
        let put_back = self.workspace.saved.end(&self.goal.project)?.sentences();
        // Once the session has ended, a plan on disk that differs from the journal's is taken for a person's.
        self.write_plan()?;
        let commit = self.goal.project.head();
        let left = Left {
            commit,
            dependencies: self.dependency_stamps(),
            discarded: self.discarded_edits().unwrap_or_default(),
            put_back,
        };
        self.keep_snapshots()?;
        self.record(Event::Ended { ending, left })?;
        self.workspace.tree.remember();
        self.remember(Occasion::SessionEnd)?;
        self.write_views()
    }

    /// Writes the agents' notes down, if the config asks for that now.
    pub(super) fn remember(&self, occasion: Occasion) -> Result<()> {
        if self.state(|state| occasion.depth(&self.goal.config.memory, state)) == Depth::Skip {
            return Ok(());
        }
        self.seal.update(|| {
            // The journal has the notes too, so a memory file that can't be written is not worth ending a run for.
            if let Err(error) = memory::checkpoint(&self.goal, &self.view(&self.journal()), occasion) {
                self.progress.say(&format!("The agents' notes were not written down: {error:#}"));
            }
            Ok(())
        })
    }

    /// GOAL.md's run fields and boxes, and the phase files.
    pub(super) fn write_plan(&self) -> Result<()> {
        self.seal.update(|| report::write_contract(&self.view(&self.journal())))
    }

    pub fn write_views(&self) -> Result<()> {
        self.seal.update(|| {
            let journal = self.journal();
            let state = &journal.state;
            let changed = self.workspace.store.changed_files(state.baseline.tree, state.tree);
            let changed = changed
                .map(|changes| changes.iter().map(|change| change.path.to_string_lossy().into_owned()).collect());
            let changed = changed.ok().or_else(|| Some(journal.handover.as_ref()?.changed.clone())).unwrap_or_default();
            report::write_all(&self.view(&journal))?;
            text::write_atomically(&self.goal.place.folder().join("journal.jsonl"), &journal.export(changed)?)
        })
    }

    pub fn view<'a>(&'a self, journal: &'a crate::journal::Journal) -> View<'a> {
        View::new(&self.goal.project, &self.goal.place, journal)
    }

    /// The files in which a person's uncommitted work is gone, as after `git reset --hard`.
    fn discarded_edits(&self) -> Result<Vec<String>> {
        let store = &self.workspace.store;
        let (origin, now, commit) = self.state(|state| (state.origin, state.tree, state.base_commit.clone()));
        let (Some(origin), Some(commit)) = (origin, commit) else { return Ok(Vec::new()) };
        let by_run: HashSet<PathBuf> = store
            .changed_files(self.state(|state| state.baseline.tree), now)?
            .into_iter()
            .filter(|change| change.before.is_some())
            .map(|change| change.path)
            .collect();
        if by_run.is_empty() {
            return Ok(Vec::new());
        }
        let origin = super::rewind::with_persons_edits(store, origin, &self.journal().records)?;
        let committed = self.workspace.as_in_commit(origin, &commit, &|path| by_run.contains(path))?;
        let with_edits = store.merge(committed, now, origin, Favour::Ours)?.tree;
        Ok(store
            .changed_files(now, with_edits)?
            .iter()
            .filter(|change| change.after.is_none_or(|entry| !entry.is_uncaptured()))
            .take(20)
            .map(|change| self.goal.project.relative(&change.path))
            .collect())
    }

    pub(super) fn keep_snapshots(&self) -> Result<()> {
        self.keep_latest(CHANGES_KEPT)
    }

    /// How many of the latest changes fit the bound in bytes. It reads each, so it is asked only before pruning.
    fn changes_that_fit(&self) -> usize {
        let mut bytes = 0u64;
        let fits = |[before, after]: &[Id; 2]| {
            bytes = bytes.saturating_add(self.workspace.store.replaced_bytes(*before, *after).unwrap_or(0));
            bytes <= REPLACED_BYTES_KEPT
        };
        runs_changes(&self.journal().records).take(CHANGES_KEPT).take_while(fits).count().max(1)
    }

    fn keep_latest(&self, changes: usize) -> Result<()> {
        let journal = self.journal();
        let state = &journal.state;
        let mut work = journal.records.iter().filter_map(Record::work);
        let best = work.find(|work| state.best.is_some_and(|(best, _)| best == work.iteration));
        let adopted = journal.records.iter().rev().filter_map(|record| match record.event {
            Event::Adopted { before, after, .. } => Some([before, after]),
            _ => None,
        });
        let lanes = state.tracks.iter().filter_map(|track| track.lane).flat_map(|lane| [lane.base, lane.tree]);
        let cycle = state.cycle.as_ref().map(|(_, began_with)| *began_with);
        let fixed = [
            state.origin,
            Some(state.baseline.tree),
            Some(state.tree),
            Some(state.sealed),
            Some(self.seal.snapshot()),
            state.committed,
            cycle,
            best.map(|work| work.edit.after),
            state.ignored,
        ];
        let latest = runs_changes(&journal.records).take(changes).chain(adopted.take(changes)).flatten();
        let trees = fixed.into_iter().flatten().chain(lanes).chain(latest);
        self.workspace.store.keep(
            &self.goal.project.goal_key(&self.goal.place.id),
            trees,
            [state.baseline.excludes].into_iter(),
        )
    }

    /// Deletes old snapshots once enough have gathered to be worth the time. No turn may be running.
    pub(super) fn prune(&self, aside: &Aside) -> Result<()> {
        // A large tree's first snapshot is many objects too, and none of them is old.
        let has_history = self.state(|state| state.iteration > 50) || self.workspace.store.has_keepers();
        if has_history && self.workspace.store.is_cluttered() || self.workspace.store.has_grown() {
            self.keep_latest(self.changes_that_fit())?;
            self.workspace.tree.forget();
            self.seal.forget();
            aside.forget();
            self.workspace.store.prune();
        }
        Ok(())
    }
}

/// The trees before and after each change, latest first.
fn runs_changes(records: &[Record]) -> impl Iterator<Item = [Id; 2]> {
    let edits = records.iter().rev().filter_map(super::rewind::edit_in);
    edits.filter(|edit| edit.before != edit.after).map(|edit| [edit.before, edit.after])
}
