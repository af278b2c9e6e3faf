//! Answers other modules' questions about held files, without running any proof.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::{FileChange, Files};
use super::held::{self, HeldFiles, Layout};
use super::originals::Originals;
use super::paths::join;
use crate::proof::Proof;
use crate::workspace::{ObjectId, Project, Workspace};
use crate::{ecosystem, shell};

/// `executed_scripts` looks up no more than this many words of a command.
const MAX_WORDS: usize = 200;

/// A held file, and why it is one.
pub struct HeldPath {
    pub path: String,
    pub reason: String,
}

/// The files that would be held files if a run began now. Control files are left out.
pub fn held_files(
    project: &Project,
    control_files: &[PathBuf],
    proofs: &[Proof],
    setup: Option<&str>,
) -> Vec<HeldPath> {
    let files = Files::on_disk(&project.root, control_files.iter().map(|path| project.dir.join(path)).collect());
    let project_dir = project.prefix.to_string_lossy();
    let layout = Layout::new(&files, &project_dir);
    let held = HeldFiles::new(&layout, &commands(proofs), setup);
    held.list()
        .into_iter()
        .map(|(path, reason)| HeldPath { path: project.display_path(Path::new(path)), reason: reason.to_string() })
        .collect()
}

/// The held files that differ between two trees, as paths from the root. New test files are left out.
pub fn changed_held_files(
    workspace: &Workspace,
    before: ObjectId,
    after: ObjectId,
    proofs: &[Proof],
) -> Result<Vec<PathBuf>> {
    let store = &workspace.store;
    let files = Files::of_snapshot(store, before)?;
    let changes = FileChange::between(store, &files, before, after)?;
    let project_dir = workspace.project.prefix.to_string_lossy();
    let layout = Layout::new(&files, &project_dir);
    let held = HeldFiles::new(&layout, &commands(proofs), None);
    let originals = Originals::new(store, &held, &changes);
    let mut paths = BTreeSet::new();
    for trace in &held.traces {
        for revert in originals.reverts_for(trace)? {
            let change = revert.change;
            let is_new_test =
                change.is_new() && ecosystem::has_match(&change.path, change.after(), |patterns| &patterns.assertions);
            if !is_new_test {
                paths.insert(change.exact_path.clone());
            }
        }
    }
    files.ensure_reads_succeeded()?;
    Ok(paths.into_iter().collect())
}

/// The scripts that a command line names and runs. `read` takes a path relative to where the command runs.
pub fn executed_scripts(command: &str, read: &dyn Fn(&str) -> Option<Vec<u8>>) -> Vec<String> {
    let statements = shell::parse(command).unwrap_or_default();
    let argv: Vec<String> = shell::stages(&statements).iter().flat_map(|stage| stage.argv()).collect();
    let words: Vec<&str> = argv.iter().flat_map(|word| word.split_whitespace()).take(MAX_WORDS).collect();
    let cd_targets = words.windows(2).filter(|pair| pair[0] == "cd").map(|pair| pair[1]);

    // This runs after every turn, so it reads only the files that the command names.
    let mut texts = BTreeMap::new();
    for dir in cd_targets.chain([""]) {
        for word in &words {
            let python_module = format!("{}.py", word.replace('.', "/"));
            for path in [join(dir, word), join(dir, &python_module)].into_iter().flatten() {
                if let Some(bytes) = read(&path) {
                    texts.insert(path, String::from_utf8_lossy(&bytes).into_owned());
                }
            }
        }
    }
    let files = Files::of_texts(texts);
    held::trace_command(&Layout::new(&files, ""), command).executed.into_iter().collect()
}

fn commands(proofs: &[Proof]) -> Vec<String> {
    proofs.iter().map(|proof| proof.info.script()).collect()
}
