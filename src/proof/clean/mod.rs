//! The clean checkout, where the rehearsal and the finish line run their proofs.
//!
//! It is kept between runs, at one path, so that dependencies are installed and compiled once.

mod dependencies;
mod install;
mod lending;

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

pub use dependencies::Supplies;

use super::own_files::is_plain_search;
use super::{Proof, ProofResult, Prover, Site, excerpt};
use crate::text;
use crate::workspace::{Checkout, Id, Loan, Reuse, Workspace, is_cargo_target, remove_all, scratch};
use dependencies::Dependencies;
use install::{Install, SetupFailure};

pub struct CleanCheckout<'a> {
    workspace: &'a Workspace,
    prover: Prover<'a>,
    supplies: Supplies<'a>,
    open: Option<Open>,
    place: PathBuf,
    /// Absent if another command has the kept checkout, and this one is temporary.
    lock: Option<File>,
}

struct Open {
    checkout: Checkout,
    dependencies: Dependencies,
    tree: Id,
    /// Absent if what is installed can't be used again.
    install: Option<Install>,
    failure: Option<SetupFailure>,
    /// The ignored files that it was given.
    lent_files: Vec<PathBuf>,
}

impl<'a> CleanCheckout<'a> {
    pub fn new(workspace: &'a Workspace, prover: Prover<'a>, supplies: Supplies<'a>) -> Result<Self> {
        let project = &workspace.project;
        let kept = project.state.join("checkout");
        // Below the work tree, tools would find its files in a parent folder.
        let lock = (!kept.starts_with(&project.root)).then(|| File::create(kept.with_extension("lock")).ok());
        let lock = lock.flatten().filter(|file| file.try_lock().is_ok());
        let place = if lock.is_some() { kept } else { scratch(project)?.keep() };
        Ok(CleanCheckout { workspace, prover, supplies, open: None, place, lock })
    }

    /// The ignored files and virtualenvs that it gets because a proof needs them.
    pub fn lent(&self) -> &[PathBuf] {
        &self.supplies.lent
    }

    /// Why a proof may fail here and pass in the work tree.
    pub fn remark(&self) -> String {
        self.open.as_ref().map(|open| open.dependencies.remark()).unwrap_or_default()
    }

    /// The results, in the order of `proofs`.
    pub fn prove(&mut self, tree: Id, proofs: &[&Proof]) -> Result<Vec<Arc<ProofResult>>> {
        self.prove_with(self.prover, tree, proofs)
    }

    pub fn prove_with(&mut self, prover: Prover, tree: Id, proofs: &[&Proof]) -> Result<Vec<Arc<ProofResult>>> {
        let dir = &self.workspace.project.dir;
        let (searches, others): (Vec<&Proof>, Vec<&Proof>) = proofs.iter().partition(|it| is_plain_search(it, dir));
        let mut results = Vec::new();
        if !searches.is_empty() {
            // It must not find its word in a dependency or in build output.
            let bare = Checkout::new(self.workspace, tree, &Loan::default())?;
            results.extend(prover.prove(&searches, Site::from(&bare))?);
        }
        if !others.is_empty() {
            let open = self.prepare(tree)?;
            match &open.failure {
                Some(failure) => results.extend(others.iter().map(|proof| Arc::new(failure.as_result_of(proof)))),
                None => results.extend(prover.prove(&others, Site::from(&open.checkout))?),
            }
        }
        results.sort_by_key(|result| proofs.iter().position(|proof| proof.label.id == result.id));
        Ok(results)
    }

    /// `tree` with what the proofs have just done to it.
    pub fn left_of(&self, tree: Id) -> Result<Id> {
        match &self.open {
            Some(open) if open.tree == tree && open.failure.is_none() => open.checkout.tree.snapshot(),
            _ => Ok(tree),
        }
    }

    /// The next proof finds nothing that the earlier ones have left.
    pub fn clear(&mut self) {
        let Some(mut open) = self.open.take() else { return };
        // They may hold secrets.
        open.lent_files.iter().for_each(|path| drop(remove_all(&open.checkout.tree.root.join(path))));
        let extras = open.checkout.extras(self.workspace, open.tree).unwrap_or_default();
        let install = open.install.filter(|install| !install.outputs.is_empty());
        open.checkout.is_kept =
            self.lock.is_some() && (install.is_some() || extras.iter().any(|it| is_cargo_target(it)));
        if let Some(install) = install.filter(|_| open.checkout.is_kept) {
            install.save(&self.place);
        }
    }

    /// The dependencies are installed again too.
    pub fn reinstall(&mut self) {
        self.clear();
        Install::take(&self.place);
    }

    fn prepare(&mut self, tree: Id) -> Result<&Open> {
        let mut open = match self.open.take() {
            Some(open) if open.tree == tree => return Ok(self.open.insert(open)),
            Some(open) => {
                open.checkout.switch(self.workspace, open.tree, tree)?;
                Open { tree, failure: None, ..open }
            }
            None => self.open_on(tree)?,
        };
        let installed = open.install(self.workspace, self.prover);
        let open = self.open.insert(open);
        installed.map(|()| &*open)
    }

    fn open_on(&self, tree: Id) -> Result<Open> {
        let workspace = self.workspace;
        text::make_private_folder(&self.place)?;
        let dependencies = Dependencies::of(workspace, &self.supplies);
        let install = Install::take(&self.place).filter(|install| install.still_serves(workspace, &dependencies, tree));
        let reuse = match &install {
            Some(install) => Reuse::FilesAnd(&install.outputs),
            // With new time stamps, no cache can keep `setup` from reading a file that it depends on.
            None if dependencies.setup.is_some() => Reuse::Nothing,
            None => Reuse::FilesAnd(&[]),
        };
        let checkout = Checkout::at(workspace, &self.place, tree, &dependencies.loan, reuse)?;
        let lent_files = lending::write_files(workspace, &self.supplies, &checkout.tree.root)?;
        let install = Some(install.unwrap_or_else(|| Install::new(&checkout, &dependencies)));
        Ok(Open { checkout, dependencies, tree, install, failure: None, lent_files })
    }
}

impl Drop for CleanCheckout<'_> {
    fn drop(&mut self) {
        self.clear();
        // Only an empty one goes: it was made, and never used.
        let _ = fs::remove_dir(&self.place);
    }
}

impl SetupFailure {
    fn as_result_of(&self, proof: &Proof) -> ProofResult {
        ProofResult {
            id: proof.label.id.clone(),
            why: format!("the setup command `{}` fails", self.command),
            signature: excerpt::signature(&self.output),
            excerpt: self.output.clone(),
            denial: self.denial.clone(),
            is_setup_failure: true,
            ..ProofResult::default()
        }
    }
}
