//! Commits a finished step, and journals what became of the commit.

use std::path::Path;

use anyhow::Result;

use super::commit_message;
use crate::delivery::{Anchor, Committed, Committer, Hooks};
use crate::journal::{Event, LeftOut};
use crate::proof::Prover;
use crate::run::store::GoalStore;
use crate::run::tree::{guard, left_out};
use crate::workspace::Id;

/// Commits the changes from the last committed tree to `tree`, with the user's hooks.
pub fn commit_step(goal_store: &GoalStore, prover: Prover, anchor: &Anchor, tree: Id) -> Result<()> {
    let committer = committer(goal_store, prover, anchor, Hooks::Run);
    let message = commit_message::for_next_commit(goal_store, committer.git()?).text(goal_store.id());
    let committed = committer.changes(goal_store.committed_tree(), tree, &message)?;
    record_commit(goal_store, committed, committer.with_hooks_changes(tree)?)?;
    // A hook may have reformatted files.
    guard::record_drift(goal_store)
}

pub fn committer<'a>(goal_store: &'a GoalStore, prover: Prover<'a>, anchor: &'a Anchor, hooks: Hooks) -> Committer<'a> {
    Committer { workspace: &goal_store.workspace, prover, anchor, hooks, progress: &goal_store.progress }
}

pub fn record_commit(goal_store: &GoalStore, committed: Committed, tree: Id) -> Result<()> {
    match committed {
        Committed::Refused(output) => goal_store.record(Event::CommitRefused { output }),
        Committed::Made { commit, left_out: mut files } => {
            files.retain(|file| !is_output_of_proofs(goal_store, &file.path));
            if !files.is_empty() {
                goal_store.progress.say(&format!("Left uncommitted: {}", LeftOut::listed(&files)));
            }
            files.extend(left_out::remaining(goal_store));
            files.sort();
            files.dedup();
            goal_store.record(Event::Committed { tree, commit, left_out: files })
        }
    }
}

/// Whether proofs wrote the file and git doesn't track it, as with a `.coverage` that is not ignored.
fn is_output_of_proofs(goal_store: &GoalStore, path: &str) -> bool {
    let project = &goal_store.goal.project;
    let path = project.prefix.join(path);
    let is_submodule = |folder: &Path| folder != Path::new("") && project.root.join(folder).join(".git").exists();
    goal_store.state(|state| state.proofs.rewritten.contains(&path))
        && !path.ancestors().skip(1).any(is_submodule)
        && project.git.as_ref().is_some_and(|git| git.file_at("HEAD", &path).is_none())
}
