//! Makes the outcome of a worker's turn from its changes and its reply.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::reply::{self, WorkReport};
use super::task::{Assignment, TurnInput};
use crate::agent::{FailureKind, Reply};
use crate::ids::ProofId;
use crate::journal::{Edit, State, TurnOutcome, Work, WorkStatus};
use crate::run::store::GoalStore;
use crate::run::tree::guard::{self, ChangedBy};
use crate::run::tree::merge;
use crate::text;
use crate::workspace::{DependencyFingerprint, TrackedFolder, ignored};

/// Reverts what the turn may not change, and merges a batch that ran in a copy into the work tree.
pub fn conclude(
    goal_store: &GoalStore,
    input: TurnInput,
    assignment: Assignment,
    prompt: &str,
    reply: &Reply,
    started: Timestamp,
) -> Result<TurnOutcome> {
    let Assignment { phase, steps, items, iteration, level } = assignment;
    let folder = input.work_dir.folder;
    let is_batch_in_copy = !items.is_empty() && input.work_dir.is_copy();
    let before = if is_batch_in_copy { input.tree } else { goal_store.state(|state| state.tree_of(Some(phase))) };
    let mut edit = guard::enforce(goal_store, folder, before, ChangedBy::Work)?;
    edit.changed_only_ignored = edit.before == edit.after && has_ignored_changes(folder, started);

    let is_refused = reply.failure.as_ref().is_some_and(|failure| failure.kind.is_refusal());
    let mut has_conflict = false;
    if is_batch_in_copy {
        // A turn that the provider broke off goes on in its copy, and is merged when it ends.
        let merged = if is_refused { None } else { merge::merge_batch(goal_store, &edit)? };
        let now = goal_store.current_tree();
        has_conflict = merged.is_none();
        edit = merged.unwrap_or(Edit { before: now, after: now, ..Edit::default() });
    }
    if is_refused {
        return Ok(TurnOutcome::CutShort { phase, edit });
    }

    let report = match &reply.failure {
        Some(failure) if matches!(failure.kind, FailureKind::Stopped | FailureKind::OverBudget) => {
            WorkReport::new(WorkStatus::Interrupted, "The run ended during this turn, so its changes may be half done.")
        }
        _ if has_conflict => WorkReport::new(
            WorkStatus::Conflicted,
            "Another batch had changed the same lines, so this one was dropped.",
        ),
        Some(failure) => WorkReport::new(WorkStatus::Failed, &failure.message),
        None => {
            // Plain text may be a question, or a provider's message, and then nothing was done.
            let has_changed_nothing = edit.before == edit.after && !edit.changed_only_ignored;
            let is_idle = has_changed_nothing && goal_store.state(|state| has_red_proof(state, phase));
            let plain_text_status = if is_idle { WorkStatus::Partial } else { WorkStatus::Done };
            let request_ids: Vec<String> =
                goal_store.state(|state| input.requests(state).iter().map(|request| request.id.clone()).collect());
            reply::work_report(prompt, &reply.text, steps, &request_ids, plain_text_status)
        }
    };
    Ok(TurnOutcome::Work(Arc::new(Work {
        iteration,
        phase,
        steps: steps.to_vec(),
        title: goal_store.state(|state| title(state, assignment)),
        items: items.to_vec(),
        status: report.status,
        summary: report.summary,
        dropped: report.dropped,
        notes: report.notes,
        amends: report.amends,
        for_review: report.for_review,
        escalation_level: level,
        edit,
    })))
}

/// The text of the first step, or for a batch the goal's title and the number of items.
fn title(state: &State, assignment: Assignment) -> String {
    if let Some(phase_state) = state.phase_state(assignment.phase)
        && let Some(&index) = assignment.steps.first()
        && let Some(step) = phase_state.phase.steps.get(index)
    {
        return step.text.clone();
    }
    format!("{} ({})", text::one_line(&state.goal.title, 55), text::count(assignment.items.len(), "item"))
}

fn has_ignored_changes(folder: &TrackedFolder, since: Timestamp) -> bool {
    folder.dependency_folders().iter().any(|path| DependencyFingerprint::changed_since(&folder.root.join(path), since))
        || ignored::has_changed(folder, since)
}

fn has_red_proof(state: &State, phase: u32) -> bool {
    let tree = state.tree_of(Some(phase));
    let is_red = |id: &ProofId| state.result(tree, id).is_some_and(|result| !result.passed);
    state.phase_state(phase).is_some_and(|phase_state| state.proofs_of_phase(phase_state).iter().any(is_red))
}
