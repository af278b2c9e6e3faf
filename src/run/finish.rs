//! Takes a run's tree to the finish line.

use anyhow::Result;

use super::guard;
use super::prove::Proofs;
use crate::config::Globs;
use crate::delivery::{Anchor, Uncommitted};
use crate::finish::{self, Demand, Finding, Need};
use crate::journal::{Event, Mode, State};
use crate::workspace::Id;

impl Proofs<'_> {
    /// `pushed` is present if the work goes to a remote, where a person's uncommitted changes will be missing.
    pub fn finish(&self, pushed: Option<&Anchor>) -> Result<()> {
        let desk = &self.desk;
        let may_edit =
            desk.state(|state| Globs::new(&[state.terms.may_edit.as_slice(), &desk.goal.contract.may_edit].concat()))?;
        let mut baseline = super::inherit::baseline(desk)?;
        let in_work_tree = desk.state(|state| state.tree);
        let mut tree = in_work_tree;
        let uncommitted = match pushed {
            Some(anchor) => desk.state(|state| Uncommitted::find(&desk.workspace, anchor, state))?,
            None => None,
        };
        if let Some(uncommitted) = &uncommitted {
            baseline = uncommitted.take_out_of(baseline)?;
            tree = uncommitted.take_out_of(tree)?;
        }
        let supplies = desk.supplies();
        let mut report = self.with_prover(|prover| {
            let input = desk.state(|state| finish::Input {
                workspace: &desk.workspace,
                prover,
                baseline,
                tree,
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
        report.tree = in_work_tree;
        if let Some(note) = uncommitted.as_ref().map(Uncommitted::in_words) {
            if let Some(Finding::Failure(failure)) = report.findings.first_mut() {
                failure.message += &format!(" {note}");
            }
            report.notes.push(note);
        }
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
