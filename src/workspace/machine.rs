//! Notices a turn that changes programs or installed packages where no sandbox keeps it from doing so.
//!
//! A proof that passes after such a change may pass only on this machine.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::access::{self, places::locate};
use super::dependencies::DependencyFingerprint;
use super::disk::{self, changed_since, path_changed_since};
use super::project::Project;
use crate::config::SandboxSettings;
use crate::file_io::write_atomically;
use crate::ids::GoalId;
use crate::process::{Isolation, Sandbox};

/// Where packages are installed, relative to the parent of a `bin` folder on PATH. See [`matching`] for `*`.
const PACKAGES: [&str; 7] = [
    "lib/python*/site-packages",
    "lib/python*/dist-packages",
    "lib/node_modules",
    "lib/ruby/gems",
    "versions/*/lib/python*/site-packages",
    "versions/*/lib/ruby/gems",
    "installs/python/*/lib/python*/site-packages",
];
/// Interpreters look for packages here, relative to the home folder, whatever PATH says.
const USER_PACKAGES: [&str; 4] =
    [".local/lib/python*/site-packages", "Library/Python/*/lib/python/site-packages", ".gem", ".node_modules"];
const IMPORT_PATHS: [&str; 2] = ["PYTHONPATH", "NODE_PATH"];
const MAX_REPORTED: usize = 20;

/// The folders of programs and packages that a worker could write to.
pub struct ExposedFolders {
    programs: Vec<PathBuf>,
    packages: Vec<PathBuf>,
}

impl ExposedFolders {
    /// Finds the folders to watch. The config's writable paths are left out because the user chose them, and the
    /// project because the finish line checks it.
    pub fn find(project: &Project, keys: &SandboxSettings, sandbox: Option<&Sandbox>) -> ExposedFolders {
        let allowed = keys.writable.iter().map(|written| access::configured(project, written));
        let allowed = allowed.chain([project.root.clone()]).chain(Isolation::of_batch().map(|batch| batch.container));
        let allowed: Vec<PathBuf> = allowed.filter_map(|path| path.canonicalize().ok()).collect();
        let exposed = |folders: Vec<PathBuf>| {
            let mut real: Vec<PathBuf> = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
            real.retain(|folder| sandbox.is_none_or(|sandbox| sandbox.can_write(folder)));
            real.retain(|folder| {
                !allowed.iter().any(|allowed| folder.starts_with(allowed) || allowed.starts_with(folder))
            });
            real.sort();
            real.dedup();
            real
        };
        let programs = exposed(paths_in("PATH").into_iter().chain(locate("$VIRTUAL_ENV/bin")).collect());
        let mut packages: Vec<PathBuf> = IMPORT_PATHS.into_iter().flat_map(paths_in).collect();
        for prefix in programs.iter().filter_map(|folder| folder.parent()) {
            packages.extend(PACKAGES.iter().flat_map(|pattern| matching(prefix, pattern)));
        }
        if let Some(home) = std::env::home_dir() {
            packages.extend(USER_PACKAGES.iter().flat_map(|pattern| matching(&home, pattern)));
        }
        ExposedFolders { programs, packages: exposed(packages) }
    }

    /// The programs and the folders of packages that have changed after `time`.
    pub fn changed_since(&self, time: Timestamp) -> Vec<String> {
        let programs = self.programs.iter().flat_map(|folder| matching(folder, "*"));
        let programs = programs.filter(|path| is_changed_program(path, time));
        let packages =
            self.packages.iter().filter(|folder| DependencyFingerprint::changed_since(folder, time)).cloned();
        programs.chain(packages).take(MAX_REPORTED).map(|path| path.display().to_string()).collect()
    }
}

/// A file that lists what one goal's turns changed on the machine, until the user has been told of it.
pub struct MachineChanges(PathBuf);

impl MachineChanges {
    pub fn of(project: &Project, goal: &GoalId) -> Self {
        MachineChanges(project.goal_state(goal).join("machine-changes"))
    }

    pub fn list(&self) -> Vec<String> {
        fs::read_to_string(&self.0).unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn add(&self, paths: Vec<String>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let all: std::collections::BTreeSet<String> = self.list().into_iter().chain(paths).collect();
        write_atomically(&self.0, Vec::from_iter(all).join("\n").as_bytes())
    }

    pub fn clear(&self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os(variable).unwrap_or_default()).filter(|path| path.is_absolute()).collect()
}

/// A program has changed if its file has, or the link that leads to it.
fn is_changed_program(path: &Path, time: Timestamp) -> bool {
    let Ok(file) = fs::metadata(path) else { return false };
    let is_executable = file.is_file() && file.mode() & 0o111 != 0;
    is_executable && (changed_since(&file, time) || path_changed_since(path, time))
}

/// Expands `pattern` below `folder`. A part that ends in `*` matches each name that starts with the rest of it.
fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![folder.to_owned()];
    for part in pattern.split('/') {
        paths = match part.strip_suffix('*') {
            Some(prefix) => paths
                .iter()
                .flat_map(|path| disk::entries(path))
                .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
                .map(|entry| entry.path())
                .collect(),
            None => paths.iter().map(|path| path.join(part)).collect(),
        };
    }
    paths
}
