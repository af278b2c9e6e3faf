//! `--infinite`: cycles of planning, working and proving, each of which is kept or rolled back.

use super::action::Action;
use super::situation::Situation;
use super::{metrics, send_back};
use crate::journal::{Cause, Ending, Event, Fate, PhaseState};
use crate::text;
use crate::workspace::Id;

/// The run ends once this many cycles in a row have left the tree as it was.
const MAX_EMPTY_CYCLES: u32 = 3;
/// How often a cycle is sent back to fix what it broke.
const MAX_REPAIRS: u32 = 2;

pub fn action(situation: Situation) -> Action {
    let state = situation.state;
    let Some((cycle, start)) = &state.infinite.cycle else { return begin_cycle(situation) };
    if cycle.needs_plan() {
        return situation.within_limits(Action::PlanPhases(vec![cycle.phase.number]));
    }
    if !is_given_up(situation, cycle)
        && let Some(step) = cycle.phase.pending().next()
    {
        return situation.within_limits(situation.work(cycle, vec![step]));
    }
    if state.tree == *start {
        return Action::Record(Event::CycleEnded { rollback: None });
    }
    situation.prove_all().unwrap_or_else(|| end_cycle(situation, cycle, *start))
}

fn is_given_up(situation: Situation, cycle: &PhaseState) -> bool {
    cycle.blocked.is_some() || cycle.is_stalled(false, situation.limits.escalations)
}

fn begin_cycle(situation: Situation) -> Action {
    let history = &situation.state.infinite;
    if situation.limits.last_cycle.is_some_and(|last| history.cycles >= last) {
        let reason = format!("The cycle limit is reached, after cycle {}.", history.cycles);
        return Action::End(Ending::new(Cause::Cycles, reason));
    }
    if history.empty_cycles >= MAX_EMPTY_CYCLES {
        let mut reason = format!("{} in a row changed nothing.", text::count(history.empty_cycles as usize, "cycle"));
        if let Some(why) = &history.rolled_back {
            reason += &format!(" The last was rolled back. {}", text::one_line(why, 600));
        }
        return Action::End(Ending::new(Cause::Cycles, reason));
    }
    situation.within_limits(Action::Record(Event::CycleStarted { number: history.cycles + 1 }))
}

/// The cycle's steps are done, and every proof has been run. `start` is the tree that it began with.
fn end_cycle(situation: Situation, cycle: &PhaseState, start: Id) -> Action {
    let state = situation.state;
    let may_repair = !is_given_up(situation, cycle) && cycle.cycle < MAX_REPAIRS;
    let repair_or_roll_back = |repair| if may_repair { repair } else { Action::RollBackCycle(start) };

    let red = situation.red(state.tree, &state.proofs.green);
    if !red.is_empty() {
        let step = "Fix the proofs that this cycle turned red";
        return situation
            .fix(&red)
            .unwrap_or_else(|| repair_or_roll_back(send_back::for_red_proofs(situation, cycle, &red, step)));
    }
    if metrics::is_plainly_worse(state, cycle) {
        return Action::RollBackCycle(start);
    }

    let Some(open) = state.open_findings() else { return Action::Finish };
    if open.failures.is_empty() {
        if matches!(state.assessment(), Some(Fate::Rejected(_))) {
            return Action::RollBackCycle(start);
        }
        if open.amendments.is_empty() && !open.flags.is_empty() && situation.current_verdict().is_none() {
            return Action::Verify;
        }
    }
    if !open.is_clear() {
        let findings =
            format!("{}\n\nIn this mode nobody can approve a change, so it must be undone.", open.in_words());
        return repair_or_roll_back(send_back::for_findings(cycle, &findings));
    }
    if let Some(refusal) = &state.delivery.commit_refusal {
        return repair_or_roll_back(send_back::for_findings(cycle, refusal));
    }
    if situation.limits.commits && state.delivery.committed != Some(state.tree) {
        return Action::Commit;
    }
    Action::Record(Event::CycleEnded { rollback: None })
}
