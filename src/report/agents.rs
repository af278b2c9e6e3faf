//! Adds up what each agent cost and what it got done.

use std::collections::HashMap;
use std::fmt;

use super::View;
use super::units::dollars_or_unknown;
use crate::agent::Usage;
use crate::journal::{Event, TurnOutcome, WorkStatus};
use crate::text::count;

#[derive(Default)]
pub struct AgentTotal {
    pub name: String,
    pub turns: usize,
    /// The steps that it finished, and that were not sent back.
    pub steps_solved: usize,
    pub usage: Usage,
}

/// The steps that an agent was credited with for a phase's last turn.
struct Credit {
    agent_index: usize,
    steps: usize,
}

/// The agents come in the order of their first turns.
pub fn totals(view: &View) -> Vec<AgentTotal> {
    let mut totals: Vec<AgentTotal> = Vec::new();
    let mut last_credit_by_phase: HashMap<u32, Credit> = HashMap::new();
    for record in view.records {
        match &record.event {
            Event::TurnEnded(turn) if !turn.agent.is_empty() => {
                let agent_index = totals.iter().position(|total| total.name == turn.agent).unwrap_or(totals.len());
                if agent_index == totals.len() {
                    totals.push(AgentTotal { name: turn.agent.clone(), ..AgentTotal::default() });
                }
                let total = &mut totals[agent_index];
                total.turns += 1;
                total.usage.add(&turn.usage);
                if let TurnOutcome::Work(work) = &turn.outcome {
                    let steps = if work.status == WorkStatus::Done { work.steps.len() } else { 0 };
                    total.steps_solved += steps;
                    last_credit_by_phase.insert(work.phase, Credit { agent_index, steps });
                }
            }
            Event::PhaseReopened { phase, .. } => {
                if let Some(credit) = last_credit_by_phase.remove(phase) {
                    totals[credit.agent_index].steps_solved -= credit.steps;
                }
            }
            _ => {}
        }
    }
    totals
}

impl fmt::Display for AgentTotal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let turns = count(self.turns, "turn");
        let steps = count(self.steps_solved, "step");
        write!(f, "{}: {turns}, {steps} solved, cost {}", self.name, dollars_or_unknown(self.usage.cost_usd))
    }
}
