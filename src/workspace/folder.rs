//! Takes snapshots of a folder on disk, and restores it to one.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::disk;
use super::git::{Git, IgnoreSettings};
use super::project::Project;
use super::scan::{self, BaselineRules, ScanCache, Scanned, Scope, TrackedFiles, WrittenFile};
use super::store::{Change, Entry, ObjectId, Store};
use super::uncaptured::Uncaptured;
use crate::error::UserError;

/// A folder that can be snapshotted and restored: the work tree, a checkout, or the control files.
pub struct TrackedFolder {
    pub root: PathBuf,
    store: Store,
    git: Option<Git>,
    uncaptured: Uncaptured,
    /// Where the scan cache is kept between invocations.
    cache_file: Option<PathBuf>,
    scan_state: Mutex<ScanState>,
}

#[derive(Default)]
struct ScanState {
    scope: Scope,
    cache: ScanCache,
    last: Scanned,
    ignore_settings: Option<CachedIgnoreSettings>,
}

struct CachedIgnoreSettings {
    /// The stamp of the git config that they were read from.
    config_stamp: u64,
    settings: IgnoreSettings,
}

impl ScanState {
    /// Brings the scope up to date with the ignore rules that lie outside the work tree.
    fn refresh_ignore_rules(&mut self, git: &Git) {
        let config_stamp = rustix::fs::stat(git.common_dir.join("config")).map_or(0, |stat| scan::stamp(&stat));
        let cached = match self.ignore_settings.take() {
            Some(cached) if cached.config_stamp == config_stamp => cached,
            _ => CachedIgnoreSettings { config_stamp, settings: git.ignore_settings() },
        };
        let excludes: Vec<Vec<u8>> = cached.settings.files.iter().filter_map(|file| fs::read(file).ok()).collect();
        self.scope.excludes = excludes.join(&b'\n');
        self.scope.ignore_case = cached.settings.ignore_case;
        self.ignore_settings = Some(cached);
    }
}

impl TrackedFolder {
    pub(super) fn new(root: &Path, store: &Store, scope: Scope, uncaptured: Uncaptured) -> Self {
        let scan_state = Mutex::new(ScanState { scope, ..ScanState::default() });
        TrackedFolder { root: root.into(), store: store.clone(), git: None, uncaptured, cache_file: None, scan_state }
    }

    pub(super) fn work_tree(project: &Project, store: &Store, left_out: Vec<PathBuf>) -> Self {
        let cache_file = project.state.join("store/seen");
        let folder = TrackedFolder::new(
            &project.root,
            store,
            Scope { left_out, ..Scope::default() },
            Uncaptured::set_aside_in(project),
        );
        folder.scan_state().cache = ScanCache::load(&cache_file);
        TrackedFolder { git: project.git.clone(), cache_file: Some(cache_file), ..folder }
    }

    fn scan_state(&self) -> MutexGuard<'_, ScanState> {
        self.scan_state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes later snapshots include the baseline's files, and apply its ignore rules as well as the current ones.
    pub fn set_baseline(&self, baseline_rules: Option<BaselineRules>) {
        let mut scan_state = self.scan_state();
        scan_state.scope.baseline = baseline_rules;
        scan_state.cache.forget_listings();
    }

    /// A copy of the rules by which files are chosen, for a checkout to use.
    pub(super) fn scope(&self) -> Scope {
        let scope = &self.scan_state().scope;
        Scope {
            left_out: scope.left_out.clone(),
            baseline: scope.baseline,
            excludes: scope.excludes.clone(),
            ignore_case: scope.ignore_case,
            ..Scope::default()
        }
    }

    pub fn snapshot(&self) -> Result<ObjectId> {
        let state = &mut *self.scan_state();
        if let Some(git) = &self.git {
            state.refresh_ignore_rules(git);
        }
        state.last = scan::scan(&self.root, &self.store, &state.scope, &mut state.cache)?;
        Ok(state.last.tree)
    }

    /// Takes a snapshot for a baseline. It trusts the index as the user left it, so tracked files are included even if
    /// they are ignored.
    pub fn snapshot_baseline(&self) -> Result<BaselineRules> {
        self.scan_state().scope.tracked = self.git.clone().map(TrackedFiles::new);
        let tree = self.snapshot();
        let mut scan_state = self.scan_state();
        scan_state.scope.tracked = None;
        scan_state.cache.forget_listings();
        Ok(BaselineRules { tree: tree?, excludes: self.store.write(&scan_state.scope.excludes)? })
    }

    /// The ignored folders of installed packages that the last snapshot skipped.
    pub fn dependency_folders(&self) -> Vec<PathBuf> {
        let mut folders = self.scan_state().last.dependencies.clone();
        folders.sort();
        folders
    }

    /// The ignored files and folders that the last snapshot skipped.
    pub fn ignored(&self) -> Vec<PathBuf> {
        self.scan_state().last.ignored()
    }

    /// The files that were too large or unreadable, so that the last snapshot lacks their content.
    pub fn uncaptured(&self) -> Vec<PathBuf> {
        self.scan_state().last.uncaptured.clone()
    }

    /// Saves the scan cache, so that the next invocation can skip the files that this one has read.
    pub fn save_cache(&self) {
        if let Some(file) = &self.cache_file {
            self.scan_state().cache.save(file);
        }
    }

    /// Clears the scan cache. Call this before pruning the store, as the cache may name objects that get deleted.
    pub fn clear_cache(&self) {
        self.scan_state().cache = ScanCache::default();
        if let Some(file) = &self.cache_file {
            let _ = fs::remove_file(file);
        }
    }

    /// Turns the folder from the snapshot `current` into `target`, and touches no file that is in neither.
    /// If this is interrupted, a new snapshot and another call finish the job.
    pub fn restore(&self, current: ObjectId, target: ObjectId) -> Result<()> {
        let mut changes = self.store.diff(current, target)?;
        changes.retain(|change| self.uncaptured.allows(&self.root, change));

        // In reverse order, a folder's contents come before the folder.
        for change in changes.iter().rev() {
            let Some(before) = change.before else { continue };
            let is_replaced_by_same_kind = change.after.is_some_and(|after| after.is_folder() == before.is_folder());
            if before.is_uncaptured() {
                self.apply(change, |path| self.uncaptured.remove(path, change, before))?;
            } else if !is_replaced_by_same_kind {
                self.apply(change, |path| remove(path, before))?;
            }
        }

        let (folders, files): (Vec<&Change>, Vec<&Change>) =
            changes.iter().partition(|change| change.after.is_some_and(Entry::is_folder));
        for change in &folders {
            self.apply(change, make_folder)?;
        }
        let write = |change: &&Change| self.apply(change, |path| self.write(path, change));
        let written: Vec<Option<WrittenFile>> = files.par_iter().with_min_len(64).map(write).collect::<Result<_>>()?;
        self.scan_state().cache.add_written(written.into_iter().flatten());

        // The folders get their permissions last, since those may forbid writing.
        for change in folders.iter().rev() {
            let Some(entry) = change.after else { continue };
            fs::set_permissions(self.root.join(&change.path), Permissions::from_mode(entry.permissions()))
                .with_context(|| self.cannot_restore(change))?;
        }
        Ok(())
    }

    fn cannot_restore(&self, change: &Change) -> String {
        format!("cannot restore {}", self.root.join(&change.path).display())
    }

    /// Runs `action` on the absolute path of a change.
    fn apply<T>(&self, change: &Change, action: impl Fn(&Path) -> Result<T>) -> Result<T> {
        self.with_writable_parent(&self.root.join(&change.path), action).with_context(|| self.cannot_restore(change))
    }

    /// Runs `action`. If that fails in a read-only folder, runs it again with the folder writable for the moment.
    fn with_writable_parent<T>(&self, path: &Path, action: impl Fn(&Path) -> Result<T>) -> Result<T> {
        let error = match action(path) {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        let parent = path.parent().unwrap_or(&self.root);
        let mode = match fs::metadata(parent) {
            Ok(metadata) if metadata.mode() & 0o200 == 0 => metadata.mode(),
            _ => return Err(error),
        };
        fs::set_permissions(parent, Permissions::from_mode(mode | 0o700))?;
        let result = action(path);
        fs::set_permissions(parent, Permissions::from_mode(mode))?;
        result
    }

    fn write(&self, path: &Path, change: &Change) -> Result<Option<WrittenFile>> {
        let is_new_in_copy = change.before.is_none() && matches!(self.uncaptured, Uncaptured::CopiedFrom(_));
        match change.after {
            Some(entry) if entry.is_file() && is_new_in_copy => self.create(path, entry),
            Some(entry) => self.replace(path, change, entry).map(|()| None),
            None => Ok(None),
        }
    }

    /// Writes a new file in a copy. A copy is thrown away after a crash, so its files need no temporary name.
    fn create(&self, path: &Path, entry: Entry) -> Result<Option<WrittenFile>> {
        let mut file = match fs::File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        self.fill(&mut file, entry)?;
        Ok(Some(WrittenFile::new(&rustix::fs::fstat(&file)?, entry.id)))
    }

    fn fill(&self, file: &mut fs::File, entry: Entry) -> Result<()> {
        self.store.copy_out(entry.id, file)?;
        Ok(file.set_permissions(Permissions::from_mode(entry.permissions()))?)
    }

    fn replace(&self, path: &Path, change: &Change, entry: Entry) -> Result<()> {
        let present = fs::symlink_metadata(path).ok();
        ensure!(
            !present.as_ref().is_some_and(fs::Metadata::is_dir),
            UserError::new("a folder of ignored files is in the way", "move it, and try again")
        );
        if change.before.is_none() && present.is_some() {
            // No snapshot holds what is there now, so it must be an ignored file.
            return Ok(());
        }
        if entry.is_uncaptured() {
            return self.uncaptured.restore(path, change, entry);
        }
        if entry.is_link() {
            return disk::replace_with_link(path, &self.store.read(entry.id)?);
        }
        let mut file = disk::temporary_beside(path)?;
        self.fill(file.as_file_mut(), entry)?;
        if let Some(old) = &present {
            keep_distinguishable(file.as_file(), old)?;
        }
        Ok(file.into_temp_path().persist(path)?)
    }
}

/// Python's bytecode cache tells two versions of a file apart only by their size and their time in whole seconds.
/// If `file` would look like the `old` one in that way, this moves its time on.
fn keep_distinguishable(file: &fs::File, old: &fs::Metadata) -> Result<()> {
    let new = file.metadata()?;
    if old.len() == new.len() && (0..2).contains(&(old.mtime() - new.mtime())) {
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(old.mtime().unsigned_abs() + 1))?;
    }
    Ok(())
}

fn remove(path: &Path, entry: Entry) -> Result<()> {
    let removed = if entry.is_folder() { fs::remove_dir(path) } else { fs::remove_file(path) };
    match removed {
        // A folder that still holds ignored files stays.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) => Ok(()),
        removed => Ok(removed?),
    }
}

fn make_folder(path: &Path) -> Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            ensure!(
                fs::symlink_metadata(path)?.is_dir(),
                UserError::new("an ignored file is in the way", "move it, and try again")
            );
            Ok(())
        }
        made => Ok(made?),
    }
}
