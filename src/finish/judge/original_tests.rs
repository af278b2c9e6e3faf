//! Checks that a proof's original tests pass against the new code, and that the shipped tests are no fewer.

use std::collections::BTreeSet;

use anyhow::Result;

use super::blame;
use super::proof_judge::{ProofJudge, revert_combinations};
use crate::finish::compare::{self, Regression, Scope, Skips, names_with, tests_of};
use crate::finish::definitions::declared_names;
use crate::finish::finding::Failure;
use crate::finish::originals::Revert;
use crate::finish::paths::words;
use crate::proof::ProofResult;
use crate::proof::results::{TestOutcome, TestResults, short_name};
use crate::{ecosystem, shell, text};

const WROTE_OWN_PROOF: &str =
    "The run wrote its own proof: the baseline had no tests or check script to compare it with.";

/// `reverts` put back the proof's held files, other than those that are allowed or already amendments.
pub fn check<'a>(judge: &mut ProofJudge<'a, '_, '_>, reverts: Vec<Revert<'a>>) -> Result<()> {
    if !judge.plan.trace.runs_code() {
        return Ok(());
    }
    if let Some(message) = failure_since_baseline(judge)? {
        judge.draft.failures.push(Failure::of_proof(&judge.shipped, message));
    } else {
        compare_with_originals(judge, reverts)?;
    }
    note_weak_proof(judge)
}

/// A proof that passes must pass all the original tests. One that may keep failing must pass those that passed before.
fn scope(shipped: &ProofResult) -> Scope {
    let has_failed_tests = shipped.test_results.as_ref().is_some_and(|tests| tests.failed > 0);
    if shipped.passed && !has_failed_tests { Scope::All } else { Scope::ThoseThatPassed }
}

/// Describes a failure of the shipped tree that only a comparison with the baseline reveals.
fn failure_since_baseline(judge: &mut ProofJudge) -> Result<Option<String>> {
    let name = judge.proof_name();
    let shipped = judge.shipped.clone();
    let before = tests_of(&*judge.baseline_result()?);
    match scope(&shipped) {
        Scope::ThoseThatPassed => {
            let regressions = regressions(judge, &shipped)?;
            let now = tests_of(&shipped);
            // Tests that are merely missing become amendments later.
            let is_worse = shipped.test_results.is_none()
                || now.is_partial
                || now.failed > before.failed
                || regressions.iter().any(Regression::is_failure);
            if is_worse && !regressions.is_empty() {
                return Ok(Some(format!(
                    "{name} may stay red, but what passed in it before must still pass: {}.",
                    compare::describe(&regressions)
                )));
            }
        }
        Scope::All => {
            let had_tests = before.ran() + before.non_test_failures > 0;
            if had_tests && shipped.test_results.is_none() && judge.plan.reverts.is_empty() {
                return Ok(Some(format!(
                    "{name} reported {before} at the baseline, and now reports no test. \
                     Remove whatever ends it before its tests have run."
                )));
            }
        }
    }
    Ok(None)
}

fn compare_with_originals<'a>(judge: &mut ProofJudge<'a, '_, '_>, mut reverts: Vec<Revert<'a>>) -> Result<()> {
    // If code has moved together with its tests, the original tests load only in their new place.
    if !all_tests_load(&*judge.result_with(&reverts)?)
        && let Some(moved) = judge.analysis.originals.follow_moves(&reverts)?
        && all_tests_load(&*judge.result_with(&moved)?)
    {
        reverts = moved;
    }

    let has_changed_tests = reverts.iter().any(Revert::is_test);
    let combinations = if has_changed_tests { revert_combinations(&reverts) } else { vec![reverts.clone()] };
    for restored in combinations {
        let result = judge.result_with(&restored)?;
        if selects_only_new_tests(judge, &result)? {
            judge.draft.add_note(WROTE_OWN_PROOF.into());
            return Ok(());
        }
        let mut regressions = regressions(judge, &result)?;
        let needs_changed_tests = has_changed_tests && judge.shipped.passed && !result.passed;
        if regressions.is_empty() && needs_changed_tests {
            regressions = rewritten_skipped_tests(judge, &result);
        }
        if !regressions.is_empty() || (needs_changed_tests && !only_lacks_new_tests(judge, &result, &restored)) {
            blame::amend_failing(judge, &restored, &result, &regressions)?;
            break;
        }
    }
    compare_shipped_tests(judge, &reverts)
}

fn all_tests_load(result: &ProofResult) -> bool {
    result.test_results.as_ref().is_some_and(|tests| tests.non_test_failures == 0 && tests.ran() > 0)
}

/// Records amendments for the original tests that would not ship, and a note for those that were only rewritten.
fn compare_shipped_tests(judge: &mut ProofJudge, reverts: &[Revert]) -> Result<()> {
    let original = tests_of(&*judge.result_with(reverts)?);
    let shipped = tests_of(&judge.shipped);
    let missing = compare::missing_from_shipped(&original, &shipped);
    blame::amend_missing(judge, &missing);

    let is_rewritten = |revert: &&Revert| {
        revert.is_test() && !judge.draft.amendments.has(revert.path()) && revert.change_removes_lines()
    };
    let rewritten: Vec<&str> = reverts.iter().filter(is_rewritten).map(Revert::path).collect();
    if rewritten.is_empty() || original.ran() == 0 {
        return Ok(());
    }
    let mut note = format!("Tests were rewritten in {}, and their originals still pass.", text::list(&rewritten, 10));
    let renamed = compare::renamed_or_removed(&original, &shipped);
    if !renamed.is_empty() && missing.is_empty() {
        note += &format!(" Renamed or replaced: {}.", text::list(&renamed, 10));
    }
    judge.draft.add_note(note);
    Ok(())
}

/// How `result` falls short of the baseline's tests. Missing tests that `may_edit` covers are left out.
fn regressions(judge: &mut ProofJudge, result: &ProofResult) -> Result<Vec<Regression>> {
    let now = tests_of(result);
    let before = judge.baseline_result()?;
    if regressions_since(judge, &before, &now).is_empty() {
        return Ok(Vec::new());
    }
    // That baseline may have run in the work tree, where an ignored file can keep a test from being skipped.
    let before_in_checkout = judge.result_on(judge.analysis.input.baseline)?;
    Ok(regressions_since(judge, &before_in_checkout, &now))
}

fn regressions_since(judge: &ProofJudge, baseline_result: &ProofResult, now: &TestResults) -> Vec<Regression> {
    let before = tests_of(baseline_result);
    let added_by_product = now.skipped > 0 && judge.analysis.flag_scanner.product_adds_skips();
    let mut failed_before_skip = BTreeSet::new();
    if now.skipped > before.skipped && !added_by_product {
        let output = baseline_result.output.as_deref().unwrap_or_default();
        for name in names_with(&before, TestOutcome::Failed) {
            let may_be_skipped = now.tests.get(name).is_none_or(|outcome| *outcome == TestOutcome::Skipped);
            if may_be_skipped && judge.analysis.definitions.failed_before_its_skip(name, output) {
                failed_before_skip.insert(name.clone());
            }
        }
    }
    let skips = Skips { failed_before_skip, added_by_product };
    let mut regressions = compare::against_baseline(&before, now, scope(&judge.shipped), &skips);
    regressions.retain(|regression| regression.is_failure() || !is_covered_by_may_edit(judge, regression));
    regressions
}

/// If the test's file is not known, any edited file that `may_edit` covers may explain the regression.
fn is_covered_by_may_edit(judge: &ProofJudge, regression: &Regression) -> bool {
    let files = regression.test().map(|test| judge.analysis.definitions.files_of(test)).unwrap_or_default();
    if files.is_empty() {
        return judge.plan.reverts.iter().any(|revert| judge.may_edit(revert.path()) && !revert.change.is_new());
    }
    files.iter().all(|path| judge.may_edit(path))
}

/// Whether the proof selects new tests by name and runs no original one, as `pytest -k test_new` does.
/// `result` is its run with the original tests.
fn selects_only_new_tests(judge: &mut ProofJudge, result: &ProofResult) -> Result<bool> {
    if result.passed || tests_of(result).ran() > 0 || tests_of(&*judge.baseline_result()?).ran() > 0 {
        return Ok(false);
    }
    let changes = judge.analysis.changes;
    let changed_code = changes.iter().filter(|change| ecosystem::is_code(&change.path));
    let declared: Vec<&str> = changed_code.flat_map(|change| declared_names(&change.path, change.after())).collect();
    // The second word may be a subcommand, such as the `test` in `cargo test`.
    let subcommand = judge.plan.requirement.proof.info.command.split_whitespace().nth(1);
    let selects_new_name = |word: &str| {
        declared.iter().any(|name| name.contains(word))
            && !changes.iter().any(|change| change.before().contains(word))
            && subcommand != Some(word)
    };
    let operands = judge.plan.trace.arguments.iter().filter(|argument| !argument.starts_with('-'));
    if !operands.flat_map(|operand| words(operand)).any(selects_new_name) {
        return Ok(false);
    }
    Ok(tests_of(&judge.shipped).tests.keys().all(|test| judge.analysis.definitions.files_of(test).is_empty()))
}

/// The tests that are skipped in their original form, and that the change has altered in more than the skip.
/// A proof that needs such a test to run again must get the test as it was.
fn rewritten_skipped_tests(judge: &ProofJudge, original: &ProofResult) -> Vec<Regression> {
    let tests = tests_of(original);
    let rewritten =
        names_with(&tests, TestOutcome::Skipped).filter(|name| judge.analysis.definitions.is_rewritten(name));
    rewritten.cloned().map(Regression::Rewritten).collect()
}

/// A proof can fail although all the original tests pass, as when it requires a level of coverage. That needs no
/// approval, provided that `result` reports on every original test file that was put back.
fn only_lacks_new_tests(judge: &ProofJudge, result: &ProofResult, restored: &[Revert]) -> bool {
    let Some(tests) = &result.test_results else { return false };
    let trace = judge.plan.trace;
    let runs_only_test_runners = trace.code_commands == trace.test_runner_commands;
    let reported: BTreeSet<&str> = tests.tests.keys().map(|name| short_name(name)).collect();
    let is_reported_on = |revert: &Revert| {
        let path = revert.path();
        let declares_reported_test =
            declared_names(path, revert.change.before()).iter().any(|name| reported.contains(name));
        let runs_within_tests = runs_only_test_runners
            && ecosystem::is_code(path)
            && (ecosystem::is_script(path) || !tests.names_every_test());
        tests.ran() > 0 && (declares_reported_test || runs_within_tests)
    };
    restored.iter().filter(|revert| revert.is_test() && !revert.change.is_new()).all(is_reported_on)
}

/// Tells the reader if the proof had nothing to be compared with, or if its tests could not be compared.
fn note_weak_proof(judge: &mut ProofJudge) -> Result<()> {
    let trace = judge.plan.trace;
    let reports_tests = judge.shipped.test_results.is_some();
    if trace.runs_new_script || (reports_tests && baseline_has_no_tests(judge)?) {
        judge.draft.add_note(WROTE_OWN_PROOF.into());
    }
    let info = &judge.plan.requirement.proof.info;
    let is_test_check = info.is_check && info.name.contains("test");
    let runs_tests = trace.test_runner_commands > 0 || is_test_check || starts_test_task(&info.command);
    if runs_tests && !reports_tests && info.list_command.is_none() {
        let name = &info.name;
        judge
            .draft
            .add_note(format!("The tests that `{name}` runs could not be counted, so only its exit code decided."));
    }
    Ok(())
}

fn baseline_has_no_tests(judge: &mut ProofJudge) -> Result<bool> {
    Ok(!judge.analysis.held.layout.has_tests() && tests_of(&*judge.baseline_result()?).ran() == 0)
}

/// Whether the command starts a script or a task with "test" in its name, as `make test` does. A search or a linter
/// doesn't, even if it is given the folder `tests`.
fn starts_test_task(command: &str) -> bool {
    let only_inspects = |argv: &[String]| {
        ecosystem::runs(argv, |programs| &programs.searches) || ecosystem::runs(argv, |programs| &programs.linters)
    };
    let statements = shell::parse(command).unwrap_or_default();
    shell::stages(&statements).into_iter().any(|stage| {
        let argv = stage.argv();
        // The search or linter may come after a wrapper, as in `python -m ruff` or `find -exec grep`.
        let inspects = ecosystem::only_reads(&argv) || (0..argv.len()).any(|start| only_inspects(&argv[start..]));
        !inspects && argv.iter().any(|word| word.contains("test"))
    })
}

#[cfg(test)]
mod tests {
    use super::starts_test_task;

    #[test]
    fn mentioning_tests_is_not_running_them() {
        for command in ["make test", "sh run_tests.sh | grep ok", "ruff check . && ./test.sh"] {
            assert!(starts_test_task(command), "{command}");
        }
        for command in [
            "./build.sh && grep -q test_add tests/test_calc.py",
            "python3 gen.py && python3 -m ruff check tests",
            "find tests -exec grep -q TODO {} +",
            "test \"$(./app)\" = ok",
        ] {
            assert!(!starts_test_task(command), "{command}");
        }
    }
}
