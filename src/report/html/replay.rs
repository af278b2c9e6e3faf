//! Replays the journal to find the edits, results and objections that belong to each iteration.

use std::collections::HashMap;
use std::sync::Arc;

use crate::journal::{Edit, Event, State, TurnOutcome};
use crate::proof::{ProofResult, ResolvedCriterion};
use crate::report::View;
use crate::report::standing::Standing;
use crate::report::view::WorkerTurn;

/// A worker's turn, with all that happened between it and the next one.
#[derive(Default)]
pub struct ReplayedIteration<'a> {
    /// `None` for iteration 0, which is all that came before the first turn.
    pub worker_turn: Option<WorkerTurn<'a>>,
    pub edits: Vec<LabelledEdit<'a>>,
    /// Each proof's last result.
    pub results: Vec<&'a ProofResult>,
    /// The finish line's failures, and what a verifier found missing.
    pub objections: Vec<&'a String>,
    /// The standing of each row of the grid.
    pub standings: Vec<Standing>,
}

pub struct LabelledEdit<'a> {
    /// What made the edit. It is empty for the worker's own.
    pub label: String,
    pub edit: &'a Edit,
}

impl<'a> ReplayedIteration<'a> {
    pub fn number(&self) -> u32 {
        self.worker_turn.map_or(0, |turn| turn.work.iteration)
    }

    fn add_results(&mut self, results: &'a [Arc<ProofResult>]) {
        self.results.retain(|earlier| !results.iter().any(|result| result.id == earlier.id));
        self.results.extend(results.iter().map(AsRef::as_ref));
    }
}

pub fn iterations<'a>(view: &View<'a>, grid_rows: &[ResolvedCriterion]) -> Vec<ReplayedIteration<'a>> {
    let mut state = State::default();
    let mut iterations = vec![ReplayedIteration::default()];
    let mut last_index_by_phase = HashMap::new();
    // After a user's edit or a rewind, results say nothing about the last iteration.
    let mut is_tree_replaced = false;
    for record in view.records {
        state.apply(record);
        let mut index = iterations.len() - 1;
        match &record.event {
            Event::TurnEnded(turn) if let TurnOutcome::Work(work) = &turn.outcome => {
                last_index_by_phase.insert(work.phase, iterations.len());
                iterations.push(ReplayedIteration {
                    worker_turn: Some(WorkerTurn { at: record.at, turn, work }),
                    edits: vec![LabelledEdit { label: String::new(), edit: &work.edit }],
                    standings: iterations[index].standings.clone(),
                    ..ReplayedIteration::default()
                });
                is_tree_replaced = false;
                continue;
            }
            // When phases run side by side, the results belong to the last turn of their own phase.
            Event::Proved(proved) if let Some(phase) = proved.lane => {
                index = last_index_by_phase.get(&phase).copied().unwrap_or(index);
            }
            Event::UserEditsAdopted { .. } | Event::Restoring(_) => is_tree_replaced = true,
            _ => {}
        }
        let iteration = &mut iterations[index];
        iteration.edits.extend(edit_outside_work(&record.event, &state));
        if is_tree_replaced {
            continue;
        }
        match &record.event {
            Event::Proved(proved) => iteration.add_results(&proved.results),
            Event::FinishLineRan(finish_report) => {
                iteration.add_results(&finish_report.results);
                iteration.objections.extend(finish_report.failures().map(|failure| &failure.message));
            }
            Event::TurnEnded(turn) if let TurnOutcome::Verdict(verdict) = &turn.outcome => {
                iteration.objections.extend(&verdict.remaining);
            }
            _ => continue,
        }
        let view_at_record = View { state: &state, ending: None, ..*view };
        iteration.standings = grid_rows.iter().map(|row| view_at_record.standing(row)).collect();
    }
    iterations
}

/// The change to the tree that an event other than a worker's finished turn made, if it made any.
fn edit_outside_work<'a>(event: &'a Event, state: &State) -> Option<LabelledEdit<'a>> {
    let (label, edit) = match event {
        Event::FixerRan { proof, edit, .. } => (format!("The fixer of {}", state.goal.proof_name(proof)), edit),
        Event::ChangedOutsideTurn { edit } => ("Outside any turn".into(), edit),
        Event::CycleEnded { rollback: Some(edit) } => ("The cycle was rolled back".into(), edit),
        Event::RolledBack { edit, .. } => ("Going back to the best tree".into(), edit),
        Event::SetAsideWorkRestored { edit } => ("Restoring the unfinished work".into(), edit),
        Event::ItemsParked { edit, .. } => ("Restoring the parked items".into(), edit),
        Event::Restoring(restore) => (format!("Going back to {}", restore.label), &restore.edit),
        Event::TurnEnded(turn) if let TurnOutcome::CutShort { edit, .. } = &turn.outcome => {
            ("A turn that the provider broke off".into(), edit)
        }
        _ => return None,
    };
    if edit.files == 0 && edit.reverted.is_empty() {
        return None;
    }
    Some(LabelledEdit { label, edit })
}
