//! A run's numbers, as every report gives them.

use serde_json::{Value, json};

use crate::ids::ProofId;
use crate::journal::{Fate, RollbackReason, State};
use crate::text::figure;

pub struct Row {
    pub criterion: String,
    pub proof: ProofId,
    pub baseline: Option<f64>,
    pub best: Option<f64>,
    pub latest: Option<f64>,
    pub target: Option<f64>,
    pub is_lower_better: bool,
    pub is_noisy: bool,
}

/// One for each bound of a criterion, and for each that is a required check.
pub fn of_run(state: &State) -> Vec<Row> {
    let outline = &state.outline;
    let criteria =
        outline.criteria.iter().flat_map(|claim| claim.proofs.iter().map(|proof| (claim.id.as_str(), proof)));
    let checks = outline.checks.iter().map(|check| (check.name.as_str(), &check.proof));
    let row = |(criterion, proof): (&str, &ProofId)| {
        let metric = outline.label(proof)?.metric?;
        let score = state.metrics.scores.get(proof).cloned().unwrap_or_default();
        Some(Row {
            criterion: criterion.to_owned(),
            proof: proof.clone(),
            baseline: score.baseline.value,
            best: score.best,
            latest: score.latest,
            target: state.target(proof).map(|target| target.value),
            is_lower_better: metric.target(score.baseline.value.unwrap_or_default()).is_lower_better,
            is_noisy: score.is_noisy,
        })
    };
    criteria.chain(checks).filter_map(row).collect()
}

impl Row {
    /// "baseline 65, best 72.9, target 80 or higher".
    pub fn in_words(&self) -> String {
        let [baseline, best, target] =
            [self.baseline, self.best, self.target].map(|it| it.map_or("unknown".into(), figure));
        let side = if self.is_lower_better { "lower" } else { "higher" };
        let noise = if self.is_noisy { ", each a mean of several runs" } else { "" };
        format!("baseline {baseline}, best {best}{noise}, target {target} ({side} is better)")
    }

    pub fn json(&self) -> Value {
        json!({
            "criterion": self.criterion,
            "baseline": self.baseline,
            "best": self.best,
            "latest": self.latest,
            "target": self.target,
            "noisy": self.is_noisy,
        })
    }
}

pub fn fate_in_words(fate: Option<&Fate>) -> &'static str {
    match fate {
        Some(Fate::Better) => "kept as the best so far",
        Some(Fate::Kept) => "kept",
        Some(Fate::Rejected(RollbackReason::Worse)) => "rolled back, as it was worse than the best",
        Some(Fate::Rejected(RollbackReason::WithinNoise)) => "rolled back, as it showed no gain",
        Some(Fate::Rejected(RollbackReason::OutOfBudget)) => "rolled back, as the budget ended before it was kept",
        Some(Fate::Rejected(RollbackReason::SetAside)) => "set aside when its session ended",
        Some(Fate::Refused(_)) => "refused by the finish line",
        None => "in the tree, but not kept yet",
    }
}

/// Says so if the run's last attempts are not in the tree.
pub fn remark(state: &State) -> Option<String> {
    let last = state.metrics.attempts.last()?;
    let is_at_end = matches!(last.fate, Some(Fate::Rejected(RollbackReason::OutOfBudget | RollbackReason::SetAside)));
    is_at_end.then(|| {
        format!(
            "The tree is the one with the best number. The work of iteration {0} was {1}; `visidog rewind {0}` gets it back.",
            last.iteration,
            fate_in_words(last.fate.as_ref())
        )
    })
}
