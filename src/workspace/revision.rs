//! A commit of the user's repository as a snapshot.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::git::records;
use super::scan::Scope;
use super::uncaptured::Uncaptured;
use super::{Entry, Folder, Git, Id, Workspace, scratch};

impl Workspace {
    /// The snapshot `tree`, with each path that `wanted` picks as it is in `commit`.
    pub fn as_in_commit(&self, tree: Id, commit: &str, wanted: &dyn Fn(&Path) -> bool) -> Result<Id> {
        let git = self.project.git.as_ref().context("this folder is in no git repository")?;
        let wanted = |path: &Path| wanted(path) && !self.is_sealed(path);
        let files = self.store.changed_files(Id::EMPTY, tree)?.into_iter().filter(|file| wanted(&file.path));
        let mut present: HashMap<PathBuf, Entry> = files.filter_map(|file| Some((file.path, file.after?))).collect();
        let absent = git.sparse();

        let mut differing = Vec::new();
        let mut submodules = Vec::new();
        let listing = git.output(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
        for (mode, id, path) in records(&listing).filter_map(listed).filter(|(_, _, path)| wanted(path)) {
            match present.remove(path) {
                _ if mode == "160000" => submodules.push(path),
                Some(entry) if entry.is_uncaptured() || (entry.id.to_string() == id && entry.git_mode() == mode) => {}
                None if absent.contains(path) => {}
                entry => differing.push((path, entry)),
            }
        }
        present.retain(|path, _| !submodules.iter().any(|submodule| path.starts_with(submodule)));

        let mut edits: Vec<_> = present.into_keys().map(|path| (path, None)).collect();
        let mut committed = self.check_out(git, commit, differing.iter().map(|(path, _)| *path))?;
        for (path, now) in differing {
            // Git knows only whether a file is executable.
            let entry = match (committed.remove(path), now) {
                (Some(then), Some(now)) if then.is_file() && then.git_mode() == now.git_mode() => {
                    Some(Entry::file(then.id, now.permissions()))
                }
                (then, _) => then,
            };
            edits.push((path.to_owned(), entry));
        }
        self.store.edit(tree, &edits)
    }

    /// Git writes the files out, so that filters and line ends apply as they did to the work tree.
    fn check_out<'a>(
        &self,
        git: &Git,
        commit: &str,
        paths: impl Iterator<Item = &'a Path>,
    ) -> Result<HashMap<PathBuf, Entry>> {
        let paths: Vec<u8> = paths.flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect();
        if paths.is_empty() {
            return Ok(HashMap::new());
        }
        let scratch = scratch(&self.project)?;
        let index = scratch.path().join("index");
        let files = scratch.path().join("files/");
        std::fs::create_dir(&files)?;
        Git::finish(git.command(&["read-tree", commit]).env("GIT_INDEX_FILE", &index))?;
        let write = ["checkout-index", "-z", "--stdin", "--prefix"].map(OsStr::new);
        Git::finish(
            git.command(&[&write[..], &[files.as_os_str()]].concat()).env("GIT_INDEX_FILE", &index).stdin_bytes(paths),
        )?;

        let everything = Scope { only: vec![PathBuf::new()], ..Scope::default() };
        let tree = Folder::new(&files, &self.store, everything, Uncaptured::CopiedFrom(git.root.clone())).snapshot()?;
        Ok(self
            .store
            .changed_files(Id::EMPTY, tree)?
            .into_iter()
            .filter_map(|file| Some((file.path, file.after?)))
            .collect())
    }
}

/// The mode, id and path in a record of `git ls-tree`.
fn listed(record: &[u8]) -> Option<(&str, &str, &Path)> {
    let (facts, path) = record.split_at_checked(record.iter().position(|byte| *byte == b'\t')?)?;
    let mut facts = std::str::from_utf8(facts).ok()?.split(' ');
    Some((facts.next()?, facts.nth(1)?, Path::new(OsStr::from_bytes(path.get(1..)?))))
}
