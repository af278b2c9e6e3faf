//! The branch that a goal is meant to be merged into, and taking it in when it has moved.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Branch, Branches};
use crate::delivery::RemoteCalls;
use crate::delivery::index::{self, Index};
use crate::delivery::message::Message;
use crate::delivery::remote::branch_ref;
use crate::delivery::signing::Signer;
use crate::ids::CommitId;
use crate::journal::{Cause, State};
use crate::text;
use crate::workspace::{Git, OTHER_SIDE};

#[derive(Clone)]
pub struct Base {
    pub name: String,
    pub commit: CommitId,
    /// Where the remote has it.
    pub reference: Option<String>,
}

/// What an invocation does about a base that has moved.
#[derive(Clone, Copy, PartialEq)]
pub enum BaseUpdate {
    /// `--infinite` holds each cycle to the one before, and not to the base.
    Never,
    /// As far as the run's last ending lets it be proved again.
    Unasked,
    /// The run goes on, however it ended.
    Resuming,
}

pub struct Merged {
    /// With conflict markers.
    pub tree: String,
    pub conflicts: Vec<PathBuf>,
}

/// Touches neither the index nor the work tree.
pub fn merge(git: &Git, ours: &str, theirs: &str) -> Result<Merged> {
    let output =
        Git::attempt(git.command(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs]))?;
    let mut listed = index::paths_in(&output.stdout);
    match (output.status.code(), listed.next()) {
        (Some(0 | 1), Some(tree)) => {
            Ok(Merged { tree: tree.to_string_lossy().into(), conflicts: listed.map(Into::into).collect() })
        }
        (Some(129), _) => bail!("that needs git 2.38 or later"),
        _ => bail!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
    }
}

impl Branches {
    /// With a remote, that is where work gets merged: into the branch of this name, or else the default one.
    pub(super) fn find_base(&mut self, name: Option<&str>, calls: &RemoteCalls) -> Result<Option<Base>> {
        if let Some(remote) = &mut self.remote {
            if let Some(name) = name.filter(|name| remote.head(name).is_none()) {
                remote.look(calls, &[branch_ref(name)])?;
            }
            if let Some(name) = name.filter(|name| remote.head(name).is_some()).or(remote.default_branch.as_deref())
                && let Some(commit) = remote.fetch_known(calls, &branch_ref(name))?
            {
                return Ok(Some(Base { name: name.into(), commit, reference: Some(branch_ref(name)) }));
            }
        }
        let local =
            |name: &str| Some(Base { name: name.into(), commit: self.git.commit(&branch_ref(name))?, reference: None });
        Ok(name.and_then(local))
    }
}

impl Branch {
    /// `run` is the goal's run so far.
    pub(super) fn follow_base(
        &mut self,
        base: &Base,
        update: BaseUpdate,
        run: &State,
        calls: &RemoteCalls,
    ) -> Result<()> {
        let git = self.git().clone();
        if update == BaseUpdate::Never || self.origin.start.as_ref() == Some(&base.commit) {
            return Ok(());
        }
        let Some(fork) = git.merge_base("HEAD", &base.commit) else { return Ok(()) };
        self.note_fork(&fork);
        let cause = run.ending.as_ref().map(|ending| ending.cause).filter(|_| update != BaseUpdate::Resuming);
        let is_paused = matches!(cause, Some(Cause::Stop | Cause::Approval));
        if fork == base.commit || is_paused {
            return Ok(());
        }

        let merged = merge(&git, "HEAD", &base.commit)?;
        let (conflicts, in_own_files): (Vec<PathBuf>, Vec<PathBuf>) =
            merged.conflicts.iter().cloned().partition(|path| self.paths.is_work(path));
        let has_new_comment = self.comments.iter().any(|comment| comment.interim_reply.is_none());
        let gets_no_turn = cause == Some(Cause::Budget) || cause == Some(Cause::NeedsHuman) && !has_new_comment;
        if !conflicts.is_empty() && gets_no_turn {
            bail!("it conflicts, and no worker will run until the goal is resumed");
        }
        let index = Index::of(&self.repository.project, &git, Some(&merged.tree))?;
        index.take_from(&base.commit, &in_own_files)?;
        let for_work_tree = index.write_tree()?;
        // No commit holds conflict markers. The worker's next one brings the goal's side back.
        index.take_from(&base.commit, &conflicts)?;
        let commit = self.merge_commit(base, &index.write_tree()?, &fork, &conflicts, calls)?;
        self.check_out_merge(&for_work_tree, &commit).context("your uncommitted changes may be in the way")?;

        for path in self.paths.sources() {
            let in_base = git.file_at(&base.commit, &path);
            if let Some(content) = in_base.filter(|content| git.file_at(&fork, &path).as_ref() != Some(content)) {
                self.origin.sources.insert(path, text::sha256(content));
            }
        }
        self.note_fork(&base.commit);
        for path in conflicts {
            self.conflicts.extend(self.show_conflict(&path, base)?);
            self.conflicts.push(path);
        }
        self.conflicts.sort();
        Ok(())
    }

    /// A conflict that can have no markers gets a file beside it, which the finish line refuses as it does those.
    fn show_conflict(&self, path: &Path, base: &Base) -> Result<Option<PathBuf>> {
        let git = self.git();
        let on_disk = std::fs::read(git.root.join(path)).unwrap_or_default();
        if on_disk.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"<<<<<<< HEAD")) {
            return Ok(None);
        }
        let content = match git.file_at(&base.commit, path) {
            Some(theirs) if theirs != on_disk => theirs,
            Some(_) => b"The base changed this file, and the goal deleted or moved it.\n".into(),
            None => b"The base deleted or moved this file, and the goal changed it.\n".into(),
        };
        let mut beside = path.to_owned();
        beside.as_mut_os_string().push(OTHER_SIDE);
        text::write_atomically(&git.root.join(&beside), &content)?;
        Ok(Some(beside))
    }

    /// A person may have merged the base, or rebased the branch.
    fn note_fork(&mut self, fork: &str) {
        if self.origin.start.as_ref().is_none_or(|start| !self.git().is_ancestor(fork, start)) {
            self.origin.start = Some(CommitId::new(fork));
        }
    }

    fn merge_commit(
        &self,
        base: &Base,
        tree: &str,
        fork: &str,
        conflicts: &[PathBuf],
        calls: &RemoteCalls,
    ) -> Result<CommitId> {
        let git = self.git();
        let head = git.commit("HEAD").context("the branch has no commit")?;
        if head == fork {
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
        let message = Message::in_style(git, &format!("Merge {} into {}", base.name, self.name), &body).text(&self.id);
        Signer { git, host: &calls.host, anchor: &self.anchor }.commit_tree(tree, &[&head, &base.commit], &message)
    }

    /// Changes nothing if it would overwrite a person's uncommitted work.
    fn check_out_merge(&self, tree: &str, commit: &CommitId) -> Result<()> {
        let git = self.git();
        let project = &self.repository.project;
        // A contract or config that was brought along, or that a person has just edited, stays as it is.
        let on_disk = Index::new(project, git)?;
        on_disk.add_below(&self.paths.own())?;
        let index = Index::of(project, git, Some(tree))?;
        index.take_from("HEAD", &on_disk.staged()?)?;
        let tree = index.write_tree()?;

        let _ = git.output(&["update-index", "-q", "--refresh"]);
        git.output(&["read-tree", "-m", "-u", "HEAD", &tree])?;
        git.output(&["update-ref", "-m", "visidog: took in the base", "HEAD", commit])?;
        self.anchor.advance(Some(commit.clone()));
        index::for_paths(git, &["reset", "-q"], git.changed_between(&tree, commit)?.iter().map(PathBuf::as_path))
    }
}
