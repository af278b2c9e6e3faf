//! The baseline run: every proof is run in the work tree, to learn what is green before any work.

use anyhow::{Result, bail};

use super::actions::ProofActions;
use crate::ids::ProofId;
use crate::journal::{EndCause, Ending, Event, Proved};
use crate::process;
use crate::proof::DEFAULT_TIME_LIMIT;
use crate::run::end_session::EndSession;
use crate::run::tree::{WorkDir, ignored_files, items};

pub fn run(proof_actions: &ProofActions) -> Result<()> {
    let goal_store = proof_actions.goal_store;
    let work_dir = WorkDir::work_tree(goal_store);
    let is_first_time = goal_store.state(|state| state.copyable.dependencies.is_none());
    ensure_setup_is_installed(proof_actions, work_dir)?;
    // In the user's own checkout, installing is left to the user.
    let is_users_checkout = !process::is_ci() && !process::is_in_batch();
    if !is_users_checkout && (is_first_time || goal_store.workspace.tree.dependency_folders().is_empty()) {
        proof_actions.run_setup(work_dir)?;
    }
    items::drop_deleted(goal_store)?;

    let unproved: Vec<ProofId> = goal_store.state(|state| {
        let ids = state.goal.proofs.iter().map(|proof| &proof.id);
        ids.filter(|id| state.result(state.tree, id).is_none()).cloned().collect()
    });
    let proved = proof_actions.run(work_dir, None, &proof_actions.proofs_before_work(&unproved))?;
    // This comes after the proofs, since their first run may install things.
    if is_first_time {
        ignored_files::note_dependencies(goal_store)?;
        ignored_files::note_ignored(goal_store)?;
    }
    goal_store.record(Event::Proved(Proved { is_baseline_run: true, ..proved }))
}

/// Without the program that `setup` starts, the finish line could never be passed, and no worker could fix that.
fn ensure_setup_is_installed(proof_actions: &ProofActions, work_dir: WorkDir) -> Result<()> {
    let setup = proof_actions.goal_store.goal.config.setup.as_deref().unwrap_or_default();
    let Some(program) = setup.split_whitespace().next() else { return Ok(()) };
    let is_plain_name = program.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_plain_name || process::find_program(program).is_some() {
        return Ok(());
    }
    // It may be a keyword or a builtin of the shell.
    let lookup = proof_actions
        .with_prover(|prover| prover.run(&format!("command -v {program}"), DEFAULT_TIME_LIMIT, work_dir.location))?;
    if lookup.succeeded() {
        return Ok(());
    }
    let reason = format!("The setup command cannot run because {program} is not installed.");
    let options = vec![
        format!("Install {program}, or add its folder to PATH (cron's is short), then run again"),
        "Change or remove `setup` in goal.config.yml, then run again".into(),
    ];
    bail!(EndSession(Ending::blocked(EndCause::Environment, reason, options)))
}
