//! The finish line: what COMPLETE needs, and where the run goes when something is missing.

use super::{Action, Situation};
use crate::journal::{Cause, Ending, Event, Mode, Scope, Track, Verdict};
use crate::proof::{Gate, excerpt};
use crate::text;

/// Why the tree is not finished.
enum Setback<'a> {
    Red(Vec<String>),
    Broken(String),
    Remaining(&'a Verdict),
}

impl<'a> Situation<'a> {
    pub(super) fn finish(self) -> Action {
        let state = self.state;
        if let Some(prove) = self.prove(None, state.needed().iter()) {
            return prove;
        }
        let red = self.red(state.tree, &state.needed());
        if !red.is_empty() {
            return self.set_back(Setback::Red(red));
        }
        if let Some(refusal) = &state.commit_refusal {
            return self.set_back(Setback::Broken(refusal.clone()));
        }

        let verdict = self.verdict();
        let verifier = verdict.is_none() && !self.limits.agentless && !self.was_verified();
        let Some(gate) = state.current_gate() else { return Action::Finish { gate: true, verifier } };
        if !gate.broken.is_empty() {
            return self.set_back(Setback::Broken(gate.broken.join("\n\n")));
        }
        if verifier {
            return Action::Finish { gate: false, verifier };
        }
        if let Some(verdict) = verdict.filter(|verdict| !verdict.verified) {
            return self.set_back(Setback::Remaining(verdict));
        }
        if let Some(rule) = unaccepted(gate, verdict) {
            return self.set_back(Setback::Broken(rule));
        }
        if verdict.is_none() && state.outline.has_judged() {
            return self.needs_agent("a criterion has no command, so it needs a verifier's judgement");
        }

        if self.limits.commit && state.committed.unwrap_or(state.baseline.tree) != state.tree {
            return Action::Commit;
        }
        match state.current() {
            Some(open) => Action::Record(Event::PhaseCompleted { phase: open.phase.number }),
            None => Action::End(Ending::new(Cause::Verified, self.summary())),
        }
    }

    /// The verifier's word on exactly this tree and contract.
    pub(super) fn verdict(self) -> Option<&'a Verdict> {
        let state = self.state;
        let verdict = state
            .verdict
            .as_ref()
            .filter(|verdict| verdict.scope == Scope::Goal || state.session == Some(Mode::Infinite));
        verdict.filter(|verdict| verdict.tree == state.tree && verdict.fingerprint == state.outline.fingerprint)
    }

    /// When a COMPLETE goal is proved again, commands can tell all that may have changed.
    fn was_verified(self) -> bool {
        let state = self.state;
        state.session == Some(Mode::Recheck)
            && state.completed.as_ref() == Some(&state.outline.fingerprint)
            && !state.outline.has_judged()
    }

    fn summary(self) -> String {
        let criteria = &self.state.outline.criteria;
        let judged = criteria.iter().filter(|claim| claim.judged).count();
        let how = if judged == 0 { String::new() } else { format!(", {judged} judged by the verifier") };
        format!("Every criterion holds: {} proved in a clean checkout{how}.", criteria.len() - judged)
    }

    fn set_back(self, setback: Setback) -> Action {
        let state = self.state;
        match (state.session, &state.suspended) {
            (Some(Mode::Recheck), _) => return Action::Restart,
            (_, Some(ending)) => return Action::End(ending.clone()),
            _ => {}
        }
        let owns = |track: &&Track| match &setback {
            Setback::Red(red) => state.outline.proofs_of(&track.phase.criteria).any(|id| red.contains(id)),
            Setback::Remaining(verdict) => {
                verdict.criteria.iter().any(|said| !said.satisfied && track.phase.criteria.contains(&said.id))
            }
            Setback::Broken(_) => false,
        };
        let none = Track::default();
        let owner = state.tracks.iter().rfind(owns).or(state.tracks.last()).unwrap_or(&none);
        match setback {
            Setback::Red(red) if self.limits.agentless => {
                self.needs_agent(&format!("the fixers have done what they can, and {}", self.describe_red(&red)))
            }
            Setback::Broken(rule) if self.limits.agentless => self.needs_agent(&text::one_line(&rule, 600)),
            Setback::Red(red) => self.fix(&red).unwrap_or_else(|| self.send_back_red(owner, &red, None)),
            Setback::Broken(rule) => self.send_back_broken(owner, rule),
            Setback::Remaining(verdict) => self.send_back_remaining(owner, verdict),
        }
    }

    pub(super) fn send_back_broken(self, track: &Track, rule: String) -> Action {
        let signature = excerpt::signature(&rule);
        self.send_back(track, rule, signature, Some("Mend what the finish line refused"))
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

pub(super) fn unaccepted(gate: &Gate, verdict: Option<&Verdict>) -> Option<String> {
    let open =
        gate.suppressions.iter().filter(|found| verdict.is_none_or(|verdict| !verdict.accepted.contains(&found.id)));
    let lines: Vec<String> =
        open.map(|found| format!("{}:{} `{}`", found.path, found.line, text::one_line(&found.text, 120))).collect();
    let rule = format!(
        "The run added suppressions that the verifier did not accept: {}. Remove them and fix what they hide.",
        text::list(&lines, 20)
    );
    (!lines.is_empty()).then_some(rule)
}
