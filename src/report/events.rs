//! Describes the journal's events in words, for the live progress lines and for `log`.

use super::metrics;
use super::units::duration;
use super::view::first_pending_step;
use crate::config::Role;
use crate::contract::{self, Phase};
use crate::finish::FinishReport;
use crate::journal::{
    AttemptOutcome, Edit, Event, Intake, Proved, State, TurnEnded, TurnOutcome, VerdictScope, Work, WorkStatus,
};
use crate::proof::ProofResult;
use crate::text::{count, list, one_line, rounded};

const INTAKE_ANSWERS_SHOWN: usize = 40;

/// The lines for an event; many events have none. `state` is the state just after the event.
pub fn describe(event: &Event, state: &State) -> Vec<String> {
    match event {
        Event::Proved(proved) => describe_proofs(proved, state),
        Event::TurnEnded(turn) => describe_turn(turn),
        Event::FixerRan { proof, ms, edit } => {
            describe_edit(&format!("Fixer of {} ({})", state.goal.proof_name(proof), duration(*ms)), edit)
        }
        Event::ChangedOutsideTurn { edit } => describe_edit("Outside any turn", edit),
        Event::RolledBack { edit, reason } => {
            let outcome = metrics::describe_outcome(Some(&AttemptOutcome::Rejected(*reason)));
            let mut lines = vec![format!("  The attempt is {outcome}.")];
            lines.extend(describe_edit("Going back to the best tree", edit));
            lines
        }
        Event::SetAsideWorkRestored { edit } => describe_edit("Restoring the unfinished work", edit),
        Event::PhaseMerged { phase, edit, conflicts } if conflicts.is_empty() => {
            describe_edit(&format!("Merging phase {phase}"), edit)
        }
        Event::Restoring(restore) => describe_edit(&format!("Going back to {}", restore.label), &restore.edit),
        Event::BaselinesMeasured { baselines, .. } => metrics::summaries(state)
            .iter()
            .filter(|metric| baselines.iter().any(|baseline| baseline.proof == metric.proof))
            .map(|metric| format!("{}: {}", metric.criterion, metric.describe()))
            .collect(),
        _ => Vec::from_iter(describe_in_one_line(event, state)),
    }
}

fn describe_in_one_line(event: &Event, state: &State) -> Option<String> {
    Some(match event {
        Event::UserEditsAdopted { .. } if state.delivery.committed_tree.is_some() => {
            "Your changes since the last session are now part of the baseline. visidog does not commit them for you."
                .into()
        }
        Event::UserEditsAdopted { .. } => "Your changes since the last session are now part of the baseline.".into(),
        Event::MovedToClone { .. } => "Continuing from the journal in the goal's folder.".into(),
        Event::PlanAdopted { phases } if !phases.is_empty() => {
            format!("Using the written plan: {}.", count(phases.len(), "phase"))
        }
        Event::Rehearsed { copied, .. } if !copied.is_empty() => {
            let paths: Vec<_> = copied.iter().map(|path| path.to_string_lossy()).collect();
            format!("The proofs give the same results in a clean checkout, once it has a copy of {}.", list(&paths, 5))
        }
        Event::Rehearsed { .. } => "The proofs give the same results in a clean checkout.".into(),
        Event::PlanApproved => "The plan is approved.".into(),
        Event::Resumed { answer: Some(answer) } => format!("Resumed with the answer: {answer}"),
        Event::TurnStarted { role, phase, iteration, .. } => describe_turn_start(*role, *phase, *iteration, state),
        Event::PhaseReopened { phase, failure, .. } => {
            // The verifier's first line only introduces the list of what it found missing.
            let lines_shown = if failure.starts_with("The verifier") { 4 } else { 1 };
            let opening: Vec<&str> = failure.lines().take(lines_shown).collect();
            format!("Phase {phase} needs more work. {}", one_line(&opening.join(" "), 400))
        }
        Event::PhaseStalled { phase } => format!("Phase {phase} is making no progress, and will be planned again."),
        Event::PhaseBlocked { phase, .. } => format!("Phase {phase} is blocked."),
        Event::PhaseCompleted { phase } => format!("Phase {phase} is complete."),
        Event::FinishLineRan(finish_report) => describe_finish_report(finish_report),
        Event::TreeAssessed { report, .. } => describe_measurement(report, state),
        Event::ItemsDropped { items } => format!("No longer on the list, as their files are gone: {}.", list(items, 5)),
        Event::ItemsParked { items, .. } => {
            format!("Parked {}. Items: {}", list(items, 5), state.work_list.describe_progress())
        }
        Event::AmendmentsApproved { ids } => format!("You approved {}.", count(ids.len(), "amendment")),
        Event::PhasesForked { phases } => {
            let numbers: Vec<String> = phases.iter().map(u32::to_string).collect();
            format!("Phases {} now run in parallel.", list(&numbers, 10))
        }
        Event::PhaseMerged { phase, conflicts, .. } => {
            format!("Merged phase {phase}, with conflicts in {}.", list(conflicts, 5))
        }
        Event::CycleStarted { number } => format!("Cycle {number} begins."),
        Event::CycleEnded { .. } => state.cycles.history.back().cloned().unwrap_or_default(),
        Event::Committed { commit: Some(commit), .. } => format!("Committed {commit:.10}."),
        Event::CommitRefused { .. } => "The commit was refused.".into(),
        Event::Requested(request) => match &request.author {
            Some(author) => format!("Request from {author}: {}", one_line(&request.text, 200)),
            None => format!("Request: {}", one_line(&request.text, 200)),
        },
        Event::BaseMerged(merge) if merge.conflicts.is_empty() => {
            format!("The work is compared with the base at {:.10}.", merge.commit)
        }
        Event::BaseMerged(merge) => {
            format!("Merged the base at {:.10}, with conflicts in {}.", merge.commit, list(&merge.conflicts, 5))
        }
        Event::DeliveryFailed { reason, .. } => reason.clone(),
        Event::Published { branch, .. } => format!("Pushed {branch}."),
        _ => return None,
    })
}

fn describe_turn_start(role: Role, phase: Option<u32>, iteration: u32, state: &State) -> String {
    if role == Role::Worker {
        let step = phase.and_then(|phase| first_pending_step(&state.phase_state(phase)?.phase));
        if let Some(step) = step {
            return format!("Iteration {iteration}: {}", one_line(step, 160));
        }
        if state.goal.work_list().is_some() {
            return format!("Iteration {iteration}: Work on the next batch of items");
        }
    }
    match (role, phase) {
        (Role::Intake, _) => "Asking the agent for criteria and a plan (intake)".into(),
        (Role::PhasePlanner, Some(phase)) => format!("Asking the {} for phase {phase}", role.name()),
        _ => format!("Asking the {}", role.name()),
    }
}

fn describe_finish_report(report: &FinishReport) -> String {
    let mut found = Vec::new();
    for (number, noun) in [
        (report.failures().count(), "failure"),
        (report.amendments().count(), "amendment"),
        (report.flags().count(), "flag"),
    ] {
        if number > 0 {
            found.push(count(number, noun));
        }
    }
    if found.is_empty() {
        format!("The clean checkout passes ({}).", duration(report.ms))
    } else {
        format!("The final check in a clean checkout found {} ({}).", found.join(", "), duration(report.ms))
    }
}

fn describe_measurement(report: &FinishReport, state: &State) -> String {
    let values: Vec<String> = report.numbers.iter().filter_map(|number| number.value.map(rounded)).collect();
    let outcome = state.metrics.assessed.as_ref().map(|assessed| &assessed.outcome);
    let time = duration(report.ms);
    if values.is_empty() {
        let result = if outcome.is_some_and(AttemptOutcome::is_kept) { "passes" } else { "fails" };
        return format!("The work so far {result} the final check in a clean checkout ({time}).");
    }
    let verdict = if matches!(outcome, Some(AttemptOutcome::Rejected(_))) {
        "no gain"
    } else {
        metrics::describe_outcome(outcome)
    };
    format!("  Measured {}: {verdict} ({time})", values.join(" and "))
}

fn describe_proofs(proved: &Proved, state: &State) -> Vec<String> {
    let is_baseline_run = proved.is_baseline_run;
    let mut lines = Vec::new();
    if is_baseline_run && !proved.results.is_empty() {
        lines.push("Running every proof before any work:".to_owned());
    }
    for result in &proved.results {
        lines.push(format!("  {}", describe_result(result, state)));
    }
    if let Some(items) = &proved.items
        && (is_baseline_run || !items.passed.is_empty())
    {
        lines.push(format!("  Items: {}", state.work_list.describe_progress()));
    }
    lines
}

/// "test passes (12 passed, 1.3s)".
pub fn describe_result(result: &ProofResult, state: &State) -> String {
    let outcome = if result.passed { "passes".into() } else { format!("fails: {}", result.why) };
    let tests = result.test_results.as_ref().map(|tests| format!("{tests}, ")).unwrap_or_default();
    format!("{} {outcome} ({tests}{})", state.goal.proof_name(&result.id), duration(result.ms))
}

fn describe_turn(turn: &TurnEnded) -> Vec<String> {
    let spent = describe_spending(turn);
    match &turn.outcome {
        TurnOutcome::Unusable(why) => vec![format!("  The {}'s reply can't be used {spent}: {why}", turn.role.name())],
        TurnOutcome::Criteria(intake) => describe_intake(intake, &spent),
        TurnOutcome::Plan(phases) => {
            let mut lines = vec![format!("  Plan {spent}:")];
            lines.extend(phases.iter().map(describe_phase));
            lines
        }
        TurnOutcome::Steps { phase, steps } => {
            vec![format!("  Phase {phase} has {} {spent}", count(steps.len(), "new step"))]
        }
        TurnOutcome::Work(work) => {
            let heading = format!("  Iteration {} {} {spent}", work.iteration, work_status_name(work));
            let mut lines = describe_edit(&heading, &work.edit);
            if !work.summary.is_empty() {
                lines.push(format!("  {}", one_line(&work.summary, 200)));
            }
            lines
        }
        TurnOutcome::CutShort { .. } => {
            let why = turn.failure.as_ref().map_or("", |failure| &failure.message);
            vec![format!("  The provider cut {}'s turn short {spent}: {why}", turn.agent)]
        }
        TurnOutcome::Verdict(verdict) => {
            let answer = if verdict.verified { "GOAL_VERIFIED" } else { "GOAL_REMAINING" };
            let scope = if verdict.scope == VerdictScope::Goal { "" } else { " for this part" };
            vec![format!("  The verifier says {answer}{scope} {spent}")]
        }
    }
}

/// "(12.3s, 4000 tokens, $0.0120)".
fn describe_spending(turn: &TurnEnded) -> String {
    let mut parts = vec![duration(turn.ms)];
    if turn.usage.tokens() > 0 {
        parts.push(format!("{} tokens", turn.usage.tokens()));
    }
    if let Some(cost) = turn.usage.cost_usd {
        parts.push(format!("${cost:.4}"));
    }
    format!("({})", parts.join(", "))
}

fn describe_phase(phase: &Phase) -> String {
    format!("  Phase {}: {}", phase.number, phase.name)
}

/// What intake made of the contract. `spent` is its turn's time and cost.
fn describe_intake(intake: &Intake, spent: &str) -> Vec<String> {
    let heading = if intake.criteria.is_empty() { "No new criteria" } else { "Criteria" };
    let mut lines = vec![format!("  {heading} {spent}:")];
    for criterion in intake.contract_criteria() {
        let mut proofs: Vec<String> = Vec::from_iter(criterion.check);
        if let Some((command, condition)) = criterion.quoted {
            let condition = if condition.is_empty() { "exit 0" } else { &condition };
            proofs.push(format!("`{}` → {condition}", one_line(&command, 200)));
        }
        let proofs = if proofs.is_empty() { "judged".into() } else { proofs.join(", ") };
        lines.push(format!("  {}: {} [{proofs}]", criterion.id, criterion.text));
    }
    for limit in contract::budget_lines(intake.budget) {
        lines.push(format!("  {limit}"));
    }
    for answer in intake.line_readings.iter().take(INTAKE_ANSWERS_SHOWN) {
        let reading = if answer.used_for.is_empty() { "no proof".into() } else { answer.used_for.join(", ") };
        lines.push(format!("  Passed over on line {}, and read as {reading}: {}", answer.line, answer.text));
    }
    let omitted = intake.line_readings.len().saturating_sub(INTAKE_ANSWERS_SHOWN);
    if omitted > 0 {
        lines.push(format!("  `visidog check` lists {omitted} more that were passed over."));
    }
    lines.extend(intake.phases.iter().map(describe_phase));
    if !intake.suggested_may_edit.is_empty() {
        lines.push(format!(
            "  The goal may need to change {}. You approve that at the end, or in advance with --may-edit GLOB.",
            intake.suggested_may_edit.join(", ")
        ));
    }
    lines
}

fn describe_edit(heading: &str, edit: &Edit) -> Vec<String> {
    let changed = match edit.files {
        0 => "nothing changed".into(),
        1..=3 => format!("changed {}", edit.paths.join(", ")),
        files => format!("changed {files} files"),
    };
    let mut lines = vec![format!("{heading}: {changed}")];
    for reverted in &edit.reverted {
        lines.push(format!("  Reverted {}: {}", reverted.path, reverted.why));
    }
    lines
}

pub fn work_status_name(work: &Work) -> &'static str {
    match work.status {
        WorkStatus::Done => "done",
        WorkStatus::Partial => "partial",
        WorkStatus::Blocked(_) => "blocked",
        WorkStatus::Failed => "failed",
        WorkStatus::Interrupted => "interrupted",
        WorkStatus::Conflicted => "dropped",
    }
}

/// Makes a line safe for a terminal by removing control characters. An indented line stays indented.
pub fn printable(line: &str) -> String {
    let indent = if line.starts_with(' ') { "  " } else { "" };
    format!("{indent}{}", one_line(line, 1000))
}
