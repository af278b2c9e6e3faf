//! Takes a run's tree to the finish line.

use anyhow::Result;

use super::guard;
use super::prove::Proofs;
use crate::config::Globs;
use crate::finish::{self, Demand, Need};
use crate::journal::{Event, Mode, State};
use crate::workspace::Id;

impl Proofs<'_> {
    pub fn finish(&self) -> Result<()> {
        let desk = &self.desk;
        let may_edit =
            desk.state(|state| Globs::new(&[state.terms.may_edit.as_slice(), &desk.goal.contract.may_edit].concat()))?;
        let baseline = super::inherit::baseline(desk)?;
        let supplies = desk.supplies();
        let report = self.with_prover(|prover| {
            let input = desk.state(|state| finish::Input {
                workspace: &desk.workspace,
                prover,
                baseline,
                tree: state.tree,
                demands: self.demands(state, baseline),
                holdout: if state.session == Some(Mode::Infinite) { &[] } else { self.holdout },
                supplies: supplies.clone(),
                needs_new_tests: state.terms.require_new_tests && state.needs_any_new_tests(),
                may_edit: &may_edit,
                // Each turn's changes to such files have been reverted.
                is_off_limits: &|_| false,
                had_conflict: state.had_conflict,
            });
            finish::check(&input)
        })?;
        desk.record(Event::Gated(Box::new(report)))?;
        // COMPLETE is about the tree that is there when the run ends.
        guard::settle(self.desk)
    }

    fn demands(&self, state: &State, baseline: Id) -> Vec<Demand<'_>> {
        let needed = state.needed();
        let mut demands = Vec::new();
        for proof in &self.desk.goal.proofs {
            let id = &proof.label.id;
            let now = state.result(state.tree, id);
            let before = state.result(baseline, id).cloned();
            let passes_in_work_tree = now.is_some_and(|result| result.passed);
            let must_pass = passes_in_work_tree || state.session != Some(Mode::Infinite) && needed.contains(id);
            // A check that may stay red has nothing more to show unless it has tests.
            let had_tests = before.as_ref().is_none_or(|result| result.census.is_some());
            if must_pass || had_tests {
                let need = if must_pass { Need::MustPass } else { Need::NoWorse };
                demands.push(Demand {
                    proof,
                    need,
                    before,
                    passes_in_work_tree,
                    has_been_flaky: state.proofs.flaky.contains(id),
                    needs_new_tests: state.needs_new_tests(id),
                });
            }
        }
        demands
    }
}
