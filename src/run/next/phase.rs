//! What comes next within the plan's phases.

use std::sync::Arc;

use super::{Action, Situation};
use crate::config::Review;
use crate::journal::{Cause, Ending, Event, Scope, Track, Verdict, Work, WorkStatus};
use crate::text;
use crate::workspace::Id;

pub(super) const MAKE_GREEN: &str = "Make the failing proofs pass";

impl Situation<'_> {
    /// `None` once every phase is complete.
    pub(super) fn phases(self) -> Option<Action> {
        let state = self.state;
        let is_done = |number: &u32| state.track(*number).is_none_or(Track::is_complete);
        let open = || state.tracks.iter().filter(|track| !track.is_complete());
        let ready: Vec<&Track> =
            open().filter(|track| track.blocked.is_none() && track.phase.after.iter().all(is_done)).collect();
        // A phase that was sent back comes first, or each merged phase would be sent back for the same failure.
        let Some(first) = ready.iter().min_by_key(|track| (track.cycle == 0, track.has_pending())) else {
            let stuck = open().next()?;
            let blocked = open().find_map(|track| track.blocked.clone());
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
        let independent = ready.iter().filter(|track| {
            track.has_pending()
                && state.pushed(track).is_empty()
                && !(track.needs_plan() || track.awaits_repair() || track.is_stalled(true, self.limits.escalations))
        });
        let independent: Vec<u32> = independent.map(|track| track.phase.number).collect();
        let fork = matches!(action, Action::Work { .. }) && self.limits.jobs > 1 && independent.len() > 1;
        Some(if fork { Action::Fork(independent) } else { action })
    }

    /// The trees on which phases became blocked.
    fn blocked_on(self) -> impl Iterator<Item = Id> {
        let blocked = self.state.tracks.iter().filter(|track| track.blocked.is_some());
        blocked.filter_map(|track| Some(track.last_work.as_ref()?.edit.after))
    }

    /// `None` when the lane has gone as far as it can before being merged.
    pub fn in_lane(self, phase: u32) -> Option<Action> {
        let track = self.state.track(phase).filter(|track| track.blocked.is_none())?;
        if !track.has_pending() {
            return self
                .prove(Some(phase), self.state.proofs_of_phase(track).iter())
                .or_else(|| self.review_step(track));
        }
        let action = self.in_phase(track);
        matches!(
            action,
            Action::Prove { .. } | Action::Work { .. } | Action::Review(_) | Action::Record(Event::StepsProved { .. })
        )
        .then_some(action)
    }

    fn in_phase(self, track: &Track) -> Action {
        let (state, phase) = (self.state, track.phase.number);
        if let Some(action) = self.work_through_list(track) {
            return action;
        }
        let own: Vec<String> = state.outline.proofs_of(&track.phase.criteria).cloned().collect();
        let at_end = !track.has_pending() && !track.needs_plan();
        let mut due = if at_end || track.awaits_repair() && track.lane.is_none() {
            let all = state.outline.proofs.iter().map(|proof| proof.id.clone()).collect();
            &(if at_end { all } else { state.needed() }) - &state.left_to_others(track)
        } else {
            state.proofs_of_phase(track)
        };
        // A whole list takes long to prove, and its batches are proved as they go.
        if let Some(list) = state.outline.work_list().filter(|_| !(at_end && self.has_list(track))) {
            due.remove(&list.id);
        }
        if let Some(action) = self.prove(Some(phase), due.iter()).or_else(|| self.judge_attempt(track)) {
            return action;
        }
        let own_red = self.red(state.tree_of(Some(phase)), &own);
        let turned_green = track.was_red && own_red.is_empty();
        // It failed after doing the work, or found nothing to do once a person had stepped in.
        let is_unreported = |work: &Arc<Work>| match work.status {
            WorkStatus::Failed => work.edit.files > 0,
            WorkStatus::Partial => work.edit.files == 0,
            _ => false,
        };
        if turned_green && track.last_work.as_ref().is_some_and(is_unreported) {
            return Action::Record(Event::StepsProved { phase });
        }
        if let Some(action) = self.review_step(track).or_else(|| self.commit_step(track)) {
            return action;
        }
        if at_end {
            return self.close(track, &own);
        }
        let red = self.red(state.tree_of(Some(phase)), &due);
        if track.is_stalled(!red.is_empty(), self.limits.escalations) {
            return self.stall(track, &red);
        }
        let steps = track.phase.pending().take(if turned_green { usize::MAX } else { 1 }).collect();
        self.within_limits(if track.needs_plan() { Action::PlanPhases(vec![phase]) } else { self.work(track, steps) })
    }

    pub(super) fn is_last(self, track: &Track) -> bool {
        self.state.tracks.iter().all(|other| other.is_complete() || other.phase.number == track.phase.number)
    }

    /// The final verifier stands in for the review of the very last step.
    fn review_step(self, track: &Track) -> Option<Action> {
        let done = track.last_work.as_ref().is_some_and(|work| work.status == WorkStatus::Done);
        let due = self.limits.review == Review::Step && done && track.review.is_none() && !track.needs_plan();
        (due && !track.awaits_repair() && (track.has_pending() || !self.is_last(track)))
            .then_some(Action::Review(Scope::Step(track.phase.number)))
    }

    /// A step is committed once it is done and has turned nothing red.
    pub(super) fn commit_step(self, track: &Track) -> Option<Action> {
        let state = self.state;
        if let Some(refusal) = &state.delivery.commit_refusal {
            return Some(self.send_back(
                track,
                refusal.clone(),
                crate::proof::excerpt::signature(refusal),
                "Make the commit pass: fix what its refusal names",
            ));
        }
        let due = self.limits.commit
            && state.delivery.commit_due
            && track.lane.is_none()
            && self.is_fit_to_commit(track)
            && !state.tracks.iter().any(Track::awaits_repair);
        (due && self.red(state.tree, &state.proofs.green).is_empty()).then_some(Action::Commit)
    }

    /// The phase's steps are done, and every proof has been run.
    fn close(self, track: &Track, own: &[String]) -> Action {
        let (state, phase) = (self.state, track.phase.number);
        let (last, needed) = (self.is_last(track), state.needed());
        let inherited: Vec<String> = self.blocked_on().flat_map(|tree| self.red(tree, &state.proofs.green)).collect();
        let must_pass =
            |id: &&String| last || own.contains(id) || state.proofs.green.contains(*id) && !inherited.contains(id);
        let red = self.red(state.tree, needed.iter().filter(must_pass));
        if !red.is_empty() {
            let passed_alone = |id: &String| {
                track
                    .last_work
                    .as_ref()
                    .and_then(|work| state.result(work.edit.after, id))
                    .is_some_and(|result| result.passed)
            };
            let broken_by_merge =
                track.merged && red.iter().all(|id| state.proofs.green.contains(id) || passed_alone(id));
            let repair = if broken_by_merge {
                "Phases that ran side by side were merged, and the merged tree fails its proofs: make their work fit together"
            } else if red.iter().all(|id| state.pushed(track).contains(id)) {
                "Move the number towards its target, by the next most promising change"
            } else {
                MAKE_GREEN
            };
            return self.fix(&red).unwrap_or_else(|| self.send_back_red(track, &red, repair));
        }

        let judged =
            state.outline.criteria.iter().any(|claim| claim.judged && track.phase.criteria.contains(&claim.id));
        let reviewed = track.review.as_ref().filter(|review| review.scope == Scope::Phase(phase));
        match reviewed {
            Some(review) if !review.verified => self.send_back_remaining(track, review),
            None if !last && (judged || self.limits.review == Review::Phase) => Action::Review(Scope::Phase(phase)),
            _ => Action::Record(Event::PhaseCompleted { phase }),
        }
    }

    pub(super) fn describe_red(self, red: &[String]) -> String {
        let line = |id: &String| {
            Some(format!("{} fails ({})", self.state.outline.name(id), self.state.result(self.state.tree, id)?.why))
        };
        text::list(&red.iter().filter_map(line).collect::<Vec<_>>(), 5)
    }

    pub(super) fn send_back_red(self, track: &Track, red: &[String], repair: &str) -> Action {
        self.send_back(track, format!("The steps were done, but {}.", self.describe_red(red)), String::new(), repair)
    }

    pub(super) fn send_back_remaining(self, track: &Track, verdict: &Verdict) -> Action {
        let failure = format!("The verifier found work remaining:\n- {}", verdict.remaining.join("\n- "));
        self.send_back(
            track,
            failure,
            text::sha256(verdict.remaining.concat()),
            "Do the work that the verifier found remaining",
        )
    }

    pub(super) fn send_back(self, track: &Track, failure: String, signature: String, repair: &str) -> Action {
        let (failure, signature) = (text::clip(&failure, 6000), signature.chars().take(16).collect());
        Action::Record(Event::Reopened { phase: track.phase.number, failure, signature, repair: Some(repair.into()) })
    }

    /// Plan again once, then ask a person.
    fn stall(self, track: &Track, red: &[String]) -> Action {
        let (state, phase) = (self.state, track.phase.number);
        // The worker may only have failed to say that it is done.
        if red.is_empty() && !state.was_sent_back && track.lane.is_none() {
            if let Some(prove) = self.prove(None, (&state.needed() - &state.left_to_others(track)).iter()) {
                return prove;
            }
            if self.is_all_green() {
                return self.finish();
            }
        }
        if !track.replanned {
            return Action::Record(Event::Stalled { phase });
        }
        let mut reason =
            format!("Phase {phase} ({}) has stalled: no progress, even after a new plan.", track.phase.name);
        match &track.failure {
            Some(failure) => {
                reason += &format!(
                    " {}",
                    text::one_line(failure.lines().next().filter(|line| !line.ends_with(':')).unwrap_or(failure), 700)
                )
            }
            None if !red.is_empty() => reason += &format!(" {}.", self.describe_red(red)),
            None => {}
        }
        if let Some(reverted) = track.last_work.as_ref().and_then(|work| work.edit.reverted.first()) {
            reason += &format!(" Its last change to {} was reverted, as {}.", reverted.path, reverted.why);
        }
        if let Some(work) = track.last_work.as_ref().filter(|work| !work.summary.is_empty()) {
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
