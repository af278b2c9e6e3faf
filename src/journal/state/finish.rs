//! What the finish line, the verifier, the workers and the user have said about the work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::finish::{FinishReport, NewTests};
use crate::ids::{CriterionId, FindingId};
use crate::journal::{Judgement, Verdict};

#[derive(Clone, Debug, Default)]
pub struct FinishState {
    /// The finish line's last report. It may be about an earlier tree.
    pub report: Option<FinishReport>,
    /// The new tests that the finish line last found.
    pub new_tests: NewTests,
    /// The workers' reasons for their amendments, by path.
    pub declared_amendments: BTreeMap<String, String>,
    /// The subjects of the amendments and flags that a worker has already been asked about.
    pub asked_about: BTreeSet<String>,
    /// The findings that the user has approved.
    pub approved_findings: BTreeSet<FindingId>,
    /// The verifier's last verdict on the whole goal.
    pub verdict: Option<Verdict>,
    /// The contract's fingerprint at the time when the goal became COMPLETE.
    pub completed_fingerprint: Option<String>,
    /// The verifier's latest judgement of each criterion.
    pub judgements: BTreeMap<CriterionId, Judgement>,
}

impl FinishState {
    /// A worker's reason for an amendment. The worker may have named the file, its folder, or one of its tests.
    pub fn declared_reason(&self, subject: &str) -> Option<&String> {
        if let Some(reason) = self.declared_amendments.get(subject) {
            return Some(reason);
        }
        let covers = |path: &str| Path::new(subject).starts_with(path) || subject.ends_with(&format!("::{path}"));
        self.declared_amendments.iter().find(|(path, _)| covers(path)).map(|(_, reason)| reason)
    }

    pub(in crate::journal) fn record_judgements(&mut self, verdict: &Verdict) {
        for judgement in &verdict.criteria {
            self.judgements.insert(judgement.id.clone(), judgement.clone());
        }
    }
}
