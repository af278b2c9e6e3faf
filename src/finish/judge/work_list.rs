//! A work list at the finish line: an item whose file is gone has not simply been done.

use std::collections::HashSet;

use super::{Case, Demand, Facts, Found};
use crate::finish::files::{folders, join};
use crate::finish::held::Reason;
use crate::finish::originals::{Edit, Kind};

/// The files and folders, from the root, that a list's items may name.
pub fn paths(case: &Case, demand: &Demand) -> HashSet<String> {
    demand.proof.selection.known.iter().filter_map(|item| join(case.project, item)).collect()
}

/// A folder that is an item stands for its files.
pub fn is_among(items: &HashSet<String>, path: &str) -> bool {
    items.contains(path) || folders(path).any(|folder| items.contains(folder))
}

pub fn amend_lost_items<'a>(facts: &Facts<'a>, found: &mut Found<'a>, demand: &Demand) {
    let items = paths(facts.case, demand);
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
