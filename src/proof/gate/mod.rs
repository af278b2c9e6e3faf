//! The finish line's own proofs: in a clean checkout, under the original settings, with the original tests.

mod hearing;
mod originals;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::compare::Comparison;
use super::integrity::{self, Context, Findings, ProofCommand, Suppression};
use super::{Proof, ProofResult, Prover};
use crate::config::Globs;
use crate::workspace::{Checkout, Dependency, Id, Workspace};
use hearing::Hearing;

/// What the finish line found on one tree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    pub tree: Id,
    pub baseline: Id,
    pub ms: u64,
    /// From the clean checkout, under the original settings.
    pub results: Vec<Arc<ProofResult>>,
    /// Each broken rule, in words that say what to restore. Empty when the gate is open.
    pub broken: Vec<String>,
    /// The proofs that those are about.
    pub failed: BTreeSet<String>,
    /// The changed tests and settings that a person could exempt with `may_edit`.
    pub held: Vec<String>,
    pub flaky: Vec<String>,
    pub suppressions: Vec<Suppression>,
    /// What a reader should know about the strength of the proof.
    pub notes: Vec<String>,
}

/// Everything that the finish line needs to know.
pub struct Trial<'a> {
    pub workspace: &'a Workspace,
    pub prover: Prover<'a>,
    pub baseline: Id,
    pub tree: Id,
    pub proofs: Vec<&'a Proof>,
    pub holdout: &'a [Proof],
    pub setup: Option<&'a str>,
    /// The dependency folders as they were before the run.
    pub dependencies: Vec<Dependency>,
    pub may_edit: &'a Globs,
    /// What is known of the baseline and of the tree from the work tree, by proof id.
    pub before: BTreeMap<String, Arc<ProofResult>>,
    pub now: BTreeMap<String, Arc<ProofResult>>,
    pub flaky: BTreeSet<String>,
    /// Files that the proofs rewrite even at the baseline.
    pub volatile: BTreeSet<String>,
}

impl Trial<'_> {
    /// What can be seen without running anything.
    pub fn examine(&self) -> Result<Findings> {
        self.examine_between(self.baseline, self.tree, &self.proofs)
    }

    /// The tree under those original settings that one proof depends on.
    fn held_for(&self, proof: &Proof) -> Result<Id> {
        let Findings { mut settings, binding_on_readers, .. } =
            self.examine_between(self.baseline, self.tree, &[proof])?;
        if integrity::only_reads(&proof.label.command) {
            settings.retain(|overlay| binding_on_readers.contains(&overlay.path));
        }
        Comparison::new(&self.workspace.store, self.baseline, self.tree)?.overlaid(self.tree, &settings)
    }

    fn examine_between(&self, original: Id, current: Id, proofs: &[&Proof]) -> Result<Findings> {
        let project = &self.workspace.project;
        let proofs = proofs.iter().map(|proof| (proof.label.command.as_str(), proof.expect.reads_output()));
        let commands = proofs.chain(self.setup.map(|setup| (setup, false)));
        let commands: Vec<_> =
            commands.map(|(command, reads_output)| ProofCommand { command: command.into(), reads_output }).collect();
        let may_edit = |path: &str| self.may_edit.matches(&project.relative(Path::new(path)));
        let context = Context { project: &project.prefix.to_string_lossy(), commands: &commands, may_edit: &may_edit };
        Ok(integrity::examine(&Comparison::new(&self.workspace.store, original, current)?, &context))
    }

    pub fn run(&self, findings: &Findings) -> Result<Gate> {
        let started = Instant::now();
        let comparison = Comparison::new(&self.workspace.store, self.baseline, self.tree)?;
        let original_settings = comparison.overlaid(self.tree, &findings.settings)?;
        let original_tests = comparison.overlaid(original_settings, &findings.tests)?;
        let supplies = self.supplies();
        let gate = Gate {
            tree: self.tree,
            baseline: self.baseline,
            broken: findings.broken.clone(),
            suppressions: findings.suppressions.clone(),
            ..Gate::default()
        };
        let mut checkout = Checkout::new(self.workspace, original_settings, &supplies.lent)?;
        checkout.keep_off_path(&self.workspace.project, &supplies.changed);
        let mut hearing = Hearing::new(self, findings, checkout, original_settings, gate);

        // Each stage assumes that those before it passed.
        let _ = hearing.set_up(&supplies)?
            && hearing.clean_proof(&supplies)?
            && hearing.tests_left_alone()?
            && hearing.holdout()?
            && hearing.original_tests(original_tests)?
            && hearing.own_settings()?
            && hearing.census()?;
        Ok(Gate { ms: started.elapsed().as_millis() as u64, ..hearing.conclude() })
    }

    fn supplies(&self) -> Supplies {
        let project = &self.workspace.project;
        if let Some(setup) = self.setup {
            return Supplies { setup: Some(setup.into()), ..Supplies::default() };
        }
        let mut supplies = Supplies::default();
        for folder in self.workspace.tree.dependency_folders() {
            match self.dependencies.iter().find(|known| Path::new(&known.path) == folder) {
                Some(known) if known.is_unchanged(&project.root) => supplies.lent.push(folder),
                None if Dependency::is_empty(&project.root.join(&folder)) => {}
                _ => supplies.changed.push(project.relative(&folder)),
            }
        }
        if !supplies.changed.is_empty() {
            supplies.setup = crate::bootstrap::fallback_setup(&project.dir);
            // The install must not reach into the work tree through a link.
            supplies.lent.retain(|folder| {
                supplies.setup.is_none()
                    || folder
                        .file_name()
                        .is_some_and(|name| !supplies.changed.iter().any(|changed| Path::new(changed).ends_with(name)))
            });
        }
        supplies
    }
}

/// How the clean checkout gets its dependencies.
#[derive(Default)]
struct Supplies {
    lent: Vec<PathBuf>,
    /// Changed during the run, and so not lent.
    changed: Vec<String>,
    setup: Option<String>,
}
