//! Finds the branch that a goal is to be merged into, and merges it into the goal's branch when it has moved.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::local::LocalBranch;
use super::repository::Repository;
use crate::delivery::index::{self, Index};
use crate::delivery::message::CommitMessage;
use crate::delivery::remote::branch_ref;
use crate::delivery::{Comment, RemoteCalls};
use crate::file_io::write_atomically;
use crate::ids::CommitId;
use crate::journal::{EndCause, State};
use crate::text;
use crate::workspace::{CONFLICT_SUFFIX, Git};

pub struct Base {
    pub name: String,
    pub commit: CommitId,
    /// Its ref on the remote, or `None` if it was found only in this clone.
    pub remote_ref: Option<String>,
}

impl Base {
    /// Looks for the remote's branch `name`, then the remote's default branch, then the local branch `name`.
    pub fn find(repository: &mut Repository, name: Option<&str>, calls: &RemoteCalls) -> Result<Option<Base>> {
        if let Some(remote) = &mut repository.remote {
            if let Some(name) = name
                && remote.listed_tip(name).is_none()
            {
                remote.list_refs(calls, &[branch_ref(name)])?;
            }
            let on_remote = name.filter(|name| remote.listed_tip(name).is_some());
            if let Some(name) = on_remote.or(remote.default_branch.as_deref())
                && let Some(commit) = remote.fetch_listed(calls, &branch_ref(name))?
            {
                return Ok(Some(Base { name: name.into(), commit, remote_ref: Some(branch_ref(name)) }));
            }
        }
        let Some(name) = name else { return Ok(None) };
        let commit = repository.git.resolve_commit(&branch_ref(name))?;
        Ok(commit.map(|commit| Base { name: name.into(), commit, remote_ref: None }))
    }
}

/// When an invocation merges a base that has moved.
#[derive(Clone, Copy, PartialEq)]
pub enum BaseUpdate {
    /// `--infinite` compares each cycle with the one before, so it never merges the base.
    Never,
    /// `run` merges it unless the goal is paused, or the merge conflicts and no worker would get a turn.
    OnRun,
    /// `resume` merges it however the last session ended.
    OnResume,
}

pub struct TreeMerge {
    /// The merged tree, with conflict markers in its files.
    pub tree: String,
    pub conflicts: Vec<PathBuf>,
}

/// Merges two revisions without touching the index or the work tree.
pub fn merge_trees(git: &Git, ours: &str, theirs: &str) -> Result<TreeMerge> {
    let arguments = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs];
    let output = Git::run_unchecked(git.command(&arguments))?;
    let mut records = index::paths_in(&output.stdout);
    match (output.status.code(), records.next()) {
        (Some(0 | 1), Some(tree)) => {
            Ok(TreeMerge { tree: tree.to_string_lossy().into(), conflicts: records.map(Into::into).collect() })
        }
        (Some(129), _) => bail!("merging it needs git 2.38 or later"),
        _ => bail!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
    }
}

/// A merge of the base into the goal's branch.
pub struct BaseMerge<'a> {
    pub branch: &'a mut LocalBranch,
    pub base: &'a Base,
    pub calls: &'a RemoteCalls,
    /// Receives the files that are left for the worker to resolve.
    pub conflicts: &'a mut Vec<PathBuf>,
}

impl BaseMerge<'_> {
    /// Merges the base if `update` and the goal's run so far allow it. `comments` are the unanswered ones.
    pub fn run(&mut self, update: BaseUpdate, run: &State, comments: &[Comment]) -> Result<()> {
        let git = &self.branch.git().clone();
        let base = self.base;
        if update == BaseUpdate::Never || self.branch.origin.start.as_ref() == Some(&base.commit) {
            return Ok(());
        }
        let Some(fork) = git.merge_base("HEAD", &base.commit)? else { return Ok(()) };
        // The user may have merged the base, or rebased the branch.
        self.advance_start(&fork);
        let ended_by = match &run.ending {
            Some(ending) if update != BaseUpdate::OnResume => Some(ending.cause),
            _ => None,
        };
        let is_paused = matches!(ended_by, Some(EndCause::Stop | EndCause::Approval));
        if fork == base.commit || is_paused {
            return Ok(());
        }

        let merged = merge_trees(git, "HEAD", &base.commit)?;
        let (work_conflicts, goal_file_conflicts): (Vec<PathBuf>, Vec<PathBuf>) =
            merged.conflicts.into_iter().partition(|path| self.branch.paths.is_work(path));
        let will_worker_run = match ended_by {
            Some(EndCause::Budget) => false,
            Some(EndCause::NeedsHuman) => comments.iter().any(|comment| comment.interim_reply.is_none()),
            _ => true,
        };
        if !work_conflicts.is_empty() && !will_worker_run {
            bail!("it conflicts, and no worker will run until the goal is resumed");
        }
        let index = Index::from_tree(self.branch.project(), git, &merged.tree)?;
        index.copy_from(&base.commit, &goal_file_conflicts)?;
        let tree_with_markers = index.write_tree()?;
        // The commit gets the base's version instead of conflict markers. The next commit brings the goal's side back.
        index.copy_from(&base.commit, &work_conflicts)?;
        let commit = self.make_commit(&index.write_tree()?, &fork, &work_conflicts)?;
        self.check_out(&tree_with_markers, &commit).context("your uncommitted changes may be in the way")?;

        for path in self.branch.paths.sources() {
            if let Some(content) = git.file_at(&base.commit, &path)?
                && git.file_at(&fork, &path)?.as_ref() != Some(&content)
            {
                self.branch.origin.sources.insert(path, text::sha256(content));
            }
        }
        self.advance_start(&base.commit);
        for path in work_conflicts {
            if let Some(side_file) = self.write_side_file(&path)? {
                self.conflicts.push(side_file);
            }
            self.conflicts.push(path);
        }
        self.conflicts.sort();
        Ok(())
    }

    /// Makes `fork` the branch's start, unless the start is later already.
    fn advance_start(&mut self, fork: &CommitId) {
        let start = self.branch.origin.start.as_ref();
        if start.is_none_or(|start| !self.branch.git().is_ancestor(fork, start)) {
            self.branch.origin.start = Some(fork.clone());
        }
    }

    /// Returns the merge commit, or the base's own commit if the merge is a fast-forward.
    fn make_commit(&self, tree: &str, fork: &CommitId, conflicts: &[PathBuf]) -> Result<CommitId> {
        let git = self.branch.git();
        let base = self.base;
        let head = git.resolve_commit("HEAD")?.context("the branch has no commit")?;
        if head == *fork {
            return Ok(base.commit.clone());
        }
        let mut body = format!("{} has moved on, and the goal must hold on top of it.", base.name);
        if !conflicts.is_empty() {
            let files: Vec<_> = conflicts.iter().map(|path| path.to_string_lossy()).collect();
            body += &format!(
                "\n\nThese files conflicted, and are as {} has them until the next commit: {}.",
                base.name,
                text::list(&files, 20)
            );
        }
        let subject = format!("Merge {} into {}", base.name, self.branch.name);
        let message = CommitMessage::in_log_style(git, &subject, &body).text(&self.branch.id);
        self.branch.signer(self.calls).commit_tree(tree, &[&head, &base.commit], &message)
    }

    /// Moves HEAD to `commit` and the files to `tree`. Changes nothing if that would overwrite uncommitted work.
    fn check_out(&self, tree: &str, commit: &CommitId) -> Result<()> {
        let git = self.branch.git();
        let project = self.branch.project();
        // A contract or config that was copied from the base, or that the user has just edited, stays as it is.
        let on_disk = Index::from_head(project, git)?;
        on_disk.add_recursively(&self.branch.paths.all())?;
        let index = Index::from_tree(project, git, tree)?;
        index.copy_from("HEAD", &on_disk.staged_paths()?)?;
        let tree = index.write_tree()?;

        let _ = git.output(&["update-index", "-q", "--refresh"]);
        git.output(&["read-tree", "-m", "-u", "HEAD", &tree])?;
        git.output(&["update-ref", "-m", "visidog: merged the base", "HEAD", commit])?;
        self.branch.target.set_tip(Some(commit.clone()));
        index::unstage(git, git.changed_between(&tree, commit)?)
    }

    /// Writes the base's side beside a conflicted file that has no markers, such as a binary or a deleted one, and
    /// returns its path. The finish line refuses such a file as it refuses markers.
    fn write_side_file(&self, path: &Path) -> Result<Option<PathBuf>> {
        let git = self.branch.git();
        let on_disk = std::fs::read(git.root.join(path)).unwrap_or_default();
        if on_disk.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"<<<<<<< HEAD")) {
            return Ok(None);
        }
        let content = match git.file_at(&self.base.commit, path)? {
            Some(in_base) if in_base != on_disk => in_base,
            Some(_) => b"The base changed this file, and the goal deleted or moved it.\n".into(),
            None => b"The base deleted or moved this file, and the goal changed it.\n".into(),
        };
        let mut side_file = path.to_owned();
        side_file.as_mut_os_string().push(CONFLICT_SUFFIX);
        write_atomically(&git.root.join(&side_file), &content)?;
        Ok(Some(side_file))
    }
}
