//! The output of `log`: what has happened in a run, in order.

use serde_json::{Value, json};

use super::View;
use super::events::{describe, printable, work_status_name};
use super::view::WorkerTurn;
use crate::journal::{Event, State};
use crate::logs::Logs;

/// The JSON form, with one entry for each iteration.
pub fn history(view: &View) -> Value {
    let entry = |WorkerTurn { at, turn, work }| {
        json!({
            "iteration": work.iteration,
            "at": at,
            "phase": work.phase,
            "step": work.title,
            "status": work_status_name(work),
            "summary": work.summary,
            "files_changed": work.edit.files,
            "paths": work.edit.paths,
            "reverted": work.edit.reverted,
            "tree": work.edit.after,
            "agent": turn.agent,
            "duration_ms": turn.ms,
            "usage": turn.usage,
        })
    };
    view.iterations().map(entry).collect()
}

/// The text form, with the lines that the run printed as it went.
pub fn history_text(view: &View) -> String {
    let mut state = State::default();
    let mut text = String::new();
    for record in view.records {
        state.apply(record);
        let mut lines = describe(&record.event, &state);
        if let Event::SessionEnded { ending, .. } = &record.event {
            lines.push(format!("{}: {}", ending.status(), ending.reason));
        }
        for line in lines {
            text += &format!("{:.0}  {}\n", record.at, printable(&line));
        }
    }
    if text.is_empty() {
        return format!("Goal {} has not run yet.\n", view.location.id);
    }
    let logs = Logs::folder(&view.project.goal_state(&view.location.id));
    format!("{text}Transcripts and full output: {}\n", logs.display())
}
