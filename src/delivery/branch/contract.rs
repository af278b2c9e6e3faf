//! The goal's own files on its branch: only those that the base tracks.

use std::path::PathBuf;

use anyhow::Result;

use super::{Branch, RESTORE};
use crate::contract::Contract;
use crate::delivery::Committer;
use crate::delivery::index::{self, Index};
use crate::delivery::message::Message;
use crate::goal::Goal;

impl Branch {
    /// Commits the contract and its plan, if they are tracked and have changed.
    pub fn commit_contract(&self, committer: &Committer, message: &Message) -> Result<()> {
        let git = committer.git()?;
        let paths = &self.paths;
        let mut tracked = paths.tracked_in(git, "HEAD")?;
        let in_base =
            self.origin.start.as_ref().map(|start| paths.tracked_in(git, start)).transpose()?.unwrap_or_default();
        let index = Index::new(&self.repository.project, git)?;

        // The first release committed all of the run's state.
        let origin = paths.origin();
        if let Some(start) = self.origin.start.as_ref().filter(|_| tracked.contains(&origin))
            && git.file_at(start, &origin) != git.file_at("HEAD", &origin)
        {
            let is_state = |path: &mut PathBuf| {
                let is_runners = *path == paths.contract || *path == paths.page || paths.is_plan(path);
                paths.is_bookkeeping(path) || is_runners && !in_base.contains(path)
            };
            index.take_from(start, &tracked.extract_if(.., is_state).collect::<Vec<_>>())?;
            let body =
                format!("It travels on {} from here on, so that the branch holds only the work.", self.state_ref());
            let moved = Message::in_style(git, "Take the run's state off the branch", &body);
            committer.commit(git, &index, &moved.text(&self.id), Vec::new())?;
        }

        let is_persons = |path: &PathBuf| paths.configs.contains(path) && !self.brought.contains(path);
        tracked.retain(|path| !paths.is_bookkeeping(path) && !is_persons(path));
        index.add(tracked.iter().map(PathBuf::as_path))?;
        if !index.differences()?.is_empty() {
            committer.commit(git, &index, &message.text(&self.id), Vec::new())?;
        }
        Ok(())
    }

    /// Proving a merged goal again leaves no change in the files that were merged, unless a person has edited the
    /// contract. The first release merged the journal too.
    pub fn restore_merged_files(&self, goal: &Goal) -> Result<()> {
        let paths = &self.paths;
        let mut tracked = paths.tracked_in(self.git(), "HEAD")?;
        if !self.was_merged(goal) && !tracked.contains(&paths.journal()) {
            return Ok(());
        }
        let committed = self.git().file_at("HEAD", &self.paths.contract);
        let committed = committed.and_then(|content| Contract::parse(&content, &goal.place.contract).ok());
        let means_the_same = |committed: Contract| {
            committed.fingerprint() == goal.contract.fingerprint() && committed.budget == goal.contract.budget
        };
        if committed.is_some_and(means_the_same) {
            let is_removed_plan = |path: &PathBuf| paths.is_plan(path) && !self.git().root.join(path).exists();
            tracked.retain(|path| *path == paths.contract || paths.is_bookkeeping(path) || is_removed_plan(path));
            index::for_paths(self.git(), &RESTORE, tracked.iter().map(PathBuf::as_path))?;
        }
        Ok(())
    }

    /// GitHub opens no pull request for a branch that has no commit of its own.
    pub fn commit_placeholder(&self, committer: &Committer, message: &Message) -> Result<()> {
        let git = committer.git()?;
        committer
            .commit(git, &Index::new(&self.repository.project, git)?, &message.text(&self.id), Vec::new())
            .map(drop)
    }
}
