//! Measures a proof's metric for the report, and compares it with the best tree so far.

use anyhow::Result;

use super::analysis::ProofPlan;
use super::bounds;
use super::draft::ReportDraft;
use super::input::JudgeInput;
use super::run_cache::RunCache;
use crate::finish::input::BestTree;
use crate::finish::input::Strictness;
use crate::finish::originals::{Revert, TreeEdit};
use crate::finish::report::Measurement;
use crate::proof::noise::{self, Change, Side};
use crate::text::rounded;

/// Returns `None` for a proof without a metric.
pub fn measure<'a>(
    input: &JudgeInput,
    plan: &ProofPlan<'a>,
    runs: &mut RunCache,
    draft: &mut ReportDraft<'a>,
) -> Result<Option<Measurement>> {
    let requirement = plan.requirement;
    let proof = requirement.proof;
    let history = requirement.metric_history;
    let Some(metric) = proof.info.metric else { return Ok(None) };
    let shipped = runs.result(input.tree, proof)?;
    let mut measurement = Measurement {
        proof: proof.info.id.clone(),
        value: shipped.value(history.tolerated_exit),
        is_met: shipped.passed,
        is_noisy: runs.sampler.is_noisy(requirement),
        change: None,
    };
    // The rest is for a metric that is still being improved. One that must meet its bound has been confirmed already.
    let Some(shipped_value) = measurement.value else { return Ok(Some(measurement)) };
    if !draft.failures.is_empty() || requirement.strictness != Strictness::NoWorse {
        return Ok(Some(measurement));
    }
    let may_be_noisy = measurement.is_noisy || history.in_work_tree != Some(shipped_value);

    // The value that counts is the one that the original scripts give, as long as they still give one.
    let mut scripts: Vec<&Revert> =
        plan.reverts.iter().filter(|revert| revert.is_setting() && !input.may_edit(revert.path())).collect();
    let original_value = runs.result(input.tree_with(scripts.iter().copied())?, proof)?.value(history.tolerated_exit);
    if original_value != Some(shipped_value) {
        let original = original_value.map_or("no number".into(), rounded);
        let reason =
            format!("With the original, {} gives {original}, and not {}.", proof.info.name, rounded(shipped_value));
        // Two noisy runs differ anyway. That is no evidence against a setting, but a changed script is still reviewed.
        let noise_explains_it = may_be_noisy && original_value.is_some();
        for revert in &scripts {
            if !noise_explains_it || revert.reason.may_be_product() {
                draft.amendments.add(revert, &reason, &[], None);
            }
        }
    }
    if original_value.is_none() {
        scripts.clear();
    }
    let value = original_value.unwrap_or(shipped_value);
    measurement.value = Some(value);

    let Some(BestTree { tree: best_tree, value: best_value }) = history.best else { return Ok(Some(measurement)) };
    let target = metric.target(proof.baseline.unwrap_or(value));
    if !may_be_noisy && let Some(best_value) = best_value {
        measurement.change = Some(Change::of_gain(target.gain(value, best_value)));
        return Ok(Some(measurement));
    }

    // The two trees are measured in turn, both with the same scripts.
    let script_edits: Vec<TreeEdit> = scripts.iter().map(|revert| revert.tree_edit()).collect();
    let candidate = input.store.edit(input.tree, &script_edits)?;
    let reference = input.store.edit(best_tree, &script_edits)?;
    let comparison = noise::compare(target, &mut |side| {
        let tree = match side {
            Side::Candidate => candidate,
            Side::Reference => reference,
        };
        Ok(runs.sampler.sample(tree, proof)?.value(history.tolerated_exit))
    })?;
    let Some(comparison) = comparison else {
        measurement.change = Some(Change::Worse);
        return Ok(Some(measurement));
    };
    let is_relative = proof.info.is_relative();
    let mean = match best_value {
        Some(best) if is_relative => bounds::correct_for_drift(comparison.candidate, comparison.reference, best),
        _ => comparison.candidate,
    };
    measurement.change = Some(comparison.change);
    measurement.value = Some(mean);
    measurement.is_noisy |= comparison.is_noisy;
    measurement.is_met = false;

    // A mean that is just past the bound may be luck, so it is confirmed. So is each new best under a relative bound,
    // because errors would add up if each best were only compared with the one before it.
    if proof.condition().accepts(mean) || (is_relative && comparison.change == Change::Better) {
        let confirmed = bounds::confirm(&mut runs.sampler, input.tree, requirement, &shipped)?;
        measurement.is_met = confirmed.passed;
        if is_relative && scripts.is_empty() {
            measurement.value = confirmed.value(None).or(measurement.value);
        }
    }
    Ok(Some(measurement))
}
