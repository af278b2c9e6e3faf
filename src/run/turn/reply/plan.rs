//! Reads the phases and steps in a planner's reply.

use serde::Deserialize;
use serde_json::Value;

use super::json;
use crate::contract::{Phase, PhaseStatus, Step, StepAuthor, StepState};
use crate::ids::CriterionId;
use crate::text::one_line;

const MAX_STEP_LENGTH: usize = 1000;

#[derive(Deserialize)]
struct PlanReply {
    phases: Vec<PlannedPhase>,
}

#[derive(Deserialize)]
struct PlannedPhase {
    name: String,
    criteria: Option<Vec<String>>,
    /// The numbers or names of earlier phases.
    after: Option<Vec<Value>>,
    steps: Option<Value>,
}

#[derive(Deserialize)]
struct StepsReply {
    steps: Vec<String>,
}

/// `ids` are the criteria that a phase may name.
pub fn master_plan(prompt: &str, reply: &str, ids: &[CriterionId]) -> Result<Vec<Phase>, String> {
    let plan: PlanReply = json::parse_reply(prompt, reply)?;
    let mut phases = Vec::new();
    for (number, planned) in (0..).zip(plan.phases) {
        phases.push(read_phase(planned, number, &phases, ids)?);
    }
    if phases.is_empty() {
        return Err("give at least one phase.".into());
    }
    Ok(phases)
}

pub fn steps(prompt: &str, reply: &str) -> Result<Vec<String>, String> {
    let plan: StepsReply = json::parse_reply(prompt, reply)?;
    Ok(json::tidy_lines(plan.steps, usize::MAX, MAX_STEP_LENGTH))
}

fn read_phase(planned: PlannedPhase, number: u32, earlier: &[Phase], ids: &[CriterionId]) -> Result<Phase, String> {
    let mut criteria = Vec::new();
    for named in planned.criteria.unwrap_or_default() {
        let Some(id) = ids.iter().find(|id| id.eq_ignore_ascii_case(named.trim())) else {
            let named = one_line(&named, 40);
            return Err(format!(
                "phase {number} names the criterion `{named}`, but there are only: {}.",
                ids.join(", ")
            ));
        };
        criteria.push(id.clone());
    }

    let after = match &planned.after {
        Some(references) => read_dependencies(references, number, earlier)?,
        None => Vec::from_iter(number.checked_sub(1)),
    };
    let name = one_line(&planned.name, 120);
    if name.is_empty() {
        return Err("every phase needs a name.".into());
    }

    // Steps in any other form than a list of texts are left to the phase planner.
    let texts: Vec<String> = planned.steps.and_then(|steps| serde_json::from_value(steps).ok()).unwrap_or_default();
    let steps: Vec<Step> = json::tidy_lines(texts, usize::MAX, MAX_STEP_LENGTH)
        .into_iter()
        .map(|text| Step { text, state: StepState::Pending, author: StepAuthor::Planner })
        .collect();
    let status = if steps.is_empty() { PhaseStatus::Pending } else { PhaseStatus::Planned };
    Ok(Phase { number, name, criteria, depends_on: after, status, steps })
}

fn read_dependencies(references: &[Value], number: u32, earlier: &[Phase]) -> Result<Vec<u32>, String> {
    let mut numbers = Vec::new();
    for reference in references {
        let reference = reference.as_str().map_or_else(|| reference.to_string(), String::from);
        let Some(phase) = earlier.iter().find(|phase| phase.number.to_string() == reference || phase.name == reference)
        else {
            return Err(format!(
                "`after` of phase {number} may hold only the numbers of earlier phases, counted from 0."
            ));
        };
        numbers.push(phase.number);
    }
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}
