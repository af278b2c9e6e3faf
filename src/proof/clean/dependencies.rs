//! Decides where the clean checkout's dependencies come from: a copy of the work tree's folders, or `setup`.

use std::env;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::CheckoutInputs;
use crate::workspace::{CopyPlan, DependencyFingerprint, Workspace};
use crate::{bootstrap, text};

pub struct DependencyPlan {
    pub to_copy: CopyPlan,
    pub setup: Option<String>,
    /// The dependency folders that changed during the run, and so are not copied.
    changed: Vec<String>,
    /// A hash of everything outside the tree that an install depends on. An install is reused only with the same key.
    pub key: String,
}

impl DependencyPlan {
    pub fn new(workspace: &Workspace, inputs: &CheckoutInputs) -> DependencyPlan {
        let project = &workspace.project;
        let mut copied = Vec::new();
        let mut changed = Vec::new();
        for folder in workspace.tree.dependency_folders() {
            if inputs.setup.is_some() && !inputs.copied.contains(&folder) {
                continue;
            }
            match inputs.dependencies.iter().find(|original| Path::new(&original.path) == folder) {
                Some(original) if original.is_unchanged(&project.root) => copied.push((folder, None)),
                // Only the packages from before the work are copied. `setup` installs those that the work declares.
                Some(DependencyFingerprint { noted: Some(time), .. }) if inputs.setup.is_some() => {
                    copied.push((folder, Some(*time)));
                }
                None if DependencyFingerprint::holds_only_caches(&project.root.join(&folder)) => {}
                _ => changed.push(folder),
            }
        }
        let setup = match inputs.setup {
            Some(setup) => Some(setup.to_owned()),
            None if changed.is_empty() => None,
            None => bootstrap::fallback_setup(&project.dir),
        };
        if setup.is_some() {
            // If one `node_modules` has changed, `setup` installs all of them.
            copied.retain(|(folder, _)| changed.iter().all(|other| other.file_name() != folder.file_name()));
        }

        let folders: Vec<PathBuf> = copied.iter().map(|(folder, _)| folder.clone()).collect();
        let stamps = DependencyFingerprint::stamps(&project.root, &folders);
        let setup_inputs = setup.as_ref().map(|setup| (setup, &project.prefix, &inputs.copied, inputs.ignored));
        let key = text::sha256(format!("{:?}", (&copied, stamps, path_folder_times(&project.root), setup_inputs)));
        DependencyPlan {
            to_copy: CopyPlan { dependencies: copied, runs_setup: setup.is_some(), ..CopyPlan::default() },
            setup,
            changed: changed.iter().map(|folder| project.display_path(folder)).collect(),
            key,
        }
    }

    /// A sentence for the worker about the changed folders, with a space before it. It is empty if none changed.
    pub fn note_on_changes(&self) -> String {
        if self.changed.is_empty() {
            return String::new();
        }
        format!(
            " What is installed in {} was changed during the run, so the clean checkout does not get it: \
             put it back as it was, and declare any new dependency in the manifest.",
            text::list(&self.changed, 5)
        )
    }
}

/// When each folder on PATH outside the project was modified, which shows a program being installed or upgraded.
fn path_folder_times(root: &Path) -> Vec<(Option<SystemTime>, PathBuf)> {
    let mut times = Vec::new();
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        if !folder.starts_with(root) {
            let modified = folder.metadata().and_then(|metadata| metadata.modified()).ok();
            times.push((modified, folder));
        }
    }
    times
}
