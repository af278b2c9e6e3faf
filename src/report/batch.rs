//! The result of `run --all`, from each goal's `status --json`.

use serde_json::{Value, json};

use super::markdown::escape::{self, inline};
use crate::text::{count, one_line};

/// Exit codes, worst first. Any other code is worse still.
const SEVERITY: [u64; 9] = [130, 143, 2, 6, 1, 3, 5, 4, 0];
const HEADINGS: [&str; 6] = ["Goal", "Status", "Iterations:", "Cost:", "Branch or pull request", "Reason"];

/// The worst goal's status, with the totals.
pub fn overall(goals: &[Value]) -> Value {
    let rank = |goal: &&Value| SEVERITY.iter().position(|code| goal["exit_code"] == *code);
    let nothing = json!({"status": "COMPLETE", "exit_code": 0});
    let worst = goals.iter().min_by_key(rank).unwrap_or(&nothing);
    let complete = goals.iter().filter(|goal| goal["exit_code"] == 0).count();
    let cost = |goal: &Value| goal.get("cost_usd").map_or(Some(0.0), Value::as_f64);
    json!({
        "status": worst["status"],
        "exit_code": worst["exit_code"],
        "blocker": worst["blocker"],
        "reason": format!("{complete} of {} complete.", count(goals.len(), "goal")),
        "iteration": goals.iter().filter_map(|goal| goal["iteration"].as_u64()).sum::<u64>(),
        "cost_usd": goals.iter().map(cost).sum::<Option<f64>>().map(f64::abs),
    })
}

fn cells(goal: &Value) -> [String; 6] {
    let word = |key: &str| one_line(goal[key].as_str().unwrap_or_default(), 300);
    [
        word("goal_id"),
        word("status"),
        goal["iteration"].as_u64().unwrap_or(0).to_string(),
        goal["cost_usd"].as_f64().map_or("unknown".into(), |cost| format!("${cost:.2}")),
        word(if goal["pull_request"].is_string() { "pull_request" } else { "branch" }),
        if goal["exit_code"] == 0 { String::new() } else { word("reason") },
    ]
}

pub fn table(goals: &[Value]) -> String {
    let headings = HEADINGS.map(|heading| heading.trim_end_matches(':').to_uppercase());
    let rows: Vec<[String; 6]> = [headings].into_iter().chain(goals.iter().map(cells)).collect();
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; 6]| {
        let padded: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    let unfinished = goals.iter().filter(|goal| goal["exit_code"] != 0);
    let next = unfinished.filter_map(|goal| Some(format!("Next: {}\n", one_line(goal["next_command"].as_str()?, 300))));
    let total = format!("\n{}\n", overall(goals)["reason"].as_str().unwrap_or_default());
    rows.iter().map(line).chain([total]).chain(next).collect()
}

pub fn markdown(goals: &[Value]) -> String {
    let rows = goals.iter().map(|goal| cells(goal).map(|cell| inline(&cell, 300)));
    format!("# {}\n\n{}", overall(goals)["reason"].as_str().unwrap_or_default(), escape::table(HEADINGS, rows))
}
