//! Checks that a read-only turn has changed nothing, and makes its outcome from the reply.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};

use super::task::{Task, TurnInput};
use super::{plan_outcome, reply};
use crate::agent::Reply;
use crate::config::{self, Role};
use crate::journal::{EndCause, Ending, TurnOutcome};
use crate::process::Host;
use crate::run::end_session::EndSession;
use crate::run::store::GoalStore;
use crate::run::tree::adopt::{self, RunChanges};
use crate::run::tree::guard;
use crate::text;

#[derive(Default)]
pub struct ReadOnlyGuard {
    /// How often files were found changed after a read-only turn.
    violations: AtomicU32,
    /// Turns run side by side, and must not check and restore the same tree at once.
    lock: Mutex<()>,
}

impl ReadOnlyGuard {
    pub(super) fn violations(&self) -> u32 {
        self.violations.load(Ordering::SeqCst)
    }

    /// Deals with the files that changed during a turn. Returns a complaint if the turn may have changed them.
    /// `earlier_violations` is the count from before the turn.
    pub(super) fn check(
        &self,
        goal_store: &GoalStore,
        host: &Host,
        input: TurnInput,
        earlier_violations: u32,
    ) -> Result<Option<String>> {
        let _one_at_a_time = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        let is_in_work_tree = input.work_dir.folder.root == goal_store.goal.project.root;
        let mut restored = Vec::new();
        if host.sandbox.is_some() && is_in_work_tree {
            keep_users_changes(goal_store, input.task.role())?;
        } else {
            restored = self.restore_if_changed(goal_store, input)?;
        }
        // Any of the turns that were running may be the one that wrote, so none of them counts.
        if self.violations() == earlier_violations {
            return Ok(None);
        }
        Ok(Some(format!("files were changed during a read-only turn, and put back. {}", text::list(&restored, 10))))
    }

    /// Returns the paths that had to be put back.
    fn restore_if_changed(&self, goal_store: &GoalStore, input: TurnInput) -> Result<Vec<String>> {
        let workspace = &goal_store.workspace;
        let folder = input.work_dir.folder;
        let mut changes = goal_store.control_files.revert_changes()?;
        let now = folder.snapshot()?;
        changes.extend(workspace.store.diff(input.tree, now)?);
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        self.violations.fetch_add(1, Ordering::SeqCst);
        if let Some(copy) = guard::set_aside(workspace, &changes)? {
            goal_store.progress.say(&format!("A copy of what was put back is in {}", copy.display()));
        }
        folder.restore(now, input.tree)?;
        Ok(changes.iter().map(|change| workspace.project.display_path(&change.path)).collect())
    }
}

/// The sandbox kept the agent from writing, so any change was made by the user or by a program of theirs.
fn keep_users_changes(goal_store: &GoalStore, role: Role) -> Result<()> {
    let workspace = &goal_store.workspace;
    workspace.backup.accept_changes(&workspace.project)?;
    // Each change during a verifier's turn means a new verdict. It is left to count as drift, which has a limit.
    if role == Role::Verifier {
        return Ok(());
    }

    // No sandbox on Linux can forbid `chmod`, so changes of mode alone are reverted.
    let before = goal_store.current_tree();
    let found = workspace.tree.snapshot()?;
    let mut mode_changes = workspace.store.changed_files(before, found)?;
    mode_changes.retain(|change| change.before.zip(change.after).is_some_and(|(old, new)| old.id == new.id));
    let now = guard::without_changes(&workspace.store, found, &mode_changes)?;
    workspace.tree.restore(found, now)?;
    if now != before {
        adopt::adopt_snapshot(goal_store, now, RunChanges::Unaccepted)?;
    }

    for change in goal_store.control_files.accept_changes()? {
        let path = workspace.project.display_path(&change.path);
        if Path::new(&path) == goal_store.goal.location.contract_path || config::FILES.contains(&path.as_str()) {
            let reason =
                format!("You changed {path} while the {} was at work. The next run starts from it.", role.name());
            bail!(EndSession(Ending::new(EndCause::StepLimit, reason)));
        }
    }
    Ok(())
}

/// The outcome is void if there is a `violation`, the agent failed, or the reply is of no use.
pub fn conclude(
    goal_store: &GoalStore,
    input: TurnInput,
    prompt: &str,
    reply: &Reply,
    violation: Option<String>,
) -> TurnOutcome {
    let outcome = match (violation, &reply.failure) {
        (Some(violation), _) => Err(violation),
        (None, Some(failure)) => Err(failure.message.clone()),
        (None, None) => read_reply(goal_store, input, prompt, &reply.text),
    };
    outcome.unwrap_or_else(|why| TurnOutcome::Unusable(text::one_line(&why, 600)))
}

fn read_reply(goal_store: &GoalStore, input: TurnInput, prompt: &str, text: &str) -> Result<TurnOutcome, String> {
    // A planner that insists on a long plan is let through: the budget still ends the run, and `resume` can raise it.
    let limit = |max_steps| if input.complaint.is_none() { max_steps } else { usize::MAX };
    goal_store.state(|state| match input.task {
        Task::Intake { max_steps } => plan_outcome::of_intake(&goal_store.goal, state, prompt, text, max_steps),
        Task::MasterPlan { max_steps } => plan_outcome::of_master_plan(state, prompt, text, limit(max_steps)),
        Task::PhasePlan { phase, max_steps } => {
            plan_outcome::of_phase_plan(state, prompt, text, phase, limit(max_steps))
        }
        Task::Review(verifier_task) => reply::verdict(prompt, text, verifier_task).map(TurnOutcome::Verdict),
        Task::Work(_) => Err("a worker's turn is not read-only".into()),
    })
}
