//! Fills the prompts in `templates/prompts`. What never changes comes first, so that providers' caches hit.

mod contract;
mod for_review;
mod metrics;
mod work_list;

use std::sync::LazyLock;

use anyhow::Result;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::GoalStore;
use super::conversations::Thread;
use super::reply::VerifierTask;
use super::task::Task;
use super::turn::Request;
use crate::config::Role;
use crate::contract::{Author, StepState};
use crate::ids::ProofId;
use crate::journal::{ItemState, Mode, PhaseState, Scope, State, WorkStatus};
use crate::logs::Logs;
use crate::text::{self, clip};

const FAILURES_SHOWN: usize = 4;
const STEPS_SHOWN: usize = 12;
const NOTES_SHOWN: usize = 12;

/// A prompt that overflowed the model's context is sent again in brief.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Full,
    Brief,
}

pub struct Prompts<'a> {
    pub goal_store: &'a GoalStore,
    pub logs: &'a Logs,
    pub is_confined: bool,
}

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = crate::text::templates();
    templates.add_filter("data", |text: &str| data(text));
    templates.set_loader(|name| -> Result<Option<String>, _> {
        let source = match name {
            "opening" => include_str!("../../../templates/prompts/opening.md"),
            "relay" => include_str!("../../../templates/prompts/relay.md"),
            "plan-rules" => include_str!("../../../templates/prompts/plan-rules.md"),
            "worker-rules" => include_str!("../../../templates/prompts/worker-rules.md"),
            "intake" => include_str!("../../../templates/prompts/intake.md"),
            "planner" => include_str!("../../../templates/prompts/planner.md"),
            "phase-planner" => include_str!("../../../templates/prompts/phase-planner.md"),
            "worker" => include_str!("../../../templates/prompts/worker.md"),
            "verifier" => include_str!("../../../templates/prompts/verifier.md"),
            _ => return Ok(None),
        };
        Ok(Some(source.into()))
    });
    templates
});

/// Fences text so that nothing in it can close the fence.
fn data(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(3) + 1);
    format!("{fence}data\n{}\n{fence}", text.trim_end())
}

/// Added to a prompt whose last reply was of no use.
fn again(why: &str) -> String {
    format!("\n## Your last reply could not be used\n\n{}\n\nAnswer again, in the format given above.\n", data(why))
}

impl Prompts<'_> {
    /// With a `thread`, only what its agent doesn't know yet.
    pub fn render(&self, request: Request, detail: Detail, thread: Option<&Thread>) -> Result<String> {
        let goal = &self.goal_store.goal;
        let full = detail == Detail::Full;
        let task = request.task;
        let role = task.role();
        let phase_number = task.phase();
        let (steps, iteration, room) = match task {
            Task::Work { steps, iteration, .. } => (steps, iteration, 0),
            Task::Intake { room } | Task::MasterPlan { room } | Task::PhasePlan { room, .. } => (&[][..], 0, room),
            Task::Review { .. } => (&[][..], 0, 0),
        };
        let own_iteration = thread.and_then(|thread| thread.iteration);
        let memory =
            if full && role != Role::Verifier && thread.is_none() { crate::memory::recall(goal) } else { Vec::new() };
        let mut context = self.goal_store.state(|state| {
            let phase_state = phase_number.and_then(|phase| state.phase_state(phase));
            let recalled: Vec<&String> = memory.iter().filter(|note| !state.relay.notes.contains(note)).collect();
            // A third of the room is kept for what people and other goals have noted.
            let notes = state.relay.notes.iter().rev().take(NOTES_SHOWN - recalled.len().min(NOTES_SHOWN / 3)).chain(recalled);
            let last = phase_state.and_then(|phase_state| phase_state.last_work.as_ref()).or(state.relay.recent.back());
            let is_up_to_date = thread.is_some() && own_iteration.unwrap_or(0) == state.iteration;
            json!({
                "continued": thread.is_some(),
                "knows_rules": own_iteration.is_some(),
                "is_up_to_date": is_up_to_date,
                "tree_changed": thread.is_some_and(|thread| thread.tree != state.tree_of(phase_number)),
                "infinite": state.session == Some(Mode::Infinite),
                "new_tests": state.needs_any_new_tests(),
                "cycles": state.infinite.cycle_history,
                "criteria": self.criteria(state, phase_number),
                "checks": checks(state, phase_number),
                "fixers": state.proofs.fixes.keys().filter_map(|id| state.outline.label(id)?.fix.as_ref()).map(|fix| text::one_line(fix, 300)).collect::<Value>(),
                "may_edit": ([goal.contract.may_edit.as_slice(), &state.terms.may_edit].concat()),
                "allowed_paths": goal.config.allowed_paths,
                "protect": goal.config.protect,
                "sandbox": self.is_confined.then(|| crate::workspace::access::advice(&goal.config.sandbox)),
                "room": room,
                "iteration": iteration,
                "max_iterations": state.terms.budget().max_iterations,
                "plan": state.phase_states.iter().map(|phase_state| json!({"number": phase_state.phase.number, "name": phase_state.phase.name, "complete": phase_state.is_complete()})).collect::<Value>(),
                "phase": phase_state.map(|phase_state| phase(phase_state, steps)),
                "answers": state.relay.answers,
                "notes": notes.take(if full { NOTES_SHOWN } else { 0 }).map(|note| format!("- {note}\n")).collect::<String>(),
                "last": last.map(|work| json!({
                    "title": work.title,
                    "unfinished": work.status != WorkStatus::Done && phase_number == Some(work.phase) && steps.first() == work.steps.first() && !state.metrics.was_rolled_back(work.iteration),
                    "blocked": matches!(work.status, WorkStatus::Blocked(_)),
                    "summary": clip(&work.summary, if full { 2000 } else { 300 }),
                    "paths": if work.edit.files > work.edit.paths.len() { format!("{} and more", work.edit.paths.join(", ")) } else { work.edit.paths.join(", ") },
                })),
                "reverted": state.relay.reverted.iter().map(|reverted| format!("{}: {}\n", reverted.path, reverted.why)).collect::<String>(),
                "setback": setback(state, phase_state).map(|text| clip(&text, if full { 6000 } else { 800 })),
                "failures": self.failures(state, phase_state, detail),
                "numbers": metrics::describe(state, phase_state),
                "batch": work_list::describe(state, task.items(), detail),
            })
        });
        contract::describe(goal, detail, &mut context);
        for_review::describe(self.goal_store, request, &mut context);
        if let Task::Review { verifier_task, .. } = task {
            context["review"] = self.review_context(verifier_task, detail)?;
        }
        let complaint = request.complaints.last().map(|why| again(why)).unwrap_or_default();
        Ok(TEMPLATES.get_template(role.name())?.render(Serde(&context))?.trim_start().to_owned() + &complaint)
    }

    fn criteria(&self, state: &State, phase_number: Option<u32>) -> Value {
        let tree = state.tree_of(phase_number);
        let describe = |claim: &crate::proof::Claim| {
            let proofs = claim.proofs.iter().filter_map(|id| Some(proof(state, tree, state.outline.label(id)?)));
            json!({"id": claim.id, "text": claim.text, "judged": claim.judged, "proofs": proofs.collect::<Value>()})
        };
        state.outline.criteria.iter().map(describe).collect()
    }

    /// The phase's own proofs first.
    fn failures(&self, state: &State, phase_state: Option<&PhaseState>, detail: Detail) -> Value {
        let tree = state.tree_of(phase_state.map(|phase_state| phase_state.phase.number));
        let own: Vec<&ProofId> = phase_state
            .into_iter()
            .flat_map(|phase_state| state.outline.proofs_of(&phase_state.phase.criteria))
            .collect();
        let needed = state.needed();
        let everything = state.outline.criteria.is_empty() || state.session == Some(Mode::Infinite);
        let is_last = state.phase_states.iter().filter(|phase_state| !phase_state.is_complete()).count() <= 1;
        let matters = |id: &ProofId| {
            everything
                || own.contains(&id)
                || state.proofs.green.contains(id)
                || (needed.contains(id) && (phase_state.is_none() || is_last))
        };
        // Each batch comes with its own errors.
        let has_open_items = state.list.with_state(ItemState::Open).next().is_some();
        let mut red: Vec<_> = state
            .outline
            .proofs
            .iter()
            .filter(|label| matters(&label.id) && (label.items.is_none() || !has_open_items))
            .filter_map(|label| Some((label, state.result(tree, &label.id).filter(|result| !result.passed)?)))
            .collect();
        red.sort_by_key(|(label, _)| !own.contains(&&label.id));
        let shown = red.into_iter().take(if detail == Detail::Full { FAILURES_SHOWN } else { 1 });
        let describe = |(label, result): (&crate::proof::Label, &std::sync::Arc<crate::proof::ProofResult>)| {
            let output = if detail == Detail::Full { result.excerpt.clone() } else { clip(&result.excerpt, 600) };
            let log = (!result.log.is_empty() && result.excerpt.len() > 1500).then(|| self.logs.path(&result.log));
            json!({"name": label.name, "why": result.why, "regressed": state.proofs.green.contains(&label.id), "output": format!("$ {}\n{output}", label.command), "log": log})
        };
        shown.map(describe).collect()
    }

    fn review_context(&self, verifier_task: &VerifierTask, detail: Detail) -> Result<Value> {
        let workspace = &self.goal_store.workspace;
        let (from, scope) = self.goal_store.state(|state| match verifier_task.scope {
            Scope::Step(phase) => (
                state
                    .phase_state(phase)
                    .and_then(|phase_state| Some(phase_state.last_work.as_ref()?.edit.before))
                    .unwrap_or(state.baseline.tree),
                "step",
            ),
            Scope::Phase(_) => (state.baseline.tree, "phase"),
            Scope::Goal => (state.baseline.tree, "goal"),
            Scope::Suppressions => (state.baseline.tree, "suppressions"),
        });
        let most = if detail == Detail::Full { 30_000 } else { 3_000 };
        let diff = workspace.store.patch(from, verifier_task.tree, most, &|path| workspace.project.relative(path))?;
        let (flags, amendments) = self.goal_store.state(|state| match verifier_task.scope {
            Scope::Goal | Scope::Suppressions => findings(state, most),
            Scope::Step(_) | Scope::Phase(_) => Default::default(),
        });
        let new_tests = self.goal_store.state(|state| state.current_gate()?.new_tests.in_words());
        let outputs: String = self.goal_store.state(|state| {
            let judged = state
                .outline
                .proofs_of(&verifier_task.judged)
                .filter_map(|id| Some((state.outline.label(id)?, state.result(verifier_task.tree, id)?)));
            judged
                .filter(|(_, result)| !result.excerpt.is_empty())
                .take(10)
                .map(|(label, result)| format!("$ {}\n{}\n", label.command, result.excerpt))
                .collect()
        });
        Ok(
            json!({"scope": scope, "judged": verifier_task.judged, "new_tests": new_tests, "diff": diff, "outputs": outputs, "flags": flags, "amendments": amendments}),
        )
    }
}

/// The finish line's flags and amendments, for the verifier.
fn findings(state: &State, most: usize) -> (String, String) {
    let Some(gate) = state.current_gate() else { return Default::default() };
    let flags =
        gate.flags().take(200).map(|flag| format!("{} {} {} ({})\n", flag.label, flag.place(), flag.text, flag.reason));
    let amendments = gate.amendments().filter(|amendment| !amendment.is_allowed).map(|amendment| {
        let why = state.finish.declaration(&amendment.subject).map_or("none was given", String::as_str);
        let old_code = amendment.old_code.map_or("", |outcome| outcome.in_words());
        format!(
            "{}: {} {old_code}\nThe worker's reason: {why}\n{}\n\n",
            amendment.subject,
            amendment.reason,
            clip(&amendment.diff, 1500)
        )
    });
    (flags.collect(), clip(&amendments.collect::<String>(), most))
}

fn proof(state: &State, tree: crate::workspace::Id, label: &crate::proof::Label) -> Value {
    let status = match state.result(tree, &label.id) {
        _ if label.items.is_some() => format!("the items stand at {}", state.list.progress()),
        None => "has not run yet".into(),
        Some(result) if result.passed => "passes".into(),
        Some(_) => "fails".into(),
    };
    json!({
        "name": label.name,
        "command": text::one_line(&label.command, 300),
        "expected": label.expected,
        "status": status,
        "runs_tests": state.runs_tests(&label.id),
        "new_tests": state.needs_new_tests(&label.id),
    })
}

fn checks(state: &State, phase_number: Option<u32>) -> Value {
    let describe = |check: &crate::proof::CheckEntry| {
        let mut described = proof(state, state.tree_of(phase_number), state.outline.label(&check.proof)?);
        described["name"] = json!(check.name);
        described["required"] = json!(check.required);
        described["needed"] = json!(check.required || state.proofs.green.contains(&check.proof));
        described["listed"] = json!(
            state.session != Some(Mode::Infinite)
                && state.outline.criteria.iter().any(|claim| claim.proofs.contains(&check.proof))
        );
        Some(described)
    };
    state.outline.checks.iter().filter_map(describe).collect()
}

fn phase(phase_state: &PhaseState, assigned: &[usize]) -> Value {
    let steps = || phase_state.phase.steps.iter().enumerate();
    let mine = steps()
        .filter(|(index, _)| assigned.contains(index))
        .map(|(_, step)| json!({"text": step.text, "droppable": step.by == Author::Planner}));
    let later =
        steps().filter(|(index, step)| step.state == StepState::Pending && !assigned.contains(index)).take(STEPS_SHOWN);
    let done: Vec<String> = steps()
        .rev()
        .filter(|(_, step)| step.state == StepState::Done)
        .take(4)
        .map(|(_, step)| clip(&step.text, 200))
        .collect();
    json!({
        "number": phase_state.phase.number,
        "name": phase_state.phase.name,
        "criteria": phase_state.phase.criteria,
        "again": phase_state.cycle > 0,
        "stalled": phase_state.replanned,
        "steps": mine.collect::<Value>(),
        "later": later.map(|(_, step)| clip(&step.text, 200)).collect::<Value>(),
        "done": done.into_iter().rev().collect::<Value>(),
    })
}

/// Why the work has come back.
fn setback(state: &State, phase_state: Option<&PhaseState>) -> Option<String> {
    let review = phase_state
        .and_then(|phase_state| phase_state.review.as_ref())
        .or(state.finish.verdict.as_ref())
        .filter(|verdict| !verdict.verified);
    let remaining =
        review.map(|verdict| format!("The verifier found work remaining:\n- {}", verdict.remaining.join("\n- ")));
    let reopened = phase_state.and_then(|phase_state| phase_state.failure.clone());
    match (reopened, remaining) {
        (Some(reopened), Some(remaining)) if reopened != remaining => Some(format!("{reopened}\n\n{remaining}")),
        (reopened, remaining) => reopened.or(remaining),
    }
}
