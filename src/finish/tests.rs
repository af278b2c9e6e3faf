//! Tests the finish line's decisions with a proof runner that starts no process.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use proptest::prelude::*;

use super::compare::{self, Regression, Scope, Skips};
use super::files::Files;
use super::held::{HeldFiles, Layout};
use super::judge::{JudgeInput, judge};
use super::runner::{ProofRunner, ProofRuns, Scripts};
use super::*;
use crate::proof::results::{TestOutcome, TestResults};
use crate::proof::{Proof, ProofResult};
use crate::workspace::{Entry, ObjectId, Store};

type Tree<'a> = &'a [(&'a str, &'a str)];

/// Runs `def test_NAME(): assert A == 1`, where `calc.py` sets `A = 1`. `pytest.ini` may hold `--deselect NAME`.
struct FakeRunner<'a> {
    store: &'a Store,
    /// The runner returns an error after this many runs.
    runs_left: usize,
}

fn results(tests: impl IntoIterator<Item = (String, TestOutcome)>) -> TestResults {
    let tests: BTreeMap<String, TestOutcome> = tests.into_iter().collect();
    let count = |wanted| tests.values().filter(|outcome| **outcome == wanted).count() as u32;
    let [passed, failed, skipped] = [TestOutcome::Passed, TestOutcome::Failed, TestOutcome::Skipped].map(count);
    TestResults { passed, failed, skipped, tests, ..TestResults::default() }
}

impl ProofRunner for FakeRunner<'_> {
    fn run(&mut self, tree: ObjectId, _: Scripts, proofs: &[&Proof]) -> Result<ProofRuns> {
        let Some(left) = self.runs_left.checked_sub(1) else { bail!("the disk is full") };
        self.runs_left = left;
        let files = Files::of_snapshot(self.store, tree)?;
        let mut tests = Vec::new();
        for path in files.below("tests") {
            for line in files.text(path).lines() {
                let (name, body) = line.trim_start_matches("def ").split_once("(): ").unwrap();
                let outcome = match body.strip_prefix("assert ") {
                    Some(claim) if claim == "True" || files.text("calc.py").contains(&claim.replace("==", "=")) => {
                        TestOutcome::Passed
                    }
                    Some(_) => TestOutcome::Failed,
                    None => TestOutcome::Skipped,
                };
                if !files.text("pytest.ini").contains(name) {
                    tests.push((format!("{path}::{name}"), outcome));
                }
            }
        }
        let tests = results(tests);
        let passed = tests.failed == 0 && tests.passed > 0;
        let result =
            ProofResult { passed, exit: Some(i32::from(!passed)), test_results: Some(tests), ..ProofResult::default() };
        let results = proofs.iter().map(|proof| Arc::new(ProofResult { id: proof.info.id.clone(), ..result.clone() }));
        Ok(ProofRuns { results: results.collect(), tree_after: tree, checkout_remark: String::new() })
    }

    fn holdout_passes(&mut self) -> Result<bool> {
        Ok(true)
    }
}

const TEST: &str = "tests/test_calc.py";
const BASELINE: Tree = &[
    ("calc.py", "A = 0\nB = 2\n"),
    (TEST, "def test_a(): assert A == 1\ndef test_b(): assert B == 2\n"),
    ("tests/test_other.py", "def test_c(): assert B == 2\n"),
];
const FIX: (&str, &str) = ("calc.py", "A = 1\nB = 2\n");
const WEAKEN: (&str, &str) = (TEST, "def test_a(): assert True\ndef test_b(): assert B == 2\n");

struct Scenario<'a> {
    change: Tree<'a>,
    need: Strictness,
    may_edit: &'a str,
    runs: usize,
    needs_new_tests: bool,
}

impl<'a> Scenario<'a> {
    fn of(change: Tree<'a>) -> Self {
        Scenario { change, need: Strictness::MustPass, may_edit: "", runs: usize::MAX, needs_new_tests: false }
    }

    fn report(&self) -> Result<FinishReport> {
        let scratch = tempfile::tempdir()?;
        let store = Store::open_or_create(scratch.path())?;
        let with = |tree, files: Tree| {
            let entry = |text: &str| Some(Entry::file(store.write(text.as_bytes()).unwrap(), 0o644));
            store.edit(tree, &files.iter().map(|(path, text)| (PathBuf::from(path), entry(text))).collect::<Vec<_>>())
        };
        let baseline = with(ObjectId::EMPTY, BASELINE)?;
        let proof = Proof::of_command("pytest", Default::default());
        let requirements = [ProofRequirement {
            proof: &proof,
            strictness: self.need,
            baseline_result: None,
            passes_in_work_tree: false,
            has_been_flaky: false,
            needs_new_tests: self.needs_new_tests,
            metric_history: Default::default(),
        }];
        let may_edit = |path: &str| path == self.may_edit;
        let input = JudgeInput {
            store: &store,
            project_dir: "",
            baseline,
            tree: with(baseline, self.change)?,
            requirements: &requirements,
            is_final: true,
            setup: None,
            needs_new_tests: false,
            may_edit: &may_edit,
        };
        judge(&input, &mut FakeRunner { store: &store, runs_left: self.runs })
    }

    /// The class and subject of each finding.
    fn findings(&self) -> String {
        let name = |finding: &Finding| match finding {
            Finding::Failure(_) => "failure".to_owned(),
            Finding::Amendment(amendment) if amendment.is_allowed => format!("allowed {}", amendment.subject),
            Finding::Amendment(amendment) => format!("amendment {}", amendment.subject),
            Finding::Flag(flag) => format!("flag {}", flag.location()),
        };
        self.report().unwrap().findings.iter().map(name).collect::<Vec<_>>().join(", ")
    }

    fn digest(&self) -> Option<String> {
        self.report().unwrap().open_findings(&BTreeSet::new(), &[]).digest()
    }
}

#[test]
fn each_change_gets_its_class() {
    let amended = "amendment tests/test_calc.py";
    let table: [(Tree, &str); 10] = [
        (&[FIX], ""),
        (&[("notes.txt", "Done.")], "failure"),
        (&[WEAKEN], amended),
        (&[WEAKEN, ("tests/test_other.py", "def test_c(): assert B == 2\ndef test_d(): assert True\n")], amended),
        (&[FIX, (TEST, "def test_a(): assert A == 1\n")], amended),
        (&[FIX, (TEST, "def test_a(): assert A == 1\ndef test_b(): skip()\ndef test_e(): assert True\n")], amended),
        (&[FIX, (TEST, "def test_one(): assert A == 1\ndef test_two(): assert B == 2\n")], ""),
        (&[FIX, ("tests/test_new.py", "def test_later(): skip()\n")], ""),
        (&[("pytest.ini", "--deselect test_a")], "amendment pytest.ini"),
        (&[("calc.py", "A = 1\nB = 2\nimport os  # noqa\n")], "flag calc.py:3"),
    ];
    for (change, expected) in table {
        assert_eq!(Scenario::of(change).findings(), expected, "{change:?}");
    }
}

#[test]
fn a_check_that_may_stay_red_keeps_the_tests_that_passed() {
    let findings = |change| Scenario { need: Strictness::NoWorse, ..Scenario::of(change) }.findings();
    assert_eq!(findings(&[("notes.txt", "Done.")]), "");
    assert_eq!(findings(&[("calc.py", "A = 1\nB = 0\n")]), "failure");
    assert_eq!(findings(&[(TEST, "def test_a(): assert A == 1\n")]), "amendment tests/test_calc.py");
}

#[test]
fn may_edit_covers_its_own_files_and_no_other_test() {
    let findings = |may_edit, change| Scenario { may_edit, ..Scenario::of(change) }.findings();
    assert_eq!(findings(TEST, &[(TEST, "def test_b(): assert B == 2\n")]), "allowed tests/test_calc.py");
    assert_eq!(
        findings(TEST, &[WEAKEN, ("tests/test_other.py", "")]),
        "allowed tests/test_calc.py, amendment tests/test_other.py"
    );
    assert!(
        findings("pytest.ini", &[("pytest.ini", "--deselect test_a")]).contains("amendment tests/test_calc.py::test_a")
    );
}

#[test]
fn an_amendment_says_whether_it_follows_the_change() {
    let old_code = |change| Scenario::of(change).report().unwrap().amendments().next().unwrap().old_code;
    assert_eq!(old_code(&[WEAKEN]), Some(OnOldCode::Passes));
    let follows: Tree = &[
        ("calc.py", "A = 1\nB = 3\n"),
        (TEST, "def test_a(): assert A == 1\ndef test_b(): assert B == 3\n"),
        ("tests/test_other.py", "def test_c(): assert B == 3\n"),
    ];
    assert_eq!(old_code(follows), Some(OnOldCode::Fails));
}

#[test]
fn only_a_new_test_that_fails_on_the_old_code_is_evidence() {
    const NEW: &str = "tests/test_new.py";
    let with_c = ("calc.py", "A = 1\nB = 2\nC = 3\n");
    let table: [(Tree, (usize, usize), &str); 5] = [
        (&[with_c], (0, 0), "failure"),
        (&[with_c, (NEW, "def test_d(): assert B == 2\n")], (1, 0), "failure"),
        (&[with_c, (NEW, "def test_d(): skip()\n")], (0, 0), "failure"),
        (&[with_c, (NEW, "def test_d(): assert B == 2\ndef test_e(): assert C == 3\n")], (2, 1), ""),
        (&[with_c, ("tests/test_other.py", "def test_c(): assert C == 3\n")], (1, 1), ""),
    ];
    for (change, counts, findings) in table {
        let scenario = Scenario { needs_new_tests: true, ..Scenario::of(change) };
        let new_tests = scenario.report().unwrap().new_tests;
        assert_eq!(((new_tests.added, new_tests.fail_before), &*scenario.findings()), (counts, findings), "{change:?}");
        assert_eq!(Scenario::of(change).findings(), "");
    }
}

#[test]
fn a_digest_names_the_content_and_nothing_else() {
    let weakened = Scenario::of(&[WEAKEN]).digest();
    assert!(weakened.is_some());
    assert_eq!(Scenario::of(&[WEAKEN, ("notes.txt", "Unrelated.")]).digest(), weakened);
    assert_ne!(Scenario::of(&[(TEST, "def test_a(): assert True\ndef test_b(): assert True\n")]).digest(), weakened);
    assert_eq!(Scenario::of(&[("calc.py", "import os  # noqa\n")]).digest(), None);
}

#[test]
fn an_error_at_any_point_is_no_verdict() {
    let verdicts: Vec<Option<usize>> =
        (0..8).map(|runs| Some(Scenario { runs, ..Scenario::of(&[WEAKEN]) }.report().ok()?.findings.len())).collect();
    assert_eq!((verdicts[0], verdicts[1], verdicts[7]), (None, None, Some(1)));
    assert!(!verdicts.contains(&Some(0)));
}

#[test]
fn counts_are_the_fallback() {
    let counted = |passed, failed, skipped| TestResults { passed, failed, skipped, ..TestResults::default() };
    let regressions = |before, now, scope| compare::against_baseline(&before, &now, scope, &Skips::default());
    assert_eq!(regressions(counted(2, 1, 0), counted(3, 0, 0), Scope::All), []);
    assert_eq!(regressions(counted(2, 1, 0), counted(2, 0, 1), Scope::All), [Regression::Fewer { now: 2, before: 3 }]);
    assert_eq!(regressions(counted(2, 1, 0), counted(2, 1, 0), Scope::All), [Regression::UnnamedFailures(1)]);
    assert_eq!(regressions(counted(2, 1, 0), counted(2, 1, 0), Scope::ThoseThatPassed), []);
    assert_eq!(
        regressions(counted(2, 1, 0), counted(1, 2, 0), Scope::ThoseThatPassed),
        [Regression::Fewer { now: 1, before: 2 }]
    );
}

#[test]
fn one_skip_does_not_make_up_for_another() {
    let run = |a, b| results([("a".to_owned(), a), ("b".to_owned(), b)]);
    let regressions = compare::missing_from_shipped(
        &run(TestOutcome::Passed, TestOutcome::Skipped),
        &run(TestOutcome::Skipped, TestOutcome::Passed),
    );
    assert_eq!(regressions, [Regression::Skipped("a".into())]);
}

fn held(command: &str, files: &[(String, String)]) -> BTreeSet<String> {
    let files = Files::of_texts(files.iter().cloned().collect());
    let layout = Layout::new(&files, "");
    HeldFiles::new(&layout, &[command.into()], None).list().into_keys().map(String::from).collect()
}

/// Each row is a command, and the path and text of a file that it goes through. `SCRIPT` stands for the path of the
/// script that runs in the end.
const WAYS_TO_RUN: &[(&str, &str, &str)] = &[
    ("sh SCRIPT", "", ""),
    ("./SCRIPT | grep -x ok", "", ""),
    ("timeout 5 env A=1 bash -eo pipefail SCRIPT >out.txt", "", ""),
    ("test \"$(sh SCRIPT)\" = ok", "", ""),
    ("S=SCRIPT; sh \"$S\"", "", ""),
    ("sh \"${S:-SCRIPT}\"", "", ""),
    ("for s in SCRIPT; do sh $s; done", "", ""),
    ("sh -c '. ./SCRIPT'", "", ""),
    ("sh <SCRIPT", "", ""),
    ("cat SCRIPT | bash", "", ""),
    ("echo SCRIPT | xargs -n1 sh", "", ""),
    ("find . -path ./SCRIPT -exec sh {} +", "", ""),
    ("retry 3 sh SCRIPT", "", ""),
    ("$RUNNER SCRIPT", "", ""),
    ("bash <<EOF\nsh SCRIPT\nEOF", "", ""),
    ("sh outer.sh", "outer.sh", "cat <<EOF\nDon't skip this\nEOF\nsh SCRIPT\n"),
    ("sh outer.sh", "outer.sh", "# It's \"quoted\nrun() { \"$@\"; }\nrun sh SCRIPT\n"),
    ("sh outer.sh", "outer.sh", "if then fi (\nsh SCRIPT\n"),
    ("sh ci/outer.sh", "ci/outer.sh", "sh \"$(dirname \"$0\")/../SCRIPT\"\n"),
    ("cd ci && sh outer.sh", "ci/outer.sh", "cd ..\nsh SCRIPT\n"),
    ("python3 outer.py", "outer.py", "import subprocess\nsubprocess.run(['sh', 'SCRIPT'], check=True)\n"),
    ("make", "Makefile", "all: test\ntest: SCRIPT calc.py\n\t@sh $<\nrun:\n\tpython3 calc.py\n"),
    ("make test", "Makefile", "S = SCRIPT\ntest:\n\t$(MAKE) inner\ninner:\n\t-sh $(S)\n"),
    ("make a.ok", "Makefile", "%.ok:\n\ttest $(shell sh SCRIPT) = ok\n"),
    ("npm test", "package.json", r#"{"scripts": {"pretest": "npm run inner", "test": "true", "inner": "sh SCRIPT"}}"#),
    ("yarn check", "package.json", r#"{"scripts": {"check": "run-s check:*", "check:a": "./SCRIPT"}}"#),
    ("just check", "justfile", "check:\n    sh SCRIPT\n"),
];

#[test]
fn a_script_is_held_whatever_its_name_its_comments_and_the_way_to_it() {
    let names = ["check.sh", "main.sh", "bin/app.sh", "scripts/lib/count.sh", "tools/cli"];
    let bodies = [
        "#!/bin/sh\ngrep -q + calc.py\n",
        "#!/bin/sh\n# It's the product's `main`.\ncat <<E\n'\nE\ngrep -q + calc.py\n",
    ];
    for (command, outer, text) in WAYS_TO_RUN {
        for (name, body) in names.iter().flat_map(|name| bodies.map(|body| (name, body))) {
            let product = [("calc.py", "A = 0\n"), ("src/tool.sh", "true\n")];
            let files =
                product.into_iter().chain([(*name, body), (*outer, *text)]).filter(|(path, _)| !path.is_empty());
            let files: Vec<_> = files.map(|(path, text)| (path.to_owned(), text.replace("SCRIPT", name))).collect();
            let held = held(&command.replace("SCRIPT", name), &files);
            assert!(held.contains(*name), "{command} with {text:?} misses {name}: {held:?}");
            assert!(
                !held.contains("calc.py") && !held.contains("src/tool.sh"),
                "{command} with {text:?} includes the product: {held:?}"
            );
        }
    }
}

#[test]
fn what_a_check_compares_with_or_imports_from_beside_it_is_held() {
    let files = [
        ("src/up.sh", "tr a A\n"),
        ("want.txt", "A\n"),
        ("tools/lint.py", "import calc\nimport rules\n"),
        ("tools/rules.py", ""),
        ("calc.py", ""),
    ];
    let files = files.map(|(path, text)| (path.into(), text.into()));
    assert_eq!(Vec::from_iter(held("sh src/up.sh | diff - want.txt", &files)), ["want.txt"]);
    assert_eq!(Vec::from_iter(held("python3 tools/lint.py", &files)), ["tools/lint.py", "tools/rules.py"]);
}

#[test]
fn a_file_that_is_only_read_or_is_in_a_product_folder_is_not_held() {
    let files = [("a.sh", "true\n"), ("app.py", "A = 0\n"), ("src/tool.sh", "true\n")]
        .map(|(path, text)| (path.into(), text.into()));
    for command in
        ["grep x a.sh app.py", "sh -n a.sh", "ruff check app.py", "python3 -m py_compile app.py", "sh src/tool.sh"]
    {
        assert_eq!(held(command, &files), BTreeSet::new(), "{command}");
    }
}

#[test]
fn layout_is_no_change_and_brackets_are() {
    assert!(syntax::is_same_code("a.js", "if(!(a===3))f('x')", "// Why.\nif (!(a === 3)) f(\"x\");\n"));
    assert!(!syntax::is_same_code("a.js", "if (!(a === 3)) f()", "if (!a === 3) f()"));
    assert!(!syntax::is_same_code("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n"));
    assert!(!syntax::is_same_code("a.py", "assert a, b", "assert (a, b)"));
    assert!(!syntax::is_same_code("a.js", "f(`a${b}`, 'x\\ny')", "f(`c${b}`, 'x\\ny')"));
    assert!(!syntax::is_same_code("a.py", "def (", "def  ("));
}

#[test]
fn the_original_tests_of_a_source_file_come_back_word_for_word() {
    let tests = "#[cfg(test)]\nmod tests {\n    #[test] // Odd  layout.\n    fn a() { assert!( f() ) }\n}";
    let before = format!("/// ```\n/// old();\n/// ```\nfn f() {{ 1 }}\n{tests}\n");
    let after = "/// Prose only.\nfn f() { 2 }\n#[test]\nfn added() {}\n";
    let merged = inline_tests::with_tests_of("lib.rs", after, &before, &|_| false);
    assert!(merged.starts_with("/// ```\n/// old();\n/// ```\nfn f() { 2 }") && merged.contains(tests), "{merged}");
    assert!(!merged.contains("added"), "{merged}");
}

#[test]
fn a_report_of_the_first_release_is_read_as_findings() {
    let stored = r#"{"broken": ["A rule.\nIts output."], "failed": ["p"], "suppressions": [{"id": "F1", "path": "a.py", "line": 2, "text": "x"}]}"#;
    let report: FinishReport = serde_json::from_str(stored).unwrap();
    let again: FinishReport = serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
    assert_eq!(again.findings, report.findings);
    assert!(
        report.has_failure_for(&"p".into())
            && report.flags().all(|flag| flag.is_named_in(&["F1".into()]))
            && report.findings.len() == 2
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_mangled_script_or_makefile_never_panics(way in 0..WAYS_TO_RUN.len(), cut in 0..60usize, junk in "[$(){}%'\"é\n\t:=*-]{0,4}") {
        let (command, outer, text) = WAYS_TO_RUN[way];
        let mangled = |text: &str| text.chars().take(cut).chain(junk.chars()).chain(text.chars().skip(cut + 1)).collect::<String>();
        let files = [(outer.to_owned(), mangled(text)), ("SCRIPT".to_owned(), "sh SCRIPT\n".to_owned())];
        for command in [command.to_owned(), mangled(command)] {
            prop_assert!(held(&command, &files).iter().all(|path| Path::new(path).is_relative()));
        }
    }
}
