//! An index of the runner's own, so that what a person has staged stays out of its commits.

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

/// A file as git records it. One that is not there has a mode and an id of zeros.
#[derive(Clone)]
pub struct Version {
    pub mode: String,
    pub id: String,
}

/// A file that an index has otherwise than HEAD.
pub struct Difference {
    pub path: PathBuf,
    pub before: Version,
    pub after: Version,
}

impl<'a> Index<'a> {
    /// An index that holds HEAD.
    pub fn new(project: &Project, git: &'a Git) -> Result<Self> {
        Index::of(project, git, git.commit("HEAD").as_deref())
    }

    /// An index that holds a tree or a commit, or nothing.
    pub fn of(project: &Project, git: &'a Git, tree: Option<&str>) -> Result<Self> {
        let index = Index { git, scratch: workspace::scratch(project)? };
        index.run(&["read-tree", tree.unwrap_or("--empty")], Vec::new())?;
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
        self.set(line)
    }

    /// Takes entries of the form `MODE ID<tab>PATH<nul>`.
    pub fn set(&self, entries: Vec<u8>) -> Result<()> {
        self.run(&["update-index", "-z", "--index-info"], entries).map(drop)
    }

    /// Takes these files as `commit` has them, or lacks them.
    pub fn take_from(&self, commit: &str, files: &[PathBuf]) -> Result<()> {
        self.remove(files)?;
        let wanted: std::collections::HashSet<&[u8]> = files.iter().map(|file| file.as_os_str().as_bytes()).collect();
        let listing = self.git.output(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
        let is_wanted =
            |entry: &&[u8]| entry.splitn(2, |byte| *byte == b'\t').nth(1).is_some_and(|path| wanted.contains(path));
        self.set(records(&listing).filter(is_wanted).flat_map(|entry| [entry, b"\0"].concat()).collect())
    }

    /// The files stay in the work tree.
    pub fn remove(&self, files: &[PathBuf]) -> Result<()> {
        self.run(&["update-index", "--force-remove", "-z", "--stdin"], joined(files.iter().map(PathBuf::as_path)))
            .map(drop)
    }

    pub fn write_tree(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.run(&["write-tree"], Vec::new())?.trim_ascii()).into())
    }

    pub fn differences(&self) -> Result<Vec<Difference>> {
        Ok(differences(&self.run(&STAGED, Vec::new())?))
    }

    /// The files that differ from HEAD.
    pub fn staged(&self) -> Result<Vec<PathBuf>> {
        Ok(self.differences()?.into_iter().map(|difference| difference.path).collect())
    }

    fn run<S: AsRef<OsStr>>(&self, arguments: &[S], input: Vec<u8>) -> Result<Vec<u8>> {
        Git::finish(self.git.command(arguments).env("GIT_INDEX_FILE", self.file()).stdin_bytes(input))
    }
}

const STAGED: [&str; 7] = ["diff", "--cached", "--raw", "--no-abbrev", "--no-renames", "--no-relative", "-z"];

pub fn staged_by_person(git: &Git) -> Result<Vec<Difference>> {
    Ok(differences(&git.output(&STAGED)?))
}

/// Each is `:MODE MODE ID ID STATUS` and a path.
fn differences(listing: &[u8]) -> Vec<Difference> {
    let fields: Vec<&[u8]> = records(listing).collect();
    let difference = |[facts, path]: &[&[u8]; 2]| {
        let facts: Vec<&str> = std::str::from_utf8(facts).ok()?.trim_start_matches(':').split(' ').collect();
        let version =
            |side: usize| Some(Version { mode: (*facts.get(side)?).into(), id: (*facts.get(side + 2)?).into() });
        Some(Difference { path: OsStr::from_bytes(path).into(), before: version(0)?, after: version(1)? })
    };
    fields.as_chunks().0.iter().filter_map(difference).collect()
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
