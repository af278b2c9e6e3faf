//! An index of the runner's own, so that what a person has staged stays out of its commits.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::workspace::{self, Git, Project, records};

pub struct Index<'a> {
    git: &'a Git,
    pub scratch: TempDir,
}

impl<'a> Index<'a> {
    /// An index that holds HEAD.
    pub fn new(project: &Project, git: &'a Git) -> Result<Self> {
        let index = Index { git, scratch: workspace::scratch(project)? };
        index.run(&["read-tree", git.commit("HEAD").as_deref().unwrap_or("--empty")], Vec::new())?;
        Ok(index)
    }

    pub fn file(&self) -> PathBuf {
        self.scratch.path().join("index")
    }

    /// Takes these files from the work tree, even if they are ignored or gone.
    pub fn add<'p>(&self, files: impl Iterator<Item = &'p Path>) -> Result<()> {
        self.run(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], joined(files)).map(drop)
    }

    /// The same for paths that may be folders.
    pub fn add_below(&self, paths: &[PathBuf]) -> Result<()> {
        let list = ["--literal-pathspecs", "ls-files", "-z", "--cached", "--others", "--"].map(OsStr::new);
        let list: Vec<&OsStr> = list.into_iter().chain(paths.iter().map(|path| path.as_os_str())).collect();
        self.add(paths_in(&self.run(&list, Vec::new())?))
    }

    pub fn add_content(&self, path: &Path, mode: &str, content: Vec<u8>) -> Result<()> {
        let hash = [OsStr::new("hash-object"), "-w".as_ref(), "--stdin".as_ref(), "--path".as_ref(), path.as_os_str()];
        let id = self.run(&hash, content)?;
        let line = [mode.as_bytes(), b" ", id.trim_ascii(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat();
        self.run(&["update-index", "-z", "--index-info"], line).map(drop)
    }

    /// The files that differ from HEAD.
    pub fn staged(&self) -> Result<Vec<PathBuf>> {
        Ok(paths_in(&self.run(&STAGED, Vec::new())?).map(Path::to_owned).collect())
    }

    fn run<S: AsRef<OsStr>>(&self, arguments: &[S], input: Vec<u8>) -> Result<Vec<u8>> {
        Git::finish(self.git.command(arguments).env("GIT_INDEX_FILE", self.file()).stdin_bytes(input))
    }
}

const STAGED: [&str; 6] = ["diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z"];

pub fn staged_by_person(git: &Git) -> Result<HashSet<PathBuf>> {
    Ok(paths_in(&git.output(&STAGED)?).map(Path::to_owned).collect())
}

/// Runs a git command that takes paths, unless there are none: it would take that for all of them.
pub fn for_paths<'p>(git: &Git, command: &[&str], paths: impl Iterator<Item = &'p Path>) -> Result<()> {
    let paths = joined(paths);
    if !paths.is_empty() {
        let arguments =
            [&["--literal-pathspecs"], command, &["--pathspec-from-file=-", "--pathspec-file-nul"]].concat();
        Git::finish(git.command(&arguments).stdin_bytes(paths))?;
    }
    Ok(())
}

pub fn paths_in(listing: &[u8]) -> impl Iterator<Item = &Path> {
    records(listing).map(|path| Path::new(OsStr::from_bytes(path)))
}

fn joined<'p>(paths: impl Iterator<Item = &'p Path>) -> Vec<u8> {
    paths.flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect()
}
