//! Commits a finished step, and journals what became of the commit.

use std::path::Path;

use anyhow::Result;

use super::commit_message;
use crate::delivery::{CommitOutcome, CommitTarget, Committer, GitHooks};
use crate::journal::{Event, UncommittedFile};
use crate::proof::Prover;
use crate::run::store::GoalStore;
use crate::run::tree::{guard, left_out};
use crate::workspace::ObjectId;

/// Commits the changes from the last committed tree to `tree`, with the user's hooks.
pub fn commit_step(goal_store: &GoalStore, prover: Prover, commit_target: &CommitTarget, tree: ObjectId) -> Result<()> {
    let committer = committer(goal_store, prover, commit_target, GitHooks::Run);
    let message = commit_message::for_next_commit(goal_store, committer.restore_head()?).text(goal_store.id());
    let committed = committer.commit_changes(goal_store.committed_tree(), tree, &message)?;
    record_commit(goal_store, committed, committer.with_hook_changes(tree)?)?;
    // A hook may have reformatted files.
    guard::record_drift(goal_store)
}

pub fn committer<'a>(
    goal_store: &'a GoalStore,
    prover: Prover<'a>,
    commit_target: &'a CommitTarget,
    hooks: GitHooks,
) -> Committer<'a> {
    Committer { workspace: &goal_store.workspace, prover, target: commit_target, hooks, progress: &goal_store.progress }
}

pub fn record_commit(goal_store: &GoalStore, committed: CommitOutcome, tree: ObjectId) -> Result<()> {
    match committed {
        CommitOutcome::Refused(output) => goal_store.record(Event::CommitRefused { output }),
        CommitOutcome::Made { commit, left_out: mut files } => {
            files.retain(|file| !is_output_of_proofs(goal_store, &file.path));
            if !files.is_empty() {
                goal_store.progress.say(&format!("Left uncommitted: {}", UncommittedFile::describe_all(&files)));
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
        && project.git.as_ref().is_some_and(|git| matches!(git.file_at("HEAD", &path), Ok(None)))
}
