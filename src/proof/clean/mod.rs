//! The clean checkout, in which the rehearsal and the finish line run their proofs.
//!
//! It is kept between runs, at one path, so that dependencies are installed and compiled only once.

mod dependencies;
mod ignored_files;
mod inputs;
mod install;
mod prepared;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

pub use inputs::CheckoutInputs;

use super::own_files::is_plain_search;
use super::prover::sort_like;
use super::{Proof, ProofLocation, ProofResult, Prover};
use crate::workspace::{Checkout, CopyPlan, ObjectId, Workspace, ignored, scratch_dir};
use install::InstallRecord;
use prepared::PreparedCheckout;

pub struct CleanCheckout<'a> {
    workspace: &'a Workspace,
    prover: Prover<'a>,
    inputs: CheckoutInputs<'a>,
    /// `None` until a proof needs the checkout, and again after [`Self::clear`].
    prepared: Option<PreparedCheckout>,
    dir: PathBuf,
    /// The lock on the checkout that is kept between runs. Without it, `dir` is a temporary folder.
    lock: Option<File>,
}

impl<'a> CleanCheckout<'a> {
    pub fn new(workspace: &'a Workspace, prover: Prover<'a>, inputs: CheckoutInputs<'a>) -> Result<Self> {
        let project = &workspace.project;
        let kept_dir = project.state.join("checkout");
        // In a checkout below the work tree, tools would find the work tree's files in a parent folder.
        let lock = if kept_dir.starts_with(&project.root) { None } else { try_lock(&kept_dir) };
        let dir = if lock.is_some() { kept_dir } else { scratch_dir(project)?.keep() };
        Ok(CleanCheckout { workspace, prover, inputs, prepared: None, dir, lock })
    }

    /// The ignored files and virtualenvs that are copied into the checkout because a proof needs them.
    pub fn copied(&self) -> &[PathBuf] {
        &self.inputs.copied
    }

    /// A sentence to append to a failure, if changed dependency folders may explain it. Otherwise it is empty.
    pub fn changed_dependencies_note(&self) -> String {
        self.prepared.as_ref().map(|prepared| prepared.dependencies.note_on_changes()).unwrap_or_default()
    }

    /// Returns the results in the order of `proofs`.
    pub fn prove(&mut self, tree: ObjectId, proofs: &[&Proof]) -> Result<Vec<Arc<ProofResult>>> {
        self.prove_with(self.prover, tree, proofs)
    }

    /// Like [`Self::prove`], with another prover for the proofs. `setup` still runs with the checkout's own.
    pub fn prove_with(&mut self, prover: Prover, tree: ObjectId, proofs: &[&Proof]) -> Result<Vec<Arc<ProofResult>>> {
        let dir = &self.workspace.project.dir;
        let (searches, others): (Vec<&Proof>, Vec<&Proof>) =
            proofs.iter().partition(|proof| is_plain_search(proof, dir));
        let mut results = Vec::new();
        if !searches.is_empty() {
            // A search must not find its word in a dependency or in build output.
            let only_tree = Checkout::new(self.workspace, tree, &CopyPlan::default())?;
            results.extend(prover.prove(&searches, ProofLocation::from(&only_tree))?);
        }
        if !others.is_empty() {
            let prepared = self.prepare(tree)?;
            match &prepared.setup_failure {
                Some(failure) => results.extend(others.iter().map(|proof| Arc::new(failure.to_result(proof)))),
                None => results.extend(prover.prove(&others, ProofLocation::from(&prepared.checkout))?),
            }
        }
        sort_like(&mut results, proofs);
        Ok(results)
    }

    /// `tree` with the changes that the proofs have just made to it.
    pub fn tree_after_proofs(&self, tree: ObjectId) -> Result<ObjectId> {
        match &self.prepared {
            Some(prepared) if prepared.tree == tree && prepared.setup_failure.is_none() => {
                prepared.checkout.tree.snapshot()
            }
            _ => Ok(tree),
        }
    }

    /// Makes sure that the next proof finds nothing that earlier ones have left.
    pub fn clear(&mut self) {
        let Some(prepared) = self.prepared.take() else { return };
        prepared.remove_ignored_files();
        if self.lock.is_some() {
            prepared.keep_if_reusable(self.workspace, &self.dir);
        }
    }

    /// Like [`Self::clear`], and the dependencies are installed again too.
    pub fn reinstall(&mut self) {
        self.clear();
        InstallRecord::take(&self.dir);
    }

    /// Looks for ignored files and virtualenvs with which `proof` gives a result that `is_good` accepts. If there
    /// are any, they are copied from now on, and that result is returned. `bad` is the result without them.
    pub fn copy_missing_files(
        &mut self,
        tree: ObjectId,
        proof: &Proof,
        bad: &ProofResult,
        is_good: &dyn Fn(&ProofResult) -> bool,
        may_copy: &dyn Fn(&Path) -> bool,
    ) -> Result<Option<Arc<ProofResult>>> {
        let already_copied = self.inputs.copied.clone();
        let mut virtualenvs = self.inputs.uncopied_virtualenvs(self.workspace);
        virtualenvs.retain(|path| may_copy(path));
        let mut files = ignored::without_compiled(self.workspace, self.inputs.ignored, tree)?;
        files.retain(|path| !already_copied.contains(path) && may_copy(path));
        if virtualenvs.is_empty() && files.is_empty() {
            return Ok(None);
        }

        let try_with = |checkout: &mut Self, extra: &[PathBuf]| -> Result<Option<Arc<ProofResult>>> {
            checkout.clear();
            checkout.inputs.copied = [already_copied.as_slice(), extra].concat();
            let result = checkout.prove(tree, &[proof])?.pop().context("the proof gave no result")?;
            Ok(if is_good(&result) { Some(result) } else { None })
        };
        // The tries are: only the virtualenvs, then all the files too, then only the files that the proof used.
        let mut extra = virtualenvs.clone();
        let mut good = if extra.is_empty() { None } else { try_with(self, &extra)? };
        if good.is_none() && !files.is_empty() {
            extra.extend_from_slice(&files);
            good = try_with(self, &extra)?;
            if good.is_some() {
                let used = self.used_files(&files, &format!("{}\n{}", proof.info.command, bad.excerpt));
                if !used.is_empty() && used.len() < files.len() {
                    let fewer = [virtualenvs, used].concat();
                    if let Some(result) = try_with(self, &fewer)? {
                        good = Some(result);
                        extra = fewer;
                    }
                }
            }
        }
        // If the result is now good without the files too, the proof is flaky and the files did not help.
        if good.is_some() && try_with(self, &[])?.is_some() {
            good = None;
        }
        self.clear();
        self.inputs.copied = already_copied;
        if good.is_some() {
            self.inputs.copied.extend(extra);
        }
        Ok(good)
    }

    /// Those of `files` that the last proof read. If it read none, those that `text` names.
    fn used_files(&self, files: &[PathBuf], text: &str) -> Vec<PathBuf> {
        let was_read = |path: &Path| self.prepared.as_ref().is_some_and(|prepared| prepared.was_read(path));
        let is_named = |path: &Path| path.file_stem().is_some_and(|stem| text.contains(&*stem.to_string_lossy()));
        let read: Vec<PathBuf> = files.iter().filter(|path| was_read(path)).cloned().collect();
        if read.is_empty() { files.iter().filter(|path| is_named(path)).cloned().collect() } else { read }
    }

    fn prepare(&mut self, tree: ObjectId) -> Result<&PreparedCheckout> {
        let prepared = match self.prepared.take() {
            Some(prepared) if prepared.tree == tree => return Ok(self.prepared.insert(prepared)),
            Some(prepared) => prepared.switch_to(self.workspace, tree)?,
            None => PreparedCheckout::new(self.workspace, &self.inputs, &self.dir, tree)?,
        };
        let prepared = self.prepared.insert(prepared);
        prepared.run_setup_if_needed(self.workspace, self.prover)?;
        Ok(prepared)
    }
}

impl Drop for CleanCheckout<'_> {
    fn drop(&mut self) {
        self.clear();
        // This removes the folder only if it is empty, as when it was made and never used.
        let _ = fs::remove_dir(&self.dir);
    }
}

/// `None` if another command is using the checkout in `dir`.
fn try_lock(dir: &Path) -> Option<File> {
    let file = File::create(dir.with_extension("lock")).ok()?;
    file.try_lock().ok()?;
    Some(file)
}
