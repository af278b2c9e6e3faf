//! The finish line: what COMPLETE needs, and where the run goes when something is missing.

use super::action::Action;
use super::commit;
use super::send_back::{self, MAKE_GREEN};
use super::situation::Situation;
use crate::finish::OpenFindings;
use crate::ids::ProofId;
use crate::journal::{EndCause, Ending, Event, Mode, PhaseState, State, Verdict};
use crate::proof::ResolvedCriterion;
use crate::text;

/// Why the tree is not finished.
enum Unfinished<'a> {
    RedProofs(Vec<ProofId>),
    /// The finish line or a commit hook has refused it, with this explanation.
    Refused(String),
    WorkRemaining(&'a Verdict),
    OpenRequests,
}

pub fn action(situation: Situation) -> Action {
    let Situation { state, limits } = situation;
    if state.requests.has_open() {
        return handle_unfinished(situation, Unfinished::OpenRequests);
    }
    let needed = state.needed_proofs();
    if let Some(prove) = situation.prove(None, &needed) {
        return prove;
    }
    let mut red = situation.red(state.tree, &needed);
    if state.finish_report().is_none() {
        // One run of a noisy metric settles nothing, and the finish line makes many.
        red.retain(|id| !has_noisy_value(state, id));
    }
    if !red.is_empty() {
        return handle_unfinished(situation, Unfinished::RedProofs(red));
    }
    if let Some(refusal) = &state.delivery.commit_refusal {
        return handle_unfinished(situation, Unfinished::Refused(refusal.clone()));
    }

    let Some(mut open) = state.open_findings() else { return Action::Finish };
    if !open.failures.is_empty() {
        return handle_unfinished(situation, Unfinished::Refused(open.describe()));
    }
    if state.session == Some(Mode::Recheck) {
        if limits.has_unmerged_work && !open.is_clear() {
            return Action::Restart;
        }
        // A goal that was COMPLETE has had its changes accepted.
        open = OpenFindings::default();
    }

    // A worker is asked once to explain or undo each amendment and flag.
    let is_unexplained = |subject: &String| {
        !state.finish.asked_about.contains(subject) && state.finish.declared_reason(subject).is_none()
    };
    let undeclared = OpenFindings {
        amendments: open.amendments.iter().copied().filter(|amendment| is_unexplained(&amendment.subject)).collect(),
        ..OpenFindings::default()
    };
    if !undeclared.is_clear() && can_ask_worker(situation) {
        let findings = OpenFindings { flags: open.flags, ..undeclared };
        return handle_unfinished(situation, Unfinished::Refused(findings.describe()));
    }

    let verdict = situation.current_verdict();
    match verdict {
        None if !limits.is_agentless && !earlier_verdict_stands(state) => return Action::Verify,
        Some(verdict) if !verdict.verified => return handle_unfinished(situation, Unfinished::WorkRemaining(verdict)),
        _ => {}
    }
    if open.flags.iter().any(|flag| is_unexplained(&flag.path)) && can_ask_worker(situation) {
        let findings = OpenFindings { flags: open.flags, ..OpenFindings::default() };
        return handle_unfinished(situation, Unfinished::Refused(findings.describe()));
    }
    if verdict.is_none() && state.goal.has_judged_criteria() {
        return needs_agent("a criterion has no command, so it needs a verifier's judgement");
    }

    if commit::has_uncommitted_work(situation) {
        return Action::Commit;
    }
    match state.current_phase() {
        Some(phase_state) => Action::Record(Event::PhaseCompleted { phase: phase_state.phase.number }),
        None if open.is_clear() => Action::End(verified_ending(state)),
        None => Action::End(review_ending(&open)),
    }
}

fn has_noisy_value(state: &State, id: &ProofId) -> bool {
    state.metric_value(id).is_some() && state.metrics.scores.get(id).is_some_and(|score| score.is_noisy)
}

/// If no worker can be asked, finished work goes to the user as it is.
fn can_ask_worker(situation: Situation) -> bool {
    !situation.limits.is_agentless
        && situation.state.previous_ending.is_none()
        && situation.end_if_out_of_iterations().is_none()
}

/// A COMPLETE goal that is proved again needs no new verdict, if its contract is the same and has only commands.
fn earlier_verdict_stands(state: &State) -> bool {
    state.session == Some(Mode::Recheck)
        && state.finish.completed_fingerprint.as_ref() == Some(&state.goal.fingerprint)
        && !state.goal.has_judged_criteria()
}

fn handle_unfinished(situation: Situation, unfinished: Unfinished) -> Action {
    let state = situation.state;
    if state.session == Some(Mode::Recheck) {
        return Action::Restart;
    }
    if let Some(ending) = &state.previous_ending {
        return Action::End(ending.clone());
    }

    // The work goes back to the last phase that is responsible, or else to the last of all.
    let is_responsible = |phase_state: &&PhaseState| {
        let criteria = &phase_state.phase.criteria;
        match &unfinished {
            Unfinished::RedProofs(red) => state.goal.proofs_of(criteria).any(|id| red.contains(id)),
            Unfinished::WorkRemaining(verdict) => {
                verdict.criteria.iter().any(|judgement| !judgement.satisfied && criteria.contains(&judgement.id))
            }
            Unfinished::Refused(_) | Unfinished::OpenRequests => false,
        }
    };
    let no_phase = PhaseState::default();
    let owner = state.phase_states.iter().rfind(is_responsible).or(state.phase_states.last()).unwrap_or(&no_phase);
    let is_agentless = situation.limits.is_agentless;
    match unfinished {
        Unfinished::RedProofs(red) if is_agentless => {
            needs_agent(&format!("the fixers have done what they can, and {}", situation.describe_red(&red)))
        }
        Unfinished::Refused(why) if is_agentless => needs_agent(&text::one_line(&why, 600)),
        Unfinished::OpenRequests if is_agentless => needs_agent("a request is open"),
        Unfinished::RedProofs(red) => send_back::fix_or_send_back(situation, owner, &red, MAKE_GREEN),
        Unfinished::Refused(why) => send_back::for_findings(owner, &why),
        Unfinished::OpenRequests => send_back::for_requests(owner, state),
        Unfinished::WorkRemaining(verdict) => send_back::for_verdict(owner, verdict),
    }
}

fn needs_agent(cause: &str) -> Action {
    let reason = format!("There is no agent (`agent: none`): {}.", cause.trim_end_matches('.'));
    let options = vec![
        "Let an agent do the rest: `visidog run --until-complete --agent NAME`".into(),
        "Make the change by hand, then run again".into(),
        "Give each criterion a command and each check a `fix`, then run again".into(),
    ];
    Action::End(Ending::blocked(EndCause::Environment, reason, options))
}

/// The ending of a COMPLETE goal, which says how each criterion was shown.
pub fn verified_ending(state: &State) -> Ending {
    let criteria = &state.goal.criteria;
    let is_proved = |criterion: &&ResolvedCriterion| {
        !criterion.is_judged && criterion.proofs.iter().any(|id| state.shows_change(id))
    };
    let proved = criteria.iter().filter(is_proved).count();
    let judged = criteria.iter().filter(|criterion| criterion.is_judged).count();
    let kept = criteria.len() - proved - judged;
    let mut parts = Vec::new();
    for (count, standing) in [
        (proved, "proved in a clean checkout"),
        (kept, "kept (green before and after)"),
        (judged, "judged by the verifier"),
    ] {
        if count > 0 {
            parts.push(format!("{count} {standing}"));
        }
    }
    let mut reason = format!("Every criterion holds: {}.", parts.join(", "));
    if state.lacks_proof_of_objective() {
        reason += " No command shows that the objective was met: that is the verifier's judgement.";
    }
    Ending::new(EndCause::Verified, reason)
}

fn review_ending(open: &OpenFindings) -> Ending {
    let mut subjects: Vec<String> = open.amendments.iter().map(|amendment| amendment.subject.clone()).collect();
    subjects.extend(open.flags.iter().map(|flag| flag.location()));
    let reason = format!(
        "The work is ready for review. Every proof passes, but only a person can approve {} to what the tests or checks demand: {}.",
        text::count(subjects.len(), "change"),
        text::list(&subjects, 5)
    );
    let options = [
        "Read the old and new lines with `visidog report`, then accept them with `visidog approve`",
        "Send the work back, with `visidog resume --answer` and what to do instead",
        "Restore or edit those files by hand, then `visidog run`",
    ];
    Ending::blocked(EndCause::Review, reason, options.map(String::from).into())
}
