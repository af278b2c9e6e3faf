//! Keeps visidog's own files from deciding a proof: `grep -r WORD .` would find the word in GOAL.md.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::{Proof, ProofResult, Prover, Site};
use crate::workspace::{Checkout, Id, Workspace};

const LARGEST_SCRIPT: u64 = 64 * 1024;
/// What the runner writes in a goal's folder, besides Markdown.
const VIEWS: [&str; 6] =
    ["branch.json", "journal.jsonl", "receipt.json", "status.json", "time-log.json", "time-log.earlier.json"];

/// A copy of the tree without those files, kept from one iteration to the next.
#[derive(Default)]
pub struct Aside(Mutex<Option<(Checkout, Vec<PathBuf>)>>);

impl Aside {
    /// Must precede pruning.
    pub fn forget(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(|(checkout, _)| checkout.tree.forget());
    }

    /// Proves the work tree. `tree` gives its snapshot, if one is needed.
    pub fn prove(
        &self,
        prover: Prover,
        workspace: &Workspace,
        tree: &dyn Fn() -> Result<Id>,
        proofs: &[&Proof],
    ) -> Result<Vec<Arc<ProofResult>>> {
        let dir = &workspace.project.dir;
        let (mut elsewhere, here): (Vec<&Proof>, Vec<&Proof>) =
            proofs.iter().partition(|proof| searches_everything(&proof.label.command, dir));
        let mut results = Vec::new();
        for (proof, result) in here.iter().zip(prover.prove(&here, Site { dir, env: &[] })?) {
            let is_no_test = !result.passed && result.census.is_none();
            match result.blames_runner || is_no_test && runs_a_search(&proof.label.command, dir) {
                true => elsewhere.push(proof),
                false => results.push(result),
            }
        }
        if elsewhere.is_empty() {
            return Ok(results);
        }

        let mut copy = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (tree, lent) = (tree()?, workspace.tree.dependency_folders());
        let checkout = match copy.take().filter(|(_, had)| *had == lent) {
            Some((checkout, _)) => checkout.tree.restore(checkout.tree.snapshot()?, tree).map(|()| checkout)?,
            None => Checkout::new(workspace, tree, &lent)?,
        };
        let (checkout, _) = copy.insert((checkout, lent));
        results.extend(prover.prove(&elsewhere, Site { dir: &checkout.dir, env: &checkout.env })?);
        Ok(results)
    }
}

/// The scripts and data that a command names under `goals/`, with what a person keeps beside them.
pub fn files_in_goals(command: &str, dir: &Path) -> Vec<PathBuf> {
    let is_persons = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.ends_with(".md") && !VIEWS.contains(&name.as_str())
    };
    let named = command.split([' ', '\t', '\n', ';', '&', '|', '<', '(', ')', '"', '\'']);
    let named = named
        .map(|word| word.trim_start_matches("./"))
        .filter(|word| word.starts_with("goals/") && !word.contains(".."));
    let named = named.map(|word| dir.join(word)).filter(|path| path.exists() && is_persons(path));
    let folders = named.filter_map(|path| if path.is_dir() { Some(path) } else { path.parent().map(Path::to_owned) });
    let files = folders.flat_map(|folder| ignore::WalkBuilder::new(folder).standard_filters(false).build()).flatten();
    files.map(ignore::DirEntry::into_path).filter(|path| path.is_file() && is_persons(path)).collect()
}

/// A search of the whole tree may print only a count, or nothing, so its output can't be asked.
fn searches_everything(shell: &str, dir: &Path) -> bool {
    shell.split([';', '&', '\n', '`']).flat_map(|part| part.split(" | ")).any(|part| {
        let words = words(part);
        (0..words.len()).any(|start| {
            let arguments = &words[start + 1..];
            let everywhere = arguments.iter().any(|word| [".", "./", "*", "./*", "$PWD"].contains(word));
            let names_a_place = || {
                let is_value = |option: &str| ["-e", "-g", "--exclude", "--exclude-dir"].contains(&option);
                let exists = |word: &str| Path::new(word).iter().next().is_some_and(|top| dir.join(top).exists());
                words[start..].windows(2).any(|pair| !is_value(pair[0]) && exists(pair[1]))
            };
            let recursive = |word: &&str| {
                *word == "--recursive" || word.starts_with('-') && !word.starts_with("--") && word.contains(['r', 'R'])
            };
            match &words[start..] {
                ["grep" | "egrep" | "fgrep", ..] => arguments.iter().any(recursive) && (everywhere || !names_a_place()),
                ["rg" | "ag", ..] => everywhere || !names_a_place(),
                ["git", "grep" | "ls-files", ..] => true,
                ["find", ..] => everywhere,
                _ => false,
            }
        })
    })
}

/// Whether the command names a shell script of the project that searches the whole tree.
fn runs_a_search(command: &str, dir: &Path) -> bool {
    let scripts = words(command).into_iter().filter(|word| word.ends_with(".sh") || word.contains('/'));
    let is_small = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SCRIPT);
    let mut texts = scripts.map(|word| dir.join(word)).filter(is_small).flat_map(std::fs::read_to_string);
    texts.any(|script| searches_everything(&script, dir))
}

/// Quotes are looked into, as `sh -c '…'` runs what they hold. Redirections and what follows them are left out.
fn words(shell: &str) -> Vec<&str> {
    let words = shell.split([' ', '\t', '|', '(', ')']).map(|word| word.trim_matches(['"', '\'']));
    words
        .filter(|word| !word.is_empty())
        .take_while(|word| !word.trim_start_matches(['1', '2']).starts_with('>'))
        .collect()
}
