//! A worker's turn, and what is made of it.

use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::driver::Spot;
use super::guard;
use super::reply::{self, Report};
use super::task::Task;
use super::turn::{Request, Turns};
use crate::agent::{FailureKind, Reply};
use crate::journal::{Outcome, State, Work, WorkStatus};
use crate::workspace::{Dependency, Folder, ignored};

impl Turns<'_> {
    pub fn work(&self, spot: Spot, task: Task) -> Result<()> {
        let tree = self.desk.state(|state| state.tree_of(task.phase()));
        self.take(Request { task, spot, tree, complaints: &[] }).map(drop)
    }

    pub(super) fn conclude_work(
        &self,
        request: Request,
        prompt: &str,
        reply: &Reply,
        started: Timestamp,
    ) -> Result<Outcome> {
        let Task::Work { phase, steps, iteration, level } = request.task else { bail!("this is no worker's turn") };
        let (desk, folder) = (self.desk, request.spot.folder);
        let mut edit = guard::guard(desk, folder, desk.state(|state| state.tree_of(Some(phase))), true)?;
        edit.installed = edit.before == edit.after && has_ignored_changes(folder, started);

        // Plain text may be a question, or a provider's message, and then nothing was done.
        let is_idle = edit.before == edit.after && desk.state(|state| is_red(state, phase));
        let if_plain = if is_idle && !edit.installed { WorkStatus::Partial } else { WorkStatus::Done };
        let requests: Vec<String> =
            desk.state(|state| state.requests_for(Some(phase)).iter().map(|request| request.id.clone()).collect());
        let Report { status, summary, dropped, notes, amends, for_review } = match &reply.failure {
            Some(failure) if failure.kind.is_refusal() => return Ok(Outcome::Refused { phase, edit }),
            Some(failure) if matches!(failure.kind, FailureKind::Stopped | FailureKind::OverBudget) => Report::bare(
                WorkStatus::Interrupted,
                "The run ended during this turn, so its changes may be half done.",
            ),
            Some(failure) => Report::bare(WorkStatus::Failed, &failure.message),
            None => reply::work(prompt, &reply.text, steps, &requests, if_plain),
        };
        let title = desk.state(|state| Some(state.track(phase)?.phase.steps.get(*steps.first()?)?.text.clone()));
        let (steps, title) = (steps.to_vec(), title.unwrap_or_default());
        let work =
            Work { iteration, phase, steps, title, status, summary, dropped, notes, amends, for_review, level, edit };
        Ok(Outcome::Work(Arc::new(work)))
    }
}

fn has_ignored_changes(folder: &Folder, since: Timestamp) -> bool {
    folder.dependency_folders().iter().any(|path| Dependency::is_newer(&folder.root.join(path), since))
        || ignored::has_changed(folder, since)
}

fn is_red(state: &State, phase: u32) -> bool {
    let tree = state.tree_of(Some(phase));
    let is_red = |id: &String| state.result(tree, id).is_some_and(|result| !result.passed);
    state.track(phase).is_some_and(|track| state.proofs_of_phase(track).iter().any(is_red))
}
