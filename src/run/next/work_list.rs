//! What comes next in a work list: prove the last batch, park what has failed too often, and hand out the next.

use super::{Action, Situation};
use crate::ids::ProofId;
use crate::journal::{Cause, Ending, Event, Fate, Item, ItemState, PhaseState, WorkStatus};
use crate::text;

/// A batch grows to this many items, and further only if the list would not fit the iterations that are left.
const USUAL_BATCH: usize = 50;
const LARGEST_BATCH: usize = 500;
/// A batch goes into one environment variable, and Linux allows 128 kB.
const BATCH_BYTES: usize = 100_000;
/// Turns in a row that may ask a question and get no item done, before the question goes to a person.
const BLOCKED_TURNS: u32 = 3;

impl Situation<'_> {
    /// An empty list must not pass for a finished one.
    pub(super) fn unusable_list(self) -> Option<Action> {
        let state = self.state;
        let result = state.result(state.tree, &state.outline.work_list()?.id)?;
        if result.passed || !state.list.items.is_empty() {
            return None;
        }
        let reason = format!("There is nothing to work through: {}.", result.why);
        let options = vec![
            "Correct the `Items:` command, so that it prints one item a line and exits 0, then run again".into(),
            "If the work is done already, delete the goal".into(),
        ];
        Some(Action::End(Ending::blocked(Cause::Environment, reason, options)))
    }

    pub(super) fn has_list(self, phase_state: &PhaseState) -> bool {
        self.state.phase_with_list() == Some(phase_state.phase.number)
    }

    /// `None` once every item has passed, and while the phase has steps to do.
    pub(super) fn work_through_list(self, phase_state: &PhaseState) -> Option<Action> {
        let state = self.state;
        let list = &self.state.list;
        if !self.has_list(phase_state)
            || phase_state.has_pending()
            || phase_state.needs_plan()
            || phase_state.lane.is_some()
        {
            return None;
        }
        if !list.unproved.is_empty() {
            let items = list.unproved.iter().flat_map(|work| work.items.clone()).collect();
            return Some(Action::ProveItems { items, enough_failures: usize::MAX });
        }
        let exhausted = names(list.items.iter().filter(|item| item.is_exhausted()));
        if !exhausted.is_empty() {
            return Some(Action::Park(exhausted));
        }
        let list_id = &state.outline.work_list()?.id;
        let green = || state.proofs.green.iter().filter(|id| *id != list_id && state.outline.label(id).is_some());
        if let Some(action) = self.prove(None, green()).or_else(|| self.commit_step(phase_state)) {
            return Some(action);
        }
        if list.with_state(ItemState::Open).next().is_some() {
            return Some(self.question(phase_state).unwrap_or_else(|| self.next_batches(phase_state)));
        }
        list.with_state(ItemState::Parked).next()?;
        Some(self.prove_all().unwrap_or_else(|| self.end_with_parked(phase_state, &self.red(state.tree, green()))))
    }

    fn question(self, phase_state: &PhaseState) -> Option<Action> {
        let WorkStatus::Blocked(ending) = &phase_state.last_work.as_ref()?.status else { return None };
        let blocked = Event::PhaseBlocked { phase: phase_state.phase.number, ending: ending.clone() };
        (self.state.list.blocked_turns >= BLOCKED_TURNS).then_some(Action::Record(blocked))
    }

    fn next_batches(self, phase_state: &PhaseState) -> Action {
        let state = self.state;
        let list = &self.state.list;
        let last = state.terms.budget().max_iterations.unwrap_or(u32::MAX);
        let left = last.saturating_sub(state.iteration).max(1) as usize;
        let left_in_session = self.limits.last_iteration.map_or(u32::MAX, |last| last.saturating_sub(state.iteration));
        let jobs = if list.had_conflict { 1 } else { self.limits.jobs.min(left).min(left_in_session as usize).max(1) };
        let (new, tried): (Vec<&Item>, Vec<&Item>) = list.with_state(ItemState::Open).partition(|item| item.tries == 0);
        let longest = new.iter().chain(&tried).map(|item| item.name.len() + 1).max().unwrap_or(1);
        // Half of the iterations are left for further tries and for the finish.
        let to_fit = (2 * list.items.len()).div_ceil(last.max(1) as usize).max((2 * new.len()).div_ceil(left));
        let most = to_fit.clamp(USUAL_BATCH, LARGEST_BATCH).min(BATCH_BYTES / longest);
        let size = list.batch_size().min(most);

        // The last try is the stronger worker's, who gets those items together.
        let is_for_stronger = |item: &&Item| self.limits.escalations > 0 && item.is_on_last_try();
        let (hard, mut again): (Vec<&Item>, Vec<&Item>) = tried.into_iter().partition(is_for_stronger);
        let is_escalated = hard.len() >= size || new.is_empty() && again.is_empty();
        if is_escalated {
            again = hard;
        }
        again.truncate(if new.is_empty() || is_escalated { size * jobs } else { size.min(most / 2) * jobs });
        let wanted = if is_escalated { 0 } else { size.min(most - again.len().div_ceil(jobs).min(most)) * jobs };

        // Earlier work may have done an item already, so each is proved just before it is handed out.
        let stale = names(again.iter().copied().filter(|item| !list.still_fails(item)));
        if !stale.is_empty() {
            return Action::ProveItems { items: stale, enough_failures: usize::MAX };
        }
        let (mut failing, unknown): (Vec<&Item>, Vec<&Item>) = new.into_iter().partition(|item| list.still_fails(item));
        if failing.len() < wanted && !unknown.is_empty() {
            return Action::ProveItems { items: names(unknown), enough_failures: wanted - failing.len() };
        }
        failing.truncate(wanted);

        // Items that have failed come last, so that they can't keep the worker from the others.
        let mut batches = vec![Vec::new(); jobs];
        for group in [failing, again] {
            let chunks = group.chunks(group.len().div_ceil(jobs).max(1));
            batches.iter_mut().zip(chunks).for_each(|(batch, chunk)| batch.extend(names(chunk.iter().copied())));
        }
        batches.retain(|batch| !batch.is_empty());
        self.within_limits(Action::WorkItems {
            phase: phase_state.phase.number,
            batches,
            level: usize::from(is_escalated),
        })
    }

    /// What is delivered beside the parked items is held to the finish line too.
    fn end_with_parked(self, phase_state: &PhaseState, regressed: &[ProofId]) -> Action {
        let state = self.state;
        let phase = phase_state.phase.number;
        if !regressed.is_empty() {
            return self
                .fix(regressed)
                .unwrap_or_else(|| self.send_back_red(phase_state, regressed, super::phase::MAKE_GREEN));
        }
        match state.assessment() {
            None => return Action::Assess(phase),
            Some(Fate::Refused(objection)) => return self.send_back_broken(phase_state, objection.clone()),
            Some(_) => {}
        }
        if self.limits.commit && state.delivery.committed.unwrap_or(state.baseline.tree) != state.tree {
            return Action::Commit;
        }
        let parked = names(state.list.with_state(ItemState::Parked));
        let reason = format!(
            "The list stands at {}. These items still failed after three tries: {}.",
            state.list.progress(),
            text::list(&parked, 5)
        );
        let options = [
            "Read their errors with `visidog status`, then say how to do them with `visidog resume --answer`",
            "Do them by hand, then `visidog run` to prove it",
            "Leave them out of the `Items:` command in the contract, then `visidog run`",
        ];
        let ending = Ending::blocked(Cause::NeedsHuman, reason, options.map(String::from).into());
        Action::Record(Event::PhaseBlocked { phase, ending })
    }
}

fn names<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<String> {
    items.into_iter().map(|item| item.name.clone()).collect()
}
