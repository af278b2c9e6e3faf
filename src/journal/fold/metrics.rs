//! Applies measurements and rollbacks, and decides whether an attempt to improve a metric is kept.

use std::collections::BTreeMap;

use super::edits;
use crate::finish::FinishReport;
use crate::ids::ProofId;
use crate::journal::phase_state::StepRollback;
use crate::journal::state::{AssessedTree, BestTree, MetricValues, SetAsideWork};
use crate::journal::{
    Attempt, AttemptOutcome, Edit, MetricBaseline, Mode, PhaseState, RollbackReason, State, Work, WorkStatus,
};
use crate::proof::noise::Change;
use crate::text;

pub fn set_baselines(state: &mut State, baselines: &[MetricBaseline]) {
    for baseline in baselines {
        state.metrics.scores.insert(baseline.proof.clone(), MetricValues::at_baseline(baseline));
        if state.goal.proof(&baseline.proof).is_some_and(|proof| proof.is_relative()) {
            rejudge_relative_bound(state, baseline);
        }
        state.metrics.forget_best();
    }
    let is_unmet_on_this_tree =
        |baseline: &MetricBaseline| baseline.tree == Some(state.tree) && baseline.value.is_some() && !baseline.is_met;
    if baselines.iter().any(is_unmet_on_this_tree) && state.goal.work_list().is_none() {
        state.metrics.best = Some(BestTree { tree: state.tree, phase: None });
    }
}

/// The proof's result on the current tree was judged with no baseline or with an older one, so it can't stay.
fn rejudge_relative_bound(state: &mut State, baseline: &MetricBaseline) {
    if baseline.tree == Some(state.tree)
        && let Some(value) = baseline.value
        && let Some(result) = state.result(state.tree, &baseline.proof)
    {
        let result = result.with_number(value, Err("it is at its baseline".into()));
        state.proofs.replace_result(state.tree, result);
    } else {
        state.proofs.forget_result(state.tree, &baseline.proof);
    }
}

/// Has the baselines measured again, so that a gain from the base branch doesn't count as the run's.
pub fn outdate_baselines(state: &mut State) {
    if state.mode == Mode::Infinite || state.settings.was_complete {
        return;
    }
    for score in state.metrics.scores.values_mut() {
        score.is_stale = true;
    }
    state.metrics.are_baselines_current = false;
}

/// Records a worker's turn as an attempt, if its phase has metrics to improve. Call this before applying its edit.
pub fn begin_attempt(state: &mut State, work: &Work) {
    let Some(phase_state) = state.phase_state(work.phase) else { return };
    let improves_metrics = phase_state.lane.is_none() && !state.metrics_to_improve(phase_state).is_empty();
    // Work that the user has requested is never rolled back for its number.
    let is_requested = !work.for_review.replies.is_empty();
    let best = if improves_metrics && !is_requested { state.best_tree(phase_state) } else { None };
    let steps = work.steps.iter().filter_map(|index| phase_state.phase.steps.get(*index));
    let steps = steps.map(|step| step.text.clone()).collect();
    state.metrics.best = best.map(|tree| BestTree { tree, phase: Some(work.phase) });
    state.metrics.set_aside = None;
    if improves_metrics && best != Some(work.edit.after) {
        state.metrics.attempts.push(Attempt {
            iteration: work.iteration,
            phase: work.phase,
            steps,
            summary: text::one_line(&work.summary, 240),
            is_finished: work.status == WorkStatus::Done,
            values: BTreeMap::new(),
            error: None,
            outcome: None,
        });
    }
}

/// The finish line has judged an attempt in the middle of a phase.
pub fn assessed(state: &mut State, phase: u32, report: &FinishReport) {
    record_measurements(state, report);
    let Some(phase_state) = state.phase_state(phase) else { return };
    let outcome = judge_attempt(state, phase_state, report);
    let is_unmet = |id: &ProofId| state.metrics.scores.get(id).is_some_and(|score| !score.is_met);
    let had_unmet_bound = state.metrics_to_improve(phase_state).iter().any(is_unmet);
    if outcome.is_kept() {
        keep_tree(state, Some(phase), report, &outcome);
        state.proofs.require_green(state.tree);
    }
    if outcome == AttemptOutcome::Better {
        state.delivery.commit_due = true;
        // Improving a number that already meets its bound brings the goal no nearer.
        if had_unmet_bound {
            state.update_phase(phase, PhaseState::record_progress);
            state.failed_turns = 0;
        }
    }
    state.metrics.assessed = Some(AssessedTree { tree: report.tree, outcome });
}

/// The finish line has judged the finished work.
pub fn finish_line_ran(state: &mut State, report: &FinishReport) {
    record_measurements(state, report);
    if report.numbers.is_empty() {
        return;
    }
    if state.session == Some(Mode::Infinite)
        && let Some(cycle) = &state.cycles.current
    {
        // A cycle's tree is kept only when the cycle ends.
        let outcome = judge_numbers(state, &cycle.phase_state, report);
        state.metrics.assessed = Some(AssessedTree { tree: report.tree, outcome });
    } else if blocking_findings(state, report).is_none() {
        keep_tree(state, None, report, &AttemptOutcome::Better);
    }
}

/// Makes the current tree the best one, with the report's numbers.
pub fn keep_tree(state: &mut State, phase: Option<u32>, report: &FinishReport, outcome: &AttemptOutcome) {
    for measurement in &report.numbers {
        if let Some(score) = state.metrics.scores.get_mut(&measurement.proof) {
            score.best = measurement.value.or(score.best);
            score.is_met = measurement.is_met;
        }
    }
    if state.goal.work_list().is_none() {
        state.metrics.best = Some(BestTree { tree: state.tree, phase });
    }
    state.metrics.close_attempts(outcome);
    if *outcome == AttemptOutcome::Better
        && let Some(best) = &mut state.proofs.best_iteration
    {
        best.iteration = state.iteration;
    }
}

pub fn rolled_back(state: &mut State, edit: &Edit, reason: RollbackReason) {
    let was_measured = matches!(reason, RollbackReason::Worse | RollbackReason::WithinNoise);
    for attempt in state.metrics.open_attempts().to_vec() {
        let Some(phase_state) = state.phase_state(attempt.phase) else { continue };
        let has_failed =
            was_measured && attempt.is_finished && !state.has_work_besides_metrics(phase_state, edit.after);
        let rollback = if has_failed { StepRollback::GiveUp } else { StepRollback::Retry };
        state.update_phase(attempt.phase, |phase_state| phase_state.roll_back_steps(&attempt.steps, rollback));
    }
    state.metrics.close_attempts(&AttemptOutcome::Rejected(reason));
    state.metrics.set_aside = if reason == RollbackReason::SetAside {
        Some(SetAsideWork { without_work: edit.after, with_work: edit.before })
    } else {
        None
    };
    state.metrics.assessed = None;
    edits::apply(state, None, edit);
}

pub fn set_aside_work_restored(state: &mut State, edit: &Edit) {
    state.metrics.set_aside = None;
    if edit.before == edit.after {
        return;
    }
    let set_aside = Some(AttemptOutcome::Rejected(RollbackReason::SetAside));
    for attempt in state.metrics.attempts.iter_mut().rev().take_while(|attempt| attempt.outcome == set_aside) {
        attempt.outcome = None;
        attempt.is_finished = false;
    }
    edits::apply(state, None, edit);
}

fn record_measurements(state: &mut State, report: &FinishReport) {
    for measurement in &report.numbers {
        let id = &measurement.proof;
        let Some(value) = measurement.value else { continue };
        let Some(score) = state.metrics.scores.get_mut(id) else { continue };
        score.is_noisy |= measurement.is_noisy;
        edits::record_metric_value(state, id, value);
        if !measurement.is_noisy {
            continue;
        }

        // The mean of several runs is more reliable than the one run in the work tree, and replaces its number.
        let Some(single_run) = state.result(report.tree, id) else { continue };
        let verdict = if measurement.is_met {
            Ok(())
        } else if let Some(clean_run) = report.results.iter().find(|result| result.id == *id && !result.passed)
            && (report.has_failure_for(id) || single_run.value(None).is_none())
        {
            Err(clean_run.why.clone())
        } else {
            Err(format!("it gives {} on average", text::rounded(value)))
        };
        let result = single_run.with_number(value, verdict);
        state.proofs.replace_result(report.tree, result);
    }
}

/// A worse number is rolled back whatever the findings are. Any other attempt must also pass the finish line.
fn judge_attempt(state: &State, phase_state: &PhaseState, report: &FinishReport) -> AttemptOutcome {
    let outcome = judge_numbers(state, phase_state, report);
    if outcome == AttemptOutcome::Rejected(RollbackReason::Worse) {
        return outcome;
    }
    match blocking_findings(state, report) {
        Some(findings) => AttemptOutcome::HasFindings(findings),
        None => outcome,
    }
}

fn judge_numbers(state: &State, phase_state: &PhaseState, report: &FinishReport) -> AttemptOutcome {
    let to_improve = state.metrics_to_improve(phase_state);
    if to_improve.is_empty() {
        return AttemptOutcome::Kept;
    }
    let Some(best) = state.best_tree(phase_state) else { return AttemptOutcome::Kept };
    let numbers: Vec<_> = report.numbers.iter().filter(|number| to_improve.contains(&number.proof)).collect();
    let is_infinite = state.mode == Mode::Infinite;

    let is_worse = numbers.iter().any(|number| number.change == Some(Change::Worse) && !number.is_met);
    let is_missing = numbers.iter().any(|number| number.value.is_none());
    if is_worse || is_missing {
        let is_justified = !is_infinite && state.justifies_worse_number(phase_state, best);
        return if is_justified { AttemptOutcome::Kept } else { AttemptOutcome::Rejected(RollbackReason::Worse) };
    }
    if numbers.iter().any(|number| number.change == Some(Change::Better)) {
        return AttemptOutcome::Better;
    }
    // A steady number shows that a change did no harm. A noisy one can't, so the change needs another purpose.
    let may_have_harmed = numbers.iter().any(|number| number.is_noisy && !number.is_met);
    if is_infinite || (may_have_harmed && !state.has_work_besides_metrics(phase_state, best)) {
        AttemptOutcome::Rejected(RollbackReason::WithinNoise)
    } else {
        AttemptOutcome::Kept
    }
}

/// Describes the failures and undeclared amendments, which keep a tree from being the best whatever its number is.
/// Flags are left to the verifier.
fn blocking_findings(state: &State, report: &FinishReport) -> Option<String> {
    let mut findings = report.open_findings(&state.finish.approved_findings, &[]);
    findings.amendments.retain(|amendment| state.finish.declared_reason(&amendment.subject).is_none());
    findings.flags.clear();
    if findings.is_clear() { None } else { Some(findings.describe()) }
}
