//! Journals what has happened in review since the last invocation: requests, approvals, a moved base, or a merge.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::delivery::{Comment, CommentIntent, GoalBranch};
use crate::ids::CommitId;
use crate::journal::{BaseMerge, EndCause, Ending, Event, SessionEnd};
use crate::run::options::{RunOptions, RunPurpose};
use crate::run::store::GoalStore;
use crate::run::tree::adopt;

/// Journals the pull request's comments and the inbox. If the goal is COMPLETE, the answer of `resume` is a request
/// too, and is taken out of `options`.
pub fn take_requests(goal_store: &GoalStore, options: &mut RunOptions) -> Result<()> {
    if let Some(branch) = &options.branch {
        record_if_merged(goal_store, branch)?;
        for comment in &branch.comments {
            take_comment(goal_store, comment)?;
        }
    }
    if let Some(answer) = &mut options.resume
        && goal_store.state(|state| state.ended_by(EndCause::Verified))
        && let Some(request) = answer.take()
        && !request.trim().is_empty()
    {
        goal_store.inbox().add(request.trim())?;
    }
    goal_store.take_inbox()
}

/// A merged goal's state is gone, so it is journalled as COMPLETE. It is then proved again, and costs no turn.
fn record_if_merged(goal_store: &GoalStore, branch: &GoalBranch) -> Result<()> {
    if !goal_store.journal().records.is_empty() || !branch.was_merged(&goal_store.goal) {
        return Ok(());
    }
    goal_store.record(adopt::baseline_event(goal_store)?)?;
    goal_store.record_contract()?;
    goal_store.record(Event::SessionEnded {
        ending: Ending::new(EndCause::Verified, "The goal's work was merged."),
        session_end: SessionEnd { commit: goal_store.goal.project.head(), ..SessionEnd::default() },
    })
}

fn take_comment(goal_store: &GoalStore, comment: &Comment) -> Result<()> {
    if goal_store.state(|state| state.requests.answered.contains(&comment.id)) {
        return Ok(());
    }
    if comment.intent == CommentIntent::Request {
        return goal_store.record_request(comment.to_request());
    }
    let approved = goal_store.state(|state| {
        let open = state.open_findings()?;
        if comment.approves(&open.digest()?) { Some(open.ids()) } else { None }
    });
    match approved {
        Some(ids) => goal_store.record(Event::AmendmentsApproved { ids: ids.into_iter().collect() }),
        None => Ok(()),
    }
}

/// Resets the baseline to the commit where the branch leaves its base. The finish line then checks all that the branch
/// changes, as the gate on its pull request would, whoever committed it. The tree must have been adopted first.
pub fn reset_baseline_to_base(goal_store: &GoalStore, options: &RunOptions) -> Result<()> {
    let workspace = &goal_store.workspace;
    let project = &goal_store.goal.project;
    // Under `--infinite`, each cycle is compared with the one before.
    if options.purpose != RunPurpose::Complete {
        return Ok(());
    }
    let (Some(git), Some(branch)) = (&project.git, &options.branch) else { return Ok(()) };
    let Some(base) = branch.start() else { return Ok(()) };
    let old_base = goal_store.state(|state| state.originals_commit.clone());
    let old_baseline = goal_store.baseline_tree();

    let mut paths: HashSet<PathBuf> = git.changed_between(base, "HEAD")?.into_iter().collect();
    if let Some(old_base) = &old_base {
        paths.extend(git.changed_between(old_base, base).unwrap_or_default());
    }
    paths.extend(branch.conflicts.iter().cloned());
    let mut baseline = old_baseline;
    if !paths.is_empty() {
        baseline = workspace.with_paths_from_commit(old_baseline, base, &|path| paths.contains(path))?;
    }
    if old_base.as_deref() == Some(base) && baseline == old_baseline && branch.conflicts.is_empty() {
        return Ok(());
    }

    // The next commit must go on from what the branch has, and not from the baseline.
    let committed = if branch.conflicts.is_empty() {
        goal_store.committed_tree()
    } else {
        let is_conflicted = |path: &Path| branch.conflicts.iter().any(|conflict| conflict == path);
        workspace.with_paths_from_commit(goal_store.current_tree(), "HEAD", &is_conflicted)?
    };
    goal_store.record(Event::BaseMerged(BaseMerge {
        commit: CommitId::new(base),
        baseline,
        committed: Some(committed),
        conflicts: branch.conflicts.iter().map(|path| project.display_path(path)).collect(),
    }))
}
