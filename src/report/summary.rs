//! What a terminal shows at the end of a run, and for `status`.

use super::View;
use super::status::active_step;
use super::view::duration;
use crate::config::Budget;
use crate::ids::ProofId;
use crate::journal::{Cause, Status};
use crate::text::one_line;

const AMENDMENTS_SHOWN: usize = 10;

pub fn summary(view: &View) -> String {
    let state = view.state;
    let mut lines = vec![format!("{}  {}: {}", view.status(), view.place.id, one_line(&state.outline.title, 100))];
    lines.extend(view.ending.iter().map(|ending| one_line(&ending.reason, 2000)));
    lines.extend(view.new_tests().map(|words| one_line(&words, 600)));
    lines.extend(
        view.blocker()
            .into_iter()
            .flat_map(|ending| ending.lettered())
            .map(|(letter, option)| format!("  {letter}. {}", one_line(option, 500))),
    );

    lines.push(String::new());
    for claim in &state.outline.criteria {
        lines.push(format!(
            "  {:<13}  {}: {}",
            view.standing(claim).word(),
            one_line(&claim.id, 40),
            one_line(&claim.text, 160)
        ));
        lines.extend(view.evidence(claim).iter().map(|line| format!("{:17}{}", "", one_line(line, 240))));
    }
    let is_shown = |proof: &ProofId| state.outline.criteria.iter().any(|claim| claim.proofs.contains(proof));
    for check in state.outline.checks.iter().filter(|check| !is_shown(&check.proof)) {
        // Before intake, nobody knows which checks the goal needs.
        let excused = view.is_excused(check) && !state.outline.criteria.is_empty();
        let aside = if excused { " (failed before the run too; not required)" } else { "" };
        lines.push(format!("  {:<13}  {}{aside}", "check", one_line(&view.describe(&check.proof), 240)));
    }
    lines.push(String::new());

    let amendments = super::amendments::of_run(state);
    lines.extend(
        amendments
            .iter()
            .take(AMENDMENTS_SHOWN)
            .map(|listed| format!("Amendment: {}", one_line(&listed.headline(), 900))),
    );
    if amendments.len() > AMENDMENTS_SHOWN {
        lines.push(format!("And {} more: see `visidog report`.", amendments.len() - AMENDMENTS_SHOWN));
    }
    let files: Vec<String> = super::change::files(view).into_iter().map(|file| file.path).collect();
    lines.extend((!files.is_empty()).then(|| format!("Changed: {}", one_line(&crate::text::list(&files, 10), 600))));
    lines.extend(super::change::risks(view).iter().map(|risk| format!("Risk: {}", one_line(risk, 600))));
    lines.extend(state.requests.open().map(|request| format!("Open request: {}", one_line(&request.text, 200))));
    lines.extend(view.remarks().iter().map(|remark| format!("Note: {}", one_line(remark, 600))));
    if let Some((phase_state, step)) = state.current().zip(active_step(state)) {
        lines.push(format!(
            "Step: {} (phase {}, {} pending)",
            one_line(step, 160),
            phase_state.phase.number,
            phase_state.phase.pending().count()
        ));
    }
    lines.extend(running(view));
    if let Some(last) = view.last_activity {
        lines.push(format!("Spent: {}", view.spending()));
        let agents = super::agents::totals(view);
        lines.extend(
            agents.iter().filter(|_| agents.len() > 1).map(|total| format!("  {}", one_line(&total.in_words(), 300))),
        );
        lines.extend((view.status() != Status::Complete).then(|| format!("Last activity: {last:.0}")));
    }
    lines.extend(state.delivery.pull_request.iter().map(|url| format!("Pull request: {}", one_line(url, 300))));
    if view.ending.as_ref().is_some_and(|ending| ending.cause == Cause::Planned) {
        let needs = super::needs::of_plan(view);
        lines.push(
            if needs.is_empty() { "The run needs nothing from you." } else { "The run needs this from you:" }.into(),
        );
        lines.extend(needs.iter().map(|need| format!("  - {}", one_line(need, 600))));
    }
    lines.push(format!("Next: {}", view.next_command()));
    lines.dedup();
    lines.join("\n") + "\n"
}

/// What a live run is busy with.
fn running(view: &View) -> Option<String> {
    view.state.session.filter(|_| view.ending.is_none())?;
    let turn = view.state.spent.open_turns.values().next().map(|turn| {
        format!(
            "the {}'s turn, for {} so far",
            turn.role.name(),
            duration(view.clock_ms.saturating_sub(turn.started_ms))
        )
    });
    Some(format!("Running: {}. `visidog stop` pauses the goal.", turn.as_deref().unwrap_or("between turns")))
}

pub fn budgets(budget: Budget) -> String {
    let parts = [
        budget.max_iterations.map(|most| crate::text::count(most as usize, "iteration")),
        budget.max_hours.map(|most| format!("{most} hours")),
        Some(budget.max_tokens.map_or("no token limit".into(), |most| format!("{most} tokens"))),
        Some(budget.max_cost_usd.map_or("no cost limit".into(), |most| format!("${most}"))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
