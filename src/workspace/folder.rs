//! A folder on disk that can be snapshotted and put back: the work tree, a checkout, or the sealed files.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::git::IgnoreSettings;
use super::scan::{self, Memo, Scanned, Scope, Written};
use super::uncaptured::Uncaptured;
use super::{Change, Entry, Git, Id, Pinned, Project, Store};
use crate::error::UserError;
use crate::text::TEMP_PREFIX;

pub struct Folder {
    pub root: PathBuf,
    store: Store,
    git: Option<Git>,
    uncaptured: Uncaptured,
    /// Where the memo is kept between invocations.
    memo_file: Option<PathBuf>,
    scan_cache: Mutex<ScanCache>,
}

#[derive(Default)]
struct ScanCache {
    scope: Scope,
    memo: Memo,
    last: Scanned,
    /// With the stamp of the config that they were read from.
    ignore_settings: Option<(u64, IgnoreSettings)>,
}

impl Folder {
    pub(super) fn new(root: &Path, store: &Store, scope: Scope, uncaptured: Uncaptured) -> Self {
        let scan_cache = Mutex::new(ScanCache { scope, ..ScanCache::default() });
        Folder { root: root.into(), store: store.clone(), git: None, uncaptured, memo_file: None, scan_cache }
    }

    pub(super) fn work_tree(project: &Project, store: &Store, left_out: Vec<PathBuf>) -> Self {
        let memo_file = project.state.join("store/seen");
        let folder =
            Folder::new(&project.root, store, Scope { left_out, ..Scope::default() }, Uncaptured::shelved(project));
        folder.scan_cache().memo = Memo::load(&memo_file);
        Folder { git: project.git.clone(), memo_file: Some(memo_file), ..folder }
    }

    fn scan_cache(&self) -> MutexGuard<'_, ScanCache> {
        self.scan_cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// From now on, snapshots follow the baseline's files and its ignore rules.
    pub fn pin(&self, pinned: Option<Pinned>) {
        let mut scan_cache = self.scan_cache();
        scan_cache.scope.pinned = pinned;
        scan_cache.memo.forget_listings();
    }

    pub(super) fn scope(&self) -> Scope {
        let scope = &self.scan_cache().scope;
        Scope {
            left_out: scope.left_out.clone(),
            pinned: scope.pinned,
            excludes: scope.excludes.clone(),
            any_case: scope.any_case,
            ..Scope::default()
        }
    }

    pub fn snapshot(&self) -> Result<Id> {
        let scan_cache = &mut *self.scan_cache();
        if let Some(git) = &self.git {
            let settings = rustix::fs::stat(git.common.join("config")).map_or(0, |stat| scan::stamp(&stat));
            let known = scan_cache.ignore_settings.take().filter(|(stamp, _)| *stamp == settings);
            let (_, IgnoreSettings { files, any_case }) =
                scan_cache.ignore_settings.insert(known.unwrap_or_else(|| (settings, git.ignore_settings())));
            scan_cache.scope.any_case = *any_case;
            scan_cache.scope.excludes =
                files.iter().filter_map(|file| fs::read(file).ok()).collect::<Vec<_>>().join(&b'\n');
        }
        scan_cache.last = scan::scan(&self.root, &self.store, &scan_cache.scope, &mut scan_cache.memo)?;
        Ok(scan_cache.last.tree)
    }

    /// A snapshot that trusts the index, as a person left it: tracked files count even if they are ignored.
    pub fn snapshot_as_found(&self) -> Result<Pinned> {
        self.scan_cache().scope.index = self.git.clone().map(|git| (git, Default::default()));
        let tree = self.snapshot();
        let mut scan_cache = self.scan_cache();
        scan_cache.scope.index = None;
        scan_cache.memo.forget_listings();
        Ok(Pinned { tree: tree?, excludes: self.store.write(&scan_cache.scope.excludes)? })
    }

    /// The ignored folders of installed packages that the last snapshot passed by.
    pub fn dependency_folders(&self) -> Vec<PathBuf> {
        let mut folders = self.scan_cache().last.dependencies.clone();
        folders.sort();
        folders
    }

    /// The ignored files and folders that the last snapshot passed by.
    pub fn ignored(&self) -> Vec<PathBuf> {
        self.scan_cache().last.ignored()
    }

    /// The files whose content the last snapshot does not hold.
    pub fn uncaptured(&self) -> Vec<PathBuf> {
        self.scan_cache().last.uncaptured.clone()
    }

    /// Lets the next invocation skip the files that this one has read.
    pub fn remember(&self) {
        if let Some(file) = &self.memo_file {
            self.scan_cache().memo.save(file);
        }
    }

    /// Must precede pruning, as the memo may name objects that go.
    pub fn forget(&self) {
        self.scan_cache().memo = Memo::default();
        let _ = self.memo_file.as_ref().map(fs::remove_file);
    }

    /// Turns the folder from the snapshot `now` into `wanted`, touching nothing that they don't hold.
    /// If it is interrupted, a new snapshot and another call finish the job.
    pub fn restore(&self, now: Id, wanted: Id) -> Result<()> {
        let mut changes = self.store.diff(now, wanted)?;
        changes.retain(|change| self.uncaptured.allows(&self.root, change));
        let place = |change: &Change| format!("cannot restore {}", self.root.join(&change.path).display());
        let is_folder = |entry: Option<Entry>| entry.is_some_and(Entry::is_folder);

        for change in changes.iter().rev().filter(|change| change.before.is_some()) {
            let stays = change.after.is_some() && is_folder(change.before) == is_folder(change.after);
            if let Some(entry) = change.before.filter(|entry| entry.is_uncaptured()) {
                self.in_parent(&change.path, |path| self.uncaptured.take_away(path, change, entry))
                    .with_context(|| place(change))?;
            } else if !stays {
                self.in_parent(&change.path, |path| remove(path, is_folder(change.before)))
                    .with_context(|| place(change))?;
            }
        }
        let (folders, files): (Vec<&Change>, Vec<&Change>) = changes.iter().partition(|change| is_folder(change.after));
        for change in &folders {
            self.in_parent(&change.path, make_folder).with_context(|| place(change))?;
        }
        let write = |change: &&Change| {
            self.in_parent(&change.path, |path| self.write(path, change)).with_context(|| place(change))
        };
        let written: Vec<Option<Written>> = files.par_iter().with_min_len(64).map(write).collect::<Result<_>>()?;
        self.scan_cache().memo.learn_written(written.into_iter().flatten());
        for (change, entry) in folders.iter().rev().filter_map(|change| Some((change, change.after?))) {
            fs::set_permissions(self.root.join(&change.path), Permissions::from_mode(entry.permissions()))
                .with_context(|| place(change))?;
        }
        Ok(())
    }

    /// Runs `act` on the absolute path, unlocking a read-only parent for the moment if that is in the way.
    fn in_parent<T>(&self, path: &Path, act: impl Fn(&Path) -> Result<T>) -> Result<T> {
        let path = self.root.join(path);
        let error = match act(&path) {
            Err(error) => error,
            done => return done,
        };
        let parent = path.parent().unwrap_or(&self.root);
        let Some(locked) = fs::metadata(parent).ok().map(|folder| folder.mode()).filter(|mode| mode & 0o200 == 0)
        else {
            return Err(error);
        };
        fs::set_permissions(parent, Permissions::from_mode(locked | 0o700))?;
        let again = act(&path);
        fs::set_permissions(parent, Permissions::from_mode(locked))?;
        again
    }

    fn write(&self, path: &Path, change: &Change) -> Result<Option<Written>> {
        let is_new_in_copy = change.before.is_none() && matches!(self.uncaptured, Uncaptured::CopiedFrom(_));
        match change.after {
            Some(entry) if entry.is_file() && is_new_in_copy => self.create(path, entry),
            Some(entry) => self.replace(path, change, entry).map(|()| None),
            None => Ok(None),
        }
    }

    /// A copy is thrown away after a crash, so its files can do without a temporary name.
    fn create(&self, path: &Path, entry: Entry) -> Result<Option<Written>> {
        let mut file = match fs::File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        self.fill(&mut file, entry)?;
        Ok(Some(Written::new(&rustix::fs::fstat(&file)?, entry.id)))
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
            return self.uncaptured.bring(path, change, entry);
        }
        let parent = path.parent().unwrap_or(&self.root);
        let mut temporary = tempfile::Builder::new();
        temporary.prefix(TEMP_PREFIX);
        if entry.is_link() {
            let target = self.store.read(entry.id)?;
            let link = temporary.make_in(parent, |at| std::os::unix::fs::symlink(OsStr::from_bytes(&target), at))?;
            return Ok(link.into_temp_path().persist(path)?);
        }
        let mut file = temporary.tempfile_in(parent)?;
        self.fill(file.as_file_mut(), entry)?;
        // Python's bytecode cache tells two files apart only by their size and whole seconds.
        let written = file.as_file().metadata()?;
        if let Some(old) =
            present.filter(|old| old.len() == written.len() && (0..2).contains(&(old.mtime() - written.mtime())))
        {
            file.as_file()
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(old.mtime().unsigned_abs() + 1))?;
        }
        Ok(file.into_temp_path().persist(path)?)
    }
}

fn remove(path: &Path, is_folder: bool) -> Result<()> {
    match if is_folder { fs::remove_dir(path) } else { fs::remove_file(path) } {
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
