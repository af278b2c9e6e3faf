//! Keeps a new goal from laundering what another run did to the tests and never got approved.

use std::path::PathBuf;

use anyhow::Result;

use super::GoalStore;
use crate::finish;
use crate::journal::{Cause, Journal, State};
use crate::workspace::{Entry, Id};

/// The run's baseline, with the held files as they were before any unfinished run that has left its changes in it.
pub fn baseline(goal_store: &GoalStore) -> Result<Id> {
    let store = &goal_store.workspace.store;
    let mut baseline = goal_store.state(|state| state.baseline.tree);
    let (complete, mut unfinished): (Vec<State>, Vec<State>) =
        other_runs(goal_store)?.into_iter().partition(|run| run.ended_by(Cause::Verified));
    // The latest first, as it began from what the one before had left.
    unfinished.sort_by_key(|run| std::cmp::Reverse(run.started));
    for run in unfinished.iter().filter(|run| store.has(run.baseline.tree) && store.has(run.tree)) {
        let open = run.open_findings().filter(|open| open.failures.is_empty());
        let mut originals: Vec<(PathBuf, Option<Entry>)> = Vec::new();
        for path in
            finish::changed_held_files(&goal_store.workspace, run.baseline.tree, run.tree, &goal_store.goal.proofs)?
        {
            let original = store.entry(run.baseline.tree, &path)?;
            let content = |tree| store.entry(tree, &path).map(|entry| entry.map(|entry| entry.id));
            let name = goal_store.goal.project.relative(&path);
            // A run that never got to the finish line has not been told apart: all that it changed is in doubt.
            let is_in_doubt = match &open {
                Some(open) => open.amendments.iter().any(|amendment| amendment.subject == name),
                None => !is_allowed(run, &name),
            };
            let is_still_there = content(baseline)? == content(run.tree)?;
            // A run that completed later was held to the original too.
            let mut later =
                complete.iter().filter(|other| other.last_activity > run.last_activity && store.has(other.tree));
            if is_in_doubt && is_still_there && !later.any(|other| content(other.tree).ok() == content(baseline).ok()) {
                originals.push((path, original));
            }
        }
        baseline = store.edit(baseline, &originals)?;
    }
    Ok(baseline)
}

fn is_allowed(run: &State, path: &str) -> bool {
    crate::config::Globs::new(&run.terms.may_edit).is_ok_and(|globs| globs.matches(path))
}

/// Also the runs of goals whose folder was deleted.
fn other_runs(goal_store: &GoalStore) -> Result<Vec<State>> {
    let own = crate::goal::journal_path(&goal_store.goal.project, &goal_store.goal.place.id);
    let goals = own.ancestors().nth(2).into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let journals =
        goals.flat_map(|goal| [goal.path().join("journal.jsonl"), goal.path().join("journal.deleted.jsonl")]);
    let journals = journals.filter(|path| *path != own && path.exists());
    let runs: Vec<State> = journals.map(|path| Ok(Journal::load(&path, &path)?.state)).collect::<Result<_>>()?;
    Ok(runs.into_iter().filter(|run| run.origin.is_some()).collect())
}
