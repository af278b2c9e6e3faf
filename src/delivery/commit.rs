//! Commits what a run changed, and never a person's uncommitted work.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Anchor;
use super::index::{self, Index};
use crate::proof::{DEFAULT_LIMIT, Prover, Site, excerpt};
use crate::text;
use crate::workspace::{Change, Entry, Favour, Git, Id, Workspace};

const COMMIT: &str = r#"git -c gc.auto=0 -c maintenance.auto=false $VISIDOG_SETTINGS commit --quiet --cleanup=whitespace --file "$VISIDOG_MESSAGE""#;
const LIMIT_WITHOUT_HOOKS: Duration = Duration::from_secs(60);

pub enum Committed {
    /// `commit` is absent if HEAD held the changes already.
    Made { commit: Option<String>, left_out: Vec<String> },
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
}

impl Committer<'_> {
    /// The repository, with HEAD where commits are meant to go.
    pub fn git(&self) -> Result<&Git> {
        let git = self.workspace.project.git.as_ref().context("there is no git repository")?;
        self.anchor.hold(git).map(|()| git)
    }

    /// Commits the changes between two snapshots.
    pub fn changes(&self, from: Id, to: Id, message: &str) -> Result<Committed> {
        let (workspace, git) = (self.workspace, self.git()?);
        let (store, project) = (&workspace.store, &workspace.project);
        let in_submodule = |path: &Path| {
            path.ancestors()
                .skip(1)
                .any(|folder| folder != Path::new("") && git.root.join(folder).join(".git").exists())
        };
        let (mut changes, mut left_out) = (Vec::new(), Vec::new());
        for change in store.changed_files(from, to)? {
            let path = project.relative(&change.path);
            match self.new_secret(&change)? {
                _ if in_submodule(&change.path) => left_out.push(format!("{path} (in a submodule)")),
                None => changes.push(change),
                Some(name) if self.hooks == Hooks::Skip => left_out.push(format!("{path} (holds the value of {name})")),
                Some(name) => {
                    return Ok(Committed::Refused(format!(
                        "{path} holds the value of the secret variable {name}, which must not be committed. Remove it, and read the variable at run time."
                    )));
                }
            }
        }

        // Where a file differed from HEAD to begin with, only the run's own lines are carried over.
        let paths: HashSet<&Path> = changes.iter().map(|change| change.path.as_path()).collect();
        let in_head = match git.commit("HEAD") {
            Some(head) => workspace.as_in_commit(from, &head, &|path| paths.contains(path))?,
            None => store.edit(from, &changes.iter().map(|change| (change.path.clone(), None)).collect::<Vec<_>>())?,
        };
        let merged = store.merge(from, in_head, to, Favour::Ours)?;
        let mut staged = store.changed_files(in_head, merged.tree)?;
        staged.retain(|change| paths.contains(change.path.as_path()) && !merged.conflicts.contains(&change.path));
        left_out.extend(
            merged
                .conflicts
                .iter()
                .map(|path| format!("{} (mixed with your uncommitted work)", project.relative(path))),
        );

        let index = Index::new(project, git)?;
        let mixed: HashSet<PathBuf> =
            store.changed_files(merged.tree, to)?.into_iter().map(|change| change.path).collect();
        let (mixed, whole): (Vec<&Change>, Vec<&Change>) =
            staged.iter().partition(|change| mixed.contains(&change.path));
        index.add(whole.iter().map(|change| change.path.as_path()))?;
        for (change, entry) in mixed.iter().filter_map(|change| Some((change, change.after?))) {
            index.add_content(&change.path, entry.git_mode(), store.read(entry.id)?)?;
        }
        self.commit(git, &index, message, left_out)
    }

    /// Commits these files and folders as they are, ignored or not.
    pub fn paths(&self, paths: &[PathBuf], message: &str) -> Result<()> {
        let git = self.git()?;
        let index = Index::new(&self.workspace.project, git)?;
        index.add_below(paths)?;
        self.commit(git, &index, message, Vec::new())?;
        index::for_paths(git, &["reset", "-q"], paths.iter().map(PathBuf::as_path))
    }

    /// Hooks and signing programs may run, so this is a supervised job like a proof.
    fn commit(&self, git: &Git, index: &Index, message: &str, left_out: Vec<String>) -> Result<Committed> {
        let (files, secrets) = (index.staged()?, &self.prover.host.secrets);
        if files.is_empty() {
            return Ok(Committed::Made { commit: None, left_out });
        }
        let (message_file, staged_by_person) = (index.scratch.path().join("message"), index::staged_by_person(git)?);
        std::fs::write(&message_file, secrets.redact(message))?;
        let (command, settings, limit) = match self.hooks {
            Hooks::Run => (COMMIT.into(), "", DEFAULT_LIMIT),
            Hooks::Skip => {
                (format!("{COMMIT} || {COMMIT} --no-gpg-sign"), "-c core.hooksPath=/dev/null", LIMIT_WITHOUT_HOOKS)
            }
        };
        let mut env = identity(git);
        env.push(("VISIDOG_SETTINGS".into(), settings.into()));
        for (name, file) in [("GIT_INDEX_FILE", index.file()), ("VISIDOG_MESSAGE", message_file)] {
            env.push((name.into(), file.to_string_lossy().into_owned()));
        }

        (self.prover.announce)("git commit");
        let before = git.commit("HEAD");
        let output = self.prover.run(&command, limit, Site { dir: &git.root, env: &env });
        // Even an interrupted call may have got as far as the commit.
        let commit = git.commit("HEAD");
        if commit != before {
            self.anchor.advance(commit.clone());
            // Without this, the real index would show the commit's changes as undone.
            let ours = files.iter().filter(|path| !staged_by_person.contains(*path));
            index::for_paths(git, &["reset", "-q"], ours.map(PathBuf::as_path))?;
            return Ok(Committed::Made { commit, left_out });
        }
        let said = excerpt::telling(&secrets.redact(&output?.text()), 2500);
        if self.hooks == Hooks::Skip {
            bail!("git commit failed: {}", text::one_line(&said, 600));
        }
        Ok(Committed::Refused(format!(
            "`git commit` was refused, most likely by one of the repository's hooks:\n{said}"
        )))
    }

    /// The name of a secret variable whose value the change brings into a file.
    fn new_secret(&self, change: &Change) -> Result<Option<String>> {
        let names = |entry: Option<Entry>| -> Result<Vec<String>> {
            let bytes =
                entry.filter(|entry| entry.is_file()).map(|entry| self.workspace.store.read(entry.id)).transpose()?;
            let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
            Ok(self.prover.host.secrets.found_in(&text).map(String::from).collect())
        };
        let found = names(change.after)?;
        let known = if found.is_empty() { Vec::new() } else { names(change.before)? };
        Ok(found.into_iter().find(|name| !known.contains(name)))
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
