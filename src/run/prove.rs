//! The runner's half of a verifier turn: running proofs on the tree as it stands.

use std::time::Instant;

use anyhow::{Context, Result};

use super::allowance::{Allowance, Halt};
use super::driver::Spot;
use super::{GoalStore, adopt, guard};
use crate::ids::ProofId;
use crate::journal::{Cause, Ending, Event, Proved};
use crate::logs::Logs;
use crate::process::Host;
use crate::proof::{BareCopy, DEFAULT_LIMIT, Proof, Prover, Selection, Site, excerpt};
use crate::text;

/// How many of the files that a run of proofs rewrote are remembered.
const REWRITTEN_KEPT: usize = 200;

/// Runs proofs, fixers and `setup`.
pub struct Proofs<'a> {
    pub goal_store: &'a GoalStore,
    pub host: &'a Host,
    pub logs: &'a Logs,
    pub allowance: &'a Allowance,
    pub bare_copy: &'a BareCopy,
    pub holdout: &'a [Proof],
}

impl Proofs<'_> {
    pub fn with_prover<T>(&self, work: impl FnOnce(Prover) -> T) -> T {
        let announce = |name: &str| self.goal_store.progress.doing(&format!("running {name}"));
        work(Prover { host: self.host, logs: Some(self.logs), deadline: self.allowance.cutoff(), announce: &announce })
    }

    pub fn survey(&self) -> Result<()> {
        let spot = Spot::work_tree(self.goal_store);
        let is_fresh = self.goal_store.state(|state| state.lendable.dependencies.is_none());
        self.find_setup_program(spot.site)?;
        if (crate::process::is_ci() || crate::process::is_in_batch())
            && (is_fresh || self.goal_store.workspace.tree.dependency_folders().is_empty())
        {
            self.set_up(spot.site)?;
        }
        super::work_list::drop_deleted_items(self.goal_store)?;
        let unproved = self.goal_store.state(|state| {
            let ids = state.outline.proofs.iter().map(|proof| &proof.id);
            ids.filter(|id| state.result(state.tree, id).is_none()).cloned().collect::<Vec<_>>()
        });
        let proved = self.run_proofs(spot, None, &self.until_first_failure(self.with_ids(&unproved)))?;
        // After the proofs, since a first run may install things.
        if is_fresh {
            adopt::note_dependencies(self.goal_store)?;
            adopt::note_ignored(self.goal_store, None)?;
        }
        self.goal_store.record(Event::Proved(Proved { survey: true, ..proved }))
    }

    pub fn prove(&self, spot: Spot, phase: Option<u32>, ids: &[ProofId]) -> Result<()> {
        let mut proved = self.run_proofs(spot, phase, &self.with_ids(ids))?;
        proved.results = proved.results.iter().map(|result| std::sync::Arc::new(result.without_details())).collect();
        self.goal_store.record(Event::Proved(proved))
    }

    /// Proves some items of the work list, which says nothing about the list as a whole.
    pub fn prove_items(&self, items: Vec<String>, enough_failures: usize) -> Result<()> {
        let list =
            self.goal_store.goal.proofs.iter().find(|proof| proof.label.items.is_some()).context("there is no list")?;
        let proof = Proof { selection: Selection { enough_failures, ..Selection::only(items) }, ..list.clone() };
        let proved = self.run_proofs(Spot::work_tree(self.goal_store), None, &[proof])?;
        self.goal_store.record(Event::Proved(Proved { results: Vec::new(), ..proved }))
    }

    /// Each with what the run has learned of its baseline.
    pub(super) fn with_ids(&self, ids: &[ProofId]) -> Vec<Proof> {
        let proofs = self.goal_store.goal.proofs_with(ids);
        self.goal_store.state(|state| proofs.into_iter().map(|proof| state.completed_proof(proof)).collect())
    }

    /// One failing item shows that a list is red. The others are proved when their turn comes.
    pub(super) fn until_first_failure(&self, mut proofs: Vec<Proof>) -> Vec<Proof> {
        proofs.iter_mut().for_each(|proof| proof.selection.enough_failures = 1);
        proofs
    }

    fn run_proofs(&self, spot: Spot, phase: Option<u32>, proofs: &[Proof]) -> Result<Proved> {
        let goal_store = &self.goal_store;
        let started = Instant::now();
        let (tree, lane) = goal_store.state(|state| {
            (
                state.tree_of(phase),
                phase.filter(|phase| state.phase_state(*phase).is_some_and(|phase_state| phase_state.lane.is_some())),
            )
        });
        let proofs: Vec<&Proof> = proofs.iter().collect();
        let results = self.with_prover(|prover| match lane {
            Some(_) => prover.prove(&proofs, spot.site),
            None => self.bare_copy.prove(prover, &goal_store.workspace, &|| Ok(tree), &proofs),
        })?;
        let ms = started.elapsed().as_millis() as u64;
        let settled =
            Some(guard::guard(goal_store, spot.folder, tree, false)?.after).filter(|settled| *settled != tree);
        let rewritten = goal_store.workspace.store.changed_files(tree, settled.unwrap_or(tree))?;
        let rewritten =
            rewritten.iter().take(REWRITTEN_KEPT).map(|change| change.path.to_string_lossy().into_owned()).collect();
        let items = results.iter().find_map(|result| result.items.clone());
        Ok(Proved { tree, settled, lane, survey: false, rewritten, ms, results, items })
    }

    /// Whether it worked is for the proof to say: linters exit non-zero when they could fix only a part.
    pub fn fix(&self, id: &ProofId) -> Result<()> {
        let proof = self.goal_store.goal.proofs.iter().find(|proof| proof.label.id == *id).context("no such proof")?;
        let command = proof.label.fix.as_deref().unwrap_or_default();
        let spot = Spot::work_tree(self.goal_store);
        let started = Instant::now();
        self.goal_store.progress.doing(&format!("fixing {}", proof.label.name));
        let output = self.with_prover(|prover| prover.run(command, proof.limit, spot.site))?;
        self.logs.save(&format!("fix {}", proof.label.name), &self.host.secrets.redact(&output.text()));
        let edit = guard::guard(self.goal_store, spot.folder, self.goal_store.state(|state| state.tree), true)?;
        self.goal_store.record(Event::Fixed { proof: id.clone(), ms: started.elapsed().as_millis() as u64, edit })
    }

    /// Without it the finish line could never be passed, and no worker could fix that.
    fn find_setup_program(&self, site: Site) -> Result<()> {
        let first_word = self.goal_store.goal.config.setup.as_ref().and_then(|setup| setup.split_whitespace().next());
        let is_name = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let Some(program) = first_word.filter(is_name).filter(|word| crate::process::find_program(word).is_none())
        else {
            return Ok(());
        };
        // It may be a word of the shell's own.
        if self.with_prover(|prover| prover.run(&format!("command -v {program}"), DEFAULT_LIMIT, site))?.succeeded() {
            return Ok(());
        }
        let options = vec![
            format!("Install {program}, or add its folder to PATH (cron's is short), then run again"),
            "Change or remove `setup` in goal.config.yml, then run again".into(),
        ];
        let reason = format!("The setup command cannot run because {program} is not installed.");
        Err(Halt(Ending::blocked(Cause::Environment, reason, options)).into())
    }

    /// Prepares a fresh checkout.
    pub fn set_up(&self, site: Site) -> Result<()> {
        let Some(setup) = &self.goal_store.goal.config.setup else { return Ok(()) };
        self.goal_store.progress.say(&format!("Running setup: {setup}"));
        let output = self.with_prover(|prover| prover.run(setup, DEFAULT_LIMIT, site))?;
        let printed = self.host.secrets.redact(&output.text());
        self.logs.save("setup", &printed);
        if output.succeeded() {
            return Ok(());
        }
        let reason =
            format!("The setup command `{setup}` failed: {}", text::one_line(&excerpt::telling(&printed, 600), 600));
        Err(Halt(Ending::blocked(
            Cause::Environment,
            reason,
            vec!["Fix `setup` in goal.config.yml, or what it needs, then run again".into()],
        ))
        .into())
    }
}
