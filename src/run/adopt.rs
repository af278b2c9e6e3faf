//! Takes in what a person has changed between two invocations: the plan, the tree, or the machine.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::{GoalStore, commit};
use crate::contract::{self, Author, Phase, PhaseStatus, StepState};
use crate::error::{OrUserError, UserError};
use crate::journal::{Event, Record};
use crate::workspace::{Dependency, Favour, Id, ignored, is_virtualenv};

/// Takes the plan from the files if it is not the one that the runner left there.
pub(super) fn adopt_plan(goal_store: &GoalStore) -> Result<bool> {
    let mut written = contract::read_plan(&goal_store.goal.place, &goal_store.goal.contract)?;
    let known = goal_store.state(|state| state.phases());
    for phase in &mut written {
        match known.iter().find(|known| known.number == phase.number && known.name == phase.name) {
            Some(known) => keep_what_files_omit(phase, known),
            None => settle_status(phase),
        }
    }
    let changed = written != known && !written.is_empty();
    if changed {
        goal_store.record(Event::PlanAdopted { phases: written })?;
    }
    Ok(changed)
}

/// Snapshots the tree, as the baseline of a new run or as a person has changed it. `accepted`: the
/// run is complete, so its changes are now the project's own.
pub(super) fn adopt_tree(goal_store: &GoalStore, accepted: bool) -> Result<()> {
    let tree = &goal_store.workspace.tree;
    let store = &goal_store.workspace.store;

    let (began, last, held, left) =
        goal_store.state(|state| (state.origin.is_some(), state.tree, state.baseline, state.left.clone()));
    if !began {
        keep_earlier_time_log(goal_store)?;
        return goal_store.record(baseline(goal_store)?);
    }
    if goal_store.journal().handover.is_some() || ![last, held.tree, held.excludes].into_iter().all(|id| store.has(id))
    {
        return move_in(goal_store, accepted);
    }

    let head = goal_store.goal.project.head();
    // If the person changed the ignore rules, the second look sees by the new ones.
    for _ in 0..2 {
        let now = if head == left.commit { tree.snapshot()? } else { tree.snapshot_as_found()?.tree };
        if now == goal_store.state(|state| state.tree) {
            break;
        }
        adopt_snapshot(goal_store, now, accepted)?;
    }
    let left_out = commit::still_left_out(goal_store);
    if let Some(tree) =
        goal_store.state(|state| state.delivery.committed.filter(|_| state.delivery.left_out.len() != left_out.len()))
    {
        goal_store.record(Event::Committed { tree, commit: None, left_out })?;
    }
    if goal_store.state(|state| state.lendable.dependencies.is_some())
        && dependency_stamps(goal_store) != left.dependencies
    {
        note_dependencies(goal_store)?;
    }
    // What has changed since the last session is the person's.
    let is_end = |record: &&Record| matches!(record.event, Event::Ended { .. });
    let ended = goal_store.journal().records.iter().rfind(is_end).map(|record| record.at);
    match goal_store.state(|state| state.lendable.ignored).filter(|tree| store.has(*tree)).zip(ended) {
        Some(earlier) => note_ignored(goal_store, Some(earlier)),
        None => Ok(()),
    }
}

/// Journals `now` as a person's change, which the baseline and the next commit's start take too.
pub(super) fn adopt_snapshot(goal_store: &GoalStore, now: Id, accepted: bool) -> Result<()> {
    let store = &goal_store.workspace.store;
    let (last, mut baseline) = goal_store.state(|state| (state.tree, state.baseline));
    let with_changes = |tree| store.merge(last, tree, now, Favour::Theirs).map(|merged| merged.tree);
    let committed = goal_store.state(|state| state.delivery.committed).or(accepted.then_some(baseline.tree));
    let committed = committed.filter(|tree| store.has(*tree)).map(with_changes).transpose()?;
    baseline.tree = if accepted { now } else { with_changes(baseline.tree)? };
    let cycle_start = goal_store.state(|state| Some(state.infinite.cycle.as_ref()?.1)).map(with_changes).transpose()?;
    goal_store.record(Event::Adopted { before: last, after: now, baseline, committed, cycle_start })
}

/// In a fresh clone, the baseline is this tree with the run's files as they were in the base commit.
fn move_in(goal_store: &GoalStore, accepted: bool) -> Result<()> {
    goal_store.workspace.tree.pin(None);
    let mut baseline = goal_store.workspace.tree.snapshot_as_found()?;
    let tree = baseline.tree;
    let handover = goal_store.journal().handover.take();
    let commit = goal_store.state(|state| state.originals_commit.clone()).filter(|_| !accepted);
    let changed: Option<HashSet<&Path>> =
        handover.as_ref().map(|handover| handover.changed.iter().map(Path::new).collect());
    if let Some((commit, git)) = commit
        .zip(goal_store.goal.project.git.as_ref())
        .filter(|_| changed.as_ref().is_none_or(|paths| !paths.is_empty()))
    {
        git.commit(&commit).or_user_error(|| UserError::new(format!("this run began on commit {commit}, which this clone lacks, so its tests cannot be held to the originals"), format!("git fetch --depth=1 origin {commit}, or delete goals/{}/journal.jsonl to start anew", goal_store.goal.place.id)))?;
        baseline.tree = goal_store
            .workspace
            .as_in_commit(tree, &commit, &|path| changed.as_ref().is_none_or(|paths| paths.contains(path)))?;
    }
    goal_store.record(Event::Moved { tree, baseline })
}

/// With `setup`, the clean checkout installs its own, and can be lent only a virtualenv.
fn watched_dependencies(goal_store: &GoalStore) -> Vec<std::path::PathBuf> {
    let mut folders = goal_store.workspace.tree.dependency_folders();
    folders.retain(|folder| {
        goal_store.goal.config.setup.is_none() || is_virtualenv(&goal_store.goal.project.root.join(folder))
    });
    folders
}

/// With an earlier snapshot and a time, only what has changed since is taken anew.
pub(super) fn note_ignored(goal_store: &GoalStore, earlier: Option<(Id, jiff::Timestamp)>) -> Result<()> {
    let tree = ignored::snapshot(&goal_store.workspace, earlier)?;
    if goal_store.state(|state| state.lendable.ignored) == Some(tree) {
        return Ok(());
    }
    goal_store.record(Event::IgnoredNoted { tree })
}

pub(super) fn dependency_stamps(goal_store: &GoalStore) -> String {
    Dependency::stamps(&goal_store.goal.project.root, &watched_dependencies(goal_store))
}

pub(super) fn note_dependencies(goal_store: &GoalStore) -> Result<()> {
    let folders = watched_dependencies(goal_store)
        .iter()
        .map(|folder| Dependency::note(&goal_store.goal.project.root, folder))
        .collect();
    goal_store.record(Event::DependenciesNoted { folders })
}

/// goal-mode's time log has the same name as ours, and no journal from which it could be made again.
fn keep_earlier_time_log(goal_store: &GoalStore) -> Result<()> {
    let folder = goal_store.goal.place.folder();
    let log = folder.join("time-log.json");
    if !log.exists() || folder.join("journal.jsonl").exists() {
        return Ok(());
    }
    goal_store.seal.update(|| Ok(std::fs::rename(&log, folder.join("time-log.earlier.json"))?))
}

pub(super) fn baseline(goal_store: &GoalStore) -> Result<Event> {
    let pinned = goal_store.workspace.tree.snapshot_as_found()?;
    if !goal_store.workspace.store.has_keepers() {
        // A first snapshot may be large, but none of it is old.
        goal_store.workspace.store.forget_growth();
    }
    let paths: Vec<String> =
        goal_store.workspace.tree.uncaptured().iter().map(|path| goal_store.goal.project.relative(path)).collect();
    if !paths.is_empty() {
        let limit = crate::workspace::LARGEST_FILE >> 20;
        goal_store.progress.say(&format!(
            "Over {limit} MB or unreadable, so `undo` cannot restore and never touches: {}",
            crate::text::list(&paths, 5)
        ));
    }
    Ok(Event::Baseline { pinned, commit: goal_store.goal.project.head() })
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
