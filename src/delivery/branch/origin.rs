//! `branch.json`: where a goal's branch came from, and how far it has got. It travels with the run's state.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::ids::CommitId;
use crate::workspace::Git;

pub const FILE: &str = "branch.json";
const MOST_ORIGINALS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The branch that it is meant to be merged into.
    pub base: Option<String>,
    /// The commit that it began on, or the later one of the base that it has taken in.
    pub start: Option<CommitId>,
    /// Its last commit when the state was saved.
    pub tip: Option<CommitId>,
    /// The hashes of the contract and config as the base last had them, to tell when a person edits them there.
    pub sources: BTreeMap<PathBuf, String>,
    /// The pull requests up to this number were for earlier work under the branch's name.
    pub earlier_pull: u64,
    /// The issue that its pull request closes.
    pub issue: Option<u64>,
    /// The id that each file of the work had at `start`, or none if the work added it.
    pub originals: BTreeMap<PathBuf, Option<String>>,
}

impl Origin {
    /// The first release committed the file to the branch. `folder` is the goal's, from the root.
    pub fn committed(git: &Git, commit: &str, folder: &Path) -> Option<Origin> {
        serde_json::from_slice(&git.file_at(commit, &folder.join(FILE))?).ok()
    }

    /// This machine's copy, for a branch whose first session crashed before it could save its state.
    pub fn kept(state: &Path) -> Option<Origin> {
        serde_json::from_slice(&std::fs::read(state.join(FILE)).ok()?).ok()
    }

    pub fn keep(&self, state: &Path) -> anyhow::Result<()> {
        crate::text::write_atomically(&state.join(FILE), self.json()?.as_bytes())
    }

    pub fn json(&self) -> anyhow::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// Whether most files of the work are as they were before it, in `commit`.
    pub fn is_reverted_in(&self, git: &Git, commit: &str) -> bool {
        let now = ids_in(git, commit, self.originals.keys().cloned().collect());
        self.originals.iter().filter(|(path, id)| now.get(*path) == Some(id)).count() * 2 > self.originals.len()
    }

    pub fn had_commits(&self) -> bool {
        self.tip.as_ref().is_none_or(|tip| Some(tip) != self.start.as_ref())
    }
}

/// The id of each file in a commit, or none if it is not there. Of very many files, only the first count.
pub fn ids_in(git: &Git, commit: &str, mut files: Vec<PathBuf>) -> BTreeMap<PathBuf, Option<String>> {
    files.retain(|file| file.to_str().is_some_and(|name| !name.contains('\n')));
    files.truncate(MOST_ORIGINALS);
    let names: String = files.iter().map(|file| format!("{commit}:{}\n", file.display())).collect();
    let ids = Git::finish(git.command(&["cat-file", "--batch-check=%(objectname)"]).stdin_bytes(names));
    let ids = String::from_utf8_lossy(&ids.unwrap_or_default()).into_owned();
    files.into_iter().zip(ids.lines().map(|id| (!id.ends_with(" missing")).then(|| id.into()))).collect()
}
