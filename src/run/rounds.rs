//! What has happened since the last round: requests, approvals, a base that has moved, or a merge.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::{Desk, Options, adopt};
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

/// Holds the run to the commit of the base that its branch has taken in. The tree must have been adopted.
pub(super) fn note_base(desk: &Desk, branch: &Branch) -> Result<()> {
    let (workspace, project) = (&desk.workspace, &desk.goal.project);
    let (Some(git), Some(fork)) = (&project.git, &branch.fork) else { return Ok(()) };
    let Some(held_to) = desk.state(|state| state.originals_commit.clone()) else { return Ok(()) };
    // A shallow clone can relate the two if the branch has taken anything in.
    let has_moved = held_to != *fork && git.merge_base(fork, &held_to).is_some_and(|shared| shared != *fork);
    if !has_moved && branch.conflicts.is_empty() {
        return Ok(());
    }

    // All that the branch changes is on trial, also where the base has renamed a file.
    let mut paths: HashSet<PathBuf> = git.changed_between(fork, "HEAD")?.into_iter().collect();
    paths.extend(git.changed_between(&held_to, fork).unwrap_or_default());
    paths.extend(branch.conflicts.iter().cloned());
    let baseline = desk.state(|state| state.baseline.tree);
    let baseline = workspace.as_in_commit(baseline, fork, &|path| paths.contains(path))?;
    let mut committed = None;
    if !branch.conflicts.is_empty() {
        let tree = desk.state(|state| state.tree);
        committed = Some(workspace.as_in_commit(tree, "HEAD", &|path| branch.conflicts.iter().any(|it| it == path))?);
    }
    let conflicts = branch.conflicts.iter().map(|path| project.relative(path)).collect();
    desk.record(Event::BaseMerged(BaseMerge { commit: fork.clone(), baseline, committed, conflicts }))
}
