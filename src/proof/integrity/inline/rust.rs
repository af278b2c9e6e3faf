//! Puts the baseline's `#[cfg(test)]` items, `#[test]` functions and doc tests back into Rust source.

use std::collections::HashSet;
use std::ops::Range;

use super::rust_items::{File, Item, Kind, flatten, parse};
use super::{Restored, edited, examples, renames};
use crate::proof::integrity::change::{Change, Pool, mentions};

type Edits = Vec<(Range<usize>, String)>;

/// What is put back may leave imports and helpers over, in a crate that denies warnings.
const ALLOW_UNUSED: &str = "#[allow(unused)] ";

struct Source<'a> {
    change: &'a Change<'a>,
    before: File,
    after: File,
}

/// What all the changed files have in common, since code moves between them.
struct Across<'a> {
    /// The tests that left one file, and are in another unchanged.
    moved: HashSet<&'a str>,
    /// Every item of the baseline.
    known: HashSet<&'a str>,
    old_switches: HashSet<&'a str>,
    old_examples: HashSet<String>,
    new_examples: HashSet<String>,
}

pub(super) fn restore<'a>(changes: &[&'a Change<'a>]) -> Vec<(&'a Change<'a>, Restored)> {
    let has_tests =
        |change: &&&Change| [change.before(), change.after()].iter().any(|text| mentions(text, &["test", "```"]));
    // If the baseline's file doesn't lex, there is nothing to put back. Today's gains nothing by not lexing.
    let parsed = |change: &&'a Change<'a>| {
        Some(Source { change, before: parse(change.before())?, after: parse(change.after()).unwrap_or_default() })
    };
    let sources: Vec<Source> = changes.iter().filter(has_tests).filter_map(parsed).collect();
    let (mut left, mut arrived) = (HashSet::new(), HashSet::new());
    for source in &sources {
        let (before, after) = (test_keys(&source.before.items), test_keys(&source.after.items));
        left.extend(before.difference(&after));
        arrived.extend(after.difference(&before));
    }
    let example_keys = |text: &str| examples::rust(text).iter().map(examples::DocTest::key).collect::<Vec<_>>();
    let across = Across {
        moved: left.intersection(&arrived).copied().collect(),
        known: sources.iter().flat_map(|source| flatten(&source.before.items)).map(|item| item.key.as_str()).collect(),
        old_switches: sources
            .iter()
            .flat_map(|source| &source.before.switches)
            .map(|switch| switch.key.as_str())
            .collect(),
        old_examples: sources.iter().flat_map(|source| example_keys(source.change.before())).collect(),
        new_examples: sources.iter().flat_map(|source| example_keys(source.change.after())).collect(),
    };
    sources.iter().map(|source| (source.change, Merge::of(source, &across))).collect()
}

fn tests(items: &[Item]) -> impl Iterator<Item = &Item> {
    flatten(items).into_iter().filter(|item| item.kind == Kind::Test)
}

fn test_keys(items: &[Item]) -> HashSet<&str> {
    tests(items).map(|test| test.key.as_str()).collect()
}

struct Merge<'a> {
    source: &'a Source<'a>,
    across: &'a Across<'a>,
    edits: Edits,
    restored: Restored,
}

impl<'a> Merge<'a> {
    fn of(source: &'a Source<'a>, across: &'a Across<'a>) -> Restored {
        let mut merge = Merge { source, across, edits: Vec::new(), restored: Restored::default() };
        let text = source.change.after();
        merge
            .module(&source.before.items, Some((&source.after.items, text.len())).filter(|_| !source.change.is_gone()));
        merge.switches();
        merge.doc_tests();
        let mut text = edited(text, 0..text.len(), merge.edits);
        if merge.restored.original_changed {
            text = renames::follow(source.change, [&source.before, &source.after], text);
        }
        Restored { text, ..merge.restored }
    }

    /// One module of the product: as it was, and as it is with the place of its end.
    fn module(&mut self, before: &[Item], after: Option<(&Vec<Item>, usize)>) {
        let Some((after, end)) = after else {
            let lost = tests(before).filter(|test| !self.has_moved(test)).map(|test| test.name.clone());
            self.restored.homeless.extend(lost.collect::<Vec<_>>());
            self.restored.original_changed |= !self.restored.homeless.is_empty();
            return;
        };
        let is_product_module = |item: &&Item| item.body.is_some() && !item.for_tests;
        for old in before.iter().filter(is_product_module) {
            let new = namesake(old, after).filter(is_product_module).and_then(|new| new.body.as_ref());
            self.module(old.children(), new.map(|(items, end)| (items, *end)));
        }
        for new in after.iter().filter(is_product_module).filter(|new| namesake(new, before).is_none()) {
            self.module(&[], new.body.as_ref().map(|(items, end)| (items, *end)));
        }

        let [old_tests, new_tests] =
            [before, after].map(|items| items.iter().filter(|item| item.for_tests).collect::<Vec<_>>());
        if old_tests.iter().map(|item| &item.key).eq(new_tests.iter().map(|item| &item.key)) {
            return;
        }
        let present: HashSet<&str> = flatten(after).iter().map(|item| item.key.as_str()).collect();
        let is_intact = |item: &Item| {
            item.body.is_some() || item.kind == Kind::Use || present.contains(item.key.as_str()) || self.has_moved(item)
        };
        let intact = old_tests.iter().all(|old| is_intact(old) && flatten(old.children()).into_iter().all(is_intact));
        self.restored.original_changed |= !intact;
        // When code or an import has left the module, the tests need today's imports to find it.
        let code_left = before.iter().filter(|old| !old.for_tests).any(|old| match old.kind {
            Kind::Use => !after.iter().any(|new| new.key == old.key),
            _ => namesake(old, after).is_none_or(|new| new.for_tests),
        });

        let mut placed = HashSet::new();
        for new in new_tests {
            let old = old_tests.iter().find(|old| {
                old.key == new.key || new.kind != Kind::Use && (old.kind, &old.name) == (new.kind, &new.name)
            });
            let text = match old.filter(|old| placed.insert(old.range.start)) {
                Some(old) => self.original(old, Some(new), code_left),
                // A product item that only the tests still use.
                None if before.iter().any(|old| !old.for_tests && new.key.ends_with(&old.key)) => continue,
                None => self.arrivals(new),
            };
            self.edits.push((new.range.clone(), text));
        }
        for old in old_tests.iter().filter(|old| !placed.contains(&old.range.start)) {
            // The same item may have become part of the product, or the test may only have lost its attribute.
            if let Some(new) = namesake(old, after).filter(|new| !new.for_tests && old.kind != Kind::Use) {
                if old.kind != Kind::Test && tests(old.children()).next().is_none() {
                    continue;
                }
                self.edits.retain(|(range, _)| !new.range.contains(&range.start));
                self.edits.push((new.range.clone(), String::new()));
            } else if old.kind == Kind::Use && after.iter().any(|new| old.key.ends_with(&new.key)) {
                continue;
            }
            self.edits.push((end..end, format!("\n{}\n", self.original(old, None, false))));
        }
    }

    fn has_moved(&self, item: &Item) -> bool {
        self.across.moved.contains(item.key.as_str())
    }

    /// A test item of the baseline, without the tests that moved away and with those that moved in.
    fn original(&self, old: &Item, new: Option<&Item>, code_left: bool) -> String {
        let (before, after) = (self.source.change.before(), self.source.change.after());
        let gone: Vec<&Item> = tests(old.children()).filter(|test| self.has_moved(test)).collect();
        let came: Vec<&Item> = tests(new.map_or(&[], Item::children)).filter(|test| self.has_moved(test)).collect();
        if self.has_moved(old) || !gone.is_empty() && gone.len() == tests(old.children()).count() {
            return new.map(|new| self.arrivals(new)).unwrap_or_default();
        }
        let mut edits: Edits = gone.iter().map(|test| (test.range.clone(), String::new())).collect();
        if let (Some((items, end)), Some(new)) = (&old.body, new.filter(|new| new.body.is_some())) {
            let mut added: Vec<&Item> = came.clone();
            if code_left || !came.is_empty() {
                edits.extend(
                    items.iter().filter(|item| item.kind == Kind::Use).map(|item| (item.range.clone(), String::new())),
                );
                let is_needed = |item: &&Item| match item.kind {
                    Kind::Use => self.is_harmless(item),
                    _ => item.kind != Kind::Test && self.is_harmless(item) && namesake(item, items).is_none(),
                };
                added.extend(new.children().iter().filter(is_needed));
            }
            edits.push((
                *end..*end,
                added.iter().filter_map(|item| after.get(item.range.clone())).flat_map(|text| [text, "\n"]).collect(),
            ));
        }
        format!("{ALLOW_UNUSED}{}", edited(before, old.range.clone(), edits))
    }

    /// Of a new test item, only the tests that moved here and the helpers that came with them.
    fn arrivals(&self, new: &Item) -> String {
        if !self.has_moved(new) && !tests(new.children()).any(|test| self.has_moved(test)) {
            return String::new();
        }
        let is_foreign = |item: &&Item| {
            item.body.is_none() && if item.kind == Kind::Test { !self.has_moved(item) } else { !self.is_harmless(item) }
        };
        let foreign = flatten(new.children()).into_iter().filter(is_foreign);
        let edits: Edits = foreign.map(|item| (item.range.clone(), String::new())).collect();
        let allow = if edits.is_empty() { "" } else { ALLOW_UNUSED };
        format!("{allow}{}", edited(self.source.change.after(), new.range.clone(), edits))
    }

    /// The baseline had it, or it is an import that gives nothing a new name.
    fn is_harmless(&self, item: &Item) -> bool {
        self.across.known.contains(item.key.as_str())
            || item.kind == Kind::Use && !mentions(&item.key, &[" as ", "assert"])
    }

    /// New conditions on `test` in product code become false, so that the tests see the code that ships.
    fn switches(&mut self) {
        let [before, after] = [&self.source.before, &self.source.after].map(|file| {
            let test_items: Vec<_> =
                flatten(&file.items).into_iter().filter(|item| item.for_tests).map(|item| &item.range).collect();
            file.switches
                .iter()
                .filter(move |switch| !test_items.iter().any(|range| range.contains(&switch.range.start)))
        });
        let mut old = Pool::of(before.map(|switch| &switch.key));
        // A file that tests moved into brings its conditions along.
        let is_arrival = self.source.change.is_new && tests(&self.source.after.items).any(|test| self.has_moved(test));
        let new = after.filter(|switch| {
            !(old.take(&&switch.key) || is_arrival && self.across.old_switches.contains(switch.key.as_str()))
        });
        self.edits.extend(new.map(|switch| (switch.range.clone(), "any()".to_owned())));
    }

    /// A doc test reaches the crate from outside, so a lost one can go back on an item of its own.
    fn doc_tests(&mut self) {
        let (before, after) = (self.source.change.before(), self.source.change.after());
        let added = examples::rust(after).into_iter().filter(|test| !self.across.old_examples.contains(&test.key()));
        self.edits.extend(added.map(|test| (test.info, "text".to_owned())));
        let lost = examples::rust(before).into_iter().filter(|test| !self.across.new_examples.contains(&test.key()));
        for (number, test) in lost.enumerate() {
            self.restored.original_changed = true;
            let item = format!("\n{}#[cfg(doctest)]\npub struct OriginalDocTest{number};\n", test.text);
            self.edits.push((after.len()..after.len(), item));
        }
    }
}

fn namesake<'a>(item: &Item, others: &'a [Item]) -> Option<&'a Item> {
    others.iter().find(|other| {
        other.name == item.name
            && (other.kind == Kind::Module) == (item.kind == Kind::Module)
            && other.kind != Kind::Use
    })
}
