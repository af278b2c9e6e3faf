//! Finds the folder of a work tree's state, which lies outside it so that it outlives `rm -rf .git`.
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

use super::{Git, Project, remove_all};
use crate::error::{OrUserError, UserError};
use crate::text;

/// In the git directory: the path of the state.
pub const POINTER: &str = "visidog-state";
/// In the state: the path of the pointer that it belongs to.
const OWNER: &str = "owner";
/// In the state: where it lay before it was migrated.
const FORMER_PATH: &str = "former-path";

/// visidog's folder in the user's state directory.
pub fn state_home() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(configured.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("visidog"))
}

/// The user's state directory, and then where state goes if that is read-only.
fn homes() -> Vec<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let spare = [PathBuf::from("/var/tmp"), std::env::temp_dir()].map(|folder| folder.join(format!("visidog-{user}")));
    // Anyone can make a folder of that name there.
    let is_ours =
        |folder: &PathBuf| fs::symlink_metadata(folder).map_or(true, |found| found.is_dir() && found.uid() == user);
    state_home().into_iter().chain(spare.into_iter().filter(is_ours)).collect()
}

/// The state that `root` has under its own name, if it has any.
pub fn existing(root: &Path) -> Option<PathBuf> {
    let name = name_of(root);
    homes().into_iter().find_map(|home| home.join("projects").join(&name).canonicalize().ok())
}

/// Whether goals have run with `dir` as their whole work tree.
pub fn has_own(dir: &Path) -> bool {
    existing(dir).is_some() || first_layout_without_repository(dir).is_some()
}

/// The folder need not exist yet. State in the first release's place is moved there.
pub fn locate(root: &Path, git: Option<&Git>) -> Result<PathBuf> {
    if let Some(state) = existing(root).or_else(|| pointed_to(git?)) {
        return Ok(state);
    }
    let in_repository =
        git.map(|git| git.dir.join("visidog")).filter(|old| old.symlink_metadata().is_ok_and(|old| old.is_dir()));
    let new = new_folder(root);
    match (first_layout_without_repository(root).or(in_repository), new) {
        (Some(old), Ok(new)) => match migrate(&old, &new) {
            Ok(()) => {
                git.map_or(Ok(()), |git| point(git, &new))?;
                Ok(new)
            }
            // Another command may have been quicker. Otherwise the state works where it is, and is moved next time.
            Err(_) => Ok(existing(root).unwrap_or(old)),
        },
        (Some(old), Err(_)) => Ok(old),
        (None, new) => new,
    }
}

/// Makes sure that the state is found again whether the work tree moves or loses its repository.
pub fn claim(project: &Project) {
    // A repository or a home folder that is read-only still leaves the other way of finding it.
    if let Some(git) = project.git.as_ref().filter(|git| !project.state.starts_with(&git.dir)) {
        let _ = point(git, &project.state);
        if !crate::process::is_in_batch() && existing(&project.root).is_none() {
            let _ = new_folder(&project.root).map(|alias| std::os::unix::fs::symlink(&project.state, alias));
        }
    }
}

/// Gives a work tree this state.
pub fn point(git: &Git, state: &Path) -> Result<()> {
    let pointer = git.dir.join(POINTER);
    text::write_atomically(&state.join(OWNER), pointer.as_os_str().as_encoded_bytes())?;
    if !git.dir.is_dir() {
        return Ok(());
    }
    text::write_atomically(&pointer, state.as_os_str().as_encoded_bytes())
}

/// The path that the state had first. Temporary folders and worktrees that are still about are named after it.
pub fn first_path(state: &Path) -> PathBuf {
    read_path(&state.join(FORMER_PATH)).unwrap_or_else(|| state.into())
}

fn pointed_to(git: &Git) -> Option<PathBuf> {
    let pointer = git.dir.join(POINTER);
    let state = read_path(&pointer)?;
    let owner = read_path(&state.join(OWNER))?;
    // A copy of a project has its pointer too, and must not share the original's state.
    let is_copy = owner != pointer && read_path(&owner).is_some_and(|theirs| theirs == state);
    let is_writable = rustix::fs::access(&state, rustix::fs::Access::WRITE_OK).is_ok();
    (!is_copy && is_writable).then_some(state)
}

fn read_path(file: &Path) -> Option<PathBuf> {
    fs::read(file).ok().map(|bytes| OsString::from_vec(bytes).into())
}

fn new_folder(root: &Path) -> Result<PathBuf> {
    let usable = |home: PathBuf| {
        let projects = home.join("projects");
        text::make_private_folder(&projects).and_then(|()| tempfile::tempfile_in(&projects)).ok()?;
        projects.canonicalize().ok()
    };
    let projects = homes().into_iter().find_map(usable).or_user_error(|| {
        UserError::new(
            "neither the home folder nor a temporary one can take visidog's state",
            "set XDG_STATE_HOME to a writable folder",
        )
    })?;
    Ok(projects.join(name_of(root)))
}

/// The birth time keeps a new folder from inheriting the state of a deleted one with the same inode.
fn name_of(root: &Path) -> String {
    let inode = fs::metadata(root).map_or(0, |folder| folder.ino());
    let key = match birth_time(root) {
        0 => format!("{inode} {}", root.display()),
        born => format!("{inode} {born}"),
    };
    text::sha256(key).chars().take(16).collect()
}

/// In nanoseconds, or 0 where the file system keeps none.
fn birth_time(folder: &Path) -> u128 {
    let born = fs::metadata(folder).and_then(|folder| folder.created()).ok();
    born.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default().as_nanos()
}

fn first_layout_without_repository(dir: &Path) -> Option<PathBuf> {
    let key = text::sha256([dir.as_os_str().as_encoded_bytes(), &birth_time(dir).to_le_bytes()].concat());
    let name = text::clip(&dir.file_name().unwrap_or_default().to_string_lossy(), 40);
    Some(state_home()?.join(format!("{name}-{key:.12}"))).filter(|old| old.is_dir())
}

/// At every moment one of the two folders is whole.
fn migrate(old: &Path, new: &Path) -> Result<()> {
    // A runner of the earlier release may be at work in it.
    let mut held = Vec::new();
    for lock in ["lock", "batch/lock"].into_iter().filter_map(|name| File::open(old.join(name)).ok()) {
        lock.try_lock()?;
        held.push(lock);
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
