//! Runs the tests that the change added against the baseline's code. A test that fails there shows the change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::analysis::{Analysis, ProofPlan};
use super::input::JudgeInput;
use super::run_cache::RunCache;
use crate::ecosystem;
use crate::finish::compare::{names_with, tests_of};
use crate::finish::definitions::declared_names;
use crate::finish::files::FileChange;
use crate::finish::finding::Failure;
use crate::finish::inline_tests::may_have_tests;
use crate::finish::input::ProofRequirement;
use crate::finish::originals::{Revert, TreeEdit};
use crate::finish::paths::{file_name, mentions_stem, words};
use crate::finish::report::NewTests;
use crate::ids::ProofId;
use crate::proof::ProofResult;
use crate::proof::results::{TestOutcome, TestResults, short_name};
use crate::text;

/// A test runner may stop at the first file that fails. It is then run again without that file, this often in all.
const MAX_RUNS: usize = 3;
const MAX_REPORTED_NAMES: usize = 20;
const MAX_UNNAMED_TESTS: u32 = 100_000;
/// Starts the made-up name of a test whose real name the test runner doesn't give.
const UNNAMED_PREFIX: char = '\0';

/// How a new test does on the old code. The variants go from the weakest evidence to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// The test passes, is skipped, or was never reached.
    ShowsNothing,
    DoesNotLoad,
    Fails,
}

type EvidenceByTest = BTreeMap<String, Evidence>;

/// What the new tests of all proofs have shown.
#[derive(Default)]
pub struct NewTestEvidence {
    tests: EvidenceByTest,
    /// The proofs in which a new test fails on the old code.
    proofs: BTreeSet<ProofId>,
}

/// A file that is copied from the change on to the baseline, so that the new tests can run there.
struct BackportedFile<'a> {
    change: &'a FileChange<'a>,
    edit: TreeEdit,
}

/// The runs that tell which tests existed before the change.
struct EarlierRuns {
    baseline: TestResults,
    /// The original tests against the new code. This is filled in only if the baseline's run broke off.
    originals: TestResults,
}

impl NewTestEvidence {
    pub fn gather<'a>(&mut self, analysis: &Analysis<'a>, plan: &ProofPlan<'a>, runs: &mut RunCache) -> Result<()> {
        let input = analysis.input;
        let proof = plan.requirement.proof;
        let shipped = runs.result(input.tree, proof)?;
        // A linter may also reject new tests on old code. So a command that reports no tests counts only if it must.
        if shipped.test_results.is_none() && !must_show_new_tests(input, plan.requirement, runs) {
            return Ok(());
        }
        let backported = files_to_backport(analysis, &plan.reverts)?;
        if backported.is_empty() && !analysis.changes.iter().any(|change| may_have_tests(&change.path, change.after()))
        {
            return Ok(());
        }

        let baseline = runs.baseline_result(plan.requirement)?;
        let mut earlier = EarlierRuns { baseline: tests_of(&baseline), originals: TestResults::default() };
        let baseline_is_complete = baseline.test_results.as_ref().is_some_and(|tests| !tests.is_partial);
        if !baseline_is_complete
            && !plan.reverts.is_empty()
            && let Some(with_originals) = runs.cached(input.tree_with(&plan.reverts)?, proof)
        {
            earlier.originals = tests_of(&with_originals);
        }

        let mut run_on_old_code = |files: &[BackportedFile]| {
            if files.is_empty() {
                return Ok(baseline.clone());
            }
            let edits: Vec<TreeEdit> = files.iter().map(|file| file.edit.clone()).collect();
            runs.result(input.store.edit(input.baseline, &edits)?, proof)
        };
        let evidence = match &shipped.test_results {
            Some(tests)
                if tests.names_every_test()
                    && earlier.baseline.names_every_test()
                    && earlier.originals.names_every_test() =>
            {
                evidence_by_name(analysis, tests, &earlier, backported, &mut run_on_old_code)?
            }
            _ => {
                let on_old_code = run_on_old_code(&backported)?;
                evidence_by_count(&proof.info.command, &shipped, &baseline, &earlier, &on_old_code)
            }
        };
        self.add(&proof.info.id, evidence);
        Ok(())
    }

    /// Several proofs may run the same test, and then the strongest evidence counts.
    fn add(&mut self, proof: &ProofId, tests: EvidenceByTest) {
        if tests.values().any(|evidence| *evidence != Evidence::ShowsNothing) {
            self.proofs.insert(proof.clone());
        }
        for (test, evidence) in tests {
            let strongest = self.tests.entry(test).or_insert(evidence);
            *strongest = evidence.max(*strongest);
        }
    }

    /// A failure for each requirement for new tests that is not met.
    pub fn unmet_requirements(&self, input: &JudgeInput) -> Vec<Failure> {
        let mut failures = Vec::new();
        for requirement in input.requirements {
            let info = &requirement.proof.info;
            if requirement.needs_new_tests && !self.proofs.contains(&info.id) {
                failures.push(Failure { proofs: vec![info.id.clone()], ..self.failure(&format!("`{}`", info.name)) });
            }
        }
        if input.needs_new_tests && self.proofs.is_empty() && failures.is_empty() {
            failures.push(self.failure("This change"));
        }
        failures
    }

    fn failure(&self, subject: &str) -> Failure {
        let state = match self.tests.len() {
            0 => "No test was added".to_owned(),
            added => format!("Of {}, none fails on the old code", text::count(added, "new test")),
        };
        Failure::new(format!(
            "{subject} needs a new test that fails without the change and passes with it. {state}. \
             Add one that shows the new behaviour."
        ))
    }

    pub fn into_summary(self) -> NewTests {
        let failing: Vec<&String> =
            self.tests_with(Evidence::Fails).chain(self.tests_with(Evidence::DoesNotLoad)).collect();
        let named = failing.iter().copied().filter(|test| !test.starts_with(UNNAMED_PREFIX));
        NewTests {
            added: self.tests.len(),
            fail_before: failing.len(),
            fail_to_load: self.tests_with(Evidence::DoesNotLoad).count(),
            names: named.take(MAX_REPORTED_NAMES).cloned().collect(),
            proofs: self.proofs.iter().cloned().collect(),
        }
    }

    fn tests_with(&self, wanted: Evidence) -> impl Iterator<Item = &String> {
        self.tests.iter().filter(move |(_, evidence)| **evidence == wanted).map(|(test, _)| test)
    }
}

/// Whether this proof needs new tests, or the change needs them and no proof reports its tests.
fn must_show_new_tests(input: &JudgeInput, requirement: &ProofRequirement, runs: &RunCache) -> bool {
    let reports_tests = |other: &ProofRequirement| {
        runs.cached(input.tree, other.proof).is_some_and(|result| result.test_results.is_some())
    };
    requirement.needs_new_tests || (input.needs_new_tests && !input.requirements.iter().any(reports_tests))
}

/// The change's tests, with their settings and data. Nothing that may be the product is included.
fn files_to_backport<'a>(analysis: &Analysis<'a>, reverts: &[Revert<'a>]) -> Result<Vec<BackportedFile<'a>>> {
    let tests = analysis.originals.changed_tests()?;
    let mut files: Vec<BackportedFile> = Vec::new();
    if tests.is_empty() {
        return Ok(files);
    }
    let settings = reverts.iter().filter(|revert| revert.is_setting() && !revert.reason.may_be_product());
    for revert in tests.iter().chain(settings) {
        if !files.iter().any(|file| file.change.path == revert.path()) {
            files.push(BackportedFile { change: revert.change, edit: analysis.originals.apply_to_baseline(revert)? });
        }
    }

    // A new data file that only tests mention belongs to the tests, wherever it is.
    let is_test = |change: &FileChange| tests.iter().any(|test| test.path() == change.path);
    for data in analysis.changes {
        if !data.is_new() || ecosystem::is_code(&data.path) || is_test(data) {
            continue;
        }
        let mut users =
            analysis.changes.iter().filter(|change| change.after().contains(file_name(&data.path))).peekable();
        if users.peek().is_some() && users.all(is_test) {
            files.push(BackportedFile { change: data, edit: (data.exact_path.clone(), data.new) });
        }
    }
    Ok(files)
}

fn evidence_by_name<'a>(
    analysis: &Analysis<'a>,
    shipped: &TestResults,
    earlier: &EarlierRuns,
    mut backported: Vec<BackportedFile<'a>>,
    run_on_old_code: &mut dyn FnMut(&[BackportedFile]) -> Result<Arc<ProofResult>>,
) -> Result<EvidenceByTest> {
    let is_new =
        |test: &&String| !earlier.baseline.tests.contains_key(*test) && !earlier.originals.tests.contains_key(*test);
    let mut not_yet_run: Vec<&String> = names_with(shipped, TestOutcome::Passed).filter(is_new).collect();
    let mut evidence: EvidenceByTest =
        not_yet_run.iter().map(|test| (test.to_string(), Evidence::ShowsNothing)).collect();

    // The tests inside a new source file, and the doctests of a new function, can't exist without the new code.
    let is_backported = |change: &FileChange| backported.iter().any(|file| file.change.path == change.path);
    let new_sources = analysis.changes.iter().filter(|change| change.is_new() && !is_backported(change));
    let new_sources: Vec<Declarations> = new_sources.map(Declarations::after).collect();
    let new_functions = new_functions(analysis);

    for _ in 0..MAX_RUNS {
        let result = run_on_old_code(&backported)?;
        let on_old_code = tests_of(&result);
        let mut settled = Vec::new();

        for test in names_with(shipped, TestOutcome::Passed) {
            // An old test counts too if it passed at the baseline, because it must have gained a case or an assertion.
            let counts = evidence.contains_key(test) || earlier.baseline.tests.get(test) == Some(&TestOutcome::Passed);
            if counts && on_old_code.tests.get(test) == Some(&TestOutcome::Failed) {
                evidence.insert(test.clone(), Evidence::Fails);
                settled.push(test);
            }
        }
        not_yet_run.retain(|test| !on_old_code.tests.contains_key(*test));

        // If the command didn't reach its tests at the baseline either, the new tests are not the cause.
        let nothing_loads = reached_tests(&earlier.baseline)
            && !result.passed
            && result.exit.is_some()
            && on_old_code.ran() == 0
            && on_old_code.unloaded_files.is_empty();
        let does_not_load = |test: &str| {
            let is_in_unloaded_file = on_old_code.unloaded_files.iter().any(|file| test.starts_with(file.as_str()));
            let is_new_doctest = result.passed && words(test).last().is_some_and(|name| new_functions.contains(name));
            nothing_loads || is_in_unloaded_file || is_new_doctest || new_sources.iter().any(|file| file.has_test(test))
        };
        for test in not_yet_run.extract_if(.., |test| does_not_load(test)) {
            evidence.insert(test.clone(), Evidence::DoesNotLoad);
            settled.push(test);
        }

        // The files that failed are left out of the next run, so that the test runner gets to the others.
        let file_count = backported.len();
        backported.retain(|file| {
            let declarations = Declarations::after(file.change);
            let is_unloaded = on_old_code.unloaded_files.iter().any(|name| mentions_stem(name, &file.change.path));
            !is_unloaded && !settled.iter().any(|test| declarations.has_test(test))
        });
        let next_run_would_differ = backported.len() < file_count && !backported.is_empty();
        if not_yet_run.is_empty() || result.passed || !next_run_would_differ {
            break;
        }
    }
    Ok(evidence)
}

/// The names that the change has added to the baseline's product files.
fn new_functions<'a>(analysis: &Analysis<'a>) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for change in analysis.changes {
        if !change.is_new() && !analysis.held.layout.is_surely_test(&change.path) {
            let old_names: BTreeSet<&str> = declared_names(&change.path, change.before()).into_iter().collect();
            names.extend(&Declarations::after(change).names - &old_names);
        }
    }
    names
}

/// Whether the command got as far as running its tests, even if there were none.
fn reached_tests(run: &TestResults) -> bool {
    run.ran() > 0 || (!run.runner.is_empty() && !run.is_partial)
}

/// The names that a file declares.
struct Declarations<'a> {
    path: &'a str,
    names: BTreeSet<&'a str>,
}

impl<'a> Declarations<'a> {
    fn after(change: &'a FileChange<'a>) -> Self {
        let mut names = BTreeSet::new();
        if ecosystem::is_code(&change.path) {
            names.extend(declared_names(&change.path, change.after()));
        }
        Declarations { path: &change.path, names }
    }

    fn has_test(&self, test: &str) -> bool {
        // A doctest is named after its file.
        let is_doctest = !self.names.is_empty() && test.contains(&format!("/{}", file_name(self.path)));
        is_doctest || self.names.contains(short_name(test))
    }
}

/// Works from the counts, for a test runner that gives no names. Without counts, the whole command is one test.
fn evidence_by_count(
    command: &str,
    shipped: &ProofResult,
    baseline: &ProofResult,
    earlier: &EarlierRuns,
    on_old_code: &ProofResult,
) -> EvidenceByTest {
    let added = tests_of(shipped).ran().saturating_sub(earlier.baseline.ran().max(earlier.originals.ran()));
    let old_code_tests = tests_of(on_old_code);
    let failed_tests = |tests: &TestResults| tests.failed.saturating_sub(tests.non_test_failures);
    let extra_failures = failed_tests(&old_code_tests).saturating_sub(failed_tests(&earlier.baseline));
    let stopped_loading = (old_code_tests.ran() == 0 && reached_tests(&earlier.baseline))
        || old_code_tests.non_test_failures > earlier.baseline.non_test_failures;

    let mut failing = 0;
    let mut kind_of_failure = Evidence::Fails;
    if shipped.passed && !on_old_code.passed && on_old_code.exit.is_some() {
        if extra_failures > 0 {
            failing = extra_failures;
        } else if shipped.test_results.is_none() {
            failing = u32::from(baseline.passed);
        } else if stopped_loading {
            failing = added;
            kind_of_failure = Evidence::DoesNotLoad;
        }
    }

    let mut tests = EvidenceByTest::new();
    for index in 0..added.max(failing).min(MAX_UNNAMED_TESTS) {
        let evidence = if index < failing { kind_of_failure } else { Evidence::ShowsNothing };
        tests.insert(format!("{UNNAMED_PREFIX}{command} {index}"), evidence);
    }
    tests
}
