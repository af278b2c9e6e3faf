//! Reads and writes `refs/visidog/memory`, which outlives a goal's state.
//!
//! The ref has each goal's notes. It also has the contract of each goal that was finished and merged, so that running
//! that goal again only proves it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::local::LocalBranch;
use super::repository::{MEMORY_REF, Repository};
use crate::delivery::files::{self, File, Files};
use crate::delivery::remote::RefUpdate;
use crate::delivery::{RemoteCalls, worktree};
use crate::file_io::write_atomically;
use crate::goal::Goal;
use crate::ids::{CommitId, GoalId};
use crate::memory;
use crate::workspace::LocalPaths;

/// A push can lose a race, because other goals push to the same ref.
const PUSH_ATTEMPTS: usize = 3;

/// The files of the local ref and the remote's together. Where both have a file, the remote's wins.
pub fn read(repository: &Repository, calls: &RemoteCalls) -> Result<Files> {
    let on_remote = match &repository.remote {
        Some(remote) => remote.fetch_listed(calls, MEMORY_REF)?,
        None => None,
    };
    let mut all = Files::new();
    for commit in [repository.git.resolve_commit(MEMORY_REF)?, on_remote].into_iter().flatten() {
        all.extend(files::read(&repository.git, &commit)?);
    }
    Ok(all)
}

/// The goal's files as they were when it was last merged.
pub fn merged_files(repository: &Repository, memory: &Files, id: &GoalId) -> Files {
    let folder = merged_folder(repository, id);
    let mut merged = Files::new();
    for (path, file) in memory {
        if let Ok(path) = path.strip_prefix(&folder) {
            merged.insert(path.into(), file.clone());
        }
    }
    merged
}

fn merged_folder(repository: &Repository, id: &GoalId) -> PathBuf {
    Path::new("merged").join(repository.project.goal_key(id))
}

/// Adds the goal's notes and its `merged` files to the ref, here and on the remote.
pub fn save(branch: &LocalBranch, goal: &Goal, merged: &Files, calls: &RemoteCalls) -> Result<()> {
    let git = branch.git();
    let folder = merged_folder(&branch.repository, &branch.id);
    let mut additions: Files = merged.iter().map(|(path, file)| (folder.join(path), file.clone())).collect();
    if memory::has_notes(goal) {
        let notes = std::fs::read_to_string(git.root.join(&branch.paths.notes))?;
        additions.insert(branch.paths.notes.clone(), File::new(LocalPaths::of(&goal.project).hide(&notes)));
    }
    if additions.is_empty() {
        return Ok(());
    }

    let lock = worktree::lock_repository(git)?;
    if let Some(commit) = commit_additions(branch, git.resolve_commit(MEMORY_REF)?.as_ref(), &additions)? {
        git.output(&["update-ref", MEMORY_REF, &commit])?;
    }
    drop(lock);
    for _ in 1..PUSH_ATTEMPTS {
        if push(branch, calls, &additions).is_ok() {
            return Ok(());
        }
    }
    push(branch, calls, &additions)
}

fn push(branch: &LocalBranch, calls: &RemoteCalls, additions: &Files) -> Result<()> {
    let Some(remote) = &branch.repository.remote else { return Ok(()) };
    let parent = match remote.current_commit(calls, MEMORY_REF)? {
        Some(commit) => Some(remote.fetch_ref(calls, MEMORY_REF, &commit)?),
        None => None,
    };
    if let Some(commit) = commit_additions(branch, parent.as_ref(), additions)? {
        remote.push(calls, &[RefUpdate::fast_forward(MEMORY_REF.into(), commit)])?;
    }
    Ok(())
}

/// Makes a commit that adds files to `parent`. Returns `None` if `parent` has them all.
fn commit_additions(branch: &LocalBranch, parent: Option<&CommitId>, additions: &Files) -> Result<Option<CommitId>> {
    let mut all = match parent {
        Some(parent) => files::read(branch.git(), parent)?,
        None => Files::new(),
    };
    if additions.iter().all(|(path, file)| all.get(path) == Some(file)) {
        return Ok(None);
    }
    all.extend(additions.clone());
    let message = format!("Remember goal {}", branch.id);
    files::commit(branch.project(), branch.git(), &all, parent, &message).map(Some)
}

/// What it takes to put the memory folder back as it was before the session.
pub struct SessionMemory {
    /// The content of the files that all goals write to.
    shared_files: BTreeMap<PathBuf, Vec<u8>>,
    /// Other goals' pages of notes, which are on disk only for this session.
    copied_pages: Vec<PathBuf>,
}

impl SessionMemory {
    /// Writes those pages of notes in `memory` that the work tree lacks.
    pub fn begin(branch: &LocalBranch, memory: &Files) -> Result<SessionMemory> {
        let own_page = &branch.paths.notes;
        let mut copied_pages = Vec::new();
        for (path, page) in memory.iter().filter(|(path, _)| path.parent() == own_page.parent()) {
            let on_disk = branch.git().root.join(path);
            if on_disk.symlink_metadata().is_err() {
                page.write(&on_disk)?;
                if path != own_page {
                    copied_pages.push(on_disk);
                }
            }
        }
        Ok(SessionMemory { shared_files: read_shared_files(&branch.repository), copied_pages })
    }

    /// Changes to the shared files would block the next switch or pull. They are undone if the goal's own page has
    /// the notes too.
    pub fn restore(&self, repository: &Repository, goal: &Goal) -> Result<()> {
        self.remove_copied_pages();
        if !goal.config.memory.per_goal_page {
            return Ok(());
        }
        for path in read_shared_files(repository).into_keys() {
            match self.shared_files.get(&path) {
                Some(content) => write_atomically(&path, content)?,
                None => std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        Ok(())
    }

    pub fn remove_copied_pages(&self) {
        for page in &self.copied_pages {
            let _ = std::fs::remove_file(page);
        }
    }
}

fn read_shared_files(repository: &Repository) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    let Ok(entries) = std::fs::read_dir(repository.project.dir.join(repository.config.memory.folder)) else {
        return files;
    };
    for entry in entries.flatten() {
        if let Ok(content) = std::fs::read(entry.path()) {
            files.insert(entry.path(), content);
        }
    }
    files
}
