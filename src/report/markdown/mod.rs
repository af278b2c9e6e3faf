//! SESSION_TIME_REPORT.md.

pub mod escape;
mod overview;
mod reply;
mod timeline;

pub use overview::description;
use overview::overview;
pub use reply::reply_to;

use jiff::Timestamp;

use super::View;
use super::briefing;
use super::time_log::{self, Span, activity_name};
use super::view::{dollars, duration};
use crate::journal::{Outcome, TurnEnded};
use crate::text::grouped;
use escape::{block, inline, table};

/// Of sessions, activities and turns, this many of the latest are listed.
const LISTED: usize = 30;

pub fn markdown(view: &View) -> String {
    let mut parts = vec![overview(view)];
    let failures = briefing::failures(view);
    parts.extend((!failures.is_empty()).then(|| "## What fails\n".into()));
    for failure in failures {
        parts.extend([format!("{}\n", inline(&failure.title, 300)), block("text", &failure.output)]);
    }
    if view.state.started.is_some() {
        let spans = time_log::spans(view);
        parts.extend(timeline::timeline(&spans).map(|chart| format!("## Timeline\n\n{chart}")));
        parts.push(time_by_activity(view));
        parts.extend([agents(view), sessions(view), activities(&spans), turns(view)].into_iter().flatten());
    }
    // People commit this file, and their formatters and linters must have nothing to say about it.
    format!(
        "# Session time report: {}\n\n<!-- markdownlint-disable -->\n<!-- prettier-ignore-start -->\n\n{}\n<!-- prettier-ignore-end -->\n",
        inline(&view.title(), 200),
        parts.join("\n")
    )
}

fn time_by_activity(view: &View) -> String {
    let rows = time_log::shares(view)
        .into_iter()
        .map(|(activity, ms, share)| [activity_name(activity), duration(ms), format!("{share:.0}%")]);
    format!("## Time by activity\n\n{}", table(["Activity", "Time:", "Share:"], rows))
}

fn agents(view: &View) -> Option<String> {
    latest("Agents", &super::agents::totals(view), ["Agent", "Turns:", "Steps solved:", "Tokens:", "Cost:"], |total| {
        let counts = [total.turns, total.solved].map(|number| number.to_string());
        let [turns, solved] = counts;
        [inline(&total.name, 100), turns, solved, grouped(total.usage.tokens()), total.cost_in_words()]
    })
}

fn sessions(view: &View) -> Option<String> {
    let sessions: Vec<_> = time_log::sessions(view).into_iter().zip(1..).collect();
    latest(
        "Sessions",
        &sessions,
        ["Session:", "Started (UTC)", "Time:", "Ended as"],
        |(session, number): &(_, usize)| {
            let end = session.end_reason.clone().unwrap_or_else(|| view.status().to_string());
            [number.to_string(), time(session.started_at), duration(session.ms), end]
        },
    )
}

fn activities(spans: &[Span]) -> Option<String> {
    latest("Activities", spans, ["Started (UTC)", "Activity", "Detail", "Time:"], |span| {
        [time(span.started_at()), activity_name(span.activity), inline(&span.detail, 120), duration(span.ms)]
    })
}

fn turns(view: &View) -> Option<String> {
    let turns: Vec<&TurnEnded> = view.turns().map(|(_, turn)| turn).collect();
    let headings = ["Turn:", "Role", "Agent", "Time:", "Tokens:", "Cached:", "Cost:"];
    latest("Tokens and cost by turn", &turns, headings, |turn| {
        let role = match &turn.outcome {
            Outcome::Work(work) => format!("worker, iteration {}", work.iteration),
            _ => turn.role.name().into(),
        };
        let usage = turn.usage;
        let counted =
            |tokens| if usage.tokens() == 0 && usage.cached == 0 { "unknown".into() } else { grouped(tokens) };
        let cost = usage.cost_usd.map_or("unknown".into(), dollars);
        let agent = inline(&turn.agent, 40);
        [turn.turn.to_string(), role, agent, duration(turn.ms), counted(usage.tokens()), counted(usage.cached), cost]
    })
}

fn latest<T, const N: usize>(
    title: &str,
    items: &[T],
    headings: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> Option<String> {
    let skipped = items.len().saturating_sub(LISTED);
    let cut = if skipped > 0 { format!("The last {LISTED} of {}.\n\n", items.len()) } else { String::new() };
    (!items.is_empty()).then(|| format!("## {title}\n\n{cut}{}", table(headings, items.iter().skip(skipped).map(row))))
}

fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S").to_string()
}
