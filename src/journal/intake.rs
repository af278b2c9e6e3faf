//! What intake made of a contract, as it is stored.

use serde::{Deserialize, Serialize};

use crate::contract::Phase;
use crate::proof::Outline;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intake {
    /// Each criterion's text, and the check that proves it.
    pub criteria: Vec<(String, Option<String>)>,
    /// The indices of those that demand new tests.
    #[serde(default)]
    pub with_new_tests: Vec<usize>,
    /// The plan, if it gave one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<Phase>,
    /// Only ever shown to a person.
    pub suggested_may_edit: Vec<String>,
}

impl Intake {
    /// Whether the criteria are intake's own, and not a person's.
    pub fn drew_the_criteria(&self) -> bool {
        !self.criteria.is_empty()
    }

    /// Its plan names its criteria, so it counts only once those are in the contract.
    pub fn is_written_in(&self, outline: &Outline) -> bool {
        self.criteria.len() == outline.criteria.len()
    }
}
