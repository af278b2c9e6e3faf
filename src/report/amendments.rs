//! Lists the amendments of a run or of `verify --base`, each with whether it is approved.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::finish::{Amendment, FinishReport, OnOldCode};
use crate::ids::FindingId;
use crate::journal::State;

pub struct ListedAmendment {
    pub amendment: Amendment,
    /// Why the worker says that it made the change.
    worker_reason: Option<String>,
    /// A user has approved it, or `may_edit` covers it.
    pub is_approved: bool,
}

/// An amendment in the JSON of `status`, `verify` and the receipt.
#[derive(Serialize, Deserialize)]
pub struct AmendmentJson {
    id: FindingId,
    subject: String,
    why: String,
    reason: String,
    old_code: Option<OnOldCode>,
    diff: String,
    approved: bool,
}

/// The amendments of a check that had no verifier and no worker, as under `verify --base`.
pub fn of_report(finish_report: &FinishReport, approved: &BTreeSet<FindingId>) -> Vec<ListedAmendment> {
    unapproved_first(finish_report.for_review(&[]), approved)
}

pub fn of_run(state: &State) -> Vec<ListedAmendment> {
    let Some(finish_report) = state.finish_report() else { return Vec::new() };
    let mut all = unapproved_first(finish_report.for_review(state.accepted_flags()), &state.finish.approved_findings);
    for listed in &mut all {
        listed.worker_reason = state.finish.declared_reason(&listed.amendment.subject).cloned();
    }
    all
}

fn unapproved_first(amendments: Vec<Amendment>, approved: &BTreeSet<FindingId>) -> Vec<ListedAmendment> {
    let mut all = Vec::new();
    for amendment in amendments {
        let is_approved = amendment.is_allowed || approved.contains(&amendment.id);
        all.push(ListedAmendment { amendment, worker_reason: None, is_approved });
    }
    all.sort_by_key(|listed| listed.is_approved);
    all
}

impl ListedAmendment {
    /// "tests/test_time.py (needs approval)".
    pub fn title(&self) -> String {
        let approval = if self.amendment.is_allowed {
            "allowed by may_edit"
        } else if self.is_approved {
            "approved"
        } else {
            "needs approval"
        };
        format!("{} ({approval})", self.amendment.subject)
    }

    /// What changed, how the changed test does on the old code, and the worker's reason.
    pub fn explanation(&self) -> String {
        let mut text = self.amendment.reason.clone();
        if let Some(outcome) = self.amendment.old_code {
            text += &format!(" {}", outcome.describe());
        }
        if let Some(reason) = &self.worker_reason {
            text += &format!(" The worker's reason: {reason}");
        }
        text
    }

    pub fn describe(&self) -> String {
        format!("{}: {}", self.title(), self.explanation())
    }

    pub fn to_json(&self) -> AmendmentJson {
        let amendment = &self.amendment;
        AmendmentJson {
            id: amendment.id.clone(),
            subject: amendment.subject.clone(),
            why: self.worker_reason.as_ref().unwrap_or(&amendment.reason).clone(),
            reason: amendment.reason.clone(),
            old_code: amendment.old_code,
            diff: amendment.diff.clone(),
            approved: self.is_approved,
        }
    }
}
