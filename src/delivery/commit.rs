//! Commits what a run changed, and never a person's uncommitted work.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::proof::{DEFAULT_LIMIT, Prover, Site, excerpt};
use crate::workspace::{self, Change, Favour, Git, Id, Workspace, records};

pub enum Committed {
    /// `commit` is absent if HEAD held the changes already.
    Made { commit: Option<String>, left_out: Vec<String> },
    /// In words for the worker.
    Refused(String),
}

/// Commits the changes between two snapshots on top of HEAD, through an index of its own.
pub fn commit_changes(workspace: &Workspace, prover: Prover, from: Id, to: Id, message: &str) -> Result<Committed> {
    let (store, project) = (&workspace.store, &workspace.project);
    let git = project.git.as_ref().context("there is no git repository")?;
    let in_submodule = |path: &Path| {
        path.ancestors().skip(1).any(|folder| folder != Path::new("") && git.root.join(folder).join(".git").exists())
    };
    let (nested, changes): (Vec<Change>, Vec<Change>) =
        store.changed_files(from, to)?.into_iter().partition(|change| in_submodule(&change.path));
    if let Some(refusal) = leaked_secret(workspace, prover, &changes)? {
        return Ok(Committed::Refused(refusal));
    }

    // Where a file differed from HEAD to begin with, only the run's own lines are carried over.
    let paths: HashSet<&Path> = changes.iter().map(|change| change.path.as_path()).collect();
    let head = git.commit("HEAD");
    let in_head = match &head {
        Some(head) => workspace.as_in_commit(from, head, &|path| paths.contains(path))?,
        None => store.edit(from, &changes.iter().map(|change| (change.path.clone(), None)).collect::<Vec<_>>())?,
    };
    let merged = store.merge(from, in_head, to, Favour::Ours)?;
    let mut staged = store.changed_files(in_head, merged.tree)?;
    staged.retain(|change| paths.contains(change.path.as_path()) && !merged.conflicts.contains(&change.path));
    let left_out =
        nested.iter().map(|change| &change.path).chain(&merged.conflicts).map(|path| project.relative(path)).collect();

    let scratch = workspace::scratch(project)?;
    let index = Index { git, file: scratch.path().join("index") };
    index.run(&["read-tree", head.as_deref().unwrap_or("--empty")], Vec::new())?;
    let mixed: HashSet<PathBuf> = store.changed_files(merged.tree, to)?.into_iter().map(|change| change.path).collect();
    let (mixed, whole): (Vec<&Change>, Vec<&Change>) = staged.iter().partition(|change| mixed.contains(&change.path));
    index.run(
        &["update-index", "--add", "--remove", "--replace", "-z", "--stdin"],
        joined(whole.iter().map(|change| change.path.as_path())),
    )?;
    for (change, entry) in mixed.iter().filter_map(|change| Some((change, change.after?))) {
        let hash =
            [OsStr::new("hash-object"), "-w".as_ref(), "--stdin".as_ref(), "--path".as_ref(), change.path.as_os_str()];
        let id = index.run(&hash, store.read(entry.id)?)?;
        let line =
            [entry.git_mode().as_bytes(), b" ", id.trim_ascii(), b"\t", change.path.as_os_str().as_bytes(), b"\0"]
                .concat();
        index.run(&["update-index", "-z", "--index-info"], line)?;
    }
    if index.run(&["diff", "--cached", "--name-only", "-z"], Vec::new())?.is_empty() {
        return Ok(Committed::Made { commit: None, left_out });
    }

    let staged_by_user = git.output(&["diff", "--cached", "--name-only", "--no-renames", "-z"])?;
    if let Some(refusal) = index.commit(prover, message)? {
        return Ok(Committed::Refused(refusal));
    }
    let staged_by_user: HashSet<&[u8]> = records(&staged_by_user).collect();
    let ours = staged
        .iter()
        .map(|change| change.path.as_path())
        .filter(|path| !staged_by_user.contains(path.as_os_str().as_bytes()));
    refresh_index(git, joined(ours))?;
    Ok(Committed::Made { commit: git.commit("HEAD"), left_out })
}

/// Without this, the real index would show the commit's changes as undone.
fn refresh_index(git: &Git, paths: Vec<u8>) -> Result<()> {
    if !paths.is_empty() {
        Git::finish(
            git.command(&["--literal-pathspecs", "reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul"])
                .stdin_bytes(paths),
        )?;
    }
    Ok(())
}

struct Index<'a> {
    git: &'a Git,
    file: PathBuf,
}

impl Index<'_> {
    fn run<S: AsRef<OsStr>>(&self, arguments: &[S], input: Vec<u8>) -> Result<Vec<u8>> {
        Git::finish(self.git.command(arguments).env("GIT_INDEX_FILE", &self.file).stdin_bytes(input))
    }

    /// The repository's hooks run, so this is a supervised job like a proof. Gives their refusal.
    fn commit(&self, prover: Prover, message: &str) -> Result<Option<String>> {
        let message_file = self.file.with_file_name("message");
        std::fs::write(&message_file, prover.host.secrets.redact(message))?;
        let mut env =
            vec![("GIT_INDEX_FILE", self.file.to_string_lossy()), ("VISIDOG_MESSAGE", message_file.to_string_lossy())];
        if self.git.output(&["-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"]).is_err() {
            env.extend(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|name| (name, "visidog".into())));
            env.extend(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].map(|name| (name, "visidog@localhost".into())));
        }
        let env: Vec<_> = env.into_iter().map(|(name, value)| (name.to_owned(), value.into_owned())).collect();
        (prover.announce)("git commit");
        let command = r#"git -c gc.auto=0 -c maintenance.auto=false commit --quiet --cleanup=whitespace --file "$VISIDOG_MESSAGE""#;
        let output = prover.run(command, DEFAULT_LIMIT, Site { dir: &self.git.root, env: &env })?;
        let said = || excerpt::telling(&prover.host.secrets.redact(&output.text()), 2500);
        Ok((!output.succeeded())
            .then(|| format!("`git commit` was refused, most likely by one of the repository's hooks:\n{}", said())))
    }
}

fn leaked_secret(workspace: &Workspace, prover: Prover, changes: &[Change]) -> Result<Option<String>> {
    let text = |entry: Option<workspace::Entry>| {
        let bytes = entry.filter(|entry| entry.is_file()).map(|entry| workspace.store.read(entry.id)).transpose()?;
        anyhow::Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
    };
    let secrets = &prover.host.secrets;
    for change in changes {
        let after = text(change.after)?;
        for name in secrets.found_in(&after) {
            if !secrets.found_in(&text(change.before)?).any(|known| known == name) {
                let path = workspace.project.relative(&change.path);
                return Ok(Some(format!(
                    "{path} holds the value of the secret variable {name}, which must not be committed. Remove it, and read the variable at run time."
                )));
            }
        }
    }
    Ok(None)
}

fn joined<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<u8> {
    paths.flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect()
}
