//! The cycles of `--infinite`.

use crate::contract::Author;
use crate::journal::state::push_bounded;
use crate::journal::{Edit, Fate, RollbackReason, State};
use crate::text;
use crate::workspace::Id;

const CYCLES_KEPT: usize = 15;

impl State {
    pub(super) fn restart_cycle_from(&mut self, tree: Option<Id>) {
        if let Some(((_, began_with), tree)) = self.infinite.cycle.as_mut().zip(tree) {
            *began_with = tree;
            self.measure_cycle_from(tree);
        }
    }

    pub(super) fn end_cycle(&mut self, rollback: Option<&Edit>) {
        let Some((phase_state, began_with)) = self.infinite.cycle.take() else { return };
        let steps: Vec<&str> = phase_state
            .phase
            .steps
            .iter()
            .filter(|step| step.by == Author::Planner)
            .map(|step| step.text.as_str())
            .collect();
        let fate = match rollback {
            Some(_) => "rolled back",
            None if self.tree == began_with => "changed nothing",
            None => "kept",
        };
        let line = format!("Cycle {} ({fate}): {}", phase_state.phase.number, steps.join("; "));
        push_bounded(&mut self.infinite.cycle_history, text::clip(&line, 400), CYCLES_KEPT);
        if let Some(edit) = rollback {
            let reason = match self.assessment() {
                Some(Fate::Rejected(reason)) => *reason,
                _ => RollbackReason::Worse,
            };
            self.settle_attempts(&Fate::Rejected(reason));
            self.edited(None, edit);
            self.proofs.latest = self.proofs.results_on(self.tree);
        } else if self.tree != began_with {
            if let Some(gate) = self.finish.gate.clone().filter(|gate| !gate.numbers.is_empty()) {
                self.keep_tree(None, &gate, &Fate::Better);
            }
            self.originals_commit = self.delivery.last_commit.clone().or(self.originals_commit.take());
        }
        self.infinite.rolled_back = rollback.map(|_| phase_state.failure.unwrap_or_default());
        self.infinite.empty_cycles = if self.tree == began_with { self.infinite.empty_cycles + 1 } else { 0 };
        self.baseline.tree = self.tree;
        self.proofs.keep_green(self.tree);
    }
}
