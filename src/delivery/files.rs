//! Stores a few files as a commit that is on no branch, and reads them back. The state and memory refs use it.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::commit_tree::commit_tree;
use super::index::{self, Entry, Index, Version};
use crate::file_io::write_atomically;
use crate::ids::CommitId;
use crate::workspace::{Git, Project};

const REGULAR_MODE: &str = "100644";
const EXECUTABLE_MODE: &str = "100755";

/// Files by their path from the repository's root.
pub type Files = BTreeMap<PathBuf, File>;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub content: Vec<u8>,
    is_executable: bool,
}

impl File {
    pub fn new(content: impl Into<Vec<u8>>) -> File {
        File { content: content.into(), is_executable: false }
    }

    pub fn read(path: &Path) -> Option<File> {
        let mode = std::fs::metadata(path).ok()?.permissions().mode();
        Some(File { content: std::fs::read(path).ok()?, is_executable: mode & 0o100 != 0 })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_atomically(path, &self.content)?;
        if self.is_executable {
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }
}

/// The regular files of a commit. A path that would lead out of the work tree, or into `.git`, is left out.
pub fn read(git: &Git, commit: &CommitId) -> Result<Files> {
    let is_safe = |path: &Path| path.components().all(|part| matches!(part, Component::Normal(name) if name != ".git"));
    let mut entries = index::tree_entries(git, commit, is_safe)?;
    entries.retain(|entry| entry.version.mode.starts_with("100"));

    let ids: String = entries.iter().map(|entry| format!("{}\n", entry.version.id)).collect();
    let output = Git::run_checked(git.command(&["cat-file", "--batch=%(objectsize)"]).stdin_bytes(ids))?;
    let mut unread = output.as_slice();
    let mut files = Files::new();
    for Entry { path, version } in entries {
        let content = take_object(&mut unread).with_context(|| format!("{commit} lacks {}", path.display()))?;
        files.insert(path, File { content: content.into(), is_executable: version.mode == EXECUTABLE_MODE });
    }
    Ok(files)
}

/// Takes the first object off the output of `git cat-file`: its size on a line, then its bytes and a line end.
fn take_object<'a>(output: &mut &'a [u8]) -> Option<&'a [u8]> {
    let line_end = output.iter().position(|byte| *byte == b'\n')?;
    let size = std::str::from_utf8(&output[..line_end]).ok()?.parse().ok()?;
    let (content, rest) = output[line_end + 1..].split_at_checked(size)?;
    *output = rest.get(1..)?;
    Some(content)
}

/// Makes a commit of `files`. The bytes go through no filter, so that they come back the same on any machine.
pub fn commit(
    project: &Project,
    git: &Git,
    files: &Files,
    parent: Option<&CommitId>,
    message: &str,
) -> Result<CommitId> {
    let index = Index::empty(project, git)?;
    let mut copies = Vec::new();
    for (number, file) in files.values().enumerate() {
        let copy = index.scratch_dir().join(number.to_string());
        std::fs::write(&copy, &file.content)?;
        copies.extend(copy.as_os_str().as_bytes());
        copies.push(b'\n');
    }
    let ids =
        Git::run_checked(git.command(&["hash-object", "-w", "--no-filters", "--stdin-paths"]).stdin_bytes(copies))?;
    let mut entries = Vec::new();
    for ((path, file), id) in files.iter().zip(String::from_utf8_lossy(&ids).lines()) {
        let mode = if file.is_executable { EXECUTABLE_MODE } else { REGULAR_MODE };
        entries.push(Entry { path: path.clone(), version: Version { mode: mode.into(), id: id.into() } });
    }
    index.set(&entries)?;
    commit_tree(git, &index.write_tree()?, parent.as_slice(), message)
}
