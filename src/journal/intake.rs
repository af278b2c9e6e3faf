//! What intake made of a contract, as it is stored.

use serde::{Deserialize, Serialize};

use crate::config::Budget;
use crate::contract::{Drawn, Phase};
use crate::ids::CriterionId;
use crate::proof::Outline;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Intake {
    /// Each criterion's text, and the check that proves it.
    pub criteria: Vec<(String, Option<String>)>,
    /// The id of each; in older journals, none for C1, C2 and so on. One that a person wrote gains only the proof.
    pub ids: Vec<CriterionId>,
    /// The indices of those that demand new tests.
    pub with_new_tests: Vec<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quotes: Vec<Quote>,
    /// The contract had criteria already.
    pub adds_to_written: bool,
    /// The limits that it took from the text.
    pub budget: Budget,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answer>,
    /// The plan, if it gave one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<Phase>,
    /// Only ever shown to a person.
    pub suggested_may_edit: Vec<String>,
}

/// A command of the contract that proves the criterion with this index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quote {
    pub criterion: usize,
    pub command: String,
    pub condition: String,
}

/// What became of a line that the grammar passed over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub line: usize,
    pub text: String,
    /// The criteria and limits that came of it.
    pub used_for: Vec<String>,
}

impl Intake {
    /// Whether the criteria are intake's own, and not a person's.
    pub fn drew_the_criteria(&self) -> bool {
        !self.adds_to_written
    }

    /// Its plan names its criteria, so it counts only once those are in the contract.
    pub fn is_written_in(&self, outline: &Outline) -> bool {
        let is_there = |drawn: &Drawn| outline.criteria.iter().any(|claim| claim.id == drawn.id);
        !outline.needs_intake && self.drawn().iter().all(is_there)
    }

    pub fn drawn(&self) -> Vec<Drawn> {
        let drawn = |(index, (text, check)): (usize, &(String, Option<String>))| {
            let quote = self.quotes.iter().find(|quote| quote.criterion == index);
            Drawn {
                id: self.ids.get(index).cloned().unwrap_or_else(|| CriterionId::new(format!("C{}", index + 1))),
                text: text.clone(),
                check: check.clone(),
                quoted: quote.map(|quote| (quote.command.clone(), quote.condition.clone())),
                needs_new_tests: self.with_new_tests.contains(&index),
            }
        };
        self.criteria.iter().enumerate().map(drawn).collect()
    }
}
