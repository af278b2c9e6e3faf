//! Commits and restores the goal's own files on its branch. The branch has only those that the base tracks.

use std::path::PathBuf;

use anyhow::Result;

use super::local::LocalBranch;
use crate::contract::Contract;
use crate::delivery::Committer;
use crate::delivery::index::{self, Index};
use crate::delivery::message::CommitMessage;
use crate::goal::Goal;

/// Commits the contract and its plan, if they are tracked and have changed.
pub fn commit(branch: &LocalBranch, committer: &Committer, message: &CommitMessage) -> Result<()> {
    let git = committer.restore_head()?;
    let paths = &branch.paths;
    let mut tracked = branch.tracked_goal_files()?;
    let index = Index::from_head(branch.project(), git)?;

    // A branch that began without a state ref has the run's state among its committed files.
    let origin_file = paths.origin();
    if let Some(start) = &branch.origin.start
        && tracked.contains(&origin_file)
        && git.file_at(start, &origin_file)? != git.file_at("HEAD", &origin_file)?
    {
        let in_base = paths.tracked_in(git, start)?;
        let is_state = |path: &mut PathBuf| {
            let is_written_by_runner = *path == paths.contract || *path == paths.notes || paths.is_plan(path);
            paths.is_bookkeeping(path) || (is_written_by_runner && !in_base.contains(path))
        };
        let state_files: Vec<PathBuf> = tracked.extract_if(.., is_state).collect();
        index.copy_from(start, &state_files)?;
        let body =
            format!("It travels on {} from here on, so that the branch holds only the work.", branch.state_ref());
        let removal = CommitMessage::in_log_style(git, "Take the run's state off the branch", &body);
        committer.commit_index(git, &index, &removal.text(&branch.id), Vec::new())?;
    }

    let is_users_config = |path: &PathBuf| paths.configs.contains(path) && !branch.copied_from_base.contains(path);
    tracked.retain(|path| !paths.is_bookkeeping(path) && !is_users_config(path));
    index.add(&tracked)?;
    if !index.differences()?.is_empty() {
        committer.commit_index(git, &index, &message.text(&branch.id), Vec::new())?;
    }
    Ok(())
}

pub fn commit_empty(branch: &LocalBranch, committer: &Committer, message: &CommitMessage) -> Result<()> {
    let git = committer.restore_head()?;
    let index = Index::from_head(branch.project(), git)?;
    committer.commit_index(git, &index, &message.text(&branch.id), Vec::new())?;
    Ok(())
}

/// Resets those of the `tracked` files that the runner changes, unless the user has edited the contract.
pub fn restore_committed(branch: &LocalBranch, goal: &Goal, mut tracked: Vec<PathBuf>) -> Result<()> {
    let git = branch.git();
    let paths = &branch.paths;
    let Some(content) = git.file_at("HEAD", &paths.contract)? else { return Ok(()) };
    let Ok(committed) = Contract::parse(&content, &goal.location.contract_path) else { return Ok(()) };
    let is_unedited =
        committed.fingerprint() == goal.contract.fingerprint() && committed.budget == goal.contract.budget;
    if !is_unedited {
        return Ok(());
    }
    let is_removed_plan = |path: &PathBuf| paths.is_plan(path) && !git.root.join(path).exists();
    tracked.retain(|path| *path == paths.contract || paths.is_bookkeeping(path) || is_removed_plan(path));
    index::restore_from_head(git, &tracked)
}
