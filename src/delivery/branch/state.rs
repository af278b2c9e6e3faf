//! Saves and restores a run's state on `refs/visidog/state/ID`: its journal, and the files that the branch lacks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use super::local::LocalBranch;
use super::origin::{self, Origin};
use super::paths::GoalPaths;
use crate::delivery::commit_tree::commit_tree;
use crate::delivery::files::{self, File, Files};
use crate::file_io::may_hold_keys;
use crate::ids::CommitId;
use crate::journal::{Journal, State};
use crate::workspace::Git;
use crate::{bootstrap, text};

/// One commit of a state ref.
#[derive(Clone)]
pub struct SavedState {
    pub commit: CommitId,
    pub files: Files,
    pub origin: Origin,
    pub run: State,
}

impl SavedState {
    /// Returns `None` if the commit has no readable `branch.json` for this goal.
    pub fn read(git: &Git, commit: CommitId, paths: &GoalPaths) -> Result<Option<SavedState>> {
        let files = files::read(git, &commit).context("cannot read the goal's saved state")?;
        let Some(origin) = origin_in(&files, paths) else { return Ok(None) };
        let run = run_in(&files, paths)?;
        Ok(Some(SavedState { commit, files, origin, run }))
    }
}

pub fn origin_in(files: &Files, paths: &GoalPaths) -> Option<Origin> {
    serde_json::from_slice(&files.get(&paths.origin())?.content).ok()
}

fn run_in(files: &Files, paths: &GoalPaths) -> Result<State> {
    let path = paths.journal();
    let content = files.get(&path).map(|file| file.content.as_slice()).unwrap_or_default();
    Ok(Journal::parse(content, &path, &path)?.state)
}

pub fn without_journal(files: &Files, paths: &GoalPaths) -> Files {
    let journal = paths.journal();
    files.iter().filter(|(path, _)| **path != journal).map(|(path, file)| (path.clone(), file.clone())).collect()
}

/// A goal's state ref in this clone.
pub struct StateRef {
    saved: Mutex<Option<SavedState>>,
}

impl StateRef {
    pub fn new(saved: Option<SavedState>) -> StateRef {
        StateRef { saved: Mutex::new(saved) }
    }

    fn saved(&self) -> MutexGuard<'_, Option<SavedState>> {
        self.saved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Points the ref at a commit of the goal's files as they are on disk.
    pub fn save(&self, branch: &LocalBranch) -> Result<()> {
        let git = branch.git();
        let paths = &branch.paths;
        let mut saved = self.saved();
        let mut origin = Origin { tip: branch.tip(), ..branch.origin.clone() };
        if let (Some(start), Some(tip)) = (&origin.start, &origin.tip) {
            origin.originals = origin::object_ids(git, start, paths.changed_work(git, start, tip));
        }
        let mut files = files_to_save(branch, saved.as_ref())?;
        files.insert(paths.origin(), File::new(origin.to_json()?));
        let run = run_in(&files, paths)?;

        // A nightly job that only finds the goal as it was must push nothing, although its journal has grown.
        let is_unchanged = saved.as_ref().is_some_and(|saved| {
            has_same_progress(&saved.run, &run)
                && without_journal(&saved.files, paths) == without_journal(&files, paths)
        });
        if !is_unchanged {
            let commit = files::commit(branch.project(), git, &files, None, &commit_message(branch))?;
            *saved = Some(SavedState { commit, files, origin, run });
        }
        if let Some(saved) = &*saved {
            git.output(&["update-ref", &branch.state_ref(), &saved.commit])?;
        }
        Ok(())
    }

    pub fn remove(&self, branch: &LocalBranch) -> Result<()> {
        *self.saved() = None;
        // A later run that begins on this branch still needs to know its base.
        let only_base = Origin { base: branch.origin.base.clone(), ..Origin::default() };
        only_base.save_local(&branch.project().goal_state(&branch.id))?;
        branch.git().output(&["update-ref", "-d", &branch.state_ref()])?;
        Ok(())
    }

    /// The saved state as a child of `parent`, the remote's state, so that two machines can't overwrite each other.
    /// Returns `parent` itself if that has the same files.
    pub fn commit_on_top_of(&self, branch: &LocalBranch, parent: Option<&CommitId>) -> Result<CommitId> {
        let git = branch.git();
        let saved = self.saved_commit().context("no state was saved")?;
        let tree_of = |commit: &CommitId| git.text(&["rev-parse", &format!("{commit}^{{tree}}")]);
        let tree = tree_of(&saved)?;
        match parent {
            Some(parent) if tree_of(parent)? == tree => Ok(parent.clone()),
            _ => commit_tree(git, &tree, parent.as_slice(), &commit_message(branch)),
        }
    }

    /// The saved state, if there is one, as a commit with no parent.
    pub fn commit_without_history(&self, branch: &LocalBranch) -> Result<Option<CommitId>> {
        let Some(saved) = self.saved_commit() else { return Ok(None) };
        commit_tree(branch.git(), &format!("{saved}^{{tree}}"), &[], &commit_message(branch)).map(Some)
    }

    fn saved_commit(&self) -> Option<CommitId> {
        self.saved().as_ref().map(|saved| saved.commit.clone())
    }
}

fn commit_message(branch: &LocalBranch) -> String {
    format!("Save the state of goal {}", branch.id)
}

fn files_to_save(branch: &LocalBranch, saved: Option<&SavedState>) -> Result<Files> {
    let root = &branch.git().root;
    let paths = &branch.paths;
    let tracked = branch.tracked_goal_files()?;
    let mut candidates = Vec::new();
    for entry in ignore::WalkBuilder::new(root.join(&paths.folder)).standard_filters(false).build().flatten() {
        if entry.file_type().is_some_and(|kind| kind.is_file())
            && let Ok(path) = entry.path().strip_prefix(root)
        {
            candidates.push(path.to_owned());
        }
    }
    candidates.extend(paths.sources());

    let mut files = Files::new();
    for path in candidates {
        let Some(file) = File::read(&root.join(&path)) else { continue };
        let should_save = if path == paths.contract || path == paths.journal() || paths.is_plan(&path) {
            true
        } else if tracked.contains(&path) || paths.is_bookkeeping(&path) {
            false
        } else if paths.configs.contains(&path) {
            // Any other untracked config is the user's uncommitted work.
            bootstrap::is_generated_config(&file.content)
                || branch.copied_from_base.contains(&path)
                || saved.is_some_and(|saved| saved.files.contains_key(&path))
        } else {
            !may_hold_keys(&path.to_string_lossy())
        };
        if should_save {
            files.insert(path, file);
        }
    }
    Ok(files)
}

/// Whether two states of a run agree in everything that the next machine needs to know.
fn has_same_progress(saved: &State, now: &State) -> bool {
    let cause = |state: &State| state.ending.as_ref().map(|ending| ending.cause);
    cause(saved) == cause(now)
        && saved.started == now.started
        && saved.spent.turns == now.spent.turns
        && saved.cycles.started == now.cycles.started
        && saved.is_plan_approved == now.is_plan_approved
        && saved.prompt_context.answers == now.prompt_context.answers
        && saved.requests.all == now.requests.all
        && saved.requests.answered == now.requests.answered
        && saved.goal == now.goal
        && saved.originals_commit == now.originals_commit
        && saved.settings.budget() == now.settings.budget()
        && saved.settings.may_edit == now.settings.may_edit
        && saved.finish.approved_findings == now.finish.approved_findings
        && saved.delivery.pull_request == now.delivery.pull_request
        && saved.phases() == now.phases()
}

/// Writes a saved state into the work tree. It replaces older versions of the goal's files, but not the user's edits.
pub struct Restore<'a> {
    pub branch: &'a LocalBranch,
    /// The state that this machine saved last.
    pub previous: Option<&'a SavedState>,
    /// The hashes of the contract and config as the user wrote them, before the run added to them.
    pub earlier_sources: &'a BTreeMap<PathBuf, String>,
    /// The journal and the plan on disk are at least as recent as the state's.
    pub is_disk_current: bool,
}

impl Restore<'_> {
    pub fn apply(&self, state: &SavedState) -> Result<()> {
        let root = &self.branch.git().root;
        let paths = &self.branch.paths;
        let tracked = self.branch.tracked_goal_files()?;
        let is_untracked_plan = |path: &PathBuf| paths.is_plan(path) && !tracked.contains(path);
        for (path, file) in &state.files {
            let is_written_by_runner = *path == paths.journal() || is_untracked_plan(path);
            let should_write = match File::read(&root.join(path)) {
                None => true,
                Some(_) if is_written_by_runner && !self.is_disk_current => true,
                Some(on_disk) => self.is_older_version(state, path, &on_disk),
            };
            if should_write {
                write_goal_file(self.branch, path, file)?;
            }
        }
        // A later session may have removed files, such as the plan of a finished goal.
        for (path, file) in self.previous.iter().flat_map(|previous| &previous.files) {
            let was_removed = is_untracked_plan(path) && !state.files.contains_key(path);
            if was_removed && File::read(&root.join(path)).as_ref() == Some(file) {
                std::fs::remove_file(root.join(path))?;
            }
        }
        Ok(())
    }

    fn is_older_version(&self, state: &SavedState, path: &Path, on_disk: &File) -> bool {
        let is_committed_in =
            |tip: &CommitId| self.branch.git().file_at(tip, path).ok().flatten().as_ref() == Some(&on_disk.content);
        self.previous.is_some_and(|previous| previous.files.get(path) == Some(on_disk))
            || self.earlier_sources.get(path) == Some(&text::sha256(&on_disk.content))
            || state.origin.tip.as_ref().is_some_and(is_committed_in)
    }
}

/// Writes those of `files` that the work tree lacks.
pub fn write_missing(branch: &LocalBranch, files: &Files) -> Result<()> {
    for (path, file) in files {
        if branch.git().root.join(path).symlink_metadata().is_err() {
            write_goal_file(branch, path, file)?;
        }
    }
    Ok(())
}

/// A state comes from the remote and could name any path, so only the goal's own files are written.
fn write_goal_file(branch: &LocalBranch, path: &Path, file: &File) -> Result<()> {
    let is_goal_file = branch.paths.all().iter().any(|own| path.starts_with(own));
    if is_goal_file && path != branch.paths.origin() {
        file.write(&branch.git().root.join(path))?;
    }
    Ok(())
}
