//! Makes the finish line's decisions. It asks a [`ProofRunner`] for each run that it needs, and starts no process.

mod analysis;
mod blame;
mod bounds;
mod draft;
mod input;
mod metrics;
mod new_tests;
mod original_settings;
mod original_tests;
mod proof_judge;
mod run_cache;
mod sampler;
mod shipped;
mod work_list;

use std::collections::HashSet;

use anyhow::Result;

pub use input::JudgeInput;

use super::definitions::TestDefinitions;
use super::files::{FileChange, Files};
use super::finding::Finding;
use super::flags::FlagScanner;
use super::held::{HeldFiles, HeldReason, Layout};
use super::input::ProofRequirement;
use super::originals::{Originals, Revert};
use super::report::FinishReport;
use super::runner::{ProofRunner, Scripts};
use crate::proof::{ItemSelection, Proof};
use crate::workspace::ObjectId;
use analysis::{Analysis, ProofPlan};
use draft::ReportDraft;
use new_tests::NewTestEvidence;
use proof_judge::ProofJudge;
use run_cache::RunCache;
use sampler::Sampler;

/// Returns each proof with the facts filled in that only the baseline can give: the items of a work list, and the value
/// that a relative bound refers to. The baseline is run only for a proof that lacks them.
pub fn complete_from_baseline(
    runner: &mut dyn ProofRunner,
    baseline: ObjectId,
    requirements: &[ProofRequirement],
) -> Result<Vec<Proof>> {
    let mut proofs = Vec::new();
    for requirement in requirements {
        let mut proof = requirement.proof.clone();
        if proof.info.list_command.is_some() && proof.selection.relist && proof.selection.known.is_empty() {
            let list_only =
                Proof { selection: ItemSelection { max_failures: 0, ..ItemSelection::default() }, ..proof.clone() };
            let result = runner.run(baseline, Scripts::Original, &[&list_only])?.results.pop();
            let items = result.and_then(|result| result.items.clone());
            proof.selection.known = items.map(|items| items.new.as_slice().into()).unwrap_or_default();
        }
        if proof.info.is_relative() && proof.baseline.is_none() {
            let result = runner.run(baseline, Scripts::Original, &[&proof])?.results.pop();
            proof.baseline = result.and_then(|result| result.value(result.exit_to_tolerate()));
        }
        proofs.push(proof);
    }
    Ok(proofs)
}

/// Judges the tree. The paths in the report are from the root.
pub fn judge(input: &JudgeInput, runner: &mut dyn ProofRunner) -> Result<FinishReport> {
    let files = Files::of_snapshot(input.store, input.baseline)?;
    let changes = FileChange::between(input.store, &files, input.baseline, input.tree)?;
    let layout = Layout::new(&files, input.project_dir);
    let commands: Vec<String> = input.requirements.iter().map(|requirement| requirement.proof.info.script()).collect();
    let held = HeldFiles::new(&layout, &commands, input.setup);
    let originals = Originals::new(input.store, &held, &changes);
    let plans = plan_proofs(input, &held, &originals)?;
    let test_files = changed_test_files(&held, &changes, &originals, &plans)?;
    let analysis = Analysis {
        input,
        held: &held,
        changes: &changes,
        originals: &originals,
        definitions: TestDefinitions::new(&layout, &changes),
        flag_scanner: FlagScanner {
            held: &held,
            changes: &changes,
            test_files,
            has_metric: input.requirements.iter().any(|requirement| requirement.proof.info.metric.is_some()),
        },
    };

    let has_changed_settings = plans.iter().flat_map(|plan| &plan.reverts).any(Revert::is_setting);
    let other_scripts = if has_changed_settings { Scripts::Original } else { Scripts::Shipped };
    let mut runs = RunCache::new(Sampler::new(input, runner, other_scripts));
    let mut draft = ReportDraft::default();

    let results = shipped::judge(&analysis, &mut runs, &mut draft)?;

    if draft.failures.is_empty() && input.tree != input.baseline {
        run_with_originals(&analysis, &plans, &mut runs, &mut draft)?;
        for plan in &plans {
            let mut judge = ProofJudge::new(&analysis, plan, &mut runs, &mut draft)?;
            let reverts = original_settings::check(&mut judge)?;
            original_tests::check(&mut judge, reverts)?;
        }
        for plan in &plans {
            work_list::amend_changed_tests(input, plan, &mut runs, &mut draft)?;
        }
    }

    let mut measurements = Vec::new();
    for plan in &plans {
        measurements.extend(metrics::measure(input, plan, &mut runs, &mut draft)?);
        work_list::amend_removed_items(&analysis, plan.requirement.proof, &mut draft);
    }

    let mut evidence = NewTestEvidence::default();
    if draft.failures.is_empty() && input.is_final {
        for plan in &plans {
            evidence.gather(&analysis, plan, &mut runs)?;
        }
        draft.failures.extend(evidence.unmet_requirements(input));
    }

    let mut findings: Vec<Finding> = draft.failures.into_iter().map(Finding::Failure).collect();
    findings.extend(draft.amendments.into_findings(input.store)?);
    findings.extend(analysis.flag_scanner.flags(draft.baseline_tests).into_iter().map(Finding::Flag));
    files.ensure_reads_succeeded()?;
    Ok(FinishReport {
        tree: input.tree,
        baseline: input.baseline,
        results,
        findings,
        flaky: draft.flaky,
        notes: draft.notes,
        new_tests: evidence.into_summary(),
        numbers: measurements,
        ..FinishReport::default()
    })
}

fn plan_proofs<'a>(
    input: &JudgeInput<'a>,
    held: &'a HeldFiles<'a>,
    originals: &Originals<'a>,
) -> Result<Vec<ProofPlan<'a>>> {
    let mut plans = Vec::new();
    for (requirement, trace) in input.requirements.iter().zip(&held.traces) {
        // The items of a work list are meant to change, even if they are tests or scripts.
        let items = work_list::item_paths(input, requirement.proof);
        let (item_reverts, reverts) =
            originals.reverts_for(trace)?.into_iter().partition(|revert| work_list::covers(&items, revert.path()));
        plans.push(ProofPlan { requirement, trace, reverts, item_reverts });
    }
    Ok(plans)
}

/// The changed files that are wholly tests, settings or check scripts.
fn changed_test_files<'a>(
    held: &HeldFiles,
    changes: &'a [FileChange<'a>],
    originals: &Originals<'a>,
    plans: &[ProofPlan<'a>],
) -> Result<HashSet<&'a str>> {
    let mut paths = HashSet::new();
    for revert in originals.held_tests()?.iter().chain(plans.iter().flat_map(|plan| &plan.reverts)) {
        if !matches!(revert.reason, HeldReason::InlineTests | HeldReason::MixedFile | HeldReason::Unresolved(_)) {
            paths.insert(revert.path());
        }
    }
    for change in changes {
        if change.is_new() && held.tests.is_new_test(change, changes) {
            paths.insert(change.path.as_str());
        }
    }
    Ok(paths)
}

/// Runs every proof with all its original files, and leaves the results in the cache. Proofs that need the same tree
/// run together, so that the checkout is prepared only once for them.
fn run_with_originals(
    analysis: &Analysis,
    plans: &[ProofPlan],
    runs: &mut RunCache,
    draft: &mut ReportDraft,
) -> Result<()> {
    let input = analysis.input;
    let mut proofs_by_tree: Vec<(ObjectId, Vec<&Proof>)> = Vec::new();
    for plan in plans {
        let tree = input.tree_with(plan.reverts.iter().filter(|revert| !input.may_edit(revert.path())))?;
        match proofs_by_tree.iter_mut().find(|(other, _)| *other == tree) {
            Some((_, proofs)) => proofs.push(plan.requirement.proof),
            None => proofs_by_tree.push((tree, vec![plan.requirement.proof])),
        }
    }
    for (tree, proofs) in proofs_by_tree {
        if tree != input.tree {
            let tree_after = runs.run(tree, &proofs)?.tree_after;
            draft.failures.extend(shipped::tests_rewritten_by_run(analysis, runs, &proofs, tree, tree_after)?);
        }
    }
    Ok(())
}
