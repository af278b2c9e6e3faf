//! Draws the run as a Mermaid Gantt chart. Its labels hold only our own words and numbers, so nothing needs escaping.

use jiff::{SignedDuration, civil};

use super::escape::block;
use crate::journal::Activity;
use crate::report::time_log::{Span, activity_name};

const MAX_BARS: usize = 30;
const HOUR_MS: u64 = 3_600_000;

// Mermaid's tags for a task, which we use only for the colours that they give.
const BLUE: &str = "";
const GREY: &str = "done, ";
const LIGHT_BLUE: &str = "active, ";
const RED_OUTLINE: &str = "crit, active, ";

/// The axis is the run's own clock, so that a night between two sessions takes no room.
pub fn timeline(spans: &[Span]) -> Option<String> {
    let axis = match spans.last()?.end_ms {
        0..10_000 => "%-S.%Ls",
        10_000..HOUR_MS => "%-Mm %Ss",
        ms if ms < 24 * HOUR_MS => "%-Hh %Mm",
        _ => "day %-j %Hh",
    };
    let mut chart = format!("gantt\n  dateFormat YYYY-MM-DD HH:mm:ss.SSS\n  axisFormat {axis}\n  todayMarker off\n");
    if spans.len() <= MAX_BARS {
        for span in spans {
            chart += &labelled_bar(&[span])?;
        }
        return Some(block("mermaid", &chart));
    }

    // A long run gets a bar for each iteration, or for each few iterations.
    let mut iterations: Vec<&[Span]> = spans.chunk_by(|a, b| a.iteration == b.iteration).collect();
    if spans[0].iteration == 0 {
        chart += &bar("baseline and planning", GREY, &Vec::from_iter(iterations.remove(0)));
    }
    for group in iterations.chunks(iterations.len().div_ceil(MAX_BARS).max(1)) {
        let spans: Vec<&Span> = group.iter().copied().flatten().collect();
        chart += &labelled_bar(&spans)?;
    }
    Some(block("mermaid", &chart))
}

fn labelled_bar(spans: &[&Span]) -> Option<String> {
    let first = spans.first()?;
    let last = spans.last()?;
    Some(if first.iteration != last.iteration {
        bar(&format!("iterations {} to {}", first.iteration, last.iteration), BLUE, spans)
    } else if first.activity == Activity::Worker || spans.len() > 1 {
        bar(&format!("iteration {}", first.iteration), BLUE, spans)
    } else if first.activity != Activity::VerifyCommands {
        bar(activity_name(first.activity), GREY, spans)
    } else if first.has_failed_proof {
        bar("proofs fail", RED_OUTLINE, spans)
    } else {
        bar("proofs pass", LIGHT_BLUE, spans)
    })
}

/// One bar that covers all of `spans`, and is at least a millisecond long.
fn bar(label: &str, tags: &str, spans: &[&Span]) -> String {
    let start = spans.iter().map(|span| span.start_ms()).min().unwrap_or(0);
    let end = spans.iter().map(|span| span.end_ms).max().unwrap_or(0).max(start.saturating_add(1));
    format!("  {label} :{tags}{}, {}\n", as_date(start), as_date(end))
}

/// Mermaid takes only dates, so the run's clock is counted from the start of an arbitrary year.
fn as_date(clock_ms: u64) -> String {
    let elapsed = SignedDuration::from_millis(i64::try_from(clock_ms).unwrap_or(i64::MAX));
    civil::datetime(2000, 1, 1, 0, 0, 0, 0).saturating_add(elapsed).strftime("%Y-%m-%d %H:%M:%S%.3f").to_string()
}
