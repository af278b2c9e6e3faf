//! Amendments as every report lists them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::finish::{Amendment, Report};
use crate::ids::FindingId;
use crate::journal::State;

pub struct Listed {
    pub amendment: Amendment,
    /// The worker's reason.
    pub why: Option<String>,
    /// By a person, or in advance by `may_edit`.
    pub is_approved: bool,
}

/// With no verifier and no worker, as under `verify --base`.
pub fn of_report(report: &Report, approved: &BTreeSet<FindingId>) -> Vec<Listed> {
    listed(report.for_review(&[]), approved)
}

pub fn of_run(state: &State) -> Vec<Listed> {
    let amendments = state.current_gate().map(|gate| gate.for_review(state.accepted_flags())).unwrap_or_default();
    let mut all = listed(amendments, &state.finish.approved_findings);
    all.iter_mut().for_each(|listed| listed.why = state.finish.declaration(&listed.amendment.subject).cloned());
    all
}

/// Those that wait for a person come first.
fn listed(amendments: Vec<Amendment>, approved: &BTreeSet<FindingId>) -> Vec<Listed> {
    let one = |amendment: Amendment| Listed {
        is_approved: amendment.is_allowed || approved.contains(&amendment.id),
        why: None,
        amendment,
    };
    let mut all: Vec<Listed> = amendments.into_iter().map(one).collect();
    all.sort_by_key(|listed| listed.is_approved);
    all
}

impl Listed {
    pub fn title(&self) -> String {
        let standing = match (self.amendment.is_allowed, self.is_approved) {
            (true, _) => "allowed by may_edit",
            (false, true) => "approved",
            (false, false) => "needs approval",
        };
        format!("{} ({standing})", self.amendment.subject)
    }

    /// What changed, what that shows, and what the worker says.
    pub fn sentences(&self) -> String {
        let old_code = self.amendment.old_code.map(|outcome| outcome.in_words().to_owned());
        let why = self.why.as_ref().map(|why| format!("The worker's reason: {why}"));
        [self.amendment.reason.clone()].into_iter().chain(old_code).chain(why).collect::<Vec<_>>().join(" ")
    }

    pub fn headline(&self) -> String {
        format!("{}: {}", self.title(), self.sentences())
    }

    pub fn json(&self) -> Value {
        let amendment = &self.amendment;
        json!({
            "id": amendment.id,
            "subject": amendment.subject,
            "why": self.why.as_ref().unwrap_or(&amendment.reason),
            "reason": amendment.reason,
            "old_code": amendment.old_code,
            "diff": amendment.diff,
            "approved": self.is_approved,
        })
    }
}
