//! Runs proofs, fixers and `setup` on the tree as it stands.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use crate::ids::ProofId;
use crate::journal::{EndCause, Ending, Event, Proved};
use crate::logs::Logs;
use crate::process::Host;
use crate::proof::{
    CheckoutInputs, CleanCheckout, DEFAULT_TIME_LIMIT, FilteredCopy, ItemSelection, Proof, Prover, excerpt,
};
use crate::run::budget::BudgetTracker;
use crate::run::end_session::EndSession;
use crate::run::store::GoalStore;
use crate::run::tree::WorkDir;
use crate::run::tree::guard::{self, ChangedBy};
use crate::text;
use crate::workspace::ObjectId;

/// How many of the files that a run of proofs rewrote are journalled.
const MAX_REWRITTEN_PATHS: usize = 200;

pub struct ProofActions<'a> {
    pub goal_store: &'a GoalStore,
    pub host: &'a Host,
    pub logs: &'a Logs,
    pub budget: &'a BudgetTracker,
    pub filtered_copy: &'a FilteredCopy,
    pub holdout: &'a [Proof],
}

impl ProofActions<'_> {
    /// Runs proofs on the tree that `phase` works on, and journals the results.
    pub fn prove(&self, work_dir: WorkDir, phase: Option<u32>, ids: &[ProofId]) -> Result<()> {
        let mut proved = self.run(work_dir, phase, &self.proofs_with(ids))?;
        proved.results = proved.results.iter().map(|result| Arc::new(result.without_details())).collect();
        self.goal_store.record(Event::Proved(proved))
    }

    /// Proves some items of the work list. That says nothing about the list as a whole, so its proof gets no result.
    pub fn prove_items(&self, items: Vec<String>, enough_failures: usize) -> Result<()> {
        let proofs = &self.goal_store.goal.proofs;
        let list = proofs.iter().find(|proof| proof.info.list_command.is_some()).context("there is no list")?;
        let proof = Proof {
            selection: ItemSelection { max_failures: enough_failures, ..ItemSelection::only(items) },
            ..list.clone()
        };
        let proved = self.run(WorkDir::work_tree(self.goal_store), None, &[proof])?;
        self.goal_store.record(Event::Proved(Proved { results: Vec::new(), ..proved }))
    }

    /// Whether the green proofs also pass on `tree`, which is the work tree without the changes of failing items.
    pub fn stays_green(&self, tree: ObjectId) -> Result<bool> {
        let ids: Vec<ProofId> = self.goal_store.state(|state| state.proofs.must_stay_green.iter().cloned().collect());
        let green = self.proofs_with(&ids);
        let green: Vec<&Proof> = green.iter().filter(|proof| proof.info.list_command.is_none()).collect();
        if green.is_empty() || tree == self.goal_store.current_tree() {
            return Ok(true);
        }
        let results = self.with_clean_checkout(|checkout| checkout.prove(tree, &green))?;
        Ok(results.iter().all(|result| result.passed))
    }

    /// Runs a proof's fixer. Its exit code is ignored, since linters exit non-zero when they could fix only a part.
    pub fn fix(&self, id: &ProofId) -> Result<()> {
        let goal_store = self.goal_store;
        let proof = goal_store.goal.proofs.iter().find(|proof| proof.info.id == *id).context("no such proof")?;
        let command = proof.info.fix.as_deref().unwrap_or_default();
        let work_dir = WorkDir::work_tree(goal_store);
        let started = Instant::now();
        goal_store.progress.set_activity(&format!("fixing {}", proof.info.name));
        let output = self.with_prover(|prover| prover.run(command, proof.time_limit, work_dir.location))?;
        self.logs.save(&format!("fix {}", proof.info.name), &self.host.secrets.redact(&output.text()));
        let edit = guard::enforce(goal_store, work_dir.folder, goal_store.current_tree(), ChangedBy::Work)?;
        goal_store.record(Event::FixerRan { proof: id.clone(), ms: started.elapsed().as_millis() as u64, edit })
    }

    /// Runs the config's `setup`, if it has one. A failure ends the session.
    pub fn run_setup(&self, work_dir: WorkDir) -> Result<()> {
        let Some(setup) = &self.goal_store.goal.config.setup else { return Ok(()) };
        self.goal_store.progress.say(&format!("Running setup: {setup}"));
        let output = self.with_prover(|prover| prover.run(setup, DEFAULT_TIME_LIMIT, work_dir.location))?;
        let printed = self.host.secrets.redact(&output.text());
        self.logs.save("setup", &printed);
        if output.succeeded() {
            return Ok(());
        }
        let reason =
            format!("The setup command `{setup}` failed: {}", text::one_line(&excerpt::shorten(&printed, 600), 600));
        let options = vec!["Fix `setup` in goal.config.yml, or what it needs, then run again".into()];
        bail!(EndSession(Ending::blocked(EndCause::Environment, reason, options)))
    }

    pub fn with_prover<T>(&self, work: impl FnOnce(Prover) -> T) -> T {
        let announce = |name: &str| self.goal_store.progress.set_activity(&format!("running {name}"));
        work(Prover { host: self.host, logs: Some(self.logs), deadline: self.budget.cutoff(), announce: &announce })
    }

    pub(super) fn with_clean_checkout<T>(&self, work: impl FnOnce(&mut CleanCheckout) -> Result<T>) -> Result<T> {
        self.with_prover(|prover| {
            let mut checkout = CleanCheckout::new(&self.goal_store.workspace, prover, self.checkout_inputs())?;
            work(&mut checkout)
        })
    }

    /// What the clean checkout may use besides the tree.
    pub(super) fn checkout_inputs(&self) -> CheckoutInputs<'_> {
        let goal_store = self.goal_store;
        goal_store.state(|state| CheckoutInputs {
            setup: goal_store.goal.config.setup.as_deref(),
            dependencies: state.copyable.dependencies.clone().unwrap_or_default(),
            ignored: state
                .copyable
                .ignored
                .filter(|tree| goal_store.workspace.store.has(*tree))
                .unwrap_or(ObjectId::EMPTY),
            copied: state.copyable.copied.clone(),
        })
    }

    /// The proofs with these ids, for a run before any work. A work list stops at its first failing item, which shows
    /// that it is red. The other items are proved when their turn comes.
    pub(super) fn proofs_before_work(&self, ids: &[ProofId]) -> Vec<Proof> {
        let mut proofs = self.proofs_with(ids);
        for proof in &mut proofs {
            proof.selection.max_failures = 1;
        }
        proofs
    }

    /// The proofs with these ids, each with what the run has learned of its baseline.
    fn proofs_with(&self, ids: &[ProofId]) -> Vec<Proof> {
        let proofs = self.goal_store.goal.proofs_sharing_commands(ids);
        self.goal_store.state(|state| proofs.into_iter().map(|proof| state.ready_to_run(proof)).collect())
    }

    /// Runs proofs, and returns the event for the caller to journal.
    pub(super) fn run(&self, work_dir: WorkDir, phase: Option<u32>, proofs: &[Proof]) -> Result<Proved> {
        let goal_store = self.goal_store;
        let started = Instant::now();
        let tree = goal_store.state(|state| state.tree_of(phase));
        let lane = phase.filter(|phase| goal_store.state(|state| state.phase_state(*phase)?.lane).is_some());
        let proofs: Vec<&Proof> = proofs.iter().collect();
        let results = self.with_prover(|prover| match lane {
            Some(_) => prover.prove(&proofs, work_dir.location),
            None => self.filtered_copy.prove(prover, &goal_store.workspace, &|| Ok(tree), &proofs),
        })?;
        let ms = started.elapsed().as_millis() as u64;

        let after = guard::enforce(goal_store, work_dir.folder, tree, ChangedBy::Proofs)?.after;
        let changes = goal_store.workspace.store.changed_files(tree, after)?;
        let rewritten =
            changes.iter().take(MAX_REWRITTEN_PATHS).map(|change| change.path.to_string_lossy().into_owned());
        Ok(Proved {
            tree,
            tree_after: (after != tree).then_some(after),
            lane,
            is_baseline_run: false,
            rewritten: rewritten.collect(),
            ms,
            items: results.iter().find_map(|result| result.items.clone()),
            results,
        })
    }
}
