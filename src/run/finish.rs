//! Takes a run's tree to the finish line.

use anyhow::{Context, Result};

use super::guard;
use super::prove::Proofs;
use crate::config::Globs;
use crate::delivery::{Anchor, Uncommitted};
use crate::finish::{self, Demand, Finding, Need, NumberFacts, Report};
use crate::journal::{Event, ItemState, Mode, PhaseState, State};
use crate::proof::{Proof, Selection};
use crate::workspace::Id;

impl Proofs<'_> {
    /// `pushed` is present if the work goes to a remote, where a person's uncommitted changes will be missing.
    pub fn finish(&self, pushed: Option<&Anchor>) -> Result<()> {
        let cycle = self.goal_store.state(|state| match state.session {
            Some(Mode::Infinite) => state.infinite.cycle.as_ref().map(|(phase_state, _)| phase_state.clone()),
            _ => None,
        });
        let report = self.judge(cycle.as_ref(), pushed)?;
        self.goal_store.record(Event::Gated(Box::new(report)))?;
        // COMPLETE is about the tree that is there when the run ends.
        guard::settle(self.goal_store)
    }

    pub fn assess(&self, phase: u32) -> Result<()> {
        let phase_state = self.goal_store.state(|state| state.phase_state(phase).cloned()).context("no such phase")?;
        let report = Box::new(self.judge(Some(&phase_state), None)?);
        self.goal_store.record(Event::Assessed { phase, report })?;
        guard::settle(self.goal_store)
    }

    /// With a phase or a cycle that is `under_way`, the tree need not meet the goal, but only be fit to keep.
    fn judge(&self, under_way: Option<&PhaseState>, pushed: Option<&Anchor>) -> Result<Report> {
        let goal_store = &self.goal_store;
        let may_edit = goal_store.state(|state| {
            Globs::new(&[state.terms.may_edit.as_slice(), &goal_store.goal.contract.may_edit].concat())
        })?;
        let mut baseline = super::inherit::baseline(goal_store)?;
        let in_work_tree = goal_store.state(|state| state.tree);
        let mut tree = in_work_tree;
        let uncommitted = match pushed {
            Some(anchor) => goal_store.state(|state| Uncommitted::find(&goal_store.workspace, anchor, state))?,
            None => None,
        };
        if let Some(uncommitted) = &uncommitted {
            baseline = uncommitted.take_out_of(baseline)?;
            tree = uncommitted.take_out_of(tree)?;
        }
        let supplies = goal_store.supplies();
        let mut proofs: Vec<Proof> =
            goal_store.state(|state| goal_store.goal.proofs.iter().map(|it| state.completed_proof(it)).collect());
        if let (Some(list), Some(_)) = (proofs.iter_mut().find(|proof| proof.label.items.is_some()), under_way) {
            let done = goal_store
                .state(|state| state.list.with_state(ItemState::Done).map(|item| item.name.clone()).collect());
            list.selection = Selection::only(done);
        }
        let mut report = self.with_prover(|prover| {
            let input = goal_store.state(|state| finish::Input {
                workspace: &goal_store.workspace,
                prover,
                baseline,
                tree,
                demands: proofs.iter().filter_map(|proof| self.demand(state, proof, baseline, under_way)).collect(),
                holdout: if under_way.is_some() { &[] } else { self.holdout },
                supplies: supplies.clone(),
                needs_new_tests: state.terms.require_new_tests && state.needs_any_new_tests(),
                is_final: under_way.is_none() || state.session == Some(Mode::Infinite),
                may_edit: &may_edit,
                // Each turn's changes to such files have been reverted.
                is_off_limits: &|_| false,
                had_conflict: state.had_conflict,
            });
            finish::check(&input)
        })?;
        report.tree = in_work_tree;
        if let Some(note) = uncommitted.as_ref().and_then(Uncommitted::in_words) {
            if let Some(Finding::Failure(failure)) = report.findings.first_mut() {
                failure.message += &format!(" {note}");
            }
            report.notes.push(note);
        }
        Ok(report)
    }

    fn demand<'p>(
        &self,
        state: &State,
        proof: &'p Proof,
        baseline: Id,
        under_way: Option<&PhaseState>,
    ) -> Option<Demand<'p>> {
        let id = &proof.label.id;
        let before = state.result(baseline, id).cloned();
        let passes_in_work_tree = state.result(state.tree, id).is_some_and(|result| result.passed);
        let is_pushed = under_way.is_some_and(|phase_state| state.pushed(phase_state).contains(id));
        let must_pass = match under_way {
            None => passes_in_work_tree || state.needed().contains(id),
            Some(_) => passes_in_work_tree && !is_pushed || proof.label.items.is_some(),
        };
        // A check that may stay red has nothing more to show unless it has tests.
        let had_tests = before.as_ref().is_none_or(|result| result.census.is_some());
        if !(must_pass || had_tests || is_pushed) {
            return None;
        }

        let mut number = NumberFacts { in_work_tree: state.value(id), ..NumberFacts::default() };
        if let Some(score) = state.metrics.scores.get(id) {
            // A goal that was COMPLETE has had its result accepted into the baseline.
            let is_at_hand = |tree: &Id| state.finish.completed.is_none() && self.goal_store.workspace.store.has(*tree);
            number.baseline_tree = score.baseline.tree.filter(is_at_hand);
            number.tolerated_exit = score.baseline.tolerated_exit;
            number.is_noisy = score.is_noisy;
            let best = under_way.and_then(|phase_state| state.best_tree(phase_state)).filter(|_| is_pushed);
            number.best = best.map(|tree| (tree, score.best));
        }
        Some(Demand {
            proof,
            need: if must_pass { Need::MustPass } else { Need::NoWorse },
            before,
            passes_in_work_tree,
            has_been_flaky: state.proofs.flaky.contains(id),
            needs_new_tests: state.needs_new_tests(id),
            number,
        })
    }
}
