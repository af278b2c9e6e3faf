//! The runner's part of GOAL.md.

use anyhow::Result;
use serde_json::json;

use super::View;
use super::history::outcome;
use super::status::{active_step, current_phase, planning_level};
use crate::contract::{self, LogEntry, Progress};
use crate::ids::CriterionId;
use crate::text::{list, one_line};

const ANSWERS_SHOWN: usize = 40;

pub fn write_contract(view: &View) -> Result<()> {
    let state = view.state;
    let fields = vec![
        ("status", json!(view.status())),
        ("planning_level", json!(planning_level(state))),
        ("iteration", json!(state.iteration)),
        ("current_phase", json!(current_phase(state))),
        ("phases_total", json!(state.phase_states.len())),
        ("started_at", json!(state.started.map(|time| format!("{time:.0}")))),
        ("last_evaluation", json!(state.last_activity.map(|time| format!("{time:.0}")))),
        ("blocker", json!(view.blocker().map(|ending| one_line(&ending.reason, 300)))),
        ("active_step", json!(active_step(state).map(|step| one_line(step, 120)))),
    ];
    let passed: Vec<CriterionId> =
        state.outline.criteria.iter().filter(|claim| state.holds(claim)).map(|claim| claim.id.clone()).collect();

    let mut context = Vec::from_iter(
        view.ending.iter().map(|ending| format!("{}: {}", ending.status(), one_line(&ending.reason, 1000))),
    );
    context.extend(
        view.blocker()
            .into_iter()
            .flat_map(|ending| ending.lettered())
            .map(|(letter, option)| format!("Option {letter}: {option}")),
    );
    context.extend(
        state.current().map(|phase_state| format!("Phase {}: {}", phase_state.phase.number, phase_state.phase.name)),
    );
    context.push(format!("Next: {}", view.next_command()));

    let entry = |work: &std::sync::Arc<crate::journal::Work>| {
        let changed = if work.edit.files == 0 { "nothing".into() } else { list(&work.edit.paths, 5) };
        let lines =
            vec![format!("Result: {}. {}", outcome(work), one_line(&work.summary, 240)), format!("Changed: {changed}")];
        LogEntry { iteration: work.iteration, title: one_line(&work.title, 80), lines }
    };
    let progress = Progress {
        fields,
        passed: &passed,
        phases: &state.phases(),
        context,
        log: state.relay.recent.iter().map(entry).collect(),
    };
    contract::write_progress(view.place, &progress)
}

/// What intake made of the contract. `spent` is its turn's time and cost.
pub(super) fn intake_lines(intake: &crate::journal::Intake, spent: &str) -> Vec<String> {
    let criteria = intake.drawn().into_iter().map(|drawn| {
        let quoted = drawn.quoted.map(|(command, condition)| {
            format!("`{}` → {}", one_line(&command, 200), if condition.is_empty() { "exit 0" } else { &condition })
        });
        let proofs: Vec<String> = drawn.check.into_iter().chain(quoted).collect();
        format!(
            "  {}: {} [{}]",
            drawn.id,
            drawn.text,
            if proofs.is_empty() { "judged".into() } else { proofs.join(", ") }
        )
    });
    let limits = contract::budget_lines(intake.budget).into_iter().map(|limit| format!("  {limit}"));
    let answers = intake.answers.iter().take(ANSWERS_SHOWN).map(|answer| {
        let result = if answer.used_for.is_empty() { "no proof".into() } else { answer.used_for.join(", ") };
        format!("  Passed over on line {}, and read as {result}: {}", answer.line, answer.text)
    });
    let unshown = intake.answers.len().checked_sub(ANSWERS_SHOWN).filter(|unshown| *unshown > 0);
    let unshown = unshown.map(|unshown| format!("  `visidog check` lists {unshown} more that were passed over."));
    let globs = &intake.suggested_may_edit;
    let hint = (!globs.is_empty()).then(|| {
        format!(
            "  The goal may need to change {}. You approve that at the end, or in advance with --may-edit GLOB.",
            globs.join(", ")
        )
    });
    [format!("  {} {spent}:", if intake.criteria.is_empty() { "No new criteria" } else { "Criteria" })]
        .into_iter()
        .chain(criteria)
        .chain(limits)
        .chain(answers)
        .chain(unshown)
        .chain(intake.phases.iter().map(|phase| format!("  Phase {}: {}", phase.number, phase.name)))
        .chain(hint)
        .collect()
}
