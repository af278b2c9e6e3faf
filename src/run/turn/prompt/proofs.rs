//! What a prompt says of the criteria and the checks, and of those that fail.

use serde_json::{Value, json};

use super::detail::Detail;
use crate::ids::ProofId;
use crate::journal::{ItemState, Mode, PhaseState, State};
use crate::logs::Logs;
use crate::proof::{Label, ProofResult};
use crate::text::{clip, one_line};
use crate::workspace::Id;

const FAILURES_SHOWN: usize = 4;
/// An excerpt that is longer than this may have been cut, so the prompt points to the whole log.
const LONG_EXCERPT: usize = 1500;

pub fn criteria(state: &State, tree: Id) -> Vec<Value> {
    let mut criteria = Vec::new();
    for criterion in &state.outline.criteria {
        let labels = criterion.proofs.iter().filter_map(|id| state.outline.label(id));
        let proofs: Value = labels.map(|label| describe_proof(state, tree, label)).collect();
        criteria
            .push(json!({"id": criterion.id, "text": criterion.text, "judged": criterion.judged, "proofs": proofs}));
    }
    criteria
}

pub fn checks(state: &State, tree: Id) -> Vec<Value> {
    let mut checks = Vec::new();
    for check in &state.outline.checks {
        let Some(label) = state.outline.label(&check.proof) else { continue };
        let is_in_criterion = state.outline.criteria.iter().any(|criterion| criterion.proofs.contains(&check.proof));
        let mut described = describe_proof(state, tree, label);
        described["name"] = json!(check.name);
        described["required"] = json!(check.required);
        described["needed"] = json!(check.required || state.proofs.green.contains(&check.proof));
        // Under `--infinite`, the prompt lists no criteria.
        described["listed"] = json!(is_in_criterion && state.session != Some(Mode::Infinite));
        checks.push(described);
    }
    checks
}

/// The commands of the fixers that have run.
pub fn fixers(state: &State) -> Vec<String> {
    let commands = state.proofs.fixes.keys().filter_map(|id| state.outline.label(id)?.fix.as_ref());
    commands.map(|command| one_line(command, 300)).collect()
}

/// The red proofs that this turn should care about, with the phase's own first.
pub fn failures(state: &State, logs: &Logs, phase_state: Option<&PhaseState>, detail: Detail) -> Vec<Value> {
    let tree = state.tree_of(phase_state.map(|phase_state| phase_state.phase.number));
    let own: Vec<&ProofId> = match phase_state {
        Some(phase_state) => state.outline.proofs_of(&phase_state.phase.criteria).collect(),
        None => Vec::new(),
    };
    let needed = state.needed();
    let shows_all = state.outline.criteria.is_empty() || state.session == Some(Mode::Infinite);
    let open_phases = state.phase_states.iter().filter(|phase_state| !phase_state.is_complete()).count();
    let shows_needed = phase_state.is_none() || open_phases <= 1;
    let has_open_items = state.list.with_state(ItemState::Open).next().is_some();

    let mut red = Vec::new();
    for label in &state.outline.proofs {
        let id = &label.id;
        let matters =
            shows_all || own.contains(&id) || state.proofs.green.contains(id) || (shows_needed && needed.contains(id));
        // Each batch of a work list comes with its own errors.
        let is_shown_by_batch = label.items.is_some() && has_open_items;
        if matters
            && !is_shown_by_batch
            && let Some(result) = state.result(tree, id)
            && !result.passed
        {
            red.push((label, result));
        }
    }
    red.sort_by_key(|(label, _)| !own.contains(&&label.id));
    red.truncate(detail.limit(FAILURES_SHOWN, 1));
    red.into_iter().map(|(label, result)| describe_failure(state, logs, label, result, detail)).collect()
}

fn describe_failure(state: &State, logs: &Logs, label: &Label, result: &ProofResult, detail: Detail) -> Value {
    let output = match detail {
        Detail::Full => result.excerpt.clone(),
        Detail::Brief => clip(&result.excerpt, 600),
    };
    let has_more_in_log = !result.log.is_empty() && result.excerpt.len() > LONG_EXCERPT;
    json!({
        "name": label.name,
        "why": result.why,
        "regressed": state.proofs.green.contains(&label.id),
        "output": format!("$ {}\n{output}", label.command),
        "log": has_more_in_log.then(|| logs.path(&result.log)),
    })
}

fn describe_proof(state: &State, tree: Id, label: &Label) -> Value {
    let status = if label.items.is_some() {
        format!("the items stand at {}", state.list.progress())
    } else {
        match state.result(tree, &label.id) {
            None => "has not run yet".into(),
            Some(result) if result.passed => "passes".into(),
            Some(_) => "fails".into(),
        }
    };
    json!({
        "name": label.name,
        "command": one_line(&label.command, 300),
        "expected": label.expected,
        "status": status,
        "runs_tests": state.runs_tests(&label.id),
        "new_tests": state.needs_new_tests(&label.id),
    })
}
