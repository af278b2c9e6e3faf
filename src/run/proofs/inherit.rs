//! Keeps a new goal from passing on test changes that another run made and never got approved.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;

use crate::config::Globs;
use crate::finish::changed_held_files;
use crate::goal::journal_path;
use crate::journal::{EndCause, Journal, State};
use crate::run::store::GoalStore;
use crate::workspace::{ObjectId, Store};

/// The run's baseline, with the held files as they were before any unfinished run that has left its changes in it.
pub fn baseline_without_unapproved_changes(goal_store: &GoalStore) -> Result<ObjectId> {
    let workspace = &goal_store.workspace;
    let store = &workspace.store;
    let mut baseline = goal_store.baseline_tree();
    let (complete, mut unfinished): (Vec<State>, Vec<State>) =
        other_runs(goal_store)?.into_iter().partition(|run| run.ended_by(EndCause::Verified));
    // The latest run is undone first, as it began from what the one before had left.
    unfinished.sort_by_key(|run| Reverse(run.started));

    for run in unfinished.iter().filter(|run| store.has(run.baseline.tree) && store.has(run.tree)) {
        let amended = amended_files(run);
        let mut originals = Vec::new();
        for path in changed_held_files(workspace, run.baseline.tree, run.tree, &goal_store.goal.proofs)? {
            let original = store.entry(run.baseline.tree, &path)?;
            let name = goal_store.goal.project.display_path(&path);
            let is_unapproved = match &amended {
                Some(amended) => amended.contains(&name),
                // Nothing has told this run's harmless changes from its amendments, so all of them are in doubt.
                None => !Globs::new(&run.settings.may_edit).is_ok_and(|globs| globs.matches(&name)),
            };
            let content = content_id(store, baseline, &path)?;
            let is_still_there = content == content_id(store, run.tree, &path)?;
            // A run that completed later with the same content was compared with the original too.
            let has_accepted_it = |other: &State| {
                other.last_activity > run.last_activity
                    && store.has(other.tree)
                    && content_id(store, other.tree, &path).is_ok_and(|theirs| theirs == content)
            };
            if is_unapproved && is_still_there && !complete.iter().any(has_accepted_it) {
                originals.push((path, original));
            }
        }
        baseline = store.edit(baseline, &originals)?;
    }
    Ok(baseline)
}

/// The subjects of a run's open amendments, or `None` if it never got to the finish line without a failure.
fn amended_files(run: &State) -> Option<Vec<String>> {
    let open = run.open_findings().filter(|open| open.failures.is_empty())?;
    Some(open.amendments.iter().map(|amendment| amendment.subject.clone()).collect())
}

fn content_id(store: &Store, tree: ObjectId, path: &Path) -> Result<Option<ObjectId>> {
    Ok(store.entry(tree, path)?.map(|entry| entry.id))
}

/// The runs of the project's other goals, including goals whose folder was deleted.
fn other_runs(goal_store: &GoalStore) -> Result<Vec<State>> {
    let own_journal = journal_path(&goal_store.goal.project, goal_store.id());
    let Some(Ok(goal_dirs)) = own_journal.ancestors().nth(2).map(std::fs::read_dir) else { return Ok(Vec::new()) };
    let mut runs = Vec::new();
    for goal_dir in goal_dirs.flatten() {
        for name in ["journal.jsonl", "journal.deleted.jsonl"] {
            let path = goal_dir.path().join(name);
            if path != own_journal && path.exists() {
                runs.push(Journal::load(&path, &path)?.state);
            }
        }
    }
    runs.retain(|run| run.initial_tree.is_some());
    Ok(runs)
}
