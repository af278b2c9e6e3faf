//! Commits what a run changed, and never the user's uncommitted work.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::commit_checks::{self, AgentCommits};
use super::commit_target::CommitTarget;
use super::commit_tree::fallback_identity;
use super::index::{self, Index};
use super::signing::Signer;
use super::staging::{self, Staging};
use crate::ids::CommitId;
use crate::journal::UncommittedFile;
use crate::process::{Output, deadline};
use crate::proof::{DEFAULT_TIME_LIMIT, ProofLocation, Prover, excerpt};
use crate::report::Progress;
use crate::text;
use crate::workspace::{Change, Checkout, ConflictWinner, CopyPlan, Git, LocalPaths, ObjectId, Workspace};

const COMMIT: &str = r#"git -c gc.auto=0 -c maintenance.auto=false ${VISIDOG_HOOKS:+-c "core.hooksPath=$VISIDOG_HOOKS"} commit --quiet --no-gpg-sign --allow-empty --cleanup=whitespace --file "$VISIDOG_MESSAGE""#;
const LIMIT_WITHOUT_HOOKS: Duration = Duration::from_secs(60);

/// The outcome of an attempt to commit.
pub enum CommitOutcome {
    /// `commit` is `None` if HEAD had the changes already.
    Made { commit: Option<CommitId>, left_out: Vec<UncommittedFile> },
    /// A hook or the search for secrets refused the commit. The text tells the worker why.
    Refused(String),
}

/// Whether the repository's git hooks run.
#[derive(Clone, Copy, PartialEq)]
pub enum GitHooks {
    Run,
    /// Used after the session, when no worker is left to fix what a hook refuses.
    Skip,
}

pub struct Committer<'a> {
    pub workspace: &'a Workspace,
    pub prover: Prover<'a>,
    pub target: &'a CommitTarget,
    pub hooks: GitHooks,
    pub progress: &'a Progress,
}

impl Committer<'_> {
    /// Moves HEAD back to where the run's commits go, and returns the repository.
    pub fn restore_head(&self) -> Result<&Git> {
        let git = self.workspace.project.git.as_ref().context("there is no git repository")?;
        self.target.restore_head(git)?;
        Ok(git)
    }

    /// Fails if no commit at all could be made, because the index is locked or signing doesn't work.
    pub fn check_can_commit(&self) -> Result<()> {
        let git = self.restore_head()?;
        staging::wait_for_index_lock(git)?;
        if git.signs_commits() {
            self.signer(git).commit_tree(&git.text(&["mktree"])?, &[], "Try the signer")?;
        }
        Ok(())
    }

    /// Commits the changes between two snapshots.
    pub fn commit_changes(&self, from: ObjectId, to: ObjectId, message: &str) -> Result<CommitOutcome> {
        let git = self.restore_head()?;
        let store = &self.workspace.store;
        let project = &self.workspace.project;
        let secrets = &self.prover.host.secrets;
        self.undo_unproved_commits(git, from, to)?;

        let mut changes = store.changed_files(from, to)?;
        let sparse = git.sparse_files()?;
        changes.retain(|change| change.after.is_some() || !sparse.contains(&change.path));
        let paths = paths_of(&changes);
        let in_head = self.without_user_edits(git, from, &paths)?;
        // Where a file differed from HEAD to begin with, only the run's own lines are carried over.
        let merged = store.merge(from, in_head, to, ConflictWinner::Ours)?;
        let moved = commit_checks::files_with_moved_edits(self.workspace, in_head, from, &changes)?;

        let mut left_out = BTreeMap::new();
        for change in &changes {
            let secret = commit_checks::added_secret(self.workspace, secrets, from, change)?;
            let why = if is_in_submodule(git, &change.path) {
                "in a submodule".to_owned()
            } else if change.path == Path::new(".gitmodules") {
                "submodules are not committed".to_owned()
            } else if merged.conflicts.contains(&change.path) || moved.contains(&change.path) {
                "mixed with your uncommitted work".to_owned()
            } else if let Some(name) = secret {
                if self.hooks == GitHooks::Run {
                    return Ok(CommitOutcome::Refused(format!(
                        "{} holds the value of the secret variable {name}, which must not be committed. Remove it, and read the variable at run time.",
                        secrets.redact(&project.display_path(&change.path))
                    )));
                }
                format!("holds the value of {name}")
            } else {
                continue;
            };
            left_out.insert(change.path.clone(), why);
        }
        let mut to_stage = store.changed_files(in_head, merged.tree)?;
        to_stage.retain(|change| paths.contains(change.path.as_path()) && !left_out.contains_key(&change.path));
        let left_out = left_out
            .into_iter()
            .map(|(path, why)| UncommittedFile { path: project.display_path(&path), why })
            .collect();

        let index = self.stage(git, &to_stage, &store.changed_files(merged.tree, to)?)?;
        if index.differences()?.is_empty() {
            return Ok(CommitOutcome::Made { commit: None, left_out });
        }
        self.commit_index(git, &index, message, left_out)
    }

    /// Takes an agent's own commits off a goal's branch, unless they are exactly the changes from `from` to `to`.
    /// On any other branch, new commits may be the user's, and are left alone.
    pub fn undo_unproved_commits(&self, git: &Git, from: ObjectId, to: ObjectId) -> Result<()> {
        let (Some(tip), Some(head)) = (self.target.tip(), git.resolve_commit("HEAD")?) else { return Ok(()) };
        if tip == head || !self.target.is_goal_branch {
            return Ok(());
        }
        let changed = git.changed_between(&tip, &head)?;
        let paths = changed.iter().map(PathBuf::as_path).collect();
        let commits = AgentCommits { workspace: self.workspace, git, tip: &tip, head: &head, paths };
        let Some(objection) = commits.objection(from, to, &self.prover.host.secrets)? else { return Ok(()) };

        git.keep_reachable(&head)?;
        git.output(&["update-ref", "-m", "visidog: not the proved changes alone", "HEAD", &tip])?;
        self.progress.say(&format!(
            "Commit {head:.12} {objection}, so it is taken off the branch. `git show {head:.12}` still shows it."
        ));
        index::unstage(git, &changed)
    }

    /// The snapshot `to`, plus the changes that a hook made and that got into the commit.
    pub fn with_hook_changes(&self, to: ObjectId) -> Result<ObjectId> {
        let store = &self.workspace.store;
        let now = self.workspace.tree.snapshot()?;
        let changes = store.changed_files(to, now)?;
        if changes.is_empty() {
            return Ok(to);
        }
        let Some(head) = self.target.tip() else { return Ok(to) };
        let in_head = self.with_committed_versions(now, Some(&head), &paths_of(&changes))?;
        let uncommitted = store.changed_files(now, in_head)?;
        let uncommitted = paths_of(&uncommitted);
        let committed = changes.iter().filter(|change| !uncommitted.contains(change.path.as_path()));
        store.edit(to, &committed.map(|change| (change.path.clone(), change.after)).collect::<Vec<_>>())
    }

    /// Commits `index`, even if it is the same as HEAD.
    pub(super) fn commit_index(
        &self,
        git: &Git,
        index: &Index,
        message: &str,
        left_out: Vec<UncommittedFile>,
    ) -> Result<CommitOutcome> {
        let secrets = &self.prover.host.secrets;
        let message = LocalPaths::of(&self.workspace.project).hide(message);
        std::fs::write(message_file(index), secrets.redact(&message))?;
        let parent = git.resolve_commit("HEAD")?;
        let staging = Staging::begin(git, index)?;
        let output = self.run_commit(git, index, parent.as_ref());
        // Even an interrupted call may have got as far as the commit.
        let commit = match git.resolve_commit("HEAD") {
            Ok(commit) => commit,
            Err(error) => return staging.undo().and(Err(error)),
        };
        if commit != parent {
            self.target.set_tip(commit.clone());
            staging.finish(parent.as_ref());
            return Ok(CommitOutcome::Made { commit, left_out });
        }
        staging.undo()?;
        let reason = excerpt::shorten(&secrets.redact(&output?.text()), 2500);
        if self.hooks == GitHooks::Skip {
            bail!("git commit failed: {}", text::one_line(&reason, 600));
        }
        Ok(CommitOutcome::Refused(format!(
            "`git commit` was refused, most likely by one of the repository's hooks:\n{reason}"
        )))
    }

    /// The snapshot `from`, with the user's uncommitted edits to `paths` undone.
    fn without_user_edits(&self, git: &Git, from: ObjectId, paths: &HashSet<&Path>) -> Result<ObjectId> {
        let tip = self.target.tip();
        let head = git.resolve_commit("HEAD")?;
        let in_tip = self.with_committed_versions(from, tip.as_ref(), paths)?;
        if tip == head {
            return Ok(in_tip);
        }
        // Someone else has committed since. Only the files that differ from the run's own tip can have such edits.
        let edited = self.workspace.store.changed_files(in_tip, from)?;
        let in_head = self.with_committed_versions(from, head.as_ref(), &paths_of(&edited))?;
        self.target.set_tip(head);
        Ok(in_head)
    }

    /// `snapshot`, with `paths` as they are in `commit`. Before the first commit, those paths are removed.
    fn with_committed_versions(
        &self,
        snapshot: ObjectId,
        commit: Option<&CommitId>,
        paths: &HashSet<&Path>,
    ) -> Result<ObjectId> {
        match commit {
            Some(commit) => self.workspace.with_paths_from_commit(snapshot, commit, &|path| paths.contains(path)),
            None => {
                let removals: Vec<_> = paths.iter().map(|path| (path.to_path_buf(), None)).collect();
                self.workspace.store.edit(snapshot, &removals)
            }
        }
    }

    /// An index of HEAD plus `changes`. A file in `user_edits` has the user's lines on disk, so its content comes
    /// from the store.
    fn stage<'g>(&self, git: &'g Git, changes: &[Change], user_edits: &[Change]) -> Result<Index<'g>> {
        let index = Index::from_head(&self.workspace.project, git)?;
        let edited = paths_of(user_edits);
        let (from_store, from_disk): (Vec<&Change>, Vec<&Change>) =
            changes.iter().partition(|change| edited.contains(change.path.as_path()));
        index.add(from_disk.iter().map(|change| &change.path))?;
        for change in from_store {
            if let Some(entry) = change.after {
                index.add_content(&change.path, entry.git_mode(), self.workspace.store.read(entry.id)?)?;
            }
        }
        Ok(index)
    }

    /// Hooks may run, so `git commit` is a supervised job, like a proof.
    fn run_commit(&self, git: &Git, index: &Index, parent: Option<&CommitId>) -> Result<Output> {
        let (hooks_path, limit) = match self.hooks {
            GitHooks::Run => ("", DEFAULT_TIME_LIMIT),
            GitHooks::Skip => ("/dev/null", deadline::time_to_save().unwrap_or(Duration::MAX).min(LIMIT_WITHOUT_HOOKS)),
        };
        let mut env = fallback_identity(git);
        env.push(("VISIDOG_HOOKS".into(), hooks_path.into()));
        env.push(path_variable("GIT_INDEX_FILE", &index.file()));
        env.push(path_variable("VISIDOG_MESSAGE", &message_file(index)));

        (self.prover.announce)("git commit");
        let mut output = self.prover.run(COMMIT, limit, ProofLocation::in_work_tree(&git.root, &env));
        if self.hooks == GitHooks::Run && output.as_ref().is_ok_and(|output| self.failed_on_control_file(git, output)) {
            output = self.commit_in_copy(git, env.clone());
        }
        if git.resolve_commit("HEAD")?.as_ref() != parent && git.signs_commits() {
            // A hook could have set a signing program of its own.
            self.workspace.backup.restore_damaged(&self.workspace.project)?;
            self.signer(git).sign_head(parent, &env)?;
        }
        output
    }

    /// Whether the commit failed with output that names a control file, which no worker can fix.
    fn failed_on_control_file(&self, git: &Git, output: &Output) -> bool {
        let is_control_file = |word: &str| {
            let path = Path::new(word.trim_start_matches("./"));
            self.workspace.is_control_file(path) && git.root.join(path).is_file()
        };
        !output.succeeded() && output.text().split([' ', '\n', ':', '"', '\'']).any(is_control_file)
    }

    /// Commits from a copy of the work tree, so that a hook which checks every file doesn't see the control files.
    fn commit_in_copy(&self, git: &Git, mut env: Vec<(String, String)>) -> Result<Output> {
        let workspace = self.workspace;
        let tree = workspace.tree.snapshot()?;
        let copy = Checkout::new(workspace, tree, &CopyPlan::everything(workspace, None))?;
        env.push(path_variable("GIT_DIR", &git.dir));
        env.push(path_variable("GIT_WORK_TREE", &copy.tree.root));
        // The copy lacks ignored hooks, such as husky's, and git would skip them silently.
        if let Some(hooks) = configured_hooks_dir(git)? {
            env.push(path_variable("VISIDOG_HOOKS", &hooks));
        }
        env.extend(copy.environment.variables.clone());
        // The commit goes to the work tree's repository, so the copy is not isolated from it.
        let output = self.prover.run(COMMIT, DEFAULT_TIME_LIMIT, ProofLocation::in_work_tree(&copy.tree.root, &env))?;
        // What the hook changed must be proved like any other change.
        workspace.tree.restore(tree, copy.tree.snapshot()?)?;
        Ok(output)
    }

    fn signer<'a>(&'a self, git: &'a Git) -> Signer<'a> {
        Signer { git, host: self.prover.host, target: self.target }
    }
}

/// The user's `core.hooksPath`, unless it starts with `~` and so means the same in a copy.
fn configured_hooks_dir(git: &Git) -> Result<Option<PathBuf>> {
    let values = git.text(&["config", "--get-all", "core.hooksPath"])?;
    // The last value is the one with which the runner's own git calls turn hooks off.
    let configured = values.lines().nth_back(1);
    Ok(configured.filter(|dir| !dir.starts_with('~')).map(|dir| git.root.join(dir)))
}

fn is_in_submodule(git: &Git, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| folder != Path::new("") && git.root.join(folder).join(".git").exists())
}

fn paths_of(changes: &[Change]) -> HashSet<&Path> {
    changes.iter().map(|change| change.path.as_path()).collect()
}

fn message_file(index: &Index) -> PathBuf {
    index.scratch_dir().join("message")
}

fn path_variable(name: &str, path: &Path) -> (String, String) {
    (name.into(), path.to_string_lossy().into_owned())
}
