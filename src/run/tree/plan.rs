//! Journals a plan that the user has written or edited in the goal's files.

use anyhow::Result;

use crate::contract::{self, Phase, PhaseStatus, StepAuthor, StepState};
use crate::journal::Event;
use crate::run::store::GoalStore;

/// Takes the plan from the files if it is not the one that the runner left there. Returns whether it did.
pub fn adopt_plan(goal_store: &GoalStore) -> Result<bool> {
    let mut written = contract::read_plan(&goal_store.goal.location, &goal_store.goal.contract)?;
    let journalled = goal_store.state(|state| state.phases());
    for phase in &mut written {
        match journalled.iter().find(|earlier| earlier.number == phase.number && earlier.name == phase.name) {
            Some(earlier) => keep_what_files_omit(phase, earlier),
            None => set_status_from_steps(phase),
        }
    }
    let has_changed = written != journalled && !written.is_empty();
    if has_changed {
        goal_store.record(Event::PlanAdopted { phases: written })?;
    }
    Ok(has_changed)
}

/// The files don't say who wrote a step, or that a phase is due to be planned again.
fn keep_what_files_omit(phase: &mut Phase, earlier: &Phase) {
    for (index, step) in phase.steps.iter_mut().enumerate() {
        // Two steps may have the same text, so the one at the same index is tried first.
        let same = earlier.steps.get(index).into_iter().chain(&earlier.steps).find(|other| other.text == step.text);
        step.author = same.map_or(StepAuthor::User, |same| same.author);
    }
    if phase.steps == earlier.steps {
        phase.status = earlier.status;
    } else {
        set_status_from_steps(phase);
    }
}

/// A status typed by hand counts for less than the steps' boxes.
fn set_status_from_steps(phase: &mut Phase) {
    if phase.steps.iter().any(|step| step.state == StepState::Pending) {
        phase.status = PhaseStatus::Planned;
    } else if phase.status != PhaseStatus::Complete {
        phase.status = if phase.steps.is_empty() { PhaseStatus::Pending } else { PhaseStatus::Planned };
    }
}
