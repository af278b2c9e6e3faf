//! Keeps visidog's own files from deciding a proof: `grep -r WORD .` would find the word in GOAL.md.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::{Proof, ProofResult, Prover, Site};
use crate::workspace::{Checkout, Id, Workspace};

/// A copy of the tree without those files, kept from one iteration to the next.
#[derive(Default)]
pub struct Aside(Mutex<Option<(Checkout, Vec<PathBuf>)>>);

impl Aside {
    /// Proves the work tree. `tree` gives its snapshot, if one is needed.
    pub fn prove(
        &self,
        prover: Prover,
        workspace: &Workspace,
        tree: &dyn Fn() -> Result<Id>,
        proofs: &[&Proof],
    ) -> Result<Vec<Arc<ProofResult>>> {
        let (mut elsewhere, here): (Vec<&Proof>, Vec<&Proof>) =
            proofs.iter().partition(|proof| searches_everything(&proof.label.command));
        let mut results = prover.prove(&here, Site { dir: &workspace.project.dir, env: &[] })?;
        elsewhere.extend(here.iter().zip(&results).filter(|(_, result)| result.blames_runner).map(|(proof, _)| *proof));
        results.retain(|result| !result.blames_runner);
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

/// A search of the whole tree may print only a count, or nothing, so its output can't be asked.
fn searches_everything(command: &str) -> bool {
    command.split(['|', ';', '&', '\n', '(', ')', '`']).any(|part| {
        let words: Vec<&str> = part.split_whitespace().skip_while(|word| *word == "!").collect();
        let everywhere = words.iter().any(|word| [".", "./", "*", "./*"].contains(word));
        let recursive = |word: &&str| {
            *word == "--recursive" || (word.starts_with('-') && !word.starts_with("--") && word.contains(['r', 'R']))
        };
        let no_path = || words.iter().filter(|word| !word.starts_with('-')).count() <= 2;
        match words.as_slice() {
            ["grep" | "egrep" | "fgrep", ..] => words.iter().any(recursive) && (everywhere || no_path()),
            ["rg" | "ag", ..] => everywhere || no_path(),
            ["git", "grep", ..] => true,
            ["find", ..] => everywhere,
            _ => false,
        }
    })
}
