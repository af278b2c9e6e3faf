//! Summarises a run's metrics for the reports and the prompts.

use crate::ids::ProofId;
use crate::journal::{AttemptOutcome, RollbackReason, State};
use crate::text::rounded;

/// Where one metric began, how far it has got, and where it must get to.
pub struct MetricSummary {
    /// The criterion's id, or the check's name.
    pub criterion: String,
    pub proof: ProofId,
    pub baseline: Option<f64>,
    pub best: Option<f64>,
    pub latest: Option<f64>,
    pub target: Option<f64>,
    is_lower_better: bool,
    pub is_noisy: bool,
}

/// A summary for each proof of a criterion, and each check, whose condition is a bound.
pub fn summaries(state: &State) -> Vec<MetricSummary> {
    let mut summaries = Vec::new();
    for criterion in &state.goal.criteria {
        summaries.extend(criterion.proofs.iter().filter_map(|proof| summarise(state, &criterion.id, proof)));
    }
    summaries.extend(state.goal.checks.iter().filter_map(|check| summarise(state, &check.name, &check.proof)));
    summaries
}

fn summarise(state: &State, name: &str, proof: &ProofId) -> Option<MetricSummary> {
    let metric = state.goal.proof(proof)?.metric?;
    let score = state.metrics.scores.get(proof).cloned().unwrap_or_default();
    Some(MetricSummary {
        criterion: name.to_owned(),
        proof: proof.clone(),
        baseline: score.baseline.value,
        best: score.best,
        latest: score.latest,
        target: state.metric_target(proof).map(|target| target.value),
        is_lower_better: metric.target(score.baseline.value.unwrap_or_default()).is_lower_better,
        is_noisy: score.is_noisy,
    })
}

impl MetricSummary {
    /// "baseline 65, best 72.9, target 80 (higher is better)".
    pub fn describe(&self) -> String {
        let [baseline, best, target] =
            [self.baseline, self.best, self.target].map(|value| value.map_or("unknown".into(), rounded));
        let direction = if self.is_lower_better { "lower" } else { "higher" };
        let noise = if self.is_noisy { "; each figure is the mean of several runs" } else { "" };
        format!("baseline {baseline}, best {best}{noise}, target {target} ({direction} is better)")
    }
}

/// What became of an attempt to improve a metric. `None` is an attempt that has not been assessed yet.
pub fn describe_outcome(outcome: Option<&AttemptOutcome>) -> &'static str {
    match outcome {
        Some(AttemptOutcome::Better) => "kept as the best so far",
        Some(AttemptOutcome::Kept) => "kept",
        Some(AttemptOutcome::Rejected(RollbackReason::Worse)) => "rolled back, as it was worse than the best",
        Some(AttemptOutcome::Rejected(RollbackReason::WithinNoise)) => "rolled back, as it showed no gain",
        Some(AttemptOutcome::Rejected(RollbackReason::OutOfBudget)) => {
            "rolled back, as the budget ended before it was kept"
        }
        Some(AttemptOutcome::Rejected(RollbackReason::SetAside)) => "set aside when its session ended",
        Some(AttemptOutcome::HasFindings(_)) => "refused by the finish line",
        None => "in the tree, but not kept yet",
    }
}

/// Tells the user if the last attempt was taken out of the tree only because the session ended.
pub(super) fn rollback_remark(state: &State) -> Option<String> {
    let last = state.metrics.attempts.last()?;
    if !matches!(last.outcome, Some(AttemptOutcome::Rejected(RollbackReason::OutOfBudget | RollbackReason::SetAside))) {
        return None;
    }
    let iteration = last.iteration;
    let outcome = describe_outcome(last.outcome.as_ref());
    Some(format!(
        "The tree is the one with the best number. The work of iteration {iteration} was {outcome}; \
         `visidog rewind {iteration}` gets it back."
    ))
}
