//! What a run of proofs does to the state.

use crate::contract::PhaseStatus;
use crate::ids::ProofId;
use crate::journal::{ItemState, Proved, State};
use crate::proof::ItemResults;

impl State {
    /// The world outside the tree may have changed, so the tree is proved again.
    pub(super) fn forget_proofs(&mut self) {
        self.proofs.forget(self.tree);
        self.proofs.surveyed = false;
        self.delivery.commit_refusal = None;
    }

    pub(super) fn proved(&mut self, proved: &Proved) {
        self.proofs.add(proved);
        if proved.tree == self.baseline.tree && self.finish.completed.is_none() {
            self.proofs.note_baseline(proved);
        }
        if let Some(settled) = proved.settled {
            if proved.survey && self.baseline.tree == proved.tree {
                self.baseline.tree = settled;
            }
            self.follow_tree(proved.tree, settled);
            self.set_tree(proved.lane, settled);
        }
        if let Some(items) = &proved.items {
            self.items_proved(items, proved);
        }
        self.note_values();
        if proved.survey {
            // A proof that joined the goal later was red before the work that was done for it.
            let never_green = proved.results.iter().filter(|it| !it.passed && !self.proofs.green.contains(&it.id));
            self.proofs.began_red.extend(never_green.map(|result| result.id.clone()).collect::<Vec<_>>());
            self.proofs.keep_green(self.tree);
            self.metrics.are_baselines_current = false;
        }
        if proved.lane.is_none() {
            let proofs = &mut self.proofs;
            proofs.latest.extend(proofs.results_on(self.tree));
            let passes = |id: &&ProofId| proofs.latest.get(*id).is_some_and(|result| result.passed);
            let passing = self.outline.required().filter(passes).count();
            let counts = proofs.latest.values().filter_map(|result| Some(result.census.as_ref()?.passed));
            let score = (passing, counts.fold(0, u32::saturating_add));
            // While a number is pushed, that decides which iteration was best.
            if proofs.best.is_none_or(|(_, best)| score > best && self.metrics.best.is_none()) {
                proofs.best = Some((self.iteration, score));
            }
        }
        self.observe_phases();
    }

    fn items_proved(&mut self, items: &ItemResults, proved: &Proved) {
        let has_progress = self.list.proved(items);
        if let (Some(phase), Some(_)) = (self.phase_with_list(), self.list.with_state(ItemState::Open).next()) {
            // A finished list may gain an item, as from the base branch.
            let finished = self
                .phase_states
                .iter_mut()
                .filter(|phase_state| phase_state.phase.number == phase && phase_state.is_complete());
            finished.for_each(|phase_state| phase_state.phase.status = PhaseStatus::Planned);
        }
        if !has_progress {
            return;
        }
        self.failed_turns = 0;
        self.delivery.commit_due |= self.iteration > 0;
        // What was known of the whole list on this tree is out of date.
        let id = self.outline.work_list().map(|label| label.id.clone()).unwrap_or_default();
        if proved.results.iter().all(|result| result.id != id) {
            self.proofs.set(self.tree, &id, None);
        }
    }

    /// Tells each phase how its proofs stand on its tree.
    pub(super) fn observe_phases(&mut self) {
        for index in 0..self.phase_states.len() {
            let phase_state = &self.phase_states[index];
            if phase_state.is_complete() {
                continue;
            }
            let tree = phase_state.lane.map_or(self.tree, |lane| lane.tree);
            let is_red = self
                .outline
                .proofs_of(&phase_state.phase.criteria)
                .any(|id| self.result(tree, id).is_some_and(|result| !result.passed));
            // A repair may be of any proof that the goal needs.
            let ids = if phase_state.has_steps_of_plan() { self.proofs_of_phase(phase_state) } else { self.needed() };
            let results: Vec<_> = ids.iter().filter_map(|id| self.proofs.result(tree, id)).collect();

            let phase_state = &mut self.phase_states[index];
            phase_state.was_red |= is_red;
            if phase_state.progress.observe(&results) {
                phase_state.advance();
                self.failed_turns = 0;
            }
        }
    }
}
