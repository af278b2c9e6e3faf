//! SESSION_TIME_REPORT.md.

use super::view::duration;
use super::{View, summary, time_log};

pub fn markdown(view: &View) -> String {
    let indented = |text: String| text.lines().map(|line| format!("    {line}\n")).collect::<String>();
    let times =
        time_log::by_activity(view).into_iter().map(|(activity, ms)| format!("{activity:?}: {}\n", duration(ms)));
    format!(
        "# Session time report\n\n{}\n## Time by activity\n\n{}",
        indented(summary(view)),
        indented(times.collect())
    )
}
