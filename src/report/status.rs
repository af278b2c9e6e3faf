//! The document that `status --json` prints and `status.json` holds.
//!
//! Scripts read it, so the names and the order of the fields are fixed. A batch reads it back from each goal's runner.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::amendments::{self, AmendmentJson, ListedAmendment};
use super::standing::Standing;
use super::work_list::{self, WorkListJson};
use super::{View, agents, change, metrics, prerequisites, remarks, time_log};
use crate::ids::{CriterionId, GoalId};
use crate::journal::{EndCause, Ending, Status};
use crate::proof::{ResolvedCheck, ResolvedCriterion};

#[derive(Serialize, Deserialize)]
pub struct StatusReport {
    pub goal_id: GoalId,
    path: String,
    pub title: String,
    pub status: String,
    cause: Option<String>,
    pub reason: Option<String>,
    pub exit_code: Option<u8>,
    pub next_command: String,
    pub blocker: Option<String>,
    options: Vec<String>,
    /// Whether a scheduled `run` would get the goal any further.
    should_continue: bool,
    terminal: bool,
    planning_level: String,
    current_phase: u32,
    phases_total: usize,
    phases_remaining: usize,
    active_step: Option<String>,
    steps_remaining_in_phase: usize,
    pub iteration: u32,
    max_iterations: Option<u32>,
    over_iteration_budget: bool,
    best_iteration: Option<u32>,
    cycles: u32,
    max_hours: Option<f64>,
    elapsed_hours: f64,
    remaining_hours: Option<f64>,
    over_time_budget: bool,
    time_by_activity_ms: Value,
    started_at: Option<jiff::Timestamp>,
    last_activity: Option<jiff::Timestamp>,
    turns: u32,
    tokens: TokensJson,
    agents: Vec<AgentJson>,
    max_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    max_cost_usd: Option<f64>,
    criteria_remaining: Vec<CriterionId>,
    criteria: Vec<CriterionJson>,
    checks: Vec<CheckJson>,
    amendments: Vec<AmendmentJson>,
    metrics: Vec<MetricJson>,
    items: Option<WorkListJson>,
    new_tests: Value,
    /// What the run will need from the user. Only a PLANNED goal has this.
    needs: Option<Vec<String>>,
    pub digest: Option<String>,
    remarks: Vec<String>,
    pub branch: Option<String>,
    pub pull_request: Option<String>,
    pub undelivered: Option<String>,
    pub bundle: Option<String>,
    requests: Vec<RequestJson>,
    risks: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct TokensJson {
    total: u64,
    input: u64,
    output: u64,
    cache_write: u64,
    cached: u64,
}

#[derive(Serialize, Deserialize)]
struct AgentJson {
    name: String,
    turns: usize,
    steps_solved: usize,
    tokens: u64,
    cost_usd: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct CriterionJson {
    id: CriterionId,
    text: String,
    kind: String,
    status: String,
    standing: String,
    confidence: Option<String>,
    evidence: String,
}

#[derive(Serialize, Deserialize)]
struct CheckJson {
    name: String,
    required: bool,
    status: String,
    evidence: String,
}

#[derive(Serialize, Deserialize)]
struct MetricJson {
    criterion: String,
    baseline: Option<f64>,
    best: Option<f64>,
    latest: Option<f64>,
    target: Option<f64>,
    noisy: bool,
}

#[derive(Serialize, Deserialize)]
struct RequestJson {
    id: String,
    text: String,
    author: Option<String>,
    done: bool,
    reply: Option<String>,
}

impl StatusReport {
    pub fn to_json(&self) -> Value {
        json!(self)
    }
}

pub fn status(view: &View) -> StatusReport {
    let state = view.state;
    let status = view.status();
    let budget = state.settings.budget();
    let ending = view.ending.as_ref();
    let usage = view.usage;
    let is_terminal = matches!(status, Status::Complete | Status::Blocked | Status::Failed);
    let waits_for_user = matches!(view.cause(), Some(EndCause::Stop | EndCause::Approval));
    StatusReport {
        goal_id: view.location.id.clone(),
        path: view.location.contract_path.to_string_lossy().into_owned(),
        title: state.goal.title.clone(),
        status: status.to_string(),
        cause: view.cause().map(|cause| cause_name(cause).into()),
        reason: ending.map(|ending| ending.reason.clone()),
        exit_code: ending.map(Ending::exit_code),
        next_command: view.next_command(),
        blocker: view.blocker().map(|ending| ending.reason.clone()),
        options: view.blocker().map(|ending| ending.options.clone()).unwrap_or_default(),
        should_continue: !is_terminal && !waits_for_user,
        terminal: is_terminal,
        planning_level: view.planning_level().into(),
        current_phase: view.current_phase(),
        phases_total: state.phase_states.len(),
        phases_remaining: state.phase_states.iter().filter(|phase_state| !phase_state.is_complete()).count(),
        active_step: view.active_step().map(String::from),
        steps_remaining_in_phase: state
            .current_phase()
            .map_or(0, |phase_state| phase_state.phase.pending_steps().count()),
        iteration: state.iteration,
        max_iterations: budget.max_iterations,
        over_iteration_budget: budget.max_iterations.is_some_and(|limit| state.iteration >= limit),
        best_iteration: state.proofs.best_iteration.map(|best| best.iteration),
        cycles: state.cycles.started,
        max_hours: budget.max_hours,
        elapsed_hours: round_hours(view.hours()),
        remaining_hours: budget.max_hours.map(|limit| round_hours((limit - view.hours()).max(0.0))),
        over_time_budget: budget.max_hours.is_some_and(|limit| view.hours() >= limit),
        time_by_activity_ms: json!(time_log::by_activity(view)),
        started_at: state.started,
        last_activity: view.last_activity,
        turns: state.spent.turns,
        tokens: TokensJson {
            total: usage.tokens(),
            input: usage.input,
            output: usage.output,
            cache_write: usage.cache_write,
            cached: usage.cached,
        },
        agents: agents::totals(view).into_iter().map(agent_json).collect(),
        max_tokens: budget.max_tokens,
        cost_usd: view.cost(),
        max_cost_usd: budget.max_cost_usd,
        criteria_remaining: view.open_criteria().map(|criterion| criterion.id.clone()).collect(),
        criteria: state.goal.criteria.iter().map(|criterion| criterion_json(view, criterion)).collect(),
        checks: state.goal.checks.iter().map(|check| check_json(view, check)).collect(),
        amendments: amendments::of_run(state).iter().map(ListedAmendment::to_json).collect(),
        metrics: metrics::summaries(state).into_iter().map(metric_json).collect(),
        items: work_list::to_json(state),
        new_tests: state.finish.new_tests.json(),
        needs: (status == Status::Planned).then(|| prerequisites::after_plan(view)),
        digest: view.digest(),
        remarks: remarks::all(view),
        branch: state.delivery.branch.clone(),
        pull_request: state.delivery.pull_request.clone(),
        undelivered: state.delivery.failure.clone(),
        bundle: state.delivery.bundle.as_ref().map(|bundle| bundle.to_string_lossy().into_owned()),
        requests: state.requests.all.iter().map(request_json).collect(),
        risks: change::risks(view),
    }
}

/// How a criterion is decided, as `status --json` and the receipt name it.
pub fn criterion_kind(criterion: &ResolvedCriterion) -> &'static str {
    if criterion.is_judged { "judged" } else { "proved" }
}

fn cause_name(cause: EndCause) -> &'static str {
    match cause {
        EndCause::Verified => "verified",
        EndCause::Planned => "planned",
        EndCause::Budget => "budget",
        EndCause::NeedsHuman => "needs_human",
        EndCause::Review => "review",
        EndCause::Environment => "environment",
        EndCause::StepLimit => "step_limit",
        EndCause::Deadline => "deadline",
        EndCause::Quota => "quota",
        EndCause::Cycles => "cycles",
        EndCause::Stop => "stop",
        EndCause::Approval => "approval",
        EndCause::Signal(_) | EndCause::Crash => "interrupted",
    }
}

fn round_hours(hours: f64) -> f64 {
    (hours * 1e6).round() / 1e6
}

fn pass_or_fail(standing: Standing) -> &'static str {
    match standing {
        Standing::Proved | Standing::Kept | Standing::Judged => "pass",
        Standing::Failing => "fail",
        Standing::Open => "open",
    }
}

fn criterion_json(view: &View, criterion: &ResolvedCriterion) -> CriterionJson {
    let standing = view.standing(criterion);
    CriterionJson {
        id: criterion.id.clone(),
        text: criterion.text.clone(),
        kind: criterion_kind(criterion).into(),
        status: pass_or_fail(standing).into(),
        standing: standing.name().into(),
        confidence: (standing == Standing::Proved).then(|| "HIGH".into()),
        evidence: view.evidence(criterion).join("; "),
    }
}

fn check_json(view: &View, check: &ResolvedCheck) -> CheckJson {
    CheckJson {
        name: check.name.clone(),
        required: check.required,
        status: pass_or_fail(view.check_standing(check)).into(),
        evidence: view.describe_proof(&check.proof),
    }
}

fn agent_json(total: agents::AgentTotal) -> AgentJson {
    AgentJson {
        name: total.name,
        turns: total.turns,
        steps_solved: total.steps_solved,
        tokens: total.usage.tokens(),
        cost_usd: total.usage.cost_usd,
    }
}

fn metric_json(metric: metrics::MetricSummary) -> MetricJson {
    MetricJson {
        criterion: metric.criterion,
        baseline: metric.baseline,
        best: metric.best,
        latest: metric.latest,
        target: metric.target,
        noisy: metric.is_noisy,
    }
}

fn request_json(tracked: &crate::journal::RequestState) -> RequestJson {
    RequestJson {
        id: tracked.request.id.clone(),
        text: tracked.request.text.clone(),
        author: tracked.request.author.clone(),
        done: tracked.is_done(),
        reply: tracked.reply.clone(),
    }
}
