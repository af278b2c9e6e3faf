//! What comes next within the plan's phases.

use std::sync::Arc;

use super::{Action, Situation};
use crate::config::Review;
use crate::ids::ProofId;
use crate::journal::{Cause, Ending, Event, PhaseState, Scope, Verdict, Work, WorkStatus};
use crate::text;
use crate::workspace::Id;

pub(super) const MAKE_GREEN: &str = "Make the failing proofs pass";

impl Situation<'_> {
    /// `None` once every phase is complete.
    pub(super) fn phases(self) -> Option<Action> {
        let state = self.state;
        let is_done = |number: &u32| state.phase_state(*number).is_none_or(PhaseState::is_complete);
        let open = || state.phase_states.iter().filter(|phase_state| !phase_state.is_complete());
        let ready: Vec<&PhaseState> = open()
            .filter(|phase_state| phase_state.blocked.is_none() && phase_state.phase.after.iter().all(is_done))
            .collect();
        // A phase that was sent back comes first, or each merged phase would be sent back for the same failure.
        let Some(first) = ready.iter().min_by_key(|phase_state| (phase_state.cycle == 0, phase_state.has_pending()))
        else {
            let stuck = open().next()?;
            let blocked = open().find_map(|phase_state| phase_state.blocked.clone());
            let ending = blocked.map(|ending| ending.offering(self.exemption())).unwrap_or_else(|| {
                let reason = format!("Phase {} waits for a phase that waits for it.", stuck.phase.number);
                Ending::blocked(
                    Cause::NeedsHuman,
                    reason,
                    vec!["Correct the Dependencies sections of the phase files, then `visidog resume`".into()],
                )
            });
            // The report should show where the tree stands.
            return Some(self.prove(None, state.outline.required()).unwrap_or(Action::End(ending)));
        };

        // What a blocked phase has left red must be known, so that the others are not blamed for it.
        if let Some(prove) = self.blocked_on().find(|tree| *tree == state.tree).and_then(|_| self.prove_all()) {
            return Some(prove);
        }
        let action = self.in_phase(first);
        let independent = ready.iter().filter(|phase_state| {
            phase_state.has_pending()
                && state.pushed(phase_state).is_empty()
                && !(phase_state.needs_plan()
                    || phase_state.awaits_repair()
                    || phase_state.is_stalled(true, self.limits.escalations))
        });
        let independent: Vec<u32> = independent.map(|phase_state| phase_state.phase.number).collect();
        let fork = matches!(action, Action::Work { .. }) && self.limits.jobs > 1 && independent.len() > 1;
        Some(if fork { Action::Fork(independent) } else { action })
    }

    /// The trees on which phases became blocked.
    fn blocked_on(self) -> impl Iterator<Item = Id> {
        let blocked = self.state.phase_states.iter().filter(|phase_state| phase_state.blocked.is_some());
        blocked.filter_map(|phase_state| Some(phase_state.last_work.as_ref()?.edit.after))
    }

    /// `None` when the lane has gone as far as it can before being merged.
    pub fn in_lane(self, phase: u32) -> Option<Action> {
        let phase_state = self.state.phase_state(phase).filter(|phase_state| phase_state.blocked.is_none())?;
        if !phase_state.has_pending() {
            return self
                .prove(Some(phase), self.state.proofs_of_phase(phase_state).iter())
                .or_else(|| self.review_step(phase_state));
        }
        let action = self.in_phase(phase_state);
        matches!(
            action,
            Action::Prove { .. } | Action::Work { .. } | Action::Review(_) | Action::Record(Event::StepsProved { .. })
        )
        .then_some(action)
    }

    fn in_phase(self, phase_state: &PhaseState) -> Action {
        let state = self.state;
        let phase = phase_state.phase.number;
        if let Some(action) = self.work_through_list(phase_state) {
            return action;
        }
        let own: Vec<ProofId> = state.outline.proofs_of(&phase_state.phase.criteria).cloned().collect();
        let at_end = !phase_state.has_pending() && !phase_state.needs_plan();
        let mut due = if at_end || phase_state.awaits_repair() && phase_state.lane.is_none() {
            let all = state.outline.proofs.iter().map(|proof| proof.id.clone()).collect();
            &(if at_end { all } else { state.needed() }) - &state.left_to_others(phase_state)
        } else {
            state.proofs_of_phase(phase_state)
        };
        // A whole list takes long to prove, and its batches are proved as they go.
        if let Some(list) = state.outline.work_list().filter(|_| !(at_end && self.has_list(phase_state))) {
            due.remove(&list.id);
        }
        if let Some(action) = self.prove(Some(phase), due.iter()).or_else(|| self.judge_attempt(phase_state)) {
            return action;
        }
        let own_red = self.red(state.tree_of(Some(phase)), &own);
        let turned_green = phase_state.was_red && own_red.is_empty();
        // It failed after doing the work, or found nothing to do once a person had stepped in.
        let is_unreported = |work: &Arc<Work>| match work.status {
            WorkStatus::Failed => work.edit.files > 0,
            WorkStatus::Partial => work.edit.files == 0,
            _ => false,
        };
        if turned_green && phase_state.last_work.as_ref().is_some_and(is_unreported) {
            return Action::Record(Event::StepsProved { phase });
        }
        if let Some(action) = self.review_step(phase_state).or_else(|| self.commit_step(phase_state)) {
            return action;
        }
        if at_end {
            return self.close(phase_state, &own);
        }
        let red = self.red(state.tree_of(Some(phase)), &due);
        if phase_state.is_stalled(!red.is_empty(), self.limits.escalations) {
            return self.stall(phase_state, &red);
        }
        let steps = phase_state.phase.pending().take(if turned_green { usize::MAX } else { 1 }).collect();
        self.within_limits(if phase_state.needs_plan() {
            Action::PlanPhases(vec![phase])
        } else {
            self.work(phase_state, steps)
        })
    }

    pub(super) fn is_last(self, phase_state: &PhaseState) -> bool {
        self.state
            .phase_states
            .iter()
            .all(|other| other.is_complete() || other.phase.number == phase_state.phase.number)
    }

    /// The final verifier stands in for the review of the very last step.
    fn review_step(self, phase_state: &PhaseState) -> Option<Action> {
        let done = phase_state.last_work.as_ref().is_some_and(|work| work.status == WorkStatus::Done);
        let due =
            self.limits.review == Review::Step && done && phase_state.review.is_none() && !phase_state.needs_plan();
        (due && !phase_state.awaits_repair() && (phase_state.has_pending() || !self.is_last(phase_state)))
            .then_some(Action::Review(Scope::Step(phase_state.phase.number)))
    }

    /// A step is committed once it is done and has turned nothing red.
    pub(super) fn commit_step(self, phase_state: &PhaseState) -> Option<Action> {
        let state = self.state;
        if let Some(refusal) = &state.delivery.commit_refusal {
            return Some(self.send_back(
                phase_state,
                refusal.clone(),
                crate::proof::excerpt::signature(refusal),
                "Make the commit pass: fix what its refusal names",
            ));
        }
        let due = self.limits.commit
            && state.delivery.commit_due
            && phase_state.lane.is_none()
            && self.is_fit_to_commit(phase_state)
            && !state.phase_states.iter().any(PhaseState::awaits_repair);
        (due && self.red(state.tree, &state.proofs.green).is_empty()).then_some(Action::Commit)
    }

    /// The phase's steps are done, and every proof has been run.
    fn close(self, phase_state: &PhaseState, own: &[ProofId]) -> Action {
        let state = self.state;
        let phase = phase_state.phase.number;
        let last = self.is_last(phase_state);
        let needed = state.needed();
        let inherited: Vec<ProofId> = self.blocked_on().flat_map(|tree| self.red(tree, &state.proofs.green)).collect();
        let must_pass =
            |id: &&ProofId| last || own.contains(id) || state.proofs.green.contains(*id) && !inherited.contains(id);
        let red = self.red(state.tree, needed.iter().filter(must_pass));
        if !red.is_empty() {
            let passed_alone = |id: &ProofId| {
                phase_state
                    .last_work
                    .as_ref()
                    .and_then(|work| state.result(work.edit.after, id))
                    .is_some_and(|result| result.passed)
            };
            let broken_by_merge =
                phase_state.merged && red.iter().all(|id| state.proofs.green.contains(id) || passed_alone(id));
            let repair = if broken_by_merge {
                "Phases that ran side by side were merged, and the merged tree fails its proofs: make their work fit together"
            } else if red.iter().all(|id| state.pushed(phase_state).contains(id)) {
                "Move the number towards its target, by the next most promising change"
            } else {
                MAKE_GREEN
            };
            return self.fix(&red).unwrap_or_else(|| self.send_back_red(phase_state, &red, repair));
        }

        let judged =
            state.outline.criteria.iter().any(|claim| claim.judged && phase_state.phase.criteria.contains(&claim.id));
        let reviewed = phase_state.review.as_ref().filter(|review| review.scope == Scope::Phase(phase));
        match reviewed {
            Some(review) if !review.verified => self.send_back_remaining(phase_state, review),
            None if !last && (judged || self.limits.review == Review::Phase) => Action::Review(Scope::Phase(phase)),
            _ => Action::Record(Event::PhaseCompleted { phase }),
        }
    }

    pub(super) fn describe_red(self, red: &[ProofId]) -> String {
        let line = |id: &ProofId| {
            Some(format!("{} fails ({})", self.state.outline.name(id), self.state.result(self.state.tree, id)?.why))
        };
        text::list(&red.iter().filter_map(line).collect::<Vec<_>>(), 5)
    }

    pub(super) fn send_back_red(self, phase_state: &PhaseState, red: &[ProofId], repair: &str) -> Action {
        self.send_back(
            phase_state,
            format!("The steps were done, but {}.", self.describe_red(red)),
            String::new(),
            repair,
        )
    }

    pub(super) fn send_back_remaining(self, phase_state: &PhaseState, verdict: &Verdict) -> Action {
        let failure = format!("The verifier found work remaining:\n- {}", verdict.remaining.join("\n- "));
        self.send_back(
            phase_state,
            failure,
            text::sha256(verdict.remaining.concat()),
            "Do the work that the verifier found remaining",
        )
    }

    pub(super) fn send_back(
        self,
        phase_state: &PhaseState,
        failure: String,
        signature: String,
        repair: &str,
    ) -> Action {
        let failure = text::clip(&failure, 6000);
        let signature = signature.chars().take(16).collect();
        Action::Record(Event::Reopened {
            phase: phase_state.phase.number,
            failure,
            signature,
            repair: Some(repair.into()),
        })
    }

    /// Plan again once, then ask a person.
    fn stall(self, phase_state: &PhaseState, red: &[ProofId]) -> Action {
        let state = self.state;
        let phase = phase_state.phase.number;
        // The worker may only have failed to say that it is done.
        if red.is_empty() && !state.was_sent_back && phase_state.lane.is_none() {
            if let Some(prove) = self.prove(None, (&state.needed() - &state.left_to_others(phase_state)).iter()) {
                return prove;
            }
            if self.is_all_green() {
                return self.finish();
            }
        }
        if !phase_state.replanned {
            return Action::Record(Event::Stalled { phase });
        }
        let mut reason =
            format!("Phase {phase} ({}) has stalled: no progress, even after a new plan.", phase_state.phase.name);
        match &phase_state.failure {
            Some(failure) => {
                reason += &format!(
                    " {}",
                    text::one_line(failure.lines().next().filter(|line| !line.ends_with(':')).unwrap_or(failure), 700)
                )
            }
            None if !red.is_empty() => reason += &format!(" {}.", self.describe_red(red)),
            None => {}
        }
        if let Some(reverted) = phase_state.last_work.as_ref().and_then(|work| work.edit.reverted.first()) {
            reason += &format!(" Its last change to {} was reverted, as {}.", reverted.path, reverted.why);
        }
        if let Some(work) = phase_state.last_work.as_ref().filter(|work| !work.summary.is_empty()) {
            reason += &format!(" The worker last said: {}", text::one_line(&work.summary, 500));
        }
        Action::Record(Event::PhaseBlocked { phase, ending: Ending::blocked(Cause::NeedsHuman, reason, Vec::new()) })
    }

    /// The option to let the goal change what intake foresaw.
    fn exemption(self) -> Option<String> {
        let state = self.state;
        let globs = state.suggested_may_edit.iter().filter(|glob| !state.terms.may_edit.contains(glob));
        let flags: String =
            globs.filter_map(|glob| Some(format!(" --may-edit {}", shlex::try_quote(glob).ok()?))).collect();
        (!flags.is_empty()).then(|| {
            format!("If the goal is meant to change tests or settings, approve that in advance: `visidog resume --until-complete{flags}`")
        })
    }
}
