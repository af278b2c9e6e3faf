//! Confirms with further runs that a metric meets its bound by more than its noise.

use std::sync::Arc;

use anyhow::Result;

use super::sampler::Sampler;
use crate::finish::input::ProofRequirement;
use crate::proof::noise::{self, Change, Side};
use crate::proof::{Proof, ProofResult};
use crate::text::rounded;
use crate::workspace::ObjectId;

/// Returns `first`, a result on `tree`, with the value and the verdict that further runs give.
/// A result without a metric is returned as it is.
pub fn confirm(
    sampler: &mut Sampler,
    tree: ObjectId,
    requirement: &ProofRequirement,
    first: &Arc<ProofResult>,
) -> Result<Arc<ProofResult>> {
    let proof = requirement.proof;
    let history = requirement.metric_history;
    let Some(metric) = proof.info.metric else { return Ok(first.clone()) };
    let Some(value) = first.value(None) else { return Ok(first.clone()) };
    let without_value =
        || Arc::new(first.with_number(value, Err("a further run of it, or of the baseline, gave no number".into())));
    if proof.info.is_relative() && proof.baseline.is_none() {
        return Ok(without_value());
    }

    // Only a relative bound depends on the baseline's value.
    let baseline_tree = if proof.info.is_relative() { history.baseline_tree } else { None };
    let measure_baseline = |sampler: &mut Sampler| -> Result<Option<f64>> {
        let Some(baseline_tree) = baseline_tree else { return Ok(proof.baseline.or(Some(value))) };
        let result = sampler.sample(baseline_tree, proof)?;
        Ok(result.value(history.tolerated_exit.or(result.exit_to_tolerate())))
    };

    // If a second measurement gives exactly the same values, there is no noise to allow for.
    if !sampler.is_noisy(requirement) {
        let second_value = match history.in_work_tree {
            Some(in_work_tree) if tree == sampler.input.tree => Some(in_work_tree),
            _ => sampler.sample(tree, proof)?.value(None),
        };
        let Some(baseline) = measure_baseline(sampler)? else { return Ok(without_value()) };
        let is_baseline_steady = baseline_tree.is_none() || proof.baseline == Some(baseline);
        if second_value == Some(value) && is_baseline_steady {
            return Ok(Arc::new(first.with_number(value, check_bound(proof, value, baseline))));
        }
    }

    // The reference is the bound itself, worked out from each new measurement of the baseline.
    let mut baselines = Vec::new();
    let target = metric.target(proof.baseline.unwrap_or(value));
    let comparison = noise::compare(target, &mut |side| match side {
        Side::Candidate => Ok(sampler.sample(tree, proof)?.value(None)),
        Side::Reference => {
            let baseline = measure_baseline(sampler)?;
            baselines.extend(baseline);
            Ok(baseline.map(|baseline| metric.target(baseline).value))
        }
    })?;
    let Some(comparison) = comparison else { return Ok(without_value()) };
    if comparison.is_noisy {
        sampler.mark_noisy(&proof.info.id);
    }

    let baseline = noise::mean(&baselines);
    let verdict = if comparison.is_noisy && comparison.change != Change::Better {
        Err(format!(
            "{} on average over {} runs, which is not past the bound by more than their noise",
            describe_miss(proof, comparison.candidate, baseline),
            comparison.runs
        ))
    } else {
        check_bound(proof, comparison.candidate, baseline)
    };
    let mut mean = comparison.candidate;
    if baseline_tree.is_some()
        && let Some(recorded_baseline) = proof.baseline
    {
        mean = correct_for_drift(mean, baseline, recorded_baseline);
    }
    Ok(Arc::new(first.with_number(mean, verdict)))
}

fn check_bound(proof: &Proof, value: f64, baseline: f64) -> Result<(), String> {
    if proof.expect.with_baseline(baseline).accepts(value) {
        Ok(())
    } else {
        Err(describe_miss(proof, value, baseline))
    }
}

fn describe_miss(proof: &Proof, value: f64, baseline: f64) -> String {
    format!("expected: {}, but the number is {}", proof.expect.with_baseline(baseline), rounded(value))
}

/// Makes `value` comparable with earlier measurements, because a machine's speed drifts during a long run.
/// If a reference tree measured 10 then and measures 20 now, a value of 16 becomes 8.
pub fn correct_for_drift(value: f64, reference_now: f64, reference_then: f64) -> f64 {
    let have_same_sign = reference_then * reference_now > 0.0;
    if reference_then != reference_now && have_same_sign { value * reference_then / reference_now } else { value }
}
