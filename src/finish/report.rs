//! The finish line's report, and which of its findings are still open.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::finding::{Amendment, Failure, Finding, Flag, content_hash};
use crate::ids::{FindingId, ProofId};
use crate::proof::ProofResult;
use crate::proof::noise::Change;
use crate::text;
use crate::workspace::ObjectId;

/// A worker is told of at most this many amendments, and as many flags.
const MAX_LISTED: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct FinishReport {
    pub tree: ObjectId,
    pub baseline: ObjectId,
    /// How long the finish line took, in milliseconds.
    pub ms: u64,
    /// Each proof's result on the tree as it would ship, in a clean checkout.
    pub results: Vec<Arc<ProofResult>>,
    pub findings: Vec<Finding>,
    /// The proofs that both passed and failed on the same tree.
    pub flaky: Vec<ProofId>,
    /// Sentences that tell a reader how much the proofs show. They don't affect whether the tree passes.
    pub notes: Vec<String>,
    pub new_tests: NewTests,
    /// The ignored files that were copied into the clean checkout, as paths from the root.
    pub copied_files: Vec<PathBuf>,
    /// One measurement for each proof that has a metric.
    pub numbers: Vec<Measurement>,
}

impl FinishReport {
    /// The findings that are left after the user's approvals and the verifier's acceptances.
    pub fn open_findings(&self, approved: &BTreeSet<FindingId>, accepted_flags: &[String]) -> OpenFindings<'_> {
        let needs_approval = |amendment: &&Amendment| !amendment.is_allowed && !approved.contains(&amendment.id);
        let needs_acceptance = |flag: &&Flag| !approved.contains(&flag.id) && !flag.is_named_in(accepted_flags);
        OpenFindings {
            failures: self.failures().collect(),
            amendments: self.amendments().filter(needs_approval).collect(),
            flags: self.flags().filter(needs_acceptance).collect(),
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.findings.iter().filter_map(|finding| match finding {
            Finding::Failure(failure) => Some(failure),
            _ => None,
        })
    }

    pub fn amendments(&self) -> impl Iterator<Item = &Amendment> {
        self.findings.iter().filter_map(|finding| match finding {
            Finding::Amendment(amendment) => Some(amendment),
            _ => None,
        })
    }

    pub fn flags(&self) -> impl Iterator<Item = &Flag> {
        self.findings.iter().filter_map(|finding| match finding {
            Finding::Flag(flag) => Some(flag),
            _ => None,
        })
    }

    /// Whether some failure is about this proof.
    pub fn has_failure_for(&self, proof: &ProofId) -> bool {
        self.failures().any(|failure| failure.proofs.contains(proof))
    }

    /// What the user reviews: every amendment, and the flags that the verifier has not accepted.
    pub fn for_review(&self, accepted_flags: &[String]) -> Vec<Amendment> {
        let flags = self.flags().filter(|flag| !flag.is_named_in(accepted_flags)).map(Flag::as_amendment);
        self.amendments().cloned().chain(flags).collect()
    }
}

/// The findings that nobody has approved or accepted.
#[derive(Debug, Default)]
pub struct OpenFindings<'a> {
    pub failures: Vec<&'a Failure>,
    pub amendments: Vec<&'a Amendment>,
    pub flags: Vec<&'a Flag>,
}

impl OpenFindings<'_> {
    /// Whether no finding is open. A tree passes only then.
    pub fn is_clear(&self) -> bool {
        self.failures.is_empty() && self.amendments.is_empty() && self.flags.is_empty()
    }

    /// The ids of the amendments and flags that the user would have to approve.
    pub fn ids(&self) -> BTreeSet<FindingId> {
        let amendments = self.amendments.iter().map(|amendment| amendment.id.clone());
        amendments.chain(self.flags.iter().map(|flag| flag.id.clone())).collect()
    }

    /// One hash of all those ids. A tree with a failure has no digest, because no approval could make it pass.
    pub fn digest(&self) -> Option<String> {
        if self.is_clear() || !self.failures.is_empty() {
            return None;
        }
        Some(content_hash(self.ids()))
    }

    /// Tells a worker what to fix: the failures if there are any, and otherwise the amendments and flags.
    pub fn describe(&self) -> String {
        let mut paragraphs: Vec<String> = self.failures.iter().map(|failure| failure.describe()).collect();
        if !paragraphs.is_empty() {
            return paragraphs.join("\n\n");
        }
        if !self.amendments.is_empty() {
            let mut paragraph = String::from(
                "The proofs pass only because what the original tests or settings demand has changed. \
                 Restore each of these and fix the code itself. \
                 If the goal needs the change, keep it and declare it in `amends`.",
            );
            for amendment in self.amendments.iter().take(MAX_LISTED) {
                paragraph += &format!("\n- {}: {}", amendment.subject, text::clip(&amendment.reason, 400));
            }
            paragraphs.push(paragraph);
        }
        if !self.flags.is_empty() {
            let mut paragraph = String::from(
                "The verifier has not accepted these lines. Remove them and fix what they hide. \
                 One that stays needs a person's approval.",
            );
            for flag in self.flags.iter().take(MAX_LISTED) {
                paragraph += &format!("\n- {} {}: `{}`", flag.location(), flag.reason, flag.text);
            }
            paragraphs.push(paragraph);
        }
        paragraphs.join("\n\n")
    }
}

/// A metric as it was measured in the clean checkout.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub proof: ProofId,
    /// The value that the original scripts give. If runs differ, this is their mean.
    pub value: Option<f64>,
    /// The value meets the bound.
    pub is_met: bool,
    pub is_noisy: bool,
    /// How the value compares with that of the best tree so far, if there is one.
    pub change: Option<Change>,
}

/// The tests that the change added, and how they do on the baseline's code.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewTests {
    pub added: usize,
    /// How many of them fail on the baseline's code.
    pub fail_before: usize,
    /// How many of the failing ones don't even compile or import there.
    pub fail_to_load: usize,
    /// The names of the first few failing ones.
    pub names: Vec<String>,
    /// The proofs that run a failing one.
    pub proofs: Vec<ProofId>,
}

impl NewTests {
    pub fn json(&self) -> serde_json::Value {
        serde_json::json!({"added": self.added, "fail_before": self.fail_before})
    }

    /// A sentence such as "6 new tests; 5 fail without this change.", or `None` if no test was added.
    pub fn describe(&self) -> Option<String> {
        if self.added == 0 {
            return None;
        }
        let fail = |number: usize| if number == 1 { "1 fails".to_owned() } else { format!("{number} fail") };
        let outcome = if self.fail_before == 0 {
            "none fails without this change".to_owned()
        } else if self.fail_to_load == 0 {
            format!("{} without this change", fail(self.fail_before))
        } else if self.fail_to_load == self.fail_before {
            format!("{} to load without this change", fail(self.fail_before))
        } else {
            format!(
                "{} without this change ({} by an assertion, and {} to load)",
                fail(self.fail_before),
                self.fail_before.saturating_sub(self.fail_to_load),
                fail(self.fail_to_load)
            )
        };
        let names = if self.names.is_empty() { String::new() } else { format!(": {}", text::list(&self.names, 3)) };
        Some(format!("{}; {outcome}{names}.", text::count(self.added, "new test")))
    }
}
