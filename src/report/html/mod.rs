//! One self-contained page, filled from `templates/report.html`. It has no script and loads nothing.

mod charts;
mod diffs;
mod iterations;
mod metrics;
mod replay;

use anyhow::Result;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::{View, briefing, change, markup};
use crate::ids::CriterionId;
use crate::journal::Status;
use crate::process::Secrets;
use crate::proof::Claim;
use crate::text::one_line;
use diffs::Diffs;

const MOST_ROWS: usize = 200;
const WHOLE_DIFF: usize = 100_000;

pub fn html(view: &View, secrets: &Secrets) -> Result<String> {
    let mut templates = crate::text::templates();
    // Every value is escaped, and the template has no way around that.
    templates.set_formatter(|out, _, value| Ok(out.write_str(&markup::escape(&value.to_string()))?));
    templates.add_template("style", include_str!("../../../templates/report.css"))?;
    Ok(templates.render_str(include_str!("../../../templates/report.html"), Serde(&context(view, secrets)))?)
}

fn context(view: &View, secrets: &Secrets) -> Value {
    let state = view.state;
    let diffs = Diffs::new(view, secrets);
    let checks = view.other_checks().map(|check| Claim {
        id: CriterionId::new("Check"),
        text: check.name.clone(),
        judged: false,
        proofs: vec![check.proof.clone()],
    });
    let rows: Vec<Claim> = state.outline.criteria.iter().cloned().chain(checks).take(MOST_ROWS).collect();
    let chapters = replay::chapters(view, &rows);

    let (findings, cut) = briefing::findings(view, MOST_ROWS);
    let findings = findings.iter().map(|finding| {
        json!({"kind": finding.standing.name(), "word": finding.standing.word(), "name": finding.name, "text": finding.text, "evidence": finding.evidence})
    });
    let options = view.blocker().into_iter().flat_map(|ending| ending.lettered());
    // A COMPLETE run's advice is to open this page.
    let advice = briefing::advice(view).into_iter().filter(|_| view.status() != Status::Complete);
    let amendments = super::amendments::of_run(state).into_iter().take(MOST_ROWS).map(|listed| {
        json!({"title": listed.title(), "text": listed.sentences(), "diff": diffs::coloured(&listed.amendment.diff)})
    });
    let whole = diffs.between(state.baseline.tree, state.tree, WHOLE_DIFF).unwrap_or_default();
    let files = change::files(view);
    let about_change = [
        ("Cause", change::causes(view)),
        ("Change", change::accounts(view, &files)),
        ("Files", files.iter().take(MOST_ROWS).map(|file| format!("{} ({})", file.path, file.verb)).collect()),
        ("Risks that the agents raised", change::risks(view)),
        ("The workers' notes", change::notes(view)),
        ("Requests", change::requests(view)),
    ];
    let about_change = about_change.iter().filter(|(_, lines)| !lines.is_empty());
    json!({
        "about_change": about_change.map(|(title, lines)| json!({"title": title, "lines": lines})).collect::<Value>(),
        "id": view.place.id,
        "title": view.title(),
        "status": view.status(),
        "when": view.last_activity.map(|at| at.strftime("%Y-%m-%d %H:%M UTC").to_string()),
        "happened": briefing::what_happened(view),
        "options": options.map(|(_, option)| one_line(option, 500)).collect::<Value>(),
        "advice": advice.map(|advice| json!({"why": advice.why, "command": advice.command})).collect::<Value>(),
        "figures": briefing::figures(view).map(|figure| json!({"name": figure.name, "value": figure.value, "aside": figure.aside})),
        "tally": briefing::tally(view),
        "findings": findings.collect::<Value>(),
        "findings_cut": cut,
        "amendments": amendments.collect::<Value>(),
        "remarks": view.caveats().iter().take(MOST_ROWS).map(|remark| one_line(remark, 600)).collect::<Value>(),
        "failures": briefing::failures(view).iter().map(|failure| json!({"title": failure.title, "output": failure.output})).collect::<Value>(),
        "numbers": metrics::charts(state),
        "time_axis": charts::time_axis(view),
        "timeline": charts::timeline(view),
        "grid": charts::grid(&rows, &chapters, view.best_iteration()),
        "spending": charts::spending(view),
        "whole_diff": diffs::coloured(&whole),
        "iterations": iterations::listed(view, &chapters, &diffs),
    })
}
