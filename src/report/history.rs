//! Events in words: the live progress lines, and `log`.

use serde_json::{Value, json};

use super::View;
use super::view::duration;
use crate::journal::{Edit, Event, Fate, Outcome, Proved, Scope, State, TurnEnded, Work, WorkStatus};
use crate::text::{count, figure, list, one_line};

/// `state` is the state just after the event.
pub fn describe(event: &Event, state: &State) -> Vec<String> {
    let line = match event {
        Event::Adopted { .. } => "Your changes since the last session are now part of the baseline.".into(),
        Event::Moved { .. } => "Going on from the journal in the goal's folder.".into(),
        Event::PlanAdopted { phases } if !phases.is_empty() => {
            format!("Using the written plan: {}.", count(phases.len(), "phase"))
        }
        Event::Rehearsed { lent, .. } if !lent.is_empty() => {
            let lent: Vec<_> = lent.iter().map(|path| path.to_string_lossy()).collect();
            format!("The baseline does the same in a clean checkout that is lent {}.", crate::text::list(&lent, 5))
        }
        Event::Rehearsed { .. } => "The baseline does the same in a clean checkout.".into(),
        Event::Approved => "The plan is approved.".into(),
        Event::Resumed { answer: Some(answer) } => format!("Resumed with the answer: {answer}"),
        Event::Proved(proved) => return proofs(proved, state),
        Event::TurnStarted { role, phase, iteration, .. } => {
            let phase_state = phase.and_then(|phase| state.phase_state(phase));
            let step =
                phase_state.and_then(|phase_state| phase_state.phase.steps.get(phase_state.phase.pending().next()?));
            match (role.is_read_only(), step) {
                (false, None) if state.outline.work_list().is_some() => {
                    format!("Iteration {iteration}: the next batch")
                }
                (false, Some(step)) => format!("Iteration {iteration}: {}", one_line(&step.text, 160)),
                _ => format!(
                    "Asking the {}{}",
                    role.name().replace("intake", "intake agent"),
                    phase
                        .filter(|_| *role == crate::config::Role::PhasePlanner)
                        .map(|phase| format!(" for phase {phase}"))
                        .unwrap_or_default()
                ),
            }
        }
        Event::TurnEnded(turn) => return turn_ended(turn),
        Event::Fixed { proof, ms, edit } => {
            return edited(format!("Fixer of {} ({})", state.outline.name(proof), duration(*ms)), edit);
        }
        Event::Drifted { edit } => return edited("Outside any turn".into(), edit),
        Event::Reopened { phase, failure, .. } => format!(
            "Phase {phase} goes on. {}",
            one_line(
                failure
                    .lines()
                    .take(if failure.starts_with("The verifier") { 4 } else { 1 })
                    .collect::<Vec<_>>()
                    .join(" ")
                    .as_str(),
                400
            )
        ),
        Event::Stalled { phase } => format!("Phase {phase} is making no progress, and will be planned afresh."),
        Event::PhaseBlocked { phase, .. } => format!("Phase {phase} is blocked."),
        Event::PhaseCompleted { phase } => format!("Phase {phase} is complete."),
        Event::Gated(gate) => {
            let found = [
                (gate.failures().count(), "failure"),
                (gate.amendments().count(), "amendment"),
                (gate.flags().count(), "flag"),
            ];
            let found: Vec<String> =
                found.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
            if found.is_empty() {
                format!("The clean checkout passes ({}).", duration(gate.ms))
            } else {
                format!("The finish line found {} ({}).", found.join(", "), duration(gate.ms))
            }
        }
        Event::BaselinesMeasured { baselines, .. } => {
            let rows = super::metrics::of_run(state).into_iter();
            let rows = rows.filter(|row| baselines.iter().any(|baseline| baseline.proof == row.proof));
            return rows.map(|row| format!("{}: {}", row.criterion, row.in_words())).collect();
        }
        Event::Assessed { report, .. } => {
            let values: Vec<String> = report.numbers.iter().filter_map(|number| number.value.map(figure)).collect();
            let fate = super::metrics::fate_in_words(state.metrics.assessed.as_ref().map(|(_, fate)| fate));
            match &state.metrics.assessed {
                _ if values.is_empty() => format!("In a clean checkout, the tree is {fate} ({}).", duration(report.ms)),
                Some((_, Fate::Rejected(_))) => {
                    format!("  Measured {}: no gain ({})", values.join(" and "), duration(report.ms))
                }
                _ => format!("  Measured {}: {fate} ({})", values.join(" and "), duration(report.ms)),
            }
        }
        Event::RolledBack { edit, .. } => return edited("Going back to the best tree".into(), edit),
        Event::TakenUp { edit } => return edited("Taking up the unfinished work".into(), edit),
        Event::ItemsDropped { items } => format!("No longer on the list, as their files are gone: {}.", list(items, 5)),
        Event::Parked { items, .. } => format!("Parked {}. Items: {}", list(items, 5), state.list.progress()),
        Event::AmendmentsApproved { ids } => format!("You approved {}.", count(ids.len(), "amendment")),
        Event::Forked { phases } => {
            format!("Phases {} go on side by side.", list(&phases.iter().map(u32::to_string).collect::<Vec<_>>(), 10))
        }
        Event::Merged { phase, conflicts, .. } if !conflicts.is_empty() => {
            format!("Merged phase {phase}, with conflicts in {}.", list(conflicts, 5))
        }
        Event::Merged { phase, edit, .. } => return edited(format!("Merging phase {phase}"), edit),
        Event::CycleStarted { number } => format!("Cycle {number} begins."),
        Event::CycleEnded { .. } => state.infinite.cycle_history.back().cloned().unwrap_or_default(),
        Event::Committed { commit: Some(commit), .. } => format!("Committed {commit:.10}."),
        Event::CommitRefused { .. } => "The commit was refused.".into(),
        Event::Requested(request) => match &request.author {
            Some(author) => format!("Request from {author}: {}", one_line(&request.text, 200)),
            None => format!("Request: {}", one_line(&request.text, 200)),
        },
        Event::BaseMerged(merge) if merge.conflicts.is_empty() => {
            format!("The work is held to the base at {:.10}.", merge.commit)
        }
        Event::BaseMerged(merge) => {
            format!("Took in the base at {:.10}, with conflicts in {}.", merge.commit, list(&merge.conflicts, 5))
        }
        Event::Undelivered { reason, .. } => reason.clone(),
        Event::Published { branch, .. } => format!("Pushed {branch}."),
        Event::Restoring(restore) => return edited(format!("Going back to {}", restore.label), &restore.edit),
        _ => return Vec::new(),
    };
    vec![line]
}

fn proofs(proved: &Proved, state: &State) -> Vec<String> {
    let line = |result: &std::sync::Arc<crate::proof::ProofResult>| {
        let outcome = if result.passed { "passes".into() } else { format!("fails: {}", result.why) };
        let census = result.census.as_ref().map(|census| format!("{census}, ")).unwrap_or_default();
        format!("  {} {outcome} ({census}{})", state.outline.name(&result.id), duration(result.ms))
    };
    let heading = (proved.survey && !proved.results.is_empty()).then(|| "Where the proofs stand:".to_owned());
    let has_news = |items: &&std::sync::Arc<crate::proof::ItemResults>| proved.survey || !items.passed.is_empty();
    let items = proved.items.iter().filter(has_news).map(|_| format!("  Items: {}", state.list.progress()));
    heading.into_iter().chain(proved.results.iter().map(line)).chain(items).collect()
}

fn turn_ended(turn: &TurnEnded) -> Vec<String> {
    let tokens = Some(turn.usage.tokens()).filter(|tokens| *tokens > 0).map(|tokens| format!(", {tokens} tokens"));
    let cost = turn.usage.cost_usd.map(|cost| format!(", ${cost:.4}"));
    let spent = format!("({}{}{})", duration(turn.ms), tokens.unwrap_or_default(), cost.unwrap_or_default());
    let failure = turn.failure.as_ref().map_or("", |failure| &failure.message);
    match &turn.outcome {
        Outcome::Void(why) => vec![format!("  The {}'s turn is void {spent}: {why}", turn.role.name())],
        Outcome::Criteria(intake) => super::contract::intake_lines(intake, &spent),
        Outcome::Plan(phases) => [format!("  Master plan {spent}:")]
            .into_iter()
            .chain(phases.iter().map(|phase| format!("  Phase {}: {}", phase.number, phase.name)))
            .collect(),
        Outcome::Steps { phase, steps } => {
            vec![format!("  Phase {phase} has {} {spent}", count(steps.len(), "new step"))]
        }
        Outcome::Work(work) => {
            let mut lines = edited(format!("  Iteration {} {} {spent}", work.iteration, outcome(work)), &work.edit);
            lines.extend((!work.summary.is_empty()).then(|| format!("  {}", one_line(&work.summary, 200))));
            lines
        }
        Outcome::Refused { .. } => vec![format!("  {} was refused {spent}: {failure}", turn.agent)],
        Outcome::Verdict(verdict) => {
            let about = if verdict.scope == Scope::Goal { "" } else { " for this part" };
            vec![format!(
                "  The verifier says {}{about} {spent}",
                if verdict.verified { "GOAL_VERIFIED" } else { "GOAL_REMAINING" }
            )]
        }
    }
}

fn edited(lead: String, edit: &Edit) -> Vec<String> {
    let what = match edit.files {
        0 => "nothing changed".into(),
        1..=3 => format!("changed {}", edit.paths.join(", ")),
        files => format!("changed {files} files"),
    };
    let reverted = edit.reverted.iter().map(|reverted| format!("  Reverted {}: {}", reverted.path, reverted.why));
    [format!("{lead}: {what}")].into_iter().chain(reverted).collect()
}

pub fn outcome(work: &Work) -> &'static str {
    match work.status {
        WorkStatus::Done => "done",
        WorkStatus::Partial => "partial",
        WorkStatus::Blocked(_) => "blocked",
        WorkStatus::Failed => "failed",
        WorkStatus::Interrupted => "interrupted",
        WorkStatus::Conflicted => "dropped",
    }
}

/// One entry for each iteration.
pub fn history(view: &View) -> Value {
    let entry = |record: &crate::journal::Record| {
        let Event::TurnEnded(turn) = &record.event else { return None };
        let Outcome::Work(work) = &turn.outcome else { return None };
        Some(json!({
            "iteration": work.iteration,
            "at": record.at,
            "phase": work.phase,
            "step": work.title,
            "status": outcome(work),
            "summary": work.summary,
            "files_changed": work.edit.files,
            "paths": work.edit.paths,
            "reverted": work.edit.reverted,
            "tree": work.edit.after,
            "agent": turn.agent,
            "duration_ms": turn.ms,
            "usage": turn.usage,
        }))
    };
    view.records.iter().filter_map(entry).collect()
}

pub fn history_text(view: &View) -> String {
    let mut state = State::default();
    let mut text = String::new();
    for record in view.records {
        state.apply(record);
        let ended = if let Event::Ended { ending, .. } = &record.event {
            Some(format!("{}: {}", ending.status(), ending.reason))
        } else {
            None
        };
        for line in describe(&record.event, &state).into_iter().chain(ended) {
            text += &format!("{:.0}  {}\n", record.at, printable(&line));
        }
    }
    let logs = crate::logs::Logs::folder(&view.project.goal_state(&view.place.id));
    if text.is_empty() {
        format!("Goal {} has not run yet.\n", view.place.id)
    } else {
        format!("{text}Transcripts and full output: {}\n", logs.display())
    }
}

/// One line that keeps its indent and cannot steer a terminal.
pub fn printable(line: &str) -> String {
    format!("{}{}", if line.starts_with(' ') { "  " } else { "" }, one_line(line, 1000))
}
