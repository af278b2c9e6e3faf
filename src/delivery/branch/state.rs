//! A run's state as it travels on `refs/visidog/state/ID`: its journal, and those of the goal's files that the
//! branch lacks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::origin::{self, Origin};
use super::paths::Paths;
use super::{Branch, Branches};
use crate::delivery::files::{self, File, Files};
use crate::ids::{CommitId, GoalId};
use crate::journal::{Journal, State};
use crate::workspace::Git;
use crate::{bootstrap, text};

pub const STATE_REFS: &str = "refs/visidog/state/";

#[derive(Clone)]
pub struct SavedState {
    pub commit: CommitId,
    pub files: Files,
    pub origin: Origin,
    pub run: State,
}

impl SavedState {
    pub fn at(git: &Git, commit: Option<CommitId>, paths: &Paths) -> Result<Option<SavedState>> {
        let Some(commit) = commit else { return Ok(None) };
        let files = files::read(git, &commit).context("cannot read the goal's saved state")?;
        let Some(origin) = origin_in(&files, paths) else { return Ok(None) };
        let run = run_in(&files, paths)?;
        Ok(Some(SavedState { commit, files, origin, run }))
    }

    /// The contract, what a person or `init` has put beside it, and the branch's origin.
    pub fn definition(&self, paths: &Paths) -> Files {
        let mut files = self.files.clone();
        files.retain(|path, _| *path != paths.journal());
        files
    }
}

pub fn origin_in(files: &Files, paths: &Paths) -> Option<Origin> {
    serde_json::from_slice(&files.get(&paths.origin())?.content).ok()
}

fn run_in(files: &Files, paths: &Paths) -> Result<State> {
    let path = paths.journal();
    let content = files.get(&path).map(|file| file.content.as_slice()).unwrap_or_default();
    Ok(Journal::parse(content, &path, &path)?.state)
}

/// Tells a goal's file that a person has edited from an older version that the saved state may replace.
pub struct Restore<'a> {
    pub git: &'a Git,
    pub paths: &'a Paths,
    /// The state that this machine saved last.
    pub previous: Option<&'a SavedState>,
    /// The hashes of the contract and config that the run has grown out of.
    pub sources: &'a BTreeMap<PathBuf, String>,
    /// The journal and the plan on disk are at least as recent as the state's.
    pub is_disk_current: bool,
}

impl Restore<'_> {
    pub fn from(&self, state: &SavedState) -> Result<()> {
        let tracked = self.paths.tracked_in(self.git, "HEAD")?;
        for (path, file) in &state.files {
            let is_runners = *path == self.paths.journal() || self.paths.is_plan(path) && !tracked.contains(path);
            let is_replaced = match File::read(&self.git.root.join(path)) {
                None => true,
                Some(_) if is_runners && !self.is_disk_current => true,
                Some(on_disk) => self.is_older_version(state, path, &on_disk),
            };
            if is_replaced {
                write_own(self.git, self.paths, path, file)?;
            }
        }
        // What a later session has removed, such as the plan of a finished goal.
        for (path, file) in self.previous.iter().flat_map(|previous| &previous.files) {
            let is_gone = self.paths.is_plan(path) && !state.files.contains_key(path) && !tracked.contains(path);
            if is_gone && File::read(&self.git.root.join(path)).as_ref() == Some(file) {
                std::fs::remove_file(self.git.root.join(path))?;
            }
        }
        Ok(())
    }

    fn is_older_version(&self, state: &SavedState, path: &Path, on_disk: &File) -> bool {
        let was_committed = |tip: &CommitId| self.git.file_at(tip, path).as_ref() == Some(&on_disk.content);
        self.previous.is_some_and(|previous| previous.files.get(path) == Some(on_disk))
            || self.sources.get(path) == Some(&text::sha256(&on_disk.content))
            || state.origin.tip.as_ref().is_some_and(was_committed)
    }
}

pub fn write_missing(git: &Git, paths: &Paths, files: &Files) -> Result<()> {
    let mut missing = files.iter().filter(|(path, _)| git.root.join(path).symlink_metadata().is_err());
    missing.try_for_each(|(path, file)| write_own(git, paths, path, file))
}

/// Whatever a state holds, it writes to none but the goal's own files.
fn write_own(git: &Git, paths: &Paths, path: &Path, file: &File) -> Result<()> {
    let is_own = paths.own().iter().any(|own| path.starts_with(own));
    if is_own && path != paths.origin() { file.write(&git.root.join(path)) } else { Ok(()) }
}

impl Branches {
    pub(super) fn state_ref(&self, id: &GoalId) -> String {
        // Projects of one repository can share a goal's id only by having a branch prefix of their own.
        let has_usual_prefix = self.config.branch_prefix == crate::config::Config::default().branch_prefix;
        format!("{STATE_REFS}{}", if has_usual_prefix { id.to_string() } else { self.project.goal_key(id) })
    }
}

impl Branch {
    /// Puts the goal's files, as they are on disk, on the local state ref.
    pub fn save_state(&self) -> Result<()> {
        let git = self.git();
        let paths = &self.paths;
        let mut saved = self.saved();
        let mut origin = Origin { tip: self.tip(), ..self.origin.clone() };
        if let Some((start, tip)) = origin.start.as_ref().zip(origin.tip.as_ref()) {
            let mut work = git.changed_between(start, tip).unwrap_or_default();
            work.retain(|path| paths.is_work(path));
            origin.originals = origin::ids_in(git, start, work);
        }
        let mut files = self.files_to_save(saved.as_ref())?;
        files.insert(paths.origin(), File::new(origin.json()?));
        let run = run_in(&files, paths)?;

        // A nightly job that only finds the goal as it was must push nothing.
        let journal = paths.journal();
        let others = |files: &Files| -> Files {
            files
                .iter()
                .filter(|(path, _)| **path != journal)
                .map(|(path, file)| (path.clone(), file.clone()))
                .collect()
        };
        if !saved.as_ref().is_some_and(|saved| is_no_news(&saved.run, &run) && others(&saved.files) == others(&files)) {
            let commit = files::commit(&self.repository.project, git, &files, None, &self.state_message())?;
            *saved = Some(SavedState { commit, files, origin, run });
        }
        match &*saved {
            Some(saved) => git.output(&["update-ref", &self.state_ref(), &saved.commit]).map(drop),
            None => Ok(()),
        }
    }

    /// For a goal whose work is merged.
    pub fn remove_state(&self) -> Result<()> {
        *self.saved() = None;
        // With no start, it only names the base for a run that begins on this branch.
        Origin { base: self.origin.base.clone(), ..Origin::default() }
            .keep(&self.repository.project.goal_state(&self.id))?;
        self.git().output(&["update-ref", "-d", &self.state_ref()]).map(drop)
    }

    pub(super) fn state_ref(&self) -> String {
        self.repository.state_ref(&self.id)
    }

    pub(super) fn state_message(&self) -> String {
        format!("Save the state of goal {}", self.id)
    }

    fn files_to_save(&self, saved: Option<&SavedState>) -> Result<Files> {
        let root = &self.git().root;
        let paths = &self.paths;
        let tracked = paths.tracked_in(self.git(), "HEAD")?;
        let entries = ignore::WalkBuilder::new(root.join(&paths.folder)).standard_filters(false).build().flatten();
        let in_folder = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        let in_folder = in_folder.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));

        let mut files = Files::new();
        for path in in_folder.chain(paths.sources()) {
            let Some(file) = File::read(&root.join(&path)) else { continue };
            let travels = if path == paths.contract || path == paths.journal() || paths.is_plan(&path) {
                true
            } else if tracked.contains(&path) || paths.is_bookkeeping(&path) {
                false
            } else if paths.configs.contains(&path) {
                // Any other config that is not committed is a person's uncommitted work.
                bootstrap::wrote(&file.content)
                    || self.brought.contains(&path)
                    || saved.is_some_and(|saved| saved.files.contains_key(&path))
            } else {
                !text::may_hold_keys(&path.to_string_lossy())
            };
            if travels {
                files.insert(path, file);
            }
        }
        Ok(files)
    }
}

fn is_no_news(saved: &State, now: &State) -> bool {
    let cause = |state: &State| state.ending.as_ref().map(|ending| ending.cause);
    cause(saved) == cause(now)
        && saved.started == now.started
        && saved.spent.turns == now.spent.turns
        && saved.infinite.cycles == now.infinite.cycles
        && saved.approved == now.approved
        && saved.relay.answers == now.relay.answers
        && saved.requests.all == now.requests.all
        && saved.requests.answered == now.requests.answered
        && saved.outline == now.outline
        && saved.originals_commit == now.originals_commit
        && saved.terms.budget() == now.terms.budget()
        && saved.terms.may_edit == now.terms.may_edit
        && saved.finish.approved_findings == now.finish.approved_findings
        && saved.delivery.pull_request == now.delivery.pull_request
        && saved.phases() == now.phases()
}
