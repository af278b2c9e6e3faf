//! What a prompt says of the metrics that a phase is to improve, and of the attempts so far.

use serde_json::{Value, json};

use crate::ids::ProofId;
use crate::journal::{PhaseState, State};
use crate::report::metrics::{self, describe_outcome};
use crate::text::{one_line, rounded};

const ATTEMPTS_SHOWN: usize = 8;

/// Returns null if there is no metric to improve.
pub fn describe(state: &State, phase_state: Option<&PhaseState>) -> Value {
    let to_improve: Vec<ProofId> = match phase_state {
        Some(phase_state) => state.metrics_to_improve(phase_state),
        None => {
            let unmet = state.metrics.scores.iter().filter(|(_, score)| !score.baseline.is_met);
            unmet.map(|(id, _)| id.clone()).collect()
        }
    };
    let rows: Vec<_> = metrics::summaries(state).into_iter().filter(|row| to_improve.contains(&row.proof)).collect();
    if rows.is_empty() {
        return Value::Null;
    }

    let attempts = &state.metrics.attempts;
    let mut history = String::new();
    for attempt in attempts.iter().skip(attempts.len().saturating_sub(ATTEMPTS_SHOWN)) {
        let values: Vec<String> = rows
            .iter()
            .map(|row| attempt.values.get(&row.proof).map_or("no number".into(), |value| rounded(*value)))
            .collect();
        let summary =
            if attempt.summary.is_empty() { one_line(&attempt.steps.join("; "), 240) } else { attempt.summary.clone() };
        let outcome = describe_outcome(attempt.outcome.as_ref());
        history += &format!("Iteration {}: {}, {outcome}. {summary}\n", attempt.iteration, values.join(" and "));
    }
    let summaries: Vec<String> = rows.iter().map(|row| format!("{}: {}", row.criterion, row.describe())).collect();
    let last_judged = attempts.last().filter(|attempt| attempt.outcome.is_some());
    json!({
        "summaries": summaries,
        "is_noisy": rows.iter().any(|row| row.is_noisy),
        "error": last_judged.and_then(|attempt| attempt.error.as_ref()),
        "attempts": history,
    })
}
