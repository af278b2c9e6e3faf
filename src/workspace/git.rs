//! Short calls to the `git` program, for what only the user's repository knows.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use crate::error::{OrUserError, UserError};
use crate::ids::CommitId;
use crate::process::{GIT_LOCATION_VARIABLES, RUNNER_ONLY, deadline, find_program};

/// A repository with a work tree.
#[derive(Clone, Debug)]
pub struct Git {
    /// The top of the work tree.
    pub root: PathBuf,
    /// This work tree's git directory.
    pub dir: PathBuf,
    /// The directory that linked worktrees share.
    pub common_dir: PathBuf,
}

impl Git {
    /// The repository that `folder` is a part of.
    pub fn containing(folder: &Path) -> Option<Git> {
        let root = folder.ancestors().find(|dir| dir.join(".git").exists())?.to_owned();
        let dir = path_in_file(&root, ".git", "gitdir: ").unwrap_or_else(|| root.join(".git"));
        let common = path_in_file(&dir, "commondir", "").unwrap_or_else(|| dir.clone());
        let git = Git { root, dir, common_dir: common };
        if !git.dir.join("HEAD").exists() {
            return None;
        }
        // A folder is no part of a repository of dotfiles above it, nor of one that ignores it.
        if folder != git.root && (git.is_home_folder() || git.ignores(folder)) {
            return None;
        }
        Some(git)
    }

    /// The repository whose git directory is `root/.git`.
    pub(super) fn at(root: &Path) -> Git {
        Git { root: root.into(), dir: root.join(".git"), common_dir: root.join(".git") }
    }

    fn is_home_folder(&self) -> bool {
        std::env::home_dir().is_some_and(|home| home == self.root)
    }

    fn ignores(&self, path: &Path) -> bool {
        self.output(&[OsStr::new("check-ignore"), OsStr::new("-q"), path.as_os_str()]).is_ok()
    }

    /// Builds a git command that runs no hook or file monitor, whatever an agent has put in the repository's settings.
    pub fn command<S: AsRef<OsStr>>(&self, arguments: &[S]) -> duct::Expression {
        let settings = ["core.fsmonitor=false", "core.hooksPath=/dev/null", "core.safecrlf=false"];
        let mut argv: Vec<OsString> =
            settings.into_iter().flat_map(|setting| ["-c", setting]).map(Into::into).collect();
        argv.extend(arguments.iter().map(|argument| argument.as_ref().to_owned()));
        let mut command = duct::cmd(program(), argv).dir(&self.root);
        // Filters still run, and an agent could have written one, so they must not see the CI tokens.
        for name in RUNNER_ONLY {
            command = command.env_remove(name);
        }
        command
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub fn run_checked(command: duct::Expression) -> Result<Vec<u8>> {
        let output = Git::run_unchecked(command)?;
        if !output.status.success() {
            return Err(failure(&output));
        }
        Ok(output.stdout)
    }

    /// Runs a command whose exit code is an answer, and so no error.
    pub fn run_unchecked(mut command: duct::Expression) -> Result<std::process::Output> {
        for name in GIT_LOCATION_VARIABLES {
            command = command.env_remove(name);
        }
        // A partial clone fetches what it lacks, and could ask for a password.
        let command = command.env("GIT_TERMINAL_PROMPT", "0");
        deadline::run_until_overdue(&command.stdin_null().stdout_capture().stderr_capture().unchecked())
            .or_user_error(|| UserError::new("cannot run git", "install git, or add its folder to PATH"))?
            .or_user_error(|| {
                UserError::new("git did not end in time", "check whether one of the repository's filters hangs")
            })
    }

    /// Runs git, which must succeed, and returns its standard output.
    pub fn output<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Result<Vec<u8>> {
        Git::run_checked(self.command(arguments))
    }

    /// Like [`Self::output`], as text without the white space at its end.
    pub fn text<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output(arguments)?).trim_end().to_owned())
    }

    /// Like [`Self::text`], for a command that exits with 1 to answer "no". That answer is `None`.
    fn query(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = Git::run_unchecked(self.command(arguments))?;
        match output.status.code() {
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())),
            Some(1) => Ok(None),
            _ => Err(failure(&output)),
        }
    }

    /// Fails, in git's own words, if git won't work in this repository.
    pub fn check_usable(&self) -> Result<()> {
        self.output(&["rev-parse", "--git-dir"]).map(drop)
    }

    /// The commit that `revision` names, if there is one.
    pub fn resolve_commit(&self, revision: &str) -> Result<Option<CommitId>> {
        let revision = format!("{revision}^{{commit}}");
        Ok(self.query(&["rev-parse", "--verify", "--quiet", "--end-of-options", &revision])?.map(CommitId::new))
    }

    /// The branch that is checked out, unless HEAD is detached.
    pub fn current_branch(&self) -> Result<Option<String>> {
        let reference = self.query(&["symbolic-ref", "--quiet", "HEAD"])?;
        Ok(reference.and_then(|reference| reference.strip_prefix("refs/heads/").map(String::from)))
    }

    /// The merge, cherry-pick, revert or rebase that is under way, and that any commit would conclude.
    pub fn operation_in_progress(&self) -> Option<&'static str> {
        let markers = [
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
            ("rebase-merge", "rebase"),
        ];
        markers.into_iter().find(|(file, _)| self.dir.join(file).exists()).map(|(_, operation)| operation)
    }

    /// The worktree, other than this one, that has `branch` checked out.
    pub fn other_worktree_on(&self, branch: &str) -> Result<Option<PathBuf>> {
        let holder = self.text(&["for-each-ref", "--format=%(worktreepath)", &format!("refs/heads/{branch}")])?;
        Ok(Path::new(&holder).canonicalize().ok().filter(|holder| *holder != self.root))
    }

    /// The submodules whose files are on disk.
    pub fn submodules(&self) -> Vec<PathBuf> {
        if !self.root.join(".gitmodules").exists() {
            return Vec::new();
        }
        let arguments = ["config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$"];
        let listing = self.output(&arguments).unwrap_or_default();
        // Each record is the key, a line break, and the value.
        let paths = nul_separated(&listing).filter_map(|record| record.splitn(2, |byte| *byte == b'\n').nth(1));
        paths
            .map(|path| PathBuf::from(OsStr::from_bytes(path)))
            .filter(|path| self.root.join(path).join(".git").exists())
            .collect()
    }

    /// The tracked files that a sparse checkout keeps off the disk.
    pub fn sparse_files(&self) -> Result<HashSet<PathBuf>> {
        if !self.dir.join("info/sparse-checkout").exists() {
            return Ok(HashSet::new());
        }
        let listing = self.output(&["ls-files", "-z", "-t"])?;
        let skipped = nul_separated(&listing).filter_map(|record| record.strip_prefix(b"S "));
        Ok(skipped.map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// Gives a ref to a commit that is about to leave its branch, so that `git gc` doesn't delete it.
    pub fn keep_reachable(&self, commit: &str) -> Result<()> {
        self.output(&["update-ref", &format!("refs/visidog/earlier/{commit:.12}"), commit]).map(drop)
    }

    /// Updates the index after HEAD has been moved from one commit to another.
    pub fn move_index(&self, from: &str, to: &str) -> Result<()> {
        // `read-tree` keeps what the user had staged. If that conflicts, the index is reset.
        self.output(&["read-tree", "-m", "-i", from, to]).or_else(|_| self.output(&["reset", "-q"])).map(drop)
    }

    /// The enabled settings that make git sign commits or tags without being asked.
    pub(super) fn enabled_signing_settings(&self) -> Vec<String> {
        let keys = r"^(commit\.gpgsign|tag\.gpgsign|tag\.forcesignannotated)$";
        let listing = self.text(&["config", "--type=bool", "--get-regexp", keys]).unwrap_or_default();
        // The last value of a key counts.
        let last: BTreeMap<&str, &str> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
        last.into_iter().filter(|(_, value)| *value == "true").map(|(key, _)| key.to_owned()).collect()
    }

    pub fn signs_commits(&self) -> bool {
        self.enabled_signing_settings().iter().any(|key| key == "commit.gpgsign")
    }

    /// A commit that this clone lacks is nobody's ancestor.
    pub fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        self.query(&["merge-base", "--is-ancestor", earlier, later]).is_ok_and(|answer| answer.is_some())
    }

    pub fn merge_base(&self, one: &str, other: &str) -> Result<Option<CommitId>> {
        Ok(self.query(&["merge-base", one, other])?.map(CommitId::new))
    }

    /// The files that differ between two commits or trees, relative to the root.
    pub fn changed_between(&self, before: &str, after: &str) -> Result<Vec<PathBuf>> {
        let listing = self.output(&["diff-tree", "-r", "-z", "--name-only", "--end-of-options", before, after])?;
        Ok(nul_separated(&listing).map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// A file's content in a commit, if the commit has that file. `path` is relative to the root.
    pub fn file_at(&self, commit: &str, path: &Path) -> Result<Option<Vec<u8>>> {
        let name = format!("{commit}:{}", path.display());
        let error = match self.output(&["cat-file", "blob", &name]) {
            Ok(content) => return Ok(Some(content)),
            Err(error) => error,
        };
        // Git fails in the same way for a file that is absent as for one that it can't read.
        if self.query(&["rev-parse", "--verify", "--quiet", "--end-of-options", &name])?.is_none() {
            return Ok(None);
        }
        let entry = self.text(&["ls-tree", "--full-tree", commit, "--", &path.to_string_lossy()])?;
        if entry.split(' ').nth(1) == Some("blob") { Err(error) } else { Ok(None) }
    }

    /// Every tracked path, sorted by its bytes.
    pub(super) fn tracked(&self) -> Vec<Vec<u8>> {
        let mut paths: Vec<Vec<u8>> = match self.output(&["ls-files", "-z", "--recurse-submodules"]) {
            Ok(listing) => nul_separated(&listing).map(<[u8]>::to_vec).collect(),
            // Git refuses another user's repository, as in a container. Reading its index runs nothing.
            Err(_) => git2::Index::open(&self.dir.join("index"))
                .map_or(Vec::new(), |index| index.iter().map(|entry| entry.path).collect()),
        };
        paths.sort_unstable();
        paths
    }

    pub(super) fn ignore_settings(&self) -> IgnoreSettings {
        let listing = self.output(&["config", "--path", "-z", "--get-regexp", r"^core\.(excludesfile|ignorecase)$"]);
        let listing = listing.unwrap_or_default();
        let last = |key: &str| nul_separated(&listing).filter_map(|record| record.strip_prefix(key.as_bytes())).last();
        let configured = last("core.excludesfile\n").map(|path| self.root.join(OsStr::from_bytes(path)));
        let global = configured.or_else(ignore::gitignore::gitconfig_excludes_path);
        let is_true = |value: &[u8]| git2::Config::parse_bool(value.to_vec()).unwrap_or(false);
        IgnoreSettings {
            files: global.into_iter().chain([self.common_dir.join("info/exclude")]).collect(),
            ignore_case: last("core.ignorecase\n").is_some_and(is_true),
        }
    }
}

pub(super) struct IgnoreSettings {
    /// The files of ignore rules outside the work tree. A later one overrides an earlier one.
    pub files: Vec<PathBuf>,
    /// `core.ignoreCase`, which git sets on macOS's usual file system.
    pub ignore_case: bool,
}

/// The entries of a listing made with `-z`.
pub fn nul_separated(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Given a full path, the standard library starts git without copying this process's page tables first.
fn program() -> &'static OsStr {
    static PROGRAM: LazyLock<OsString> = LazyLock::new(|| {
        find_program("git").filter(|path| path.is_absolute()).map_or("git".into(), PathBuf::into_os_string)
    });
    &PROGRAM
}

fn failure(output: &std::process::Output) -> anyhow::Error {
    anyhow!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim())
}

/// The path that `folder/file` holds after `prefix`, resolved against `folder`.
fn path_in_file(folder: &Path, file: &str, prefix: &str) -> Option<PathBuf> {
    let text = std::fs::read_to_string(folder.join(file)).ok()?;
    folder.join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])).canonicalize().ok()
}
