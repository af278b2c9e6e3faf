//! Runs proofs in clean checkouts. Trees are swapped within a checkout, so that a build is paid for once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::Input;
use super::judge::{Lab, Runs, Scripts};
use crate::proof::{DEFAULT_LIMIT, Proof, ProofResult, Prover, Site, excerpt};
use crate::text;
use crate::workspace::{Checkout, Dependency, Id};

pub struct Checkouts<'a> {
    input: &'a Input<'a>,
    dependencies: Dependencies,
    checkouts: HashMap<Scripts, Prepared>,
}

struct Prepared {
    checkout: Checkout,
    tree: Id,
    /// Why `setup` failed on that tree, and what it printed.
    trouble: Option<(String, String)>,
}

/// How a checkout gets its dependencies.
#[derive(Default)]
struct Dependencies {
    lent: Vec<PathBuf>,
    /// Changed during the run, and so not lent.
    changed: Vec<String>,
    setup: Option<String>,
}

impl<'a> Checkouts<'a> {
    pub fn new(input: &'a Input<'a>) -> Self {
        Checkouts { input, dependencies: Dependencies::of(input), checkouts: HashMap::new() }
    }

    fn prepare(&mut self, tree: Id, scripts: Scripts) -> Result<&Prepared> {
        let Input { workspace, prover, .. } = self.input;
        let prepared = match self.checkouts.entry(scripts) {
            Entry::Occupied(known) if known.get().tree == tree => return Ok(known.into_mut()),
            Entry::Occupied(known) => {
                let prepared = known.into_mut();
                let folder = &prepared.checkout.tree;
                // A snapshot misses files of the last tree that are ignored, and those must be swapped too.
                let swapped = workspace
                    .store
                    .changed_files(prepared.tree, tree)?
                    .into_iter()
                    .filter(|change| change.before.is_some());
                let now = workspace
                    .store
                    .edit(folder.snapshot()?, &swapped.map(|change| change.reverted()).collect::<Vec<_>>())?;
                folder.restore(now, tree)?;
                prepared
            }
            Entry::Vacant(place) => {
                let mut checkout = Checkout::new(workspace, tree, &self.dependencies.lent)?;
                checkout.keep_off_path(&workspace.project, &self.dependencies.changed);
                place.insert(Prepared { checkout, tree, trouble: None })
            }
        };
        prepared.tree = tree;
        prepared.trouble = None;
        // It runs for each tree, as it may compile the tests.
        if let Some(setup) = &self.dependencies.setup {
            (prover.announce)("setup");
            let output = prover.run(setup, DEFAULT_LIMIT, site(&prepared.checkout))?;
            if !output.succeeded() {
                let printed = excerpt::telling(&prover.host.secrets.redact(&output.text()), 2000);
                prepared.trouble = Some((format!("the setup command `{setup}` fails"), printed));
            }
        }
        Ok(prepared)
    }
}

fn site(checkout: &Checkout) -> Site<'_> {
    Site { dir: &checkout.dir, env: &checkout.env }
}

impl Lab for Checkouts<'_> {
    fn run(&mut self, tree: Id, scripts: Scripts, proofs: &[&Proof]) -> Result<Runs> {
        let prover = self.input.prover;
        let remark = self.dependencies.remark();
        let prepared = self.prepare(tree, scripts)?;
        if let Some((why, printed)) = &prepared.trouble {
            let signature = excerpt::signature(printed);
            let result =
                ProofResult { why: why.clone(), excerpt: printed.clone(), signature, ..ProofResult::default() };
            let results =
                proofs.iter().map(|proof| Arc::new(ProofResult { id: proof.label.id.clone(), ..result.clone() }));
            return Ok(Runs { results: results.collect(), left: tree, remark });
        }
        let results = prover.prove(proofs, site(&prepared.checkout))?;
        Ok(Runs { results, left: prepared.checkout.tree.snapshot()?, remark })
    }

    fn holdout(&mut self) -> Result<bool> {
        let input = self.input;
        if input.holdout.is_empty() {
            return Ok(true);
        }
        // Logs and progress lines are within an agent's reach.
        let discreet = Prover { logs: None, announce: &|_| {}, ..input.prover };
        let checkout = &self.prepare(input.tree, Scripts::Shipped)?.checkout;
        let results = discreet.prove(&input.holdout.iter().collect::<Vec<_>>(), site(checkout))?;
        Ok(results.iter().all(|result| result.passed))
    }
}

impl Dependencies {
    fn of(input: &Input) -> Dependencies {
        let project = &input.workspace.project;
        if let Some(setup) = input.setup {
            return Dependencies { setup: Some(setup.into()), ..Dependencies::default() };
        }
        let mut found = Dependencies::default();
        for folder in input.workspace.tree.dependency_folders() {
            match input.dependencies.iter().find(|known| Path::new(&known.path) == folder) {
                Some(known) if known.is_unchanged(&project.root) => found.lent.push(folder),
                None if Dependency::is_empty(&project.root.join(&folder)) => {}
                _ => found.changed.push(project.relative(&folder)),
            }
        }
        if !found.changed.is_empty() {
            found.setup = crate::bootstrap::fallback_setup(&project.dir);
        }
        if found.setup.is_some() {
            // The install must not reach into the work tree through a link.
            let is_reinstalled =
                |name| found.changed.iter().any(|changed| Path::new(changed).file_name() == Some(name));
            found.lent =
                found.lent.iter().filter(|folder| !folder.file_name().is_some_and(is_reinstalled)).cloned().collect();
        }
        found
    }

    fn remark(&self) -> String {
        if self.changed.is_empty() {
            return String::new();
        }
        format!(
            " What is installed in {} was changed during the run, so the clean checkout does not get it: put it back as it was, and declare any new dependency in the manifest.",
            text::list(&self.changed, 5)
        )
    }
}
