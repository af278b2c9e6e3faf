//! Replays the journal to find what belongs to each iteration.

use std::collections::HashMap;

use crate::journal::{Edit, Event, Outcome, State, TurnEnded, Work};
use crate::proof::{Claim, ProofResult};
use crate::report::View;
use crate::report::view::Standing;

/// A worker's turn with all that followed until the next. The first chapter is what came before any.
#[derive(Default)]
pub struct Chapter<'a> {
    pub work: Option<(&'a TurnEnded, &'a Work)>,
    /// Each with who made it, unless that was the worker.
    pub edits: Vec<(String, &'a Edit)>,
    /// Each proof's last result.
    pub results: Vec<&'a ProofResult>,
    /// Broken rules of the finish line, and what a verifier found missing.
    pub objections: Vec<&'a String>,
    /// Of each row of the grid.
    pub standings: Vec<Standing>,
}

impl Chapter<'_> {
    pub fn number(&self) -> u32 {
        self.work.map_or(0, |(_, work)| work.iteration)
    }
}

pub fn chapters<'a>(view: &View<'a>, rows: &[Claim]) -> Vec<Chapter<'a>> {
    let mut state = State::default();
    let mut chapters = vec![Chapter::default()];
    let mut by_phase = HashMap::new();
    // After a person's edit or a rewind, results say nothing about the last iteration.
    let mut is_open = true;
    for record in view.records {
        state.apply(record);
        let mut index = chapters.len() - 1;
        match &record.event {
            Event::TurnEnded(turn) if let Outcome::Work(work) = &turn.outcome => {
                let edits = vec![(String::new(), &work.edit)];
                let standings = chapters[index].standings.clone();
                by_phase.insert(work.phase, chapters.len());
                chapters.push(Chapter { work: Some((turn, work)), edits, standings, ..Chapter::default() });
                is_open = true;
                continue;
            }
            Event::Proved(proved) => index = proved.lane.and_then(|lane| by_phase.get(&lane).copied()).unwrap_or(index),
            Event::Adopted { .. } | Event::Restoring(_) => is_open = false,
            _ => {}
        }
        let chapter = &mut chapters[index];
        chapter.edits.extend(other_edit(&record.event, &state));
        let (results, objections): (&[_], Vec<&String>) = match &record.event {
            _ if !is_open => continue,
            Event::Proved(proved) => (&proved.results, Vec::new()),
            Event::Gated(gate) => (&gate.results, gate.failures().map(|failure| &failure.message).collect()),
            Event::TurnEnded(turn) if let Outcome::Verdict(verdict) = &turn.outcome => {
                (&[], verdict.remaining.iter().collect())
            }
            _ => continue,
        };
        chapter.results.retain(|known| !results.iter().any(|result| result.id == known.id));
        chapter.results.extend(results.iter().map(AsRef::as_ref));
        chapter.objections.extend(objections);
        let then = View { state: &state, ending: None, ..*view };
        chapter.standings = rows.iter().map(|claim| then.standing(claim)).collect();
    }
    chapters
}

fn other_edit<'a>(event: &'a Event, state: &State) -> Option<(String, &'a Edit)> {
    let (who, edit) = match event {
        Event::Fixed { proof, edit, .. } => (format!("The fixer of {}", state.outline.name(proof)), edit),
        Event::Drifted { edit } => ("Outside any turn".into(), edit),
        Event::CycleEnded { rollback: Some(edit) } => ("The cycle was rolled back".into(), edit),
        Event::RolledBack { edit, .. } => ("Going back to the best tree".into(), edit),
        Event::TakenUp { edit } => ("Taking up the unfinished work".into(), edit),
        Event::Parked { edit, .. } => ("Restoring the parked items".into(), edit),
        Event::Restoring(restore) => (format!("Going back to {}", restore.label), &restore.edit),
        Event::TurnEnded(turn) if let Outcome::Refused { edit, .. } = &turn.outcome => {
            ("A turn that the provider broke off".into(), edit)
        }
        _ => return None,
    };
    (edit.files > 0 || !edit.reverted.is_empty()).then_some((who, edit))
}
