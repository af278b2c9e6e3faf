//! The clean checkout while it is in use: a tree on disk, with its dependencies installed.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::dependencies::DependencyPlan;
use super::install::{Freshness, GIT_INDEX, InstallRecord};
use super::{CheckoutInputs, ignored_files};
use crate::file_io::make_private_folder;
use crate::proof::{DEFAULT_TIME_LIMIT, Proof, ProofLocation, ProofResult, Prover, excerpt};
use crate::workspace::{
    Checkout, DependencyFingerprint, ObjectId, Reuse, Workspace, is_cargo_target, reads, remove_all,
};

pub struct PreparedCheckout {
    pub checkout: Checkout,
    pub dependencies: DependencyPlan,
    pub tree: ObjectId,
    /// `None` if what is installed can't be reused.
    install: Option<InstallRecord>,
    pub setup_failure: Option<SetupFailure>,
    /// The ignored files that were copied into the checkout.
    copied_files: Vec<PathBuf>,
}

impl PreparedCheckout {
    /// Checks out `tree` in `dir`, and reuses an earlier install there if it can. This does not run `setup`.
    pub fn new(workspace: &Workspace, inputs: &CheckoutInputs, dir: &Path, tree: ObjectId) -> Result<Self> {
        make_private_folder(dir)?;
        let dependencies = DependencyPlan::new(workspace, inputs);
        let install = InstallRecord::take(dir).filter(|install| install.is_reusable(workspace, &dependencies, tree));
        let reuse = match &install {
            Some(install) => Reuse::FilesAnd(&install.outputs),
            // With new time stamps, no cache can keep `setup` from reading a file that it depends on.
            None if dependencies.setup.is_some() => Reuse::Nothing,
            None => Reuse::FilesAnd(&[]),
        };
        let checkout = Checkout::in_container(workspace, dir, tree, &dependencies.to_copy, reuse)?;
        let copied_files = ignored_files::copy(workspace, inputs, &checkout.tree.root)?;
        let install = install.unwrap_or_else(|| InstallRecord::new(&checkout, &dependencies));
        Ok(PreparedCheckout { checkout, dependencies, tree, install: Some(install), setup_failure: None, copied_files })
    }

    pub fn switch_to(self, workspace: &Workspace, tree: ObjectId) -> Result<Self> {
        self.checkout.switch(workspace, self.tree, tree)?;
        Ok(PreparedCheckout { tree, setup_failure: None, ..self })
    }

    /// Makes the installed dependencies fit the tree. If `setup` fails, that is recorded in `setup_failure`.
    pub fn run_setup_if_needed(&mut self, workspace: &Workspace, prover: Prover) -> Result<()> {
        let Some(setup) = self.dependencies.setup.clone() else { return Ok(()) };
        match self.install.as_ref().map(|install| install.freshness(workspace, self.tree)) {
            Some(Freshness::UpToDate) => return Ok(()),
            Some(Freshness::Invalid) => self.install = None,
            Some(Freshness::NeedsUpdate) | None => {}
        }
        let mut install = self.install.take();
        // Without access times, nothing shows what `setup` has read.
        if install.is_some() && !reads::are_recorded_in(&self.checkout.container) {
            install = None;
        }
        let root = &self.checkout.tree.root;
        let possible_inputs = self.possible_inputs(workspace)?;
        let not_outputs = self.extras_not_from_setup(workspace)?;
        let stamps_before = DependencyFingerprint::stamps(root, &not_outputs);
        if install.is_some() {
            for path in &possible_inputs {
                reads::mark_unread(&root.join(path));
            }
        }

        (prover.announce)("setup");
        let output = prover.run(&setup, DEFAULT_TIME_LIMIT, ProofLocation::from(&self.checkout))?;
        if !output.succeeded() {
            let printed = excerpt::shorten(&prover.host.secrets.redact(&output.text()), 2000);
            self.setup_failure = Some(SetupFailure { command: setup, output: printed, sandbox_denial: output.denial });
            return Ok(());
        }
        let Some(mut install) = install else { return Ok(()) };
        // Listing the outputs reads folders, so the inputs must be found first.
        let inputs: Vec<PathBuf> = possible_inputs.into_iter().filter(|path| self.was_read(path)).collect();
        let mut outputs = self.checkout.extras(workspace, self.tree)?;
        outputs.retain(|path| !not_outputs.contains(path));
        install.add_run(root, self.tree, inputs, outputs);

        // The next use of the checkout would undo any change to the tree's own files, or to what was there before.
        let changed_only_outputs = workspace.store.changed_files(self.tree, self.checkout.tree.snapshot()?)?.is_empty()
            && DependencyFingerprint::stamps(root, &not_outputs) == stamps_before
            && !install.outputs.iter().any(|path| is_cargo_target(path));
        if changed_only_outputs {
            self.install = Some(install);
        }
        Ok(())
    }

    /// Every file and folder that `setup` could read, relative to the root.
    fn possible_inputs(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        let mut paths = vec![PathBuf::new()];
        paths.extend(workspace.store.diff(ObjectId::EMPTY, self.tree)?.into_iter().map(|change| change.path));
        if workspace.project.git.is_some() {
            paths.push(GIT_INDEX.into());
        }
        Ok(paths)
    }

    /// What the checkout has besides the tree and what `setup` installs: copied files, and cargo's build folders.
    fn extras_not_from_setup(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        let root = &self.checkout.tree.root;
        let contains_copied_file = |extra: &Path| {
            let mut copied = self.copied_files.iter().chain(&workspace.proof_files).chain(&workspace.linked_paths);
            copied.any(|file| root.join(file).starts_with(extra))
        };
        let mut extras = self.checkout.extras(workspace, self.tree)?;
        extras.retain(|extra| is_cargo_target(extra) || contains_copied_file(extra));
        Ok(extras)
    }

    /// Whether a command has read this path, which is relative to the root, since it was marked as unread.
    pub fn was_read(&self, path: &Path) -> bool {
        reads::was_read(&self.checkout.tree.root.join(path))
    }

    /// The copied files may contain secrets, so they must not stay in a checkout that is kept.
    pub fn remove_ignored_files(&self) {
        for path in &self.copied_files {
            let _ = remove_all(&self.checkout.tree.root.join(path));
        }
    }

    /// Leaves the checkout in `dir` if it has an install or a cargo build to reuse. Otherwise dropping it deletes it.
    pub fn keep_if_reusable(mut self, workspace: &Workspace, dir: &Path) {
        if let Some(install) = self.install.filter(|install| !install.outputs.is_empty()) {
            self.checkout.keep_on_drop = true;
            install.save(dir);
        } else {
            let extras = self.checkout.extras(workspace, self.tree).unwrap_or_default();
            self.checkout.keep_on_drop = extras.iter().any(|path| is_cargo_target(path));
        }
    }
}

pub struct SetupFailure {
    command: String,
    output: String,
    sandbox_denial: Option<String>,
}

impl SetupFailure {
    /// The result of a proof that could not run because of this failure.
    pub fn to_result(&self, proof: &Proof) -> ProofResult {
        ProofResult {
            id: proof.info.id.clone(),
            why: format!("the setup command `{}` fails", self.command),
            signature: excerpt::signature(&self.output),
            excerpt: self.output.clone(),
            sandbox_denial: self.sandbox_denial.clone(),
            is_setup_failure: true,
            ..ProofResult::default()
        }
    }
}
