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
pub use supply::{Environment, Loan, supply};
pub use sweep::Reuse;

use super::disk::remove_all;
use super::folder::Folder;
use super::scratch::scratch;
use super::store::Id;
use super::uncaptured::Uncaptured;
use super::workspace::Workspace;

pub struct Checkout {
    pub tree: Folder,
    /// The project's folder in the copy.
    pub dir: PathBuf,
    pub environment: Environment,
    /// The folder that contains the copy, and what its tools keep beside it.
    pub place: PathBuf,
    /// Whether the folder stays on disk when this is dropped.
    pub is_kept: bool,
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = remove_all(&self.place);
        }
    }
}

impl Checkout {
    /// A copy in a temporary folder.
    pub fn new(workspace: &Workspace, tree: Id, plan: &Loan) -> Result<Self> {
        Checkout::at(workspace, &scratch(&workspace.project)?.keep(), tree, plan, Reuse::Nothing)
    }

    /// A copy inside `container`, which may hold an earlier copy.
    pub fn at(workspace: &Workspace, container: &Path, tree: Id, plan: &Loan, reuse: Reuse) -> Result<Self> {
        let project = &workspace.project;
        let container = container.canonicalize()?;
        // Some tools take a package's name from its folder.
        let root = container.join(project.root.file_name().unwrap_or("project".as_ref()));
        let dir: PathBuf = root.join(&project.prefix).components().collect();
        let uncaptured = Uncaptured::CopiedFrom(project.root.clone());
        let folder = Folder::new(&root, &workspace.store, workspace.tree.scope(), uncaptured);
        let mut checkout =
            Checkout { tree: folder, dir, environment: Environment::default(), place: container, is_kept: false };

        let failed = || format!("cannot make a copy of the project in {}", root.display());
        sweep::clear_earlier_copy(&workspace.store, &checkout.place, &root, tree, reuse).with_context(failed)?;
        fs::create_dir_all(&root).with_context(failed)?;
        checkout.tree.restore(Id::EMPTY, tree)?;
        fs::create_dir_all(&checkout.dir).with_context(failed)?;
        let is_linked = |path: &PathBuf| plan.links.iter().any(|link| path.starts_with(link));
        for path in workspace.proof_files.iter().filter(|path| !is_linked(path) && !root.join(path).exists()) {
            supply::copy_file(&project.root.join(path), &root.join(path))?;
        }
        if let Some(git) = &project.git {
            repository::create(git, &root).with_context(failed)?;
            repository::stage(&root);
        }
        checkout.environment = supply(workspace, &checkout.place, &root, plan)?;
        Ok(checkout)
    }

    /// Turns the copy from one tree into another. What was built in it stays.
    pub fn switch(&self, workspace: &Workspace, from: Id, to: Id) -> Result<()> {
        let store = &workspace.store;
        // A snapshot misses the files of `from` that are ignored. They are added to it, so that they get replaced too.
        let replaced = store.changed_files(from, to)?.into_iter().filter(|change| change.before.is_some());
        let as_in_from: Vec<_> = replaced.map(|change| change.reverted()).collect();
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
    pub fn extras(&self, workspace: &Workspace, tree: Id) -> Result<Vec<PathBuf>> {
        let mut extras = sweep::extras(&workspace.store, &self.place, &self.tree.root, tree)?;
        extras.retain(|path| *path != self.tree.root.join(".git"));
        Ok(extras)
    }
}
