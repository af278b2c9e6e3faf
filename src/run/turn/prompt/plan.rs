//! What a prompt says of the plan, and of the work on it so far.

use serde_json::{Value, json};

use super::detail::Detail;
use crate::contract::{StepAuthor, StepState};
use crate::journal::{PhaseState, State, WorkStatus};
use crate::run::next::describe_remaining;
use crate::run::turn::task::Task;
use crate::text::clip;

const LATER_STEPS_SHOWN: usize = 12;
const DONE_STEPS_SHOWN: usize = 4;

pub fn phases(state: &State) -> Value {
    let describe = |phase_state: &PhaseState| {
        json!({
            "number": phase_state.phase.number,
            "name": phase_state.phase.name,
            "complete": phase_state.is_complete(),
        })
    };
    state.phase_states.iter().map(describe).collect()
}

/// `assigned` holds the indices of the steps that the turn is to do.
pub fn phase(phase_state: &PhaseState, assigned: &[usize]) -> Value {
    let mut own = Vec::new();
    let mut later = Vec::new();
    let mut done = Vec::new();
    for (index, step) in phase_state.phase.steps.iter().enumerate() {
        if assigned.contains(&index) {
            own.push(json!({"text": step.text, "droppable": step.author == StepAuthor::Planner}));
        } else if step.state == StepState::Pending && later.len() < LATER_STEPS_SHOWN {
            later.push(clip(&step.text, 200));
        }
        if step.state == StepState::Done {
            done.push(clip(&step.text, 200));
        }
    }
    let latest_done = &done[done.len().saturating_sub(DONE_STEPS_SHOWN)..];
    json!({
        "number": phase_state.phase.number,
        "name": phase_state.phase.name,
        "criteria": phase_state.phase.criteria,
        "again": phase_state.times_reopened > 0,
        "stalled": phase_state.replanned,
        "steps": own,
        "later": later,
        "done": latest_done,
    })
}

/// The phase's last worker turn, or else the run's.
pub fn last_work(state: &State, phase_state: Option<&PhaseState>, task: Task, detail: Detail) -> Option<Value> {
    let work = phase_state
        .and_then(|phase_state| phase_state.last_work.as_ref())
        .or(state.prompt_context.recent_work.back())?;
    let was_for_same_step = task.phase() == Some(work.phase) && task.steps().first() == work.steps.first();
    let is_unfinished =
        was_for_same_step && work.status != WorkStatus::Done && !state.metrics.was_rolled_back(work.iteration);
    let mut paths = work.edit.paths.join(", ");
    if work.edit.files > work.edit.paths.len() {
        paths += " and more";
    }
    Some(json!({
        "title": work.title,
        "unfinished": is_unfinished,
        "blocked": matches!(work.status, WorkStatus::Blocked(_)),
        "summary": clip(&work.summary, detail.limit(2000, 300)),
        "paths": paths,
    }))
}

pub fn why_sent_back(state: &State, phase_state: Option<&PhaseState>) -> Option<String> {
    let verdict = phase_state.and_then(|phase_state| phase_state.verdict.as_ref()).or(state.finish.verdict.as_ref());
    let remaining = verdict.filter(|verdict| !verdict.verified).map(describe_remaining);
    let failure = phase_state.and_then(|phase_state| phase_state.failure.clone());
    match (failure, remaining) {
        (Some(failure), Some(remaining)) if failure != remaining => Some(format!("{failure}\n\n{remaining}")),
        (failure, remaining) => failure.or(remaining),
    }
}
