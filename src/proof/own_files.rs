//! Keeps visidog's own files from deciding a proof: `grep -r WORD .` would find the word in GOAL.md.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::{Proof, ProofResult, Prover, Site};
use crate::shell::{self, Stage, Verdict, Watched};
use crate::workspace::{Checkout, Dependency, Id, Loan, Workspace};

const LARGEST_SCRIPT: u64 = 64 * 1024;
/// How deep scripts that run each other are read.
const SCRIPTS_FOLLOWED: usize = 2;
/// What the runner writes in a goal's folder, besides Markdown.
const VIEWS: [&str; 6] =
    ["branch.json", "journal.jsonl", "receipt.json", "status.json", "time-log.json", "time-log.earlier.json"];

/// A copy of the tree without those files, kept from one iteration to the next.
#[derive(Default)]
pub struct BareCopy(Mutex<Option<(Checkout, Loan, String)>>);

impl BareCopy {
    /// Must precede pruning.
    pub fn forget(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(|(checkout, ..)| checkout.tree.forget());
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
            proofs.iter().partition(|proof| searches_everything(&proof.script(), dir, SCRIPTS_FOLLOWED));
        let mut results = Vec::new();
        for (proof, result) in here.iter().zip(prover.prove(&here, Site::in_work_tree(dir, &[]))?) {
            if result.output.as_deref().is_some_and(|output| names_own_file(output, workspace)) {
                elsewhere.push(proof);
            } else {
                results.push(result);
            }
        }
        if elsewhere.is_empty() {
            return Ok(results);
        }

        let mut copy = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let tree = tree()?;
        let is_plain = elsewhere.iter().all(|proof| is_plain_search(proof, dir));
        let loan = if is_plain { Loan::default() } else { Loan::of_everything(workspace, false) };
        let lent = loan.dependencies.iter().map(|(folder, _)| folder).chain(&loan.ignored_files);
        let stamps = Dependency::stamps(&workspace.project.root, &lent.cloned().collect::<Vec<_>>());
        let checkout = match copy.take().filter(|(_, had, then)| (had, then) == (&loan, &stamps)) {
            Some((checkout, ..)) => checkout.switch(workspace, Id::EMPTY, tree).map(|()| checkout)?,
            None => Checkout::new(workspace, tree, &loan)?,
        };
        let (checkout, ..) = copy.insert((checkout, loan, stamps));
        results.extend(prover.prove(&elsewhere, Site::from(&*checkout))?);
        Ok(results)
    }
}

/// The scripts and data that a command names under `goals/`, with what a person keeps beside them.
pub fn files_in_goals(command: &str, dir: &Path) -> Vec<PathBuf> {
    let is_persons = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.ends_with(".md") && !VIEWS.contains(&name.as_str())
    };
    if !command.contains("goals/") {
        return Vec::new();
    }
    let statements = shell::parse(command).unwrap_or_default();
    let words = shell::stages(&statements).into_iter().flat_map(|stage| stage.words.iter().chain(&stage.inputs));
    let words: Vec<String> = words.map(shell::Word::text).collect();
    let named = words.iter().flat_map(|word| word.split_whitespace()).map(|word| word.trim_start_matches("./"));
    let named = named.filter(|word| word.starts_with("goals/") && !word.contains(".."));
    let named = named.map(|word| dir.join(word)).filter(|path| path.exists() && is_persons(path));
    let folders = named.filter_map(|path| if path.is_dir() { Some(path) } else { path.parent().map(Path::to_owned) });
    let files = folders.flat_map(|folder| ignore::WalkBuilder::new(folder).standard_filters(false).build()).flatten();
    files.map(ignore::DirEntry::into_path).filter(|path| path.is_file() && is_persons(path)).collect()
}

/// Whether a failure is about a file of visidog's own, as when a formatter objects to GOAL.md.
fn names_own_file(output: &str, workspace: &Workspace) -> bool {
    let project = &workspace.project;
    let is_own = |word: &str| {
        let path = project.dir.join(word.trim_end_matches('.'));
        let is_sealed = project
            .inside(&path)
            .is_some_and(|path| workspace.is_sealed(&path) && !workspace.proof_files.contains(&path));
        (is_sealed || path.starts_with(&project.state)) && path.is_file()
    };
    let words = output.split(|c: char| c.is_whitespace() || ":,;()[]<>'\"`".contains(c));
    words.filter(|word| word.contains('.')).take(100_000).any(is_own)
}

/// Whether a proof searches the whole tree, and runs none of the project's code.
pub(super) fn is_plain_search(proof: &Proof, dir: &Path) -> bool {
    let command = &proof.script();
    searches_everything(command, dir, 0) && !Watched::new(command, Verdict::ExitCode).runs_code
}

/// A search of the whole tree may print only a count, or nothing, so its output can't be asked.
fn searches_everything(command: &str, dir: &Path, depth: usize) -> bool {
    let statements = shell::parse(command).unwrap_or_default();
    shell::stages(&statements).into_iter().any(|stage| {
        let argv = stage.argv();
        let is_small =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SCRIPT);
        let scripts = argv
            .iter()
            .filter(|word| word.ends_with(".sh") || word.contains('/') && crate::ecosystem::of(word).is_none());
        let scripts = scripts.map(|word| dir.join(word)).filter(is_small).flat_map(std::fs::read_to_string);
        // `sh -c` runs the text that it is given.
        let inner = argv.iter().filter(|word| word.contains(' ')).cloned();
        is_whole_search(stage, dir)
            || depth > 0
                && !crate::ecosystem::only_reads(&argv)
                && scripts.chain(inner).any(|text| searches_everything(&text, dir, depth - 1))
    })
}

fn is_whole_search(stage: &Stage, dir: &Path) -> bool {
    let argv = stage.argv();
    let argv: Vec<&str> = argv.iter().map(String::as_str).collect();
    // The search may stand behind a program such as `env`.
    (0..argv.len()).any(|start| {
        let words = &argv[start..];
        let everywhere = words.iter().any(|word| [".", "./", "*", "./*"].contains(word));
        let names_a_place = || {
            let is_value = |option: &str| ["-e", "-g", "--exclude", "--exclude-dir"].contains(&option);
            let exists = |word: &str| Path::new(word).iter().next().is_some_and(|top| dir.join(top).exists());
            words.windows(2).any(|pair| !is_value(pair[0]) && exists(pair[1]))
        };
        let is_recursive = || stage.has_option('r', "--recursive") || stage.has_option('R', "--dereference-recursive");
        match words {
            ["grep" | "egrep" | "fgrep", ..] => is_recursive() && (everywhere || !names_a_place()),
            ["rg" | "ag", ..] => everywhere || !names_a_place(),
            ["git", "grep" | "ls-files", ..] => true,
            ["find", ..] => everywhere,
            _ => false,
        }
    })
}
