//! Tests of reading test results. The samples are cut down from what the real runners printed.

use std::fs;

use proptest::prelude::*;
use tempfile::{TempDir, tempdir};

use super::*;

const PYTEST: &str = "\
=== test session starts ===
____ ERROR at teardown of H.test_h ____
____ test_strict ____
[XPASS(strict)]
____ T.test_bad ____
____ T.test_sub (i=0) ____
____ T.test_sub (i=1) ____
____ T.test_xp ____
Unexpected success
===== 5 failed, 7 passed, 2 skipped, 1 xfailed, 1 error, 1 rerun in 0.11s ======
";
const UNITTEST: &str = "\
FAIL: test_bad (test_a.T.test_bad)
Ran 1 test in 0.000s
FAILED (failures=1)
ERROR: tearDownClass (test_a.H)
FAIL: test_bad (test_a.T.test_bad)
FAIL: test_sub (test_a.T.test_sub) (i=0)
FAIL: test_sub (test_a.T.test_sub) (i=1)
Ran 8 tests in 0.053s

FAILED (failures=3, errors=1, skipped=1, expected failures=1, unexpected successes=1)
";
const NODE: &str = "TAP version 13\n    ok 1 - ok\nnot ok 3 - /p/c.test.js\n1..5\n# tests 6\n# suites 1\n# pass 2\n\
    # fail 2\n# cancelled 0\n# skipped 1\n# todo 1\n# duration_ms 246.3\n";
const JEST: &str = "FAIL ./a.test.js\n  ● g › bad\nFAIL ./c.test.js\n  ● Test suite failed to run\n\
    Test Suites: 2 failed, 2 total\nTests:       1 failed, 1 skipped, 1 todo, 1 passed, 4 total\n";
const VITEST: &str = " Test Files  2 failed (2)
      Tests  1 failed | 3 passed | 1 skipped | 1 todo (6)
⎯⎯⎯⎯⎯⎯ Failed Suites 2 ⎯⎯⎯⎯⎯⎯⎯
 FAIL  a.test.js > g
 FAIL  b.test.js [ b.test.js ]
⎯⎯⎯⎯⎯⎯⎯ Failed Tests 1 ⎯⎯⎯⎯⎯⎯⎯
 FAIL  a.test.js > bad
";
const MOCHA: &str = "    2) \"after all\" hook for \"in\"\n\n  2 passing (4ms)\n  1 pending\n  2 failing\n\n  2) g\n       \
    \"after all\" hook for \"in\":\n";
const CARGO: &str = "
running 3 tests
test tests::ok ... ok
test tests::skip ... ignored, why
test tests::pan - should panic ... ok
test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.10s
running 2 tests
test ok ... ok
test bad ... FAILED
failures:
---- bad stdout ----
running 1 test
test result: FAILED. 0 passed; 5 failed; 0 ignored;
failures:
    bad
test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.09s
running 1 test
test src/lib.rs - add (line 1) ... ok
test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s
running 1 test
test src/lib.rs - add (line 4) - compile fail ... ok
test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.05s
     Running unittests src/lib.rs (target/debug/deps/calc-682fad65e62ccb7f)
     Running tests/it.rs (target/debug/deps/it-f8c21e898d57de77)
   Doc-tests calc
error: 1 target failed:
";
const NEXTEST: &str = "    Starting 2 tests across 2 binaries (1 test skipped)
        SKIP [         ] (───) calc tests::skip
        PASS [   0.005s] (1/2) calc tests::ok
        FAIL [   0.093s] (2/2) calc::it bad
     Summary [   0.101s] 2 tests run: 1 passed, 1 failed, 1 skipped
        FAIL [   0.093s] (2/2) calc::it bad
";
const GO: &str = "=== RUN   TestA\n=== RUN   TestX\n--- FAIL: TestX (0.00s)\nFAIL\tx\t0.1s\n--- PASS: TestA (0.00s)\n\
    === RUN   TestB\n=== RUN   TestB/a\n--- FAIL: TestB (0.00s)\n    --- FAIL: TestB/a (0.00s)\n=== RUN   TestC\n\
    --- SKIP: TestC (0.00s)\nFAIL\nFAIL\tm\t0.003s\n?   \tm/b\t[no test files]\nFAIL\tm/d [build failed]\nFAIL\n";
const CTEST: &str = "\
1/4 Test #1: ok ...............................   Passed    0.00 sec
2/4 Test #2: bad ..............................***Failed    0.00 sec
3/4 Test #3: skip .............................***Skipped   0.00 sec
4/4 Test #4: off ..............................***Not Run (Disabled)   0.00 sec
67% tests passed, 1 tests failed out of 3
";
const GOOGLETEST: &str = "\
[==========] Running 8 tests from 5 test suites.
[ RUN      ] Calc.Ok
no line end[       OK ] Calc.Ok (0 ms)
[ RUN      ] Calc.Skip
a.cc:4: Skipped
[  SKIPPED ] Calc.Skip (0 ms)
[ DISABLED ] Calc.DISABLED_Off
[ RUN      ] Ty/0.Bad
[  FAILED  ] Ty/0.Bad, where TypeParam = int (0 ms)
[ RUN      ] Small/P.Even/1
[  FAILED  ] Small/P.Even/1, where GetParam() = 3 (0 ms)
[==========] 8 tests from 5 test suites ran. (0 ms total)
[  PASSED  ] 3 tests.
[  SKIPPED ] 2 tests, listed below:
[  SKIPPED ] Calc.Skip
[  FAILED  ] 3 tests, listed below:
[  FAILED  ] Ty/0.Bad, where TypeParam = int

 3 FAILED TESTS
[  FAILED  ] H: SetUpTestSuite or TearDownTestSuite
";
const GOOGLETEST_BRIEF: &str = "[  FAILED  ] Calc.Bad (0 ms)\n\
    [==========] 8 tests from 5 test suites ran. (0 ms total)\n[  PASSED  ] 3 tests.\n[  SKIPPED ] 2 tests.\n";
const GOOGLETEST_EXIT: &str = "[==========] Running 1 test from 1 test suite.\n[ RUN      ] Z.Exits\n";
const PHPUNIT: &str =
    "There was 1 failure:\n\n1) ATest::testBad\n\nFAILURES!\nTests: 3, Assertions: 2, Failures: 1, Skipped: 1.\n";
const DOTNET: &str = "  Failed Calc.Tests.IsFailed [3 ms]\n\n\
    Failed!  - Failed:     1, Passed:     1, Skipped:     1, Total:     3, Duration: 4 ms - A.dll (net10.0)\n";
const DOTNET_VERBOSE: &str =
    "Total tests: 3\n     Passed: 1\n     Failed: 1\n    Skipped: 1\n Total time: 0.3 Seconds\n";
const RSPEC: &str = "Finished in 0.0288 seconds (files took 0.07886 seconds to load)\n\
    6 examples, 2 failures, 1 pending, 1 error occurred outside of examples\n";
const MINITEST: &str = "4 runs, 1 assertions, 1 failures, 0 errors, 1 skips\n";
const SUREFIRE: &str = "[ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 1, Time elapsed: 0.05 s <<< FAILURE!\n\
    [ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 1\n";
const TAPE: &str = "TAP version 13\n# ok\nok 1 should be truthy\nok 2 should be truthy\n# bad\nnot ok 3 should be truthy\n\
    not ok 4 should be truthy\n# SKIP sk\n\n1..4\n# tests 4\n# pass  2\n# fail  2\n";
const BATS: &str = "1..3\nok 1 ok\nnot ok 2 bad\n# (in test file a.bats, line 5)\nok 3 s # skip\n";
const AVA: &str = "  - [skip] s\n  ✔ ok\n  ✘ [fail]: bad\n  ─\n\n  1 test failed\n  1 test skipped\n";

/// A command, its output, and what is read from it.
const SAMPLES: &[(&str, &str, &str)] = &[
    ("pytest -rs", PYTEST, "pytest: 8 passed, 3 failed, 3 skipped, 1 unloaded"),
    ("pytest -k a", "1 passed, 4 deselected, 2 warnings in 0.01s\r\n", "pytest: 1 passed"),
    ("pytest -qq", "F.s.x     [100%]\n", "pytest: 2 passed, 1 failed, 2 skipped"),
    ("pytest", "no tests ran in 0.01s", "pytest: 0 passed"),
    ("pytest", "== test session starts ==\ncollected 2 items\n", "pytest: 0 passed, 1 abandoned"),
    ("python3 -m unittest", UNITTEST, "unittest: 4 passed, 3 failed, 2 skipped, 1 unloaded"),
    ("node --test", NODE, "node:test: 2 passed, 2 failed, 2 skipped, 1 unloaded"),
    ("jest", JEST, "jest: 1 passed, 2 failed, 2 skipped, 1 unloaded"),
    ("vitest run", VITEST, "vitest: 3 passed, 3 failed, 2 skipped, 2 unloaded"),
    ("mocha", MOCHA, "mocha: 2 passed, 2 failed, 1 skipped, 1 unloaded"),
    ("ava", AVA, "ava: 1 passed, 1 failed, 1 skipped"),
    ("cargo test", CARGO, "cargo test: 5 passed, 1 failed, 1 skipped"),
    ("cargo test", "\nrunning 1 test\n", "cargo test: 0 passed, 1 abandoned"),
    ("cargo nextest run", NEXTEST, "nextest: 1 passed, 1 failed, 1 skipped"),
    ("go test ./...", GO, "go test: 1 passed, 2 failed, 1 skipped, 1 unloaded"),
    ("go test ./...", "=== RUN   TestA\nok  \tm\t0.002s\n", "go test: 0 passed, 1 abandoned"),
    ("./unknown", "?   \tm/b\t[no test files]\nok  \tm/c\t(cached)\n", "go test: 1 passed"),
    ("ctest", CTEST, "ctest: 1 passed, 1 failed, 2 skipped"),
    ("./tests", GOOGLETEST, "googletest: 1 passed, 3 failed, 2 skipped, 1 unloaded"),
    ("./tests --gtest_brief=1", GOOGLETEST_BRIEF, "googletest: 3 passed, 3 failed, 2 skipped"),
    ("./tests", GOOGLETEST_EXIT, "googletest: 0 passed, 1 abandoned"),
    ("phpunit", PHPUNIT, "phpunit: 1 passed, 1 failed, 1 skipped"),
    ("phpunit", "OK (1 test, 1 assertion)\n", "phpunit: 1 passed"),
    ("dotnet test", DOTNET, "dotnet test: 1 passed, 1 failed, 1 skipped"),
    ("dotnet test", DOTNET_VERBOSE, "dotnet test: 1 passed, 1 failed, 1 skipped"),
    ("rspec", RSPEC, "rspec: 3 passed, 3 failed, 1 skipped, 1 unloaded"),
    ("rake", MINITEST, "minitest: 2 passed, 1 failed, 1 skipped"),
    ("mvn test", SUREFIRE, "surefire: 1 passed, 1 failed, 1 skipped"),
    ("tape t.js", TAPE, "TAP: 1 passed, 1 failed, 1 skipped"),
    ("bats .", BATS, "TAP: 1 passed, 1 failed, 1 skipped"),
];

struct Project {
    dir: TempDir,
    scratch: TempDir,
}

impl Project {
    fn new() -> Project {
        Project { dir: tempdir().unwrap(), scratch: tempdir().unwrap() }
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn start(&self, command: &str, junit: Option<&str>) -> Collector {
        Collector::start(self.scratch.path(), self.dir.path(), command, junit, Verbosity::MayAdd).unwrap()
    }

    /// Runs the command for real, and hides its output, so that only a hook can report on it.
    fn run_silently(&self, command: &str) -> Option<TestResults> {
        let collector = self.start(command, None);
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", command]).current_dir(self.dir.path()).envs(collector.env()).output().unwrap();
        collector.finish("", "").unwrap()
    }
}

fn read(command: &str, printed: &str) -> Option<TestResults> {
    Project::new().start(command, None).finish("", printed).unwrap()
}

fn describe(results: Option<TestResults>) -> String {
    let Some(results) = results else { return "none".to_owned() };
    let mut text = format!("{}: {results}", results.runner);
    for (number, label) in [(results.non_test_failures, "unloaded"), (results.abandoned, "abandoned")] {
        if number > 0 {
            text += &format!(", {number} {label}");
        }
    }
    text
}

fn names(results: &TestResults) -> Vec<String> {
    results.tests.iter().map(|(name, outcome)| format!("{name} {outcome:?}")).collect()
}

#[test]
fn each_runner_is_counted() {
    for (command, output, expected) in SAMPLES {
        assert_eq!(describe(read(command, output)), *expected);
    }
}

#[test]
fn names_hold_nothing_that_changes_between_runs() {
    let cargo = [
        "calc::tests::ok Passed",
        "calc::tests::pan Passed",
        "calc::tests::skip Skipped",
        "it::bad Failed",
        "it::ok Passed",
        "src/lib.rs::add Passed",
        "src/lib.rs::add #2 Passed",
    ];
    assert_eq!(names(&read("cargo test", CARGO).unwrap()), cargo);
    assert_eq!(names(&read("go test", GO).unwrap()), ["m::TestA Passed", "m::TestB Failed", "m::TestC Skipped"]);

    let googletest =
        ["Calc::Off Skipped", "Calc::Ok Passed", "Calc::Skip Skipped", "Small/P::Even[1] Failed", "Ty/0::Bad Failed"];
    assert_eq!(names(&read("./tests", GOOGLETEST).unwrap()), googletest);
    assert_eq!(names(&read("./tests", GOOGLETEST_BRIEF).unwrap()), ["Calc::Bad Failed"]);

    let jest = read("jest", JEST).unwrap();
    assert_eq!(names(&jest), ["a.test.js::g::bad Failed"]);
    assert_eq!(jest.unloaded_files, ["c.test.js"]);
    assert!(!jest.names_every_test());
}

#[test]
fn short_names_are_as_the_source_spells_them() {
    let table = [
        ("a.py::T::test_p[x::y[0]] #2", "test_p"),
        ("app/[id]/a.test.js::g::returns []", "returns []"),
        ("app/[id]/a.test.js::adds", "adds"),
        ("adds #two", "adds #two"),
        ("", ""),
    ];
    for (name, expected) in table {
        assert_eq!(short_name(name), expected);
    }
}

#[test]
fn equal_names_are_numbered() {
    let mut results = TestResults::default();
    for _ in 0..100 {
        results.add_test("a", TestOutcome::Passed);
    }
    assert!(results.names_every_test());
    assert!(results.tests.contains_key("a #100"));
}

#[test]
fn other_tools_are_not_taken_for_runners() {
    let table = [
        ("ruff check", "All checks passed!"),
        ("mypy .", "Found 2 errors in 1 file (checked 3 source files)"),
        ("./lint", "2 warnings in 0.31s"),
        ("./check", "FAIL\tbecause of this\n1..3\n"),
        ("cargo run", "running 3 tests\nall fine"),
        ("cargo test", "error: could not compile `r` (lib test) due to 1 previous error"),
        ("pytest --co", "== test session starts ==\n== 3 tests collected in 0.01s =="),
        ("cat sample.log | grep -v x", PYTEST),
    ];
    for (command, output) in table {
        assert_eq!(read(command, output), None, "{command}");
    }
    assert_eq!(Project::new().start("cat sample.log | ./parse", None).finish(PYTEST, "").unwrap(), None);
}

#[test]
fn only_the_outer_run_counts() {
    let nested = "== test session starts ==\n== test session starts ==\n1 failed in 0.1s\n2 passed in 0.2s";
    assert_eq!(describe(read("./unknown", nested)), "pytest: 2 passed");

    let with_samples = format!("{CARGO}{JEST}{BATS}1 failed in 0.10s\n2 passed in 0.20s\n");
    assert_eq!(describe(read("pytest -qs", &with_samples)), "pytest: 2 passed");

    let project = Project::new();
    project.write("Makefile", "test:\n\tctest\n\tcargo test\n");
    let results = project.start("make test", None).finish("", &format!("{CTEST}{CARGO}{JEST}")).unwrap();
    assert_eq!(describe(results), "cargo test + ctest: 6 passed, 2 failed, 3 skipped");
}

#[test]
fn googletest_is_not_counted_within_another_run() {
    let nested = GOOGLETEST.replace("a.cc:4: Skipped\n", GOOGLETEST_BRIEF);
    assert_eq!(read("./tests", &nested), read("./tests", GOOGLETEST));

    let under_ctest = read("GTEST_COLOR=no ctest --output-on-failure", &format!("{GOOGLETEST}{CTEST}"));
    assert_eq!(describe(under_ctest), "ctest: 1 passed, 1 failed, 2 skipped");
}

#[test]
fn a_piped_run_is_counted_once() {
    let results = Project::new().start("ctest | tail", None).finish(CTEST, CTEST).unwrap();
    assert_eq!(describe(results), "ctest: 1 passed, 1 failed, 2 skipped");
}

#[test]
fn cut_output_is_neither_abandoned_nor_named() {
    let output = format!("running 9 tests\ntest a ... ok\n[… 3000000 bytes cut …]\n{CARGO}");
    let results = read("cargo test", &output).unwrap();
    assert_eq!(results.abandoned, 0);
    assert!(results.is_partial && !results.names_every_test());
    assert_eq!(read("cargo test", "running 9 tests\n[… 3000000 bytes cut …]\n"), None);
}

#[test]
fn results_are_read_from_older_journals() {
    let stored = r#"{"runner":"node:test","passed":2,"failed":1,"skipped":0,"partial":false,"silent":1}"#;
    let results: TestResults = serde_json::from_str(stored).unwrap();
    assert_eq!(results.ran(), 3);
    assert_eq!(serde_json::to_string(&results).unwrap(), stored.replace(r#","silent":1"#, ""));
}

const JUNIT: &str = r#"<testsuite tests="9"><testcase classname="ATest" name="ok()"/>
    <testcase classname="ATest" name="skip"><skipped/></testcase></testsuite>"#;

#[test]
fn a_report_counts_only_if_this_run_wrote_it() {
    let project = Project::new();
    let collector = project.start("./unknown", Some("out.xml"));
    project.write("out.xml", JUNIT);
    assert_eq!(names(&collector.finish("", "").unwrap().unwrap()), ["ATest::ok Passed", "ATest::skip Skipped"]);
    assert_eq!(project.start("./unknown", Some("out.xml")).finish("", "").unwrap(), None);

    let collector = project.start("mvn -q test", None);
    project.write("core/target/surefire-reports/TEST-ATest.xml", JUNIT);
    assert_eq!(describe(collector.finish("", "").unwrap()), "surefire: 1 passed, 1 skipped");
    assert_eq!(project.start("mvn -q compile", None).finish("", "").unwrap(), None);
}

#[test]
fn a_broken_report_is_an_error() {
    for xml in ["<testsuite>", "<html/>"] {
        let project = Project::new();
        let collector = project.start("./unknown", Some("out.xml"));
        project.write("out.xml", xml);
        assert!(collector.finish("", "").unwrap_err().to_string().contains("out.xml"));
    }
}

#[test]
fn gradle_keeps_the_report_of_a_task_that_is_up_to_date() {
    let project = Project::new();
    project.write("core/build/test-results/test/TEST-ATest.xml", JUNIT);
    let finish = |command, printed| describe(project.start(command, None).finish("", printed).unwrap());
    assert_eq!(finish("./gradlew test", "> Task :core:test UP-TO-DATE\n"), "gradle: 1 passed, 1 skipped");
    assert_eq!(finish("./gradlew -q test", ""), "gradle: 1 passed, 1 skipped");
    assert_eq!(finish("./gradlew test", "> Task :core:compileJava FAILED\n"), "none");
}

#[test]
fn a_variable_that_the_project_uses_is_left_alone() {
    let project = Project::new();
    project.write("Makefile", "PYTHONPATH ?= src\ntest:\n\tpytest\n");
    assert!(project.start("make test", None).env().iter().all(|(name, _)| name != "PYTHONPATH"));
    assert_eq!(project.start("grep -r python .", None).env(), []);
    assert_eq!(project.start("node --permission a.js", None).env(), []);
}

#[test]
fn the_python_hook_names_the_outer_tests() {
    let tests = "
import subprocess, sys, unittest
class T(unittest.TestCase):
    def test_starts_a_run(self):
        subprocess.run([sys.executable, '-m', 'unittest', 'test_a.T.test_parts'])
    def test_parts(self):
        for i in range(2):
            with self.subTest(i=i): self.fail()
    @unittest.skip('old')
    def test_old(self): pass
    @classmethod
    def tearDownClass(cls): raise ValueError
";
    for command in ["python3 -m unittest", "PYTHONPATH=. python3 -m unittest"] {
        let project = Project::new();
        project.write("test_a.py", tests);
        project.write("test_b.py", "import missing");
        let results = project.run_silently(command).unwrap();
        let expected =
            ["test_a::T::test_old Skipped", "test_a::T::test_parts Failed", "test_a::T::test_starts_a_run Passed"];
        assert_eq!(names(&results), expected);
        assert_eq!(results.unloaded_files, ["test_b"]);
        assert_eq!(describe(Some(results)), "unittest: 1 passed, 3 failed, 1 skipped, 2 unloaded");
    }
}

#[test]
fn hooks_notice_an_early_exit() {
    let project = Project::new();
    project.write("test_a.py", "import os\nos._exit(0)\n");
    assert_eq!(describe(project.run_silently("python3 -m unittest")), "unittest: 0 passed, 1 abandoned");

    let project = Project::new();
    project.write("a.test.js", "const { test } = require('node:test');\nprocess.exit(0);\ntest('a', () => {});\n");
    assert_eq!(describe(project.run_silently("node --test")), "node:test: 0 passed, 1 abandoned");
}

#[test]
fn the_node_hook_names_tests_whatever_the_reporter() {
    let project = Project::new();
    let tests = "const { describe, it, after } = require('node:test');\n\
        describe('g', () => { after(() => { throw new Error('hook'); }); it('a', () => {}); it.skip('b'); });\n";
    project.write("a.test.js", tests);
    project.write("plain.test.js", "require('assert').ok(true);\n");
    let results = project.run_silently("node --test --test-reporter=dot").unwrap();
    assert_eq!(names(&results), ["a.test.js::g::a Passed", "a.test.js::g::b Skipped", "plain.test.js Passed"]);
    assert_eq!(results.non_test_failures, 1);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn mangled_output_never_panics(
        sample in 0..SAMPLES.len(),
        at in 0..600usize,
        removed in 0..40usize,
        inserted in "[\\PC\n\t]{0,6}",
        number in "[0-9]{1,11}|4294967295",
    ) {
        let (command, output, _) = SAMPLES[sample];
        let output = output.replace('1', &number);
        let mangled: String =
            output.chars().take(at).chain(inserted.chars()).chain(output.chars().skip(at + removed)).collect();
        if let Some(results) = read(&format!("{command} {inserted}"), &mangled.repeat(2)) {
            prop_assert!(results.non_test_failures <= results.failed);
            for name in results.tests.keys() {
                short_name(name);
            }
        }
    }
}
