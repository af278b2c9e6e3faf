//! `--infinite`: cycles of plan, act and prove, with no finish line.

use super::{Action, Situation};
use crate::journal::{Cause, Ending, Event, Fate, PhaseState};
use crate::text;
use crate::workspace::Id;

/// Cycles in a row that may leave the tree as it was.
const EMPTY_CYCLES: u32 = 3;
/// Turns that a cycle gets to fix what it broke.
const REPAIRS: u32 = 2;

impl Situation<'_> {
    pub(super) fn improve(self) -> Action {
        let state = self.state;
        let Some((phase_state, began_with)) = &state.infinite.cycle else { return self.next_cycle() };
        let phase = phase_state.phase.number;
        if phase_state.needs_plan() {
            return self.within_limits(Action::PlanPhases(vec![phase]));
        }
        let given_up = phase_state.blocked.is_some() || phase_state.is_stalled(false, self.limits.escalations);
        if let Some(step) = phase_state.phase.pending().next().filter(|_| !given_up) {
            return self.within_limits(self.work(phase_state, vec![step]));
        }
        if state.tree == *began_with {
            return Action::Record(Event::CycleEnded { rollback: None });
        }
        self.prove_all().unwrap_or_else(|| self.close_cycle(phase_state, *began_with, given_up))
    }

    fn next_cycle(self) -> Action {
        let state = self.state;
        let end = |reason: String| Action::End(Ending::new(Cause::Cycles, reason));
        if self.limits.last_cycle.is_some_and(|last| state.infinite.cycles >= last) {
            return end(format!("The cycle limit is reached, after cycle {}.", state.infinite.cycles));
        }
        if state.infinite.empty_cycles >= EMPTY_CYCLES {
            let cause = state
                .infinite
                .rolled_back
                .as_ref()
                .map(|why| format!(" The last was rolled back. {}", text::one_line(why, 600)));
            let cycles = text::count(state.infinite.empty_cycles as usize, "cycle");
            return end(format!("{cycles} in a row changed nothing.{}", cause.unwrap_or_default()));
        }
        self.within_limits(Action::Record(Event::CycleStarted { number: state.infinite.cycles + 1 }))
    }

    fn close_cycle(self, phase_state: &PhaseState, began_with: Id, given_up: bool) -> Action {
        let state = self.state;
        let repair =
            |action| if given_up || phase_state.cycle >= REPAIRS { Action::RollBack(began_with) } else { action };
        let red = self.red(state.tree, &state.proofs.green);
        if !red.is_empty() {
            return self.fix(&red).unwrap_or_else(|| {
                repair(self.send_back_red(phase_state, &red, "Fix the proofs that this cycle turned red"))
            });
        }
        if self.is_plainly_worse(phase_state) {
            return Action::RollBack(began_with);
        }
        let Some(open) = state.open_findings() else { return Action::Finish };
        if open.failures.is_empty() && matches!(state.assessment(), Some(Fate::Rejected(_))) {
            return Action::RollBack(began_with);
        }
        if open.failures.is_empty() && open.amendments.is_empty() && !open.flags.is_empty() && self.verdict().is_none()
        {
            return Action::Verify;
        }
        // Nobody is there to approve, so a cycle with an amendment is repaired or rolled back.
        let refused = (!open.is_clear())
            .then(|| format!("{}\n\nIn this mode nobody can approve a change, so it must be undone.", open.in_words()));
        match refused.or(state.delivery.commit_refusal.clone()) {
            Some(rule) => repair(self.send_back_broken(phase_state, rule)),
            None if self.limits.commit && state.delivery.committed != Some(state.tree) => Action::Commit,
            None => Action::Record(Event::CycleEnded { rollback: None }),
        }
    }
}
