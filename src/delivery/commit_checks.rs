//! Finds what must stay out of a commit: secrets, the user's uncommitted work, and changes that were not proved.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::ids::CommitId;
use crate::process::Secrets;
use crate::workspace::{Change, Entry, Git, ObjectId, Workspace};

/// The commits `tip..head`, which an agent made itself on a goal's branch.
pub struct AgentCommits<'a> {
    pub workspace: &'a Workspace,
    pub git: &'a Git,
    pub tip: &'a CommitId,
    pub head: &'a CommitId,
    /// The files that the commits change.
    pub paths: HashSet<&'a Path>,
}

impl AgentCommits<'_> {
    /// Why the commits can't stand for the changes from the snapshot `from` to `to`, as words that follow "Commit X".
    pub fn objection(&self, from: ObjectId, to: ObjectId, secrets: &Secrets) -> Result<Option<&'static str>> {
        // The runner's own commit can't replace a merge, so it goes on top of one.
        let has_merge = !self.git.output(&["rev-list", "--merges", &self.range()])?.is_empty();
        // An agent can't reach the keys, but the runner's commit in its place will be signed.
        if !has_merge && self.lacks_signature() {
            return Ok(Some("is not signed"));
        }
        let has_other_changes = self.paths.iter().any(|path| self.workspace.is_control_file(path))
            || self.differs(from, self.tip)?
            || (!has_merge && self.differs(to, self.head)?);
        if has_other_changes || self.has_secret(secrets)? {
            return Ok(Some("holds more than the proved changes"));
        }
        Ok(None)
    }

    fn range(&self) -> String {
        format!("{}..{}", self.tip, self.head)
    }

    fn lacks_signature(&self) -> bool {
        self.git.signs_commits()
            && self.git.text(&["cat-file", "commit", self.head]).is_ok_and(|text| !text.contains("\ngpgsig"))
    }

    /// Whether a snapshot and a commit differ in any of the changed files.
    fn differs(&self, snapshot: ObjectId, commit: &CommitId) -> Result<bool> {
        let committed = self.workspace.with_paths_from_commit(snapshot, commit, &|path| self.paths.contains(path))?;
        Ok(!self.workspace.store.changed_files(snapshot, committed)?.is_empty())
    }

    /// Reads every commit's diff, because a secret that a later commit removes is still in the history.
    fn has_secret(&self, secrets: &Secrets) -> Result<bool> {
        let log = self.git.text(&["log", "-p", "-U0", "--text", "--no-ext-diff", "--no-textconv", &self.range()])?;
        Ok(secrets.found_in(&log).next().is_some())
    }
}

/// The new files into which `changes` move the user's uncommitted lines, as a rename of an edited file does.
/// The user's edits are the differences between the snapshots `in_head` and `from`.
pub fn files_with_moved_edits(
    workspace: &Workspace,
    in_head: ObjectId,
    from: ObjectId,
    changes: &[Change],
) -> Result<HashSet<PathBuf>> {
    let deleted: HashSet<&Path> =
        changes.iter().filter(|change| change.after.is_none()).map(|change| change.path.as_path()).collect();
    let mut added_by_user = Vec::new();
    for edit in workspace.store.changed_files(in_head, from)? {
        if deleted.contains(edit.path.as_path()) {
            added_by_user.push(&distinct_lines(workspace, edit.after)? - &distinct_lines(workspace, edit.before)?);
        }
    }
    let mut moved = HashSet::new();
    if added_by_user.is_empty() {
        return Ok(moved);
    }
    for new_file in changes.iter().filter(|change| change.before.is_none()) {
        let lines = distinct_lines(workspace, new_file.after)?;
        let has_most_of = |added: &HashSet<String>| added.intersection(&lines).count() * 2 > added.len();
        if added_by_user.iter().any(has_most_of) {
            moved.insert(new_file.path.clone());
        }
    }
    Ok(moved)
}

/// The name of a secret variable whose value `change` adds to a file's content, a link's target or a path.
pub fn added_secret(
    workspace: &Workspace,
    secrets: &Secrets,
    from: ObjectId,
    change: &Change,
) -> Result<Option<String>> {
    let is_new = |path: &&Path| workspace.store.entry(from, path).is_ok_and(|entry| entry.is_none());
    let new_names = change.path.ancestors().take_while(is_new).filter_map(Path::file_name);
    let mut new_text: String = new_names.map(|name| format!("{}\n", name.display())).collect();
    new_text += &text_of(workspace, change.after)?;

    let secrets_in = |text: &str| secrets.found_in(text).map(String::from).collect::<Vec<_>>();
    let after = secrets_in(&new_text);
    if after.is_empty() {
        return Ok(None);
    }
    let before = secrets_in(&text_of(workspace, change.before)?);
    Ok(after.into_iter().find(|name| !before.contains(name)))
}

fn text_of(workspace: &Workspace, entry: Option<Entry>) -> Result<String> {
    match entry {
        Some(entry) if !entry.is_uncaptured() => Ok(String::from_utf8_lossy(&workspace.store.read(entry.id)?).into()),
        _ => Ok(String::new()),
    }
}

/// A file's trimmed lines, without those that are only punctuation.
fn distinct_lines(workspace: &Workspace, entry: Option<Entry>) -> Result<HashSet<String>> {
    let text = text_of(workspace, entry)?;
    Ok(text.lines().filter(|line| line.contains(char::is_alphanumeric)).map(|line| line.trim().to_owned()).collect())
}
