//! Reads and writes git indexes. The runner commits from a temporary one, which leaves out what the user has staged.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::workspace::{self, Git, Project, nul_separated};

const LIST_STAGED: [&str; 7] = ["diff", "--cached", "--raw", "--no-abbrev", "--no-renames", "--no-relative", "-z"];
const SET_ENTRIES: [&str; 3] = ["update-index", "-z", "--index-info"];

/// A file's mode and object id, as git prints them. Both are all zeros for a file that does not exist.
#[derive(Clone)]
pub struct Version {
    pub mode: String,
    pub id: String,
}

/// A file in an index or a tree.
pub struct Entry {
    pub path: PathBuf,
    pub version: Version,
}

/// A file that differs between HEAD and an index.
pub struct Difference {
    pub path: PathBuf,
    pub before: Version,
    pub after: Version,
}

/// A temporary index, apart from the user's.
pub struct Index<'a> {
    git: &'a Git,
    scratch: TempDir,
}

impl<'a> Index<'a> {
    pub fn empty(project: &Project, git: &'a Git) -> Result<Self> {
        Index::from_tree(project, git, "--empty")
    }

    pub fn from_head(project: &Project, git: &'a Git) -> Result<Self> {
        match git.resolve_commit("HEAD")? {
            Some(head) => Index::from_tree(project, git, &head),
            None => Index::empty(project, git),
        }
    }

    /// `tree` names a tree or a commit.
    pub fn from_tree(project: &Project, git: &'a Git, tree: &str) -> Result<Self> {
        let index = Index { git, scratch: workspace::scratch_dir(project)? };
        index.run(&["read-tree", tree], Vec::new())?;
        Ok(index)
    }

    /// A folder for temporary files, which is removed with the index.
    pub fn scratch_dir(&self) -> &Path {
        self.scratch.path()
    }

    pub fn file(&self) -> PathBuf {
        self.scratch_dir().join("index")
    }

    /// Stages these files as they are in the work tree, even if they are ignored or deleted.
    pub fn add(&self, files: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        self.run(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], nul_terminated(files))?;
        Ok(())
    }

    /// Like `add`, for paths that may be folders.
    pub fn add_recursively(&self, paths: &[PathBuf]) -> Result<()> {
        let mut list = ["--literal-pathspecs", "ls-files", "-z", "--cached", "--others", "--"].map(OsStr::new).to_vec();
        list.extend(paths.iter().map(|path| path.as_os_str()));
        self.add(paths_in(&self.run(&list, Vec::new())?))
    }

    /// Stages `content` as the file at `path`, through that path's filters.
    pub fn add_content(&self, path: &Path, mode: &str, content: Vec<u8>) -> Result<()> {
        let hash = [OsStr::new("hash-object"), "-w".as_ref(), "--stdin".as_ref(), "--path".as_ref(), path.as_os_str()];
        let id = String::from_utf8_lossy(self.run(&hash, content)?.trim_ascii()).into_owned();
        self.set(&[Entry { path: path.into(), version: Version { mode: mode.into(), id } }])
    }

    pub fn set(&self, entries: &[Entry]) -> Result<()> {
        self.run(&SET_ENTRIES, index_info(entries))?;
        Ok(())
    }

    /// Stages these files as they are in `revision`. Those that it lacks are removed from the index.
    pub fn copy_from(&self, revision: &str, files: &[PathBuf]) -> Result<()> {
        self.run(&["update-index", "--force-remove", "-z", "--stdin"], nul_terminated(files))?;
        let files: HashSet<&OsStr> = files.iter().map(|file| file.as_os_str()).collect();
        self.set(&tree_entries(self.git, revision, |path| files.contains(path.as_os_str()))?)
    }

    pub fn write_tree(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.run(&["write-tree"], Vec::new())?.trim_ascii()).into())
    }

    pub fn differences(&self) -> Result<Vec<Difference>> {
        Ok(parse_differences(&self.run(&LIST_STAGED, Vec::new())?))
    }

    /// The files that differ from HEAD.
    pub fn staged_paths(&self) -> Result<Vec<PathBuf>> {
        Ok(self.differences()?.into_iter().map(|difference| difference.path).collect())
    }

    fn run<S: AsRef<OsStr>>(&self, arguments: &[S], input: Vec<u8>) -> Result<Vec<u8>> {
        Git::run_checked(self.git.command(arguments).env("GIT_INDEX_FILE", self.file()).stdin_bytes(input))
    }
}

pub fn staged_by_user(git: &Git) -> Result<Vec<Difference>> {
    Ok(parse_differences(&git.output(&LIST_STAGED)?))
}

pub fn set_in_user_index(git: &Git, entries: &[Entry]) -> Result<()> {
    Git::run_checked(git.command(&SET_ENTRIES).stdin_bytes(index_info(entries)))?;
    Ok(())
}

/// Resets these paths to HEAD in the user's index.
pub fn unstage(git: &Git, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
    run_on_paths(git, &["reset", "-q"], &nul_terminated(paths))
}

/// Resets these paths to HEAD in the user's index and on disk, even where a sparse checkout leaves them out.
pub fn restore_from_head(git: &Git, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
    run_on_paths(git, &["checkout", "-q", "--ignore-skip-worktree-bits", "HEAD"], &nul_terminated(paths))
}

fn run_on_paths(git: &Git, command: &[&str], paths: &[u8]) -> Result<()> {
    // Git would read an empty list as all paths.
    if paths.is_empty() {
        return Ok(());
    }
    let arguments = [&["--literal-pathspecs"], command, &["--pathspec-from-file=-", "--pathspec-file-nul"]].concat();
    Git::run_checked(git.command(&arguments).stdin_bytes(paths))?;
    Ok(())
}

/// The files of `revision` whose paths pass `include`.
pub fn tree_entries(git: &Git, revision: &str, include: impl Fn(&Path) -> bool) -> Result<Vec<Entry>> {
    let listing = git.output(&["ls-tree", "-r", "-z", "--full-tree", "--end-of-options", revision])?;
    let mut entries = Vec::new();
    // Each record is `MODE TYPE ID<tab>PATH`.
    for record in nul_separated(&listing) {
        let tab = record.iter().position(|byte| *byte == b'\t').context("git listed a file with no name")?;
        let path = Path::new(OsStr::from_bytes(&record[tab + 1..]));
        if include(path) {
            let header = String::from_utf8_lossy(&record[..tab]);
            let mode = header.split(' ').next().unwrap_or_default().into();
            let id = header.rsplit(' ').next().unwrap_or_default().into();
            entries.push(Entry { path: path.into(), version: Version { mode, id } });
        }
    }
    Ok(entries)
}

/// The paths in a listing that git made with `-z`.
pub fn paths_in(listing: &[u8]) -> impl Iterator<Item = &Path> {
    nul_separated(listing).map(|path| Path::new(OsStr::from_bytes(path)))
}

/// The input of `git update-index -z --index-info`.
fn index_info(entries: &[Entry]) -> Vec<u8> {
    let mut input = Vec::new();
    for Entry { path, version } in entries {
        input.extend(format!("{} {}\t", version.mode, version.id).as_bytes());
        input.extend(path.as_os_str().as_bytes());
        input.push(0);
    }
    input
}

/// Reads the output of `git diff --raw -z`, where each file has two records: `:MODE MODE ID ID STATUS` and its path.
fn parse_differences(listing: &[u8]) -> Vec<Difference> {
    let records: Vec<&[u8]> = nul_separated(listing).collect();
    let mut differences = Vec::new();
    for [header, path] in records.as_chunks().0 {
        let header = String::from_utf8_lossy(header);
        let fields: Vec<&str> = header.trim_start_matches(':').split(' ').collect();
        if let [old_mode, new_mode, old_id, new_id, ..] = fields[..] {
            differences.push(Difference {
                path: OsStr::from_bytes(path).into(),
                before: Version { mode: old_mode.into(), id: old_id.into() },
                after: Version { mode: new_mode.into(), id: new_id.into() },
            });
        }
    }
    differences
}

fn nul_terminated(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for path in paths {
        bytes.extend(path.as_ref().as_os_str().as_bytes());
        bytes.push(0);
    }
    bytes
}
