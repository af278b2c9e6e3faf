//! Where each item of a work list stands.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::journal::{PhaseState, Work, WorkStatus};
use crate::proof::Outline;
use crate::proof::{ItemFailure, ItemResults};
use crate::text::grouped;
use crate::workspace::Id;

/// After so many an item is parked.
const TRIES: u32 = 3;
const SMALLEST_BATCH: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct WorkList {
    /// In the order in which they were first listed.
    pub items: Vec<Item>,
    by_name: HashMap<String, usize>,
    /// The turns whose items have not been proved yet.
    pub unproved: Vec<Arc<Work>>,
    /// The turns after which no item of their batch passed.
    pub fruitless: Vec<Arc<Work>>,
    /// The trees before and after each change that a person made between sessions.
    pub persons_edits: Vec<[Id; 2]>,
    /// How many new items the next batch may have, less [`SMALLEST_BATCH`].
    growth: usize,
    /// Goes up with each change to the tree, after which an item's last failure may no longer hold.
    epoch: u32,
    /// Turns in a row that reported a blocker, and got no item to pass.
    pub blocked_turns: u32,
    /// Two batches that ran side by side have changed the same lines.
    pub had_conflict: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Item {
    pub name: String,
    /// It named a file or a folder when it was first listed.
    pub is_path: bool,
    pub state: ItemState,
    pub tries: u32,
    pub failure: Option<ItemFailure>,
    /// What the worker said of the batch in which it last failed, if that was a question.
    pub question: Option<String>,
    /// The tree before its first try.
    pub untouched_in: Option<Untouched>,
    failed_in_epoch: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Untouched {
    pub tree: Id,
    /// How many of the person's edits that tree already has.
    pub persons_edits: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ItemState {
    #[default]
    Open,
    Done,
    Parked,
}

impl Item {
    pub fn is_exhausted(&self) -> bool {
        self.state == ItemState::Open && self.tries >= TRIES
    }

    pub fn is_on_last_try(&self) -> bool {
        self.tries + 1 == TRIES
    }
}

impl WorkList {
    pub fn with_state(&self, state: ItemState) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.state == state)
    }

    pub fn get(&self, name: &str) -> Option<&Item> {
        self.items.get(*self.by_name.get(name)?)
    }

    /// "941 of 1,000, 12 parked".
    pub fn progress(&self) -> String {
        let count = |state| grouped(self.with_state(state).count() as u64);
        let done = format!("{} of {}", count(ItemState::Done), grouped(self.items.len() as u64));
        match self.with_state(ItemState::Parked).next() {
            Some(_) => format!("{done}, {} parked", count(ItemState::Parked)),
            None => done,
        }
    }

    pub fn batch_size(&self) -> usize {
        SMALLEST_BATCH + self.growth
    }

    /// Whether the item is known to fail on the tree as it is.
    pub fn still_fails(&self, item: &Item) -> bool {
        item.failed_in_epoch == Some(self.epoch)
    }

    /// Every name, in the order that finds a failure soonest.
    pub fn unfinished_first(&self) -> Vec<String> {
        let states = [ItemState::Open, ItemState::Parked, ItemState::Done];
        states.into_iter().flat_map(|state| self.with_state(state)).map(|item| item.name.clone()).collect()
    }

    pub(in crate::journal) fn add(&mut self, names: &[String]) {
        for name in names {
            if !self.by_name.contains_key(name) {
                self.by_name.insert(name.clone(), self.items.len());
                self.items.push(Item { name: name.clone(), ..Item::default() });
            }
        }
    }

    pub(in crate::journal) fn remove(&mut self, names: &[String]) {
        let names: HashSet<&String> = names.iter().collect();
        self.items.retain(|item| !names.contains(&item.name));
        self.by_name = self.items.iter().enumerate().map(|(index, item)| (item.name.clone(), index)).collect();
    }

    /// On another machine, where no earlier tree is at hand and no failed try was delivered.
    pub(in crate::journal) fn moved(&mut self) {
        self.items.iter_mut().for_each(|item| item.untouched_in = None);
        self.fruitless.clear();
        self.tree_changed();
    }

    pub(in crate::journal) fn tree_changed(&mut self) {
        self.epoch += 1;
    }

    /// A batch begins on `tree`. Its items are among those just found failing, and a crash may leave them half done.
    pub(in crate::journal) fn batch_began(&mut self, tree: Id) {
        let epoch = Some(self.epoch);
        for item in self.items.iter_mut().filter(|item| item.state == ItemState::Open && item.failed_in_epoch == epoch)
        {
            item.untouched_in.get_or_insert(Untouched { tree, persons_edits: self.persons_edits.len() });
        }
    }

    pub(in crate::journal) fn worked(&mut self, work: &Arc<Work>) {
        // Even a turn that changed nothing is a try, and only a run of the proof ends one.
        self.tree_changed();
        self.had_conflict |= work.status == WorkStatus::Conflicted;
        self.unproved.push(work.clone());
    }

    fn get_mut(&mut self, name: &str) -> Option<&mut Item> {
        self.items.get_mut(*self.by_name.get(name)?)
    }

    /// Says whether an item has begun to pass.
    pub(in crate::journal) fn proved(&mut self, results: &ItemResults) -> bool {
        let known = self.items.len();
        self.add(&results.new);
        self.items.iter_mut().skip(known).for_each(|item| item.is_path = results.are_paths);
        let epoch = self.epoch;
        let mut has_progress = false;
        for name in &results.passed {
            let Some(item) = self.get_mut(name) else { continue };
            has_progress |= item.state != ItemState::Done;
            item.state = ItemState::Done;
            item.failure = None;
            item.untouched_in = None;
        }
        for failure in &results.failed {
            let Some(item) = self.get_mut(&failure.item) else { continue };
            if item.state == ItemState::Done {
                // Later work has broken it. That counts, so that two items can't undo each other for ever.
                item.state = ItemState::Open;
                item.tries = (item.tries + 1).min(TRIES - 1);
            }
            // A parked item's file has been restored, so its error from the last try says more.
            if item.state == ItemState::Open {
                item.failure = Some(failure.clone());
                item.failed_in_epoch = Some(epoch);
            }
        }
        let is_proved = |work: &Arc<Work>| {
            let mut items = work.items.iter().filter_map(|name| self.get(name));
            items.all(|item| item.state != ItemState::Open || self.still_fails(item))
        };
        let (proved, unproved): (Vec<_>, Vec<_>) = self.unproved.iter().cloned().partition(is_proved);
        self.unproved = unproved;
        proved.iter().for_each(|work| self.score_batch(work));
        has_progress
    }

    /// Counts the tries, and sizes the next batch.
    fn score_batch(&mut self, work: &Arc<Work>) {
        let batch: Vec<&Item> = work.items.iter().filter_map(|name| self.get(name)).collect();
        let is_failing = |item: &&&Item| item.state == ItemState::Open;
        let failing: Vec<String> = batch.iter().filter(is_failing).map(|item| item.name.clone()).collect();
        let new = batch.iter().filter(|item| item.tries == 0).count();
        let new_and_failing = batch.iter().filter(is_failing).filter(|item| item.tries == 0).count();
        let has_passes = failing.len() < batch.len();

        // A worker that did not finish has tried only the item at which it stopped.
        let tried = match work.status {
            WorkStatus::Done => failing.len(),
            WorkStatus::Interrupted | WorkStatus::Conflicted => 0,
            WorkStatus::Failed if work.edit.files == 0 => 0,
            _ => 1,
        };
        let question = if let WorkStatus::Blocked(ending) = &work.status { Some(&ending.reason) } else { None };
        for name in failing.iter().take(tried) {
            let Some(item) = self.get_mut(name) else { continue };
            item.tries += 1;
            item.question = question.cloned();
        }
        if !has_passes && work.edit.files > 0 {
            self.fruitless.push(work.clone());
        }
        self.blocked_turns = if question.is_some() && !has_passes { self.blocked_turns + 1 } else { 0 };

        let size = self.batch_size();
        if matches!(work.status, WorkStatus::Interrupted | WorkStatus::Conflicted) || new == 0 {
            return;
        }
        if new_and_failing * 4 <= new {
            self.growth = size.max(2 * new) - SMALLEST_BATCH;
        } else if new_and_failing * 2 > new {
            self.growth = (size.min(new) / 2).max(new - new_and_failing).saturating_sub(SMALLEST_BATCH);
        }
    }

    pub(in crate::journal) fn park(&mut self, names: &[String]) {
        for name in names {
            self.get_mut(name).into_iter().for_each(|item| item.state = ItemState::Parked);
        }
        self.fruitless.retain(|work| !work.items.iter().any(|item| names.contains(item)));
    }

    /// A person has stepped in, so each parked item gets its tries again.
    pub(in crate::journal) fn unpark(&mut self) {
        for item in self.items.iter_mut().filter(|item| item.state == ItemState::Parked) {
            *item = Item { name: std::mem::take(&mut item.name), is_path: item.is_path, ..Item::default() };
        }
        self.blocked_turns = 0;
    }

    /// A person has changed the list command, which now says what else there is to do.
    pub(in crate::journal) fn keep_only_done(&mut self) {
        let done: Vec<String> = self.with_state(ItemState::Done).map(|item| item.name.clone()).collect();
        *self = WorkList::default();
        self.add(&done);
    }

    /// The tree has gone back to when only these items were done.
    pub(in crate::journal) fn reopen(&mut self, done: &[String]) {
        let names: Vec<String> = self.items.drain(..).map(|item| item.name).collect();
        *self = WorkList::default();
        self.add(&names);
        self.proved(&ItemResults { passed: done.to_vec(), ..ItemResults::default() });
    }
}

/// The phase that names the list's criterion works through it after its steps, or else the last one does.
pub fn phase_with_list(outline: &Outline, phase_states: &[PhaseState]) -> Option<u32> {
    let list = outline.work_list()?;
    let names_it = |phase_state: &&PhaseState| outline.proofs_of(&phase_state.phase.criteria).any(|id| *id == list.id);
    phase_states.iter().find(names_it).or(phase_states.last()).map(|phase_state| phase_state.phase.number)
}
