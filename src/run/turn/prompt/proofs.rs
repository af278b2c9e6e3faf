//! What a prompt says of the criteria and the checks, and of those that fail.

use serde_json::{Value, json};

use super::detail::Detail;
use crate::ids::ProofId;
use crate::journal::{ItemState, Mode, PhaseState, State};
use crate::logs::Logs;
use crate::proof::{ProofInfo, ProofResult};
use crate::text::{clip, one_line};
use crate::workspace::ObjectId;

const FAILURES_SHOWN: usize = 4;
/// An excerpt that is longer than this may have been cut, so the prompt points to the whole log.
const LONG_EXCERPT: usize = 1500;

pub fn criteria(state: &State, tree: ObjectId) -> Vec<Value> {
    let mut criteria = Vec::new();
    for criterion in &state.goal.criteria {
        let infos = criterion.proofs.iter().filter_map(|id| state.goal.proof(id));
        let proofs: Value = infos.map(|info| describe_proof(state, tree, info)).collect();
        criteria
            .push(json!({"id": criterion.id, "text": criterion.text, "judged": criterion.is_judged, "proofs": proofs}));
    }
    criteria
}

pub fn checks(state: &State, tree: ObjectId) -> Vec<Value> {
    let mut checks = Vec::new();
    for check in &state.goal.checks {
        let Some(info) = state.goal.proof(&check.proof) else { continue };
        let is_in_criterion = state.goal.criteria.iter().any(|criterion| criterion.proofs.contains(&check.proof));
        let mut described = describe_proof(state, tree, info);
        described["name"] = json!(check.name);
        described["required"] = json!(check.required);
        described["needed"] = json!(check.required || state.proofs.must_stay_green.contains(&check.proof));
        // Under `--infinite`, the prompt lists no criteria.
        described["listed"] = json!(is_in_criterion && state.session != Some(Mode::Infinite));
        checks.push(described);
    }
    checks
}

/// The commands of the fixers that have run.
pub fn fixers(state: &State) -> Vec<String> {
    let commands = state.proofs.trees_after_fixer.keys().filter_map(|id| state.goal.proof(id)?.fix.as_ref());
    commands.map(|command| one_line(command, 300)).collect()
}

/// The red proofs that this turn should care about, with the phase's own first.
pub fn failures(state: &State, logs: &Logs, phase_state: Option<&PhaseState>, detail: Detail) -> Vec<Value> {
    let tree = state.tree_of(phase_state.map(|phase_state| phase_state.phase.number));
    let own: Vec<&ProofId> = match phase_state {
        Some(phase_state) => state.goal.proofs_of(&phase_state.phase.criteria).collect(),
        None => Vec::new(),
    };
    let needed = state.needed_proofs();
    let shows_all = state.goal.criteria.is_empty() || state.session == Some(Mode::Infinite);
    let open_phases = state.phase_states.iter().filter(|phase_state| !phase_state.is_complete()).count();
    let shows_needed = phase_state.is_none() || open_phases <= 1;
    let has_open_items = state.work_list.with_state(ItemState::Open).next().is_some();

    let mut red = Vec::new();
    for info in &state.goal.proofs {
        let id = &info.id;
        let matters = shows_all
            || own.contains(&id)
            || state.proofs.must_stay_green.contains(id)
            || (shows_needed && needed.contains(id));
        // Each batch of a work list comes with its own errors.
        let is_shown_by_batch = info.list_command.is_some() && has_open_items;
        if matters
            && !is_shown_by_batch
            && let Some(result) = state.result(tree, id)
            && !result.passed
        {
            red.push((info, result));
        }
    }
    red.sort_by_key(|(info, _)| !own.contains(&&info.id));
    red.truncate(detail.limit(FAILURES_SHOWN, 1));
    red.into_iter().map(|(info, result)| describe_failure(state, logs, info, result, detail)).collect()
}

fn describe_failure(state: &State, logs: &Logs, info: &ProofInfo, result: &ProofResult, detail: Detail) -> Value {
    let output = match detail {
        Detail::Full => result.excerpt.clone(),
        Detail::Brief => clip(&result.excerpt, 600),
    };
    let has_more_in_log = !result.log.is_empty() && result.excerpt.len() > LONG_EXCERPT;
    json!({
        "name": info.name,
        "why": result.why,
        "regressed": state.proofs.must_stay_green.contains(&info.id),
        "output": format!("$ {}\n{output}", info.command),
        "log": has_more_in_log.then(|| logs.path(&result.log)),
    })
}

fn describe_proof(state: &State, tree: ObjectId, info: &ProofInfo) -> Value {
    let status = if info.list_command.is_some() {
        format!("stands at {}", state.work_list.describe_progress())
    } else {
        match state.result(tree, &info.id) {
            None => "has not run yet".into(),
            Some(result) if result.passed => "passes".into(),
            Some(_) => "fails".into(),
        }
    };
    json!({
        "name": info.name,
        "command": one_line(&info.command, 300),
        "expected": info.expected,
        "status": status,
        "runs_tests": state.runs_tests(&info.id),
        "new_tests": state.needs_new_tests(&info.id),
    })
}
