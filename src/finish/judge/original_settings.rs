//! Checks that a proof which passes also passes with its original scripts and settings.

use anyhow::Result;

use super::blame;
use super::proof_judge::{ProofJudge, revert_combinations};
use crate::finish::compare::{self, tests_of};
use crate::finish::originals::{Revert, reverts_without};
use crate::proof::ProofResult;

/// Up to this many files are tried one by one. With more, all of them become amendments.
const MAX_TRIED_SINGLY: usize = 6;

/// The changed scripts and settings without which the proof fails.
struct NeededSettings<'a> {
    reverts: Vec<Revert<'a>>,
    reason: String,
}

/// Records an amendment for each changed setting that the proof needs, and lists the changes that `may_edit` covers.
/// Returns the remaining reverts, with which the original tests can be judged on their own.
pub fn check<'a>(judge: &mut ProofJudge<'a, '_, '_>) -> Result<Vec<Revert<'a>>> {
    let mut reverts = Vec::new();
    for revert in &judge.plan.reverts {
        if !judge.may_edit(revert.path()) {
            reverts.push(revert.clone());
        } else if revert.is_setting() || !revert.change.is_new() {
            judge.draft.amendments.add_allowed(revert);
        }
    }
    if !judge.shipped.passed {
        return Ok(reverts);
    }
    let Some(needed) = find_needed_settings(judge, &reverts)? else { return Ok(reverts) };
    let old_code = blame::outcome_on_old_code(judge, &[])?;
    for revert in &needed.reverts {
        judge.draft.amendments.add(revert, &needed.reason, &[], old_code);
    }
    Ok(reverts_without(&reverts, &needed.reverts))
}

fn find_needed_settings<'a>(
    judge: &mut ProofJudge<'a, '_, '_>,
    reverts: &[Revert<'a>],
) -> Result<Option<NeededSettings<'a>>> {
    let name = judge.proof_name();
    let settings: Vec<Revert> = reverts.iter().filter(|revert| revert.is_setting()).cloned().collect();
    if settings.is_empty() {
        return Ok(None);
    }
    let combinations = revert_combinations(&settings);
    if combinations.len() > MAX_TRIED_SINGLY + 1 {
        let reason = format!("{name} runs more changed scripts than can be tried one by one.");
        return Ok(Some(NeededSettings { reverts: settings, reason }));
    }
    for restored in combinations {
        let result = judge.result_with(&restored)?;
        if result.passed {
            continue;
        }
        if only_new_tests_fail(judge, &result, reverts)? {
            let note = format!("The tests that the run added pass `{name}` only under the settings that it changed.");
            judge.draft.add_note(note);
            continue;
        }
        let mut suspects = Vec::new();
        if restored.len() <= MAX_TRIED_SINGLY {
            suspects.extend(restored.iter().map(|revert| vec![revert.clone()]));
        }
        let reverts = blame::responsible_files(judge, &restored, suspects, &|result| result.passed)?;
        let reason = format!("With the original, {name} fails ({}).", result.why);
        return Ok(Some(NeededSettings { reverts, reason }));
    }
    Ok(None)
}

/// Whether only the change's own tests need the changed settings: all that fails in `result` passes as shipped, and the
/// proof passes once the original tests are back as well.
fn only_new_tests_fail(judge: &mut ProofJudge, result: &ProofResult, reverts: &[Revert]) -> Result<bool> {
    Ok(compare::failures_pass_in(&tests_of(result), &tests_of(&judge.shipped))
        && reverts.iter().any(Revert::is_test)
        && judge.result_with(reverts)?.passed)
}
