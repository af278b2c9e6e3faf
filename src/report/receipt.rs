//! `receipt.json`: a record of exactly what was found COMPLETE.

use serde_json::{Value, json};

use super::View;
use super::amendments::{self, ListedAmendment};
use super::status::criterion_kind;
use crate::journal::Status;

/// `None` unless the goal is COMPLETE.
pub fn receipt(view: &View) -> Option<Value> {
    if view.status() != Status::Complete {
        return None;
    }
    let state = view.state;
    let finish_report = state.finish.report.as_ref()?;
    let proofs = finish_report.results.iter().filter_map(|result| {
        let label = state.goal.proof(&result.id)?;
        Some(json!({
            "name": label.name,
            "command": label.command,
            "expected": label.expected,
            "passed": result.passed,
            "exit_code": result.exit,
            "duration_ms": result.ms,
            "census": result.test_results,
        }))
    });
    let criteria = state.goal.criteria.iter().map(|criterion| {
        json!({
            "id": criterion.id,
            "text": criterion.text,
            "kind": criterion_kind(criterion),
            "standing": view.standing(criterion).name(),
            "evidence": view.evidence(criterion).join("; "),
        })
    });
    let flags = finish_report
        .flags()
        .map(|flag| json!({"id": flag.label, "path": flag.path, "line": flag.line, "text": flag.text}));
    let amendments: Vec<_> = amendments::of_run(state).iter().map(ListedAmendment::to_json).collect();
    Some(json!({
        "goal_id": view.location.id,
        "status": Status::Complete,
        "completed_at": state.last_activity,
        "visidog": env!("CARGO_PKG_VERSION"),
        "contract_hash": state.goal.fingerprint,
        "base_commit": state.base_commit,
        "base_tree": finish_report.baseline,
        "final_tree": finish_report.tree,
        "criteria": criteria.collect::<Value>(),
        "proofs": proofs.collect::<Value>(),
        "new_tests": state.finish.new_tests.json(),
        "sandbox": state.settings.sandbox,
        "may_edit_flags": state.settings.may_edit,
        "accepted_suppressions": flags.collect::<Value>(),
        "amendments": amendments,
        "notes": finish_report.notes,
    }))
}
