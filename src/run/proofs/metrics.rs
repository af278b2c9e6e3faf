//! Measures the baseline of each metric in the clean checkout.

use std::time::Instant;

use anyhow::{Context, Result};

use super::actions::ProofActions;
use crate::finish::changed_held_files;
use crate::journal::{Event, MetricBaseline};
use crate::proof::{CleanCheckout, Proof, noise};
use crate::run::store::GoalStore;
use crate::workspace::ObjectId;

/// This many runs must agree for a number to count as steady. An earlier run in the work tree counts as one.
const BASELINE_RUNS: usize = 3;
/// A noisy baseline is the mean of this many runs.
const NOISY_BASELINE_RUNS: usize = 5;

pub fn measure_baselines(proof_actions: &ProofActions) -> Result<()> {
    let goal_store = proof_actions.goal_store;
    let started = Instant::now();
    let tree = goal_store.baseline_tree();
    let baselines = proof_actions.with_clean_checkout(|checkout| {
        let mut baselines = Vec::new();
        for proof in &goal_store.goal.proofs {
            if proof.info.metric.is_some() && needs_measuring(goal_store, proof, tree)? {
                baselines.push(measure(goal_store, checkout, proof, tree)?);
            }
        }
        Ok(baselines)
    })?;
    goal_store.record(Event::BaselinesMeasured { baselines, ms: started.elapsed().as_millis() as u64 })
}

/// A baseline stands for the whole run, unless the user has changed the scorer, or the base branch may have moved.
fn needs_measuring(goal_store: &GoalStore, proof: &Proof, tree: ObjectId) -> Result<bool> {
    let workspace = &goal_store.workspace;
    let Some(score) = goal_store.state(|state| state.metrics.scores.get(&proof.info.id).cloned()) else {
        return Ok(true);
    };
    if score.baseline.value.is_none() || score.is_stale {
        return Ok(true);
    }
    let Some(measured_tree) = score.baseline.tree.filter(|tree| workspace.store.has(*tree)) else { return Ok(false) };
    Ok(!changed_held_files(workspace, measured_tree, tree, std::slice::from_ref(proof))?.is_empty())
}

fn measure(
    goal_store: &GoalStore,
    checkout: &mut CleanCheckout,
    proof: &Proof,
    tree: ObjectId,
) -> Result<MetricBaseline> {
    let mut baseline = MetricBaseline { proof: proof.info.id.clone(), tree: Some(tree), ..MetricBaseline::default() };
    let in_work_tree = goal_store.state(|state| state.result(tree, &proof.info.id)?.number);
    // The work tree's value helps to tell whether the number is noisy, but only the checkout's make the baseline.
    let mut all_values = Vec::from_iter(in_work_tree.map(|number| number.value));
    let mut values = Vec::new();
    while all_values.len() < BASELINE_RUNS || (noise::varies(&all_values) && values.len() < NOISY_BASELINE_RUNS) {
        let result = checkout.prove(tree, &[proof])?.pop().context("no result")?;
        if values.is_empty() {
            baseline.tolerated_exit = result.exit_to_tolerate();
        }
        let Some(value) = result.value(baseline.tolerated_exit) else { return Ok(baseline) };
        values.push(value);
        all_values.push(value);
    }
    let mean = noise::mean(&values);
    let condition = proof.expect.with_baseline(mean);
    let is_met = baseline.tolerated_exit.is_none() && values.iter().all(|value| condition.accepts(*value));
    Ok(MetricBaseline { value: Some(mean), is_noisy: noise::varies(&values), is_met, ..baseline })
}
