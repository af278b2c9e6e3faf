//! What each agent cost, and what it got done.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::View;
use super::view::dollars;
use crate::agent::Usage;
use crate::journal::{Event, Outcome, WorkStatus};
use crate::text::count;

#[derive(Default)]
pub struct AgentTotal {
    pub name: String,
    pub turns: usize,
    /// The steps that it finished, and that did not come back.
    pub solved: usize,
    pub usage: Usage,
}

/// In the order of their first turns.
pub fn totals(view: &View) -> Vec<AgentTotal> {
    let mut totals: Vec<AgentTotal> = Vec::new();
    // By phase: who did its last steps, and how many.
    let mut last: HashMap<u32, (usize, usize)> = HashMap::new();
    for record in view.records {
        match &record.event {
            Event::TurnEnded(turn) if !turn.agent.is_empty() => {
                let index = totals.iter().position(|total| total.name == turn.agent).unwrap_or(totals.len());
                if index == totals.len() {
                    totals.push(AgentTotal { name: turn.agent.clone(), ..AgentTotal::default() });
                }
                totals[index].turns += 1;
                totals[index].usage.add(&turn.usage);
                if let Outcome::Work(work) = &turn.outcome {
                    let steps = if work.status == WorkStatus::Done { work.steps.len() } else { 0 };
                    totals[index].solved += steps;
                    last.insert(work.phase, (index, steps));
                }
            }
            Event::Reopened { phase, .. } => {
                last.remove(phase).into_iter().for_each(|(index, steps)| totals[index].solved -= steps);
            }
            _ => {}
        }
    }
    totals
}

impl AgentTotal {
    pub fn cost_in_words(&self) -> String {
        self.usage.cost_usd.map_or("unknown".into(), dollars)
    }

    pub fn in_words(&self) -> String {
        let turns = count(self.turns, "turn");
        let solved = count(self.solved, "step");
        format!("{}: {turns}, {solved} solved, cost {}", self.name, self.cost_in_words())
    }

    pub fn json(&self) -> Value {
        json!({
            "name": self.name,
            "turns": self.turns,
            "steps_solved": self.solved,
            "tokens": self.usage.tokens(),
            "cost_usd": self.usage.cost_usd,
        })
    }
}
