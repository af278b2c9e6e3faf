//! Lays out a chart for each metric: its kept and rejected attempts, the best so far, and the target.

use serde_json::{Value, json};

use crate::journal::{Attempt, AttemptOutcome, State};
use crate::report::metrics::{self, MetricSummary, describe_outcome};
use crate::text::{one_line, rounded};

const MAX_CHARTS: usize = 10;
/// A run with more attempts than this leaves out its earliest.
const MAX_POINTS: usize = 500;

struct Point<'a> {
    attempt: &'a Attempt,
    value: f64,
}

/// Maps iterations and values on to a chart that is 1,000 units wide and 100 high.
struct Axes {
    last_iteration: u32,
    low: f64,
    high: f64,
}

impl Axes {
    fn x(&self, iteration: u32) -> f64 {
        (f64::from(iteration) / f64::from(self.last_iteration.max(1)) * 1000.0).round()
    }

    fn y(&self, value: f64) -> f64 {
        if self.high > self.low {
            (1000.0 - (value - self.low) / (self.high - self.low) * 1000.0).round() / 10.0
        } else {
            50.0
        }
    }
}

pub fn charts(state: &State) -> Value {
    metrics::summaries(state).iter().filter_map(|metric| chart(state, metric)).take(MAX_CHARTS).collect()
}

/// `None` if no attempt has measured the metric.
fn chart(state: &State, metric: &MetricSummary) -> Option<Value> {
    let mut points = Vec::new();
    for attempt in &state.metrics.attempts {
        if let Some(&value) = attempt.values.get(&metric.proof) {
            points.push(Point { attempt, value });
        }
    }
    let points = &points[points.len().saturating_sub(MAX_POINTS)..];

    let values = || points.iter().map(|point| point.value).chain(metric.baseline).chain(metric.target);
    let axes = Axes {
        last_iteration: points.last()?.attempt.iteration,
        low: values().reduce(f64::min)?,
        high: values().reduce(f64::max)?,
    };

    let start = metric.baseline.unwrap_or(points.first()?.value);
    let mut best_path = format!("M0 {}", axes.y(start));
    let mut marks = Vec::new();
    for Point { attempt, value } in points {
        let x = axes.x(attempt.iteration);
        let y = axes.y(*value);
        let outcome = attempt.outcome.as_ref();
        if outcome.is_some_and(AttemptOutcome::is_kept) {
            best_path += &format!("H{x}V{y}");
        }
        let title = format!("Iteration {}: {}, {}", attempt.iteration, rounded(*value), describe_outcome(outcome));
        marks.push(json!({"x": x, "y": y, "kind": css_class(outcome), "title": title}));
    }
    let scale = [axes.high, (axes.high + axes.low) / 2.0, axes.low].map(rounded);
    Some(json!({
        "title": format!("{}: {}", one_line(&metric.criterion, 60), metric.describe()),
        "best": best_path + "H1000",
        "target": metric.target.map(|target| format!("M0 {}H1000", axes.y(target))),
        "points": marks,
        "scale": scale,
        "axis": ["start", format!("iteration {}", axes.last_iteration)],
    }))
}

fn css_class(outcome: Option<&AttemptOutcome>) -> &'static str {
    match outcome {
        None => "open",
        Some(outcome) if outcome.is_kept() => "proved",
        Some(_) => "failing",
    }
}
