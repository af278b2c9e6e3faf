//! Method forms of [`WorkTreeLock::open_goal`] and of the functions in [`commands`], for `cli`.

use anyhow::Result;

use super::commands;
use super::lock::WorkTreeLock;
use super::store::GoalStore;
use crate::goal::Goal;
use crate::ids::FindingId;

impl GoalStore {
    pub fn open(tree_lock: &WorkTreeLock, goal: Goal) -> Result<GoalStore> {
        tree_lock.open_goal(goal)
    }

    pub fn approve_findings(&self, ids: Vec<FindingId>) -> Result<()> {
        commands::approve_findings(self, ids)
    }

    pub fn approve(&self) -> Result<()> {
        commands::approve_plan(self)
    }

    pub fn pause(&self) -> Result<()> {
        commands::pause(self)
    }
}
