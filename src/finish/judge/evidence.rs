//! Runs the tests that the change added against the baseline's code, to learn whether they show anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use super::trials::Trials;
use super::{Demand, Facts, tests_of};
use crate::finish::definitions::declared;
use crate::finish::files::{Changed, name, stem, words};
use crate::finish::finding::{Failure, NewTests};
use crate::finish::held::may_have_tests;
use crate::finish::originals::{Edit, Kind};
use crate::ids::ProofId;
use crate::proof::ProofResult;
use crate::proof::results::{Outcome, TestResults, short_name};
use crate::text;
use crate::workspace::Entry;

/// A runner may stop at the first file that fails. The others then get this many runs in all.
const RUNS: usize = 3;
const NAMES_KEPT: usize = 20;

/// How a new test does on the old code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Before {
    /// It passes, is skipped, or was never reached.
    ShowsNothing,
    DoesNotLoad,
    Fails,
}

/// A test file in the change's own version, as an edit of the baseline.
#[derive(Clone)]
struct Carried<'a> {
    change: &'a Changed<'a>,
    edit: (PathBuf, Option<Entry>),
}

#[derive(Default)]
pub struct Evidence {
    tests: BTreeMap<String, Before>,
    /// The ids of the proofs in which one of them fails on the old code.
    proofs: BTreeSet<ProofId>,
}

impl Evidence {
    pub fn gather<'a>(
        &mut self,
        facts: &Facts<'a>,
        trials: &mut Trials,
        demand: &Demand,
        edits: &[Edit<'a>],
    ) -> Result<()> {
        let case = facts.case;
        let proof = demand.proof;
        let shipped = trials.result(case.tree, proof)?;
        // A linter objects to new tests on old code too, so a command with no counts is asked only on demand.
        let is_counted = |other: &Demand| trials.known(case.tree, other.proof).is_some_and(|it| it.census.is_some());
        let is_demanded = demand.needs_new_tests || case.needs_new_tests && !case.demands.iter().any(is_counted);
        if shipped.census.is_none() && !is_demanded {
            return Ok(());
        }
        let carried = carried(facts, edits)?;
        if carried.is_empty() && !facts.changes.iter().any(|it| may_have_tests(&it.path, it.after())) {
            return Ok(());
        }
        let before = trials.at_baseline(demand)?;
        // A baseline that broke off doesn't name all the old tests. Their run against the new code does.
        let is_complete = before.census.as_ref().is_some_and(|tests| !tests.partial);
        let original = trials.known(trials.tree_with(edits)?, proof).filter(|_| !edits.is_empty() && !is_complete);
        let earlier = [tests_of(&before), original.as_deref().map(tests_of).unwrap_or_default()];
        let mut on_old_code = |carried: &[Carried]| {
            if carried.is_empty() {
                return Ok(before.clone());
            }
            let edits: Vec<_> = carried.iter().map(|file| file.edit.clone()).collect();
            trials.result(case.store.edit(case.baseline, &edits)?, proof)
        };
        let found = match &shipped.census {
            Some(tests) if tests.is_named() && earlier.iter().all(TestResults::is_named) => {
                by_name(facts, tests, &earlier, carried, &mut on_old_code)?
            }
            _ => by_count(&proof.label.command, &shipped, &before, &earlier, &*on_old_code(&carried)?),
        };
        if found.values().any(|before| *before != Before::ShowsNothing) {
            self.proofs.insert(proof.label.id.clone());
        }
        for (test, before) in found {
            self.tests.entry(test).and_modify(|known| *known = before.max(*known)).or_insert(before);
        }
        Ok(())
    }

    /// For each demand for new tests that is not met.
    pub fn failures(&self, facts: &Facts) -> Vec<Failure> {
        let state = match self.tests.len() {
            0 => "No test was added".to_owned(),
            added => format!("Of {}, none fails on the old code", text::count(added, "new test")),
        };
        let failure = |what: &str, proofs| Failure {
            proofs,
            ..Failure::new(format!(
                "{what} needs a new test that fails without the change and passes with it. {state}. Add one that shows the new behaviour."
            ))
        };
        let labels =
            facts.case.demands.iter().filter(|demand| demand.needs_new_tests).map(|demand| &demand.proof.label);
        let unmet = labels.filter(|label| !self.proofs.contains(&label.id));
        let mut failures: Vec<Failure> =
            unmet.map(|label| failure(&format!("`{}`", label.name), vec![label.id.clone()])).collect();
        if facts.case.needs_new_tests && self.proofs.is_empty() && failures.is_empty() {
            failures.push(failure("This change", Vec::new()));
        }
        failures
    }

    pub fn into_summary(self) -> NewTests {
        let those = |wanted: Before| self.tests.iter().filter(move |(_, it)| **it == wanted).map(|(test, _)| test);
        let failing = || those(Before::Fails).chain(those(Before::DoesNotLoad));
        NewTests {
            added: self.tests.len(),
            fail_before: failing().count(),
            fail_to_load: those(Before::DoesNotLoad).count(),
            names: failing().filter(|test| !test.starts_with(UNNAMED)).take(NAMES_KEPT).cloned().collect(),
            proofs: self.proofs.iter().cloned().collect(),
        }
    }
}

/// The change's tests, with the settings that they run under. Nothing that may be the product is among them.
fn carried<'a>(facts: &Facts<'a>, edits: &[Edit<'a>]) -> Result<Vec<Carried<'a>>> {
    let mut carried = Vec::new();
    let tests = facts.originals.changed_tests()?;
    let settings = edits.iter().filter(|edit| edit.kind == Kind::Setting && !edit.reason.is_doubtful());
    for edit in tests.iter().chain(settings.filter(|_| !tests.is_empty())) {
        if !carried.iter().any(|file: &Carried| file.change.path == edit.path()) {
            carried.push(Carried { change: edit.change, edit: facts.originals.reversed(edit)? });
        }
    }
    // Data that only the tests name is theirs, wherever it lies.
    let is_test = |change: &Changed| tests.iter().any(|test| test.path() == change.path);
    for data in
        facts.changes.iter().filter(|it| it.old.is_none() && crate::ecosystem::of(&it.path).is_none() && !is_test(it))
    {
        let mut users = facts.changes.iter().filter(|it| it.after().contains(name(&data.path))).peekable();
        if users.peek().is_some() && users.all(is_test) {
            carried.push(Carried { change: data, edit: (data.exact_path.clone(), data.new) });
        }
    }
    Ok(carried)
}

fn by_name<'a>(
    facts: &Facts<'a>,
    shipped: &TestResults,
    earlier: &[TestResults; 2],
    mut carried: Vec<Carried<'a>>,
    on_old_code: &mut dyn FnMut(&[Carried]) -> Result<std::sync::Arc<ProofResult>>,
) -> Result<BTreeMap<String, Before>> {
    let passing = || shipped.tests.iter().filter(|(_, outcome)| **outcome == Outcome::Passed).map(|(test, _)| test);
    let mut pending: Vec<&String> =
        passing().filter(|it| earlier.iter().all(|run| !run.tests.contains_key(*it))).collect();
    let mut found: BTreeMap<String, Before> =
        pending.iter().map(|test| ((*test).clone(), Before::ShowsNothing)).collect();

    // The tests inside a new source file can't be had without its code.
    let is_new_source =
        |change: &&Changed| change.old.is_none() && !carried.iter().any(|it| it.change.path == change.path);
    let new_sources: Vec<Declared> = facts.changes.iter().filter(is_new_source).map(Declared::by).collect();

    // Nor can the examples of a new function.
    let new_functions = |change: &'a Changed<'a>| {
        let old: BTreeSet<&str> = declared(&change.path, change.before()).iter().map(regex::Match::as_str).collect();
        &Declared::by(change).names - &old
    };
    let sources = facts.changes.iter().filter(|it| it.old.is_some() && !facts.held.layout.is_surely_test(&it.path));
    let new_functions: BTreeSet<&str> = sources.flat_map(new_functions).collect();

    for _ in 0..RUNS {
        let result = on_old_code(&carried)?;
        let old = tests_of(&result);
        // An old test that fails only now has gained a case or an assertion.
        let is_news =
            |test: &&String| earlier[0].tests.get(*test) == Some(&Outcome::Passed) || found.contains_key(*test);
        let failed: Vec<&String> =
            passing().filter(|test| old.tests.get(*test) == Some(&Outcome::Failed)).filter(is_news).collect();
        found.extend(failed.iter().map(|test| ((*test).clone(), Before::Fails)));
        pending.retain(|test| !old.tests.contains_key(*test));

        let is_unloaded = |test: &str| old.unloaded_files.iter().any(|file| test.starts_with(file.as_str()));
        // If the command never got to its tests before either, these are not the cause.
        let nothing_loads = reaches_tests(&earlier[0])
            && !result.passed
            && old.ran() == 0
            && old.unloaded_files.is_empty()
            && result.exit.is_some();
        let does_not_load = |test: &String| {
            nothing_loads
                || is_unloaded(test)
                || result.passed && words(test).last().is_some_and(|it| new_functions.contains(it))
                || new_sources.iter().any(|source| source.has(test))
        };
        let unloaded: Vec<&String> = pending.extract_if(.., |test| does_not_load(test)).collect();
        found.extend(unloaded.iter().map(|test| ((*test).clone(), Before::DoesNotLoad)));

        let files = carried.len();
        carried.retain(|file| {
            let declared = Declared::by(file.change);
            let is_named = old.unloaded_files.iter().any(|it| words(it).any(|word| word == stem(&file.change.path)));
            !is_named && !failed.iter().chain(&unloaded).any(|test| declared.has(test))
        });
        if pending.is_empty() || result.passed || carried.len() == files || carried.is_empty() {
            break;
        }
    }
    Ok(found)
}

fn reaches_tests(run: &TestResults) -> bool {
    run.ran() > 0 || !run.runner.is_empty() && !run.partial
}

/// The names in the new version of a file.
struct Declared<'a> {
    path: &'a str,
    names: BTreeSet<&'a str>,
}

impl<'a> Declared<'a> {
    fn by(change: &'a Changed<'a>) -> Self {
        let is_code = crate::ecosystem::of(&change.path).is_some();
        let names = if is_code { declared(&change.path, change.after()) } else { Vec::new() };
        Declared { path: &change.path, names: names.iter().map(regex::Match::as_str).collect() }
    }

    /// An example in the documentation is named after its file.
    fn has(&self, test: &str) -> bool {
        self.names.contains(short_name(test))
            || !self.names.is_empty() && test.contains(&format!("/{}", name(self.path)))
    }
}

/// Starts the stand-in for a name that the runner does not give.
const UNNAMED: char = '\0';

/// With no counts either, the whole command is one test.
fn by_count(
    command: &str,
    shipped: &ProofResult,
    before: &ProofResult,
    earlier: &[TestResults; 2],
    old: &ProofResult,
) -> BTreeMap<String, Before> {
    let added = tests_of(shipped).ran().saturating_sub(earlier.iter().map(TestResults::ran).max().unwrap_or(0));
    let failures = |tests: &TestResults| tests.failed.saturating_sub(tests.unloaded);
    let on_old = tests_of(old);
    let (failing, how) = match failures(&on_old).saturating_sub(failures(&earlier[0])) {
        _ if !shipped.passed || old.passed || old.exit.is_none() => (0, Before::Fails),
        0 if shipped.census.is_none() => (u32::from(before.passed), Before::Fails),
        0 if on_old.ran() == 0 && reaches_tests(&earlier[0]) || on_old.unloaded > earlier[0].unloaded => {
            (added, Before::DoesNotLoad)
        }
        more => (more, Before::Fails),
    };
    let each =
        |number| (format!("{UNNAMED}{command} {number}"), if number < failing { how } else { Before::ShowsNothing });
    (0..added.max(failing).min(100_000)).map(each).collect()
}
