//! Commits what a run changed, and never a person's uncommitted work.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Anchor;
use super::index::Index;
use super::signing::Signer;
use super::staging::{self, Staging};
use crate::ids::CommitId;
use crate::journal::LeftOut;
use crate::process::{Output, deadline};
use crate::proof::{DEFAULT_LIMIT, Prover, Site, excerpt};
use crate::report::Progress;
use crate::text;
use crate::workspace::{Change, Checkout, Favour, Git, Id, LocalPaths, Workspace};

const COMMIT: &str = r#"git -c gc.auto=0 -c maintenance.auto=false ${VISIDOG_HOOKS:+-c "core.hooksPath=$VISIDOG_HOOKS"} commit --quiet --no-gpg-sign --allow-empty --cleanup=whitespace --file "$VISIDOG_MESSAGE""#;
const LIMIT_WITHOUT_HOOKS: Duration = Duration::from_secs(60);

pub enum Committed {
    /// `commit` is absent if HEAD held the changes already.
    Made { commit: Option<CommitId>, left_out: Vec<LeftOut> },
    /// In words for the worker.
    Refused(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Hooks {
    Run,
    /// For handing a run over, when no worker is left to answer a refusal.
    Skip,
}

pub struct Committer<'a> {
    pub workspace: &'a Workspace,
    pub prover: Prover<'a>,
    pub anchor: &'a Anchor,
    pub hooks: Hooks,
    pub progress: &'a Progress,
}

impl Committer<'_> {
    /// The repository, with HEAD where commits are meant to go.
    pub fn git(&self) -> Result<&Git> {
        let git = self.workspace.project.git.as_ref().context("there is no git repository")?;
        self.anchor.hold(git).map(|()| git)
    }

    /// Fails if no commit could be made, whatever it held.
    pub fn try_out(&self) -> Result<()> {
        let git = self.git()?;
        staging::await_lock(git)?;
        if git.signs_commits() {
            self.signer(git).commit_tree(&git.text(&["mktree"])?, &[], "Try the signer")?;
        }
        Ok(())
    }

    fn signer<'a>(&'a self, git: &'a Git) -> Signer<'a> {
        Signer { git, host: self.prover.host, anchor: self.anchor }
    }

    /// Commits the changes between two snapshots.
    pub fn changes(&self, from: Id, to: Id, message: &str) -> Result<Committed> {
        let workspace = self.workspace;
        let git = self.git()?;
        let store = &workspace.store;
        let project = &workspace.project;
        self.vet_other_commits(git, from, to)?;
        let mut all = store.changed_files(from, to)?;
        let sparse = git.sparse();
        all.retain(|change| change.after.is_some() || !sparse.contains(&change.path));
        let paths: HashSet<&Path> = all.iter().map(|change| change.path.as_path()).collect();
        let tip = self.anchor.tip();
        let head = git.commit("HEAD");
        let version = |commit: &Option<CommitId>, paths: &HashSet<&Path>| match commit {
            Some(commit) => workspace.as_in_commit(from, commit, &|path| paths.contains(path)),
            None => store.edit(from, &paths.iter().map(|path| (path.to_path_buf(), None)).collect::<Vec<_>>()),
        };
        let mut in_head = version(&tip, &paths)?;
        if tip != head {
            // What others have committed since is no uncommitted work of a person's.
            let dirty = store.changed_files(in_head, from)?;
            in_head = version(&head, &dirty.iter().map(|change| change.path.as_path()).collect())?;
            self.anchor.advance(head);
        }
        // Where a file differed from HEAD to begin with, only the run's own lines are carried over.
        let merged = store.merge(from, in_head, to, Favour::Ours)?;
        let moved = self.moved_edits(in_head, from, &all)?;

        let is_repository = |folder: &Path| folder != Path::new("") && git.root.join(folder).join(".git").exists();
        let mut left_out = BTreeMap::new();
        for change in &all {
            let why = match self.new_secret(from, change)? {
                _ if change.path.ancestors().skip(1).any(is_repository) => "in a submodule".to_owned(),
                _ if change.path == Path::new(".gitmodules") => "submodules are not committed".to_owned(),
                _ if merged.conflicts.contains(&change.path) || moved.contains(&change.path) => {
                    "mixed with your uncommitted work".to_owned()
                }
                None => continue,
                Some(name) if self.hooks == Hooks::Skip => format!("holds the value of {name}"),
                Some(name) => {
                    return Ok(Committed::Refused(format!(
                        "{} holds the value of the secret variable {name}, which must not be committed. Remove it, and read the variable at run time.",
                        self.prover.host.secrets.redact(&project.relative(&change.path))
                    )));
                }
            };
            left_out.insert(change.path.clone(), why);
        }
        let mut staged = store.changed_files(in_head, merged.tree)?;
        staged.retain(|change| paths.contains(change.path.as_path()) && !left_out.contains_key(&change.path));
        let left_out = left_out.into_iter().map(|(path, why)| LeftOut { path: project.relative(&path), why }).collect();

        let index = Index::new(project, git)?;
        let mixed: HashSet<PathBuf> =
            store.changed_files(merged.tree, to)?.into_iter().map(|change| change.path).collect();
        let (mixed, whole): (Vec<&Change>, Vec<&Change>) =
            staged.iter().partition(|change| mixed.contains(&change.path));
        index.add(whole.iter().map(|change| change.path.as_path()))?;
        for (change, entry) in mixed.iter().filter_map(|change| Some((change, change.after?))) {
            index.add_content(&change.path, entry.git_mode(), store.read(entry.id)?)?;
        }
        if index.differences()?.is_empty() {
            return Ok(Committed::Made { commit: None, left_out });
        }
        self.commit(git, &index, message, left_out)
    }

    /// Commits what `index` holds, even if that is no change. Hooks may run, so this is a supervised job like a proof.
    pub(super) fn commit(&self, git: &Git, index: &Index, message: &str, left_out: Vec<LeftOut>) -> Result<Committed> {
        let message = LocalPaths::of(&self.workspace.project).hide(message);
        std::fs::write(index.scratch.path().join("message"), self.prover.host.secrets.redact(&message))?;
        let parent = git.commit("HEAD");
        let staging = Staging::begin(git, index, &index.differences()?)?;
        let output = self.run_commit(git, index, parent.as_deref());
        // Even an interrupted call may have got as far as the commit.
        let commit = git.commit("HEAD");
        if commit != parent {
            self.anchor.advance(commit.clone());
            staging.finish(parent.as_deref());
            return Ok(Committed::Made { commit, left_out });
        }
        staging.undo()?;
        let said = excerpt::telling(&self.prover.host.secrets.redact(&output?.text()), 2500);
        if self.hooks == Hooks::Skip {
            bail!("git commit failed: {}", text::one_line(&said, 600));
        }
        Ok(Committed::Refused(format!(
            "`git commit` was refused, most likely by one of the repository's hooks:\n{said}"
        )))
    }

    fn run_commit(&self, git: &Git, index: &Index, parent: Option<&str>) -> Result<Output> {
        let (hooks, limit) = match self.hooks {
            Hooks::Run => ("", DEFAULT_LIMIT),
            Hooks::Skip => ("/dev/null", deadline::time_to_save().unwrap_or(Duration::MAX).min(LIMIT_WITHOUT_HOOKS)),
        };
        let mut env = identity(git);
        env.push(("VISIDOG_HOOKS".into(), hooks.into()));
        for (name, file) in
            [("GIT_INDEX_FILE", index.file()), ("VISIDOG_MESSAGE", index.scratch.path().join("message"))]
        {
            env.push((name.into(), file.to_string_lossy().into_owned()));
        }

        (self.prover.announce)("git commit");
        let mut output = self.prover.run(COMMIT, limit, Site::in_work_tree(&git.root, &env));
        let is_runners = |word: &str| {
            let path = Path::new(word.trim_start_matches("./"));
            self.workspace.is_sealed(path) && git.root.join(path).is_file()
        };
        let blames_runner =
            |output: &Output| !output.succeeded() && output.text().split([' ', '\n', ':', '"', '\'']).any(is_runners);
        if self.hooks == Hooks::Run && output.as_ref().is_ok_and(blames_runner) {
            output = self.in_copy(git, COMMIT, env.clone());
        }
        if git.commit("HEAD").as_deref() != parent && git.signs_commits() {
            // A hook could have named a signing program of its own.
            self.workspace.saved.put_back(&self.workspace.project)?;
            self.signer(git).sign_head(parent, &env)?;
        }
        output
    }

    /// A hook that checks the whole tree must not trip over visidog's own files, which no worker can fix.
    fn in_copy(&self, git: &Git, command: &str, mut env: Vec<(String, String)>) -> Result<Output> {
        let workspace = self.workspace;
        let tree = workspace.tree.snapshot()?;
        let copy = Checkout::new(workspace, tree, &crate::workspace::Loan::of_everything(workspace, false))?;
        // The last setting is the one by which the runner's own calls turn hooks off.
        let settings = git.text(&["config", "--get-all", "core.hooksPath"])?;
        let hooks =
            settings.lines().nth_back(1).filter(|hooks| !hooks.starts_with('~')).map(|hooks| git.root.join(hooks));

        // The copy lacks hooks that git ignores, as it does husky's, and git would skip them without a word.
        let places =
            [("GIT_DIR", Some(&git.dir)), ("GIT_WORK_TREE", Some(&copy.tree.root)), ("VISIDOG_HOOKS", hooks.as_ref())];
        env.extend(places.into_iter().filter_map(|(name, path)| Some((name.into(), path?.to_string_lossy().into()))));
        env.extend(copy.environment.variables.clone());
        // The commit goes to the work tree's repository, so the copy is not cut off from it.
        let output = self.prover.run(command, DEFAULT_LIMIT, Site::in_work_tree(&copy.tree.root, &env))?;
        // What the hook changed must be proved like any other change.
        workspace.tree.restore(tree, copy.tree.snapshot()?)?;
        Ok(output)
    }

    /// `to` with those changes of a hook's that got into the commit.
    pub fn with_hooks_changes(&self, to: Id) -> Result<Id> {
        let workspace = self.workspace;
        let store = &self.workspace.store;
        let now = workspace.tree.snapshot()?;
        let changes = store.changed_files(to, now)?;
        let Some(head) = self.anchor.tip().filter(|_| !changes.is_empty()) else { return Ok(to) };
        let paths: HashSet<&Path> = changes.iter().map(|change| change.path.as_path()).collect();
        let in_head = workspace.as_in_commit(now, &head, &|path| paths.contains(path))?;
        let unstaged: HashSet<PathBuf> =
            store.changed_files(now, in_head)?.into_iter().map(|change| change.path).collect();
        let staged = changes.iter().filter(|change| !unstaged.contains(&change.path));
        store.edit(to, &staged.map(|change| (change.path.clone(), change.after)).collect::<Vec<_>>())
    }
}

/// The variables that give a commit an author where git knows of none.
pub(super) fn identity(git: &Git) -> Vec<(String, String)> {
    let is_unknown =
        |role: &&str| git.output(&["-c", "user.useConfigOnly=true", "var", &format!("GIT_{role}_IDENT")]).is_err();
    let ours = |role| {
        [(format!("GIT_{role}_NAME"), "visidog".into()), (format!("GIT_{role}_EMAIL"), "visidog@localhost".into())]
    };
    ["AUTHOR", "COMMITTER"].into_iter().filter(is_unknown).flat_map(ours).collect()
}

/// Makes an unsigned commit that is on no branch yet, and gives its id.
pub(super) fn commit_tree(git: &Git, tree: &str, parents: &[&str], message: &str) -> Result<CommitId> {
    let mut arguments = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
    arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
    let command =
        identity(git).into_iter().fold(git.command(&arguments), |command, (name, value)| command.env(name, value));
    Ok(CommitId::new(String::from_utf8_lossy(Git::finish(command)?.trim_ascii())))
}
