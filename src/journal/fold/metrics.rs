//! What measurements and rollbacks do to the state.

use crate::finish::{Open, Report};
use crate::ids::ProofId;
use crate::journal::phase_state::TakenBack;
use crate::journal::state::{Best, Score};
use crate::journal::{Attempt, Baseline, Edit, Fate, Mode, PhaseState, RollbackReason, State, Work, WorkStatus};
use crate::proof::excerpt;
use crate::proof::noise::Change;
use crate::text;
use crate::workspace::Id;

impl State {
    pub(super) fn baselines_measured(&mut self, baselines: &[Baseline]) {
        for baseline in baselines {
            let Baseline { value, is_noisy, is_met, .. } = *baseline;
            let score =
                Score { baseline: baseline.clone(), best: value, is_met, latest: value, is_noisy, is_stale: false };
            self.metrics.scores.insert(baseline.proof.clone(), score);
            if self.outline.label(&baseline.proof).is_some_and(|label| label.is_relative()) {
                // Its result on this tree was judged with no baseline, or with another.
                let known = self.result(self.tree, &baseline.proof).filter(|_| baseline.tree == Some(self.tree));
                let at_baseline = known
                    .zip(value)
                    .map(|(result, value)| result.with_number(value, Err("it is at its baseline".into())));
                self.proofs.set(self.tree, &baseline.proof, at_baseline);
            }
            self.forget_best();
        }
        let is_at_hand = |it: &Baseline| it.tree == Some(self.tree) && it.value.is_some() && !it.is_met;
        if baselines.iter().any(is_at_hand) && self.outline.work_list().is_none() {
            self.metrics.best = Some(Best { tree: self.tree, phase: None });
        }
    }

    /// What the base branch has gained is not the run's gain.
    pub(super) fn outdate_baselines(&mut self) {
        if self.mode != Mode::Infinite && !self.terms.was_complete {
            self.metrics.scores.values_mut().for_each(|score| score.is_stale = true);
            self.metrics.are_baselines_current = false;
        }
    }

    /// A cycle must beat the tree that it begins with, whose numbers may not have been measured yet.
    pub(super) fn measure_cycle_from(&mut self, tree: Id) {
        if self.metrics.best.is_none_or(|best| best.tree != tree) && !self.metrics.scores.is_empty() {
            self.metrics.scores.values_mut().for_each(|score| score.best = None);
            self.metrics.best = Some(Best { tree, phase: None });
        }
    }

    /// Comes before the turn's change is applied.
    pub(super) fn begin_attempt(&mut self, work: &Work) {
        let Some(phase_state) = self.phase_state(work.phase) else { return };
        let is_pushing = phase_state.lane.is_none() && !self.pushed(phase_state).is_empty();
        // What a person has asked for is not rolled back for its number.
        let is_requested = !work.for_review.replies.is_empty();
        let best = if is_pushing && !is_requested { self.best_tree(phase_state) } else { None };
        let steps =
            work.steps.iter().filter_map(|index| Some(phase_state.phase.steps.get(*index)?.text.clone())).collect();
        self.metrics.best = best.map(|tree| Best { tree, phase: Some(work.phase) });
        self.metrics.set_aside = None;
        if is_pushing && best != Some(work.edit.after) {
            self.metrics.attempts.push(Attempt {
                iteration: work.iteration,
                phase: work.phase,
                steps,
                summary: text::one_line(&work.summary, 240),
                is_finished: work.status == WorkStatus::Done,
                values: Default::default(),
                error: None,
                fate: None,
            });
        }
    }

    /// Takes in the numbers that the work tree has given.
    pub(super) fn note_values(&mut self) {
        let values: Vec<(ProofId, f64)> =
            self.metrics.scores.keys().filter_map(|id| Some((id.clone(), self.value(id)?))).collect();
        let is_judged = self.metrics.best.is_some_and(|best| best.tree == self.tree) || self.assessment().is_some();
        if !is_judged {
            let results = self
                .metrics
                .scores
                .keys()
                .filter(|id| self.value(id).is_none())
                .filter_map(|id| self.result(self.tree, id));
            let error = results.map(|it| format!("{}\n{}", it.why, excerpt::telling(&it.excerpt, 1200))).next();
            if let Some(attempt) = self.metrics.attempts.last_mut().filter(|attempt| attempt.fate.is_none()) {
                attempt.error = error;
            }
            values.into_iter().for_each(|(id, value)| self.note_value(&id, value));
        }
    }

    fn note_value(&mut self, proof: &ProofId, value: f64) {
        let metrics = &mut self.metrics;
        let Some(score) = metrics.scores.get_mut(proof) else { return };
        score.latest = Some(value);
        if score.baseline.is_met || self.outline.work_list().is_some() {
            score.best = Some(value);
        }
        if let Some(attempt) = metrics.attempts.last_mut().filter(|attempt| attempt.fate.is_none()) {
            attempt.values.insert(proof.clone(), value);
        }
    }

    /// What a proof or a hook leaves in a tree does not make it another attempt.
    pub(super) fn follow_tree(&mut self, before: Id, after: Id) {
        let best = self.metrics.best.iter_mut().map(|best| &mut best.tree);
        let assessed = self.metrics.assessed.iter_mut().map(|(tree, _)| tree);
        best.chain(assessed).filter(|tree| **tree == before).for_each(|tree| *tree = after);
    }

    /// Nothing from before may be gone back to, as when a person has changed the tree.
    pub(super) fn forget_best(&mut self) {
        self.metrics.best = None;
        self.metrics.assessed = None;
        self.settle_attempts(&Fate::Kept);
    }

    /// Repairing what a verifier has refused may well cost some of the number.
    pub(super) fn distrust_best(&mut self) {
        self.forget_best();
        self.metrics.assessed = Some((self.tree, Fate::Kept));
    }

    pub(super) fn assessed(&mut self, phase: u32, report: &Report) {
        self.note_measurements(report);
        let Some(phase_state) = self.phase_state(phase) else { return };
        let fate = self.fate_of(phase_state, report);
        // Going further past a bound brings the goal no nearer.
        let was_unmet =
            self.pushed(phase_state).iter().any(|id| self.metrics.scores.get(id).is_some_and(|it| !it.is_met));
        if fate.is_kept() {
            self.keep_tree(Some(phase), report, &fate);
            self.proofs.keep_green(self.tree);
        }
        if fate == Fate::Better {
            self.delivery.commit_due = true;
            if was_unmet {
                self.with_phase_state(phase, PhaseState::advance);
                self.failed_turns = 0;
            }
        }
        self.metrics.assessed = Some((report.tree, fate));
    }

    /// The finish line proper. A cycle of `--infinite` is kept only once it ends.
    pub(super) fn gated(&mut self, report: &Report) {
        self.note_measurements(report);
        if report.numbers.is_empty() {
            return;
        }
        match (self.session, &self.infinite.cycle) {
            (Some(Mode::Infinite), Some((phase_state, _))) => {
                self.metrics.assessed = Some((report.tree, self.fate_of_numbers(phase_state, report)));
            }
            _ if self.objection(report).is_none() => self.keep_tree(None, report, &Fate::Better),
            _ => {}
        }
    }

    pub(super) fn keep_tree(&mut self, phase: Option<u32>, report: &Report, fate: &Fate) {
        for measurement in &report.numbers {
            if let Some(score) = self.metrics.scores.get_mut(&measurement.proof) {
                score.best = measurement.value.or(score.best);
                score.is_met = measurement.is_met;
            }
        }
        if self.outline.work_list().is_none() {
            self.metrics.best = Some(Best { tree: self.tree, phase });
        }
        self.settle_attempts(fate);
        if let (Some((iteration, _)), Fate::Better) = (&mut self.proofs.best, fate) {
            *iteration = self.iteration;
        }
    }

    fn note_measurements(&mut self, report: &Report) {
        for measurement in &report.numbers {
            let id = &measurement.proof;
            let Some((value, score)) = measurement.value.zip(self.metrics.scores.get_mut(id)) else { continue };
            score.is_noisy |= measurement.is_noisy;
            self.note_value(id, value);
            // The mean of several runs says more than the one run in the work tree.
            if let Some(result) = self.result(report.tree, id).filter(|_| measurement.is_noisy) {
                let verdict = match report.results.iter().find(|result| result.id == *id && !result.passed) {
                    _ if measurement.is_met => Ok(()),
                    Some(clean) if report.fails(id) || result.value(None).is_none() => Err(clean.why.clone()),
                    _ => Err(format!("it gives {} on average", text::figure(value))),
                };
                self.proofs.set(report.tree, id, Some(result.with_number(value, verdict)));
            }
        }
    }

    fn fate_of(&self, phase_state: &PhaseState, report: &Report) -> Fate {
        match (self.fate_of_numbers(phase_state, report), self.objection(report)) {
            (Fate::Rejected(RollbackReason::Worse), _) => Fate::Rejected(RollbackReason::Worse),
            (_, Some(objection)) => Fate::Refused(objection),
            (fate, None) => fate,
        }
    }

    fn fate_of_numbers(&self, phase_state: &PhaseState, report: &Report) -> Fate {
        let pushed = self.pushed(phase_state);
        let numbers = || report.numbers.iter().filter(|measurement| pushed.contains(&measurement.proof));
        let has = |change| numbers().any(|it| it.change == Some(change) && (change == Change::Better || !it.is_met));
        let Some(best) = self.best_tree(phase_state).filter(|_| !pushed.is_empty()) else { return Fate::Kept };
        let is_infinite = self.mode == Mode::Infinite;
        if has(Change::Worse) || numbers().any(|measurement| measurement.value.is_none()) {
            let is_worth_it = !is_infinite && self.may_cost_some(phase_state, best);
            return if is_worth_it { Fate::Kept } else { Fate::Rejected(RollbackReason::Worse) };
        }
        if has(Change::Better) {
            return Fate::Better;
        }
        // A steady number shows that a change did no harm. A noisy one can't, so the change needs another purpose.
        let has_other_purpose = self.has_other_purpose(phase_state, best);
        let is_unclear = numbers().any(|measurement| measurement.is_noisy && !measurement.is_met);
        if is_infinite || is_unclear && !has_other_purpose {
            Fate::Rejected(RollbackReason::WithinNoise)
        } else {
            Fate::Kept
        }
    }

    /// What keeps a tree from being the best, whatever its number. Flags wait for the verifier.
    fn objection(&self, report: &Report) -> Option<String> {
        let mut open = report.open(&self.finish.approved_findings, &[]);
        open.amendments.retain(|amendment| self.finish.declaration(&amendment.subject).is_none());
        let open = Open { flags: Vec::new(), ..open };
        (!open.is_clear()).then(|| open.in_words())
    }

    pub(super) fn rolled_back(&mut self, edit: &Edit, reason: RollbackReason) {
        for attempt in self.metrics.open_attempts().to_vec() {
            let is_final = attempt.is_finished && matches!(reason, RollbackReason::Worse | RollbackReason::WithinNoise);
            let is_all_for_numbers =
                self.phase_state(attempt.phase).is_some_and(|it| !self.has_other_purpose(it, edit.after));
            let taken_back = match (is_final, is_all_for_numbers) {
                (false, _) => TakenBack::Unjudged,
                (true, true) => TakenBack::AsFailedIdea,
                (true, false) => TakenBack::AsTooCostly,
            };
            self.with_phase_state(attempt.phase, |phase_state| phase_state.take_back(&attempt.steps, taken_back));
        }
        self.settle_attempts(&Fate::Rejected(reason));
        self.metrics.set_aside = (reason == RollbackReason::SetAside).then_some([edit.after, edit.before]);
        self.metrics.assessed = None;
        self.edited(None, edit);
    }

    pub(super) fn taken_up(&mut self, edit: &Edit) {
        self.metrics.set_aside = None;
        if edit.before == edit.after {
            return;
        }
        let set_aside = Some(Fate::Rejected(RollbackReason::SetAside));
        for attempt in self.metrics.attempts.iter_mut().rev().take_while(|attempt| attempt.fate == set_aside) {
            attempt.fate = None;
            attempt.is_finished = false;
        }
        self.edited(None, edit);
    }

    pub(super) fn settle_attempts(&mut self, fate: &Fate) {
        let open = self.metrics.attempts.iter_mut().rev().take_while(|attempt| attempt.fate.is_none());
        for (index, attempt) in open.enumerate() {
            // Only the last of them was found better.
            attempt.fate = Some(if index > 0 && *fate == Fate::Better { Fate::Kept } else { fate.clone() });
        }
    }
}
