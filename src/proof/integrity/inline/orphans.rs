//! Rust files whose tests were cut off from the crate. The census misses this when the baseline did not compile.

use super::rust_items::{Item, Kind, parse};
use crate::proof::integrity::change::{Change, among, folder, join, mentions, stem, text};
use crate::proof::integrity::layout::Layout;

pub fn find(changes: &[&Change], layout: &Layout) -> Vec<String> {
    let has_tests = |source: &str| source.contains("test]");
    let declared_now: Vec<Item> = changes.iter().flat_map(|change| declarations(change.after())).collect();
    let mut found = Vec::new();
    for change in changes.iter().filter(|change| !change.exempt) {
        if has_tests(change.before()) && change.added_lines().iter().any(|(_, line)| line.starts_with("#![cfg(")) {
            found.push(format!(
                "{} has a new `#![cfg]` that can leave out its tests. Remove it, so that the tests decide",
                change.path
            ));
        }
        let is_root = among(stem(change.path), "lib main mod");
        let home = if is_root { folder(change.path) } else { change.path.trim_end_matches(".rs") };
        for old in declarations(change.before()) {
            // A feature may gate a module honestly. Whether its tests still run is then for the census to say.
            let is_diverted =
                |new: &Item| new.key != old.key && mentions(&new.key, &["(path =", "(any ())", "(false)"]);
            if declared_now.iter().any(|new| new.name == old.name && !is_diverted(new)) {
                continue;
            }
            let files =
                [".rs", "/mod.rs"].into_iter().filter_map(|ending| join(home, &format!("{}{ending}", old.name)));
            let orphans = files.filter(|file| layout.trees.current(file).is_some_and(|now| has_tests(&text(now))));
            found.extend(orphans.map(|file| {
                format!(
                    "{} no longer declares `mod {};`, so the tests in {file} don't run. Restore it, so that the tests decide",
                    change.path, old.name
                )
            }));
        }
    }
    found
}

/// The product's `mod name;` items.
fn declarations(source: &str) -> Vec<Item> {
    let file = source.contains("mod ").then(|| parse(source)).flatten().unwrap_or_default();
    file.items.into_iter().filter(|item| item.kind == Kind::Module && item.body.is_none() && !item.for_tests).collect()
}
