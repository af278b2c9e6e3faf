//! Finds the folder of a work tree's state, which lies outside the work tree so that it survives `rm -rf .git`.
//!
//! The folder is named after what a rename keeps: the work tree's inode and birth time. A file in the git
//! directory points to it too, for a move to another disk and for a runner with another home folder.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;

use crate::error::{OrUserError, UserError};
use crate::file_io::{make_private_folder, write_atomically};
use crate::text;
use crate::workspace::disk::remove_all;
use crate::workspace::git::Git;

/// This file in the git directory holds the path of the state.
pub const POINTER: &str = "visidog-state";
/// This file in the state holds the path of the pointer that belongs to it.
const OWNER: &str = "owner";
/// This file in the state holds the path that the state had before it was migrated.
const FORMER_PATH: &str = "former-path";
/// This file in the state describes the backup of a session that has not ended.
pub const OPEN_BACKUP: &str = "saved/open.json";
/// This folder in the state is the backup of the git directory.
pub const GIT_MIRROR: &str = "saved/git";

/// visidog's folder in the user's state directory.
pub fn state_home() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(configured.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("visidog"))
}

/// The folders that may hold state: the user's state directory, and then the fallbacks for when that is read-only.
fn homes() -> Vec<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let fallbacks =
        [PathBuf::from("/var/tmp"), std::env::temp_dir()].map(|folder| folder.join(format!("visidog-{user}")));
    // Any user could have made a folder of that name in a shared temporary folder.
    let is_ours =
        |folder: &PathBuf| fs::symlink_metadata(folder).map_or(true, |found| found.is_dir() && found.uid() == user);
    state_home().into_iter().chain(fallbacks.into_iter().filter(is_ours)).collect()
}

/// The state folder that is named after `root`, if there is one.
pub fn existing(root: &Path) -> Option<PathBuf> {
    let name = name_of(root);
    homes().into_iter().find_map(|home| home.join("projects").join(&name).canonicalize().ok())
}

/// Whether goals have run with `dir` as their whole work tree.
pub fn is_root_of_state(dir: &Path) -> bool {
    existing(dir).is_some() || legacy_state_without_repository(dir).is_some()
}

/// Whether a session that has not ended, perhaps because its runner died, has a backup of the git directory.
pub fn has_git_backup(state: &Path) -> bool {
    state.join(OPEN_BACKUP).exists() && state.join(GIT_MIRROR).exists()
}

/// The work tree's state folder, which need not exist yet. State in a legacy location is moved there.
pub fn locate(root: &Path, git: Option<&Git>) -> Result<PathBuf> {
    if let Some(state) = existing(root).or_else(|| pointed_to(git?)) {
        return Ok(state);
    }
    let new = new_folder(root);
    let Some(old) = legacy_state_without_repository(root).or_else(|| legacy_state_in_repository(git?)) else {
        return new;
    };
    let Ok(new) = new else { return Ok(old) };
    if migrate(&old, &new).is_err() {
        // Another command may have moved it first. If not, the state works where it is, and is moved next time.
        return Ok(existing(root).unwrap_or(old));
    }
    if let Some(git) = git {
        write_pointer(git, &new)?;
    }
    Ok(new)
}

/// Writes the pointer from a git directory to its state, and the one back.
pub fn write_pointer(git: &Git, state: &Path) -> Result<()> {
    let pointer = git.dir.join(POINTER);
    write_atomically(&state.join(OWNER), pointer.as_os_str().as_encoded_bytes())?;
    if !git.dir.is_dir() {
        return Ok(());
    }
    write_atomically(&pointer, state.as_os_str().as_encoded_bytes())
}

/// The path that the state had before any migration. Temporary folders and worktrees are named after it.
pub fn original_path(state: &Path) -> PathBuf {
    read_path(&state.join(FORMER_PATH)).unwrap_or_else(|| state.into())
}

fn pointed_to(git: &Git) -> Option<PathBuf> {
    let pointer = git.dir.join(POINTER);
    let state = read_path(&pointer)?;
    let owner = read_path(&state.join(OWNER))?;
    // A copy of a project has its pointer too, and must not share the original's state.
    let is_copy = owner != pointer && read_path(&owner).is_some_and(|theirs| theirs == state);
    let is_writable = rustix::fs::access(&state, rustix::fs::Access::WRITE_OK).is_ok();
    if is_writable && !is_copy { Some(state) } else { None }
}

fn read_path(file: &Path) -> Option<PathBuf> {
    fs::read(file).ok().map(|bytes| OsString::from_vec(bytes).into())
}

/// The path for a new state folder, in the first home that is writable.
pub(super) fn new_folder(root: &Path) -> Result<PathBuf> {
    let usable = |home: PathBuf| {
        let projects = home.join("projects");
        make_private_folder(&projects).and_then(|()| tempfile::tempfile_in(&projects)).ok()?;
        projects.canonicalize().ok()
    };
    let projects = homes().into_iter().find_map(usable).or_user_error(|| {
        UserError::new(
            "cannot write visidog's state to the home folder or to a temporary one",
            "set XDG_STATE_HOME to a writable folder",
        )
    })?;
    Ok(projects.join(name_of(root)))
}

/// The name of a work tree's state folder. The birth time keeps a new work tree from inheriting the state of a deleted
/// one with the same inode.
fn name_of(root: &Path) -> String {
    let inode = fs::metadata(root).map_or(0, |folder| folder.ino());
    let key = match birth_time(root) {
        0 => format!("{inode} {}", root.display()),
        born => format!("{inode} {born}"),
    };
    text::sha256(key).chars().take(16).collect()
}

/// When a folder was created, in nanoseconds. It is 0 if the file system doesn't record that.
fn birth_time(folder: &Path) -> u128 {
    let born = fs::metadata(folder).and_then(|folder| folder.created()).ok();
    born.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default().as_nanos()
}

fn legacy_state_in_repository(git: &Git) -> Option<PathBuf> {
    Some(git.dir.join("visidog")).filter(|old| old.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()))
}

fn legacy_state_without_repository(dir: &Path) -> Option<PathBuf> {
    let key = text::sha256([dir.as_os_str().as_encoded_bytes(), &birth_time(dir).to_le_bytes()].concat());
    let name = text::clip(&dir.file_name().unwrap_or_default().to_string_lossy(), 40);
    Some(state_home()?.join(format!("{name}-{key:.12}"))).filter(|old| old.is_dir())
}

/// Moves the state so that one of the two folders is complete at every moment.
fn migrate(old: &Path, new: &Path) -> Result<()> {
    // A runner of an older version may still be using it.
    let mut locks = Vec::new();
    for lock in ["lock", "batch/lock"].into_iter().filter_map(|name| File::open(old.join(name)).ok()) {
        lock.try_lock()?;
        locks.push(lock);
    }
    anyhow::ensure!(old.is_dir(), "it has been moved already");
    fs::write(old.join(FORMER_PATH), old.as_os_str().as_encoded_bytes())?;
    if fs::rename(old, new).is_ok() {
        return Ok(());
    }
    let copy = tempfile::tempdir_in(new.parent().unwrap_or(new))?;
    // `cp` keeps the times, which are a part of an uncaptured file's id.
    duct::cmd!("cp", "-RPp", old.join("."), copy.path()).stderr_null().run()?;
    fs::rename(copy.path(), new)?;
    let _ = remove_all(old);
    Ok(())
}
