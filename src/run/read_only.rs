//! A turn that may only read: sandboxed, compared afterwards, and asked again if its reply is of no use.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::allowance::Halt;
use super::driver::Spot;
use super::guard::set_aside;
use super::task::Task;
use super::turn::{Request, Turns};
use super::{adopt, planning, reply};
use crate::agent::Reply;
use crate::config::{self, Role};
use crate::journal::{Cause, Ending, Outcome};
use crate::text;
use crate::workspace::{Change, Id};

const ATTEMPTS: u32 = 3;
/// Turns run side by side, and each compares the same tree afterwards.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

impl Turns<'_> {
    /// `tree` is what the spot holds, and must still hold afterwards.
    pub fn consult(&self, task: Task, spot: Spot, tree: Id) -> Result<()> {
        let mut complaints = Vec::new();
        for _ in 0..ATTEMPTS {
            let Outcome::Void(why) = self.take(Request { task, spot, tree, complaints: &complaints })? else {
                return Ok(());
            };
            self.allowance.check(&self.host.stop)?;
            complaints.push(why);
        }
        let role = task.role();
        let complaint = complaints.pop().unwrap_or_default();
        let reason = format!("The {} gave no usable reply in {ATTEMPTS} turns. The last: {complaint}", role.name());
        let is_denied = ["Permission denied", "EACCES", "not permitted"].iter().any(|sign| complaint.contains(sign));
        let sandbox = is_denied.then(|| {
            "This turn may write only to temporary folders and caches. Name the agent's file or folder in `sandbox.writable` in goal.config.yml, then `visidog resume`".to_owned()
        });
        let options = [
            "Try again, or with another agent or model: `visidog resume --agent NAME`".into(),
            format!("Read its transcripts in {}, fix the cause, then `visidog resume`", self.logs.path("").display()),
            "Write the criteria or the plan in GOAL.md yourself, then `visidog run`".into(),
        ];
        Err(Halt(Ending::blocked(Cause::NeedsHuman, reason, sandbox.into_iter().chain(options).collect())).into())
    }

    /// `disturbances` is their number from before the turn.
    pub(super) fn conclude_question(
        &self,
        request: Request,
        prompt: &str,
        reply: &Reply,
        disturbances: u32,
    ) -> Result<Outcome> {
        let Request { task, spot, tree, complaints } = request;
        let changed = match self.host.sandbox.is_some() && spot.folder.root == self.goal_store.goal.project.root {
            true => self.keep_persons_changes(task.role()).map(|()| String::new())?,
            false => self.restore_if_changed(spot, tree)?,
        };
        // A planner that insists is let through: the budget still ends the run, and `resume` can raise it.
        let room = |room| if complaints.is_empty() { room } else { usize::MAX };
        let text = &reply.text;
        let read = self.goal_store.state(|state| match (&reply.failure, task) {
            // Turns run side by side, and any of them may be the one that wrote.
            _ if self.disturbances.load(Ordering::SeqCst) != disturbances => {
                Err(format!("files were changed during a read-only turn, and put back. {changed}"))
            }
            (Some(failure), _) => Err(failure.message.clone()),
            (None, Task::Intake { room }) => planning::read_intake(&self.goal_store.goal, state, prompt, text, room),
            (None, Task::MasterPlan { room: most }) => planning::read_master_plan(state, prompt, text, room(most)),
            (None, Task::PhasePlan { phase, room: most }) => {
                planning::read_steps(state, prompt, text, phase, room(most))
            }
            (None, Task::Review { verifier_task, .. }) => reply::verdict(prompt, text, verifier_task),
            (None, Task::Work { .. }) => Err("a worker's turn is no question".into()),
        });
        Ok(read.unwrap_or_else(|why| Outcome::Void(text::one_line(&why, 600))))
    }

    /// The sandbox shows that the agent changed nothing, so what has changed is a person's doing, or their server's.
    fn keep_persons_changes(&self, role: Role) -> Result<()> {
        let goal_store = &self.goal_store;
        let workspace = &self.goal_store.workspace;
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        workspace.saved.accept_changes(&workspace.project)?;
        // Each change means a new verdict. It stays, but counts as drift, which is bounded.
        if role == Role::Verifier {
            return Ok(());
        }
        let known = goal_store.state(|state| state.tree);
        let found = workspace.tree.snapshot()?;
        // No sandbox on Linux can forbid `chmod`.
        let mut modes = workspace.store.changed_files(known, found)?;
        modes.retain(|change| change.before.zip(change.after).is_some_and(|(before, after)| before.id == after.id));
        let now = workspace.store.edit(found, &modes.iter().map(Change::reverted).collect::<Vec<_>>())?;
        workspace.tree.restore(found, now)?;
        if now != known {
            adopt::adopt_snapshot(goal_store, now, false)?;
        }

        let is_rule =
            |path: &String| Path::new(path) == goal_store.goal.place.contract || config::FILES.contains(&path.as_str());
        let sealed = goal_store.seal.accept()?;
        match sealed.iter().map(|change| workspace.project.relative(&change.path)).find(is_rule) {
            Some(path) => {
                let reason =
                    format!("You changed {path} while the {} was at work. The next run starts from it.", role.name());
                Err(Halt(Ending::new(Cause::StepLimit, reason)).into())
            }
            None => Ok(()),
        }
    }

    /// The paths that had to be put back.
    fn restore_if_changed(&self, spot: Spot, tree: Id) -> Result<String> {
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let workspace = &self.goal_store.workspace;
        let mut changes = self.goal_store.seal.put_back()?;
        let now = spot.folder.snapshot()?;
        changes.extend(workspace.store.diff(tree, now)?);
        if changes.is_empty() {
            return Ok(String::new());
        }
        self.disturbances.fetch_add(1, Ordering::SeqCst);
        if let Some(copy) = set_aside(workspace, &changes)? {
            self.goal_store.progress.say(&format!("A copy of what was put back is in {}", copy.display()));
        }
        spot.folder.restore(now, tree)?;
        Ok(text::list(&changes.iter().map(|change| workspace.project.relative(&change.path)).collect::<Vec<_>>(), 10))
    }
}
