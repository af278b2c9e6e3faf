//! What changes the tree: a worker's turn, and a check's fixer.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::driver::{Runner, Spot};
use super::prompt::Brief;
use super::reply::{self, Report};
use super::turn::Request;
use crate::agent::FailureKind;
use crate::config::Role;
use crate::journal::{Event, Outcome, Work, WorkStatus};
use crate::workspace::{Dependency, Id};

impl Runner {
    pub fn work(&self, spot: Spot, phase: u32, steps: &[usize], iteration: u32) -> Result<()> {
        let title = self
            .desk
            .state(|state| Some(state.track(phase)?.phase.steps.get(*steps.first()?)?.text.clone()))
            .unwrap_or_default();
        let brief = Brief { phase: Some(phase), steps, iteration, ..Brief::default() };
        let prompt = |detail| self.prompt(Role::Worker, &brief, detail);
        let request =
            Request { role: Role::Worker, phase: Some(phase), iteration, spot, sandbox: None, prompt: &prompt };
        let started = jiff::Timestamp::now();
        self.take_turn(&request, &|prompt, reply| {
            let mut edit = self.desk.guard(spot.folder, self.desk.state(|state| state.tree_of(Some(phase))), true)?;
            let is_newer = |folder: &PathBuf| Dependency::is_newer(&spot.folder.root.join(folder), started);
            edit.installed = edit.before == edit.after && spot.folder.dependency_folders().iter().any(is_newer);
            let Report { status, summary, dropped, notes, amends } = match &reply.failure {
                Some(failure) if failure.kind.is_refusal() => return Ok(Outcome::Refused { phase, edit }),
                Some(failure) if matches!(failure.kind, FailureKind::Stopped | FailureKind::OverBudget) => {
                    Report::bare(
                        WorkStatus::Interrupted,
                        "The run ended during this turn, so its changes may be half done.",
                    )
                }
                Some(failure) => Report::bare(WorkStatus::Failed, &failure.message),
                None => reply::work(prompt, &reply.text, steps),
            };
            let (steps, title) = (steps.to_vec(), title.clone());
            Ok(Outcome::Work(Arc::new(Work {
                iteration,
                phase,
                steps,
                title,
                status,
                summary,
                dropped,
                notes,
                amends,
                edit,
            })))
        })?;
        Ok(())
    }

    /// Whether it worked is for the proof to say: linters exit non-zero when they could fix only a part.
    pub fn fix(&self, id: &str) -> Result<()> {
        let proof = self.desk.goal.proofs.iter().find(|proof| proof.label.id == id).context("no such proof")?;
        let (command, spot, started) =
            (proof.label.fix.as_deref().unwrap_or_default(), self.work_tree(), Instant::now());
        self.desk.progress.doing(&format!("fixing {}", proof.label.name));
        let output = self.with_prover(|prover| prover.run(command, proof.limit, spot.site))?;
        self.logs.save(&format!("fix {}", proof.label.name), &self.host.secrets.redact(&output.text()));
        let edit = self.desk.guard(spot.folder, self.desk.state(|state| state.tree), true)?;
        self.desk.record(Event::Fixed { proof: id.into(), ms: started.elapsed().as_millis() as u64, edit })
    }

    pub fn roll_back(&self, tree: Id) -> Result<()> {
        self.settle()?;
        let now = self.desk.state(|state| state.tree);
        self.desk.workspace.tree.restore(now, tree)?;
        self.desk.record(Event::CycleEnded { rollback: Some(self.desk.edit(now, tree)?) })
    }

    /// Journals whatever has changed in the work tree that no event has accounted for.
    pub fn settle(&self) -> Result<()> {
        let edit = self.desk.guard(&self.desk.workspace.tree, self.desk.state(|state| state.tree), true)?;
        if edit.before == edit.after && edit.reverted.is_empty() {
            return Ok(());
        }
        self.desk.record(Event::Drifted { edit })
    }
}
