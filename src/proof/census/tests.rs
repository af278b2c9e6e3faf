//! The samples are cut down from what the real runners printed.

use proptest::prelude::*;

use super::*;

const PYTEST: &str = "=== test session starts ===\ncollected 5 items\n\ntest_a.py F.s.x   [100%]\n\n\
    FAILED test_a.py::T::test_bad - AssertionError: 1 != 2\nSUBFAILED[0] test_a.py::T::test_sub - AssertionError: None\n\
    SUBFAILED[1] test_a.py::T::test_sub - AssertionError: None\n=== 3 failed, 2 passed, 1 skipped, 1 xfailed in 0.03s ===\n";
const PYTEST_UNCOLLECTED: &str =
    "ERROR test_b.py\n!!!! Interrupted: 1 error during collection !!!!\n1 error in 0.12s\n";
const UNITTEST: &str = "ERROR: test_b (unittest.loader._FailedTest.test_b)\n------\nRan 6 tests in 0.001s\n\n\
    FAILED (failures=1, errors=1, skipped=1, expected failures=1)\n";
const NODE_TAP: &str = "TAP version 13\n    ok 1 - ok\nok 2 - /p/b.test.js\nnot ok 3 - /p/c.test.js\n1..5\n# tests 6\n\
    # suites 1\n# pass 2\n# fail 2\n# cancelled 0\n# skipped 1\n# todo 1\n# duration_ms 246.3\n";
const NODE_SPEC: &str = "✔ /p/b.test.js (64.8ms)\n✖ /p/c.test.js (70.6ms)\nℹ tests 6\nℹ pass 2\nℹ fail 2\nℹ cancelled 0\n\
    ℹ skipped 1\nℹ todo 1\n\n✖ failing tests:\n✖ bad (0.49ms)\n✖ /p/c.test.js (70.6ms)\n";
const JEST: &str = "FAIL ./c.test.js\n  ● Test suite failed to run\nTest Suites: 2 failed, 2 total\n\
    Tests:       1 failed, 1 skipped, 1 todo, 1 passed, 4 total\n";
const VITEST: &str = "⎯⎯⎯⎯⎯⎯ Failed Suites 1 ⎯⎯⎯⎯⎯⎯⎯\n Test Files  2 failed (2)\n      \
    Tests  1 failed | 1 passed | 1 skipped | 1 todo (4)\n";
const CARGO: &str = "\nrunning 3 tests\ntest result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 4 filtered out; \
    finished in 0.07s\n";
const CARGO_OK: &str =
    "\nrunning 2 tests\ntest result: ok. 2 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out\n";
const GO: &str = "=== RUN   TestA\n--- PASS: TestA (0.00s)\n    --- PASS: TestA/x (0.00s)\n--- FAIL: TestB (0.00s)\n\
    --- SKIP: TestC (0.00s)\nFAIL\nFAIL\tm\t0.003s\nFAIL\tm/b [build failed]\nFAIL\n";
const GO_JSON: &str = r#"{"Action":"output","Package":"m","Test":"TestC","Output":"=== RUN   TestC\n"}
{"Action":"output","Package":"m","Test":"TestC","Output":"--- SKIP: TestC (0.00s)\n"}
{"Action":"skip","Package":"m","Test":"TestC","Elapsed":0}"#;
const SUREFIRE: &str = "[ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 1, Time elapsed: 0.05 s <<< FAILURE! -- in ATest\n\
    [ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 1\n";

#[test]
fn each_runner_is_counted() {
    let both = format!("{CARGO_OK}{CARGO_OK}3 passed in 61.20s (0:01:01)\n");
    let table = [
        (PYTEST, "pytest: 1 passed, 2 failed, 2 skipped"),
        ("1 passed, 4 deselected, 2 warnings in 0.01s\r\n", "pytest: 1 passed, 4 skipped"),
        ("F.s.x     [100%]\n", "pytest: 2 passed, 1 failed, 2 skipped"),
        ("___ ERROR at teardown of test_a ___\n2 passed, 1 error in 0.01s", "pytest: 1 passed, 1 failed"),
        (
            "== test session starts ==\n== test session starts ==\n1 failed in 0.1s\n2 passed in 0.2s",
            "pytest: 2 passed",
        ),
        (PYTEST_UNCOLLECTED, "pytest: 0 passed, 1 failed, partial"),
        (UNITTEST, "unittest: 2 passed, 2 failed, 2 skipped, partial"),
        ("Ran 1 test in 0.001s\n\nFAILED (failures=3)", "unittest: 0 passed, 1 failed"),
        (NODE_TAP, "node:test: 2 passed, 2 failed, 2 skipped, partial"),
        (NODE_SPEC, "node:test: 2 passed, 2 failed, 2 skipped, partial"),
        (JEST, "jest: 1 passed, 2 failed, 2 skipped, partial"),
        (VITEST, "vitest: 1 passed, 2 failed, 2 skipped, partial"),
        ("  1 passing (4ms)\n  1 pending\n  1 failing\n\n  1) bad:\n", "mocha: 1 passed, 1 failed, 1 skipped"),
        (CARGO, "cargo test: 1 passed, 1 failed, 1 skipped, partial"),
        ("\nrunning 1 test\n", "cargo test: 0 passed, partial"),
        (
            "     Summary [   0.094s] 3 tests run: 2 passed (1 slow), 1 failed, 1 skipped",
            "nextest: 2 passed, 1 failed, 1 skipped",
        ),
        (GO, "go test: 2 passed, 2 failed, 1 skipped, partial"),
        (GO_JSON, "go test: 0 passed, 1 skipped"),
        (SUREFIRE, "surefire: 1 passed, 1 failed, 1 skipped"),
        (&both, "pytest + cargo test: 7 passed"),
    ];
    for (output, expected) in table {
        let census = Census::read(output).expect(output);
        assert_eq!(format!("{}: {census}{}", census.runner, if census.partial { ", partial" } else { "" }), expected);
    }
}

#[test]
fn other_tools_are_not_taken_for_runners() {
    let outputs = [
        "",
        "All checks passed!",
        "Found 2 errors in 1 file (checked 3 source files)",
        "3 errors in 2.py",
        "running 3 tests\nall fine",
        "ok  \tm\t0.003s",
        "--- FAIL: TestB (0.00s)\nFAIL\tm\t0.003s",
        "error: could not compile `r` (lib test) due to 1 previous error",
    ];
    for output in outputs {
        assert_eq!(Census::read(output), None, "{output}");
    }
}

#[test]
fn junit_is_counted_by_its_cases() {
    let xml = r#"<testsuites><testsuite tests="9"><testcase/><testcase><failure/></testcase>
        <testcase><skipped type="pytest.xfail"/></testcase></testsuite></testsuites>"#;
    assert_eq!(Census::from_junit(xml).unwrap().to_string(), "1 passed, 1 failed, 1 skipped");
    assert!(Census::from_junit("<html/>").unwrap_err().to_string().contains("not <html>"));
    assert!(Census::from_junit("<testsuite>").is_err());
}

#[test]
fn a_shortfall_says_what_went_missing() {
    let plain = Allowance::default();
    let skips = Allowance { adds_skips: true, ..Allowance::default() };
    let exempt = Allowance { exempt: true, ..Allowance::default() };
    let exits = Allowance { adds_exit: true, declaring_files: vec!["c.test.js".into()], ..Allowance::default() };
    let unloaded = "not ok 1 - /p/c.test.js\n# tests 1\n# pass 0\n# fail 1";
    let silent = "ok 1 - /q/c.test.js\n# tests 1\n# pass 1\n# fail 0";
    let cut_short = format!("{CARGO_OK}\nrunning 4 tests\n");
    let table = [
        ("1 failed, 2 passed in 0.1s", "3 passed in 0.1s", &plain, None),
        ("1 failed, 2 passed in 0.1s", "2 passed in 0.1s", &plain, Some("only 2 tests ran, against 3")),
        ("1 failed, 2 passed in 0.1s", "2 passed in 0.1s", &exempt, None),
        ("1 failed, 2 passed in 0.1s", "3 passed, 1 xfailed in 0.1s", &plain, Some("1 test skipped")),
        ("1 failed in 0.1s", "", &plain, Some("reports no result")),
        (PYTEST_UNCOLLECTED, "", &plain, Some("reports no result")),
        (PYTEST_UNCOLLECTED, "4 passed, 1 skipped in 0.1s", &plain, None),
        (PYTEST_UNCOLLECTED, "4 passed, 1 skipped in 0.1s", &skips, Some("1 test skipped")),
        (PYTEST_UNCOLLECTED, "1 skipped in 0.1s", &plain, Some("1 test skipped")),
        ("", "4 passed, 1 skipped in 0.1s", &plain, None),
        ("", "", &exits, None),
        ("", "\nrunning 1 test\n", &plain, Some("never reported")),
        (CARGO_OK, &cut_short, &exits, Some("never reported")),
        ("FAIL\tm [build failed]", "ok  \tm\t0.1s", &plain, None),
        ("FAIL\tm [build failed]", "ok  \tm\t0.1s", &exits, Some("reports no result")),
        (unloaded, silent, &plain, None),
        (unloaded, silent, &exits, Some("c.test.js exited without")),
        ("not ok 1 - adds\n# tests 1\n# pass 0\n# fail 1", silent, &plain, Some("only 0 tests ran")),
    ];
    for (before, now, allowance, expected) in table {
        let found = shortfall(Census::read(before).as_ref(), Census::read(now).as_ref(), allowance);
        match (&found, expected) {
            (None, None) => {}
            (Some(found), Some(expected)) if found.contains(expected) => {}
            _ => panic!("{before:?} then {now:?} gave {found:?}, not {expected:?}"),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn mangled_output_never_panics(cut in 0..900usize, number in "[0-9]{1,11}") {
        let all = [PYTEST, UNITTEST, NODE_SPEC, JEST, VITEST, CARGO, GO, SUREFIRE].concat().replace('1', &number);
        let output: String = all.chars().take(cut).chain(all.chars().skip(cut + 40)).collect();
        let census = Census::read(&output);
        prop_assert!(census.is_some());
        shortfall(census.as_ref(), census.as_ref(), &Allowance::default());
    }
}
