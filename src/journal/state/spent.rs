//! What a run has spent: time, turns, tokens and money.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::agent::Usage;
use crate::config::Role;
use crate::journal::{Event, Record};

#[derive(Clone, Debug, Default)]
pub struct Spent {
    pub clock_ms: u64,
    pub by_activity_ms: BTreeMap<Activity, u64>,
    /// How many turns have started.
    pub turns: u32,
    /// The turns that have started and not ended, by number.
    pub open_turns: BTreeMap<u32, OpenTurn>,
    pub usage: Usage,
    /// How many turns have an unknown cost.
    unpriced_turns: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct OpenTurn {
    pub role: Role,
    pub phase: Option<u32>,
    pub iteration: u32,
    /// The run's clock when the turn started.
    pub started_ms: u64,
}

/// What time is spent on. The names are keys in the time log, which has goal-mode's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Intake,
    MasterPlan,
    PhasePlan,
    Worker,
    Verifier,
    /// Running proofs.
    VerifyCommands,
    /// visidog's own work.
    Orchestration,
    /// The `fix` commands of checks.
    Other,
}

impl From<Role> for Activity {
    fn from(role: Role) -> Self {
        match role {
            Role::Intake => Activity::Intake,
            Role::Planner => Activity::MasterPlan,
            Role::PhasePlanner => Activity::PhasePlan,
            Role::Worker => Activity::Worker,
            Role::Verifier => Activity::Verifier,
        }
    }
}

impl Spent {
    pub(in crate::journal) fn apply(&mut self, record: &Record) {
        self.clock_ms = record.clock_ms;
        match &record.event {
            Event::TurnStarted { turn, role, phase, iteration, .. } => {
                self.turns = self.turns.max(*turn);
                let open = OpenTurn { role: *role, phase: *phase, iteration: *iteration, started_ms: record.clock_ms };
                self.open_turns.insert(*turn, open);
            }
            Event::TurnEnded(turn) => {
                let usage = &turn.usage;
                self.open_turns.remove(&turn.turn);
                self.add_time(turn.role.into(), turn.ms);
                self.usage.add(usage);
                let is_refused = turn.failure.as_ref().is_some_and(|failure| failure.kind.is_refusal());
                let was_free = is_refused && usage.tokens() == 0;
                if usage.cost_usd.is_none() && !was_free {
                    self.unpriced_turns += 1;
                }
            }
            Event::Proved(proved) => self.add_time(Activity::VerifyCommands, proved.ms),
            Event::Rehearsed { ms, .. } | Event::BaselinesMeasured { ms, .. } => {
                self.add_time(Activity::VerifyCommands, *ms)
            }
            Event::FinishLineRan(report) | Event::TreeAssessed { report, .. } => {
                self.add_time(Activity::VerifyCommands, report.ms)
            }
            Event::FixerRan { ms, .. } => self.add_time(Activity::Other, *ms),
            Event::SessionEnded { .. } => self.open_turns.clear(),
            _ => {}
        }
    }

    /// The whole cost in dollars, if every turn's cost is known.
    pub fn cost(&self) -> Option<f64> {
        if self.unpriced_turns == 0 { Some(self.usage.cost_usd.unwrap_or(0.0)) } else { None }
    }

    fn add_time(&mut self, activity: Activity, ms: u64) {
        let spent = self.by_activity_ms.entry(activity).or_default();
        *spent = spent.saturating_add(ms);
    }
}
