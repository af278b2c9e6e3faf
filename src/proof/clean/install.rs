//! Records what `setup` read and installed, so that it runs again only when one of its inputs has changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::dependencies::DependencyPlan;
use crate::ecosystem;
use crate::workspace::{Checkout, DependencyFingerprint, ObjectId, Workspace, is_package_folder};

/// A command that reads git's index can depend on any file.
pub const GIT_INDEX: &str = ".git/index";
const SETTINGS_EXTENSIONS: [&str; 5] = ["json", "lock", "toml", "yaml", "yml"];

/// What is installed in the checkout, and what it was installed from. It is stored beside the checkout.
#[derive(Serialize, Deserialize)]
pub struct InstallRecord {
    /// The key of the [`DependencyPlan`].
    key: String,
    /// The tree that `setup` last ran on.
    tree: Option<ObjectId>,
    /// The files that `setup` read and the folders that it listed, relative to the root.
    inputs: BTreeSet<PathBuf>,
    /// The absolute paths of what was copied or installed.
    pub outputs: Vec<PathBuf>,
    /// The outputs' time stamps, which show whether a proof has changed them since.
    stamps: String,
}

#[derive(PartialEq)]
pub enum Freshness {
    UpToDate,
    /// Files were added or removed where `setup` may look for them. It can run again over what it has installed.
    NeedsUpdate,
    /// A file that `setup` read has changed, so what it installed may no longer be wanted.
    Invalid,
}

impl InstallRecord {
    /// The record of a checkout that only has the copied dependency folders.
    pub fn new(checkout: &Checkout, dependencies: &DependencyPlan) -> InstallRecord {
        let copied = &dependencies.to_copy.dependencies;
        let outputs: Vec<PathBuf> = copied.iter().map(|(folder, _)| checkout.tree.root.join(folder)).collect();
        let stamps = DependencyFingerprint::stamps(&checkout.container, &outputs);
        InstallRecord { key: dependencies.key.clone(), tree: None, inputs: BTreeSet::new(), outputs, stamps }
    }

    /// Reads the record and deletes its file, so that no record is trusted after a crash.
    pub fn take(checkout_dir: &Path) -> Option<InstallRecord> {
        let file = checkout_dir.with_extension("json");
        let stored = fs::read(&file).ok()?;
        fs::remove_file(file).ok()?;
        serde_json::from_slice(&stored).ok()
    }

    /// Errors are ignored, because a missing record only makes the next run slower.
    pub fn save(&self, checkout_dir: &Path) {
        if let Ok(stored) = serde_json::to_vec(self) {
            let _ = fs::write(checkout_dir.with_extension("json"), stored);
        }
    }

    /// Adds a successful run of `setup` on `tree`, in the checkout at `root`.
    pub fn add_run(&mut self, root: &Path, tree: ObjectId, inputs: Vec<PathBuf>, outputs: Vec<PathBuf>) {
        self.inputs.extend(inputs);
        self.stamps = DependencyFingerprint::stamps(root, &outputs);
        self.outputs = outputs;
        self.tree = Some(tree);
    }

    pub fn is_reusable(&self, workspace: &Workspace, dependencies: &DependencyPlan, tree: ObjectId) -> bool {
        if self.key != dependencies.key {
            return false;
        }
        if dependencies.setup.is_some() && self.freshness(workspace, tree) == Freshness::Invalid {
            return false;
        }
        self.stamps == DependencyFingerprint::stamps(Path::new("/"), &self.outputs)
    }

    pub fn freshness(&self, workspace: &Workspace, tree: ObjectId) -> Freshness {
        let Some(installed) = self.tree else { return Freshness::NeedsUpdate };
        let Ok(changes) = workspace.store.diff(installed, tree) else { return Freshness::Invalid };
        let depends_on_every_file = self.inputs.contains(Path::new(GIT_INDEX));
        let mut freshness = Freshness::UpToDate;
        for change in changes {
            let was_file = change.before.is_some_and(|entry| !entry.is_folder());
            if was_file && self.inputs.contains(&change.path) {
                return Freshness::Invalid;
            }
            let is_added_or_removed = change.before.is_some() != change.after.is_some();
            if depends_on_every_file || (is_added_or_removed && self.may_look_for(&change.path)) {
                freshness = Freshness::NeedsUpdate;
            }
        }
        freshness
    }

    /// Whether `setup` may have tested for this path's existence, which leaves no access time. A build may test for
    /// any file, but a package manager only tests for manifests and settings.
    fn may_look_for(&self, path: &Path) -> bool {
        let is_hidden = path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_manifest = ecosystem::is_listed(&path.to_string_lossy(), |names| &names.manifests);
        let is_settings = SETTINGS_EXTENSIONS.iter().any(|known| path.extension().is_some_and(|own| own == *known));
        let is_build = !self.outputs.iter().all(|output| is_package_folder(output));
        let is_in_listed_folder = path.parent().is_some_and(|folder| self.inputs.contains(folder));
        is_hidden || is_manifest || is_settings || is_build || is_in_listed_folder
    }
}
