//! The input of every decision, and the questions that several decisions ask of it.

use std::collections::BTreeSet;

use super::action::Action;
use crate::config::ReviewFrequency;
use crate::ids::ProofId;
use crate::journal::{EndCause, Ending, Mode, PhaseState, State, Verdict, VerdictScope, turns_before_stall};
use crate::text;
use crate::workspace::ObjectId;

/// How often a fixer may run. Two fixers may each undo the other's work.
const MAX_FIXER_PASSES: usize = 3;

/// What this invocation was asked for.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The iteration after which this session began.
    pub first_iteration: u32,
    /// The iteration after which it stops.
    pub last_iteration: Option<u32>,
    /// The cycle after which `--infinite` stops.
    pub last_cycle: Option<u32>,
    pub jobs: usize,
    /// How many stronger workers there are.
    pub escalations: usize,
    pub review: ReviewFrequency,
    pub commits: bool,
    /// `agent: none`.
    pub is_agentless: bool,
    /// The goal's branch holds work that its base lacks.
    pub has_unmerged_work: bool,
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub state: &'a State,
    pub limits: Limits,
}

impl<'a> Situation<'a> {
    /// Those of `proofs` that are known to fail on `tree`, sorted and each once.
    pub(super) fn red<'p>(self, tree: ObjectId, proofs: impl IntoIterator<Item = &'p ProofId>) -> Vec<ProofId> {
        let is_red = |id: &&ProofId| self.state.result(tree, id).is_some_and(|result| !result.passed);
        let red: BTreeSet<&ProofId> = proofs.into_iter().filter(is_red).collect();
        red.into_iter().cloned().collect()
    }

    pub(super) fn describe_red(self, red: &[ProofId]) -> String {
        let state = self.state;
        let describe =
            |id: &ProofId| Some(format!("{} fails ({})", state.goal.proof_name(id), state.result(state.tree, id)?.why));
        text::list(&red.iter().filter_map(describe).collect::<Vec<_>>(), 5)
    }

    /// Whether every proof that the goal needs is known to pass on the work tree.
    pub(super) fn is_all_green(self) -> bool {
        let state = self.state;
        state.needed_proofs().iter().all(|id| state.result(state.tree, id).is_some_and(|result| result.passed))
    }

    pub(super) fn is_last_open_phase(self, phase_state: &PhaseState) -> bool {
        let is_same = |other: &PhaseState| other.phase.number == phase_state.phase.number;
        self.state.phase_states.iter().all(|other| other.is_complete() || is_same(other))
    }

    /// The verifier's verdict, if it is about exactly this tree and contract.
    pub(super) fn current_verdict(self) -> Option<&'a Verdict> {
        let state = self.state;
        let verdict = state.finish.verdict.as_ref()?;
        let is_in_scope = verdict.scope == VerdictScope::Goal || state.session == Some(Mode::Infinite);
        let is_current = verdict.tree == state.tree && verdict.fingerprint == state.goal.fingerprint;
        (is_in_scope && is_current).then_some(verdict)
    }

    /// Runs those of `proofs` that have no result yet on the tree that `phase` works on.
    pub(super) fn prove<'p>(self, phase: Option<u32>, proofs: impl IntoIterator<Item = &'p ProofId>) -> Option<Action> {
        let tree = self.state.tree_of(phase);
        let proofs: Vec<ProofId> =
            proofs.into_iter().filter(|id| self.state.result(tree, id).is_none()).cloned().collect();
        if proofs.is_empty() { None } else { Some(Action::Prove { phase, proofs }) }
    }

    pub(super) fn prove_all(self) -> Option<Action> {
        self.prove(None, self.state.goal.proofs.iter().map(|proof| &proof.id))
    }

    /// The proofs that the goal needs, less those that another open phase is to turn green.
    pub(super) fn needed_by(self, phase_state: &PhaseState) -> BTreeSet<ProofId> {
        &self.state.needed_proofs() - &self.state.proofs_left_to_other_phases(phase_state)
    }

    /// Runs the fixer of one of `proofs` that is red, unless it has been tried on this tree.
    pub(super) fn fix(self, proofs: &[ProofId]) -> Option<Action> {
        let state = self.state;
        let red = self.red(state.tree, proofs);
        let may_try = |id: &ProofId| match state.proofs.trees_after_fixer.get(id) {
            Some(tried_on) => tried_on.len() < MAX_FIXER_PASSES && !tried_on.contains(&state.tree),
            None => true,
        };
        let mut infos = state.goal.proofs.iter();
        let fixable = infos.find(|info| info.fix.is_some() && red.contains(&info.id) && may_try(&info.id))?;
        Some(Action::Fix(fixable.id.clone()))
    }

    pub(super) fn work(self, phase_state: &PhaseState, steps: Vec<usize>) -> Action {
        Action::Work {
            phase: phase_state.phase.number,
            steps,
            level: phase_state.escalation_level().min(self.limits.escalations),
        }
    }

    /// Ends the run if its budget of iterations is spent. `--infinite` has none.
    pub(super) fn end_if_out_of_iterations(self) -> Option<Action> {
        let state = self.state;
        let limit = state.settings.budget().max_iterations?;
        if state.session == Some(Mode::Infinite) || state.iteration < limit {
            return None;
        }
        let reason = format!("The iteration budget is spent: {} of {limit}.", state.iteration);
        Some(Action::End(Ending::new(EndCause::Budget, reason)))
    }

    /// Returns `action`, or ends the session if no further iteration may follow.
    pub(super) fn within_limits(self, action: Action) -> Action {
        let state = self.state;
        if state.failed_turns >= turns_before_stall(self.limits.escalations) {
            return Action::End(agent_keeps_failing(state));
        }
        if let Some(end) = self.end_if_out_of_iterations() {
            return end;
        }
        if self.limits.last_iteration.is_some_and(|last| state.iteration >= last) {
            let reason = "This session's step limit is reached, and work remains.";
            return Action::End(Ending::new(EndCause::StepLimit, reason));
        }
        action
    }
}

fn agent_keeps_failing(state: &State) -> Ending {
    let last_failure = state.prompt_context.recent_work.back().map_or("", |work| &work.summary);
    let reason = format!(
        "The agent failed {} turns in a row. The last: {}",
        state.failed_turns,
        text::one_line(last_failure, 500)
    );
    let options = vec![
        "Fix the agent (its transcripts are in the logs), then `visidog resume`".into(),
        "If it ran out of time, raise execution.turn_timeout_seconds, then `visidog resume`".into(),
        "Use another agent: `visidog resume --agent NAME`".into(),
    ];
    Ending::blocked(EndCause::NeedsHuman, reason, options)
}
