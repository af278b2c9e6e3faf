//! What may not get into a commit: a secret, a person's uncommitted work, or anything but the proved tree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Committer;
use super::index;
use crate::workspace::{Change, Entry, Git, Id};

impl Committer<'_> {
    /// On a goal's branch, an agent's own commits stand only if they hold nothing but the changes from `from` to `to`.
    /// Otherwise they are taken off the branch, and the runner commits those changes itself.
    /// On any other branch they may be a person's, and are left alone.
    pub fn vet_other_commits(&self, git: &Git, from: Id, to: Id) -> Result<()> {
        let workspace = self.workspace;
        let Some((tip, head)) =
            self.anchor.tip().zip(git.commit("HEAD")).filter(|(tip, head)| tip != head && self.anchor.exclusive)
        else {
            return Ok(());
        };
        let listing = git.output(&["diff-tree", "-r", "-z", "--name-only", &tip, &head])?;
        let paths: HashSet<&Path> = index::paths_in(&listing).collect();
        let differs = |tree: Id, commit: &str| -> Result<bool> {
            let committed = workspace.as_in_commit(tree, commit, &|path| paths.contains(path))?;
            Ok(!workspace.store.changed_files(tree, committed)?.is_empty())
        };
        let is_sealed = |path: &&Path| workspace.is_sealed(path);
        // A secret that a later commit removes is still in the history.
        let has_secret = || -> Result<bool> {
            let log =
                git.text(&["log", "-p", "-U0", "--text", "--no-ext-diff", "--no-textconv", &format!("{tip}..{head}")])?;
            Ok(self.prover.host.secrets.found_in(&log).next().is_some())
        };
        // The runner's own commit could not stand in for a merge, and follows it instead.
        let has_merge = !git.output(&["rev-list", "--merges", &format!("{tip}..{head}")])?.is_empty();
        // An agent can't reach the keys, and the runner's commit in its place will be signed.
        let lacks_signature = !has_merge && self.is_unsigned(git, &head);
        if !(lacks_signature
            || paths.iter().any(is_sealed)
            || differs(from, &tip)?
            || !has_merge && differs(to, &head)?
            || has_secret()?)
        {
            return Ok(());
        }
        git.keep_aside(&head)?;
        git.output(&["update-ref", "-m", "visidog: not the proved changes alone", "HEAD", &tip])?;
        let fault = if lacks_signature { "is not signed" } else { "holds more than the proved changes" };
        self.progress.say(&format!(
            "Commit {head:.12} {fault}, so it is taken off the branch. `git show {head:.12}` still shows it."
        ));
        index::for_paths(git, &["reset", "-q"], paths.into_iter())
    }

    fn is_unsigned(&self, git: &Git, commit: &str) -> bool {
        git.signs_commits() && git.text(&["cat-file", "commit", commit]).is_ok_and(|text| !text.contains("\ngpgsig"))
    }

    /// The new files into which `changes` move a person's uncommitted lines.
    pub(super) fn moved_edits(&self, in_head: Id, from: Id, changes: &[Change]) -> Result<HashSet<PathBuf>> {
        let deleted: HashSet<&Path> =
            changes.iter().filter(|change| change.after.is_none()).map(|change| change.path.as_path()).collect();
        let mut edits = Vec::new();
        for edit in self.workspace.store.changed_files(in_head, from)? {
            if deleted.contains(edit.path.as_path()) {
                edits.push(&self.lines(edit.after)? - &self.lines(edit.before)?);
            }
        }
        let mut moved = HashSet::new();
        for change in changes.iter().filter(|change| change.before.is_none() && !edits.is_empty()) {
            let lines = self.lines(change.after)?;
            if edits.iter().any(|edit| edit.intersection(&lines).count() * 2 > edit.len()) {
                moved.insert(change.path.clone());
            }
        }
        Ok(moved)
    }

    /// The name of a secret variable whose value the change brings into a file, a link or a name.
    pub(super) fn new_secret(&self, from: Id, change: &Change) -> Result<Option<String>> {
        let is_new = |path: &&Path| self.workspace.store.entry(from, path).is_ok_and(|entry| entry.is_none());
        let new_names = change.path.ancestors().take_while(is_new).filter_map(Path::file_name);
        let new_names: String = new_names.map(|name| format!("{}\n", name.display())).collect();
        let names = |text: String| self.prover.host.secrets.found_in(&text).map(String::from).collect::<Vec<_>>();
        let found = names(new_names + &self.text(change.after)?);
        let known = if found.is_empty() { Vec::new() } else { names(self.text(change.before)?) };
        Ok(found.into_iter().find(|name| !known.contains(name)))
    }

    fn text(&self, entry: Option<Entry>) -> Result<String> {
        let bytes = entry.filter(|entry| !entry.is_uncaptured()).map(|entry| self.workspace.store.read(entry.id));
        Ok(String::from_utf8_lossy(&bytes.transpose()?.unwrap_or_default()).into_owned())
    }

    fn lines(&self, entry: Option<Entry>) -> Result<HashSet<String>> {
        let text = self.text(entry)?;
        Ok(text
            .lines()
            .filter(|line| line.contains(char::is_alphanumeric))
            .map(|line| line.trim().to_owned())
            .collect())
    }
}
