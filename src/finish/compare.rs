//! Compares two runs of a test suite: by name where the runner gives names, and else by count.

use std::collections::BTreeSet;

use crate::proof::results::{Outcome, TestResults, short_name};
use crate::text::{count, list};

/// Which of the original tests must pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    All,
    ThoseThatPassed,
}

/// Something that the earlier run demanded and the later one does not show.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Fails(String),
    Skipped(String),
    Gone(String),
    /// It was skipped, and has come back with other content.
    Rewritten(String),
    /// Tests fail, or files of them don't load, and their names are not known.
    Broken(u32),
    Fewer {
        now: u32,
        before: u32,
    },
}

/// What the change itself says about skips.
#[derive(Default)]
pub struct Skips {
    /// Tests that failed at the baseline before they got to a skip of their own.
    pub hidden: BTreeSet<String>,
    /// The product has gained a way to skip tests. If not, skips that the baseline never reached are taken to be old.
    pub are_added: bool,
}

impl Loss {
    pub fn test(&self) -> Option<&str> {
        match self {
            Loss::Fails(test) | Loss::Skipped(test) | Loss::Gone(test) | Loss::Rewritten(test) => Some(test),
            Loss::Broken(_) | Loss::Fewer { .. } => None,
        }
    }

    pub fn is_red(&self) -> bool {
        matches!(self, Loss::Fails(_) | Loss::Broken(_))
    }
}

pub fn in_words(losses: &[Loss]) -> String {
    let each = losses.iter().map(|loss| match loss {
        Loss::Fails(test) => format!("{test} fails"),
        Loss::Skipped(test) => format!("{test} is skipped"),
        Loss::Gone(test) => format!("{test} is gone"),
        Loss::Rewritten(test) => format!("{test} was skipped, and has come back changed"),
        Loss::Broken(number) => {
            format!("{} or files of tests can't be loaded or fail", count(*number as usize, "test"))
        }
        Loss::Fewer { now, before } => format!("only {} ran, against {before}", count(*now as usize, "test")),
    });
    list(&each.collect::<Vec<_>>(), 10)
}

fn named(results: &TestResults, wanted: Outcome) -> impl Iterator<Item = &String> {
    results.tests.iter().filter(move |(_, outcome)| **outcome == wanted).map(|(name, _)| name)
}

/// `now` is a run of the original tests against the new code.
pub fn against_baseline(before: &TestResults, now: &TestResults, scope: Scope, skips: &Skips) -> Vec<Loss> {
    let mut losses = Vec::new();
    let lists_its_failures =
        named(before, Outcome::Failed).count() as u32 >= before.failed.saturating_sub(before.unloaded);
    let passed_before = |name: &String| match before.tests.get(name) {
        Some(outcome) => *outcome == Outcome::Passed,
        None => !before.is_named() && lists_its_failures && !before.partial && now.ran() <= before.ran(),
    };
    let failing = named(now, Outcome::Failed).filter(|name| scope == Scope::All || passed_before(name));
    losses.extend(failing.cloned().map(Loss::Fails));
    let unnamed_failures = now.failed.saturating_sub(named(now, Outcome::Failed).count() as u32);
    if scope == Scope::All && unnamed_failures > 0 {
        return [losses, vec![Loss::Broken(unnamed_failures)]].concat();
    }

    let is_demanded = |name: &String, was: Outcome| {
        was == Outcome::Passed || was == Outcome::Failed && scope == Scope::All && !skips.hidden.contains(name)
    };
    let mut newcomers: Vec<&String> =
        named(now, Outcome::Passed).filter(|name| !before.tests.contains_key(*name)).collect();
    for (name, was) in before.tests.iter().filter(|(name, was)| is_demanded(name, **was)) {
        match now.tests.get(name) {
            Some(Outcome::Skipped) => losses.push(Loss::Skipped(name.clone())),
            None if now.is_named() => {
                // It may have moved with its file, and parameters may differ from run to run.
                let last = |name: &str| name.rsplit("::").next().map(String::from);
                let is_same = |other: &&String| {
                    last(other) == last(name) || *was == Outcome::Passed && short_name(other) == short_name(name)
                };
                match newcomers.iter().position(is_same) {
                    Some(index) => drop(newcomers.swap_remove(index)),
                    None => losses.push(Loss::Gone(name.clone())),
                }
            }
            _ => {}
        }
    }
    if skips.are_added {
        let unknown =
            named(now, Outcome::Skipped).filter(|name| before.is_named() && !before.tests.contains_key(*name));
        losses.extend(unknown.cloned().map(Loss::Skipped));
    }

    if losses.is_empty() && !(before.is_named() && now.is_named()) {
        let (ran, least) = match scope {
            Scope::All if skips.are_added => {
                (now.ran(), before.ran().max((now.ran() + now.skipped).saturating_sub(before.skipped)))
            }
            Scope::All => (now.ran(), before.ran().saturating_sub(skips.hidden.len() as u32)),
            Scope::ThoseThatPassed => (now.passed, before.passed),
        };
        losses.extend((ran < least).then_some(Loss::Fewer { now: ran, before: least }));
    }
    losses
}

/// What the change's own tests lack. A test may be renamed or rewritten, as long as no fewer run.
pub fn in_shipped_tests(original: &TestResults, shipped: &TestResults) -> Vec<Loss> {
    let is_skipped = |name: &&String| shipped.tests.get(*name) == Some(&Outcome::Skipped);
    let mut losses: Vec<Loss> =
        named(original, Outcome::Passed).filter(is_skipped).cloned().map(Loss::Skipped).collect();
    if shipped.passed < original.passed {
        losses.extend(renamed(original, shipped).into_iter().map(Loss::Gone));
        if losses.is_empty() {
            losses.push(Loss::Fewer { now: shipped.passed, before: original.passed });
        }
    }
    losses
}

/// The tests that passed in their original form, and that the shipped tests don't have under that name.
pub fn renamed(original: &TestResults, shipped: &TestResults) -> Vec<String> {
    named(original, Outcome::Passed)
        .filter(|name| shipped.is_named() && !shipped.tests.contains_key(*name))
        .cloned()
        .collect()
}

/// Whether everything that fails in `red` passes in `shipped`, and so was not just left out.
pub fn failures_pass_in(red: &TestResults, shipped: &TestResults) -> bool {
    let is_listed = named(red, Outcome::Failed).count() + red.unloaded_files.len() >= red.failed as usize;
    let has_passing = |file: &String| named(shipped, Outcome::Passed).any(|name| name.starts_with(file));
    let passes = |name: &String| match shipped.tests.get(name) {
        Some(outcome) => *outcome == Outcome::Passed,
        None => !shipped.is_named() && shipped.passed >= red.ran(),
    };
    red.failed > 0 && is_listed && named(red, Outcome::Failed).all(passes) && red.unloaded_files.iter().all(has_passing)
}
