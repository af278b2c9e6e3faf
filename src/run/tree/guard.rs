//! Reverts the changes that are off limits, and keeps a copy of them where the user can find it.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::Globs;
use crate::file_io::write_atomically;
use crate::finish::executed_scripts;
use crate::journal::{Edit, Event, Reverted};
use crate::run::store::GoalStore;
use crate::workspace::{Change, Entry, ObjectId, SetAside, Store, TrackedFolder, Workspace};

/// How many paths an event names.
const PATHS_NAMED: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum ChangedBy {
    /// A turn, a fixer, or something unknown.
    Work,
    /// `drift.allowed_paths` does not apply to proofs, whose build files may land anywhere.
    Proofs,
}

struct Violation {
    change: Change,
    why: &'static str,
}

/// Snapshots `folder`, reverts the changes since `before` that are off limits, and returns what is left.
pub fn enforce(
    goal_store: &GoalStore,
    folder: &TrackedFolder,
    before: ObjectId,
    changed_by: ChangedBy,
) -> Result<Edit> {
    let workspace = &goal_store.workspace;
    let project = &goal_store.goal.project;
    if changed_by == ChangedBy::Work {
        workspace.backup.record_work();
    }
    let users_files = workspace.backup.restore_damaged(project)?;
    let control_changes = goal_store.control_files.revert_changes()?;

    let mut after = folder.snapshot()?;
    let mut violations = Vec::new();
    if after != before {
        violations = find_violations(goal_store, before, after, changed_by)?;
        let kept = without_changes(&workspace.store, after, violations.iter().map(|violation| &violation.change))?;
        folder.restore(after, kept)?;
        after = kept;
    }

    // A folder is not worth reporting, since the files in it are.
    violations
        .retain(|Violation { change, .. }| change.before.iter().chain(&change.after).any(|entry| !entry.is_folder()));
    for change in control_changes {
        if !only_ticks_tasks(goal_store, &change) {
            let why = "it is a control file: only a person changes the contract and config, between runs";
            violations.push(Violation { change, why });
        }
    }
    if let Some(copy) = set_aside(workspace, violations.iter().map(|violation| &violation.change))? {
        goal_store.progress.say(&format!("A copy of what was reverted is in {}", copy.display()));
    }

    let mut reverted = Vec::new();
    for Violation { change, why } in violations {
        reverted.push(Reverted { path: project.display_path(&change.path), why: why.into() });
    }
    for path in users_files {
        reverted.push(Reverted { path, why: "it is the user's own, and was put back".into() });
    }
    reverted.truncate(PATHS_NAMED);
    Ok(Edit { reverted, ..edit_between(goal_store, before, after)? })
}

fn find_violations(
    goal_store: &GoalStore,
    before: ObjectId,
    after: ObjectId,
    changed_by: ChangedBy,
) -> Result<Vec<Violation>> {
    let config = &goal_store.goal.config;
    let allowed = Globs::new(&config.allowed_paths)?;
    let protected = Globs::new(&config.protect)?;
    let agent_scripts = agent_scripts(goal_store, before);
    let mut violations = Vec::new();
    for change in goal_store.workspace.store.diff(before, after)? {
        let path = goal_store.goal.project.display_path(&change.path);
        let why = if protected.matches(&path) {
            "it is protected"
        } else if agent_scripts.contains(&path) {
            "it is the agent's own script"
        } else if changed_by == ChangedBy::Work && !allowed.is_empty() && !allowed.matches(&path) {
            "it is outside drift.allowed_paths"
        } else {
            continue;
        };
        violations.push(Violation { change, why });
    }
    Ok(violations)
}

/// The tools that write task lists teach agents to tick them. The runner does that itself, so it is not reported.
fn only_ticks_tasks(goal_store: &GoalStore, change: &Change) -> bool {
    let goal = &goal_store.goal;
    let unticked = |entry: Option<Entry>| {
        let bytes = goal_store.workspace.store.read(entry?.id).ok()?;
        Some(String::from_utf8_lossy(&bytes).replace("[x]", "[ ]").replace("[X]", "[ ]"))
    };
    change.path == goal.project.prefix.join(&goal.location.contract_path)
        && goal.contract.is_task_list()
        && unticked(change.before) == unticked(change.after)
}

/// The scripts that `command` agents run. A worker that could rewrite one could write the verifier's verdict.
fn agent_scripts(goal_store: &GoalStore, tree: ObjectId) -> Vec<String> {
    let goal = &goal_store.goal;
    let read = |path: &str| goal_store.workspace.store.read_file(tree, &goal.project.prefix.join(path)).ok().flatten();
    goal.config.agents.commands().flat_map(|command| executed_scripts(command, &read)).collect()
}

/// Describes the difference between two trees for the journal.
pub fn edit_between(goal_store: &GoalStore, before: ObjectId, after: ObjectId) -> Result<Edit> {
    let changes = goal_store.workspace.store.changed_files(before, after)?;
    let paths =
        changes.iter().take(PATHS_NAMED).map(|change| goal_store.goal.project.display_path(&change.path)).collect();
    Ok(Edit { before, after, files: changes.len(), paths, ..Edit::default() })
}

/// Returns `tree` with `changes` reverted.
pub fn without_changes<'a>(
    store: &Store,
    tree: ObjectId,
    changes: impl IntoIterator<Item = &'a Change>,
) -> Result<ObjectId> {
    let originals: Vec<_> = changes.into_iter().map(Change::reverting_edit).collect();
    store.edit(tree, &originals)
}

/// Copies the new side of `changes` to a folder outside the work tree, and returns it if there was anything to copy.
/// The user may have made those changes while the run was going.
pub fn set_aside<'a>(workspace: &Workspace, changes: impl IntoIterator<Item = &'a Change>) -> Result<Option<PathBuf>> {
    let mut folder = None;
    for change in changes {
        if let Some(entry) = change.after
            && entry.is_file()
        {
            let folder = folder.get_or_insert_with(|| SetAside::of(&workspace.project).new_folder());
            write_atomically(&folder.join(&change.path), &workspace.store.read(entry.id)?)?;
        }
    }
    Ok(folder)
}

/// Journals whatever has changed in the work tree that no event has accounted for.
pub fn record_drift(goal_store: &GoalStore) -> Result<()> {
    let edit = enforce(goal_store, &goal_store.workspace.tree, goal_store.current_tree(), ChangedBy::Work)?;
    if edit.before == edit.after && edit.reverted.is_empty() {
        return Ok(());
    }
    goal_store.record(Event::ChangedOutsideTurn { edit })
}

/// Makes the work tree hold `tree`. The caller journals the edit.
pub fn restore(goal_store: &GoalStore, tree: ObjectId) -> Result<Edit> {
    record_drift(goal_store)?;
    let now = goal_store.current_tree();
    goal_store.workspace.tree.restore(now, tree)?;
    edit_between(goal_store, now, tree)
}
