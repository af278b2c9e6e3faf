//! `SESSION_TIME_REPORT.md`: the first screen, then what fails, and where the time and money went.

use jiff::Timestamp;

use super::escape::{block, inline, table};
use super::first_screen::first_screen;
use super::timeline::timeline;
use crate::journal::{TurnEnded, TurnOutcome};
use crate::report::time_log::{self, Span, activity_name};
use crate::report::units::{dollars_or_unknown, duration};
use crate::report::{View, agents, overview};
use crate::text::with_separators;

/// Each table lists this many of its latest rows.
const ROWS_SHOWN: usize = 30;

pub fn markdown(view: &View) -> String {
    let mut parts = vec![first_screen(view)];
    let failures = overview::failures(view);
    if !failures.is_empty() {
        parts.push("## What fails\n".into());
    }
    for failure in failures {
        parts.push(format!("{}\n", inline(&failure.title, 300)));
        parts.push(block("text", &failure.output));
    }
    if view.state.started.is_some() {
        let spans = time_log::spans(view);
        if let Some(chart) = timeline(&spans) {
            parts.push(format!("## Timeline\n\n{chart}"));
        }
        parts.push(time_by_activity(view));
        parts.extend(agents_section(view));
        parts.extend(sessions_section(view));
        parts.extend(activities_section(&spans));
        parts.extend(turns_section(view));
    }
    // Users commit this file, so their formatters and linters are told to skip it.
    format!(
        "# Session time report: {}\n\n\
         <!-- markdownlint-disable -->\n<!-- prettier-ignore-start -->\n\n{}\n<!-- prettier-ignore-end -->\n",
        inline(&view.title(), 200),
        parts.join("\n")
    )
}

fn time_by_activity(view: &View) -> String {
    let rows = time_log::shares(view)
        .into_iter()
        .map(|share| [activity_name(share.activity).into(), duration(share.ms), format!("{:.0}%", share.percent)]);
    format!("## Time by activity\n\n{}", table(["Activity", "Time:", "Share:"], rows))
}

fn agents_section(view: &View) -> Option<String> {
    let headings = ["Agent", "Turns:", "Steps solved:", "Tokens:", "Cost:"];
    table_section("Agents", &agents::totals(view), headings, |total| {
        [
            inline(&total.name, 100),
            total.turns.to_string(),
            total.steps_solved.to_string(),
            if total.usage.tokens() > 0 { with_separators(total.usage.tokens()) } else { "unknown".into() },
            dollars_or_unknown(total.usage.cost_usd),
        ]
    })
}

fn sessions_section(view: &View) -> Option<String> {
    let headings = ["Session:", "Started (UTC)", "Time:", "Ended as"];
    table_section("Sessions", &time_log::sessions(view), headings, |session| {
        let status = session.end_reason.clone().unwrap_or_else(|| view.status().to_string());
        [session.number.to_string(), time(session.started_at), duration(session.ms), status]
    })
}

fn activities_section(spans: &[Span]) -> Option<String> {
    table_section("Activities", spans, ["Started (UTC)", "Activity", "Detail", "Time:"], |span| {
        [time(span.started_at()), activity_name(span.activity).into(), inline(&span.detail, 120), duration(span.ms)]
    })
}

fn turns_section(view: &View) -> Option<String> {
    let turns: Vec<&TurnEnded> = view.turns().map(|(_, turn)| turn).collect();
    let headings = ["Turn:", "Role", "Agent", "Time:", "Tokens:", "Cached:", "Cost:"];
    table_section("Tokens and cost by turn", &turns, headings, |turn| {
        let role = match &turn.outcome {
            TurnOutcome::Work(work) => format!("worker, iteration {}", work.iteration),
            _ => turn.role.name().into(),
        };
        let usage = turn.usage;
        let has_token_counts = usage.tokens() > 0 || usage.cached > 0;
        let tokens = |number| if has_token_counts { with_separators(number) } else { "unknown".into() };
        [
            turn.turn.to_string(),
            role,
            inline(&turn.agent, 40),
            duration(turn.ms),
            tokens(usage.tokens()),
            tokens(usage.cached),
            dollars_or_unknown(usage.cost_usd),
        ]
    })
}

/// A heading and a table of the latest items, or `None` if there are no items.
fn table_section<T, const N: usize>(
    title: &str,
    items: &[T],
    headings: [&str; N],
    cells: impl Fn(&T) -> [String; N],
) -> Option<String> {
    if items.is_empty() {
        return None;
    }
    let omitted = items.len().saturating_sub(ROWS_SHOWN);
    let note = if omitted > 0 { format!("The last {ROWS_SHOWN} of {}.\n\n", items.len()) } else { String::new() };
    Some(format!("## {title}\n\n{note}{}", table(headings, items[omitted..].iter().map(cells))))
}

fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S").to_string()
}
