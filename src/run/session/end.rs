//! Ends a session, however its loop stopped.

use anyhow::{Result, bail};

use super::running::Session;
use crate::error::Explanation;
use crate::journal::{EndCause, Ending, Status};
use crate::proof::Interrupted;
use crate::run::close::close_session;
use crate::run::end_session::EndSession;
use crate::run::store::{GoalStore, snapshots};
use crate::run::tree::{best, guard, merge};
use crate::text;
use crate::workspace::MachineChanges;

/// Turns the error that broke the loop into an ending, so that every run ends with a status.
pub fn ending_for(session: &Session, error: &anyhow::Error) -> Ending {
    if let Some(EndSession(ending)) = error.downcast_ref::<EndSession>() {
        return ending.clone();
    }
    if let Err(EndSession(ending)) = session.budget.ensure_may_run(&session.host.stop)
        && (error.is::<Interrupted>() || session.host.stop.reason().is_some())
    {
        return ending;
    }
    let reason = session.host.secrets.redact(&Explanation::of(error).to_string());
    Ending::blocked(EndCause::Environment, reason, Vec::new())
}

/// Puts the work tree in order, and journals the ending. If that fails, the session stays open, and the next run
/// recovers it as it would a crash.
pub fn end_session(session: &Session, ending: Ending) -> Result<()> {
    let goal_store = &session.goal_store;
    let tidied = tidy_work_tree(goal_store, &ending);
    let ending = match goal_store.state(|state| state.previous_ending.clone()) {
        // The session only proved a blocked goal again, and did not get it past the finish line.
        Some(earlier) if !matches!(ending.cause, EndCause::Verified | EndCause::Review) => earlier,
        _ => with_sandbox_notes(session, ending),
    };
    if goal_store.workspace.store.has_grown() && tidied.is_ok() {
        // Pruning only saves space, and the next session tries again.
        let _ = snapshots::prune(goal_store, &session.filtered_copy);
    }
    if ending.cause != EndCause::Verified {
        session.conversations.save();
    }
    if let Err(error) = tidied.and_then(|()| close_session(goal_store, ending)) {
        let reason =
            format!("The run could not save its state: {}. No finished work is lost.", Explanation::of(&error));
        bail!(EndSession(Ending::blocked(
            EndCause::Environment,
            reason,
            vec!["Free some disk space, then run again".into()]
        )));
    }
    Ok(())
}

fn tidy_work_tree(goal_store: &GoalStore, ending: &Ending) -> Result<()> {
    merge::merge_all_lanes(goal_store)?;
    guard::record_drift(goal_store)?;
    best::leave_best_tree(goal_store, ending)
}

/// Blocks a COMPLETE ending if a turn changed the machine, and adds to an unfinished one what the sandbox denied.
fn with_sandbox_notes(session: &Session, mut ending: Ending) -> Ending {
    let changes = MachineChanges::of(&session.goal_store.goal.project, session.goal_store.id());
    let paths = changes.list();
    if ending.cause == EndCause::Verified && !paths.is_empty() {
        changes.clear();
        let reason = format!(
            "The proofs pass, but perhaps only on this machine: programs or packages outside the project changed during a turn, in {}.",
            text::list(&paths, 5)
        );
        let options = [
            "Undo those changes, then `visidog resume --answer \"Declare what you need in the project\"`",
            "If the changes are yours, or the project declares them: `visidog resume`",
            "To let turns change those places, list them under `sandbox.writable`, then `visidog resume`",
        ];
        return Ending::blocked(EndCause::NeedsHuman, reason, options.map(String::from).into());
    }
    if matches!(ending.status(), Status::Blocked | Status::Failed | Status::Continue) {
        for denial in session.host.denials.latest().iter().map(ToString::to_string) {
            if !ending.reason.contains(&denial) {
                ending.reason += &format!(" {denial}");
            }
        }
    }
    ending
}
