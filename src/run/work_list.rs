//! The batches of a work list: handing them to workers, and restoring the files of items that keep failing.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::driver::{Runner, Spot};
use super::prove::Proofs;
use super::task::Task;
use super::{GoalStore, guard};
use crate::journal::{Edit, Event, Item, ItemState, Untouched};
use crate::proof::CleanCheckout;
use crate::threads::side_by_side;
use crate::workspace::{Change, Checkout, Favour, Id, Loan};

/// The copies of the tree in which batches run side by side. They are kept, so that `setup` runs once in each.
#[derive(Default)]
pub struct Copies(Mutex<Vec<Checkout>>);

impl Runner {
    pub fn work_on_batches(&self, phase: u32, batches: &[Vec<String>], level: usize) -> Result<()> {
        let goal_store = &self.goal_store;
        let turns = self.turns();
        let (first, tree) = goal_store.state(|state| (state.iteration + 1, state.tree));
        let task = |items, iteration| Task::Work { phase, steps: &[], items, iteration, level };
        if let [items] = batches {
            return turns.work(Spot::work_tree(goal_store), task(items, first));
        }

        let mut copies = self.copies.0.lock().unwrap_or_else(PoisonError::into_inner);
        for copy in copies.iter() {
            // Its last snapshot may have been pruned since.
            copy.tree.forget();
            copy.switch(&goal_store.workspace, Id::EMPTY, tree)?;
        }
        while copies.len() < batches.len() {
            let copy = goal_store.copy_for_agent(
                tree,
                Loan::of_everything(&goal_store.workspace, goal_store.goal.config.setup.is_some()),
            )?;
            self.proofs().set_up(Spot::from(&copy).site)?;
            copies.push(copy);
        }
        let jobs: Vec<_> = batches.iter().zip(copies.iter()).zip(first..).collect();
        let _together = self.allowance.share_among(jobs.len());
        side_by_side(&jobs, jobs.len(), |((items, copy), iteration)| {
            turns.work_from(Spot::from(*copy), tree, task(items, *iteration))
        })
        .map(drop)
    }
}

impl Proofs<'_> {
    /// The checks have passed with the failing items' changes in the tree, and a commit leaves those out.
    pub fn holds_without_failing_items(&self) -> Result<bool> {
        let goal_store = self.goal_store;
        let tree = without_failing_items(goal_store)?;
        let mut green = self.with_ids(&goal_store.state(|state| Vec::from_iter(state.proofs.green.clone())));
        green.retain(|proof| proof.label.items.is_none());
        if green.is_empty() || tree == goal_store.state(|state| state.tree) {
            return Ok(true);
        }
        self.with_prover(|prover| {
            let mut checkout = CleanCheckout::new(&goal_store.workspace, prover, goal_store.supplies())?;
            Ok(checkout.prove(tree, &green.iter().collect::<Vec<_>>())?.iter().all(|result| result.passed))
        })
    }
}

/// Carries a batch's change from its copy into the work tree. `None` if another batch has changed the same lines.
pub fn merge(goal_store: &GoalStore, in_copy: &Edit) -> Result<Option<Edit>> {
    guard::settle(goal_store)?;
    let now = goal_store.state(|state| state.tree);
    let merged = goal_store.workspace.store.merge(in_copy.before, now, in_copy.after, Favour::Neither)?;
    if !merged.conflicts.is_empty() {
        return Ok(None);
    }
    goal_store.workspace.tree.restore(now, merged.tree)?;
    Ok(Some(Edit { reverted: in_copy.reverted.clone(), ..guard::edit(goal_store, now, merged.tree)? }))
}

/// A file that the baseline lacks too was not deleted by the run, and is no work any more.
pub fn drop_deleted_items(goal_store: &GoalStore) -> Result<()> {
    let store = &goal_store.workspace.store;
    let (items, total) = goal_store.state(|state| {
        let is_gone = |name: &String| {
            let Some(path) = path_of(goal_store, name) else { return false };
            let is_on_disk = goal_store.goal.project.root.join(&path).symlink_metadata().is_ok();
            !is_on_disk && store.entry(state.baseline.tree, &path).is_ok_and(|entry| entry.is_none())
        };
        let paths = state.list.items.iter().filter(|item| item.is_path).map(|item| item.name.clone());
        (paths.filter(is_gone).collect::<Vec<_>>(), state.list.items.len())
    });
    // If all are gone, a finished migration has renamed them, and they are all that its proof has to show.
    if items.is_empty() || items.len() == total {
        return Ok(());
    }
    goal_store.record(Event::ItemsDropped { items })
}

pub fn park(goal_store: &GoalStore, items: Vec<String>) -> Result<()> {
    guard::settle(goal_store)?;
    let store = &goal_store.workspace.store;
    let mut restored = without(goal_store, |item| items.contains(&item.name))?;
    // An item need not be a file. What is known to be its work is each turn that did nothing else.
    let turns = goal_store.state(|state| state.list.fruitless.clone());
    for turn in turns.iter().rev().filter(|turn| turn.items.iter().all(|item| items.contains(item))) {
        if store.has(turn.edit.before) && store.has(turn.edit.after) {
            let undone = store.merge(turn.edit.after, restored, turn.edit.before, Favour::Ours)?;
            restored = undone.tree;
        }
    }
    let edit = guard::move_to(goal_store, restored)?;
    goal_store.record(Event::Parked { items, edit })
}

/// The tree to commit: an item that is to be tried again stays out of it.
pub fn without_failing_items(goal_store: &GoalStore) -> Result<Id> {
    // A batch that the end of a session has cut short may well have done its items.
    let are_all_proved = goal_store.state(|state| state.list.unproved.is_empty());
    without(goal_store, |item| item.state == ItemState::Open && (are_all_proved || item.tries > 0))
}

/// The present tree, with the files of some items as they were before their first try.
fn without(goal_store: &GoalStore, is_wanted: impl Fn(&Item) -> bool) -> Result<Id> {
    let store = &goal_store.workspace.store;
    let mut by_tree: HashMap<Untouched, Vec<PathBuf>> = HashMap::new();
    let now = goal_store.state(|state| {
        for item in state.list.items.iter().filter(|item| is_wanted(item)) {
            let Some((tree, path)) = item.untouched_in.zip(path_of(goal_store, &item.name)) else { continue };
            by_tree.entry(tree).or_default().push(path);
        }
        state.tree
    });
    let mut edits = Vec::new();
    for (untouched, paths) in by_tree {
        let before = with_persons_edits(goal_store, untouched)?;
        let changes = store.diff(before, now)?;
        let is_gone = |path: &Path| changes.iter().any(|change| change.path == path && change.after.is_none());
        let is_part_of = |change: &Change, path: &PathBuf| {
            // A try may have renamed `a.js` to `a.ts`.
            let is_renamed = change.before.is_none() && change.path.with_extension("") == path.with_extension("");
            change.path.starts_with(path) || is_renamed && is_gone(path)
        };
        let own = changes.iter().filter(|change| paths.iter().any(|path| is_part_of(change, path)));
        edits.extend(own.map(Change::reverted));
    }
    store.edit(now, &edits)
}

/// What a person has changed since is theirs, and is not taken back with the tries.
fn with_persons_edits(goal_store: &GoalStore, untouched: Untouched) -> Result<Id> {
    let store = &goal_store.workspace.store;
    let (edits, baseline) = goal_store.state(|state| (state.list.persons_edits.clone(), state.baseline.tree));
    let edits = edits.get(untouched.persons_edits..).unwrap_or_default();
    if !edits.iter().flatten().chain([&untouched.tree]).all(|tree| store.has(*tree)) {
        // It has all their edits too.
        return Ok(baseline);
    }
    edits
        .iter()
        .try_fold(untouched.tree, |tree, [before, after]| Ok(store.merge(*before, tree, *after, Favour::Theirs)?.tree))
}

/// The file or folder, from the root, that an item names if it names one.
fn path_of(goal_store: &GoalStore, item: &str) -> Option<PathBuf> {
    let parts = Path::new(item).components().filter(|part| *part != Component::CurDir);
    let relative: PathBuf =
        parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect::<Option<_>>()?;
    (relative != Path::new("")).then(|| goal_store.goal.project.prefix.join(relative))
}
