//! `--commit`: what goes into the next commit.

use std::path::Path;

use anyhow::Result;

use super::{GoalStore, commit_message, guard};
use crate::delivery::{Anchor, Committed, Committer, Hooks};
use crate::journal::{Event, LeftOut};
use crate::proof::Prover;
use crate::workspace::Id;

pub fn commit(goal_store: &GoalStore, prover: Prover, anchor: &Anchor) -> Result<()> {
    let from = goal_store.state(|state| state.delivery.committed.unwrap_or(state.baseline.tree));
    let to = super::work_list::without_failing_items(goal_store)?;
    let committer = Committer {
        workspace: &goal_store.workspace,
        prover,
        anchor,
        hooks: Hooks::Run,
        progress: &goal_store.progress,
    };
    let message = commit_message::message(goal_store, committer.git()?).text(&goal_store.goal.place.id);
    let committed = committer.changes(from, to, &message)?;
    note_commit(goal_store, committed, committer.with_hooks_changes(to)?)?;
    // A hook may have reformatted files.
    guard::settle(goal_store)
}

pub(super) fn note_commit(goal_store: &GoalStore, committed: Committed, tree: Id) -> Result<()> {
    goal_store.record(match committed {
        Committed::Refused(output) => Event::CommitRefused { output },
        Committed::Made { commit, mut left_out } => {
            left_out.retain(|file| !is_proofs_output(goal_store, &file.path));
            if !left_out.is_empty() {
                goal_store.progress.say(&format!("Left uncommitted: {}", LeftOut::listed(&left_out)));
            }
            left_out.extend(still_left_out(goal_store));
            left_out.sort();
            left_out.dedup();
            Event::Committed { tree, commit, left_out }
        }
    })
}

/// Such as a `.coverage` that git neither tracks nor ignores.
fn is_proofs_output(goal_store: &GoalStore, path: &str) -> bool {
    let project = &goal_store.goal.project;
    let path = project.prefix.join(path);
    let is_submodule = |folder: &Path| folder != Path::new("") && project.root.join(folder).join(".git").exists();
    goal_store.state(|state| state.proofs.rewritten.contains(&path))
        && !path.ancestors().skip(1).any(is_submodule)
        && project.git.as_ref().is_some_and(|git| git.file_at("HEAD", &path).is_none())
}

/// What earlier commits left out, less what a person has committed or discarded since.
pub(super) fn still_left_out(goal_store: &GoalStore) -> Vec<LeftOut> {
    let project = &goal_store.goal.project;
    let differs = |path: &str| {
        let file = project.dir.join(path);
        // Asked from the file's own folder, git answers for a submodule too.
        let folder = file.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(&project.dir);
        let folder = folder.to_string_lossy();
        let file = file.to_string_lossy();
        let status = ["-C", &folder, "--literal-pathspecs", "status", "--porcelain", "--", &file];
        project.git.as_ref().is_some_and(|git| !git.output(&status).is_ok_and(|status| status.is_empty()))
    };
    let known = goal_store.state(|state| state.delivery.left_out.clone());
    known.into_iter().filter(|file| differs(&file.path)).collect()
}
