//! What has happened since the last round: requests, approvals, a base that has moved, or a merge.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::{GoalStore, Options, Purpose, adopt};
use crate::delivery::{Branch, Comment, Meaning};
use crate::ids::CommitId;
use crate::journal::{BaseMerge, Cause, Ending, Event, SessionEnd};

/// Journals what people have said, and gives the options that are left for the session.
pub(super) fn begin(goal_store: &GoalStore, options: &Options) -> Result<Options> {
    let mut options = options.clone();
    if let Some(branch) = &options.branch {
        recall_merge(goal_store, branch)?;
        branch.comments.iter().try_for_each(|comment| take_comment(goal_store, comment))?;
    }
    if let Some(answer) = &mut options.resume
        && goal_store.state(|state| state.ended_by(Cause::Verified))
        && let Some(request) = answer.take().filter(|answer| !answer.trim().is_empty())
    {
        goal_store.inbox().add(request.trim())?;
    }
    goal_store.take_inbox()?;
    Ok(options)
}

/// A merged goal's state is gone. It goes on as any COMPLETE goal does: it is proved again, and costs no turn.
fn recall_merge(goal_store: &GoalStore, branch: &Branch) -> Result<()> {
    if !goal_store.journal().records.is_empty() || !branch.was_merged(&goal_store.goal) {
        return Ok(());
    }
    goal_store.record(adopt::baseline(goal_store)?)?;
    goal_store.pin()?;
    let left = SessionEnd { commit: goal_store.goal.project.head(), ..SessionEnd::default() };
    goal_store.record(Event::Ended { ending: Ending::new(Cause::Verified, "The goal's work was merged."), left })
}

fn take_comment(goal_store: &GoalStore, comment: &Comment) -> Result<()> {
    if goal_store.state(|state| state.requests.answered.contains(&comment.id)) {
        return Ok(());
    }
    if comment.meaning == Meaning::Request {
        return goal_store.record_request(comment.request());
    }
    let approved = goal_store.state(|state| {
        let open = state.open_findings()?;
        comment.approves(&open.digest()?).then(|| open.ids())
    });
    match approved {
        Some(ids) => goal_store.record(Event::AmendmentsApproved { ids: ids.into_iter().collect() }),
        None => Ok(()),
    }
}

/// Holds all that the branch changes to the commit where it leaves its base, as a gate would, whoever made the
/// commits and wherever the run began. The tree must have been adopted.
pub(super) fn hold_to_base(goal_store: &GoalStore, options: &Options) -> Result<()> {
    let workspace = &goal_store.workspace;
    let project = &goal_store.goal.project;
    let (Some(git), Some(branch)) = (&project.git, &options.branch) else { return Ok(()) };
    // Each cycle is held to the one before.
    let Some(start) = branch.start().filter(|_| options.purpose == Purpose::Finish) else { return Ok(()) };
    let (held_to, before) = goal_store.state(|state| (state.originals_commit.clone(), state.baseline.tree));

    let mut paths: HashSet<PathBuf> = git.changed_between(start, "HEAD")?.into_iter().collect();
    paths.extend(held_to.iter().flat_map(|held_to| git.changed_between(held_to, start).unwrap_or_default()));
    paths.extend(branch.conflicts.iter().cloned());
    let mut baseline = before;
    if !paths.is_empty() {
        baseline = workspace.as_in_commit(before, start, &|path| paths.contains(path))?;
    }
    if held_to.as_deref() == Some(start) && baseline == before && branch.conflicts.is_empty() {
        return Ok(());
    }

    // The next commit must go on from what the branch has, and not from the baseline.
    let mut committed = goal_store.state(|state| state.delivery.committed.unwrap_or(before));
    if !branch.conflicts.is_empty() {
        let tree = goal_store.state(|state| state.tree);
        committed = workspace.as_in_commit(tree, "HEAD", &|path| branch.conflicts.iter().any(|it| it == path))?;
    }
    let conflicts = branch.conflicts.iter().map(|path| project.relative(path)).collect();
    goal_store.record(Event::BaseMerged(BaseMerge {
        commit: CommitId::new(start),
        baseline,
        committed: Some(committed),
        conflicts,
    }))
}

/// The files that still show a conflict.
pub(super) fn unresolved(goal_store: &GoalStore) -> Result<Vec<String>> {
    let trees = goal_store.state(|state| state.had_conflict.then_some((state.baseline.tree, state.tree)));
    let Some((baseline, tree)) = trees else { return Ok(Vec::new()) };
    Ok(goal_store
        .workspace
        .store
        .unresolved(baseline, tree)?
        .iter()
        .map(|path| goal_store.goal.project.relative(path))
        .collect())
}
