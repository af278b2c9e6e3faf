//! What a prompt says of the numbers that a phase pushes, and of the attempts so far.

use serde_json::{Value, json};

use crate::journal::{PhaseState, State};
use crate::report::metrics::{self, fate_in_words};
use crate::text::{figure, one_line};

const ATTEMPTS_SHOWN: usize = 8;

/// Null if there is no number to push.
pub fn describe(state: &State, phase_state: Option<&PhaseState>) -> Value {
    let unmet = || state.metrics.scores.iter().filter(|(_, score)| !score.baseline.is_met).map(|(id, _)| id.clone());
    let pushed = phase_state.map_or_else(|| unmet().collect(), |phase_state| state.pushed(phase_state));
    let rows: Vec<_> = metrics::of_run(state).into_iter().filter(|row| pushed.contains(&row.proof)).collect();
    if rows.is_empty() {
        return Value::Null;
    }
    let attempts = &state.metrics.attempts;
    let lines = attempts.iter().skip(attempts.len().saturating_sub(ATTEMPTS_SHOWN)).map(|attempt| {
        let values = rows.iter().map(|row| attempt.values.get(&row.proof).map_or("no number".into(), |it| figure(*it)));
        let what =
            if attempt.summary.is_empty() { one_line(&attempt.steps.join("; "), 240) } else { attempt.summary.clone() };
        let values = values.collect::<Vec<_>>().join(" and ");
        format!("Iteration {}: {values}, {}. {what}\n", attempt.iteration, fate_in_words(attempt.fate.as_ref()))
    });
    json!({
        "standings": rows.iter().map(|row| format!("{}: {}", row.criterion, row.in_words())).collect::<Value>(),
        "is_noisy": rows.iter().any(|row| row.is_noisy),
        "error": attempts.last().filter(|attempt| attempt.fate.is_some()).and_then(|attempt| attempt.error.as_ref()),
        "attempts": lines.collect::<String>(),
    })
}
