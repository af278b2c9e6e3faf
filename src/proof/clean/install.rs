//! Runs `setup` only when something that it has read has changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Open;
use super::dependencies::Dependencies;
use crate::ecosystem;
use crate::proof::{DEFAULT_LIMIT, Prover, Site, excerpt};
use crate::workspace::{Checkout, Dependency, Id, Workspace, is_cargo_target, is_of_packages, reads};

/// Through it, git sees every file.
const GIT_INDEX: &str = ".git/index";

/// What was installed in the checkout, and from what.
#[derive(Serialize, Deserialize)]
pub struct Install {
    key: String,
    /// What `setup` last ran on.
    tree: Option<Id>,
    /// The files that it read and the folders that it listed, from the root.
    inputs: BTreeSet<PathBuf>,
    pub outputs: Vec<PathBuf>,
    /// Of the outputs, to tell whether a proof has changed them since.
    stamps: String,
}

pub struct SetupFailure {
    pub command: String,
    pub output: String,
    pub denial: Option<String>,
}

#[derive(PartialEq)]
enum Staleness {
    None,
    /// Files have come or gone where `setup` looks. It can run over what it has installed.
    OtherFiles,
    /// What it installed may no longer be wanted.
    OtherContent,
}

impl Install {
    /// For a checkout that has only what it was lent.
    pub fn new(checkout: &Checkout, dependencies: &Dependencies) -> Install {
        let lent = dependencies.loan.dependencies.iter().map(|(folder, _)| checkout.tree.root.join(folder));
        let outputs: Vec<PathBuf> = lent.collect();
        let stamps = Dependency::stamps(&checkout.place, &outputs);
        Install { key: dependencies.key.clone(), tree: None, inputs: BTreeSet::new(), outputs, stamps }
    }

    /// The record is gone while the checkout is in use, so that none is trusted after a crash.
    pub fn take(place: &Path) -> Option<Install> {
        let file = place.with_extension("json");
        let stored = fs::read(&file).ok()?;
        fs::remove_file(file).ok()?;
        serde_json::from_slice(&stored).ok()
    }

    /// Without the record, the next run only takes longer.
    pub fn save(&self, place: &Path) {
        let _ = serde_json::to_vec(self).map(|stored| fs::write(place.with_extension("json"), stored));
    }

    pub fn still_serves(&self, workspace: &Workspace, dependencies: &Dependencies, tree: Id) -> bool {
        self.key == dependencies.key
            && (dependencies.setup.is_none() || self.staleness(workspace, tree) != Staleness::OtherContent)
            && self.stamps == Dependency::stamps(Path::new("/"), &self.outputs)
    }

    fn staleness(&self, workspace: &Workspace, tree: Id) -> Staleness {
        let Some(installed) = self.tree else { return Staleness::OtherFiles };
        let Ok(changes) = workspace.store.diff(installed, tree) else { return Staleness::OtherContent };
        let mut staleness = Staleness::None;
        for change in changes {
            let is_file = change.before.is_some_and(|entry| !entry.is_folder());
            if is_file && self.inputs.contains(&change.path) {
                return Staleness::OtherContent;
            }
            let comes_or_goes = change.before.is_some() != change.after.is_some();
            if comes_or_goes && self.may_look_for(&change.path) || self.inputs.contains(Path::new(GIT_INDEX)) {
                staleness = Staleness::OtherFiles;
            }
        }
        staleness
    }

    /// Asking whether a file exists leaves no trace. A build may ask about any, and a package manager about its own.
    fn may_look_for(&self, path: &Path) -> bool {
        let is_setting = path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
            || ecosystem::names(&path.to_string_lossy(), |names| &names.manifests)
            || path.extension().is_some_and(|end| ["json", "lock", "toml", "yaml", "yml"].iter().any(|it| end == *it));
        is_setting
            || !self.outputs.iter().all(|output| is_of_packages(output))
            || path.parent().is_some_and(|folder| self.inputs.contains(folder))
    }
}

impl Open {
    /// Makes the checkout's dependencies fit its tree.
    pub(super) fn install(&mut self, workspace: &Workspace, prover: Prover) -> Result<()> {
        let Some(setup) = self.dependencies.setup.clone() else { return Ok(()) };
        match self.install.as_ref().map(|install| install.staleness(workspace, self.tree)) {
            Some(Staleness::None) => return Ok(()),
            Some(Staleness::OtherContent) => self.install = None,
            Some(Staleness::OtherFiles) | None => {}
        }
        let checkout = &self.checkout;
        let tree = self.tree;
        let root = &checkout.tree.root;
        let install = self.install.take().filter(|_| reads::are_noted_in(&checkout.place));
        let mut watched = vec![PathBuf::new()];
        watched.extend(workspace.store.diff(Id::EMPTY, tree)?.into_iter().map(|entry| entry.path));
        watched.extend(workspace.project.git.is_some().then(|| GIT_INDEX.into()));
        let mut others = checkout.extras(workspace, tree)?;
        let given = || self.lent_files.iter().chain(&workspace.proof_files).chain(&workspace.shared);
        others.retain(|path| is_cargo_target(path) || given().any(|file| root.join(file).starts_with(path)));
        let others_before = Dependency::stamps(root, &others);
        if install.is_some() {
            for path in &watched {
                reads::mark_unread(&root.join(path));
            }
        }

        (prover.announce)("setup");
        let output = prover.run(&setup, DEFAULT_LIMIT, Site::from(checkout))?;
        if !output.succeeded() {
            let printed = excerpt::telling(&prover.host.secrets.redact(&output.text()), 2000);
            self.failure = Some(SetupFailure { command: setup, output: printed, denial: output.denial });
            return Ok(());
        }
        let Some(mut install) = install else { return Ok(()) };
        install.inputs.extend(watched.into_iter().filter(|path| reads::was_read(&root.join(path))));
        install.outputs = checkout.extras(workspace, tree)?;
        install.outputs.retain(|path| !others.contains(path));
        install.stamps = Dependency::stamps(root, &install.outputs);
        install.tree = Some(tree);

        // The next use would undo any change to the tree's own files or to what was there before.
        let is_only_outputs = workspace.store.changed_files(tree, checkout.tree.snapshot()?)?.is_empty()
            && Dependency::stamps(root, &others) == others_before
            && !install.outputs.iter().any(|path| is_cargo_target(path));
        self.install = is_only_outputs.then_some(install);
        Ok(())
    }
}
