//! Gathers the variables of a turn's prompt, and renders it.

use anyhow::Result;
use serde_json::{Value, json};

use super::detail::Detail;
use super::{contract, for_review, metrics, plan, proofs, templates, verifier, work_list};
use crate::config::Role;
use crate::journal::{Mode, State};
use crate::logs::Logs;
use crate::memory;
use crate::run::store::GoalStore;
use crate::run::turn::conversations::SavedConversation;
use crate::run::turn::task::{Task, TurnInput};
use crate::text::clip;
use crate::workspace::access;

const NOTES_SHOWN: usize = 12;

pub struct PromptRenderer<'a> {
    pub goal_store: &'a GoalStore,
    pub logs: &'a Logs,
    pub is_sandboxed: bool,
}

impl PromptRenderer<'_> {
    /// If the turn goes on with an `earlier` conversation, the prompt has only what its agent doesn't know yet.
    pub fn render(&self, input: TurnInput, detail: Detail, earlier: Option<&SavedConversation>) -> Result<String> {
        let goal_store = self.goal_store;
        let task = input.task;
        let shows_memory = detail == Detail::Full && task.role() != Role::Verifier && earlier.is_none();
        let memory = if shows_memory { memory::recall(&goal_store.goal) } else { Vec::new() };

        let mut variables = goal_store.state(|state| self.run_variables(state, task, detail, earlier, &memory));
        contract::add_variables(&goal_store.goal, detail, &mut variables);
        for_review::add_variables(goal_store, input, &mut variables);
        if let Task::Review(verifier_task) = task {
            variables["review"] = verifier::describe(goal_store, verifier_task, detail)?;
        }

        let mut prompt = templates::render(task.role(), &variables)?;
        if let Some(complaint) = input.complaint {
            prompt += &format!(
                "\n## Your last reply could not be used\n\n{}\n\nAnswer again, in the format given above.\n",
                templates::fence_as_data(complaint)
            );
        }
        Ok(prompt)
    }

    fn run_variables(
        &self,
        state: &State,
        task: Task,
        detail: Detail,
        earlier: Option<&SavedConversation>,
        memory: &[String],
    ) -> Value {
        let goal = &self.goal_store.goal;
        let tree = state.tree_of(task.phase());
        let phase_state = task.phase().and_then(|phase| state.phase_state(phase));
        let iteration = if let Task::Work(assignment) = task { assignment.iteration } else { 0 };
        let max_steps = match task {
            Task::Intake { max_steps } | Task::MasterPlan { max_steps } | Task::PhasePlan { max_steps, .. } => {
                max_steps
            }
            Task::Work(_) | Task::Review(_) => 0,
        };
        let may_edit = [goal.contract.may_edit.as_slice(), &state.settings.may_edit].concat();
        let reverted: String =
            state.prompt_context.reverted.iter().map(|file| format!("{}: {}\n", file.path, file.why)).collect();
        json!({
            "continued": earlier.is_some(),
            "knows_rules": earlier.is_some_and(|earlier| earlier.iteration.is_some()),
            "is_up_to_date": earlier.is_some_and(|earlier| earlier.iteration.unwrap_or(0) == state.iteration),
            "tree_changed": earlier.is_some_and(|earlier| earlier.tree != tree),
            "infinite": state.session == Some(Mode::Infinite),
            "new_tests": state.needs_any_new_tests(),
            "cycles": state.cycles.history,
            "criteria": proofs::criteria(state, tree),
            "checks": proofs::checks(state, tree),
            "fixers": proofs::fixers(state),
            "failures": proofs::failures(state, self.logs, phase_state, detail),
            "may_edit": may_edit,
            "allowed_paths": goal.config.allowed_paths,
            "protect": goal.config.protect,
            "sandbox": self.is_sandboxed.then(|| access::worker_instructions(&goal.config.sandbox)),
            "max_steps": max_steps,
            "iteration": iteration,
            "max_iterations": state.settings.budget().max_iterations,
            "plan": plan::phases(state),
            "phase": phase_state.map(|phase_state| plan::phase(phase_state, task.steps())),
            "last": plan::last_work(state, phase_state, task, detail),
            "why_sent_back": plan::why_sent_back(state, phase_state).map(|why| clip(&why, detail.limit(6000, 800))),
            "answers": state.prompt_context.answers,
            "notes": notes(state, memory, detail),
            "reverted": reverted,
            "numbers": metrics::describe(state, phase_state),
            "batch": work_list::describe(state, task.items(), detail),
        })
    }
}

/// This run's latest notes, and then those from `memory`, which users and other goals wrote.
fn notes(state: &State, memory: &[String], detail: Detail) -> String {
    let recalled: Vec<&String> = memory.iter().filter(|note| !state.prompt_context.notes.contains(note)).collect();
    let kept_for_recalled = recalled.len().min(NOTES_SHOWN / 3);
    let own = state.prompt_context.notes.iter().rev().take(NOTES_SHOWN - kept_for_recalled);
    own.chain(recalled).take(detail.limit(NOTES_SHOWN, 0)).map(|note| format!("- {note}\n")).collect()
}
