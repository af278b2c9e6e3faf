//! The part of the finish line's input that its decisions need.

use anyhow::Result;

use crate::finish::input::ProofRequirement;
use crate::finish::originals::{Revert, TreeEdit};
use crate::workspace::{ObjectId, Store};

pub struct JudgeInput<'a> {
    pub store: &'a Store,
    /// The folder where proofs run, from the root.
    pub project_dir: &'a str,
    pub baseline: ObjectId,
    /// The tree as it would ship.
    pub tree: ObjectId,
    pub requirements: &'a [ProofRequirement<'a>],
    pub setup: Option<&'a str>,
    /// At least one proof must run a new test that fails on the old code.
    pub needs_new_tests: bool,
    /// No more work follows. Otherwise it is too early to ask what the new tests show.
    pub is_final: bool,
    pub may_edit: &'a dyn Fn(&str) -> bool,
}

impl JudgeInput<'_> {
    /// Whether the user has approved changes to this file in advance. `path` is from the root.
    pub fn may_edit(&self, path: &str) -> bool {
        (self.may_edit)(path)
    }

    /// The tree that ships, with some files put back.
    pub fn tree_with<'r, 'c: 'r>(&self, reverts: impl IntoIterator<Item = &'r Revert<'c>>) -> Result<ObjectId> {
        let edits: Vec<TreeEdit> = reverts.into_iter().map(Revert::tree_edit).collect();
        self.store.edit(self.tree, &edits)
    }
}
