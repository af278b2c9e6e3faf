//! What the finish line, the verifier and people have said about the work.

use std::collections::{BTreeMap, BTreeSet};

use crate::finish::{NewTests, Report};
use crate::ids::{CriterionId, FindingId};
use crate::journal::{Judgement, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The finish line's last report, until something other than the tree outdates it.
    pub gate: Option<Report>,
    /// As the finish line last found them.
    pub new_tests: NewTests,
    /// Why workers changed what tests or settings demand, by path.
    pub declared: BTreeMap<String, String>,
    /// The files of the amendments and flags that a worker has been asked about.
    pub queried: BTreeSet<String>,
    /// The ids of the findings that a person has approved.
    pub approved_findings: BTreeSet<FindingId>,
    pub verdict: Option<Verdict>,
    /// The fingerprint of the contract that was found COMPLETE.
    pub completed: Option<String>,
    pub judgements: BTreeMap<CriterionId, Judgement>,
}

impl Findings {
    /// A worker's reason for an amendment. It may have named the file, its folder, or one of its tests.
    pub fn declaration(&self, subject: &str) -> Option<&String> {
        let covers =
            |path: &&String| std::path::Path::new(subject).starts_with(path) || subject.ends_with(&format!("::{path}"));
        self.declared.get(subject).or_else(|| self.declared.get(self.declared.keys().find(covers)?))
    }
}
