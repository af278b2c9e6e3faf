//! Formats money, time and budgets for reading.

use crate::config::Budget;
use crate::text::count;

pub const MS_PER_HOUR: f64 = 3.6e6;

/// "$1.50", or "$0.0123" for an amount that would otherwise look like nothing.
pub fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.1 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

pub fn dollars_or_unknown(cost: Option<f64>) -> String {
    cost.map_or("unknown".into(), dollars)
}

/// "340ms", "12.3s", "4m 05s", "2h 10m".
pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        0 => format!("{ms}ms"),
        1..60 => format!("{:.1}s", ms as f64 / 1000.0),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// "50 iterations, 8 hours, no token limit, $20".
pub fn describe_budget(budget: Budget) -> String {
    let mut parts = Vec::new();
    if let Some(limit) = budget.max_iterations {
        parts.push(count(limit as usize, "iteration"));
    }
    if let Some(limit) = budget.max_hours {
        parts.push(format!("{limit} hours"));
    }
    parts.push(budget.max_tokens.map_or("no token limit".into(), |limit| format!("{limit} tokens")));
    parts.push(budget.max_cost_usd.map_or("no cost limit".into(), |limit| format!("${limit}")));
    parts.join(", ")
}
