//! Where a turn or a proof runs: in the work tree, or in a copy of it.

use anyhow::Result;

use crate::proof::Site;
use crate::run::store::GoalStore;
use crate::workspace::{Checkout, Folder, Id, Loan};

#[derive(Clone, Copy)]
pub struct WorkDir<'a> {
    /// The files, for snapshots and restores.
    pub folder: &'a Folder,
    /// The directory and the environment, for commands.
    pub site: Site<'a>,
}

impl WorkDir<'_> {
    pub fn work_tree(goal_store: &GoalStore) -> WorkDir<'_> {
        WorkDir { folder: &goal_store.workspace.tree, site: Site::in_work_tree(&goal_store.goal.project.dir, &[]) }
    }

    pub fn is_copy(self) -> bool {
        self.site.copy.is_some()
    }
}

impl<'a> From<&'a Checkout> for WorkDir<'a> {
    fn from(checkout: &'a Checkout) -> Self {
        WorkDir { folder: &checkout.tree, site: checkout.into() }
    }
}

/// Makes a copy of `tree` for a turn. It gets `extras` from the work tree, and links to the control files.
pub fn copy_for_agent(goal_store: &GoalStore, tree: Id, extras: Loan) -> Result<Checkout> {
    let root = &goal_store.goal.project.root;
    let workspace = &goal_store.workspace;
    let links = workspace.sealed.iter().filter(|path| root.join(path).exists()).cloned().collect();
    Checkout::new(workspace, tree, &Loan { links, ..extras })
}

/// Makes a copy of `tree` with the user's dependencies and ignored files. The caller runs `setup` in it.
pub fn copy_for_worker(goal_store: &GoalStore, tree: Id) -> Result<Checkout> {
    let runs_setup = goal_store.goal.config.setup.is_some();
    copy_for_agent(goal_store, tree, Loan::of_everything(&goal_store.workspace, runs_setup))
}
