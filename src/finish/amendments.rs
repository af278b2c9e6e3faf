//! Merges the amendments of all proofs into one for each file, with a diff and an id.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::compare::Regression;
use super::finding::{Amendment, Finding, OnOldCode, content_hash};
use super::held::HeldReason;
use super::originals::Revert;
use crate::file_io::may_hold_keys;
use crate::ids::FindingId;
use crate::workspace::{Entry, ObjectId, Store};

/// Each diff is stored in the journal, so only this many amendments get one.
const MAX_DIFFS: usize = 100;
const MAX_DIFFED_BYTES: u64 = 1 << 20;

/// The amendments that have been found so far, by subject.
#[derive(Default)]
pub struct Amendments<'a>(BTreeMap<String, Draft<'a>>);

#[derive(Default)]
struct Draft<'a> {
    revert: Option<Revert<'a>>,
    /// An amendment with no file has no content to approve, so its approval is tied to this tree.
    tree: Option<ObjectId>,
    reasons: Vec<String>,
    regressions: BTreeSet<Regression>,
    old_code: Option<OnOldCode>,
    is_allowed: bool,
}

impl<'a> Amendments<'a> {
    pub fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    /// Records that the change to `revert`'s file needs approval.
    pub fn add(&mut self, revert: &Revert<'a>, reason: &str, regressions: &[Regression], old_code: Option<OnOldCode>) {
        let draft = self.record(revert.path(), reason, regressions);
        draft.revert.get_or_insert_with(|| revert.clone());
        // If any proof shows that the file was only weakened, the reviewer is told so.
        if draft.old_code != Some(OnOldCode::Passes) {
            draft.old_code = old_code.or(draft.old_code);
        }
    }

    /// Records that tests no longer run, although no held file has changed.
    pub fn add_without_file(&mut self, proof_name: &str, reason: &str, regressions: &[Regression], tree: ObjectId) {
        let subject = match regressions {
            [only] if let Some(test) = only.test() => test.to_owned(),
            _ => format!("the tests of {proof_name}"),
        };
        self.record(&subject, reason, regressions).tree = Some(tree);
    }

    /// Lists a change that `may_edit` covers.
    pub fn add_allowed(&mut self, revert: &Revert<'a>) {
        self.0.entry(revert.path().into()).or_insert_with(|| Draft {
            revert: Some(revert.clone()),
            reasons: vec!["It has changed, and may_edit allows that.".into()],
            is_allowed: true,
            ..Draft::default()
        });
    }

    fn record(&mut self, subject: &str, reason: &str, regressions: &[Regression]) -> &mut Draft<'a> {
        let draft = self.0.entry(subject.into()).or_default();
        if draft.is_allowed {
            draft.is_allowed = false;
            draft.reasons.clear();
        }
        // Several proofs may run the same test, and one reason is enough for it.
        let names_another_test =
            regressions.iter().any(|regression| regression.test().is_some() && !draft.regressions.contains(regression));
        if draft.reasons.is_empty() || names_another_test {
            draft.reasons.push(reason.to_owned());
        }
        draft.regressions.extend(regressions.iter().cloned());
        draft
    }

    pub fn into_findings(self, store: &Store) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (index, (subject, draft)) in self.0.into_iter().enumerate() {
            let diff = match &draft.revert {
                Some(revert) if index < MAX_DIFFS => diff(store, revert)?,
                _ => String::new(),
            };
            findings.push(Finding::Amendment(Amendment {
                id: draft.id(&subject),
                subject,
                reason: draft.reasons.join(" "),
                diff,
                old_code: draft.old_code,
                is_allowed: draft.is_allowed,
            }));
        }
        Ok(findings)
    }
}

impl Draft<'_> {
    /// Stored approvals name this id, so what goes into it must not change.
    fn id(&self, subject: &str) -> FindingId {
        let scope = self.tree.map_or_else(|| subject.to_owned(), |tree| tree.to_string());
        // The name of a missing test may differ from run to run, so those tests are only counted.
        let missing = self.regressions.iter().filter(|regression| !regression.is_failure()).count();
        let blob_id = |entry: Option<Entry>| entry.map(|entry| entry.id.to_string()).unwrap_or_default();
        let old_content = blob_id(self.revert.as_ref().and_then(|revert| revert.original));
        let new_content = blob_id(self.revert.as_ref().and_then(|revert| revert.change.new));
        let failing = self.regressions.iter().filter(|regression| regression.is_failure()).filter_map(Regression::test);

        let mut parts = vec![scope, missing.to_string(), old_content, new_content];
        parts.extend(failing.map(String::from));
        FindingId::new(content_hash(parts))
    }
}

/// The hunks of a unified diff from the original file to the shipped one.
fn diff(store: &Store, revert: &Revert) -> Result<String> {
    if may_hold_keys(revert.path()) {
        return Ok("(not shown, as it may hold keys)".into());
    }
    let content = |entry: Option<Entry>| match entry {
        Some(entry) if entry.is_uncaptured() || store.size(entry.id)? > MAX_DIFFED_BYTES => Ok(None),
        Some(entry) => store.read(entry.id).map(Some),
        None => Ok(Some(Vec::new())),
    };
    // Restoring a manifest's settings reformats it, which would drown the real change. So the baseline's file is used.
    let old = if revert.reason == HeldReason::MixedFile { revert.change.old } else { revert.original };
    let (Some(old), Some(new)) = (content(old)?, content(revert.change.new)?) else {
        return Ok("(too large to show)".into());
    };
    let patch =
        git2::Patch::from_buffers(&old, None, &new, None, Some(git2::DiffOptions::new().context_lines(2)))?.to_buf()?;
    Ok(match String::from_utf8_lossy(&patch).split_once("\n@@") {
        Some((_header, hunks)) => format!("@@{}", hunks.trim_end()),
        None => "(binary or empty)".into(),
    })
}
