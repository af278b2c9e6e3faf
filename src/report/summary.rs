//! The text that `status` prints, and that a run ends with.

use super::units::duration;
use super::view::KNOWN_FAILURE_NOTE;
use super::{View, agents, amendments, change, prerequisites, remarks};
use crate::journal::{EndCause, Status};
use crate::text::{count, list, one_line};

const AMENDMENTS_SHOWN: usize = 10;

pub fn summary(view: &View) -> String {
    let mut lines = heading(view);
    lines.push(String::new());
    lines.extend(criteria_and_checks(view));
    lines.push(String::new());
    lines.extend(for_review(view));
    lines.extend(progress(view));
    if let Some(url) = &view.state.delivery.pull_request {
        lines.push(format!("Pull request: {}", one_line(url, 300)));
    }
    if view.cause() == Some(EndCause::Planned) {
        lines.extend(needs(view));
    }
    lines.push(format!("Next: {}", view.next_command()));
    lines.dedup();
    lines.join("\n") + "\n"
}

fn heading(view: &View) -> Vec<String> {
    let mut lines = vec![format!("{}  {}: {}", view.status(), view.location.id, one_line(&view.state.goal.title, 100))];
    if let Some(ending) = &view.ending {
        lines.push(one_line(&ending.reason, 2000));
    }
    if let Some(new_tests) = view.describe_new_tests() {
        lines.push(one_line(&new_tests, 600));
    }
    for (letter, option) in view.options() {
        lines.push(format!("  {letter}. {}", one_line(option, 500)));
    }
    if view.blocker().is_some()
        && let Some(flag) = view.delivery_flag()
    {
        lines.push(format!("  Give `run` and `resume` the flag {flag} again, or further work stays uncommitted."));
    }
    lines
}

fn criteria_and_checks(view: &View) -> Vec<String> {
    let criteria = &view.state.goal.criteria;
    let mut lines = Vec::new();
    for criterion in criteria {
        let standing = view.standing(criterion).name();
        lines.push(format!("  {standing:<7}  {}: {}", one_line(&criterion.id, 40), one_line(&criterion.text, 160)));
        for evidence in view.evidence(criterion) {
            lines.push(format!("{:11}{}", "", one_line(&evidence, 240)));
        }
    }
    for check in view.other_checks() {
        // Until intake has written the criteria, it is not known which checks the goal needs.
        let note = if view.is_known_failure(check) && !criteria.is_empty() { KNOWN_FAILURE_NOTE } else { "" };
        lines.push(format!("  {:<7}  {}{note}", "check", one_line(&view.describe_proof(&check.proof), 240)));
    }
    lines
}

/// The amendments, changed files, risks, open requests and remarks.
fn for_review(view: &View) -> Vec<String> {
    let mut lines = Vec::new();
    let amendments = amendments::of_run(view.state);
    for amendment in amendments.iter().take(AMENDMENTS_SHOWN) {
        lines.push(format!("Amendment: {}", one_line(&amendment.describe(), 900)));
    }
    if amendments.len() > AMENDMENTS_SHOWN {
        lines.push(format!("And {} more: see `{}`.", amendments.len() - AMENDMENTS_SHOWN, view.command("report")));
    }
    let files: Vec<String> = change::files(view).into_iter().map(|file| file.path).collect();
    if !files.is_empty() {
        lines.push(format!("Changed: {}", one_line(&list(&files, 10), 600)));
    }
    for risk in change::risks(view) {
        lines.push(format!("Risk: {}", one_line(&risk, 600)));
    }
    for request in view.state.requests.open() {
        lines.push(format!("Open request: {}", one_line(&request.text, 200)));
    }
    for remark in remarks::all(view) {
        lines.push(format!("Note: {}", one_line(&remark, 600)));
    }
    lines
}

/// The step that is next, what is running, and what has been spent.
fn progress(view: &View) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(current) = view.state.current_phase()
        && let Some(step) = view.active_step()
    {
        let pending = current.phase.pending_steps().count();
        lines.push(format!("Step: {} (phase {}, {pending} pending)", one_line(step, 160), current.phase.number));
    }
    if view.is_running() {
        lines.push(format!("Running: {}. `visidog stop` pauses the goal.", current_activity(view)));
    }
    let Some(last_activity) = view.last_activity else { return lines };
    lines.push(format!("Spent: {}", spending(view)));
    let totals = agents::totals(view);
    if totals.len() > 1 {
        lines.extend(totals.iter().map(|total| format!("  {}", one_line(&total.to_string(), 300))));
    }
    if view.status() != Status::Complete {
        lines.push(format!("Last activity: {last_activity:.0}"));
    }
    lines
}

fn current_activity(view: &View) -> String {
    let Some(turn) = view.state.spent.open_turns.values().next() else { return "between turns".into() };
    let elapsed = duration(view.clock_ms.saturating_sub(turn.started_ms));
    format!("the {}'s turn, for {elapsed} so far", turn.role.name())
}

/// "3 iterations, 5 agent turns, 4m 05s, 9000 tokens (and 200 cached), cost $0.40".
fn spending(view: &View) -> String {
    let mut parts = vec![
        count(view.state.iteration as usize, "iteration"),
        count(view.state.spent.turns as usize, "agent turn"),
        duration(view.clock_ms),
    ];
    if view.usage.tokens() > 0 {
        parts.push(format!("{} tokens (and {} cached)", view.usage.tokens(), view.usage.cached));
    }
    parts.push(format!("cost {}", view.describe_cost()));
    parts.join(", ")
}

fn needs(view: &View) -> Vec<String> {
    let needs = prerequisites::after_plan(view);
    if needs.is_empty() {
        return vec!["The run needs nothing from you.".into()];
    }
    let mut lines = vec!["The run needs this from you:".to_owned()];
    lines.extend(needs.iter().map(|need| format!("  - {}", one_line(need, 600))));
    lines
}
