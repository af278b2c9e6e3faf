//! Takes in what a person has changed between two invocations: the plan, the tree, or the machine.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::Desk;
use crate::contract::{self, Author, Phase, PhaseStatus, StepState};
use crate::journal::{Event, Record};
use crate::workspace::{Dependency, Favour, Id, ignored, is_virtualenv};

impl Desk {
    /// Takes the plan from the files if it is not the one that the runner left there.
    pub(super) fn adopt_plan(&self) -> Result<bool> {
        let mut written = contract::read_plan(&self.goal.place, &self.goal.contract)?;
        let known = self.state(|state| state.phases());
        for phase in &mut written {
            match known.iter().find(|known| known.number == phase.number && known.name == phase.name) {
                Some(known) => keep_what_files_omit(phase, known),
                None => settle_status(phase),
            }
        }
        let changed = written != known && !written.is_empty();
        if changed {
            self.record(Event::PlanAdopted { phases: written })?;
        }
        Ok(changed)
    }

    /// Snapshots the tree, as the baseline of a new run or as a person has changed it. `accepted`: the
    /// run is complete, so its changes are now the project's own.
    pub(super) fn adopt_tree(&self, accepted: bool) -> Result<()> {
        let (tree, store) = (&self.workspace.tree, &self.workspace.store);

        let (began, last, baseline, left) =
            self.state(|state| (state.origin.is_some(), state.tree, state.baseline, state.left.clone()));
        if !began {
            self.keep_earlier_time_log()?;
            return self.record(self.baseline()?);
        }
        if self.journal().handover.is_some()
            || ![last, baseline.tree, baseline.excludes].into_iter().all(|id| store.has(id))
        {
            return self.move_in(accepted);
        }

        let head = self.goal.project.head();
        // If the person changed the ignore rules, the second look sees by the new ones.
        for _ in 0..2 {
            let now = if head == left.commit { tree.snapshot()? } else { tree.snapshot_as_found()?.tree };
            if now == self.state(|state| state.tree) {
                break;
            }
            self.adopt_snapshot(now, accepted)?;
        }
        let left_out = self.still_left_out();
        if let Some(tree) = self.state(|state| state.committed.filter(|_| state.left_out.len() != left_out.len())) {
            self.record(Event::Committed { tree, commit: None, left_out })?;
        }
        if self.state(|state| state.dependencies.is_some()) && self.dependency_stamps() != left.dependencies {
            self.note_dependencies()?;
        }
        // What has changed since the last session is the person's.
        let is_end = |record: &&Record| matches!(record.event, Event::Ended { .. });
        let ended = self.journal().records.iter().rfind(is_end).map(|record| record.at);
        match self.state(|state| state.ignored).filter(|tree| store.has(*tree)).zip(ended) {
            Some(earlier) => self.note_ignored(Some(earlier)),
            None => Ok(()),
        }
    }

    /// Journals `now` as a person's change, which the baseline and the next commit's start take too.
    pub(super) fn adopt_snapshot(&self, now: Id, accepted: bool) -> Result<()> {
        let store = &self.workspace.store;
        let (last, mut baseline) = self.state(|state| (state.tree, state.baseline));
        let with_changes = |tree| store.merge(last, tree, now, Favour::Theirs).map(|merged| merged.tree);
        let committed = self.state(|state| state.committed).or(accepted.then_some(baseline.tree));
        let committed = committed.filter(|tree| store.has(*tree)).map(with_changes).transpose()?;
        baseline.tree = if accepted { now } else { with_changes(baseline.tree)? };
        let cycle_start = self.state(|state| Some(state.cycle.as_ref()?.1)).map(with_changes).transpose()?;
        self.record(Event::Adopted { before: last, after: now, baseline, committed, cycle_start })
    }

    /// In a fresh clone, the baseline is this tree with the run's files as they were in the base commit.
    fn move_in(&self, accepted: bool) -> Result<()> {
        self.workspace.tree.pin(None);
        let mut baseline = self.workspace.tree.snapshot_as_found()?;
        let tree = baseline.tree;
        let handover = self.journal().handover.take();
        let commit = self.state(|state| state.originals_commit.clone()).filter(|_| !accepted);
        let changed: Option<HashSet<&Path>> =
            handover.as_ref().map(|handover| handover.changed.iter().map(Path::new).collect());
        if let Some((commit, git)) = commit
            .zip(self.goal.project.git.as_ref())
            .filter(|_| changed.as_ref().is_none_or(|paths| !paths.is_empty()))
        {
            git.commit(&commit).with_context(|| {
                format!(
                    "this run began on commit {commit}, which this clone lacks, so its tests cannot be held to the originals\nnext: git fetch --depth=1 origin {commit}, or delete goals/{}/journal.jsonl to start anew",
                    self.goal.place.id
                )
            })?;
            baseline.tree = self
                .workspace
                .as_in_commit(tree, &commit, &|path| changed.as_ref().is_none_or(|paths| paths.contains(path)))?;
        }
        self.record(Event::Moved { tree, baseline })
    }

    /// With `setup`, the clean checkout installs its own, and can be lent only a virtualenv.
    fn watched_dependencies(&self) -> Vec<std::path::PathBuf> {
        let mut folders = self.workspace.tree.dependency_folders();
        folders
            .retain(|folder| self.goal.config.setup.is_none() || is_virtualenv(&self.goal.project.root.join(folder)));
        folders
    }

    /// With an earlier snapshot and a time, only what has changed since is taken anew.
    pub(super) fn note_ignored(&self, earlier: Option<(Id, jiff::Timestamp)>) -> Result<()> {
        let tree = ignored::snapshot(&self.workspace, earlier)?;
        if self.state(|state| state.ignored) == Some(tree) {
            return Ok(());
        }
        self.record(Event::IgnoredNoted { tree })
    }

    pub(super) fn dependency_stamps(&self) -> String {
        Dependency::stamps(&self.goal.project.root, &self.watched_dependencies())
    }

    pub(super) fn note_dependencies(&self) -> Result<()> {
        let folders = self
            .watched_dependencies()
            .iter()
            .map(|folder| Dependency::note(&self.goal.project.root, folder))
            .collect();
        self.record(Event::DependenciesNoted { folders })
    }

    /// goal-mode's time log has the same name as ours, and no journal from which it could be made again.
    fn keep_earlier_time_log(&self) -> Result<()> {
        let folder = self.goal.place.folder();
        let log = folder.join("time-log.json");
        if !log.exists() || folder.join("journal.jsonl").exists() {
            return Ok(());
        }
        self.seal.update(|| Ok(std::fs::rename(&log, folder.join("time-log.earlier.json"))?))
    }

    pub(super) fn baseline(&self) -> Result<Event> {
        let pinned = self.workspace.tree.snapshot_as_found()?;
        if !self.workspace.store.has_keepers() {
            // A first snapshot may be large, but none of it is old.
            self.workspace.store.forget_growth();
        }
        let paths: Vec<String> =
            self.workspace.tree.uncaptured().iter().map(|path| self.goal.project.relative(path)).collect();
        if !paths.is_empty() {
            let limit = crate::workspace::LARGEST_FILE >> 20;
            self.progress.say(&format!(
                "Over {limit} MB or unreadable, so `undo` cannot restore and never touches: {}",
                crate::text::list(&paths, 5)
            ));
        }
        Ok(Event::Baseline { pinned, commit: self.goal.project.head() })
    }
}

/// The files don't say who wrote a step, or that a phase is due to be planned again.
fn keep_what_files_omit(phase: &mut Phase, known: &Phase) {
    for (index, step) in phase.steps.iter_mut().enumerate() {
        let same = known.steps.get(index).into_iter().chain(&known.steps).find(|known| known.text == step.text);
        step.by = same.map_or(Author::Human, |known| known.by);
    }
    if phase.steps == known.steps {
        phase.status = known.status;
    } else {
        settle_status(phase);
    }
}

/// A status typed by hand counts for less than the boxes.
fn settle_status(phase: &mut Phase) {
    if phase.steps.iter().any(|step| step.state == StepState::Pending) {
        phase.status = PhaseStatus::Planned;
    } else if phase.status != PhaseStatus::Complete {
        phase.status = if phase.steps.is_empty() { PhaseStatus::Pending } else { PhaseStatus::Planned };
    }
}
