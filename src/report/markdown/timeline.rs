//! The run as a Mermaid Gantt chart. Its labels hold only our own words and numbers, so nothing needs escaping.

use jiff::{SignedDuration, civil};

use super::escape::block;
use crate::journal::Activity;
use crate::report::time_log::{Span, activity_name};

const MOST_BARS: usize = 30;
const HOUR_MS: u64 = 3_600_000;

/// The axis is the run's own clock, so that a night between two sessions takes no room.
pub fn timeline(spans: &[Span]) -> Option<String> {
    let axis = match spans.last()?.end_ms {
        0..10_000 => "%-S.%Ls",
        10_000..HOUR_MS => "%-Mm %Ss",
        ms if ms < 24 * HOUR_MS => "%-Hh %Mm",
        _ => "day %-j %Hh",
    };
    let mut chart = format!("gantt\n  dateFormat YYYY-MM-DD HH:mm:ss.SSS\n  axisFormat {axis}\n  todayMarker off\n");
    let mut stages: Vec<&[Span]> = match spans.len() {
        ..=MOST_BARS => spans.chunks(1).collect(),
        _ => spans.chunk_by(|a, b| a.iteration == b.iteration).collect(),
    };
    if let Some(before_work) = stages.first().filter(|stage| spans.len() > MOST_BARS && stage[0].iteration == 0) {
        chart += &bar("baseline and planning", "done, ", *before_work);
        stages.remove(0);
    }
    for group in stages.chunks(stages.len().div_ceil(MOST_BARS).max(1)) {
        let spans: Vec<&Span> = group.iter().copied().flatten().collect();
        let first = spans.first()?;
        let last = spans.last()?;
        let (label, tag) = match first.activity {
            _ if first.iteration != last.iteration => {
                (format!("iterations {} to {}", first.iteration, last.iteration), "")
            }
            activity if activity == Activity::Worker || spans.len() > 1 => {
                (format!("iteration {}", first.iteration), "")
            }
            Activity::VerifyCommands if first.failed => ("proofs fail".into(), "crit, active, "),
            Activity::VerifyCommands => ("proofs pass".into(), "active, "),
            activity => (activity_name(activity), "done, "),
        };
        chart += &bar(&label, tag, spans);
    }
    Some(block("mermaid", &chart))
}

fn bar<'a>(label: &str, tag: &str, spans: impl IntoIterator<Item = &'a Span>) -> String {
    let (start, end) =
        spans.into_iter().fold((u64::MAX, 0), |(start, end), span| (start.min(span.start_ms()), end.max(span.end_ms)));
    let time = |ms: u64| {
        let since = SignedDuration::from_millis(i64::try_from(ms).unwrap_or(i64::MAX));
        civil::datetime(2000, 1, 1, 0, 0, 0, 0).saturating_add(since).strftime("%Y-%m-%d %H:%M:%S%.3f")
    };
    format!("  {label} :{tag}{}, {}\n", time(start), time(end.max(start.saturating_add(1))))
}
