//! The facts on the first screen of a report, which the Markdown and HTML formats share.

use super::standing::Standing;
use super::units::{MS_PER_HOUR, duration};
use super::view::KNOWN_FAILURE_NOTE;
use super::{View, remarks};
use crate::journal::{EndCause, Status};
use crate::text::{clip, count, one_line, with_separators};

const FAILURES_SHOWN: usize = 3;

/// "2 of 4 criteria proved by a command, 1 only judged by a model, 1 failing."
pub fn tally(view: &View) -> String {
    let criteria = &view.state.goal.criteria;
    if criteria.is_empty() {
        return "There are no criteria yet.".into();
    }
    let number_with = |standing| criteria.iter().filter(|criterion| view.standing(criterion) == standing).count();
    let noun = if criteria.len() == 1 { "criterion" } else { "criteria" };
    let mut text = format!("{} of {} {noun} proved by a command", number_with(Standing::Proved), criteria.len());
    for (standing, words) in [
        (Standing::Kept, "kept (green before and after)"),
        (Standing::Judged, "only judged by a model"),
        (Standing::Failing, "failing"),
        (Standing::Open, "open"),
    ] {
        let number = number_with(standing);
        if number > 0 {
            text += &format!(", {number} {words}");
        }
    }
    text.push('.');
    if let Some(new_tests) = view.describe_new_tests() {
        text += &format!(" {new_tests}");
    }
    text
}

pub fn what_happened(view: &View) -> String {
    match &view.ending {
        Some(ending) => one_line(&ending.reason, 2000),
        None if view.is_running() => "The run is under way.".into(),
        None if view.records.is_empty() => "The goal has not run yet.".into(),
        None => "The goal is waiting for its next run.".into(),
    }
}

/// A thing to do, and the command that does it.
pub struct Advice {
    pub why: String,
    pub command: String,
}

pub fn advice(view: &View) -> Vec<Advice> {
    let mut advice = Vec::new();
    if let Some(best) = view.best_iteration() {
        advice.push(rewind_advice(view, best));
    }
    let why = match view.cause() {
        Some(EndCause::Verified) => "Review the changes, iteration by iteration",
        Some(EndCause::Budget) => "To go on with a larger budget",
        Some(EndCause::NeedsHuman) => "Answer with a letter or in your own words",
        Some(EndCause::Environment) => "Once that is fixed",
        Some(EndCause::Review) => "Read the amendments below, then",
        Some(EndCause::Approval) => "Read the plan, then",
        None if view.is_running() => "To follow it",
        _ => "To go on",
    };
    let command = if view.cause() == Some(EndCause::Verified) {
        format!("{} --format html > /tmp/report.html", view.command("report"))
    } else {
        view.next_command()
    };
    advice.push(Advice { why: why.into(), command });
    advice
}

fn rewind_advice(view: &View, best: u32) -> Advice {
    let passing = view.state.proofs.best_iteration.map_or(0, |best| best.passing_proofs);
    let which = if best == 0 {
        "No iteration did better than the start".into()
    } else if passing == 0 {
        remarks::name_best_iteration(view, best)
    } else {
        format!("{}, with {} passing", remarks::name_best_iteration(view, best), count(passing, "proof"))
    };
    Advice { why: format!("{which}. To go back to it"), command: view.command(&format!("rewind {best}")) }
}

/// One thing that a run spends, such as "Time", "4m 05s", "7h 55m left".
pub struct SpendingFigure {
    pub name: &'static str,
    pub value: String,
    pub note: String,
}

/// Iterations, time, tokens and cost, each against its budget.
pub fn spending(view: &View) -> [SpendingFigure; 4] {
    let state = view.state;
    let usage = view.usage;
    let budget = state.settings.budget();
    let out_of = |used: u64, limit: Option<u64>| match limit {
        Some(limit) => format!("{} of {}", with_separators(used), with_separators(limit)),
        None => with_separators(used),
    };
    let time_left = |limit: f64| format!("{} left", duration(((limit - view.hours()).max(0.0) * MS_PER_HOUR) as u64));

    let iterations = SpendingFigure {
        name: "Iterations",
        value: out_of(state.iteration.into(), budget.max_iterations.map(u64::from)),
        note: count(state.spent.turns as usize, "agent turn"),
    };
    let time = SpendingFigure {
        name: "Time",
        value: duration(view.clock_ms),
        note: budget.max_hours.map(time_left).unwrap_or_default(),
    };
    let tokens = if usage.tokens() == 0 && usage.cached == 0 && state.spent.turns > 0 {
        SpendingFigure { name: "Tokens", value: "unknown".into(), note: String::new() }
    } else {
        SpendingFigure {
            name: "Tokens",
            value: out_of(usage.tokens(), budget.max_tokens),
            note: format!("and {} cached", with_separators(usage.cached)),
        }
    };
    let cost = SpendingFigure {
        name: "Cost",
        value: view.describe_cost(),
        note: budget.max_cost_usd.map(|limit| format!("limit ${limit:.2}")).unwrap_or_default(),
    };
    [iterations, time, tokens, cost]
}

/// Something that keeps the goal from being COMPLETE, with the output that shows it.
pub struct FailureOutput {
    pub title: String,
    pub output: String,
}

/// The first few failures. A check that was red before the run and is not required doesn't count as one.
pub fn failures(view: &View) -> Vec<FailureOutput> {
    if view.status() == Status::Complete {
        return Vec::new();
    }
    let state = view.state;
    let mut failures = Vec::new();
    let mut add = |title: String, output: &str| failures.push(FailureOutput { title, output: clip(output, 2500) });
    if let Some(finish_report) = state.finish_report() {
        for failure in finish_report.failures().take(FAILURES_SHOWN) {
            add("The finish line refused this tree".into(), &failure.describe());
        }
    }
    let needed = state.needed_proofs();
    let needed_proofs = state.goal.proofs.iter().filter(|info| needed.contains(&info.id));
    let results = needed_proofs.filter_map(|info| view.result(&info.id));
    for result in results.filter(|result| !result.passed && !result.excerpt.trim().is_empty()).take(FAILURES_SHOWN) {
        add(view.describe_proof(&result.id), &result.excerpt);
    }
    if let Some(verdict) = &state.finish.verdict
        && !verdict.verified
        && !verdict.remaining.is_empty()
    {
        add("What the verifier found missing".into(), &verdict.remaining.join("\n"));
    }
    failures.truncate(FAILURES_SHOWN);
    failures
}

/// A criterion, or a check that is no criterion's proof, with its evidence.
pub struct EvidenceRow {
    pub standing: Standing,
    pub name: String,
    pub text: String,
    pub evidence: Vec<String>,
}

pub struct EvidenceTable {
    pub rows: Vec<EvidenceRow>,
    /// How many rows were left out.
    pub omitted: usize,
}

/// If there are more than `max_rows`, the failing ones are moved to the top so that none is left out.
pub fn evidence(view: &View, max_rows: usize) -> EvidenceTable {
    let mut rows = Vec::new();
    for criterion in &view.state.goal.criteria {
        rows.push(EvidenceRow {
            standing: view.standing(criterion),
            name: one_line(&criterion.id, 40),
            text: one_line(&criterion.text, 240),
            evidence: view.evidence(criterion).iter().take(5).map(|line| one_line(line, 240)).collect(),
        });
    }
    for check in view.other_checks() {
        let note = if view.is_known_failure(check) { KNOWN_FAILURE_NOTE } else { "" };
        rows.push(EvidenceRow {
            standing: view.check_standing(check),
            name: "Check".into(),
            text: format!("{}{note}", one_line(&check.name, 60)),
            evidence: vec![one_line(&view.describe_proof(&check.proof), 240)],
        });
    }
    let omitted = rows.len().saturating_sub(max_rows);
    if omitted > 0 {
        rows.sort_by_key(|row| row.standing != Standing::Failing);
        rows.truncate(max_rows);
    }
    EvidenceTable { rows, omitted }
}
