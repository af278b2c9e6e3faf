//! A copy of a snapshot outside the work tree, which runs its own code and changes nothing of the user's.

mod cargo;
mod packages;
mod python;
mod redirect;
mod repository;
mod supply;
mod sweep;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use cargo::is_cargo_target;
pub use python::is_virtualenv;
pub use supply::{CheckoutEnvironment, CopyPlan, prepare_copy};
pub use sweep::Reuse;

use super::disk::remove_all;
use super::folder::TrackedFolder;
use super::scratch::scratch_dir;
use super::store::ObjectId;
use super::uncaptured::Uncaptured;
use super::workspace::Workspace;

pub struct Checkout {
    pub tree: TrackedFolder,
    /// The project's folder in the copy.
    pub dir: PathBuf,
    pub environment: CheckoutEnvironment,
    /// The folder that contains the copy, and what its tools keep beside it.
    pub container: PathBuf,
    /// Whether the folder stays on disk when this is dropped.
    pub keep_on_drop: bool,
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if !self.keep_on_drop {
            let _ = remove_all(&self.container);
        }
    }
}

impl Checkout {
    /// A copy in a temporary folder.
    pub fn new(workspace: &Workspace, tree: ObjectId, plan: &CopyPlan) -> Result<Self> {
        Checkout::in_container(workspace, &scratch_dir(&workspace.project)?.keep(), tree, plan, Reuse::Nothing)
    }

    /// A copy inside `container`, which may hold an earlier copy.
    pub fn in_container(
        workspace: &Workspace,
        container: &Path,
        tree: ObjectId,
        plan: &CopyPlan,
        reuse: Reuse,
    ) -> Result<Self> {
        let project = &workspace.project;
        let container = container.canonicalize()?;
        // Some tools take a package's name from its folder.
        let root = container.join(project.root.file_name().unwrap_or("project".as_ref()));
        let dir: PathBuf = root.join(&project.prefix).components().collect();
        let uncaptured = Uncaptured::CopiedFrom(project.root.clone());
        let folder = TrackedFolder::new(&root, &workspace.store, workspace.tree.scope(), uncaptured);
        let mut checkout =
            Checkout { tree: folder, dir, environment: CheckoutEnvironment::default(), container, keep_on_drop: false };

        let failed = || format!("cannot make a copy of the project in {}", root.display());
        sweep::clear_earlier_copy(&workspace.store, &checkout.container, &root, tree, reuse).with_context(failed)?;
        fs::create_dir_all(&root).with_context(failed)?;
        checkout.tree.restore(ObjectId::EMPTY, tree)?;
        fs::create_dir_all(&checkout.dir).with_context(failed)?;
        let is_linked = |path: &PathBuf| plan.links.iter().any(|link| path.starts_with(link));
        for path in workspace.proof_files.iter().filter(|path| !is_linked(path) && !root.join(path).exists()) {
            supply::copy_file(&project.root.join(path), &root.join(path))?;
        }
        if let Some(git) = &project.git {
            repository::create(git, &root).with_context(failed)?;
            repository::stage(&root);
        }
        checkout.environment = prepare_copy(workspace, &checkout.container, &root, plan)?;
        Ok(checkout)
    }

    /// Turns the copy from one tree into another. What was built in it stays.
    pub fn switch(&self, workspace: &Workspace, from: ObjectId, to: ObjectId) -> Result<()> {
        let store = &workspace.store;
        // A snapshot misses the files of `from` that are ignored. They are added to it, so that they get replaced too.
        let replaced = store.changed_files(from, to)?.into_iter().filter(|change| change.before.is_some());
        let as_in_from: Vec<_> = replaced.map(|change| change.reverting_edit()).collect();
        let current = store.edit(self.tree.snapshot()?, &as_in_from)?;
        if current != to {
            self.tree.restore(current, to)?;
            if workspace.project.git.is_some() {
                repository::stage(&self.tree.root);
            }
        }
        Ok(())
    }

    /// The topmost files and folders in the container that `tree` lacks, apart from the copy's `.git`.
    pub fn extras(&self, workspace: &Workspace, tree: ObjectId) -> Result<Vec<PathBuf>> {
        let mut extras = sweep::extras(&workspace.store, &self.container, &self.tree.root, tree)?;
        extras.retain(|path| *path != self.tree.root.join(".git"));
        Ok(extras)
    }
}
