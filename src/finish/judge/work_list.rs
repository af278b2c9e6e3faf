//! Checks that the items of a work list were really done, and not deleted, emptied or stripped of their tests.

use std::collections::HashSet;

use anyhow::Result;

use super::analysis::{Analysis, ProofPlan};
use super::draft::ReportDraft;
use super::input::JudgeInput;
use super::run_cache::RunCache;
use crate::finish::definitions::declared_names;
use crate::finish::held::HeldReason;
use crate::finish::originals::{Revert, RevertKind};
use crate::finish::paths::{ancestors, join};
use crate::proof::excerpt::headline;
use crate::proof::{ItemSelection, Proof};

/// The files and folders, as paths from the root, that the items of the proof's work list may name.
pub fn item_paths(input: &JudgeInput, proof: &Proof) -> HashSet<String> {
    proof.selection.known.iter().filter_map(|item| join(input.project_dir, item)).collect()
}

/// Whether the file is one of the items, or is in a folder that is one.
pub fn covers(item_paths: &HashSet<String>, path: &str) -> bool {
    item_paths.contains(path) || ancestors(path).any(|dir| item_paths.contains(dir))
}

/// Records an amendment for each item whose file was deleted or emptied.
pub fn amend_removed_items<'a>(analysis: &Analysis<'a>, proof: &Proof, draft: &mut ReportDraft<'a>) {
    let input = analysis.input;
    let mut items = item_paths(input, proof);
    // An item such as `a.py:12` or `a.py::test_b` is about its file.
    for item in proof.selection.known.iter() {
        let file = item.split_once(':').map_or(item.as_str(), |(file, _)| file);
        items.extend(join(input.project_dir, file));
    }
    for change in analysis.changes.iter().filter(|change| !change.is_new() && covers(&items, &change.path)) {
        let reason = if change.is_deleted() {
            "It is an item of the work list, and was deleted or moved."
        } else if change.after().trim().is_empty() && !change.before().trim().is_empty() {
            "It is an item of the work list, and was emptied."
        } else {
            continue;
        };
        let revert = Revert::whole_file(change, HeldReason::Expected, RevertKind::Setting);
        if input.may_edit(&change.path) {
            draft.amendments.add_allowed(&revert);
        } else {
            draft.amendments.add(&revert, reason, &[], None);
        }
    }
}

/// An item that is a test file may be rewritten, because that is often the work itself. It is an amendment only if its
/// original fails against the new code, or if it has fewer tests now.
pub fn amend_changed_tests<'a>(
    input: &JudgeInput,
    plan: &ProofPlan<'a>,
    runs: &mut RunCache,
    draft: &mut ReportDraft<'a>,
) -> Result<()> {
    let is_original_test =
        |revert: &&Revert| revert.is_test() && !revert.change.is_new() && !input.may_edit(revert.path());
    let reverts: Vec<&Revert> = plan.item_reverts.iter().filter(is_original_test).collect();
    if reverts.is_empty() {
        return Ok(());
    }

    let proof = plan.requirement.proof;
    let changed_paths: HashSet<&str> =
        reverts.iter().flat_map(|revert| ancestors(revert.path()).chain([revert.path()])).collect();
    let is_changed =
        |item: &&String| join(input.project_dir, item).is_some_and(|path| changed_paths.contains(path.as_str()));
    let selection = ItemSelection::only(proof.selection.known.iter().filter(is_changed).cloned().collect());
    let tree = input.tree_with(reverts.iter().copied())?;
    let result = runs.sampler.sample(tree, &Proof { selection, ..proof.clone() })?;
    for failure in result.items.iter().flat_map(|items| &items.failed).filter(|failure| failure.has_failed_tests) {
        let reason = format!("With the new code and the original file, its tests fail: {}", headline(&failure.output));
        let failed_item = HashSet::from_iter(join(input.project_dir, &failure.item));
        for revert in reverts.iter().filter(|revert| covers(&failed_item, revert.path())) {
            draft.amendments.add(revert, &reason, &[], None);
        }
    }

    for revert in reverts {
        let before = declared_names(revert.path(), revert.change.before()).len();
        let after = declared_names(revert.path(), revert.change.after()).len();
        if after < before {
            let reason = format!("It declared {before} tests and helpers, and now declares {after}.");
            draft.amendments.add(revert, &reason, &[], None);
        }
    }
    Ok(())
}
