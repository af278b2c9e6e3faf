//! What is stored about intake's reading of a contract.

use serde::{Deserialize, Serialize};

use crate::config::Budget;
use crate::contract::{IntakeCriterion, Phase};
use crate::ids::CriterionId;
use crate::proof::ResolvedGoal;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Intake {
    /// Each criterion's text, and the name of the check that proves it.
    pub criteria: Vec<(String, Option<String>)>,
    /// Each criterion's id. Older journals have none, which means C1, C2 and so on. If the user wrote a criterion
    /// with the same id, intake only adds a proof to it.
    pub ids: Vec<CriterionId>,
    /// The indices of the criteria that demand new tests.
    pub with_new_tests: Vec<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quotes: Vec<QuotedCommand>,
    /// The user had already written criteria.
    #[serde(rename = "adds_to_written")]
    pub extends_user_criteria: bool,
    /// The limits that intake found in the contract's text.
    pub budget: Budget,
    #[serde(rename = "answers", skip_serializing_if = "Vec::is_empty")]
    pub line_readings: Vec<LineReading>,
    /// The plan, if intake gave one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<Phase>,
    /// These patterns are only shown to the user. They permit nothing.
    pub suggested_may_edit: Vec<String>,
}

/// A command that intake quoted from the contract as the proof of a criterion.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuotedCommand {
    /// An index into intake's criteria.
    pub criterion: usize,
    pub command: String,
    pub condition: String,
}

/// How intake read a line of the contract that the grammar could not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineReading {
    pub line: usize,
    pub text: String,
    /// The criteria and limits that intake made from the line.
    pub used_for: Vec<String>,
}

impl Intake {
    /// Whether intake's criteria have been written into the contract. Its plan names them, and is unusable until then.
    pub(in crate::journal) fn is_written_in(&self, goal: &ResolvedGoal) -> bool {
        let is_in_goal = |id: &CriterionId| goal.criteria.iter().any(|criterion| criterion.id == *id);
        !goal.needs_intake && self.contract_criteria().iter().all(|criterion| is_in_goal(&criterion.id))
    }

    /// The criteria in the form in which they are written into the contract.
    pub fn contract_criteria(&self) -> Vec<IntakeCriterion> {
        let mut criteria = Vec::new();
        for (index, (text, check)) in self.criteria.iter().enumerate() {
            let quote = self.quotes.iter().find(|quote| quote.criterion == index);
            criteria.push(IntakeCriterion {
                id: self.ids.get(index).cloned().unwrap_or_else(|| CriterionId::new(format!("C{}", index + 1))),
                text: text.clone(),
                check: check.clone(),
                quoted: quote.map(|quote| (quote.command.clone(), quote.condition.clone())),
                needs_new_tests: self.with_new_tests.contains(&index),
            });
        }
        criteria
    }
}
