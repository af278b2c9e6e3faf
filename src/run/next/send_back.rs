//! Sends work back: reopens a phase with what is wrong, and gives it a step to repair that.

use super::action::Action;
use super::situation::Situation;
use crate::ids::ProofId;
use crate::journal::{Event, PhaseState, State, Verdict};
use crate::proof::excerpt;
use crate::text;

pub const MAKE_GREEN: &str = "Make the failing proofs pass";

/// Runs a fixer for one of the `red` proofs if there is one to try, and otherwise sends the work back.
pub fn fix_or_send_back(situation: Situation, phase_state: &PhaseState, red: &[ProofId], step: &str) -> Action {
    situation.fix(red).unwrap_or_else(|| for_red_proofs(situation, phase_state, red, step))
}

pub fn for_red_proofs(situation: Situation, phase_state: &PhaseState, red: &[ProofId], step: &str) -> Action {
    let failure = format!("The steps were done, but {}.", situation.describe_red(red));
    reopen(phase_state, &failure, "", step)
}

pub fn for_findings(phase_state: &PhaseState, findings: &str) -> Action {
    reopen(phase_state, findings, &excerpt::signature(findings), "Fix what the finish line refused")
}

pub fn for_refused_commit(phase_state: &PhaseState, refusal: &str) -> Action {
    reopen(phase_state, refusal, &excerpt::signature(refusal), "Make the commit pass: fix what its refusal names")
}

pub fn for_verdict(phase_state: &PhaseState, verdict: &Verdict) -> Action {
    let signature = text::sha256(verdict.remaining.concat());
    reopen(phase_state, &describe_remaining(verdict), &signature, "Do the work that the verifier found remaining")
}

pub fn for_requests(phase_state: &PhaseState, state: &State) -> Action {
    let ids: String = state.requests.open().map(|request| request.id.as_str()).collect();
    reopen(phase_state, "A person has asked for more.", &text::sha256(ids), "Do what was requested")
}

pub fn describe_remaining(verdict: &Verdict) -> String {
    format!("The verifier found work remaining:\n- {}", verdict.remaining.join("\n- "))
}

/// Two failures with the same `signature` count as the same failure, which is how a stall is told.
fn reopen(phase_state: &PhaseState, failure: &str, signature: &str, step: &str) -> Action {
    Action::Record(Event::PhaseReopened {
        phase: phase_state.phase.number,
        failure: text::clip(failure, 6000),
        signature: signature.chars().take(16).collect(),
        repair: Some(step.into()),
    })
}
