//! `--jobs N`: works side by side, each job in its own copy of the tree.
//!
//! A lane is such a copy for a phase that depends on no other open phase. A batch is one turn's share of a work list.

use std::sync::PoisonError;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;

use super::running::Session;
use crate::journal::Event;
use crate::run::next::{self, Action, Situation};
use crate::run::tree::{WorkDir, copy_for_worker};
use crate::run::turn::{Assignment, review};
use crate::threads::parallel_map;
use crate::workspace::ObjectId;

/// Hands out iteration numbers. A lane claims one before its turn, so that the lanes together can't overrun the budget.
struct IterationCounter {
    claimed: AtomicU32,
    last: u32,
}

impl IterationCounter {
    fn criterion(&self) -> Option<u32> {
        let increment = |claimed: u32| if claimed < self.last { Some(claimed + 1) } else { None };
        let previous = self.claimed.fetch_update(Ordering::SeqCst, Ordering::SeqCst, increment).ok()?;
        Some(previous + 1)
    }
}

pub fn run_lanes(session: &Session, phases: &[u32]) -> Result<()> {
    session.goal_store.record(Event::PhasesForked { phases: phases.to_vec() })?;
    let iterations = session.goal_store.state(|state| {
        let last_in_budget = state.settings.budget().max_iterations.unwrap_or(u32::MAX);
        let last_in_session = session.limits.last_iteration.unwrap_or(u32::MAX);
        IterationCounter { claimed: AtomicU32::new(state.iteration), last: last_in_budget.min(last_in_session) }
    });
    let _sharing = session.budget.share_among(session.limits.jobs.min(phases.len()));
    parallel_map(phases, session.limits.jobs, |&phase| run_lane(session, phase, &iterations))?;
    Ok(())
}

fn run_lane(session: &Session, phase: u32, iterations: &IterationCounter) -> Result<()> {
    session.budget.ensure_may_run(&session.host.stop)?;
    let goal_store = &session.goal_store;
    let copy = copy_for_worker(goal_store, goal_store.current_tree())?;
    let work_dir = WorkDir::from(&copy);
    let proofs = session.proofs();
    let turns = session.turns();
    proofs.run_setup(work_dir)?;
    loop {
        match goal_store.state(|state| next::action_in_lane(Situation { state, limits: session.limits }, phase)) {
            Some(Action::Work { steps, level, .. }) => {
                let Some(iteration) = iterations.criterion() else { return Ok(()) };
                turns.work(work_dir, Assignment { phase, steps: &steps, items: &[], iteration, level })?;
            }
            Some(Action::Prove { proofs: ids, .. }) => proofs.prove(work_dir, Some(phase), &ids)?,
            Some(Action::Review(scope)) => review::review(&turns, work_dir, scope)?,
            Some(Action::Record(event)) => goal_store.record(event)?,
            _ => return Ok(()),
        }
    }
}

/// Takes one worker's turn for each batch. A single batch is done in the work tree.
pub fn run_batches(session: &Session, phase: u32, batches: &[Vec<String>], level: usize) -> Result<()> {
    let goal_store = &session.goal_store;
    let turns = session.turns();
    let first_iteration = goal_store.state(|state| state.iteration + 1);
    let assignments: Vec<Assignment> = batches
        .iter()
        .zip(first_iteration..)
        .map(|(items, iteration)| Assignment { phase, steps: &[], items, iteration, level })
        .collect();
    if let [assignment] = assignments[..] {
        return turns.work(WorkDir::work_tree(goal_store), assignment);
    }

    let tree = goal_store.current_tree();
    let mut copies = session.batch_copies.lock().unwrap_or_else(PoisonError::into_inner);
    for copy in copies.iter() {
        // Its last snapshot may have been pruned since.
        copy.tree.clear_cache();
        copy.switch(&goal_store.workspace, ObjectId::EMPTY, tree)?;
    }
    while copies.len() < batches.len() {
        let copy = copy_for_worker(goal_store, tree)?;
        session.proofs().run_setup(WorkDir::from(&copy))?;
        copies.push(copy);
    }
    let jobs: Vec<(WorkDir, Assignment)> = copies.iter().map(WorkDir::from).zip(assignments).collect();
    let _sharing = session.budget.share_among(jobs.len());
    parallel_map(&jobs, jobs.len(), |&(work_dir, assignment)| turns.work_from(work_dir, tree, assignment))?;
    Ok(())
}
