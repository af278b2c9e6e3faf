//! Reads and writes `branch.json`, which says where a goal's branch came from and how far it has got.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::file_io::write_atomically;
use crate::ids::CommitId;
use crate::workspace::Git;

pub const FILE: &str = "branch.json";
const MAX_ORIGINALS: usize = 100;

/// The content of `branch.json`, which is saved with the run's state. The field names are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The branch that the goal's branch is to be merged into.
    pub base: Option<String>,
    /// The commit that the branch began on, or the latest commit of the base that was merged into it.
    pub start: Option<CommitId>,
    /// The branch's last commit when the state was saved.
    pub tip: Option<CommitId>,
    /// The hashes of the contract and config as the base last had them, to tell when the user edits them there.
    pub sources: BTreeMap<PathBuf, String>,
    /// The pull requests up to this number were for earlier work under the branch's name.
    pub earlier_pull: u64,
    /// The issue that the pull request closes.
    pub issue: Option<u64>,
    /// The object id that each changed file had at `start`, or `None` if the work added the file.
    pub originals: BTreeMap<PathBuf, Option<String>>,
}

impl Origin {
    /// Reads the file from a commit, where a branch that began without a state ref has it.
    /// `folder` is the goal's folder, from the repository's root.
    pub fn read_committed(git: &Git, commit: &CommitId, folder: &Path) -> Option<Origin> {
        serde_json::from_slice(&git.file_at(commit, &folder.join(FILE)).ok().flatten()?).ok()
    }

    /// Reads this machine's copy, which exists even if the first session crashed before it could save its state.
    pub fn read_local(state_dir: &Path) -> Option<Origin> {
        serde_json::from_slice(&std::fs::read(state_dir.join(FILE)).ok()?).ok()
    }

    pub fn save_local(&self, state_dir: &Path) -> anyhow::Result<()> {
        write_atomically(&state_dir.join(FILE), self.to_json()?.as_bytes())
    }

    pub fn to_json(&self) -> anyhow::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// Whether `revision` has most of the changed files as they were before the work.
    pub fn is_reverted_in(&self, git: &Git, revision: &str) -> bool {
        let now = object_ids(git, revision, self.originals.keys().cloned().collect());
        let reverted = self.originals.iter().filter(|(path, id)| now.get(*path) == Some(id)).count();
        reverted * 2 > self.originals.len()
    }

    /// Whether the branch had commits of its own when the state was saved. If that is unknown, the answer is yes.
    pub fn had_commits(&self) -> bool {
        self.tip.is_none() || self.tip != self.start
    }
}

/// The object id of each file in `revision`, or `None` if it is not there. Only the first `MAX_ORIGINALS` are listed.
pub fn object_ids(git: &Git, revision: &str, mut files: Vec<PathBuf>) -> BTreeMap<PathBuf, Option<String>> {
    files.retain(|file| file.to_str().is_some_and(|name| !name.contains('\n')));
    files.truncate(MAX_ORIGINALS);
    let names: String = files.iter().map(|file| format!("{revision}:{}\n", file.display())).collect();
    let ids = Git::run_checked(git.command(&["cat-file", "--batch-check=%(objectname)"]).stdin_bytes(names));
    let ids = String::from_utf8_lossy(&ids.unwrap_or_default()).into_owned();
    let ids = ids.lines().map(|id| if id.ends_with(" missing") { None } else { Some(id.into()) });
    files.into_iter().zip(ids).collect()
}
