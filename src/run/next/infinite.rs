//! `--infinite`: cycles of planning, working and proving, each of which is kept or rolled back.

use super::action::Action;
use super::situation::Situation;
use super::{metrics, send_back};
use crate::journal::{AttemptOutcome, CurrentCycle, EndCause, Ending, Event, PhaseState};
use crate::text;
use crate::workspace::ObjectId;

/// The run ends once this many cycles in a row have left the tree as it was.
const MAX_EMPTY_CYCLES: u32 = 3;
/// How often a cycle is sent back to fix what it broke.
const MAX_REPAIRS: u32 = 2;

pub fn action(situation: Situation) -> Action {
    let state = situation.state;
    let Some(CurrentCycle { phase_state: cycle, start_tree: start }) = &state.cycles.current else {
        return begin_cycle(situation);
    };
    if cycle.needs_plan() {
        return situation.within_limits(Action::PlanPhases(vec![cycle.phase.number]));
    }
    if !is_given_up(situation, cycle)
        && let Some(step) = cycle.phase.pending_steps().next()
    {
        return situation.within_limits(situation.work(cycle, vec![step]));
    }
    if state.tree == *start {
        return Action::Record(Event::CycleEnded { rollback: None });
    }
    situation.prove_all().unwrap_or_else(|| end_cycle(situation, cycle, *start))
}

fn is_given_up(situation: Situation, cycle: &PhaseState) -> bool {
    cycle.blocked.is_some() || cycle.is_stalled(situation.limits.escalations)
}

fn begin_cycle(situation: Situation) -> Action {
    let history = &situation.state.cycles;
    if situation.limits.last_cycle.is_some_and(|last| history.started >= last) {
        let reason = format!("The cycle limit is reached, after cycle {}.", history.started);
        return Action::End(Ending::new(EndCause::Cycles, reason));
    }
    if history.empty_cycles >= MAX_EMPTY_CYCLES {
        let mut reason = format!("{} in a row changed nothing.", text::count(history.empty_cycles as usize, "cycle"));
        if let Some(why) = &history.rollback_reason {
            reason += &format!(" The last was rolled back. {}", text::one_line(why, 600));
        }
        return Action::End(Ending::new(EndCause::Cycles, reason));
    }
    situation.within_limits(Action::Record(Event::CycleStarted { number: history.started + 1 }))
}

/// The cycle's steps are done, and every proof has been run. `start` is the tree that it began with.
fn end_cycle(situation: Situation, cycle: &PhaseState, start: ObjectId) -> Action {
    let state = situation.state;
    let may_repair = !is_given_up(situation, cycle) && cycle.times_reopened < MAX_REPAIRS;
    let repair_or_roll_back = |repair| if may_repair { repair } else { Action::RollBackCycle(start) };

    let red = situation.red(state.tree, &state.proofs.must_stay_green);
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
        if matches!(state.assessment(), Some(AttemptOutcome::Rejected(_))) {
            return Action::RollBackCycle(start);
        }
        if open.amendments.is_empty() && !open.flags.is_empty() && situation.current_verdict().is_none() {
            return Action::Verify;
        }
    }
    if !open.is_clear() {
        let findings =
            format!("{}\n\nIn this mode nobody can approve a change, so it must be undone.", open.describe());
        return repair_or_roll_back(send_back::for_findings(cycle, &findings));
    }
    if let Some(refusal) = &state.delivery.commit_refusal {
        return repair_or_roll_back(send_back::for_findings(cycle, refusal));
    }
    if situation.limits.commits && state.delivery.committed_tree != Some(state.tree) {
        return Action::Commit;
    }
    Action::Record(Event::CycleEnded { rollback: None })
}
