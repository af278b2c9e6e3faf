//! A work list at the finish line: an item whose file or tests are gone has not simply been done.

use std::collections::HashSet;

use anyhow::Result;

use super::trials::Trials;
use super::{Case, Demand, Facts, Found};
use crate::finish::definitions::declared;
use crate::finish::files::{folders, join};
use crate::finish::held::Reason;
use crate::finish::originals::{Edit, Kind};
use crate::proof::excerpt::headline;
use crate::proof::{Proof, Selection};

/// The files and folders, from the root, that a list's items may name.
pub fn paths(case: &Case, demand: &Demand) -> HashSet<String> {
    demand.proof.selection.known.iter().filter_map(|item| join(case.project, item)).collect()
}

/// A folder that is an item stands for its files.
pub fn is_among(items: &HashSet<String>, path: &str) -> bool {
    items.contains(path) || folders(path).any(|folder| items.contains(folder))
}

pub fn amend_lost_items<'a>(facts: &Facts<'a>, found: &mut Found<'a>, demand: &Demand) {
    // An item such as `a.py:12` or `a.py::test_b` is about its file.
    let files =
        demand.proof.selection.known.iter().filter_map(|item| join(facts.case.project, item.split(':').next()?));
    let mut items = paths(facts.case, demand);
    items.extend(files);
    for change in facts.changes.iter().filter(|change| change.old.is_some() && is_among(&items, &change.path)) {
        let reason = if change.new.is_none() {
            "It is an item of the work list, and was deleted or moved."
        } else if change.after().trim().is_empty() && !change.before().trim().is_empty() {
            "It is an item of the work list, and was emptied."
        } else {
            continue;
        };
        let edit = Edit { change, reason: Reason::Expected, kind: Kind::Setting, entry: change.old };
        if (facts.case.may_edit)(&change.path) {
            found.amendments.allow(&edit);
        } else {
            found.amendments.add(&edit, reason, &[], None);
        }
    }
}

/// An item that is a test may be rewritten, which is often the very migration. But what it tested must still hold,
/// and it may not lose tests. `edits` put the changed items back.
pub fn amend_changed_tests<'a>(
    trials: &mut Trials,
    found: &mut Found<'a>,
    demand: &Demand,
    edits: &[Edit<'a>],
) -> Result<()> {
    let case = trials.case;
    let is_held = |edit: &&Edit| edit.kind == Kind::Test && edit.change.old.is_some() && !(case.may_edit)(edit.path());
    let edits: Vec<&Edit> = edits.iter().filter(is_held).collect();
    if edits.is_empty() {
        return Ok(());
    }
    let edits_of = |item: &str| {
        let item = HashSet::from_iter(join(case.project, item));
        edits.iter().copied().filter(move |edit| is_among(&item, edit.path()))
    };
    let changed: HashSet<&str> = edits.iter().flat_map(|edit| folders(edit.path()).chain([edit.path()])).collect();
    let is_changed = |item: &&String| join(case.project, item).is_some_and(|path| changed.contains(path.as_str()));
    let selection = Selection::only(demand.proof.selection.known.iter().filter(is_changed).cloned().collect());
    let tree = trials.tree_with(edits.iter().copied())?;
    let result = trials.sample(tree, &Proof { selection, ..demand.proof.clone() })?;
    for failure in result.items.iter().flat_map(|items| &items.failed).filter(|failure| failure.has_failed_tests) {
        let reason = format!("With the original, against the new code, its tests fail: {}", headline(&failure.output));
        edits_of(&failure.item).for_each(|edit| found.amendments.add(edit, &reason, &[], None));
    }
    for edit in edits {
        let [before, after] = [edit.change.before(), edit.change.after()].map(|text| declared(edit.path(), text).len());
        if after < before {
            found.amendments.add(
                edit,
                &format!("It declared {before} tests and helpers, and now declares {after}."),
                &[],
                None,
            );
        }
    }
    Ok(())
}
