//! `--commit`: what goes into the next commit, and what it is called.

use anyhow::{Context, Result};

use super::Desk;
use super::driver::Runner;
use crate::delivery::{Committed, Committer, Hooks};
use crate::journal::{Event, Mode, State};
use crate::text;
use crate::workspace::Id;

impl Runner {
    pub fn commit(&self) -> Result<()> {
        let (desk, anchor) = (&self.desk, self.options.anchor.as_ref().context("there is nothing to commit to")?);
        let (from, to) = desk.state(|state| (state.committed.unwrap_or(state.baseline.tree), state.tree));
        let message = desk.state(|state| message(state, &desk.goal.place.id));
        let committed = self.with_prover(|prover| {
            Committer { workspace: &desk.workspace, prover, anchor, hooks: Hooks::Run }.changes(from, to, &message)
        })?;
        desk.note_commit(committed, to)?;
        // A hook may have reformatted files.
        self.settle()
    }
}

impl Desk {
    pub(super) fn note_commit(&self, committed: Committed, tree: Id) -> Result<()> {
        self.record(match committed {
            Committed::Refused(output) => Event::CommitRefused { output },
            Committed::Made { commit, left_out } => {
                if !left_out.is_empty() {
                    self.progress.say(&format!("Left uncommitted: {}", text::list(&left_out, 10)));
                }
                Event::Committed { tree, commit }
            }
        })
    }
}

fn message(state: &State, goal: &str) -> String {
    let is_tip = |work: &&std::sync::Arc<crate::journal::Work>| state.fixes.is_empty() && work.edit.files > 0;
    let merged: Vec<&str> = state
        .tracks
        .iter()
        .filter(|track| track.merged && !track.is_complete())
        .map(|track| track.phase.name.as_str())
        .collect();
    let (subject, body) = match (&state.cycle, state.recent.iter().rfind(is_tip)) {
        (Some((cycle, _)), _) if state.session == Some(Mode::Infinite) => {
            let steps: String = cycle.phase.steps.iter().map(|step| format!("- {}\n", step.text)).collect();
            (format!("chore(infinite): cycle {} continuous improvement", cycle.phase.number), steps)
        }
        _ if !merged.is_empty() => (merged.join("; "), String::new()),
        (_, Some(work)) if work.title.chars().count() > 72 => {
            (work.title.clone(), format!("{}\n\n{}", work.title, work.summary))
        }
        (_, Some(work)) => (work.title.clone(), work.summary.clone()),
        (_, None) if state.fixes.is_empty() => (state.outline.title.clone(), String::new()),
        (_, None) => {
            let names: Vec<&str> = state.fixes.keys().map(|id| state.outline.name(id)).collect();
            (format!("Apply the automatic fixes of {}", names.join(", ")), String::new())
        }
    };
    let body = body.replace(|c: char| c.is_control() && c != '\n', " ");
    format!("{}\n\n{}\n\nVisidog-Goal: {goal}\n", text::one_line(&subject, 72), body.trim())
}
