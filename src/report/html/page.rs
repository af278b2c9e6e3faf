//! Fills in `templates/report.html`.

use anyhow::Result;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::diffs::{Diffs, coloured};
use super::{charts, iterations, metrics, replay};
use crate::ids::CriterionId;
use crate::journal::Status;
use crate::proof::ResolvedCriterion;
use crate::report::{View, amendments, change, markup, overview, remarks};
use crate::text::one_line;

/// The most rows in any one list or chart.
const MAX_ROWS: usize = 200;
const MAX_WHOLE_DIFF_BYTES: usize = 100_000;

pub fn html(view: &View) -> Result<String> {
    let mut templates = crate::text::templates();
    // Every value is escaped, and the template has no way around that.
    templates.set_formatter(|out, _, value| Ok(out.write_str(&markup::escape(&value.to_string()))?));
    templates.add_template("style", include_str!("../../../templates/report.css"))?;
    Ok(templates.render_str(include_str!("../../../templates/report.html"), Serde(&template_values(view)))?)
}

fn template_values(view: &View) -> Value {
    let state = view.state;
    let diffs = Diffs::new(view);
    let grid_rows = grid_rows(view);
    let replayed = replay::iterations(view, &grid_rows);
    let whole_diff = diffs.between(state.baseline.tree, state.tree, MAX_WHOLE_DIFF_BYTES).unwrap_or_default();

    let evidence = overview::evidence(view, MAX_ROWS);
    let evidence_rows = evidence.rows.iter().map(|row| {
        json!({
            "kind": row.standing.name(),
            "label": row.standing.label(),
            "name": row.name,
            "text": row.text,
            "evidence": row.evidence,
        })
    });
    let amendments = amendments::of_run(state).into_iter().take(MAX_ROWS).map(|listed| {
        json!({"title": listed.title(), "text": listed.explanation(), "diff": coloured(&listed.amendment.diff)})
    });
    let figures =
        overview::spending(view).map(|figure| json!({"name": figure.name, "value": figure.value, "note": figure.note}));
    let failures =
        overview::failures(view).into_iter().map(|failure| json!({"title": failure.title, "output": failure.output}));
    let remarks = remarks::caveats(view).into_iter().take(MAX_ROWS).map(|remark| one_line(&remark, 600));
    json!({
        "change_sections": change_sections(view),
        "id": view.location.id,
        "title": view.title(),
        "status": view.status(),
        "last_activity": view.last_activity.map(|at| at.strftime("%Y-%m-%d %H:%M UTC").to_string()),
        "what_happened": overview::what_happened(view),
        "options": view.options().map(|(_, option)| one_line(option, 500)).collect::<Value>(),
        "advice": advice(view),
        "figures": figures,
        "tally": overview::tally(view),
        "evidence_rows": evidence_rows.collect::<Value>(),
        "evidence_omitted": evidence.omitted,
        "amendments": amendments.collect::<Value>(),
        "remarks": remarks.collect::<Value>(),
        "failures": failures.collect::<Value>(),
        "metrics": metrics::charts(state),
        "time_axis": charts::time_axis(view),
        "timeline": charts::timeline(view),
        "grid": charts::grid(&grid_rows, &replayed, view.best_iteration()),
        "spending": charts::spending(view),
        "whole_diff": coloured(&whole_diff),
        "iterations": iterations::entries(view, &replayed, &diffs),
    })
}

/// The criteria, and then each other check as if it were a criterion.
fn grid_rows(view: &View) -> Vec<ResolvedCriterion> {
    let checks = view.other_checks().map(|check| ResolvedCriterion {
        id: CriterionId::new("Check"),
        text: check.name.clone(),
        is_judged: false,
        proofs: vec![check.proof.clone()],
    });
    view.state.goal.criteria.iter().cloned().chain(checks).take(MAX_ROWS).collect()
}

fn advice(view: &View) -> Vec<Value> {
    // The advice for a COMPLETE run is to open this very page.
    if view.status() == Status::Complete {
        return Vec::new();
    }
    overview::advice(view).iter().map(|advice| json!({"why": advice.why, "command": advice.command})).collect()
}

fn change_sections(view: &View) -> Value {
    let files = change::files(view);
    let sections = [
        ("Cause", change::causes(view)),
        ("Change", change::summaries(view, &files)),
        ("Files", files.iter().take(MAX_ROWS).map(ToString::to_string).collect()),
        ("Risks that the agents raised", change::risks(view)),
        ("The workers' notes", change::notes(view)),
        ("Requests", change::requests(view)),
    ];
    sections
        .iter()
        .filter(|(_, lines)| !lines.is_empty())
        .map(|(title, lines)| json!({"title": title, "lines": lines}))
        .collect()
}
