//! The state of each item of a work list, and the size of the next batch.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::journal::{Work, WorkStatus};
use crate::proof::{ItemFailure, ItemResults};
use crate::text::with_separators;
use crate::workspace::ObjectId;

/// An item is parked after this many failed tries.
const MAX_TRIES: u32 = 3;
const SMALLEST_BATCH: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct WorkList {
    /// The items in the order in which they were first listed.
    pub items: Vec<Item>,
    index_by_name: HashMap<String, usize>,
    /// The turns whose items have not been proved yet.
    pub unproved_batches: Vec<Arc<Work>>,
    /// The turns that changed files and got no item of their batch to pass.
    pub failed_batches: Vec<Arc<Work>>,
    /// The changes that the user made between sessions.
    pub user_edits: Vec<UserEditTrees>,
    /// How many more new items than [`SMALLEST_BATCH`] the next batch may have.
    growth: usize,
    /// Increases with each change to the tree, after which an item that failed may pass.
    epoch: u32,
    /// How many turns in a row reported a blocker and got no item to pass.
    pub blocked_turns: u32,
    /// Two parallel batches have changed the same lines.
    pub had_conflict: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Item {
    pub name: String,
    /// The name was that of a file or a folder when the item was first listed.
    pub is_path: bool,
    pub state: ItemState,
    /// How many tries have failed.
    pub tries: u32,
    pub failure: Option<ItemFailure>,
    /// The worker's question, if it reported a blocker in the item's last failed try.
    pub question: Option<String>,
    /// Parking the item restores its file from this tree.
    pub before_first_try: Option<TreeBeforeTry>,
    failed_in_epoch: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct UserEditTrees {
    pub before: ObjectId,
    pub after: ObjectId,
}

/// The tree as it was before an item's first try.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TreeBeforeTry {
    pub tree: ObjectId,
    /// How many of the work list's `user_edits` that tree already has.
    pub user_edit_count: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ItemState {
    #[default]
    Open,
    Done,
    Parked,
}

impl Item {
    /// Whether the item has used all its tries, and is due to be parked.
    pub fn is_exhausted(&self) -> bool {
        self.state == ItemState::Open && self.tries >= MAX_TRIES
    }

    pub fn is_on_last_try(&self) -> bool {
        self.tries + 1 == MAX_TRIES
    }
}

impl WorkList {
    pub fn with_state(&self, state: ItemState) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.state == state)
    }

    pub fn get(&self, name: &str) -> Option<&Item> {
        self.items.get(*self.index_by_name.get(name)?)
    }

    /// For example, "941 of 1,000, 12 parked".
    pub fn describe_progress(&self) -> String {
        let count = |state| with_separators(self.with_state(state).count() as u64);
        let done = format!("{} of {}", count(ItemState::Done), with_separators(self.items.len() as u64));
        match self.with_state(ItemState::Parked).next() {
            Some(_) => format!("{done}, {} parked", count(ItemState::Parked)),
            None => done,
        }
    }

    pub fn batch_size(&self) -> usize {
        SMALLEST_BATCH + self.growth
    }

    /// Whether the item is known to fail on the current tree.
    pub fn still_fails(&self, item: &Item) -> bool {
        item.failed_in_epoch == Some(self.epoch)
    }

    /// Every name, in the order that finds a failure soonest.
    pub(super) fn names_unfinished_first(&self) -> Vec<String> {
        let states = [ItemState::Open, ItemState::Parked, ItemState::Done];
        states.into_iter().flat_map(|state| self.with_state(state)).map(|item| item.name.clone()).collect()
    }

    pub(in crate::journal) fn add(&mut self, names: &[String]) {
        for name in names {
            if !self.index_by_name.contains_key(name) {
                self.index_by_name.insert(name.clone(), self.items.len());
                self.items.push(Item { name: name.clone(), ..Item::default() });
            }
        }
    }

    pub(in crate::journal) fn remove(&mut self, names: &[String]) {
        let names: HashSet<&String> = names.iter().collect();
        self.items.retain(|item| !names.contains(&item.name));
        self.index_by_name = self.items.iter().enumerate().map(|(index, item)| (item.name.clone(), index)).collect();
    }

    /// A fresh clone has none of the earlier trees, and none of the failed batches' changes.
    pub(in crate::journal) fn moved_to_clone(&mut self) {
        for item in &mut self.items {
            item.before_first_try = None;
        }
        self.failed_batches.clear();
        self.tree_changed();
    }

    pub(in crate::journal) fn tree_changed(&mut self) {
        self.epoch += 1;
    }

    /// Remembers `tree` for every item that may be in the batch. This can't wait until the turn ends, because a crash
    /// may leave the items half done.
    pub(in crate::journal) fn batch_began(&mut self, tree: ObjectId) {
        for item in &mut self.items {
            if item.state == ItemState::Open && item.failed_in_epoch == Some(self.epoch) {
                item.before_first_try.get_or_insert(TreeBeforeTry { tree, user_edit_count: self.user_edits.len() });
            }
        }
    }

    pub(in crate::journal) fn record_work(&mut self, work: &Arc<Work>) {
        // A try is counted only after the proof has run again, so it must run even if the turn changed nothing.
        self.tree_changed();
        self.had_conflict |= work.status == WorkStatus::Conflicted;
        self.unproved_batches.push(work.clone());
    }

    fn get_mut(&mut self, name: &str) -> Option<&mut Item> {
        self.items.get_mut(*self.index_by_name.get(name)?)
    }

    /// Returns whether an item passes that was not done before.
    pub(in crate::journal) fn record_results(&mut self, results: &ItemResults) -> bool {
        let first_new = self.items.len();
        self.add(&results.new);
        for item in &mut self.items[first_new..] {
            item.is_path = results.are_paths;
        }
        let epoch = self.epoch;
        let mut has_progress = false;
        for name in &results.passed {
            let Some(item) = self.get_mut(name) else { continue };
            has_progress |= item.state != ItemState::Done;
            item.state = ItemState::Done;
            item.failure = None;
            item.before_first_try = None;
        }
        for failure in &results.failed {
            let Some(item) = self.get_mut(&failure.item) else { continue };
            if item.state == ItemState::Done {
                // Later work has broken it. That counts as a try, so that two items can't undo each other for ever.
                item.state = ItemState::Open;
                item.tries = (item.tries + 1).min(MAX_TRIES - 1);
            }
            // A parked item's file has been restored, so the error from its last try is the useful one.
            if item.state == ItemState::Open {
                item.failure = Some(failure.clone());
                item.failed_in_epoch = Some(epoch);
            }
        }
        let is_proved = |work: &Arc<Work>| {
            let mut items = work.items.iter().filter_map(|name| self.get(name));
            items.all(|item| item.state != ItemState::Open || self.still_fails(item))
        };
        let (proved, unproved): (Vec<_>, Vec<_>) = self.unproved_batches.iter().cloned().partition(is_proved);
        self.unproved_batches = unproved;
        for work in &proved {
            self.score_batch(work);
        }
        has_progress
    }

    /// Counts a try for the batch's failing items, and sizes the next batch.
    fn score_batch(&mut self, work: &Arc<Work>) {
        let mut failing = Vec::new();
        let mut has_passes = false;
        let mut new = 0;
        let mut new_and_failing = 0;
        for item in work.items.iter().filter_map(|name| self.get(name)) {
            let is_failing = item.state == ItemState::Open;
            if is_failing {
                failing.push(item.name.clone());
            } else {
                has_passes = true;
            }
            if item.tries == 0 {
                new += 1;
                new_and_failing += usize::from(is_failing);
            }
        }

        let tried = match work.status {
            WorkStatus::Done => failing.len(),
            WorkStatus::Interrupted | WorkStatus::Conflicted => 0,
            WorkStatus::Failed if work.edit.files == 0 => 0,
            // A worker that did not finish has tried only the item at which it stopped.
            _ => 1,
        };
        let question = if let WorkStatus::Blocked(ending) = &work.status { Some(&ending.reason) } else { None };
        for name in failing.iter().take(tried) {
            let Some(item) = self.get_mut(name) else { continue };
            item.tries += 1;
            item.question = question.cloned();
        }
        if !has_passes && work.edit.files > 0 {
            self.failed_batches.push(work.clone());
        }
        self.blocked_turns = if question.is_some() && !has_passes { self.blocked_turns + 1 } else { 0 };

        if new > 0 && !matches!(work.status, WorkStatus::Interrupted | WorkStatus::Conflicted) {
            self.resize_batch(new, new_and_failing);
        }
    }

    /// The next batch doubles if at most a quarter of the `new` items failed, and halves if more than half did.
    fn resize_batch(&mut self, new: usize, failed: usize) {
        let size = self.batch_size();
        if failed * 4 <= new {
            self.growth = size.max(2 * new) - SMALLEST_BATCH;
        } else if failed * 2 > new {
            let halved = size.min(new) / 2;
            self.growth = halved.max(new - failed).saturating_sub(SMALLEST_BATCH);
        }
    }

    pub(in crate::journal) fn park(&mut self, names: &[String]) {
        for name in names {
            if let Some(item) = self.get_mut(name) {
                item.state = ItemState::Parked;
            }
        }
        self.failed_batches.retain(|work| !work.items.iter().any(|item| names.contains(item)));
    }

    /// Gives each parked item all its tries again.
    pub(in crate::journal) fn unpark(&mut self) {
        for item in self.items.iter_mut().filter(|item| item.state == ItemState::Parked) {
            *item = Item { name: std::mem::take(&mut item.name), is_path: item.is_path, ..Item::default() };
        }
        self.blocked_turns = 0;
    }

    /// Forgets the unfinished items, after the user has changed the list command. The others stay, to be proved again.
    pub(in crate::journal) fn keep_only_done(&mut self) {
        let done: Vec<String> = self.with_state(ItemState::Done).map(|item| item.name.clone()).collect();
        *self = WorkList::default();
        self.add(&done);
    }

    /// Returns to a state in which only these items were done, and none had been tried.
    pub(in crate::journal) fn reset(&mut self, done: &[String]) {
        let names: Vec<String> = self.items.drain(..).map(|item| item.name).collect();
        *self = WorkList::default();
        self.add(&names);
        self.record_results(&ItemResults { passed: done.to_vec(), ..ItemResults::default() });
    }
}
