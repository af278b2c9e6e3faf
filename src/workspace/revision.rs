//! Brings files from a commit of the user's repository into a snapshot.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::folder::TrackedFolder;
use super::git::{Git, nul_separated};
use super::project::Project;
use super::scan::Scope;
use super::scratch::scratch_dir;
use super::store::{Entry, ObjectId, Store};
use super::uncaptured::Uncaptured;

const SUBMODULE_MODE: &str = "160000";

/// Returns the snapshot `tree` with each selected path as it is in `commit`.
pub fn with_paths_from(
    project: &Project,
    store: &Store,
    tree: ObjectId,
    commit: &str,
    is_selected: &dyn Fn(&Path) -> bool,
) -> Result<ObjectId> {
    let git = project.git.as_ref().context("this folder is in no git repository")?;
    // Each file that the commit has too is taken out of this below.
    let mut only_in_snapshot = files_in(store, tree, is_selected)?;
    let sparse = git.sparse_files()?;

    let mut differing = Vec::new();
    let mut submodules = Vec::new();
    let listing = git.output(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
    for file in nul_separated(&listing).filter_map(CommittedFile::parse).filter(|file| is_selected(file.path)) {
        let in_snapshot = only_in_snapshot.remove(file.path);
        if file.mode == SUBMODULE_MODE {
            submodules.push(file.path);
            continue;
        }
        let stays = match in_snapshot {
            Some(entry) => entry.is_uncaptured() || file.equals(entry),
            None => sparse.contains(file.path),
        };
        if !stays {
            differing.push((file.path, in_snapshot));
        }
    }
    only_in_snapshot.retain(|path, _| !submodules.iter().any(|submodule| path.starts_with(submodule)));

    let mut edits: Vec<_> = only_in_snapshot.into_keys().map(|path| (path, None)).collect();
    let mut checked_out = check_out(project, store, git, commit, differing.iter().map(|(path, _)| *path))?;
    for (path, in_snapshot) in differing {
        let entry = match (checked_out.remove(path), in_snapshot) {
            // Git knows only whether a file is executable, so the other permissions stay as they are.
            (Some(committed), Some(current)) if committed.is_file() && committed.git_mode() == current.git_mode() => {
                Some(Entry::file(committed.id, current.permissions()))
            }
            (committed, _) => committed,
        };
        edits.push((path.to_owned(), entry));
    }
    store.edit(tree, &edits)
}

/// Adds the commit's versions of `paths` to the store. Git writes them out first, so that filters and line endings
/// apply as they did to the work tree.
fn check_out<'a>(
    project: &Project,
    store: &Store,
    git: &Git,
    commit: &str,
    paths: impl Iterator<Item = &'a Path>,
) -> Result<HashMap<PathBuf, Entry>> {
    let paths: Vec<u8> = paths.flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect();
    if paths.is_empty() {
        return Ok(HashMap::new());
    }
    let scratch = scratch_dir(project)?;
    let index = scratch.path().join("index");
    let files = scratch.path().join("files/");
    std::fs::create_dir(&files)?;
    Git::run_checked(git.command(&["read-tree", commit]).env("GIT_INDEX_FILE", &index))?;
    let mut arguments = Vec::from(["checkout-index", "-z", "--stdin", "--prefix"].map(OsStr::new));
    arguments.push(files.as_os_str());
    Git::run_checked(git.command(&arguments).env("GIT_INDEX_FILE", &index).stdin_bytes(paths))?;

    let everything = Scope { only: vec![PathBuf::new()], ..Scope::default() };
    let tree = TrackedFolder::new(&files, store, everything, Uncaptured::CopiedFrom(git.root.clone())).snapshot()?;
    files_in(store, tree, &|_| true)
}

fn files_in(store: &Store, tree: ObjectId, is_selected: &dyn Fn(&Path) -> bool) -> Result<HashMap<PathBuf, Entry>> {
    let files = store.changed_files(ObjectId::EMPTY, tree)?.into_iter().filter(|file| is_selected(&file.path));
    Ok(files.filter_map(|file| Some((file.path, file.after?))).collect())
}

/// One record of `git ls-tree`.
struct CommittedFile<'a> {
    mode: &'a str,
    hash: &'a str,
    path: &'a Path,
}

impl<'a> CommittedFile<'a> {
    /// A record is `MODE TYPE HASH`, a tab, and the path.
    fn parse(record: &'a [u8]) -> Option<Self> {
        let tab = record.iter().position(|byte| *byte == b'\t')?;
        let mut fields = std::str::from_utf8(&record[..tab]).ok()?.split(' ');
        let path = Path::new(OsStr::from_bytes(&record[tab + 1..]));
        Some(CommittedFile { mode: fields.next()?, hash: fields.nth(1)?, path })
    }

    fn equals(&self, entry: Entry) -> bool {
        entry.id.to_string() == self.hash && entry.git_mode() == self.mode
    }
}
