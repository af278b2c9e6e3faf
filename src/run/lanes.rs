//! `--jobs N`: phases that don't depend on each other, each in its own copy of the tree.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};

use super::driver::{Runner, Spot};
use super::next::{Action, Situation};
use super::task::Task;
use super::{GoalStore, guard};
use crate::journal::Event;
use crate::threads::side_by_side;
use crate::workspace::{Favour, Loan};

impl Runner {
    pub fn run_lanes(&self, phases: &[u32]) -> Result<()> {
        self.goal_store.record(Event::Forked { phases: phases.to_vec() })?;
        let (claimed, most) =
            self.goal_store.state(|state| (AtomicU32::new(state.iteration), state.terms.budget().max_iterations));
        let last = most.into_iter().chain(self.limits.last_iteration).min().unwrap_or(u32::MAX);
        // Claimed before the turn, so that lanes together can't overrun the budget.
        let claim = || {
            claimed
                .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |taken| (taken < last).then(|| taken + 1))
                .ok()
                .map(|taken| taken + 1)
        };
        let _together = self.allowance.share_among(self.limits.jobs.min(phases.len()));
        side_by_side(phases, self.limits.jobs, |&phase| self.run_lane(phase, &claim)).map(drop)
    }

    fn run_lane(&self, phase: u32, claim: &dyn Fn() -> Option<u32>) -> Result<()> {
        self.allowance.check(&self.host.stop)?;
        let workspace = &self.goal_store.workspace;
        let has_setup = self.goal_store.goal.config.setup.is_some();
        let checkout = self
            .goal_store
            .copy_for_agent(self.goal_store.state(|state| state.tree), Loan::of_everything(workspace, has_setup))?;
        let spot = Spot::from(&checkout);
        let proofs = self.proofs();
        let turns = self.turns();
        proofs.set_up(spot.site)?;
        while let Some(action) = self.goal_store.state(|state| Situation { state, limits: self.limits }.in_lane(phase))
        {
            match action {
                Action::Work { steps, level, .. } => {
                    let Some(iteration) = claim() else { break };
                    turns.work(spot, Task::Work { phase, steps: &steps, items: &[], iteration, level })?;
                }
                Action::Prove { proofs: ids, .. } => proofs.prove(spot, Some(phase), &ids)?,
                Action::Review(scope) => turns.review(spot, scope)?,
                Action::Record(event) => self.goal_store.record(event)?,
                _ => break,
            }
        }
        Ok(())
    }
}

pub fn merge(goal_store: &GoalStore, phase: u32) -> Result<()> {
    guard::settle(goal_store)?;
    let workspace = &goal_store.workspace;
    let (lane, now) =
        goal_store.state(|state| (state.phase_state(phase).and_then(|phase_state| phase_state.lane), state.tree));
    let lane = lane.context("the phase has no lane")?;
    let merged = workspace.store.merge(lane.base, now, lane.tree, Favour::Neither)?;
    let conflicts = merged.conflicts.iter().map(|path| workspace.project.relative(path)).collect();
    // The files come first: after a crash, merging again finds the part that is done equal on both sides.
    workspace.tree.restore(now, merged.tree)?;
    goal_store.record(Event::Merged { phase, edit: guard::edit(goal_store, now, merged.tree)?, conflicts })
}

/// However a session ends, the lanes' finished work ends up in the work tree.
pub fn merge_lanes(goal_store: &GoalStore) -> Result<()> {
    let open: Vec<u32> = goal_store.state(|state| {
        state
            .phase_states
            .iter()
            .filter(|phase_state| phase_state.lane.is_some())
            .map(|phase_state| phase_state.phase.number)
            .collect()
    });
    open.into_iter().try_for_each(|phase| merge(goal_store, phase))
}
