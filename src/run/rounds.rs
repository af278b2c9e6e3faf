//! What has happened since the last round: requests, approvals, a base that has moved, or a merge.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::{Desk, Options, Purpose, adopt};
use crate::delivery::{Branch, Comment, Meaning};
use crate::journal::{BaseMerge, Cause, Ending, Event, Left};

/// Journals what people have said, and gives the options that are left for the session.
pub(super) fn begin(desk: &Desk, options: &Options) -> Result<Options> {
    let mut options = options.clone();
    if let Some(branch) = &options.branch {
        recall_merge(desk, branch)?;
        branch.comments.iter().try_for_each(|comment| take_comment(desk, comment))?;
    }
    if let Some(answer) = &mut options.resume
        && desk.state(|state| state.ended_by(Cause::Verified))
        && let Some(request) = answer.take().filter(|answer| !answer.trim().is_empty())
    {
        desk.inbox().add(request.trim())?;
    }
    desk.take_inbox()?;
    Ok(options)
}

/// A merged goal's state is gone. It goes on as any COMPLETE goal does: it is proved again, and costs no turn.
fn recall_merge(desk: &Desk, branch: &Branch) -> Result<()> {
    if !desk.journal().records.is_empty() || !branch.was_merged(&desk.goal) {
        return Ok(());
    }
    desk.record(adopt::baseline(desk)?)?;
    desk.pin()?;
    let left = Left { commit: desk.goal.project.head(), ..Left::default() };
    desk.record(Event::Ended { ending: Ending::new(Cause::Verified, "The goal's work was merged."), left })
}

fn take_comment(desk: &Desk, comment: &Comment) -> Result<()> {
    if desk.state(|state| state.requests.answered.contains(&comment.id)) {
        return Ok(());
    }
    if comment.meaning == Meaning::Request {
        return desk.record_request(comment.request());
    }
    let approved = desk.state(|state| {
        let open = state.open_findings()?;
        comment.approves(&open.digest()?).then(|| open.ids())
    });
    match approved {
        Some(ids) => desk.record(Event::AmendmentsApproved { ids: ids.into_iter().collect() }),
        None => Ok(()),
    }
}

/// Holds all that the branch changes to the commit where it leaves its base, as a gate would, whoever made the
/// commits and wherever the run began. The tree must have been adopted.
pub(super) fn hold_to_base(desk: &Desk, options: &Options) -> Result<()> {
    let (workspace, project) = (&desk.workspace, &desk.goal.project);
    let (Some(git), Some(branch)) = (&project.git, &options.branch) else { return Ok(()) };
    // Each cycle is held to the one before.
    let Some(start) = branch.start().filter(|_| options.purpose == Purpose::Finish) else { return Ok(()) };
    let (held_to, before) = desk.state(|state| (state.originals_commit.clone(), state.baseline.tree));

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
    let mut committed = desk.state(|state| state.delivery.committed.unwrap_or(before));
    if !branch.conflicts.is_empty() {
        let tree = desk.state(|state| state.tree);
        committed = workspace.as_in_commit(tree, "HEAD", &|path| branch.conflicts.iter().any(|it| it == path))?;
    }
    let conflicts = branch.conflicts.iter().map(|path| project.relative(path)).collect();
    desk.record(Event::BaseMerged(BaseMerge { commit: start.into(), baseline, committed: Some(committed), conflicts }))
}

/// The files that still show a conflict.
pub(super) fn unresolved(desk: &Desk) -> Result<Vec<String>> {
    let trees = desk.state(|state| state.had_conflict.then_some((state.baseline.tree, state.tree)));
    let Some((baseline, tree)) = trees else { return Ok(Vec::new()) };
    Ok(desk.workspace.store.unresolved(baseline, tree)?.iter().map(|path| desk.goal.project.relative(path)).collect())
}
