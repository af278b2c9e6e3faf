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
    pub turns: u32,
    pub open_turns: BTreeMap<u32, OpenTurn>,
    pub usage: Usage,

    /// Turns whose cost is not known.
    unpriced_turns: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct OpenTurn {
    pub role: Role,
    pub phase: Option<u32>,
    pub iteration: u32,
    pub started_ms: u64,
}

/// goal-mode's names for where the time goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Intake,
    MasterPlan,
    PhasePlan,
    Worker,
    Verifier,
    VerifyCommands,
    Orchestration,
    /// Fixers.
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
                self.unpriced_turns += u32::from(usage.cost_usd.is_none() && !(is_refused && usage.tokens() == 0));
            }
            Event::Proved(proved) => self.add_time(Activity::VerifyCommands, proved.ms),
            Event::Rehearsed { ms, .. } | Event::BaselinesMeasured { ms, .. } => {
                self.add_time(Activity::VerifyCommands, *ms)
            }
            Event::Gated(report) | Event::Assessed { report, .. } => self.add_time(Activity::VerifyCommands, report.ms),
            Event::Fixed { ms, .. } => self.add_time(Activity::Other, *ms),
            Event::Ended { .. } => self.open_turns.clear(),
            _ => {}
        }
    }

    /// The whole cost, if every turn's is known.
    pub fn cost(&self) -> Option<f64> {
        (self.unpriced_turns == 0).then(|| self.usage.cost_usd.unwrap_or(0.0))
    }

    fn add_time(&mut self, activity: Activity, ms: u64) {
        let spent = self.by_activity_ms.entry(activity).or_default();
        *spent = spent.saturating_add(ms);
    }
}
