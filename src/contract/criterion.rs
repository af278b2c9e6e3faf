//! A criterion and its proofs, as the contract states them.

use std::fmt;

use super::expectation::Expectation;
use crate::ids::CriterionId;

pub const MAX_CRITERIA: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Criterion {
    /// Generated (C1, C2, …) if the contract gives none.
    pub id: CriterionId,
    pub text: String,
    pub line: usize,
    pub proofs: Vec<ProofSpec>,
    /// The contract gives a command for this criterion that did not become one of its proofs.
    pub(super) is_unresolved: bool,
}

impl Criterion {
    /// Whether a verifier must judge it: a proof is missing, or has a condition in free words.
    pub fn is_judged(&self) -> bool {
        let has_free_words = self.proofs.iter().any(|proof| proof.expect.free_words().is_some());
        self.proofs.is_empty() || self.is_unresolved || has_free_words
    }
}

/// A proof as it is written in the contract. The `proof` module joins it to the config, so that it can run.
#[derive(Clone, Debug, PartialEq)]
pub struct ProofSpec {
    pub source: ProofSource,
    pub expect: Expectation,
    /// For a work list, the command that prints the items. The proof runs once for each item.
    pub items: Option<String>,
    pub line: usize,
}

/// Where a proof's command comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum ProofSource {
    /// The name of a check in the config: `test` for `verify.test`.
    Check(String),
    /// Shell text in the contract itself.
    Shell(String),
}

impl fmt::Display for ProofSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ProofSource::Check(name) => write!(f, "verify.{name}"),
            ProofSource::Shell(command) => f.write_str(command),
        }
    }
}
