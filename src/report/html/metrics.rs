//! A chart for each number: its attempts, kept and rejected, with the best so far and the target.

use serde_json::{Value, json};

use crate::journal::{Fate, State};
use crate::report::metrics::{self, Row, fate_in_words};
use crate::text::{figure, one_line};

const MOST_CHARTS: usize = 10;
/// A longer run leaves out its earliest attempts.
const MOST_POINTS: usize = 500;

pub fn charts(state: &State) -> Value {
    metrics::of_run(state).iter().filter_map(|row| chart(state, row)).take(MOST_CHARTS).collect()
}

/// It is 1,000 units wide and 100 high.
fn chart(state: &State, row: &Row) -> Option<Value> {
    let attempts =
        state.metrics.attempts.iter().filter_map(|attempt| Some((attempt, *attempt.values.get(&row.proof)?)));
    let mut attempts: Vec<_> = attempts.collect();
    attempts.drain(..attempts.len().saturating_sub(MOST_POINTS));
    let last = attempts.last()?.0.iteration;

    let values = || attempts.iter().map(|(_, value)| *value).chain(row.baseline).chain(row.target);
    let low = values().reduce(f64::min)?;
    let high = values().reduce(f64::max)?;
    let x = |iteration: u32| (f64::from(iteration) / f64::from(last.max(1)) * 1000.0).round();
    let y =
        |value: f64| if high > low { (1000.0 - (value - low) / (high - low) * 1000.0).round() / 10.0 } else { 50.0 };

    let is_kept = |fate: &Option<Fate>| fate.as_ref().is_some_and(Fate::is_kept);
    let start = row.baseline.or(attempts.first().map(|(_, value)| *value))?;
    let steps = attempts.iter().filter(|(attempt, _)| is_kept(&attempt.fate));
    let steps: String = steps.map(|(attempt, value)| format!("H{}V{}", x(attempt.iteration), y(*value))).collect();
    let points = attempts.iter().map(|(attempt, value)| {
        let fate = fate_in_words(attempt.fate.as_ref());
        json!({
            "x": x(attempt.iteration),
            "y": y(*value),
            "kind": match &attempt.fate { None => "open", fate if is_kept(fate) => "proved", _ => "failing" },
            "title": format!("Iteration {}: {}, {fate}", attempt.iteration, figure(*value)),
        })
    });
    Some(json!({
        "title": format!("{}: {}", one_line(&row.criterion, 60), row.in_words()),
        "best": format!("M0 {}{steps}H1000", y(start)),
        "target": row.target.map(|target| format!("M0 {}H1000", y(target))),
        "points": points.collect::<Value>(),
        "scale": ([high, (high + low) / 2.0, low].map(figure)),
        "axis": ["start", format!("iteration {last}")],
    }))
}
