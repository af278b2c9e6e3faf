//! `--commit`: what goes into the next commit, and what it is called.

use anyhow::Result;

use super::{Desk, guard};
use crate::delivery::{Anchor, Committed, Committer, Hooks};
use crate::journal::{Event, LeftOut, Mode, State};
use crate::proof::Prover;
use crate::text;
use crate::workspace::Id;

pub fn commit(desk: &Desk, prover: Prover, anchor: &Anchor) -> Result<()> {
    let from = desk.state(|state| state.delivery.committed.unwrap_or(state.baseline.tree));
    let to = super::work_list::without_failing_items(desk)?;
    let message = desk.state(|state| message(state, &desk.goal.place.id));
    let committer =
        Committer { workspace: &desk.workspace, prover, anchor, hooks: Hooks::Run, progress: &desk.progress };
    let committed = committer.changes(from, to, &message)?;
    note_commit(desk, committed, committer.with_hooks_changes(to)?)?;
    // A hook may have reformatted files.
    guard::settle(desk)
}

pub(super) fn note_commit(desk: &Desk, committed: Committed, tree: Id) -> Result<()> {
    desk.record(match committed {
        Committed::Refused(output) => Event::CommitRefused { output },
        Committed::Made { commit, mut left_out } => {
            if !left_out.is_empty() {
                desk.progress.say(&format!("Left uncommitted: {}", LeftOut::listed(&left_out)));
            }
            left_out.extend(still_left_out(desk));
            left_out.sort();
            left_out.dedup();
            Event::Committed { tree, commit, left_out }
        }
    })
}

/// What earlier commits left out, less what a person has committed or discarded since.
pub(super) fn still_left_out(desk: &Desk) -> Vec<LeftOut> {
    let project = &desk.goal.project;
    let differs = |path: &str| {
        let file = project.dir.join(path);
        // Asked from the file's own folder, git answers for a submodule too.
        let folder = file.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(&project.dir);
        let (folder, file) = (folder.to_string_lossy(), file.to_string_lossy());
        let status = ["-C", &folder, "--literal-pathspecs", "status", "--porcelain", "--", &file];
        project.git.as_ref().is_some_and(|git| !git.output(&status).is_ok_and(|status| status.is_empty()))
    };
    let known = desk.state(|state| state.delivery.left_out.clone());
    known.into_iter().filter(|file| differs(&file.path)).collect()
}

fn message(state: &State, goal: &str) -> String {
    let is_tip = |work: &&std::sync::Arc<crate::journal::Work>| state.proofs.fixes.is_empty() && work.edit.files > 0;
    let merged: Vec<&str> = state
        .tracks
        .iter()
        .filter(|track| track.merged && !track.is_complete())
        .map(|track| track.phase.name.as_str())
        .collect();
    let (subject, body) = match (&state.infinite.cycle, state.relay.recent.iter().rfind(is_tip)) {
        (Some((cycle, _)), _) if state.session == Some(Mode::Infinite) => {
            let steps: String = cycle.phase.steps.iter().map(|step| format!("- {}\n", step.text)).collect();
            (format!("chore(infinite): cycle {} continuous improvement", cycle.phase.number), steps)
        }
        _ if !merged.is_empty() => (merged.join("; "), String::new()),
        (_, Some(work)) if work.title.chars().count() > 72 => {
            (work.title.clone(), format!("{}\n\n{}", work.title, work.summary))
        }
        (_, Some(work)) => (work.title.clone(), work.summary.clone()),
        (_, None) if state.proofs.fixes.is_empty() => (state.outline.title.clone(), String::new()),
        (_, None) => {
            let names: Vec<&str> = state.proofs.fixes.keys().map(|id| state.outline.name(id)).collect();
            (format!("Apply the automatic fixes of {}", names.join(", ")), String::new())
        }
    };
    let body = body.replace(|c: char| c.is_control() && c != '\n', " ");
    format!("{}\n\n{}\n\nVisidog-Goal: {goal}\n", text::one_line(&subject, 72), body.trim())
}
