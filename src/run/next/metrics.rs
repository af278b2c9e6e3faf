//! What comes next for a goal that improves a metric: measure the baseline, then keep or roll back each attempt.

use super::action::Action;
use super::send_back;
use super::situation::Situation;
use crate::ids::ProofId;
use crate::journal::{AttemptOutcome, EndCause, Ending, Mode, PhaseState, RollbackReason, SetAsideWork, State};
use crate::proof::ProofInfo;
use crate::text;

pub fn measure_baselines(state: &State) -> Option<Action> {
    let was_complete = state.finish.completed_fingerprint.is_some() || state.session == Some(Mode::Recheck);
    if was_complete && !state.metrics.scores.values().any(|score| score.is_stale) {
        return None;
    }
    let metrics: Vec<&ProofInfo> = state.goal.proofs.iter().filter(|info| info.metric.is_some()).collect();
    if !metrics.is_empty() && !state.metrics.are_baselines_current {
        return Some(Action::MeasureBaselines);
    }
    let unmeasured = metrics.into_iter().find(|info| info.is_relative() && state.metric_target(&info.id).is_none())?;
    Some(Action::End(no_baseline(state, unmeasured)))
}

fn no_baseline(state: &State, info: &ProofInfo) -> Ending {
    let is_lower_better = info.metric.is_some_and(|metric| metric.target(0.0).is_lower_better);
    let mut reason = format!(
        "`{}` gives no number in a clean checkout of the baseline, so there is nothing that it could be {} than.",
        text::one_line(&info.command, 120),
        if is_lower_better { "lower" } else { "higher" },
    );
    if let Some(result) = state.result(state.tree, &info.id) {
        reason += &format!(" In the work tree: {}.", result.why);
    }
    let options = [
        "Make the command print one number, or pick it out with a pattern such as `/mean: ([\\d.]+)/ 20% lower`, then run again",
        "Write a bound that needs no baseline, such as `at most 80`, then run again",
    ];
    Ending::blocked(EndCause::Environment, reason, options.map(String::from).into())
}

/// Brings back the attempt that the last session rolled back only because it was ending.
pub fn restore_set_aside(state: &State) -> Option<Action> {
    let SetAsideWork { without_work: without, with_work: with } = state.metrics.set_aside?;
    let is_untouched = state.metrics.best.is_some_and(|best| best.tree == state.tree);
    let may_work = matches!(state.session, Some(Mode::Run | Mode::Infinite));
    if is_untouched && may_work { Some(Action::RestoreSetAside { without, with }) } else { None }
}

/// Keeps, rolls back or sends back the present tree. The phase's own proofs must have been run on it.
pub fn judge_attempt(situation: Situation, phase_state: &PhaseState) -> Option<Action> {
    let state = situation.state;
    let to_improve = state.metrics_to_improve(phase_state);
    if to_improve.is_empty() || phase_state.lane.is_some() {
        return None;
    }
    let best = state.best_tree(phase_state);
    if best == Some(state.tree) {
        let is_due = situation.limits.commits && state.delivery.commit_due && state.delivery.commit_refusal.is_none();
        return is_due.then_some(Action::Commit);
    }
    let assessment = match state.assessment() {
        Some(assessment) => assessment.clone(),
        None if is_plainly_worse(state, phase_state) => AttemptOutcome::Rejected(RollbackReason::Worse),
        None => return assess(situation, phase_state, &to_improve),
    };
    // An unfinished step may make things worse on its way.
    if !state.metrics.open_attempts().last().is_some_and(|attempt| attempt.is_finished) {
        return None;
    }
    match assessment {
        AttemptOutcome::Rejected(reason) => Some(Action::RollBackToBest { best: best?, reason }),
        AttemptOutcome::HasFindings(findings) if !phase_state.awaits_repair() => {
            Some(send_back::for_findings(phase_state, &findings))
        }
        _ => None,
    }
}

fn assess(situation: Situation, phase_state: &PhaseState, to_improve: &[ProofId]) -> Option<Action> {
    let state = situation.state;
    if to_improve.iter().any(|id| state.metric_value(id).is_none()) && state.best_tree(phase_state).is_none() {
        return None;
    }
    if let Some(prove) = situation.prove(None, &situation.needed_by(phase_state)) {
        return Some(prove);
    }
    let other_green = state.proofs.must_stay_green.iter().filter(|id| !to_improve.contains(id));
    if !situation.red(state.tree, other_green).is_empty() {
        return None;
    }
    // The finish line measures the tree too, so it need not be assessed just before.
    let is_last_step_done = !phase_state.has_pending_steps() && situation.is_last_open_phase(phase_state);
    if (is_last_step_done || state.finish_report().is_some()) && situation.is_all_green() {
        return None;
    }
    Some(Action::Assess(phase_state.phase.number))
}

/// Whether one run in the work tree is enough to reject it: a steady metric is worse, or gives no number at all.
pub fn is_plainly_worse(state: &State, phase_state: &PhaseState) -> bool {
    let Some(best) = state.best_tree(phase_state) else { return false };
    state.metrics_to_improve(phase_state).iter().any(|id| is_worse_than_best(state, id))
        && !state.justifies_worse_number(phase_state, best)
}

fn is_worse_than_best(state: &State, id: &ProofId) -> bool {
    let (Some(score), Some(target)) = (state.metrics.scores.get(id), state.metric_target(id)) else { return false };
    let Some(best) = score.best else { return false };
    if state.result(state.tree, id).is_none_or(|result| result.passed) {
        return false;
    }
    match state.metric_value(id) {
        Some(value) => !score.is_noisy && target.gain(value, best) < 0.0,
        None => true,
    }
}
