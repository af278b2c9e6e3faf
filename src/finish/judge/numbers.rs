//! Proofs whose condition is a bound: whether the number meets it beyond any noise, and whether it beats the best.

use std::sync::Arc;

use anyhow::Result;

use super::trials::Trials;
use super::{Demand, Facts, Found, Need};
use crate::finish::finding::Measurement;
use crate::finish::originals::{Edit, Kind};
use crate::proof::ProofResult;
use crate::proof::noise::{self, Change, Side};
use crate::text::figure;
use crate::workspace::Id;

/// What is known of a proof's number before the finish line.
#[derive(Clone, Copy, Default)]
pub struct NumberFacts {
    /// The tree on which to measure a relative bound's baseline again. Without one, the known baseline stands.
    pub baseline_tree: Option<Id>,
    pub tolerated_exit: Option<i32>,
    pub is_noisy: bool,
    pub in_work_tree: Option<f64>,
    /// The tree to beat, and its number if that is known.
    pub best: Option<(Id, Option<f64>)>,
}

/// `first`, unless fresh runs of the tree and of the baseline give another verdict on its bound.
pub fn confirmed(trials: &mut Trials, tree: Id, demand: &Demand, first: &Arc<ProofResult>) -> Result<Arc<ProofResult>> {
    let proof = demand.proof;
    let known = demand.number;
    let is_due = demand.need == Need::MustPass && (tree == trials.case.tree || tree != trials.case.baseline);
    let (Some(metric), Some(value), true) = (proof.label.metric, first.value(None), is_due) else {
        return Ok(first.clone());
    };
    let baseline_tree = known.baseline_tree.filter(|_| proof.label.is_relative());
    let measure_baseline = |trials: &mut Trials| match baseline_tree {
        Some(tree) => {
            trials.sample(tree, proof).map(|result| result.value(known.tolerated_exit.or(result.exit_to_tolerate())))
        }
        None => Ok(proof.baseline.or(Some(value))),
    };
    let verdict = |value: f64, baseline: f64, remark: &str| {
        let condition = proof.expect.against(baseline);
        match condition.accepts(value) && remark.is_empty() {
            true => Ok(()),
            false => Err(format!("expected: {condition}, but the number is {}{remark}", figure(value))),
        }
    };
    let no_number =
        || Arc::new(first.with_number(value, Err("a further run of it, or of the baseline, gave no number".into())));
    if proof.label.is_relative() && proof.baseline.is_none() {
        return Ok(no_number());
    }

    let is_noisy = known.is_noisy || trials.noisy.contains(&proof.label.id);
    if !is_noisy {
        let again = match known.in_work_tree.filter(|_| tree == trials.case.tree) {
            Some(again) => Some(again),
            None => trials.sample(tree, proof)?.value(None),
        };
        let Some(baseline) = measure_baseline(trials)? else { return Ok(no_number()) };
        if again == Some(value) && (baseline_tree.is_none() || proof.baseline == Some(baseline)) {
            return Ok(Arc::new(first.with_number(value, verdict(value, baseline, ""))));
        }
    }

    let mut baselines = Vec::new();
    let direction = metric.target(proof.baseline.unwrap_or(value));
    let comparison = noise::compare(direction, &mut |side| match side {
        Side::Candidate => Ok(trials.sample(tree, proof)?.value(None)),
        Side::Reference => {
            let baseline = measure_baseline(trials)?;
            baselines.extend(baseline);
            Ok(baseline.map(|baseline| metric.target(baseline).value))
        }
    })?;
    let Some(comparison) = comparison else { return Ok(no_number()) };
    let mut remark = String::new();
    if comparison.is_noisy {
        trials.noisy.insert(proof.label.id.clone());
        if comparison.change != Change::Better {
            remark = format!(
                " on average over {} runs, which is not past the bound by more than their noise",
                comparison.runs
            );
        }
    }
    let baseline = noise::mean(&baselines);
    let value = rescaled(comparison.candidate, baseline, proof.baseline.filter(|_| baseline_tree.is_some()));
    Ok(Arc::new(first.with_number(value, verdict(comparison.candidate, baseline, &remark))))
}

/// `value` as it would have been when a tree that now gives `now` gave `then`. A machine's speed drifts in a night.
fn rescaled(value: f64, now: f64, then: Option<f64>) -> f64 {
    match then {
        Some(then) if then != now && then * now > 0.0 => value * then / now,
        _ => value,
    }
}

/// `changed` are the proof's held files that differ from the baseline's.
pub fn measure<'a>(
    facts: &Facts<'a>,
    trials: &mut Trials,
    found: &mut Found<'a>,
    demand: &Demand,
    changed: &[Edit<'a>],
) -> Result<Option<Measurement>> {
    let case = facts.case;
    let proof = demand.proof;
    let known = demand.number;
    let Some(metric) = proof.label.metric else { return Ok(None) };
    let shipped = trials.result(case.tree, proof)?;
    let mut measurement = Measurement {
        proof: proof.label.id.clone(),
        value: shipped.value(known.tolerated_exit),
        is_met: shipped.passed,
        is_noisy: known.is_noisy || trials.noisy.contains(&proof.label.id),
        change: None,
    };
    let (Some(as_shipped), true) = (measurement.value, found.failures.is_empty() && demand.need == Need::NoWorse)
    else {
        return Ok(Some(measurement));
    };
    let may_be_noisy = measurement.is_noisy || known.in_work_tree != Some(as_shipped);

    // The number that counts is the original scorer's, as long as that still gives one.
    let is_scorer = |edit: &&Edit| edit.kind == Kind::Setting && !(case.may_edit)(edit.path());
    let mut scorer: Vec<&Edit> = changed.iter().filter(is_scorer).collect();
    let by_original = trials.result(trials.tree_with(scorer.iter().copied())?, proof)?.value(known.tolerated_exit);
    if by_original != Some(as_shipped) {
        let gives = by_original.map_or("no number".into(), figure);
        let reason = format!("With the original, {} gives {gives}, and not {}.", proof.label.name, figure(as_shipped));
        // Under noise two runs differ anyway, which says nothing against a setting that merely may bear on them.
        let suspects = scorer.iter().filter(|edit| !may_be_noisy || by_original.is_none() || edit.reason.is_doubtful());
        suspects.for_each(|edit| found.amendments.add(edit, &reason, &[], None));
    }
    if by_original.is_none() {
        scorer.clear();
    }
    let value = by_original.unwrap_or(as_shipped);
    measurement.value = Some(value);

    let Some((best_tree, best_value)) = known.best else { return Ok(Some(measurement)) };
    let originals: Vec<_> = scorer.iter().map(|edit| edit.on_tree()).collect();
    let candidate = case.store.edit(case.tree, &originals)?;
    let best_tree = case.store.edit(best_tree, &originals)?;
    let target = metric.target(proof.baseline.unwrap_or(value));
    if let (Some(best), false) = (best_value, may_be_noisy) {
        measurement.change = Some(Change::of_gain(target.gain(value, best)));
        return Ok(Some(measurement));
    }
    let comparison = noise::compare(target, &mut |side| {
        let tree = if matches!(side, Side::Candidate) { candidate } else { best_tree };
        Ok(trials.sample(tree, proof)?.value(known.tolerated_exit))
    })?;
    measurement.change = Some(comparison.map_or(Change::Worse, |comparison| comparison.change));
    if let Some(comparison) = comparison {
        let is_relative = proof.label.is_relative();
        let value = rescaled(comparison.candidate, comparison.reference, best_value.filter(|_| is_relative));
        measurement.value = Some(value);
        measurement.is_noisy |= comparison.is_noisy;
        measurement.is_met = false;
        // A mean just past the bound may be luck. And errors add up from one best to the next, so each new best is
        // also measured against the baseline itself.
        if proof.condition().accepts(value) || is_relative && comparison.change == Change::Better {
            let confirmed = confirmed(trials, case.tree, &Demand { need: Need::MustPass, ..demand.clone() }, &shipped)?;
            measurement.is_met = confirmed.passed;
            if is_relative && originals.is_empty() {
                measurement.value = confirmed.value(None).or(measurement.value);
            }
        }
    }
    Ok(Some(measurement))
}
