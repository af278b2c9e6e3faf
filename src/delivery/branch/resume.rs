//! Prepares this clone to go on with a run that began earlier, perhaps on another machine.

use std::path::PathBuf;

use anyhow::Result;

use super::discovery::Discovery;
use super::local::LocalBranch;
use super::paths::GoalPaths;
use super::state::SavedState;
use crate::contract::GoalLocation;
use crate::delivery::files::File;
use crate::delivery::github::GitHub;
use crate::delivery::remote::{self, Remote};
use crate::delivery::{RemoteCalls, index};
use crate::goal::{self, Goal};
use crate::ids::CommitId;
use crate::journal::{EndCause, Journal, State};
use crate::workspace::Git;

/// The run that goes on.
pub struct ChosenRun {
    pub state: State,
    pub is_from_this_machine: bool,
}

/// Chooses between this machine's journal and the one that came with the branch, which is now at `tip`.
/// This machine's journal is retired if it is not of the run that the branch has.
pub fn choose_run(
    branch: &LocalBranch,
    found: &Discovery,
    tip: Option<&CommitId>,
    saved: Option<&SavedState>,
) -> Result<ChosenRun> {
    let read = |path: PathBuf| Journal::load(&path, &path).map(|journal| journal.state);
    let ours = read(goal::journal_path(branch.project(), &branch.id))?;
    let theirs = match saved {
        Some(saved) => saved.run.clone(),
        None => read(branch.git().root.join(branch.paths.journal()))?,
    };
    let is_other_run = ours.started != theirs.started;
    // This happens after a plain `run` in a clone that has the branch, but not its state.
    let is_unrelated = is_other_run && theirs.started.is_some() && ours.delivery.branch.is_none();
    let has_branch_moved = tip != found.local.tip.as_ref();
    let is_overtaken = has_branch_moved && (is_other_run || ours.spent.turns != theirs.spent.turns);
    if is_unrelated || is_overtaken {
        goal::set_journal_aside(branch.project(), &branch.id)?;
    } else if ours.last_activity >= theirs.last_activity {
        return Ok(ChosenRun { state: ours, is_from_this_machine: true });
    }
    Ok(ChosenRun { state: theirs, is_from_this_machine: false })
}

/// Resets the tracked files that only the runner has changed, as they would block a switch or a merge.
/// Nothing is lost, because the saved state has them or can produce them again.
pub fn discard_saved_changes(git: &Git, paths: &GoalPaths, saved: Option<&SavedState>) -> Result<()> {
    let mut changed = Vec::new();
    for path in paths.tracked_in(git, "HEAD")? {
        let on_disk = File::read(&git.root.join(&path));
        let is_saved = on_disk.is_some() && saved.is_some_and(|saved| saved.files.get(&path) == on_disk.as_ref());
        if (is_saved || paths.is_bookkeeping(&path))
            && on_disk.map(|file| file.content) != git.file_at("HEAD", &path)?
        {
            changed.push(path);
        }
    }
    index::restore_from_head(git, &changed)
}

/// Fetches the commit with the original tests and the branch's first commit, which a shallow clone lacks.
pub fn fetch_originals(branch: &LocalBranch, location: &GoalLocation, calls: &RemoteCalls) -> Result<()> {
    let Some(remote) = &branch.repository.remote else { return Ok(()) };
    let state = goal::read_journal(branch.project(), location)?.state;
    if let Some(originals) = &state.originals_commit
        && (branch.has_commits() || !state.ended_by(EndCause::Verified))
    {
        remote.fetch_commit(calls, originals, &branch.name)?;
    }
    if let Some(start) = &branch.origin.start {
        remote.fetch_commit(calls, start, &branch.name)?;
    }
    Ok(())
}

/// Fetches the commit with the original tests, for a run without a branch that goes on from a committed journal in a
/// shallow clone. Errors are ignored here, because the run reports a missing commit itself.
pub fn fetch_originals_without_branch(goal: &Goal, calls: &RemoteCalls) {
    let Some(git) = goal.project.git.as_ref().filter(|git| remote::is_shallow(git)) else { return };
    let Ok(journal) = goal::read_journal(&goal.project, &goal.location) else { return };
    let has_changes = journal.handover.is_some_and(|handover| !handover.changed.is_empty());
    if has_changes
        && !journal.state.ended_by(EndCause::Verified)
        && let Some(commit) = &journal.state.originals_commit
        && let Ok(github) = GitHub::from_environment()
        && let Ok(remote) = Remote::find(git, &github)
    {
        let _ = remote.fetch_commit(calls, commit, "HEAD");
    }
}
