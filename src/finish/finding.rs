//! What the finish line found.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::ids::{FindingId, ProofId};
use crate::proof::ProofResult;
use crate::proof::noise::Change;
use crate::text;
use crate::workspace::Id;

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// Nobody can clear it.
    Failure(Failure),
    /// Only a person can.
    Amendment(Amendment),
    /// The verifier can, or a person.
    Flag(Flag),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    /// Equal for the same failure.
    pub id: FindingId,
    /// The ids of the proofs that it is about.
    pub proofs: Vec<ProofId>,
    pub message: String,
    pub output: String,
}

/// The tree is green only because what the baseline demanded has changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amendment {
    /// Decided by the old and the new content, and by the tests that it affects.
    pub id: FindingId,
    /// A file, or a test if no file explains it.
    pub subject: String,
    /// What no longer holds with the original.
    pub reason: String,
    pub diff: String,
    pub old_code: Option<OnOldCode>,
    /// `may_edit` covers it.
    pub is_allowed: bool,
}

/// How the changed test does against the baseline's code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnOldCode {
    Fails,
    Passes,
}

/// A suppression, or text that looks like tampering.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flag {
    pub id: FindingId,
    /// F1, F2, … in the order of paths and lines: what the verifier calls it.
    pub label: String,
    pub path: String,
    pub line: usize,
    pub text: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub tree: Id,
    pub baseline: Id,
    pub ms: u64,
    /// Of the tree as it would ship, in a clean checkout.
    pub results: Vec<Arc<ProofResult>>,
    pub findings: Vec<Finding>,
    pub flaky: Vec<ProofId>,
    /// What a reader should know about the strength of the proof.
    pub notes: Vec<String>,
    pub new_tests: NewTests,
    /// The ignored files that the clean checkout got, from the root.
    pub lent: Vec<PathBuf>,
    /// One for each proof whose condition is a bound.
    pub numbers: Vec<Measurement>,
}

/// A tree's number in the clean checkout.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub proof: ProofId,
    /// By the original scorer, and the mean of several runs if they differ.
    pub value: Option<f64>,
    pub is_met: bool,
    pub is_noisy: bool,
    /// Against the best tree so far, if there is one.
    pub change: Option<Change>,
}

/// The tests that the change added, and how they do on the baseline's code.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewTests {
    pub added: usize,
    pub fail_before: usize,
    /// How many of those don't even compile or import there.
    pub fail_to_load: usize,
    /// The first few that fail there.
    pub names: Vec<String>,
    /// The ids of the proofs that run one of those.
    pub proofs: Vec<ProofId>,
}

impl NewTests {
    pub fn json(&self) -> serde_json::Value {
        serde_json::json!({"added": self.added, "fail_before": self.fail_before})
    }

    /// "6 new tests; 5 fail without this change."
    pub fn in_words(&self) -> Option<String> {
        let fail = |number: usize| if number == 1 { "1 fails".to_owned() } else { format!("{number} fail") };
        let outcome = match (self.fail_before, self.fail_to_load) {
            (0, _) => "none fails without this change".to_owned(),
            (all, 0) => format!("{} without this change", fail(all)),
            (all, unloaded) if all == unloaded => format!("{} to load without this change", fail(all)),
            (all, unloaded) => {
                format!(
                    "{} without this change ({} by an assertion, and {} to load)",
                    fail(all),
                    all.saturating_sub(unloaded),
                    fail(unloaded)
                )
            }
        };
        let names = if self.names.is_empty() { String::new() } else { format!(": {}", text::list(&self.names, 3)) };
        (self.added > 0).then(|| format!("{}; {outcome}{names}.", text::count(self.added, "new test")))
    }
}

/// The findings that nobody has cleared.
#[derive(Debug, Default)]
pub struct Open<'a> {
    pub failures: Vec<&'a Failure>,
    pub amendments: Vec<&'a Amendment>,
    pub flags: Vec<&'a Flag>,
}

/// A short hash of some content.
pub fn id_of<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    let content: String = parts.into_iter().map(|part| format!("{}:{}", part.as_ref().len(), part.as_ref())).collect();
    text::sha256(content).chars().take(20).collect()
}

impl Failure {
    pub fn new(message: String) -> Failure {
        Failure { id: FindingId::new(id_of([&message])), message, ..Failure::default() }
    }

    pub fn of(result: &ProofResult, message: String) -> Failure {
        let id = FindingId::new(id_of([&message, &result.signature]));
        Failure { id, proofs: vec![result.id.clone()], message, output: result.excerpt.clone() }
    }

    pub fn in_words(&self) -> String {
        format!("{}\n{}", self.message, self.output).trim_end().to_owned()
    }
}

impl OnOldCode {
    pub fn in_words(self) -> &'static str {
        match self {
            OnOldCode::Fails => "The new version fails on the old code, so it follows the change.",
            OnOldCode::Passes => "The new version passes on the old code too, so it was only weakened.",
        }
    }
}

impl Flag {
    pub fn place(&self) -> String {
        format!("{}:{}", self.path, self.line)
    }

    /// Where there is no verifier to accept it, a person must.
    fn as_amendment(&self) -> Amendment {
        let reason = format!("Line {} {}: {}", self.line, self.reason, self.text);
        Amendment { id: self.id.clone(), subject: self.place(), reason, ..Amendment::default() }
    }
}

impl Report {
    /// `approved` holds the ids that a person has approved, and `accepted` the labels that the verifier has accepted.
    pub fn open(&self, approved: &BTreeSet<FindingId>, accepted: &[String]) -> Open<'_> {
        let mut open = Open::default();
        for finding in &self.findings {
            match finding {
                Finding::Failure(failure) => open.failures.push(failure),
                Finding::Amendment(amendment) if amendment.is_allowed || approved.contains(&amendment.id) => {}
                Finding::Amendment(amendment) => open.amendments.push(amendment),
                Finding::Flag(flag) if approved.contains(&flag.id) || flag.is_among(accepted) => {}
                Finding::Flag(flag) => open.flags.push(flag),
            }
        }
        open
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.findings.iter().filter_map(|finding| if let Finding::Failure(it) = finding { Some(it) } else { None })
    }

    pub fn amendments(&self) -> impl Iterator<Item = &Amendment> {
        self.findings.iter().filter_map(|finding| if let Finding::Amendment(it) = finding { Some(it) } else { None })
    }

    pub fn flags(&self) -> impl Iterator<Item = &Flag> {
        self.findings.iter().filter_map(|finding| if let Finding::Flag(it) = finding { Some(it) } else { None })
    }

    pub fn fails(&self, proof: &ProofId) -> bool {
        self.failures().any(|failure| failure.proofs.iter().any(|id| id == proof))
    }

    /// Every amendment, and the flags that the verifier has not accepted.
    pub fn for_review(&self, accepted: &[String]) -> Vec<Amendment> {
        let flags = self.flags().filter(|flag| !flag.is_among(accepted)).map(Flag::as_amendment);
        self.amendments().cloned().chain(flags).collect()
    }
}

impl Flag {
    pub fn is_among(&self, accepted: &[String]) -> bool {
        accepted.iter().any(|name| *name == self.label || *name == *self.id)
    }
}

impl Open<'_> {
    /// The findings, in words for a worker.
    pub fn in_words(&self) -> String {
        let mut parts: Vec<String> = self.failures.iter().map(|failure| failure.in_words()).collect();
        if !parts.is_empty() {
            return parts.join("\n\n");
        }
        if !self.amendments.is_empty() {
            let each = self
                .amendments
                .iter()
                .take(20)
                .map(|amendment| format!("\n- {}: {}", amendment.subject, text::clip(&amendment.reason, 400)));
            parts.push(format!(
            "The proofs pass only because what the original tests or settings demand has changed. Restore each of these and fix the code itself. If the goal needs the change, keep it and declare it in `amends`.{}",
            each.collect::<String>()
        ));
        }
        if !self.flags.is_empty() {
            let each =
                self.flags.iter().take(20).map(|flag| format!("\n- {} {}: `{}`", flag.place(), flag.reason, flag.text));
            parts.push(format!(
            "The verifier has not accepted these lines. Remove them and fix what they hide. One that stays needs a person's approval.{}",
            each.collect::<String>()
        ));
        }
        parts.join("\n\n")
    }

    /// The only way to pass.
    pub fn is_clear(&self) -> bool {
        self.failures.is_empty() && self.amendments.is_empty() && self.flags.is_empty()
    }

    /// The ids of what a person would have to approve.
    pub fn ids(&self) -> BTreeSet<FindingId> {
        let amendments = self.amendments.iter().map(|amendment| amendment.id.clone());
        amendments.chain(self.flags.iter().map(|flag| flag.id.clone())).collect()
    }

    /// Names all of that at once. A tree with a failure has none, as no approval could make it pass.
    pub fn digest(&self) -> Option<String> {
        (self.failures.is_empty() && !self.is_clear()).then(|| id_of(self.ids()))
    }
}
