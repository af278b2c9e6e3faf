//! The files of a work list's items: restoring those that keep failing, and keeping them out of commits.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::guard;
use crate::journal::{Event, Item, ItemState, TreeBeforeTry};
use crate::run::store::GoalStore;
use crate::run::store::edits::{self, UserEdit};
use crate::workspace::{Change, ConflictWinner, ObjectId};

/// Drops the items whose files the user has deleted. The run did not delete a file that the baseline lacks too.
pub fn drop_deleted(goal_store: &GoalStore) -> Result<()> {
    let store = &goal_store.workspace.store;
    let baseline = goal_store.baseline_tree();
    let is_deleted = |item: &&Item| {
        let Some(path) = path_of(goal_store, &item.name) else { return false };
        let is_on_disk = goal_store.goal.project.root.join(&path).symlink_metadata().is_ok();
        !is_on_disk && store.entry(baseline, &path).is_ok_and(|entry| entry.is_none())
    };
    let items: Vec<String> = goal_store.state(|state| {
        state
            .work_list
            .items
            .iter()
            .filter(|item| item.is_path)
            .filter(is_deleted)
            .map(|item| item.name.clone())
            .collect()
    });
    // If all are gone, a finished migration has renamed them. They stay, or its proof would have nothing to show.
    if items.is_empty() || items.len() == goal_store.state(|state| state.work_list.items.len()) {
        return Ok(());
    }
    goal_store.record(Event::ItemsDropped { items })
}

/// Gives up on these items, and reverts the work on them.
pub fn park(goal_store: &GoalStore, items: Vec<String>) -> Result<()> {
    guard::record_drift(goal_store)?;
    let store = &goal_store.workspace.store;
    let mut restored = tree_without(goal_store, |item| items.contains(&item.name))?;
    // An item need not be a file, so each turn that was only for these items is reverted too.
    let turns = goal_store.state(|state| state.work_list.failed_batches.clone());
    for turn in turns.iter().rev() {
        let was_only_for_these = turn.items.iter().all(|item| items.contains(item));
        if was_only_for_these && store.has(turn.edit.before) && store.has(turn.edit.after) {
            restored = store.merge(turn.edit.after, restored, turn.edit.before, ConflictWinner::Ours)?.tree;
        }
    }
    let edit = guard::restore(goal_store, restored)?;
    goal_store.record(Event::ItemsParked { items, edit })
}

/// The tree to commit. An item that is to be tried again stays out of it.
pub fn tree_without_failing(goal_store: &GoalStore) -> Result<ObjectId> {
    // If the end of a session has cut a batch short, its unproved items may well be done.
    let are_all_proved = goal_store.state(|state| state.work_list.unproved_batches.is_empty());
    tree_without(goal_store, |item| item.state == ItemState::Open && (are_all_proved || item.tries > 0))
}

/// The present tree, with the files of the selected items as they were before their first try.
fn tree_without(goal_store: &GoalStore, is_selected: impl Fn(&Item) -> bool) -> Result<ObjectId> {
    let store = &goal_store.workspace.store;
    let mut paths_by_tree: HashMap<TreeBeforeTry, Vec<PathBuf>> = HashMap::new();
    for item in &goal_store.journal().state.work_list.items {
        if is_selected(item)
            && let Some(untouched) = item.before_first_try
            && let Some(path) = path_of(goal_store, &item.name)
        {
            paths_by_tree.entry(untouched).or_default().push(path);
        }
    }

    let now = goal_store.current_tree();
    let mut originals = Vec::new();
    for (untouched, paths) in paths_by_tree {
        let changes = store.diff(tree_before_tries(goal_store, untouched)?, now)?;
        for change in &changes {
            if paths.iter().any(|path| belongs_to_item(change, path, &changes)) {
                originals.push(change.reverting_edit());
            }
        }
    }
    store.edit(now, &originals)
}

/// Whether `change` is to the item's file or folder, or adds the file under a new extension, as `a.js` to `a.ts`.
fn belongs_to_item(change: &Change, item: &Path, all_changes: &[Change]) -> bool {
    if change.path.starts_with(item) {
        return true;
    }
    let has_same_stem = change.before.is_none() && change.path.with_extension("") == item.with_extension("");
    has_same_stem && all_changes.iter().any(|other| other.path == item && other.after.is_none())
}

/// The tree from before an item's first try, with what the user has changed since. That must not be reverted.
fn tree_before_tries(goal_store: &GoalStore, untouched: TreeBeforeTry) -> Result<ObjectId> {
    let store = &goal_store.workspace.store;
    let user_edits: Vec<UserEdit> = goal_store.state(|state| {
        let later = state.work_list.user_edits.iter().skip(untouched.user_edit_count);
        later.map(|edit| UserEdit { before: edit.before, after: edit.after }).collect()
    });
    if !store.has(untouched.tree) || !user_edits.iter().all(|edit| edit.is_in(store)) {
        // The baseline has all the user's edits too.
        return Ok(goal_store.baseline_tree());
    }
    edits::with_user_edits(store, untouched.tree, user_edits, ConflictWinner::Theirs)
}

/// The path from the root that an item would name. It is `None` if the item is absolute, empty, or contains `..`.
fn path_of(goal_store: &GoalStore, item: &str) -> Option<PathBuf> {
    let mut relative = PathBuf::new();
    for component in Path::new(item).components() {
        match component {
            Component::Normal(name) => relative.push(name),
            Component::CurDir => {}
            _ => return None,
        }
    }
    if relative.as_os_str().is_empty() { None } else { Some(goal_store.goal.project.prefix.join(relative)) }
}
