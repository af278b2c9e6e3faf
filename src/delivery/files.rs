//! A few files as a commit that belongs to no branch, for what travels beside the work.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::commit::commit_tree;
use super::index::Index;
use crate::ids::CommitId;
use crate::text;
use crate::workspace::{Git, Project, records};

/// By path from the repository's root.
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
        text::write_atomically(path, &self.content)?;
        if self.is_executable {
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }
}

/// The regular files of a commit. A path that would lead out of the work tree is left out.
pub fn read(git: &Git, commit: &str) -> Result<Files> {
    let listing = git.output(&["ls-tree", "-r", "-z", "--full-tree", "--end-of-options", commit])?;
    let mut entries = Vec::new();
    let mut ids = String::new();
    for record in records(&listing) {
        let tab = record.iter().position(|byte| *byte == b'\t').context("git listed a file with no name")?;
        let facts = String::from_utf8_lossy(&record[..tab]);
        let path = Path::new(OsStr::from_bytes(&record[tab + 1..]));
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(name) if name != ".git"));
        if is_inside && facts.starts_with("100") {
            entries.push((path, facts.starts_with("100755")));
            ids += &format!("{}\n", facts.rsplit(' ').next().unwrap_or_default());
        }
    }

    let output = Git::finish(git.command(&["cat-file", "--batch=%(objectsize)"]).stdin_bytes(ids))?;
    let mut rest = output.as_slice();
    let mut files = Files::new();
    for (path, is_executable) in entries {
        let (content, after) = next_object(rest).with_context(|| format!("{commit} lacks {}", path.display()))?;
        files.insert(path.into(), File { content: content.into(), is_executable });
        rest = after;
    }
    Ok(files)
}

/// Each object is its size on a line, then its bytes and a line end.
fn next_object(output: &[u8]) -> Option<(&[u8], &[u8])> {
    let (size, rest) = output.split_at(output.iter().position(|byte| *byte == b'\n')?);
    let (content, rest) = rest[1..].split_at_checked(std::str::from_utf8(size).ok()?.parse().ok()?)?;
    Some((content, rest.get(1..)?))
}

/// Gives the commit. The bytes go through no filter, so that they come back the same on any machine.
pub fn commit(project: &Project, git: &Git, files: &Files, parent: Option<&str>, message: &str) -> Result<CommitId> {
    let index = Index::of(project, git, None)?;
    let mut copies = Vec::new();
    for (number, file) in files.values().enumerate() {
        let copy = index.scratch.path().join(number.to_string());
        std::fs::write(&copy, &file.content)?;
        copies.extend([copy.as_os_str().as_bytes(), b"\n"].concat());
    }
    let ids = Git::finish(git.command(&["hash-object", "-w", "--no-filters", "--stdin-paths"]).stdin_bytes(copies))?;
    let mut entries = Vec::new();
    for ((path, file), id) in files.iter().zip(ids.split(|byte| *byte == b'\n')) {
        let mode: &[u8] = if file.is_executable { b"100755 " } else { b"100644 " };
        entries.extend([mode, id, b"\t", path.as_os_str().as_bytes(), b"\0"].concat());
    }
    index.set(entries)?;
    commit_tree(git, &index.write_tree()?, parent.as_slice(), message)
}
