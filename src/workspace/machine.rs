//! Notices a turn that changes programs or installed packages where no sandbox keeps it from doing so.
//!
//! A proof that passes after such a change may pass only on this machine.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::access::{self, places::locate};
use super::{Dependency, Project, changed_since};
use crate::config::SandboxKeys;
use crate::ids::GoalId;
use crate::process::{Isolation, Sandbox};

/// Below the folder that holds a `bin` of PATH. A part that ends in `*` stands for each name that starts so.
const PACKAGES: [&str; 7] = [
    "lib/python*/site-packages",
    "lib/python*/dist-packages",
    "lib/node_modules",
    "lib/ruby/gems",
    "versions/*/lib/python*/site-packages",
    "versions/*/lib/ruby/gems",
    "installs/python/*/lib/python*/site-packages",
];
/// Interpreters look here whatever PATH says.
const USER_PACKAGES: [&str; 4] =
    [".local/lib/python*/site-packages", "Library/Python/*/lib/python/site-packages", ".gem", ".node_modules"];
const IMPORT_PATHS: [&str; 2] = ["PYTHONPATH", "NODE_PATH"];
const MOST_NAMED: usize = 20;

/// The folders of programs and packages that a worker could write to.
pub struct Machine {
    programs: Vec<PathBuf>,
    packages: Vec<PathBuf>,
}

impl Machine {
    /// What the config makes writable is the person's choice, and the project's own folders are the finish line's.
    pub fn exposed(project: &Project, keys: &SandboxKeys, sandbox: Option<&Sandbox>) -> Machine {
        let allowed = keys.writable.iter().map(|written| access::configured(project, written));
        let allowed = allowed.chain([project.root.clone()]).chain(Isolation::of_batch().map(|batch| batch.place));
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
        Machine { programs, packages: exposed(packages) }
    }

    pub fn changed_since(&self, time: Timestamp) -> Vec<String> {
        let is_new_program = |path: &PathBuf| {
            let is_runnable = fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
            is_runnable
                && [fs::symlink_metadata(path), fs::metadata(path)]
                    .iter()
                    .flatten()
                    .any(|file| changed_since(file, time))
        };
        let programs = self.programs.iter().flat_map(|folder| matching(folder, "*")).filter(is_new_program);
        let packages = self.packages.iter().filter(|folder| Dependency::is_newer(folder, time)).cloned();
        programs.chain(packages).take(MOST_NAMED).map(|path| path.display().to_string()).collect()
    }
}

/// The changes of one goal's turns that no person has been told of. They last from one session to the next.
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
        crate::text::write_atomically(&self.0, Vec::from_iter(all).join("\n").as_bytes())
    }

    pub fn clear(&self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os(variable).unwrap_or_default()).filter(|path| path.is_absolute()).collect()
}

fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![folder.to_owned()], |found, part| {
        let Some(start) = part.strip_suffix('*') else { return found.iter().map(|path| path.join(part)).collect() };
        let entries = found.iter().flat_map(|path| fs::read_dir(path).into_iter().flatten().flatten());
        entries
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()))
            .map(|entry| entry.path())
            .collect()
    })
}
