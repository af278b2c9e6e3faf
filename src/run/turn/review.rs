//! Asks the verifier about the whole goal, or about a part of it.

use anyhow::Result;
use jiff::Timestamp;

use super::runner::TurnRunner;
use super::task::{Task, VerifierTask, phase_of};
use crate::agent;
use crate::ids::CriterionId;
use crate::journal::{Mode, OBJECTIVE_ID, State, VerdictScope};
use crate::run::store::GoalStore;
use crate::run::tree::{WorkDir, copy_for_agent, guard};
use crate::workspace::{Checkout, CopyPlan, ObjectId, changed_since};

/// Asks about the whole goal, or under `--infinite` only about the finish line's flags.
pub fn verify(turns: &TurnRunner) -> Result<()> {
    let goal_store = turns.goal_store;
    let is_infinite = goal_store.state(|state| state.session == Some(Mode::Infinite));
    review(
        turns,
        WorkDir::work_tree(goal_store),
        if is_infinite { VerdictScope::Suppressions } else { VerdictScope::Goal },
    )?;
    guard::record_drift(goal_store)
}

pub fn review(turns: &TurnRunner, work_dir: WorkDir, scope: VerdictScope) -> Result<()> {
    let verifier_task = turns.goal_store.state(|state| VerifierTask {
        scope,
        tree: state.tree_of(phase_of(scope)),
        fingerprint: state.goal.fingerprint.clone(),
        judged: criteria_to_judge(state, scope),
    });
    let task = Task::Review(&verifier_task);
    match copy_with_original_instructions(turns.goal_store, work_dir, verifier_task.tree)? {
        Some(copy) => turns.consult(task, WorkDir::from(&copy), copy.tree.snapshot()?),
        None => turns.consult(task, work_dir, verifier_task.tree),
    }
}

fn criteria_to_judge(state: &State, scope: VerdictScope) -> Vec<CriterionId> {
    let is_in_scope = |id: &CriterionId| match scope {
        VerdictScope::Goal => true,
        VerdictScope::Phase(phase) => {
            state.phase_state(phase).is_some_and(|phase_state| phase_state.phase.criteria.contains(id))
        }
        VerdictScope::Step(_) | VerdictScope::Suppressions => false,
    };
    let judged = state.goal.criteria.iter().filter(|criterion| criterion.is_judged && is_in_scope(&criterion.id));
    let mut ids: Vec<CriterionId> = judged.map(|criterion| criterion.id.clone()).collect();
    // With nothing proved and nothing judged, nobody would have looked at the objective.
    if scope == VerdictScope::Goal && state.lacks_proof_of_objective() && !state.goal.has_judged_criteria() {
        ids.push(CriterionId::new(OBJECTIVE_ID));
    }
    ids
}

/// A worker could steer the verifier through a file that agents read, such as AGENTS.md. If the run has touched one,
/// this returns a copy of the tree with the originals, for the verifier to work in.
fn copy_with_original_instructions(
    goal_store: &GoalStore,
    work_dir: WorkDir,
    tree: ObjectId,
) -> Result<Option<Checkout>> {
    let workspace = &goal_store.workspace;
    let started = goal_store.state(|state| state.started.unwrap_or_default());
    let mut changes = workspace.store.changed_files(goal_store.baseline_tree(), tree)?;
    changes.retain(|change| agent::is_agent_file(&change.path.to_string_lossy()));
    if changes.is_empty() && !has_new_instructions_on_disk(work_dir, started) {
        return Ok(None);
    }
    let tree = guard::without_changes(&workspace.store, tree, &changes)?;
    let extras = CopyPlan { ignored_files: Vec::new(), ..CopyPlan::everything(workspace, None) };
    copy_for_agent(goal_store, tree, extras).map(Some)
}

/// Such files are often ignored, and so in no snapshot.
fn has_new_instructions_on_disk(work_dir: WorkDir, since: Timestamp) -> bool {
    let paths =
        agent::AGENT_FILES.iter().flat_map(|name| [work_dir.location.dir.join(name), work_dir.folder.root.join(name)]);
    for path in paths.filter(|path| path.exists()) {
        let entries = ignore::WalkBuilder::new(path).standard_filters(false).max_depth(Some(3)).build();
        for entry in entries.flatten() {
            if entry.metadata().is_ok_and(|metadata| !metadata.is_dir() && changed_since(&metadata, since)) {
                return true;
            }
        }
    }
    false
}
