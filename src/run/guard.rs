//! What a change may touch. The rest of it is reverted, and kept where a person can find it.

use std::path::PathBuf;

use anyhow::Result;

use super::GoalStore;
use crate::config::Globs;
use crate::journal::{Edit, Event, Reverted};
use crate::text;
use crate::workspace::{Change, Entry, Folder, Id, Shelf, Workspace};

/// How many paths an event names.
const PATHS_NAMED: usize = 20;

/// Snapshots `folder`, and reverts what is off limits since `before`. `drift.allowed_paths` binds only
/// turns and fixers: a proof's build files may land anywhere.
pub(super) fn guard(goal_store: &GoalStore, folder: &Folder, before: Id, by_turn: bool) -> Result<Edit> {
    let store = &goal_store.workspace.store;
    let project = &goal_store.goal.project;
    let config = &goal_store.goal.config;
    if by_turn {
        goal_store.workspace.saved.note_work();
    }
    let put_back = goal_store.workspace.saved.put_back(project)?;
    let mut sealed = goal_store.seal.put_back()?;
    sealed.retain(|change| !only_ticks_tasks(goal_store, change));
    let mut after = folder.snapshot()?;
    let mut refused: Vec<(Change, &str)> = Vec::new();
    if after != before {
        let allowed = Globs::new(&config.allowed_paths)?;
        let protected = Globs::new(&config.protect)?;
        let agents = agent_scripts(goal_store, before);
        let objection = |change: &Change| match project.relative(&change.path) {
            path if protected.matches(&path) => Some("it is protected"),
            path if agents.contains(&path) => Some("it is the agent's own script"),
            path if by_turn && !allowed.is_empty() && !allowed.matches(&path) => {
                Some("it is outside drift.allowed_paths")
            }
            _ => None,
        };
        refused.extend(
            store.diff(before, after)?.into_iter().filter_map(|change| objection(&change).map(|why| (change, why))),
        );
        let kept = store.edit(after, &refused.iter().map(|(change, _)| change.reverted()).collect::<Vec<_>>())?;
        folder.restore(after, kept)?;
        after = kept;
    }

    refused.retain(|(change, _)| change.before.iter().chain(&change.after).any(|entry| !entry.is_folder()));
    refused.extend(
        sealed
            .into_iter()
            .map(|change| (change, "it is sealed: only a person changes the contract and config, between runs")),
    );
    if let Some(copy) =
        set_aside(&goal_store.workspace, &refused.iter().map(|(change, _)| change.clone()).collect::<Vec<_>>())?
    {
        goal_store.progress.say(&format!("A copy of what was reverted is in {}", copy.display()));
    }
    let in_tree =
        refused.iter().map(|(change, why)| Reverted { path: project.relative(&change.path), why: (*why).into() });
    let persons =
        put_back.into_iter().map(|path| Reverted { path, why: "it is the user's own, and was put back".into() });
    let reverted = in_tree.chain(persons).take(PATHS_NAMED).collect();
    Ok(Edit { reverted, ..edit(goal_store, before, after)? })
}

/// The tools that write task lists teach agents to tick them. The runner does that itself, so it is not worth a word.
fn only_ticks_tasks(goal_store: &GoalStore, change: &Change) -> bool {
    let goal = &goal_store.goal;
    let unticked = |entry: Option<Entry>| {
        let bytes = goal_store.workspace.store.read(entry?.id).ok()?;
        Some(String::from_utf8_lossy(&bytes).replace("[x]", "[ ]").replace("[X]", "[ ]"))
    };
    change.path == goal.project.prefix.join(&goal.place.contract)
        && goal.contract.is_task_list()
        && unticked(change.before) == unticked(change.after)
}

pub(super) fn edit(goal_store: &GoalStore, before: Id, after: Id) -> Result<Edit> {
    let changes = goal_store.workspace.store.changed_files(before, after)?;
    let paths = changes.iter().take(PATHS_NAMED).map(|change| goal_store.goal.project.relative(&change.path)).collect();
    Ok(Edit { before, after, files: changes.len(), paths, ..Edit::default() })
}

/// A worker that could rewrite a `command` agent's script could write the verifier's verdict.
fn agent_scripts(goal_store: &GoalStore, tree: Id) -> Vec<String> {
    let read =
        |path: &str| goal_store.workspace.store.file(tree, &goal_store.goal.project.prefix.join(path)).ok().flatten();
    goal_store
        .goal
        .config
        .agents
        .commands()
        .flat_map(|command| crate::finish::executed_scripts(command, &read))
        .collect()
}

/// Copies the new side of `changes` out of the work tree: a person may have made them while the run was going.
pub(super) fn set_aside(workspace: &Workspace, changes: &[Change]) -> Result<Option<PathBuf>> {
    let files: Vec<_> = changes
        .iter()
        .filter_map(|change| Some((&change.path, change.after.filter(|entry| entry.is_file())?)))
        .collect();
    if files.is_empty() {
        return Ok(None);
    }
    let folder = Shelf::of(&workspace.project).new_folder();
    for (path, entry) in files {
        text::write_atomically(&folder.join(path), &workspace.store.read(entry.id)?)?;
    }
    Ok(Some(folder))
}

/// Journals whatever has changed in the work tree that no event has accounted for.
pub fn settle(goal_store: &GoalStore) -> Result<()> {
    let edit = guard(goal_store, &goal_store.workspace.tree, goal_store.state(|state| state.tree), true)?;
    if edit.before == edit.after && edit.reverted.is_empty() {
        return Ok(());
    }
    goal_store.record(Event::Drifted { edit })
}

/// Makes the work tree hold `tree`. The caller journals the edit.
pub fn move_to(goal_store: &GoalStore, tree: Id) -> Result<Edit> {
    settle(goal_store)?;
    let now = goal_store.state(|state| state.tree);
    goal_store.workspace.tree.restore(now, tree)?;
    edit(goal_store, now, tree)
}
