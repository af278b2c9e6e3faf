//! The finish line: what COMPLETE needs, and where the run goes when something is missing.

use super::{Action, Situation};
use crate::finish::Open;
use crate::ids::ProofId;
use crate::journal::{Cause, Ending, Event, Mode, PhaseState, Scope, State, Verdict};
use crate::proof::{Claim, excerpt};
use crate::text;

/// Why the tree is not finished.
enum Setback<'a> {
    Red(Vec<ProofId>),
    Broken(String),
    Remaining(&'a Verdict),
    /// A person has asked for more.
    Requested,
}

impl<'a> Situation<'a> {
    pub(super) fn finish(self) -> Action {
        let state = self.state;
        if state.requests.has_open() {
            return self.set_back(Setback::Requested);
        }
        if let Some(prove) = self.prove(None, state.needed().iter()) {
            return prove;
        }
        let mut red = self.red(state.tree, &state.needed());
        if state.current_gate().is_none() {
            // One run of a noisy number settles nothing, and the finish line makes many.
            red.retain(|id| state.value(id).is_none() || !state.metrics.scores.get(id).is_some_and(|it| it.is_noisy));
        }
        if !red.is_empty() {
            return self.set_back(Setback::Red(red));
        }
        if let Some(refusal) = &state.delivery.commit_refusal {
            return self.set_back(Setback::Broken(refusal.clone()));
        }

        let Some(open) = state.open_findings() else { return Action::Finish };
        if !open.failures.is_empty() {
            return self.set_back(Setback::Broken(open.in_words()));
        }
        if state.session == Some(Mode::Recheck) && self.limits.is_unmerged && !open.is_clear() {
            return Action::Restart;
        }
        // A goal that was COMPLETE has had its changes accepted.
        let open = if state.session == Some(Mode::Recheck) { Open::default() } else { open };
        let is_new =
            |subject: &String| !state.finish.queried.contains(subject) && state.finish.declaration(subject).is_none();
        let undeclared = Open {
            amendments: open.amendments.iter().copied().filter(|amendment| is_new(&amendment.subject)).collect(),
            ..Open::default()
        };
        if !undeclared.is_clear() && self.can_ask_worker() {
            return self.set_back(Setback::Broken(Open { flags: open.flags, ..undeclared }.in_words()));
        }

        let verdict = self.verdict();
        if verdict.is_none() && !self.limits.agentless && !self.was_verified() {
            return Action::Verify;
        }
        if let Some(verdict) = verdict.filter(|verdict| !verdict.verified) {
            return self.set_back(Setback::Remaining(verdict));
        }
        if open.flags.iter().any(|flag| is_new(&flag.path)) && self.can_ask_worker() {
            return self.set_back(Setback::Broken(Open { flags: open.flags, ..Open::default() }.in_words()));
        }
        if verdict.is_none() && state.outline.has_judged() {
            return self.needs_agent("a criterion has no command, so it needs a verifier's judgement");
        }

        if self.limits.commit && state.delivery.committed.unwrap_or(state.baseline.tree) != state.tree {
            return Action::Commit;
        }
        match state.current() {
            Some(phase_state) => Action::Record(Event::PhaseCompleted { phase: phase_state.phase.number }),
            None if open.is_clear() => Action::End(verified(state)),
            None => Action::End(ready_for_review(&open)),
        }
    }

    /// If no worker can be asked, finished work goes to a person as it is.
    fn can_ask_worker(self) -> bool {
        !self.limits.agentless && self.state.suspended.is_none() && self.out_of_iterations().is_none()
    }

    /// The verifier's word on exactly this tree and contract.
    pub(super) fn verdict(self) -> Option<&'a Verdict> {
        let state = self.state;
        let verdict = state
            .finish
            .verdict
            .as_ref()
            .filter(|verdict| verdict.scope == Scope::Goal || state.session == Some(Mode::Infinite));
        verdict.filter(|verdict| verdict.tree == state.tree && verdict.fingerprint == state.outline.fingerprint)
    }

    /// When a COMPLETE goal is proved again, commands can tell all that may have changed.
    fn was_verified(self) -> bool {
        let state = self.state;
        state.session == Some(Mode::Recheck)
            && state.finish.completed.as_ref() == Some(&state.outline.fingerprint)
            && !state.outline.has_judged()
    }

    fn set_back(self, setback: Setback) -> Action {
        let state = self.state;
        match (state.session, &state.suspended) {
            (Some(Mode::Recheck), _) => return Action::Restart,
            (_, Some(ending)) => return Action::End(ending.clone()),
            _ => {}
        }
        let owns = |phase_state: &&PhaseState| match &setback {
            Setback::Red(red) => state.outline.proofs_of(&phase_state.phase.criteria).any(|id| red.contains(id)),
            Setback::Remaining(verdict) => {
                verdict.criteria.iter().any(|said| !said.satisfied && phase_state.phase.criteria.contains(&said.id))
            }
            Setback::Broken(_) | Setback::Requested => false,
        };
        let none = PhaseState::default();
        let owner = state.phase_states.iter().rfind(owns).or(state.phase_states.last()).unwrap_or(&none);
        match setback {
            Setback::Red(red) if self.limits.agentless => {
                self.needs_agent(&format!("the fixers have done what they can, and {}", self.describe_red(&red)))
            }
            Setback::Broken(rule) if self.limits.agentless => self.needs_agent(&text::one_line(&rule, 600)),
            Setback::Requested if self.limits.agentless => self.needs_agent("a request is open"),
            Setback::Requested => {
                let ids: String = state.requests.open().map(|request| request.id.as_str()).collect();
                self.send_back(owner, "A person has asked for more.".into(), text::sha256(ids), "Do what was requested")
            }
            Setback::Red(red) => {
                self.fix(&red).unwrap_or_else(|| self.send_back_red(owner, &red, super::phase::MAKE_GREEN))
            }
            Setback::Broken(rule) => self.send_back_broken(owner, rule),
            Setback::Remaining(verdict) => self.send_back_remaining(owner, verdict),
        }
    }

    pub(super) fn send_back_broken(self, phase_state: &PhaseState, rule: String) -> Action {
        let signature = excerpt::signature(&rule);
        self.send_back(phase_state, rule, signature, "Fix what the finish line refused")
    }

    fn needs_agent(self, cause: &str) -> Action {
        let options = vec![
            "Let an agent do the rest: `visidog run --until-complete --agent NAME`".into(),
            "Make the change by hand, then run again".into(),
            "Give each criterion a command and each check a `fix`, then run again".into(),
        ];
        Action::End(Ending::blocked(
            Cause::Environment,
            format!("There is no agent (`agent: none`): {}.", cause.trim_end_matches('.')),
            options,
        ))
    }
}

pub fn verified(state: &State) -> Ending {
    let criteria = &state.outline.criteria;
    let judged = criteria.iter().filter(|claim| claim.judged).count();
    let is_proved = |claim: &&Claim| !claim.judged && claim.proofs.iter().any(|proof| state.shows_change(proof));
    let proved = criteria.iter().filter(is_proved).count();
    let parts = [
        (proved, "proved in a clean checkout"),
        (criteria.len() - proved - judged, "kept (green before and after)"),
        (judged, "judged by the verifier"),
    ];
    let parts: Vec<String> =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, how)| format!("{number} {how}")).collect();
    let mut reason = format!("Every criterion holds: {}.", parts.join(", "));
    if state.is_objective_unshown() {
        reason += " No command shows that the objective was met: that is the verifier's judgement.";
    }
    Ending::new(Cause::Verified, reason)
}

fn ready_for_review(open: &Open) -> Ending {
    let subjects = open.amendments.iter().map(|amendment| amendment.subject.clone());
    let subjects: Vec<String> = subjects.chain(open.flags.iter().map(|flag| flag.place())).collect();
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
    Ending::blocked(Cause::Review, reason, options.map(String::from).into())
}
