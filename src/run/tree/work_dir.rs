//! Where a turn or a proof runs: in the work tree, or in a copy of it.

use anyhow::Result;

use crate::proof::ProofLocation;
use crate::run::store::GoalStore;
use crate::workspace::{Checkout, CopyPlan, ObjectId, TrackedFolder};

#[derive(Clone, Copy)]
pub struct WorkDir<'a> {
    /// The files, for snapshots and restores.
    pub folder: &'a TrackedFolder,
    /// The directory and the environment, for commands.
    pub location: ProofLocation<'a>,
}

impl WorkDir<'_> {
    pub fn work_tree(goal_store: &GoalStore) -> WorkDir<'_> {
        WorkDir {
            folder: &goal_store.workspace.tree,
            location: ProofLocation::in_work_tree(&goal_store.goal.project.dir, &[]),
        }
    }

    pub fn is_copy(self) -> bool {
        self.location.copy.is_some()
    }
}

impl<'a> From<&'a Checkout> for WorkDir<'a> {
    fn from(checkout: &'a Checkout) -> Self {
        WorkDir { folder: &checkout.tree, location: checkout.into() }
    }
}

/// Makes a copy of `tree` for a turn. It gets `extras` from the work tree, and links to the control files.
pub fn copy_for_agent(goal_store: &GoalStore, tree: ObjectId, extras: CopyPlan) -> Result<Checkout> {
    let root = &goal_store.goal.project.root;
    let workspace = &goal_store.workspace;
    let links = workspace.control_files.iter().filter(|path| root.join(path).exists()).cloned().collect();
    Checkout::new(workspace, tree, &CopyPlan { links, ..extras })
}

/// Makes a copy of `tree` with the user's dependencies and ignored files. The caller runs `setup` in it.
pub fn copy_for_worker(goal_store: &GoalStore, tree: ObjectId) -> Result<Checkout> {
    let setup = goal_store.goal.config.setup.as_deref();
    copy_for_agent(goal_store, tree, CopyPlan::everything(&goal_store.workspace, setup))
}
