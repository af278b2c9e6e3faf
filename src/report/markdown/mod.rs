//! SESSION_TIME_REPORT.md.

pub mod escape;
mod overview;

pub use overview::overview;

use super::view::duration;
use super::{View, briefing, time_log};
use escape::{block, inline, table};

pub fn markdown(view: &View) -> String {
    let mut parts = vec![format!("# {}\n", inline(&view.title(), 200)), overview(view)];
    for failure in briefing::failures(view) {
        parts.extend([format!("{}:\n", inline(&failure.title, 300)), block("text", &failure.output)]);
    }
    let times = time_log::by_activity(view).into_iter().map(|(activity, ms)| [format!("{activity:?}"), duration(ms)]);
    parts.extend(["## Time by activity\n".into(), table(["Activity", "Time:"], times)]);
    parts.join("\n")
}
