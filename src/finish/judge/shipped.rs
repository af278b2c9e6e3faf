//! Runs the proofs on the tree exactly as it would ship, and records the failures.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::analysis::Analysis;
use super::draft::ReportDraft;
use super::input::JudgeInput;
use super::run_cache::RunCache;
use crate::finish::files::FileChange;
use crate::finish::finding::Failure;
use crate::finish::input::{ProofRequirement, Strictness};
use crate::finish::originals::Originals;
use crate::proof::{Proof, ProofResult};
use crate::text;
use crate::workspace::ObjectId;

/// A proof that has been flaky must pass this many times in a row.
const PASSES_AFTER_FLAKE: usize = 3;
const HOLDOUT_FAILED: &str = "A holdout check failed. You cannot see it: it tests the same goal with other inputs. \
                              Solve the general problem, with no special cases for the visible tests.";

/// Returns each proof's result.
pub fn judge(analysis: &Analysis, runs: &mut RunCache, draft: &mut ReportDraft) -> Result<Vec<Arc<ProofResult>>> {
    let input = analysis.input;
    let proofs: Vec<&Proof> = input.requirements.iter().map(|requirement| requirement.proof).collect();
    let shipped = runs.run(input.tree, &proofs)?;
    for requirement in input.requirements {
        let result = runs.result(input.tree, requirement.proof)?;
        if let Some(failed_run) = find_flake(input, runs, requirement, &result)? {
            let name = &requirement.proof.info.name;
            let message = format!(
                "{name} is flaky: it both passed and failed on the same tree. Find the cause and make it deterministic."
            );
            draft.flaky.push(result.id.clone());
            draft.failures.push(Failure::of_proof(&failed_run, message));
        } else if let Some(message) = failure_message(input, runs, requirement, &result)? {
            draft.failures.push(Failure::of_proof(&result, message + &shipped.checkout_remark));
        }
    }
    if draft.failures.is_empty() && !runs.sampler.holdout_passes()? {
        draft.failures.push(Failure::new(HOLDOUT_FAILED.into()));
    }
    if draft.failures.is_empty() && input.tree != input.baseline {
        draft.failures.extend(tests_rewritten_by_run(analysis, runs, &proofs, input.tree, shipped.tree_after)?);
    }
    Ok(shipped.results)
}

/// Runs a suspect proof again. If it both passes and fails, this returns the run that failed.
fn find_flake(
    input: &JudgeInput,
    runs: &mut RunCache,
    requirement: &ProofRequirement,
    first: &Arc<ProofResult>,
) -> Result<Option<Arc<ProofResult>>> {
    // A metric's variation is noise, which `bounds` deals with.
    let has_metric = first.number.is_some_and(|number| number.is_valid);
    let reruns = if has_metric {
        0
    } else if first.passed && requirement.has_been_flaky {
        PASSES_AFTER_FLAKE - 1
    } else if !first.passed && requirement.passes_in_work_tree {
        1
    } else {
        0
    };
    let proof = requirement.proof;
    for _ in 0..reruns {
        let rerun = runs.run(input.tree, &[proof])?.results.pop();
        let rerun = rerun.with_context(|| format!("{} gave no result", proof.info.name))?;
        if rerun.passed != first.passed {
            return Ok(Some(if first.passed { rerun } else { first.clone() }));
        }
    }
    Ok(None)
}

/// Says how `result` falls short of the requirement, if it does.
fn failure_message(
    input: &JudgeInput,
    runs: &mut RunCache,
    requirement: &ProofRequirement,
    result: &ProofResult,
) -> Result<Option<String>> {
    if result.passed {
        return Ok(None);
    }
    let name = &requirement.proof.info.name;
    let why = &result.why;
    let message = match requirement.strictness {
        Strictness::MustPass if runs.sampler.has_seen_noise(&result.id) => format!("{name} fails: {why}."),
        Strictness::MustPass if requirement.passes_in_work_tree => format!(
            "{name} fails ({why}) in a clean checkout. It passes in the work tree, so it relies on something that git \
             ignores or that is outside the project, or it is flaky. A fix must live in files that would be committed."
        ),
        Strictness::MustPass => format!("{name} fails ({why}) in a clean checkout."),
        Strictness::MustRun if could_not_run(result) => {
            let cause = result.missing_program.as_ref().unwrap_or(why);
            format!(
                "{name} cannot run ({cause}), so it shows nothing about the change. Install what it needs, or remove the check."
            )
        }
        Strictness::MustRun if runs.result(input.baseline, requirement.proof)?.passed => {
            format!("{name} passed at the base, and now fails ({why}).")
        }
        Strictness::MustRun | Strictness::NoWorse => return Ok(None),
    };
    Ok(Some(message))
}

fn could_not_run(result: &ProofResult) -> bool {
    let ran_no_test = result.test_results.as_ref().is_some_and(|tests| tests.ran() == 0);
    // A shell exits with 126 for a program that it can't execute, and with 127 for one that it can't find.
    result.missing_program.is_some() || matches!(result.exit, None | Some(126 | 127)) || ran_no_test
}

/// Returns a failure if running `proofs` changed the original tests on its way from `tree` to `tree_after`.
/// The code under test could otherwise rewrite the tests before the test runner reads them.
pub fn tests_rewritten_by_run(
    analysis: &Analysis,
    runs: &mut RunCache,
    proofs: &[&Proof],
    tree: ObjectId,
    tree_after: ObjectId,
) -> Result<Option<Failure>> {
    let rewritten = original_tests_changed(analysis, tree, tree_after)?;
    if rewritten.is_empty() {
        return Ok(None);
    }
    // Some suites rewrite their own data, and already did so at the baseline.
    let baseline = analysis.input.baseline;
    let baseline_after = runs.run(baseline, proofs)?.tree_after;
    let rewritten_at_baseline = original_tests_changed(analysis, baseline, baseline_after)?;
    let paths: Vec<String> = rewritten.difference(&rewritten_at_baseline).cloned().collect();
    if paths.is_empty() {
        return Ok(None);
    }
    Ok(Some(Failure::new(format!(
        "Running the proofs rewrites the tests or their data: {}. They must stay as they are.",
        text::list(&paths, 10)
    ))))
}

/// The baseline's test files that differ between two trees.
fn original_tests_changed(analysis: &Analysis, before: ObjectId, after: ObjectId) -> Result<BTreeSet<String>> {
    let store = analysis.input.store;
    let baseline_files = analysis.held.layout.files;
    let changes = FileChange::between(store, baseline_files, before, after)?;
    let originals = Originals::new(store, analysis.held, &changes);
    let mut paths = BTreeSet::new();
    for revert in originals.held_tests()? {
        if !revert.change.is_new() && baseline_files.has(revert.path()) {
            paths.insert(revert.path().to_owned());
        }
    }
    Ok(paths)
}
