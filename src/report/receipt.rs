//! receipt.json: what exactly was found COMPLETE.

use serde_json::{Value, json};

use super::View;
use crate::journal::Status;

pub fn receipt(view: &View) -> Option<Value> {
    let state = view.state;
    let gate = state.finish.gate.as_ref().filter(|_| view.status() == Status::Complete)?;
    let proofs = gate.results.iter().filter_map(|result| {
        let label = state.outline.label(&result.id)?;
        Some(json!({
            "name": label.name,
            "command": label.command,
            "expected": label.expected,
            "passed": result.passed,
            "exit_code": result.exit,
            "duration_ms": result.ms,
            "census": result.census,
        }))
    });
    let criteria = state.outline.criteria.iter().map(|claim| {
        json!({"id": claim.id, "text": claim.text, "kind": if claim.judged { "judged" } else { "proved" }, "standing": view.standing(claim).name(), "evidence": view.evidence(claim).join("; ")})
    });
    let flags =
        gate.flags().map(|flag| json!({"id": flag.label, "path": flag.path, "line": flag.line, "text": flag.text}));
    Some(json!({
        "goal_id": view.place.id,
        "status": Status::Complete,
        "completed_at": state.last_activity,
        "visidog": env!("CARGO_PKG_VERSION"),
        "contract_hash": state.outline.fingerprint,
        "base_commit": state.base_commit,
        "base_tree": gate.baseline,
        "final_tree": gate.tree,
        "criteria": criteria.collect::<Value>(),
        "proofs": proofs.collect::<Value>(),
        "new_tests": state.finish.new_tests.json(),
        "sandbox": state.terms.sandbox,
        "may_edit_flags": state.terms.may_edit,
        "accepted_suppressions": flags.collect::<Value>(),
        "amendments": super::amendments::of_run(state).iter().map(|listed| listed.json()).collect::<Value>(),
        "notes": gate.notes,
    }))
}
