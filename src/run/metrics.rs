//! Measures the baseline of each number, and moves the work tree to the best one and back.

use std::time::Instant;

use anyhow::{Context, Result};

use super::prove::Proofs;
use super::{GoalStore, guard};
use crate::journal::{Baseline, Cause, Ending, Event, Mode, RollbackReason};
use crate::proof::{CleanCheckout, Proof, noise};
use crate::workspace::{Favour, Id};

/// The runs that must agree for a number to count as steady. One in the work tree is among them, if there is one.
const BASELINE_RUNS: usize = 3;
/// A noisy baseline is the mean of so many.
const NOISY_BASELINE_RUNS: usize = 5;

impl Proofs<'_> {
    pub fn measure_baselines(&self) -> Result<()> {
        let goal_store = self.goal_store;
        let started = Instant::now();
        let tree = goal_store.state(|state| state.baseline.tree);
        let mut baselines = Vec::new();
        self.with_prover(|prover| {
            let mut checkout = CleanCheckout::new(&goal_store.workspace, prover, goal_store.supplies())?;
            for proof in goal_store.goal.proofs.iter().filter(|proof| proof.label.metric.is_some()) {
                if self.needs_baseline(proof, tree)? {
                    baselines.push(self.measure_baseline(&mut checkout, proof, tree)?);
                }
            }
            anyhow::Ok(())
        })?;
        goal_store.record(Event::BaselinesMeasured { baselines, ms: started.elapsed().as_millis() as u64 })
    }

    /// A baseline stands for the whole run, unless a person has changed the scorer, or the base may have moved.
    fn needs_baseline(&self, proof: &Proof, tree: Id) -> Result<bool> {
        let workspace = &self.goal_store.workspace;
        let Some(score) = self.goal_store.state(|state| state.metrics.scores.get(&proof.label.id).cloned()) else {
            return Ok(true);
        };
        Ok(match score.baseline.tree.filter(|tree| workspace.store.has(*tree)) {
            _ if score.baseline.value.is_none() || score.is_stale => true,
            Some(measured) => {
                !crate::finish::changed_held_files(workspace, measured, tree, std::slice::from_ref(proof))?.is_empty()
            }
            None => false,
        })
    }

    fn measure_baseline(&self, checkout: &mut CleanCheckout, proof: &Proof, tree: Id) -> Result<Baseline> {
        let mut baseline = Baseline { proof: proof.label.id.clone(), tree: Some(tree), ..Baseline::default() };
        let in_work_tree = self.goal_store.state(|state| state.result(tree, &proof.label.id)?.number);
        let mut seen = Vec::from_iter(in_work_tree.map(|number| number.value));
        let mut values = Vec::new();
        while seen.len() < BASELINE_RUNS || noise::varies(&seen) && values.len() < NOISY_BASELINE_RUNS {
            let result = checkout.prove(tree, &[proof])?.pop().context("no result")?;
            if values.is_empty() {
                baseline.tolerated_exit = result.exit_to_tolerate();
            }
            let Some(value) = result.value(baseline.tolerated_exit) else { return Ok(baseline) };
            values.push(value);
            seen.push(value);
        }
        let mean = noise::mean(&values);
        let condition = proof.expect.against(mean);
        let is_met = baseline.tolerated_exit.is_none() && values.iter().all(|value| condition.accepts(*value));
        Ok(Baseline { value: Some(mean), is_noisy: noise::varies(&values), is_met, ..baseline })
    }
}

pub fn roll_back(goal_store: &GoalStore, best: Id, reason: RollbackReason) -> Result<()> {
    let edit = guard::move_to(goal_store, best)?;
    goal_store.record(Event::RolledBack { edit, reason })
}

/// Nothing is taken up if a person has since changed the same lines, or on another machine.
pub fn take_up(goal_store: &GoalStore, [without, with]: [Id; 2]) -> Result<()> {
    guard::settle(goal_store)?;
    let store = &goal_store.workspace.store;
    let mut tree = goal_store.state(|state| state.tree);
    if store.has(without) && store.has(with) {
        let merged = store.merge(without, tree, with, Favour::Neither)?;
        if merged.conflicts.is_empty() {
            tree = merged.tree;
        }
    }
    let edit = guard::move_to(goal_store, tree)?;
    goal_store.record(Event::TakenUp { edit })
}

/// Whatever ends a session, a person finds the best tree, and that is what is delivered.
pub fn leave_best(goal_store: &GoalStore, ending: &Ending) -> Result<()> {
    let best = goal_store.state(|state| {
        let is_work = matches!(state.session, Some(Mode::Run | Mode::Infinite));
        let has_attempt = !state.metrics.open_attempts().is_empty();
        state.metrics.best.map(|best| best.tree).filter(|best| is_work && has_attempt && *best != state.tree)
    });
    match (best.filter(|best| goal_store.workspace.store.has(*best)), ending.cause) {
        (None, _) | (_, Cause::Verified | Cause::Review) => Ok(()),
        (Some(best), Cause::Budget) => roll_back(goal_store, best, RollbackReason::OutOfBudget),
        (Some(best), _) => roll_back(goal_store, best, RollbackReason::SetAside),
    }
}
