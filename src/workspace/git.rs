//! Short calls to the `git` program, for what only the user's repository knows.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::error::{OrUserError, UserError};
use crate::ids::CommitId;

#[derive(Clone, Debug)]
pub struct Git {
    /// The top of the work tree.
    pub root: PathBuf,
    /// This work tree's git directory.
    pub dir: PathBuf,
    /// The directory that linked worktrees share.
    pub common: PathBuf,
}

impl Git {
    /// The repository that `folder` is a part of.
    pub fn around(folder: &Path) -> Option<Git> {
        let root = folder.ancestors().find(|dir| dir.join(".git").exists())?.to_owned();
        let follow = |base: &Path, file: &str, lead: &str| {
            let text = std::fs::read_to_string(base.join(file)).ok()?;
            base.join(text.strip_prefix(lead)?.trim_end_matches(['\r', '\n'])).canonicalize().ok()
        };
        let dir = follow(&root, ".git", "gitdir: ").unwrap_or_else(|| root.join(".git"));
        let common = follow(&dir, "commondir", "").unwrap_or_else(|| dir.clone());
        let git = Git { root, dir, common };
        // Neither a repository of dotfiles nor one that ignores the folder holds the project.
        let foreign = || {
            std::env::home_dir().is_some_and(|home| home == git.root)
                || git.output(&[OsStr::new("check-ignore"), OsStr::new("-q"), folder.as_os_str()]).is_ok()
        };
        (git.dir.join("HEAD").exists() && (folder == git.root || !foreign())).then_some(git)
    }

    /// A call that runs no hook or monitor, whatever an agent has put in the repository's settings.
    pub fn command<S: AsRef<OsStr>>(&self, arguments: &[S]) -> duct::Expression {
        let quiet = ["core.fsmonitor=false", "core.hooksPath=/dev/null", "core.safecrlf=false"];
        let quiet = quiet.into_iter().flat_map(|setting| ["-c", setting]).map(OsString::from);
        let arguments = quiet.chain(arguments.iter().map(|argument| argument.as_ref().to_owned()));
        let command = duct::cmd("git", arguments.collect::<Vec<_>>()).dir(&self.root);
        // Filters do run, and an agent could have written one.
        crate::process::RUNNER_ONLY.iter().fold(command, |command, name| command.env_remove(name))
    }

    /// The standard output of a call that must succeed.
    pub fn finish(command: duct::Expression) -> Result<Vec<u8>> {
        let output = Git::attempt(command)?;
        if !output.status.success() {
            bail!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(output.stdout)
    }

    /// A call whose exit code is an answer.
    pub fn attempt(command: duct::Expression) -> Result<std::process::Output> {
        let command = crate::process::GIT_PLACES.iter().fold(command, |command, name| command.env_remove(name));
        // A partial clone fetches what it lacks, and could ask for a password.
        let command = command.env("GIT_TERMINAL_PROMPT", "0");
        crate::process::deadline::run_briefly(&command.stdin_null().stdout_capture().stderr_capture().unchecked())
            .or_user_error(|| UserError::new("cannot run git", "install git, or add its folder to PATH"))?
            .or_user_error(|| {
                UserError::new("git did not end in time", "check whether one of the repository's filters hangs")
            })
    }

    pub fn output<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Result<Vec<u8>> {
        Git::finish(self.command(arguments))
    }

    pub fn text<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output(arguments)?).trim_end().to_owned())
    }

    /// Fails, in git's own words, if git won't work in this repository.
    pub fn check_usable(&self) -> Result<()> {
        self.output(&["rev-parse", "--git-dir"]).map(drop)
    }

    /// The commit that `revision` names, if there is one.
    pub fn commit(&self, revision: &str) -> Option<CommitId> {
        self.text(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
            .ok()
            .map(CommitId::new)
    }

    /// The branch that is checked out, unless HEAD is detached.
    pub fn branch(&self) -> Option<String> {
        Some(self.text(&["symbolic-ref", "--quiet", "HEAD"]).ok()?.strip_prefix("refs/heads/")?.to_owned())
    }

    /// The operation that is under way, and that any commit would conclude.
    pub fn unfinished(&self) -> Option<&'static str> {
        let signs = [
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
            ("rebase-merge", "rebase"),
        ];
        signs.into_iter().find(|(file, _)| self.dir.join(file).exists()).map(|(_, operation)| operation)
    }

    /// The worktree, other than this one, that has `branch` checked out.
    pub fn holder_of(&self, branch: &str) -> Option<PathBuf> {
        let holder = self.text(&["for-each-ref", "--format=%(worktreepath)", &format!("refs/heads/{branch}")]).ok()?;
        Path::new(&holder).canonicalize().ok().filter(|holder| *holder != self.root)
    }

    /// The submodules whose files are on disk.
    pub fn submodules(&self) -> Vec<PathBuf> {
        let list = ["config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$"];
        let listing =
            self.root.join(".gitmodules").exists().then(|| self.output(&list).ok()).flatten().unwrap_or_default();
        let paths = records(&listing).filter_map(|record| record.splitn(2, |byte| *byte == b'\n').nth(1));
        paths
            .map(|path| PathBuf::from(OsStr::from_bytes(path)))
            .filter(|path| self.root.join(path).join(".git").exists())
            .collect()
    }

    /// The tracked files that a sparse checkout keeps off the disk.
    pub fn sparse(&self) -> HashSet<PathBuf> {
        let listing =
            self.dir.join("info/sparse-checkout").exists().then(|| self.output(&["ls-files", "-z", "-t"]).ok());
        let listing = listing.flatten().unwrap_or_default();
        records(&listing).filter_map(|record| Some(OsStr::from_bytes(record.strip_prefix(b"S ")?).into())).collect()
    }

    /// Keeps a commit that is about to leave its branch from being collected.
    pub fn keep_aside(&self, commit: &str) -> Result<()> {
        self.output(&["update-ref", &format!("refs/visidog/earlier/{commit:.12}"), commit]).map(drop)
    }

    /// After HEAD has been moved from one commit to another, makes the index follow.
    pub fn move_index(&self, from: &str, to: &str) -> Result<()> {
        // The first form keeps what a person had staged.
        self.output(&["read-tree", "-m", "-i", from, to]).or_else(|_| self.output(&["reset", "-q"])).map(drop)
    }

    /// Those of the settings that make git sign unasked which are on.
    pub fn signed_by_default(&self) -> Vec<String> {
        let keys = r"^(commit\.gpgsign|tag\.gpgsign|tag\.forcesignannotated)$";
        let listing = self.text(&["config", "--type=bool", "--get-regexp", keys]).unwrap_or_default();
        let last: std::collections::BTreeMap<&str, &str> =
            listing.lines().filter_map(|line| line.split_once(' ')).collect();
        last.into_iter().filter(|(_, value)| *value == "true").map(|(key, _)| key.to_owned()).collect()
    }

    pub fn signs_commits(&self) -> bool {
        self.signed_by_default().iter().any(|key| key == "commit.gpgsign")
    }

    pub fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        self.output(&["merge-base", "--is-ancestor", earlier, later]).is_ok()
    }

    pub fn merge_base(&self, one: &str, other: &str) -> Option<CommitId> {
        self.text(&["merge-base", one, other]).ok().map(CommitId::new)
    }

    /// The files that differ between two commits or trees, from the root.
    pub fn changed_between(&self, before: &str, after: &str) -> Result<Vec<PathBuf>> {
        let listing = self.output(&["diff-tree", "-r", "-z", "--name-only", "--end-of-options", before, after])?;
        Ok(records(&listing).map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// A file's content in a commit. `path` is from the root.
    pub fn file_at(&self, commit: &str, path: &Path) -> Option<Vec<u8>> {
        self.output(&["cat-file", "blob", &format!("{commit}:{}", path.display())]).ok()
    }

    /// Every tracked path, sorted by its bytes.
    pub(super) fn tracked(&self) -> Vec<Vec<u8>> {
        let mut paths: Vec<Vec<u8>> = match self.output(&["ls-files", "-z", "--recurse-submodules"]) {
            Ok(listing) => records(&listing).map(<[u8]>::to_vec).collect(),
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
        let last = |key: &str| records(&listing).filter_map(|record| record.strip_prefix(key.as_bytes())).last();
        let configured = last("core.excludesfile\n").map(|path| self.root.join(OsStr::from_bytes(path)));
        let global = configured.or_else(ignore::gitignore::gitconfig_excludes_path);
        let is_true = |value: &[u8]| git2::Config::parse_bool(value.to_vec()).unwrap_or(false);
        IgnoreSettings {
            files: global.into_iter().chain([self.common.join("info/exclude")]).collect(),
            any_case: last("core.ignorecase\n").is_some_and(is_true),
        }
    }
}

pub(super) struct IgnoreSettings {
    /// The files of ignore rules that are not in the work tree, weakest first.
    pub files: Vec<PathBuf>,
    /// `core.ignoreCase`, which git sets on macOS's usual file system.
    pub any_case: bool,
}

/// The entries of a listing made with `-z`.
pub fn records(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}
