//! Guards the runner's own files, which no agent, fixer or proof may change.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::scan::Scope;
use super::uncaptured::Uncaptured;
use super::{Change, Folder, Id, Store, Workspace};

pub struct Seal {
    folder: Folder,
    store: Store,
    /// The sealed files as the runner last left them.
    known: Mutex<Known>,
}

struct Known {
    tree: Id,
    /// Put back already, and not yet reported.
    broken: Vec<Change>,
}

impl Seal {
    /// Seals the files as they are now.
    pub fn new(workspace: &Workspace) -> Result<Self> {
        let logs = workspace.tree.scope().left_out.into_iter().filter(|path| !workspace.sealed.contains(path));
        let scope =
            Scope { only: workspace.sealed.clone(), left_out: logs.collect::<Vec<PathBuf>>(), ..Scope::default() };
        let folder =
            Folder::new(&workspace.project.root, &workspace.store, scope, Uncaptured::shelved(&workspace.project));
        let known = Mutex::new(Known { tree: folder.snapshot()?, broken: Vec::new() });
        Ok(Seal { folder, store: workspace.store.clone(), known })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn snapshot(&self) -> Id {
        self.known().tree
    }

    /// Undoes whatever was changed behind the runner's back, and says what that was.
    pub fn put_back(&self) -> Result<Vec<Change>> {
        let mut known = self.known();
        self.restore(&mut known)?;
        Ok(std::mem::take(&mut known.broken))
    }

    /// Takes the files as they are now for a person's, and says what has changed.
    pub fn accept(&self) -> Result<Vec<Change>> {
        let mut known = self.known();
        let now = self.folder.snapshot()?;
        self.store.changed_files(std::mem::replace(&mut known.tree, now), now)
    }

    /// Lets the runner write its files, on top of what it last wrote.
    pub fn update(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut known = self.known();
        self.restore(&mut known)?;
        let written = write();
        known.tree = self.folder.snapshot()?;
        written
    }

    /// Must precede pruning.
    pub fn forget(&self) {
        self.folder.forget();
    }

    /// Goes back to an earlier state of the sealed files.
    pub fn reset(&self, tree: Id) -> Result<()> {
        let mut known = self.known();
        self.folder.restore(known.tree, tree)?;
        known.tree = self.folder.snapshot()?;
        Ok(())
    }

    fn restore(&self, known: &mut Known) -> Result<()> {
        let now = self.folder.snapshot()?;
        if now != known.tree {
            known.broken.extend(self.store.changed_files(known.tree, now)?);
            self.folder.restore(now, known.tree)?;
        }
        Ok(())
    }
}
