//! Gathers the amendments of all proofs: one for each file, with its old and new lines and an id.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::compare::Loss;
use super::finding::{Amendment, Finding, OnOldCode, id_of};
use super::originals::Edit;
use crate::ids::FindingId;
use crate::workspace::{Entry, Id, Store};

/// Each diff is stored in the journal, so only this many are made.
const DIFFS: usize = 100;
const LARGEST_DIFFED: u64 = 1 << 20;

#[derive(Default)]
pub struct Amendments<'a>(BTreeMap<String, Draft<'a>>);

#[derive(Default)]
struct Draft<'a> {
    edit: Option<Edit<'a>>,
    /// With no file to show, the approval is for this one tree.
    tree: Option<Id>,
    reasons: Vec<String>,
    losses: BTreeSet<Loss>,
    old_code: Option<OnOldCode>,
    is_allowed: bool,
}

impl<'a> Amendments<'a> {
    pub fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub fn add(&mut self, edit: &Edit<'a>, reason: &str, losses: &[Loss], old_code: Option<OnOldCode>) {
        let draft = self.draft(edit.path(), reason, losses);
        draft.edit.get_or_insert_with(|| edit.clone());
        if draft.old_code != Some(OnOldCode::Passes) {
            draft.old_code = old_code.or(draft.old_code);
        }
    }

    /// Tests that no longer run, though no held file has changed.
    pub fn add_tests(&mut self, proof: &str, reason: &str, losses: &[Loss], tree: Id) {
        let subject = match losses {
            [only] if let Some(test) = only.test() => test.to_owned(),
            _ => format!("the tests of {proof}"),
        };
        self.draft(&subject, reason, losses).tree = Some(tree);
    }

    pub fn allow(&mut self, edit: &Edit<'a>) {
        if !self.has(edit.path()) {
            let reasons = vec!["It has changed, and may_edit allows that.".into()];
            self.0.insert(
                edit.path().into(),
                Draft { edit: Some(edit.clone()), reasons, is_allowed: true, ..Draft::default() },
            );
        }
    }

    fn draft(&mut self, subject: &str, reason: &str, losses: &[Loss]) -> &mut Draft<'a> {
        let draft = self.0.entry(subject.into()).or_default();
        if std::mem::take(&mut draft.is_allowed) {
            draft.reasons.clear();
        }
        // Several proofs may run the same test.
        let is_news =
            draft.reasons.is_empty() || losses.iter().any(|loss| !draft.losses.contains(loss) && loss.test().is_some());
        draft.reasons.extend(is_news.then(|| reason.to_owned()));
        draft.losses.extend(losses.iter().cloned());
        draft
    }

    pub fn into_findings(self, store: &Store) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (index, (subject, draft)) in self.0.into_iter().enumerate() {
            let sides = draft.edit.as_ref().map_or([None, None], |edit| [edit.entry, edit.change.new]);
            let content = sides.map(|entry| entry.map(|entry| entry.id.to_string()).unwrap_or_default());
            // The name of a test that is gone may differ from run to run, so of those only the number counts.
            let failing = draft.losses.iter().filter(|loss| loss.is_red()).filter_map(Loss::test).map(String::from);
            let missing = draft.losses.iter().filter(|loss| !loss.is_red()).count().to_string();
            let place = draft.tree.map_or_else(|| subject.clone(), |tree| tree.to_string());
            findings.push(Finding::Amendment(Amendment {
                id: FindingId::new(id_of([place, missing].into_iter().chain(content).chain(failing))),
                diff: if index < DIFFS { diff(store, &subject, draft.edit.as_ref())? } else { String::new() },
                subject,
                reason: draft.reasons.join(" "),
                old_code: draft.old_code,
                is_allowed: draft.is_allowed,
            }));
        }
        Ok(findings)
    }
}

fn diff(store: &Store, path: &str, edit: Option<&Edit>) -> Result<String> {
    let Some(edit) = edit else { return Ok(String::new()) };
    if crate::text::may_hold_keys(path) {
        return Ok("(not shown, as it may hold keys)".into());
    }
    let content = |entry: Option<Entry>| match entry {
        Some(entry) if entry.is_uncaptured() || store.size(entry.id)? > LARGEST_DIFFED => Ok(None),
        Some(entry) => store.read(entry.id).map(Some),
        None => Ok(Some(Vec::new())),
    };
    // A manifest with its original settings is written anew, so its layout would drown the change.
    let old = if edit.reason == super::held::Reason::PartlySettings { edit.change.old } else { edit.entry };
    let (Some(old), Some(new)) = (content(old)?, content(edit.change.new)?) else {
        return Ok("(too large to show)".into());
    };
    let patch =
        git2::Patch::from_buffers(&old, None, &new, None, Some(git2::DiffOptions::new().context_lines(2)))?.to_buf()?;
    let patch = String::from_utf8_lossy(&patch);
    Ok(patch.find("\n@@").and_then(|start| patch.get(start + 1..)).unwrap_or("(binary or empty)").trim_end().to_owned())
}
