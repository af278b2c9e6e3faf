//! Takes in what a person has changed between two invocations: the plan, the tree, or the machine.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Desk, commit};
use crate::contract::{self, Author, Phase, PhaseStatus, StepState};
use crate::journal::{Event, Record};
use crate::workspace::{Dependency, Favour, Id, ignored, is_virtualenv};

/// Takes the plan from the files if it is not the one that the runner left there.
pub(super) fn adopt_plan(desk: &Desk) -> Result<bool> {
    let mut written = contract::read_plan(&desk.goal.place, &desk.goal.contract)?;
    let known = desk.state(|state| state.phases());
    for phase in &mut written {
        match known.iter().find(|known| known.number == phase.number && known.name == phase.name) {
            Some(known) => keep_what_files_omit(phase, known),
            None => settle_status(phase),
        }
    }
    let changed = written != known && !written.is_empty();
    if changed {
        desk.record(Event::PlanAdopted { phases: written })?;
    }
    Ok(changed)
}

/// Snapshots the tree, as the baseline of a new run or as a person has changed it. `accepted`: the
/// run is complete, so its changes are now the project's own.
pub(super) fn adopt_tree(desk: &Desk, accepted: bool) -> Result<()> {
    let (tree, store) = (&desk.workspace.tree, &desk.workspace.store);

    let (began, last, held, left) =
        desk.state(|state| (state.origin.is_some(), state.tree, state.baseline, state.left.clone()));
    if !began {
        keep_earlier_time_log(desk)?;
        return desk.record(baseline(desk)?);
    }
    if desk.journal().handover.is_some() || ![last, held.tree, held.excludes].into_iter().all(|id| store.has(id)) {
        return move_in(desk, accepted);
    }

    let head = desk.goal.project.head();
    // If the person changed the ignore rules, the second look sees by the new ones.
    for _ in 0..2 {
        let now = if head == left.commit { tree.snapshot()? } else { tree.snapshot_as_found()?.tree };
        if now == desk.state(|state| state.tree) {
            break;
        }
        adopt_snapshot(desk, now, accepted)?;
    }
    let left_out = commit::still_left_out(desk);
    if let Some(tree) =
        desk.state(|state| state.delivery.committed.filter(|_| state.delivery.left_out.len() != left_out.len()))
    {
        desk.record(Event::Committed { tree, commit: None, left_out })?;
    }
    if desk.state(|state| state.lendable.dependencies.is_some()) && dependency_stamps(desk) != left.dependencies {
        note_dependencies(desk)?;
    }
    // What has changed since the last session is the person's.
    let is_end = |record: &&Record| matches!(record.event, Event::Ended { .. });
    let ended = desk.journal().records.iter().rfind(is_end).map(|record| record.at);
    match desk.state(|state| state.lendable.ignored).filter(|tree| store.has(*tree)).zip(ended) {
        Some(earlier) => note_ignored(desk, Some(earlier)),
        None => Ok(()),
    }
}

/// Journals `now` as a person's change, which the baseline and the next commit's start take too.
pub(super) fn adopt_snapshot(desk: &Desk, now: Id, accepted: bool) -> Result<()> {
    let store = &desk.workspace.store;
    let (last, mut baseline) = desk.state(|state| (state.tree, state.baseline));
    let with_changes = |tree| store.merge(last, tree, now, Favour::Theirs).map(|merged| merged.tree);
    let committed = desk.state(|state| state.delivery.committed).or(accepted.then_some(baseline.tree));
    let committed = committed.filter(|tree| store.has(*tree)).map(with_changes).transpose()?;
    baseline.tree = if accepted { now } else { with_changes(baseline.tree)? };
    let cycle_start = desk.state(|state| Some(state.infinite.cycle.as_ref()?.1)).map(with_changes).transpose()?;
    desk.record(Event::Adopted { before: last, after: now, baseline, committed, cycle_start })
}

/// In a fresh clone, the baseline is this tree with the run's files as they were in the base commit.
fn move_in(desk: &Desk, accepted: bool) -> Result<()> {
    desk.workspace.tree.pin(None);
    let mut baseline = desk.workspace.tree.snapshot_as_found()?;
    let tree = baseline.tree;
    let handover = desk.journal().handover.take();
    let commit = desk.state(|state| state.originals_commit.clone()).filter(|_| !accepted);
    let changed: Option<HashSet<&Path>> =
        handover.as_ref().map(|handover| handover.changed.iter().map(Path::new).collect());
    if let Some((commit, git)) =
        commit.zip(desk.goal.project.git.as_ref()).filter(|_| changed.as_ref().is_none_or(|paths| !paths.is_empty()))
    {
        git.commit(&commit).with_context(|| {
                format!(
                    "this run began on commit {commit}, which this clone lacks, so its tests cannot be held to the originals\nnext: git fetch --depth=1 origin {commit}, or delete goals/{}/journal.jsonl to start anew",
                    desk.goal.place.id
                )
            })?;
        baseline.tree = desk
            .workspace
            .as_in_commit(tree, &commit, &|path| changed.as_ref().is_none_or(|paths| paths.contains(path)))?;
    }
    desk.record(Event::Moved { tree, baseline })
}

/// With `setup`, the clean checkout installs its own, and can be lent only a virtualenv.
fn watched_dependencies(desk: &Desk) -> Vec<std::path::PathBuf> {
    let mut folders = desk.workspace.tree.dependency_folders();
    folders.retain(|folder| desk.goal.config.setup.is_none() || is_virtualenv(&desk.goal.project.root.join(folder)));
    folders
}

/// With an earlier snapshot and a time, only what has changed since is taken anew.
pub(super) fn note_ignored(desk: &Desk, earlier: Option<(Id, jiff::Timestamp)>) -> Result<()> {
    let tree = ignored::snapshot(&desk.workspace, earlier)?;
    if desk.state(|state| state.lendable.ignored) == Some(tree) {
        return Ok(());
    }
    desk.record(Event::IgnoredNoted { tree })
}

pub(super) fn dependency_stamps(desk: &Desk) -> String {
    Dependency::stamps(&desk.goal.project.root, &watched_dependencies(desk))
}

pub(super) fn note_dependencies(desk: &Desk) -> Result<()> {
    let folders =
        watched_dependencies(desk).iter().map(|folder| Dependency::note(&desk.goal.project.root, folder)).collect();
    desk.record(Event::DependenciesNoted { folders })
}

/// goal-mode's time log has the same name as ours, and no journal from which it could be made again.
fn keep_earlier_time_log(desk: &Desk) -> Result<()> {
    let folder = desk.goal.place.folder();
    let log = folder.join("time-log.json");
    if !log.exists() || folder.join("journal.jsonl").exists() {
        return Ok(());
    }
    desk.seal.update(|| Ok(std::fs::rename(&log, folder.join("time-log.earlier.json"))?))
}

pub(super) fn baseline(desk: &Desk) -> Result<Event> {
    let pinned = desk.workspace.tree.snapshot_as_found()?;
    if !desk.workspace.store.has_keepers() {
        // A first snapshot may be large, but none of it is old.
        desk.workspace.store.forget_growth();
    }
    let paths: Vec<String> =
        desk.workspace.tree.uncaptured().iter().map(|path| desk.goal.project.relative(path)).collect();
    if !paths.is_empty() {
        let limit = crate::workspace::LARGEST_FILE >> 20;
        desk.progress.say(&format!(
            "Over {limit} MB or unreadable, so `undo` cannot restore and never touches: {}",
            crate::text::list(&paths, 5)
        ));
    }
    Ok(Event::Baseline { pinned, commit: desk.goal.project.head() })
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
