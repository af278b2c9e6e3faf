//! Puts the baseline's test files back, and takes added ones away.

use std::collections::{HashMap, HashSet};

use super::change::{Change, among, extension, folder, name};
use super::layout::{Layout, is_code};
use super::{Findings, Overlay};

pub fn hold(changes: &[Change], layout: &Layout, findings: &mut Findings) {
    let (tests, product): (Vec<&Change>, Vec<&Change>) = changes.iter().partition(|change| layout.is_test(change.path));
    let moved = moved_with_their_code(&tests, &product);
    for change in tests {
        let is_readme = name(change.path).starts_with("README") && among(extension(change.path), "md rst");
        let describes_folder = is_readme && among(name(folder(change.path)), "test tests");
        if change.exempt {
            findings.allowance.exempt |= !change.is_new;
        } else if !moved.contains(change.path) && !describes_folder {
            findings.original_test_changed |= !change.is_new;
            findings.tests.push(Overlay::original(change.path));
        }
    }
}

/// Both paths of each test that moved unchanged while code beside it, or in the folder above, moved too. Put back, it
/// would not find that code. Any other renamed test is run under its old name, where the runner is sure to find it.
fn moved_with_their_code<'a>(tests: &[&Change<'a>], product: &[&Change<'a>]) -> HashSet<&'a str> {
    let code = || product.iter().filter(|change| is_code(change.path));
    let left: HashSet<&str> = code().filter(|change| change.is_gone()).map(|change| folder(change.path)).collect();
    let entered: HashSet<&str> = code().filter(|change| change.is_new).map(|change| folder(change.path)).collect();
    let near =
        |folders: &HashSet<&str>, path: &str| folders.contains(folder(path)) || folders.contains(folder(folder(path)));
    let mut arrivals: HashMap<(&str, &str), Vec<&str>> = HashMap::new();
    for test in tests.iter().filter(|test| test.is_new && !left.is_empty() && near(&entered, test.path)) {
        arrivals.entry((extension(test.path), test.after())).or_default().push(test.path);
    }
    let departures = tests.iter().filter(|test| near(&left, test.path) && test.is_gone());
    let pairs = departures
        .filter_map(|test| Some([test.path, arrivals.get_mut(&(extension(test.path), test.before()))?.pop()?]));
    pairs.flatten().collect()
}
