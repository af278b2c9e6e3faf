//! What comes next for a goal that pushes a number: measure the baseline, then keep or roll back each attempt.

use super::{Action, Situation};
use crate::ids::ProofId;
use crate::journal::{Cause, Ending, Fate, Mode, PhaseState, RollbackReason};
use crate::text;

impl Situation<'_> {
    pub(super) fn measure_baselines(self) -> Option<Action> {
        let state = self.state;
        let is_settled = state.finish.completed.is_some() || state.session == Some(Mode::Recheck);
        if is_settled && !state.metrics.scores.values().any(|score| score.is_stale) {
            return None;
        }
        let mut metrics = state.outline.proofs.iter().filter(|label| label.metric.is_some()).peekable();
        metrics.peek()?;
        if !state.metrics.are_baselines_current {
            return Some(Action::MeasureBaselines);
        }
        let label = metrics.find(|label| label.is_relative() && state.target(&label.id).is_none())?;
        let why = state.result(state.tree, &label.id).map(|result| format!(" In the work tree: {}.", result.why));
        let reason = format!(
            "`{}` gives no number in a clean checkout of the baseline, so there is nothing that it could be {} than.{}",
            text::one_line(&label.command, 120),
            if label.metric.is_some_and(|metric| metric.target(0.0).is_lower_better) { "lower" } else { "higher" },
            why.unwrap_or_default()
        );
        let options = [
            "Make the command print one number, or pick it out with a pattern such as `/mean: ([\\d.]+)/ 20% lower`, then run again",
            "Write a bound that needs no baseline, such as `at most 80`, then run again",
        ];
        Some(Action::End(Ending::blocked(Cause::Environment, reason, options.map(String::from).into())))
    }

    pub(super) fn take_up(self) -> Option<Action> {
        let metrics = &self.state.metrics;
        let is_untouched = metrics.best.is_some_and(|best| best.tree == self.state.tree);
        let may_work = matches!(self.state.session, Some(Mode::Run | Mode::Infinite));
        metrics.set_aside.filter(|_| is_untouched && may_work).map(Action::TakeUp)
    }

    /// `None` once there is nothing more to do about the present tree. The phase's own proofs have been run on it.
    pub(super) fn judge_attempt(self, phase_state: &PhaseState) -> Option<Action> {
        let state = self.state;
        let pushed = state.pushed(phase_state);
        if pushed.is_empty() || phase_state.lane.is_some() {
            return None;
        }
        let best = state.best_tree(phase_state);
        if best == Some(state.tree) {
            let is_due = self.limits.commit && state.delivery.commit_due && state.delivery.commit_refusal.is_none();
            return is_due.then_some(Action::Commit);
        }
        let fate = match state.assessment() {
            Some(fate) => fate.clone(),
            None if self.is_plainly_worse(phase_state) => Fate::Rejected(RollbackReason::Worse),
            None => return self.assess(phase_state, &pushed),
        };
        // An unfinished step may make things worse on its way.
        if !state.metrics.open_attempts().last().is_some_and(|attempt| attempt.is_finished) {
            return None;
        }
        match (fate, best) {
            (Fate::Rejected(reason), Some(best)) => Some(Action::Reject { best, reason }),
            (Fate::Refused(objection), _) if !phase_state.awaits_repair() => {
                Some(self.send_back_broken(phase_state, objection))
            }
            _ => None,
        }
    }

    fn assess(self, phase_state: &PhaseState, pushed: &[ProofId]) -> Option<Action> {
        let state = self.state;
        if pushed.iter().any(|id| state.value(id).is_none()) && state.best_tree(phase_state).is_none() {
            return None;
        }
        if let Some(prove) = self.prove(None, (&state.needed() - &state.left_to_others(phase_state)).iter()) {
            return Some(prove);
        }
        let has_regressed =
            !self.red(state.tree, state.proofs.green.iter().filter(|id| !pushed.contains(id))).is_empty();
        let is_finish_next = !phase_state.has_pending() && self.is_last(phase_state) || state.current_gate().is_some();
        if has_regressed || is_finish_next && self.is_all_green() {
            return None;
        }
        Some(Action::Assess(phase_state.phase.number))
    }

    /// One run in the work tree is enough to tell: a steady number is worse, or there is no number at all.
    pub(super) fn is_plainly_worse(self, phase_state: &PhaseState) -> bool {
        let state = self.state;
        let pushed = state.pushed(phase_state);
        let is_worse = |id: &ProofId| {
            let (Some(score), Some(target)) = (state.metrics.scores.get(id), state.target(id)) else { return false };
            let is_met = state.result(state.tree, id).is_none_or(|result| result.passed);
            match (state.value(id), score.best) {
                _ if is_met => false,
                (None, best) => best.is_some(),
                (Some(value), best) => !score.is_noisy && best.is_some_and(|best| target.gain(value, best) < 0.0),
            }
        };
        state
            .best_tree(phase_state)
            .is_some_and(|best| pushed.iter().any(is_worse) && !state.may_cost_some(phase_state, best))
    }

    /// Only the best tree is committed while a number is being pushed.
    pub(super) fn is_fit_to_commit(self, phase_state: &PhaseState) -> bool {
        self.state.best_tree(phase_state).is_none_or(|best| best == self.state.tree)
            || self.state.pushed(phase_state).is_empty()
    }
}
