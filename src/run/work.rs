//! A worker's turn, and what is made of it.

use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::driver::Spot;
use super::reply::{self, Report};
use super::task::Task;
use super::turn::{Request, Turns};
use super::{guard, work_list};
use crate::agent::{FailureKind, Reply};
use crate::ids::ProofId;
use crate::journal::{Edit, Outcome, State, Work, WorkStatus};
use crate::text;
use crate::workspace::{Dependency, Folder, Id, ignored};

impl Turns<'_> {
    pub fn work(&self, spot: Spot, task: Task) -> Result<()> {
        self.work_from(spot, self.goal_store.state(|state| state.tree_of(task.phase())), task)
    }

    /// `tree` is what the spot holds.
    pub fn work_from(&self, spot: Spot, tree: Id, task: Task) -> Result<()> {
        self.take(Request { task, spot, tree, complaints: &[] }).map(drop)
    }

    pub(super) fn conclude_work(
        &self,
        request: Request,
        prompt: &str,
        reply: &Reply,
        started: Timestamp,
    ) -> Result<Outcome> {
        let Task::Work { phase, steps, items, iteration, level } = request.task else {
            bail!("this is no worker's turn")
        };
        let goal_store = self.goal_store;
        let folder = request.spot.folder;
        let is_batch_in_copy = !items.is_empty() && request.spot.site.copy.is_some();
        let before = if is_batch_in_copy { request.tree } else { goal_store.state(|state| state.tree_of(Some(phase))) };
        let mut edit = guard::guard(goal_store, folder, before, true)?;
        edit.installed = edit.before == edit.after && has_ignored_changes(folder, started);

        let mut has_conflict = false;
        if is_batch_in_copy {
            // A turn that the provider broke off goes on in its copy, and is merged when it ends.
            let is_refused = reply.failure.as_ref().is_some_and(|failure| failure.kind.is_refusal());
            let merged = if is_refused { None } else { work_list::merge(goal_store, &edit)? };
            let now = goal_store.state(|state| state.tree);
            has_conflict = merged.is_none();
            edit = merged.unwrap_or(Edit { before: now, after: now, ..Edit::default() });
        }

        // Plain text may be a question, or a provider's message, and then nothing was done.
        let is_idle = edit.before == edit.after && goal_store.state(|state| is_red(state, phase));
        let if_plain = if is_idle && !edit.installed { WorkStatus::Partial } else { WorkStatus::Done };
        let requests: Vec<String> =
            goal_store.state(|state| request.peoples_requests(state).iter().map(|asked| asked.id.clone()).collect());
        let Report { status, summary, dropped, notes, amends, for_review } = match &reply.failure {
            Some(failure) if failure.kind.is_refusal() => return Ok(Outcome::Refused { phase, edit }),
            Some(failure) if matches!(failure.kind, FailureKind::Stopped | FailureKind::OverBudget) => Report::bare(
                WorkStatus::Interrupted,
                "The run ended during this turn, so its changes may be half done.",
            ),
            _ if has_conflict => Report::bare(
                WorkStatus::Conflicted,
                "Another batch had changed the same lines, so this one was dropped.",
            ),
            Some(failure) => Report::bare(WorkStatus::Failed, &failure.message),
            None => reply::work(prompt, &reply.text, steps, &requests, if_plain),
        };
        let title =
            goal_store.state(|state| Some(state.phase_state(phase)?.phase.steps.get(*steps.first()?)?.text.clone()));
        let title = title.unwrap_or_else(|| {
            let goal = goal_store.state(|state| text::one_line(&state.outline.title, 55));
            format!("{goal} ({})", text::count(items.len(), "item"))
        });
        let steps = steps.to_vec();
        let items = items.to_vec();
        let work = Work {
            iteration,
            phase,
            steps,
            title,
            items,
            status,
            summary,
            dropped,
            notes,
            amends,
            for_review,
            level,
            edit,
        };
        Ok(Outcome::Work(Arc::new(work)))
    }
}

fn has_ignored_changes(folder: &Folder, since: Timestamp) -> bool {
    folder.dependency_folders().iter().any(|path| Dependency::is_newer(&folder.root.join(path), since))
        || ignored::has_changed(folder, since)
}

fn is_red(state: &State, phase: u32) -> bool {
    let tree = state.tree_of(Some(phase));
    let is_red = |id: &ProofId| state.result(tree, id).is_some_and(|result| !result.passed);
    state.phase_state(phase).is_some_and(|phase_state| state.proofs_of_phase(phase_state).iter().any(is_red))
}
