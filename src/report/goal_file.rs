//! Updates the parts of GOAL.md that the runner owns: its run fields, ticks, context and log.

use anyhow::Result;
use serde_json::json;

use super::View;
use super::events::work_status_name;
use crate::contract::{self, ProgressLogEntry, ProgressUpdate};
use crate::ids::CriterionId;
use crate::journal::Work;
use crate::text::{list, one_line};

pub fn write_contract(view: &View) -> Result<()> {
    let state = view.state;
    let fields = vec![
        ("status", json!(view.status())),
        ("planning_level", json!(view.planning_level())),
        ("iteration", json!(state.iteration)),
        ("current_phase", json!(view.current_phase())),
        ("phases_total", json!(state.phase_states.len())),
        ("started_at", json!(state.started.map(|time| format!("{time:.0}")))),
        ("last_evaluation", json!(state.last_activity.map(|time| format!("{time:.0}")))),
        ("blocker", json!(view.blocker().map(|ending| one_line(&ending.reason, 300)))),
        ("active_step", json!(view.active_step().map(|step| one_line(step, 120)))),
    ];
    let met = state.goal.criteria.iter().filter(|criterion| state.is_met(criterion));
    let passed: Vec<CriterionId> = met.map(|criterion| criterion.id.clone()).collect();
    let progress = ProgressUpdate {
        fields,
        passed: &passed,
        phases: &state.phases(),
        context: context_lines(view),
        log: state.prompt_context.recent_work.iter().map(|work| log_entry(work)).collect(),
    };
    contract::write_progress(view.location, &progress)
}

fn context_lines(view: &View) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(ending) = &view.ending {
        lines.push(format!("{}: {}", ending.status(), one_line(&ending.reason, 1000)));
    }
    for (letter, option) in view.options() {
        lines.push(format!("Option {letter}: {option}"));
    }
    if let Some(current) = view.state.current_phase() {
        lines.push(format!("Phase {}: {}", current.phase.number, current.phase.name));
    }
    lines.push(format!("Next: {}", view.next_command()));
    lines
}

fn log_entry(work: &Work) -> ProgressLogEntry {
    let result = format!("Result: {}. {}", work_status_name(work), one_line(&work.summary, 240));
    let changed = if work.edit.files == 0 { "nothing".into() } else { list(&work.edit.paths, 5) };
    ProgressLogEntry {
        iteration: work.iteration,
        title: one_line(&work.title, 80),
        lines: vec![result, format!("Changed: {changed}")],
    }
}
