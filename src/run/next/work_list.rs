//! What comes next in a work list: prove the last batch, park what has failed too often, and hand out the next.

use super::action::Action;
use super::commit;
use super::send_back::{self, MAKE_GREEN};
use super::situation::Situation;
use crate::ids::ProofId;
use crate::journal::{AttemptOutcome, EndCause, Ending, Event, Item, ItemState, PhaseState, State, WorkStatus};
use crate::text;

/// A batch grows to this many items, and further only if the list would not fit the iterations that are left.
const USUAL_BATCH: usize = 50;
const LARGEST_BATCH: usize = 500;
/// A batch goes into one environment variable, and Linux allows 128 kB.
const MAX_BATCH_BYTES: usize = 100_000;
/// After this many turns in a row that ask a question and get no item done, the question goes to the user.
const MAX_BLOCKED_TURNS: u32 = 3;

/// Blocks the run if the list has no items, which must not pass for a finished list.
pub fn empty_list(state: &State) -> Option<Ending> {
    let result = state.result(state.tree, &state.goal.work_list()?.id)?;
    if result.passed || !state.work_list.items.is_empty() {
        return None;
    }
    let reason = format!("There is nothing to work through: {}.", result.why);
    let options = vec![
        "Correct the `Items:` command, so that it prints one item a line and exits 0, then run again".into(),
        "If the work is done already, delete the goal".into(),
    ];
    Some(Ending::blocked(EndCause::Environment, reason, options))
}

/// Whether this is the phase that works through the list.
pub fn belongs_to(state: &State, phase_state: &PhaseState) -> bool {
    state.work_list_phase() == Some(phase_state.phase.number)
}

/// Returns `None` while the phase has steps to do, and once every item has passed.
pub fn action(situation: Situation, phase_state: &PhaseState) -> Option<Action> {
    let state = situation.state;
    let list = &state.work_list;
    let has_steps = phase_state.has_pending_steps() || phase_state.needs_plan();
    if !belongs_to(state, phase_state) || has_steps || phase_state.lane.is_some() {
        return None;
    }
    if !list.unproved_batches.is_empty() {
        let items = list.unproved_batches.iter().flat_map(|work| work.items.clone()).collect();
        return Some(Action::ProveItems { items, enough_failures: usize::MAX });
    }
    let exhausted = names(list.items.iter().filter(|item| item.is_exhausted()));
    if !exhausted.is_empty() {
        return Some(Action::Park(exhausted));
    }

    let list_id = &state.goal.work_list()?.id;
    let green: Vec<ProofId> = state
        .proofs
        .must_stay_green
        .iter()
        .filter(|id| *id != list_id && state.goal.proof(id).is_some())
        .cloned()
        .collect();
    if let Some(action) = situation.prove(None, &green).or_else(|| commit::after_step(situation, phase_state)) {
        return Some(action);
    }
    let has_items = |item_state| list.with_state(item_state).next().is_some();
    if has_items(ItemState::Open) {
        return Some(ask_user(state, phase_state).unwrap_or_else(|| next_batches(situation, phase_state)));
    }
    if has_items(ItemState::Parked) {
        return Some(situation.prove_all().unwrap_or_else(|| end_with_parked(situation, phase_state, &green)));
    }
    None
}

fn ask_user(state: &State, phase_state: &PhaseState) -> Option<Action> {
    let WorkStatus::Blocked(ending) = &phase_state.last_work.as_ref()?.status else { return None };
    if state.work_list.blocked_turns < MAX_BLOCKED_TURNS {
        return None;
    }
    Some(Action::Record(Event::PhaseBlocked { phase: phase_state.phase.number, ending: ending.clone() }))
}

fn next_batches(situation: Situation, phase_state: &PhaseState) -> Action {
    let list = &situation.state.work_list;
    let jobs = parallel_batches(situation);
    let max_size = max_batch_size(situation.state);
    let size = list.batch_size().min(max_size);
    let (untried, tried): (Vec<&Item>, Vec<&Item>) = list.with_state(ItemState::Open).partition(|item| item.tries == 0);

    // An item's last try is the stronger worker's, who gets those items together.
    let is_for_stronger = |item: &&Item| situation.limits.escalations > 0 && item.is_on_last_try();
    let (last_tries, mut retries): (Vec<&Item>, Vec<&Item>) = tried.into_iter().partition(is_for_stronger);
    let is_escalated = last_tries.len() >= size || (untried.is_empty() && retries.is_empty());
    let untried_wanted = if is_escalated {
        retries = last_tries;
        retries.truncate(size * jobs);
        0
    } else {
        // While there are untried items, retries fill at most half of the largest batch.
        let max_retries = if untried.is_empty() { size } else { size.min(max_size / 2) };
        retries.truncate(max_retries * jobs);
        size.min(max_size.saturating_sub(retries.len().div_ceil(jobs))) * jobs
    };

    // Earlier work may have done an item already, so each is proved just before it is handed out.
    let stale = names(retries.iter().copied().filter(|item| !list.still_fails(item)));
    if !stale.is_empty() {
        return Action::ProveItems { items: stale, enough_failures: usize::MAX };
    }
    let (mut failing, unproved): (Vec<&Item>, Vec<&Item>) =
        untried.into_iter().partition(|item| list.still_fails(item));
    if failing.len() < untried_wanted && !unproved.is_empty() {
        return Action::ProveItems { items: names(unproved), enough_failures: untried_wanted - failing.len() };
    }
    failing.truncate(untried_wanted);

    // Retries come last in each batch, so that they can't keep the worker from the other items.
    let mut batches = vec![Vec::new(); jobs];
    for group in [failing, retries] {
        let shares = group.chunks(group.len().div_ceil(jobs).max(1));
        for (batch, share) in batches.iter_mut().zip(shares) {
            batch.extend(names(share.iter().copied()));
        }
    }
    batches.retain(|batch| !batch.is_empty());
    let level = if is_escalated { 1 } else { 0 };
    situation.within_limits(Action::WorkItems { phase: phase_state.phase.number, batches, level })
}

/// How many batches may run side by side. After a conflict between two, they run one at a time.
fn parallel_batches(situation: Situation) -> usize {
    let Situation { state, limits } = situation;
    if state.work_list.had_conflict {
        return 1;
    }
    let left_in_session = limits.last_iteration.map_or(u32::MAX, |last| last.saturating_sub(state.iteration));
    limits.jobs.min(iterations_left(state)).min(left_in_session as usize).max(1)
}

fn max_batch_size(state: &State) -> usize {
    let list = &state.work_list;
    let iterations = state.settings.budget().max_iterations.unwrap_or(u32::MAX).max(1) as usize;
    let untried = list.with_state(ItemState::Open).filter(|item| item.tries == 0).count();
    // Half of the iterations are kept for further tries and for the finish.
    let to_fit_all = (2 * list.items.len()).div_ceil(iterations);
    let to_fit_untried = (2 * untried).div_ceil(iterations_left(state));
    let longest_line = list.with_state(ItemState::Open).map(|item| item.name.len() + 1).max().unwrap_or(1);
    to_fit_all.max(to_fit_untried).clamp(USUAL_BATCH, LARGEST_BATCH).min(MAX_BATCH_BYTES / longest_line)
}

/// What the budget has left, and at least one.
fn iterations_left(state: &State) -> usize {
    state.settings.budget().max_iterations.unwrap_or(u32::MAX).saturating_sub(state.iteration).max(1) as usize
}

/// Blocks the phase for its parked items. The rest is delivered, so it must pass the finish line first.
fn end_with_parked(situation: Situation, phase_state: &PhaseState, green: &[ProofId]) -> Action {
    let state = situation.state;
    let phase = phase_state.phase.number;
    let regressed = situation.red(state.tree, green);
    if !regressed.is_empty() {
        return send_back::fix_or_send_back(situation, phase_state, &regressed, MAKE_GREEN);
    }
    match state.assessment() {
        None => return Action::Assess(phase),
        Some(AttemptOutcome::HasFindings(findings)) => return send_back::for_findings(phase_state, findings),
        Some(_) => {}
    }
    if commit::has_uncommitted_work(situation) {
        return Action::Commit;
    }
    let reason = format!(
        "The list stands at {}. Parked after three failed tries: {}.",
        state.work_list.describe_progress(),
        text::list(&names(state.work_list.with_state(ItemState::Parked)), 5)
    );
    let options = [
        "Tell the agent how to do them, with `visidog resume --answer`",
        "Do them by hand (and commit them, if the rest is committed), then `visidog run` to prove it",
        "Leave them out of the `Items:` command in the contract, then `visidog run`",
    ];
    let ending = Ending::blocked(EndCause::NeedsHuman, reason, options.map(String::from).into());
    Action::Record(Event::PhaseBlocked { phase, ending })
}

fn names<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<String> {
    items.into_iter().map(|item| item.name.clone()).collect()
}
