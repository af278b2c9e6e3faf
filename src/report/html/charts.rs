//! The shapes of the page's charts. Each is 1,000 units wide, and has a bounded number of them.

use serde_json::{Value, json};

use super::replay::Chapter;
use crate::agent::Usage;
use crate::proof::Claim;
use crate::report::View;
use crate::report::time_log::{self, activity_name};
use crate::report::view::{Standing, dollars, duration};
use crate::text::grouped;
use crate::text::one_line;

const WIDTH: f64 = 1000.0;
/// A longer run shows the last of every few iterations.
const MOST_COLUMNS: usize = 250;
/// With more columns than this, equal neighbours become one bar.
const MOST_CELLS: usize = 60;
const MOST_POINTS: usize = 300;

fn rounded(units: f64) -> f64 {
    (units * 10.0).round() / 10.0
}

fn along(view: &View, ms: u64) -> f64 {
    rounded(ms as f64 / view.clock_ms.max(1) as f64 * WIDTH)
}

pub fn time_axis(view: &View) -> Value {
    json!(["0", duration(view.clock_ms / 2), duration(view.clock_ms)])
}

/// A lane for each activity.
pub fn timeline(view: &View) -> Value {
    let spans = time_log::spans(view);
    let lane = |(activity, ms, share)| {
        let mut bars: Vec<(f64, f64, &str, usize)> = Vec::new();
        for span in spans.iter().filter(|span| span.activity == activity) {
            let start = along(view, span.start_ms());
            let end = along(view, span.end_ms);
            match bars.last_mut() {
                Some((from, to, _, more)) if start - *from < 4.0 => (*to, *more) = (end.max(*to), *more + 1),
                _ => bars.push((start, end, &span.detail, 0)),
            }
        }
        let bars = bars.iter().map(|(from, to, detail, more)| {
            let title = if *more > 0 { format!("{detail}, and {more} more") } else { detail.to_string() };
            json!({"x": from.min(WIDTH - 2.0), "width": rounded((to - from - 1.0).max(2.0)), "title": title})
        });
        json!({"kind": activity, "name": activity_name(activity), "total": format!("{} · {share:.0}%", duration(ms)), "bars": bars.collect::<Value>()})
    };
    time_log::shares(view).into_iter().filter(|(_, ms, _)| *ms > 0).map(lane).collect()
}

/// A lane for each criterion, and a column for each iteration.
pub fn grid(rows: &[Claim], chapters: &[Chapter], best: Option<u32>) -> Value {
    let every = chapters.len().div_ceil(MOST_COLUMNS).max(1);
    let columns: Vec<(usize, &Chapter)> = chapters.chunks(every).filter_map(<[_]>::last).enumerate().collect();
    let width = WIDTH / columns.len().max(1) as f64;
    let apart = columns.len() <= MOST_CELLS;
    let name = |chapter: &Chapter| if chapter.number() == 0 { "start".into() } else { chapter.number().to_string() };
    let lane = |(row, claim): (usize, &Claim)| {
        let standing = |chapter: &Chapter| chapter.standings.get(row).copied().unwrap_or(Standing::Open);
        let cells = columns.chunk_by(|(_, a), (_, b)| !apart && standing(a) == standing(b)).filter_map(|run| {
            let ((column, first), (_, last)) = (run.first()?, run.last()?);
            let when = if run.len() > 1 { format!("{} to {}", name(first), name(last)) } else { name(first) };
            Some(json!({
                "x": rounded(*column as f64 * width),
                "width": rounded(run.len() as f64 * width - if apart { 3.0 } else { 0.0 }),
                "kind": standing(first).name(),
                "title": format!("{when}: {}", standing(first).word()),
            }))
        });
        json!({"id": one_line(&claim.id, 40), "text": one_line(&claim.text, 120), "cells": cells.collect::<Value>()})
    };
    let axis: Vec<String> = match columns.len() {
        ..=12 => columns.iter().map(|(_, chapter)| name(chapter)).collect(),
        all => [0, all / 2, all - 1].iter().map(|column| name(columns[*column].1)).collect(),
    };
    let best = chapters.iter().position(|chapter| Some(chapter.number()) == best);
    let best = best.map(|index| rounded(((index / every) as f64 + 0.5) * width - if apart { 1.5 } else { 0.0 }));
    json!({"best": best, "lanes": rows.iter().enumerate().map(lane).collect::<Value>(), "axis": axis, "each_named": columns.len() <= 12, "every": every})
}

/// Money where every turn's cost is known, else tokens, else the part of the cost that is known.
pub fn spending(view: &View) -> Value {
    let known_cost = view.usage.cost_usd.unwrap_or(0.0);
    let tokens = view.usage.tokens();
    let in_money = known_cost > 0.0 && (view.cost().is_some() || tokens == 0);
    let amount = |usage: &Usage| if in_money { usage.cost_usd.unwrap_or(0.0) } else { usage.tokens() as f64 };
    let total = amount(&view.usage);
    let remark = match view.cost() {
        _ if view.state.spent.turns == 0 => "No agent turn was taken, so nothing was spent.",
        Some(_) if total > 0.0 => "",
        Some(_) => "The turns were reported as free.",
        None if in_money => "Some turns reported no cost. This is the known part.",
        None if tokens > 0 => "The cost of some or all turns is unknown, so this shows tokens, without cached ones.",
        None => "The cost is unknown: the agent reported neither cost nor tokens.",
    };
    if total <= 0.0 {
        return json!({"title": "Cumulative cost", "remark": remark, "path": ""});
    }
    let running = view.turns().scan(0.0, |sum, (record, turn)| {
        *sum += amount(&turn.usage);
        Some((along(view, record.clock_ms), rounded(100.0 - *sum / total * 100.0)))
    });
    let points: Vec<(f64, f64)> = running.collect();
    let shown = points.chunks(points.len().div_ceil(MOST_POINTS).max(1)).filter_map(<[_]>::last);
    let label = |amount: f64| if in_money { dollars(amount) } else { grouped(amount as u64) };
    json!({
        "title": if in_money { "Cumulative cost" } else { "Cumulative tokens" },
        "remark": remark,
        "path": format!("M0 100{}H{WIDTH}", shown.map(|(x, y)| format!("H{x}V{y}")).collect::<String>()),
        "scale": [label(total), label(total / 2.0), "0"],
    })
}
