//! `refs/visidog/memory`: what outlives a goal's state. That is each goal's notes, and the contract of each goal
//! that was finished and merged, so that running it again only proves it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::paths::Paths;
use super::{Branch, Branches};
use crate::contract::Contract;
use crate::delivery::files::{self, File, Files};
use crate::delivery::remote::Update;
use crate::delivery::{RemoteCalls, worktree};
use crate::goal::Goal;
use crate::ids::{CommitId, GoalId};
use crate::workspace::LocalPaths;
use crate::{memory, text};

pub const MEMORY_REF: &str = "refs/visidog/memory";
/// Other goals push to the same ref.
const ATTEMPTS: usize = 3;

/// The memory files before the session.
#[derive(Default)]
pub struct Found {
    shared: BTreeMap<PathBuf, Vec<u8>>,
    /// Other goals' pages, which are on disk only for this session.
    borrowed: Vec<PathBuf>,
}

impl Branches {
    /// This machine's and the remote's together.
    pub(super) fn memory(&self, calls: &RemoteCalls) -> Result<Files> {
        let theirs = self.remote.as_ref().map(|remote| remote.fetch_known(calls, MEMORY_REF)).transpose()?.flatten();
        let mut all = Files::new();
        for commit in [self.git.commit(MEMORY_REF), theirs].into_iter().flatten() {
            all.extend(files::read(&self.git, &commit)?);
        }
        Ok(all)
    }

    fn merged_folder(&self, id: &GoalId) -> PathBuf {
        Path::new("merged").join(self.project.goal_key(id))
    }

    /// The goal's files as they were when it was last merged.
    pub(super) fn merged_files(&self, memory: &Files, id: &GoalId) -> Files {
        let folder = self.merged_folder(id);
        let own = |(path, file): (&PathBuf, &File)| Some((path.strip_prefix(&folder).ok()?.into(), file.clone()));
        memory.iter().filter_map(own).collect()
    }

    pub(super) fn borrow_notes(&self, memory: &Files, paths: &Paths) -> Result<Found> {
        let mut borrowed = Vec::new();
        for (path, page) in memory.iter().filter(|(path, _)| path.parent() == paths.page.parent()) {
            let on_disk = self.git.root.join(path);
            if on_disk.symlink_metadata().is_err() {
                page.write(&on_disk)?;
                borrowed.extend((*path != paths.page).then_some(on_disk));
            }
        }
        Ok(Found { shared: self.shared_memory(), borrowed })
    }

    fn shared_memory(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = std::fs::read_dir(self.project.dir.join(self.config.memory.folder)).into_iter().flatten();
        entries.flatten().filter_map(|entry| Some((entry.path(), std::fs::read(entry.path()).ok()?))).collect()
    }
}

impl Branch {
    /// Whether a goal with this very contract was finished, and merged.
    pub fn was_merged(&self, goal: &Goal) -> bool {
        let merged = self.merged.get(&self.paths.contract);
        let merged = merged.and_then(|file| Contract::parse(&file.content, &goal.place.contract).ok());
        merged.is_some_and(|merged| merged.fingerprint() == goal.outline.fingerprint)
    }

    /// The memory files that all goals write would be in the way of the next switch or pull. The goal's page has
    /// the notes, so they are put back.
    pub fn tidy_memory(&self, goal: &Goal) -> Result<()> {
        self.return_notes();
        if !goal.config.memory.per_goal_page {
            return Ok(());
        }
        for path in self.repository.shared_memory().into_keys() {
            match self.found.shared.get(&path) {
                Some(content) => text::write_atomically(&path, content)?,
                None => std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        Ok(())
    }

    pub(super) fn return_notes(&self) {
        for page in &self.found.borrowed {
            let _ = std::fs::remove_file(page);
        }
    }

    /// Adds the goal's notes and its merged contract to the memory, here and on the remote.
    pub fn save_memory(&self, goal: &Goal, calls: &RemoteCalls) -> Result<()> {
        let folder = self.repository.merged_folder(&self.id);
        let mut own: Files = self.merged.iter().map(|(path, file)| (folder.join(path), file.clone())).collect();
        if memory::has_notes(goal) {
            let page = std::fs::read_to_string(self.git().root.join(&self.paths.page))?;
            own.insert(self.paths.page.clone(), File::new(LocalPaths::of(&goal.project).hide(&page)));
        }
        if own.is_empty() {
            return Ok(());
        }

        let turn = worktree::take_turn(self.git())?;
        if let Some(commit) = self.add_to_memory(self.git().commit(MEMORY_REF), &own)? {
            self.git().output(&["update-ref", MEMORY_REF, &commit])?;
        }
        drop(turn);
        let mut pushed = Ok(());
        for _ in 0..ATTEMPTS {
            pushed = self.push_memory(calls, &own);
            if pushed.is_ok() {
                break;
            }
        }
        pushed
    }

    fn push_memory(&self, calls: &RemoteCalls, own: &Files) -> Result<()> {
        let Some(remote) = &self.repository.remote else { return Ok(()) };
        let theirs = remote.ask(calls, MEMORY_REF)?;
        let theirs = theirs.map(|commit| remote.fetch_ref(calls, MEMORY_REF, &commit)).transpose()?;
        match self.add_to_memory(theirs, own)? {
            None => Ok(()),
            commit => remote.push(calls, &[Update { reference: MEMORY_REF.into(), commit, replaces: None }]),
        }
    }

    /// The commit that adds `own` to `parent`, unless that has it all.
    fn add_to_memory(&self, parent: Option<CommitId>, own: &Files) -> Result<Option<CommitId>> {
        let mut all = parent.as_ref().map(|parent| files::read(self.git(), parent)).transpose()?.unwrap_or_default();
        if own.iter().all(|(path, file)| all.get(path) == Some(file)) {
            return Ok(None);
        }
        all.extend(own.clone());
        let message = format!("Remember goal {}", self.id);
        files::commit(&self.repository.project, self.git(), &all, parent.as_deref(), &message).map(Some)
    }
}
