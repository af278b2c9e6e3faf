//! `status --json`, with the keys that goal-mode's automation reads.

use serde_json::{Value, json};

use super::View;
use super::view::Standing;
use crate::journal::{Cause, State, Status};

pub fn status(view: &View) -> Value {
    let state = view.state;
    let status = view.status();
    let budget = view.state.terms.budget();
    let ending = view.ending.as_ref();
    let usage = view.usage;
    let hours = |hours: f64| (hours * 1e6).round() / 1e6;
    let criteria = state.outline.criteria.iter().map(|claim| {
        let standing = view.standing(claim);
        json!({
            "id": claim.id,
            "text": claim.text,
            "kind": if claim.judged { "judged" } else { "proved" },
            "status": match standing { Standing::Proved | Standing::Kept | Standing::Judged => "pass", Standing::Failing => "fail", Standing::Open => "open" },
            "standing": standing.name(),
            "confidence": (standing == Standing::Proved).then_some("HIGH"),
            "evidence": view.evidence(claim).join("; "),
        })
    });
    let checks = state.outline.checks.iter().map(|check| {
        let status = if view.fails(&check.proof) { "fail" } else { view.result(&check.proof).map_or("open", |_| "pass") };
        json!({"name": check.name, "required": check.required, "status": status, "evidence": view.describe(&check.proof)})
    });
    let stays_put = ending.is_some_and(|ending| matches!(ending.cause, Cause::Stop | Cause::Approval));
    let terminal = matches!(status, Status::Complete | Status::Blocked | Status::Failed);
    json!({
        "goal_id": view.place.id,
        "path": view.place.contract,
        "title": state.outline.title,
        "status": status,
        "cause": ending.map(|ending| match ending.cause { Cause::Signal(_) | Cause::Crash => json!("interrupted"), cause => json!(cause) }),
        "reason": ending.map(|ending| &ending.reason),
        "exit_code": ending.map(|ending| ending.exit_code()),
        "next_command": view.next_command(),
        "blocker": view.blocker().map(|ending| &ending.reason),
        "options": view.blocker().map(|ending| ending.options.as_slice()).unwrap_or_default(),
        "should_continue": !terminal && !stays_put,
        "terminal": terminal,
        "planning_level": planning_level(state),
        "current_phase": current_phase(state),
        "phases_total": state.phase_states.len(),
        "phases_remaining": state.phase_states.iter().filter(|phase_state| !phase_state.is_complete()).count(),
        "active_step": active_step(state),
        "steps_remaining_in_phase": state.current().map_or(0, |phase_state| phase_state.phase.pending().count()),
        "iteration": state.iteration,
        "max_iterations": budget.max_iterations,
        "over_iteration_budget": budget.max_iterations.is_some_and(|most| state.iteration >= most),
        "best_iteration": state.proofs.best.map(|(iteration, _)| iteration),
        "cycles": state.infinite.cycles,
        "max_hours": budget.max_hours,
        "elapsed_hours": hours(view.hours()),
        "remaining_hours": budget.max_hours.map(|most| hours((most - view.hours()).max(0.0))),
        "over_time_budget": budget.max_hours.is_some_and(|most| view.hours() >= most),
        "time_by_activity_ms": super::time_log::by_activity(view),
        "started_at": state.started,
        "last_activity": view.last_activity,
        "turns": state.spent.turns,
        "tokens": {"total": usage.tokens(), "input": usage.input, "output": usage.output, "cache_write": usage.cache_write, "cached": usage.cached},
        "agents": super::agents::totals(view).iter().map(|total| total.json()).collect::<Value>(),
        "max_tokens": budget.max_tokens,
        "cost_usd": view.cost(),
        "max_cost_usd": budget.max_cost_usd,
        "criteria_remaining": state.outline.criteria.iter().filter(|claim| !state.holds(claim)).map(|claim| &claim.id).collect::<Vec<_>>(),
        "criteria": criteria.collect::<Value>(),
        "checks": checks.collect::<Value>(),
        "amendments": super::amendments::of_run(state).iter().map(|listed| listed.json()).collect::<Value>(),
        "metrics": super::metrics::of_run(state).iter().map(|row| row.json()).collect::<Value>(),
        "items": super::work_list::json(state),
        "new_tests": state.finish.new_tests.json(),
        "needs": (status == Status::Planned).then(|| super::needs::of_plan(view)),
        "digest": view.digest(),
        "remarks": view.remarks(),
        "branch": state.delivery.branch,
        "pull_request": state.delivery.pull_request,
        "undelivered": state.delivery.undelivered,
        "bundle": state.delivery.bundle.as_ref().map(|bundle| bundle.to_string_lossy()),
        "requests": super::change::requests_json(view),
        "risks": super::change::risks(view),
    })
}

pub fn planning_level(state: &State) -> &'static str {
    match state.phase_states.as_slice() {
        _ if state.iteration > 0 => "executing",
        [] if state.outline.criteria.is_empty() => "none",
        [] => "intake",
        phase_states if phase_states.iter().any(|phase_state| phase_state.needs_plan()) => "master",
        _ => "phase",
    }
}

pub fn current_phase(state: &State) -> u32 {
    state.current().or(state.phase_states.last()).map_or(0, |phase_state| phase_state.phase.number)
}

pub fn active_step(state: &State) -> Option<&str> {
    let phase = &state.current()?.phase;
    Some(&phase.steps.get(phase.pending().next()?)?.text)
}
