//! What the first screen of a report says, in any format.

use super::View;
use super::view::{Standing, duration};
use crate::journal::{Cause, Status};
use crate::text::{clip, count, grouped, one_line};

const FAILURES_SHOWN: usize = 3;

/// A thing to do, and the command that does it.
pub struct Advice {
    pub why: String,
    pub command: String,
}

pub struct Failure {
    pub title: String,
    pub output: String,
}

/// "2 of 4 criteria proved, 1 only judged, 1 failing."
pub fn tally(view: &View) -> String {
    let criteria = &view.state.outline.criteria;
    if criteria.is_empty() {
        return "There are no criteria yet.".into();
    }
    let number = |standing| criteria.iter().filter(|claim| view.standing(claim) == standing).count();
    let rest = [
        (Standing::Kept, "kept (green before and after)"),
        (Standing::Judged, "only judged by a model"),
        (Standing::Failing, "failing"),
        (Standing::Open, "open"),
    ]
    .map(|(standing, words)| (number(standing), words))
    .into_iter()
    .filter(|(number, _)| *number > 0)
    .map(|(number, words)| format!(", {number} {words}"));
    let noun = if criteria.len() == 1 { "criterion" } else { "criteria" };
    format!(
        "{} of {} {noun} proved by a command{}.{}",
        number(Standing::Proved),
        criteria.len(),
        rest.collect::<String>(),
        view.new_tests().map(|words| format!(" {words}")).unwrap_or_default()
    )
}

pub fn what_happened(view: &View) -> String {
    match &view.ending {
        Some(ending) => one_line(&ending.reason, 2000),
        None if view.state.session.is_some() => "The run is under way.".into(),
        None if view.records.is_empty() => "The goal has not run yet.".into(),
        None => "The goal is waiting for its next run.".into(),
    }
}

pub fn advice(view: &View) -> Vec<Advice> {
    let goal = view.goal_argument();
    let best = view.best_iteration().map(|best| Advice {
        why: match view.state.proofs.best.map_or(0, |(_, (passing, _))| passing) {
            _ if best == 0 => "No iteration did better than the start. To go back to it".into(),
            0 => format!("The best iteration was {best}{}. To go back to it", view.commit_of(best)),
            passing => {
                format!(
                    "The best iteration was {best}{}, with {} passing. To go back to it",
                    view.commit_of(best),
                    count(passing, "proof")
                )
            }
        },
        command: format!("visidog rewind {best} {goal}"),
    });
    let (why, command) = match view.ending.as_ref().map(|ending| ending.cause) {
        Some(Cause::Verified) => (
            "Review the changes, iteration by iteration",
            format!("visidog report {goal} --format html > /tmp/report.html"),
        ),
        Some(Cause::Budget) => ("To go on with a larger budget", view.next_command()),
        Some(Cause::NeedsHuman) => ("Answer with a letter or in your own words", view.next_command()),
        Some(Cause::Environment) => ("Once that is fixed", view.next_command()),
        Some(Cause::Review) => ("Read the amendments below, then", view.next_command()),
        Some(Cause::Approval) => ("Read the plan, then", view.next_command()),
        None if view.state.session.is_some() => ("To follow it", view.next_command()),
        _ => ("To go on", view.next_command()),
    };
    best.into_iter().chain([Advice { why: why.into(), command }]).collect()
}

pub struct Figure {
    pub name: &'static str,
    pub value: String,
    pub aside: String,
}

/// Iterations, time, tokens and cost, each against its budget.
pub fn figures(view: &View) -> [Figure; 4] {
    let state = view.state;
    let usage = view.usage;
    let budget = view.state.terms.budget();
    let of = |most: Option<u64>| most.map(|most| format!(" of {}", grouped(most))).unwrap_or_default();
    let left = |most: f64| format!("{} left", duration(((most - view.hours()).max(0.0) * 3.6e6) as u64));
    let (tokens, cached) = match (usage.tokens(), usage.cached) {
        (0, 0) if state.spent.turns > 0 => ("unknown".into(), String::new()),
        (tokens, cached) => (grouped(tokens) + &of(budget.max_tokens), format!("and {} cached", grouped(cached))),
    };
    let iterations = grouped(state.iteration.into()) + &of(budget.max_iterations.map(u64::from));
    [
        ("Iterations", iterations, count(state.spent.turns as usize, "agent turn")),
        ("Time", duration(view.clock_ms), budget.max_hours.map(left).unwrap_or_default()),
        ("Tokens", tokens, cached),
        ("Cost", view.cost_in_words(), budget.max_cost_usd.map(|most| format!("limit ${most:.2}")).unwrap_or_default()),
    ]
    .map(|(name, value, aside)| Figure { name, value, aside })
}

/// What stands between the run and COMPLETE. A check that was red before the run and isn't required does not.
pub fn failures(view: &View) -> Vec<Failure> {
    let state = view.state;
    let rules = state.current_gate().into_iter().flat_map(|gate| gate.failures());
    let rules =
        rules.map(|rule| Failure { title: "The finish line refused this tree".into(), output: rule.in_words() });
    let needed = state.needed();
    let proofs = state.outline.proofs.iter().filter(|label| needed.contains(&label.id)).filter_map(|label| {
        let result = view.result(&label.id).filter(|result| !result.passed && !result.excerpt.trim().is_empty())?;
        Some(Failure { title: view.describe(&label.id), output: result.excerpt.clone() })
    });
    let remaining = state.finish.verdict.iter().filter(|verdict| !verdict.verified && !verdict.remaining.is_empty());
    let remaining = remaining.map(|verdict| Failure {
        title: "What the verifier found missing".into(),
        output: verdict.remaining.join("\n"),
    });
    let all = rules.chain(proofs).chain(remaining).filter(|_| view.status() != Status::Complete);
    all.take(FAILURES_SHOWN).map(|failure| Failure { output: clip(&failure.output, 2500), ..failure }).collect()
}

/// A criterion, or a check that no criterion stands for.
pub struct Finding {
    pub standing: Standing,
    pub name: String,
    pub text: String,
    pub evidence: Vec<String>,
}

/// What is wrong comes first, so that a cut at `most` can't hide it. Also says how many were cut.
pub fn findings(view: &View, most: usize) -> (Vec<Finding>, usize) {
    let outline = &view.state.outline;
    let criteria = outline.criteria.iter().map(|claim| Finding {
        standing: view.standing(claim),
        name: one_line(&claim.id, 40),
        text: one_line(&claim.text, 240),
        evidence: view.evidence(claim).iter().take(5).map(|line| one_line(line, 240)).collect(),
    });
    let checks = view.other_checks().map(|check| Finding {
        standing: view.check_standing(&check.proof),
        name: "Check".into(),
        text: format!("{}{}", one_line(&check.name, 60), if view.is_excused(check) { EXCUSE } else { "" }),
        evidence: vec![one_line(&view.describe(&check.proof), 240)],
    });
    let mut findings: Vec<Finding> = criteria.chain(checks).collect();
    let cut = findings.len().saturating_sub(most);
    if cut > 0 {
        findings.sort_by_key(|finding| finding.standing != Standing::Failing);
        findings.truncate(most);
    }
    (findings, cut)
}

pub const EXCUSE: &str = " (failed before the run too; not required)";
