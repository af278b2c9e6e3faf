//! Lays out the page's timeline, criteria grid and spending chart as SVG coordinates.
//!
//! Each chart is 1,000 units wide, and has a bounded number of shapes however long the run is.

use serde_json::{Value, json};

use super::replay::ReplayedIteration;
use crate::agent::Usage;
use crate::proof::ResolvedCriterion;
use crate::report::View;
use crate::report::standing::Standing;
use crate::report::time_log::{self, Span, TimeShare, activity_name};
use crate::report::units::{dollars, duration};
use crate::text::{one_line, with_separators};

const WIDTH: f64 = 1000.0;
/// In the timeline, spans that start within this many units of each other share a bar.
const MIN_BAR_DISTANCE: f64 = 4.0;
/// A run with more iterations than this shows the last of every few.
const MAX_COLUMNS: usize = 250;
/// With more columns than this, equal neighbours become one cell, and the cells have no gaps.
const MAX_SEPARATE_COLUMNS: usize = 60;
const COLUMN_GAP: f64 = 3.0;
/// With more columns than this, the axis names only the first, the middle and the last.
const MAX_NAMED_COLUMNS: usize = 12;
const MAX_SPENDING_POINTS: usize = 300;

fn round_to_tenth(units: f64) -> f64 {
    (units * 10.0).round() / 10.0
}

fn x_of_time(view: &View, clock_ms: u64) -> f64 {
    round_to_tenth(clock_ms as f64 / view.clock_ms.max(1) as f64 * WIDTH)
}

pub fn time_axis(view: &View) -> Value {
    json!(["0", duration(view.clock_ms / 2), duration(view.clock_ms)])
}

/// The timeline has a lane for each activity that took any time.
pub fn timeline(view: &View) -> Value {
    let spans = time_log::spans(view);
    time_log::shares(view).iter().filter(|share| share.ms > 0).map(|share| timeline_lane(view, share, &spans)).collect()
}

struct Bar<'a> {
    start: f64,
    end: f64,
    detail: &'a str,
    /// How many further spans the bar covers.
    merged: usize,
}

fn timeline_lane(view: &View, share: &TimeShare, spans: &[Span]) -> Value {
    let mut bars: Vec<Bar> = Vec::new();
    for span in spans.iter().filter(|span| span.activity == share.activity) {
        let start = x_of_time(view, span.start_ms());
        let end = x_of_time(view, span.end_ms);
        match bars.last_mut() {
            Some(last) if start - last.start < MIN_BAR_DISTANCE => {
                last.end = end.max(last.end);
                last.merged += 1;
            }
            _ => bars.push(Bar { start, end, detail: &span.detail, merged: 0 }),
        }
    }
    let bars = bars.iter().map(|Bar { start, end, detail, merged }| {
        let title = if *merged > 0 { format!("{detail}, and {merged} more") } else { detail.to_string() };
        json!({"x": start.min(WIDTH - 2.0), "width": round_to_tenth((end - start - 1.0).max(2.0)), "title": title})
    });
    json!({
        "kind": share.activity,
        "name": activity_name(share.activity),
        "total": format!("{} · {:.0}%", duration(share.ms), share.percent),
        "bars": bars.collect::<Value>(),
    })
}

/// The grid has a lane for each of `rows`, and a column for each iteration.
pub fn grid(rows: &[ResolvedCriterion], iterations: &[ReplayedIteration], best_iteration: Option<u32>) -> Value {
    let per_column = iterations.len().div_ceil(MAX_COLUMNS).max(1);
    let columns = Columns(iterations.chunks(per_column).filter_map(|chunk| chunk.last()).collect());
    let lanes = rows.iter().enumerate().map(|(index, row)| {
        json!({"id": one_line(&row.id, 40), "text": one_line(&row.text, 120), "cells": columns.cells(index)})
    });
    let best_index = iterations.iter().position(|iteration| Some(iteration.number()) == best_iteration);
    json!({
        "best": best_index.map(|index| columns.centre(index / per_column)),
        "lanes": lanes.collect::<Value>(),
        "axis": columns.axis(),
        "names_each_column": columns.0.len() <= MAX_NAMED_COLUMNS,
        "iterations_per_column": per_column,
    })
}

/// The iteration that each column of the grid shows.
struct Columns<'a>(Vec<&'a ReplayedIteration<'a>>);

impl Columns<'_> {
    fn width(&self) -> f64 {
        WIDTH / self.0.len().max(1) as f64
    }

    fn are_separate(&self) -> bool {
        self.0.len() <= MAX_SEPARATE_COLUMNS
    }

    fn gap(&self) -> f64 {
        if self.are_separate() { COLUMN_GAP } else { 0.0 }
    }

    fn centre(&self, column: usize) -> f64 {
        round_to_tenth((column as f64 + 0.5) * self.width() - self.gap() / 2.0)
    }

    fn name(&self, column: usize) -> String {
        match self.0[column].number() {
            0 => "start".into(),
            number => number.to_string(),
        }
    }

    fn axis(&self) -> Vec<String> {
        let count = self.0.len();
        if count <= MAX_NAMED_COLUMNS {
            (0..count).map(|column| self.name(column)).collect()
        } else {
            [0, count / 2, count - 1].map(|column| self.name(column)).into()
        }
    }

    fn cells(&self, row: usize) -> Vec<Value> {
        let standings: Vec<Standing> =
            self.0.iter().map(|iteration| iteration.standings.get(row).copied().unwrap_or(Standing::Open)).collect();
        let mut cells = Vec::new();
        let mut first = 0;
        for group in standings.chunk_by(|a, b| !self.are_separate() && a == b) {
            let last = first + group.len() - 1;
            let range =
                if last > first { format!("{} to {}", self.name(first), self.name(last)) } else { self.name(first) };
            cells.push(json!({
                "x": round_to_tenth(first as f64 * self.width()),
                "width": round_to_tenth(group.len() as f64 * self.width() - self.gap()),
                "kind": group[0].name(),
                "title": format!("{range}: {}", group[0].label()),
            }));
            first = last + 1;
        }
        cells
    }
}

/// Charts money if every turn's cost is known. Otherwise it charts tokens, or failing that the known part of the cost.
pub fn spending(view: &View) -> Value {
    let known_cost = view.usage.cost_usd.unwrap_or(0.0);
    let tokens = view.usage.tokens();
    let is_cost_complete = view.cost().is_some();
    let shows_money = known_cost > 0.0 && (is_cost_complete || tokens == 0);
    let amount = |usage: &Usage| if shows_money { usage.cost_usd.unwrap_or(0.0) } else { usage.tokens() as f64 };
    let total = amount(&view.usage);
    let remark = if view.state.spent.turns == 0 {
        "No agent turn was taken, so nothing was spent."
    } else if is_cost_complete {
        if total > 0.0 { "" } else { "The turns were reported as free." }
    } else if shows_money {
        "Some turns reported no cost. This is the known part."
    } else if tokens > 0 {
        "The cost of some or all turns is unknown, so this shows tokens, without cached ones."
    } else {
        "The cost is unknown: the agent reported neither cost nor tokens."
    };
    if total <= 0.0 {
        return json!({"title": "Cumulative cost", "remark": remark, "path": ""});
    }

    let mut points = Vec::new();
    let mut so_far = 0.0;
    for (record, turn) in view.turns() {
        so_far += amount(&turn.usage);
        points.push((x_of_time(view, record.clock_ms), round_to_tenth(100.0 - so_far / total * 100.0)));
    }
    let turns_per_point = points.len().div_ceil(MAX_SPENDING_POINTS).max(1);
    let shown = points.chunks(turns_per_point).filter_map(|chunk| chunk.last());
    let steps: String = shown.map(|(x, y)| format!("H{x}V{y}")).collect();
    let label = |amount: f64| if shows_money { dollars(amount) } else { with_separators(amount as u64) };
    json!({
        "title": if shows_money { "Cumulative cost" } else { "Cumulative tokens" },
        "remark": remark,
        "path": format!("M0 100{steps}H{WIDTH}"),
        "scale": [label(total), label(total / 2.0), "0"],
    })
}
