//! Keeps visidog's own files from deciding a proof. For example, `grep -r WORD .` would find the word in GOAL.md.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::{Proof, ProofLocation, ProofResult, Prover};
use crate::ecosystem;
use crate::shell::{self, DecidedBy, InstrumentedScript, Stage};
use crate::workspace::{Checkout, CopyPlan, DependencyFingerprint, ObjectId, Workspace};

const MAX_SCRIPT_BYTES: u64 = 64 * 1024;
/// How many levels of scripts that run other scripts are read.
const MAX_SCRIPT_DEPTH: usize = 2;
/// The files that visidog writes in a goal's folder, besides Markdown.
const GENERATED_FILES: [&str; 6] =
    ["branch.json", "journal.jsonl", "receipt.json", "status.json", "time-log.json", "time-log.earlier.json"];

/// A copy of the work tree without visidog's own files. It is made when a proof needs it, and then reused.
#[derive(Default)]
pub struct FilteredCopy(Mutex<Option<CachedCheckout>>);

struct CachedCheckout {
    checkout: Checkout,
    /// The dependency folders and ignored files that were copied into it.
    copied: CopyPlan,
    /// The time stamps that their originals had then.
    stamps: String,
}

impl FilteredCopy {
    /// Drops the copy's scan cache. Call this before snapshots are pruned, because the cache may name their objects.
    pub fn forget(&self) {
        if let Some(cached) = &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            cached.checkout.tree.clear_cache();
        }
    }

    /// Runs the proofs in the work tree, or in the copy if visidog's own files could affect them. `snapshot` gives
    /// the work tree's id, and is called only if the copy is needed.
    pub fn prove(
        &self,
        prover: Prover,
        workspace: &Workspace,
        snapshot: &dyn Fn() -> Result<ObjectId>,
        proofs: &[&Proof],
    ) -> Result<Vec<Arc<ProofResult>>> {
        let dir = &workspace.project.dir;
        let (mut in_copy, in_work_tree): (Vec<&Proof>, Vec<&Proof>) =
            proofs.iter().partition(|proof| searches_whole_tree(&proof.selected_script(), dir, MAX_SCRIPT_DEPTH));
        let mut results = Vec::new();
        for (proof, result) in
            in_work_tree.iter().zip(prover.prove(&in_work_tree, ProofLocation::in_work_tree(dir, &[]))?)
        {
            if result.output.as_deref().is_some_and(|output| names_own_file(output, workspace)) {
                in_copy.push(proof);
            } else {
                results.push(result);
            }
        }
        if in_copy.is_empty() {
            return Ok(results);
        }

        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let tree = snapshot()?;
        let only_searches = in_copy.iter().all(|proof| is_plain_search(proof, dir));
        let copied = if only_searches { CopyPlan::default() } else { CopyPlan::everything(workspace, None) };
        let folders = copied.dependencies.iter().map(|(folder, _)| folder);
        let paths: Vec<PathBuf> = folders.chain(&copied.ignored_files).cloned().collect();
        let stamps = DependencyFingerprint::stamps(&workspace.project.root, &paths);
        let reusable = cache.take().filter(|cached| cached.copied == copied && cached.stamps == stamps);
        let checkout = match reusable {
            Some(cached) => {
                cached.checkout.switch(workspace, ObjectId::EMPTY, tree)?;
                cached.checkout
            }
            None => Checkout::new(workspace, tree, &copied)?,
        };
        let cached = cache.insert(CachedCheckout { checkout, copied, stamps });
        results.extend(prover.prove(&in_copy, ProofLocation::from(&cached.checkout))?);
        Ok(results)
    }
}

/// The user's scripts and data under `goals/` that a command needs: those that it names, and those beside them.
pub fn files_in_goals(command: &str, dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in paths_named_in_goals(command, dir) {
        if !path.exists() || is_generated(&path) {
            continue;
        }
        let folder = if path.is_dir() { Some(path.as_path()) } else { path.parent() };
        let Some(folder) = folder else { continue };
        for entry in ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten() {
            if entry.path().is_file() && !is_generated(entry.path()) {
                files.push(entry.into_path());
            }
        }
    }
    files
}

fn paths_named_in_goals(command: &str, dir: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if !command.contains("goals/") {
        return paths;
    }
    let statements = shell::parse(command).unwrap_or_default();
    for stage in shell::stages(&statements) {
        for argument in stage.words.iter().chain(&stage.inputs) {
            for word in argument.text().split_whitespace() {
                let path = word.trim_start_matches("./");
                if path.starts_with("goals/") && !path.contains("..") {
                    paths.push(dir.join(path));
                }
            }
        }
    }
    paths
}

/// Whether visidog writes a file of this name in a goal's folder.
fn is_generated(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.ends_with(".md") || GENERATED_FILES.contains(&name.as_str())
}

/// Whether a failure's output names one of visidog's own files, as when a formatter rejects GOAL.md.
fn names_own_file(output: &str, workspace: &Workspace) -> bool {
    let project = &workspace.project;
    let is_own_file = |word: &str| {
        let path = project.dir.join(word.trim_end_matches('.'));
        let is_control_file = project
            .relative_to_root(&path)
            .is_some_and(|path| workspace.is_control_file(&path) && !workspace.proof_files.contains(&path));
        (is_control_file || path.starts_with(&project.state)) && path.is_file()
    };
    let words = output.split(|c: char| c.is_whitespace() || ":,;()[]<>'\"`".contains(c));
    words.filter(|word| word.contains('.')).take(100_000).any(is_own_file)
}

/// Whether a proof searches the whole tree, and runs none of the project's code.
pub(super) fn is_plain_search(proof: &Proof, dir: &Path) -> bool {
    let command = &proof.selected_script();
    searches_whole_tree(command, dir, 0) && !InstrumentedScript::new(command, DecidedBy::ExitCode).runs_code
}

/// Whether the command, or a script up to `depth` levels below it, searches the whole tree. This is read from the
/// command, because a search may print only a count, or nothing at all.
fn searches_whole_tree(command: &str, dir: &Path, depth: usize) -> bool {
    let statements = shell::parse(command).unwrap_or_default();
    for stage in shell::stages(&statements) {
        if is_whole_tree_search(stage, dir) {
            return true;
        }
        let argv = stage.argv();
        if depth == 0 || ecosystem::only_reads(&argv) {
            continue;
        }
        for word in &argv {
            if read_shell_script(word, dir).is_some_and(|script| searches_whole_tree(&script, dir, depth - 1)) {
                return true;
            }
            // An argument with a space may be shell text, as for `sh -c`.
            if word.contains(' ') && searches_whole_tree(word, dir, depth - 1) {
                return true;
            }
        }
    }
    false
}

/// The text of the file that `word` names, if it may be a shell script.
fn read_shell_script(word: &str, dir: &Path) -> Option<String> {
    let may_be_script = word.ends_with(".sh") || (word.contains('/') && ecosystem::language_of(word).is_none());
    if !may_be_script {
        return None;
    }
    let path = dir.join(word);
    let metadata = path.metadata().ok()?;
    if metadata.is_file() && metadata.len() <= MAX_SCRIPT_BYTES { fs::read_to_string(path).ok() } else { None }
}

fn is_whole_tree_search(stage: &Stage, dir: &Path) -> bool {
    let argv = stage.argv();
    let argv: Vec<&str> = argv.iter().map(String::as_str).collect();
    let is_recursive = || stage.has_option('r', "--recursive") || stage.has_option('R', "--dereference-recursive");
    // The search may come after a program such as `env`.
    (0..argv.len()).any(|start| {
        let words = &argv[start..];
        let names_whole_tree = words.iter().any(|word| [".", "./", "*", "./*"].contains(word));
        match words {
            ["grep" | "egrep" | "fgrep", ..] => is_recursive() && (names_whole_tree || !names_a_path(words, dir)),
            ["rg" | "ag", ..] => names_whole_tree || !names_a_path(words, dir),
            ["git", "grep" | "ls-files", ..] => true,
            ["find", ..] => names_whole_tree,
            _ => false,
        }
    })
}

/// Whether a search has an argument that limits it to a part of `dir`.
fn names_a_path(words: &[&str], dir: &Path) -> bool {
    let takes_value = |option: &str| ["-e", "-g", "--exclude", "--exclude-dir"].contains(&option);
    let is_path = |word: &str| Path::new(word).iter().next().is_some_and(|top| dir.join(top).exists());
    words.windows(2).any(|pair| !takes_value(pair[0]) && is_path(pair[1]))
}
