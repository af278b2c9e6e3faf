//! Turns a proof's regressions into amendments, by finding the changed files that are responsible for them.

use anyhow::Result;

use super::analysis::Analysis;
use super::proof_judge::ProofJudge;
use crate::finish::compare::{self, Regression, names_with, tests_of};
use crate::finish::finding::OnOldCode;
use crate::finish::held::HeldReason;
use crate::finish::originals::{Revert, RevertKind, reverts_without};
use crate::finish::paths::mentions_stem;
use crate::proof::ProofResult;
use crate::proof::results::{TestOutcome, TestResults};

/// The proof fails with `restored` put back. This returns the first group of `suspects` whose new versions are enough
/// for an acceptable result, or else all of `restored`.
pub fn responsible_files<'a>(
    judge: &mut ProofJudge,
    restored: &[Revert<'a>],
    suspects: Vec<Vec<Revert<'a>>>,
    is_acceptable: &dyn Fn(&ProofResult) -> bool,
) -> Result<Vec<Revert<'a>>> {
    for group in suspects {
        if group.is_empty() || group.len() >= restored.len() {
            continue;
        }
        let result = judge.result_with(&reverts_without(restored, &group))?;
        if is_acceptable(&result) {
            return Ok(group);
        }
    }
    Ok(restored.to_vec())
}

/// Records the amendments for `result`, a run with `restored` put back in which the original tests fell short.
pub fn amend_failing<'a>(
    judge: &mut ProofJudge<'a, '_, '_>,
    restored: &[Revert<'a>],
    result: &ProofResult,
    regressions: &[Regression],
) -> Result<()> {
    let (failures, missing): (Vec<Regression>, Vec<Regression>) =
        regressions.iter().cloned().partition(Regression::is_failure);
    let tests_are_only_missing =
        failures.is_empty() && !missing.is_empty() && (result.passed || result.test_results.is_some());
    if restored.is_empty() || tests_are_only_missing {
        amend_missing(judge, regressions);
        return Ok(());
    }

    let tests = tests_of(result);
    let suspects = suspect_groups(judge.analysis, restored, &tests, &failures);
    let failed_as_shipped = tests_of(&judge.shipped).failed;
    let is_acceptable = |rerun: &ProofResult| {
        let now = tests_of(rerun);
        rerun.passed || (!failures.is_empty() && now.ran() > 0 && now.failed <= failed_as_shipped)
    };
    for revert in responsible_files(judge, restored, suspects, &is_acceptable)? {
        let mut own_failures = failures_defined_in(judge.analysis, revert.path(), &failures);
        if own_failures.is_empty() {
            own_failures.clone_from(&failures);
        }
        let condition = if revert.change.is_new() {
            "With the new code but without this new file"
        } else {
            "With the new code and the original file"
        };
        let outcome = if own_failures.is_empty() {
            format!("{} fails ({})", judge.proof_name(), result.why)
        } else {
            compare::describe(&own_failures)
        };
        let reason = format!("{condition}, {outcome}.");
        let old_code = outcome_on_old_code(judge, &own_failures)?;
        judge.draft.amendments.add(&revert, &reason, &own_failures, old_code);
    }
    // If the run broke off, the missing tests may only have failed to load.
    if result.test_results.is_some() && !tests.is_partial {
        amend_missing(judge, &missing);
    }
    Ok(())
}

/// The groups of files that may be responsible for `failures`, the most likely group first.
fn suspect_groups<'a>(
    analysis: &Analysis,
    restored: &[Revert<'a>],
    tests: &TestResults,
    failures: &[Regression],
) -> Vec<Vec<Revert<'a>>> {
    let mut failing = Vec::new();
    let mut failing_and_support = Vec::new();
    let mut in_baseline = Vec::new();
    for revert in restored {
        let path = revert.path();
        let is_failing = !failures_defined_in(analysis, path, failures).is_empty()
            || tests.unloaded_files.iter().any(|file| mentions_stem(file, path));
        let defines_tests = revert.reason == HeldReason::InlineTests || analysis.held.layout.is_named_like_test(path);
        if is_failing {
            failing.push(revert.clone());
        }
        if is_failing || !defines_tests {
            failing_and_support.push(revert.clone());
        }
        if !revert.change.is_new() {
            in_baseline.push(revert.clone());
        }
    }
    vec![failing, failing_and_support, in_baseline]
}

fn failures_defined_in(analysis: &Analysis, path: &str, failures: &[Regression]) -> Vec<Regression> {
    let is_in_file = |test: &str| analysis.definitions.files_of(test).contains(&path);
    failures.iter().filter(|failure| failure.test().is_some_and(is_in_file)).cloned().collect()
}

/// Records the amendments for tests that no longer run. Each belongs to the changed file that defined the test, if
/// there is one.
pub fn amend_missing(judge: &mut ProofJudge, missing: &[Regression]) {
    let analysis = judge.analysis;
    let mut by_change = vec![Vec::new(); analysis.changes.len()];
    let mut unexplained = Vec::new();
    for regression in missing {
        let files = regression.test().map(|test| analysis.definitions.files_of(test)).unwrap_or_default();
        match analysis.changes.iter().position(|change| files.contains(&change.path.as_str())) {
            Some(index) => by_change[index].push(regression.clone()),
            None => unexplained.push(regression.clone()),
        }
    }
    for (change, regressions) in analysis.changes.iter().zip(by_change) {
        if regressions.is_empty() {
            continue;
        }
        let whole_file = Revert::whole_file(change, HeldReason::Test, RevertKind::Test);
        let revert = judge.plan.reverts.iter().find(|revert| revert.path() == change.path).unwrap_or(&whole_file);
        let reason = missing_reason(judge, &regressions);
        judge.draft.amendments.add(revert, &reason, &regressions, None);
    }
    if !unexplained.is_empty() {
        amend_unexplained(judge, &unexplained);
    }
}

/// No changed file defined these missing tests, so any changed held file may be responsible.
fn amend_unexplained(judge: &mut ProofJudge, missing: &[Regression]) {
    let reason = missing_reason(judge, missing);
    let mut suspects: Vec<&Revert> =
        judge.plan.reverts.iter().filter(|revert| !judge.may_edit(revert.path())).collect();
    if suspects.is_empty() {
        let name = judge.proof_name();
        judge.draft.amendments.add_without_file(name, &reason, missing, judge.analysis.input.tree);
        return;
    }
    // A changed setting or a removed line is a likelier cause than a new test file.
    if suspects.iter().any(|revert| revert.is_setting() || revert.change_removes_lines()) {
        suspects.retain(|revert| revert.is_setting() || !revert.change.is_new());
    }
    for revert in suspects {
        judge.draft.amendments.add(revert, &reason, missing, None);
    }
}

fn missing_reason(judge: &ProofJudge, missing: &[Regression]) -> String {
    format!("In `{}`, {}.", judge.proof_name(), compare::describe(missing))
}

/// Runs the change's own tests and settings against the baseline's code. This tells a reviewer whether the tests of
/// `failures` follow the change or were only weakened. Returns `None` if they were removed and nothing replaces them.
pub fn outcome_on_old_code(judge: &mut ProofJudge, failures: &[Regression]) -> Result<Option<OnOldCode>> {
    let shipped = tests_of(&judge.shipped);
    let before = tests_of(&*judge.baseline_result()?);
    let failing_names: Vec<&str> = failures.iter().filter_map(Regression::test).collect();
    let passes_as_shipped = |test: &&str| match shipped.tests.get(*test) {
        Some(outcome) => *outcome == TestOutcome::Passed,
        None => !shipped.names_every_test(),
    };
    let mut changed_tests: Vec<&str> = failing_names.iter().copied().filter(passes_as_shipped).collect();
    // If none of the failing tests has kept its name, their new versions are among the added tests.
    let were_renamed = !failing_names.is_empty() && changed_tests.is_empty();
    if were_renamed {
        if before.names_every_test() {
            let added = names_with(&shipped, TestOutcome::Passed).filter(|name| !before.tests.contains_key(*name));
            changed_tests.extend(added.map(String::as_str));
        }
        if changed_tests.is_empty() {
            return Ok(None);
        }
    }

    let Analysis { input, originals, .. } = judge.analysis;
    let edits = judge.plan.reverts.iter().map(|revert| originals.apply_to_baseline(revert));
    let result = judge.result_on(input.store.edit(input.baseline, &edits.collect::<Result<Vec<_>>>()?)?)?;
    let on_old_code = tests_of(&result);
    let passes = |test: &&str| match on_old_code.tests.get(*test) {
        Some(outcome) => *outcome == TestOutcome::Passed,
        None => !on_old_code.names_every_test() && on_old_code.ran() > 0 && !on_old_code.is_partial,
    };
    let tests_pass = if were_renamed { changed_tests.iter().all(passes) } else { changed_tests.iter().any(passes) };
    Ok(Some(if result.passed || tests_pass { OnOldCode::Passes } else { OnOldCode::Fails }))
}
