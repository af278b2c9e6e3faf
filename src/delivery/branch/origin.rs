//! `goals/<id>/branch.json`: where a goal's branch came from. It travels with the branch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::journal::Journal;
use crate::workspace::Git;

const FILE: &str = "branch.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The branch that it is meant to be merged into.
    pub base: Option<String>,
    /// The commit that it began on.
    pub start: Option<String>,
    /// The hashes of the contract and config as the base last had them, to tell when a person edits them there.
    pub sources: BTreeMap<PathBuf, String>,
}

impl Origin {
    /// `folder` is the goal's, from the root.
    pub fn at(git: &Git, commit: &str, folder: &Path) -> Option<Origin> {
        serde_json::from_slice(&git.file_at(commit, &folder.join(FILE))?).ok()
    }

    /// This machine's copy, for a branch whose first session crashed before it could commit the file.
    pub fn kept(state: &Path) -> Option<Origin> {
        serde_json::from_slice(&std::fs::read(state.join(FILE)).ok()?).ok()
    }

    pub fn write(&self, folder: &Path) -> anyhow::Result<()> {
        crate::text::write_atomically(&folder.join(FILE), (serde_json::to_string_pretty(self)? + "\n").as_bytes())
    }
}

/// The goal's journal as it was exported to `commit`.
pub fn journal_at(git: &Git, commit: &str, folder: &Path) -> Option<Journal> {
    let path = folder.join("journal.jsonl");
    Journal::parse(&git.file_at(commit, &path)?, &path, &path).ok()
}
