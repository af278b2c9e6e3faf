//! What a green run says about the work: new tests on the old code, and `proved` against `kept`.

use serde_json::json;

use crate::support::*;

const CALC: &str = "def neg(a):\n    return -a\n";
const TESTS: &str = "import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):\n    def test_neg(self):\n        for a in [2]:\n            self.assertEqual(calc.neg(a), -int(a))\n";
const FIX: &str = "printf 'def neg(a):\\n    return -int(a)\\n' > calc.py\n";
const DEMANDING: &str = r#"{"criteria": [{"text": "Strings are negated", "check": "test", "new_tests": true}]}"#;
const OBJECTIVE: [&str; 6] = ["--objective", "neg('2') fails", "--id", "g", "--max-iterations", "1"];

fn add_test(name: &str, argument: &str) -> String {
    format!(
        "printf '    def test_{name}(self):\\n        self.assertEqual(calc.neg({argument}), -3)\\n' >> tests/test_calc.py\n"
    )
}

fn green() -> Scenario {
    let scenario =
        Scenario::empty().file("calc.py", CALC).file("tests/__init__.py", "").file("tests/test_calc.py", TESTS);
    scenario.check("python3 -m unittest").commit()
}

#[test]
fn a_fix_completes_only_with_a_test_that_failed_before() {
    let (telling, useless) = (add_test("text", "\"3\""), add_test("three", "3"));
    for worker in [String::new(), FIX.into(), telling.clone(), format!("{FIX}{useless}")] {
        let scenario = green().reply("intake", DEMANDING).worker(&worker);
        scenario.run_with(&OBJECTIVE).exits(1);
        assert_eq!(scenario.status()["criteria"][0]["standing"], "failing", "{worker}");
        assert_eq!(scenario.turns("verifier"), 0);
    }

    let scenario = green().reply("intake", DEMANDING).worker(&format!("{FIX}{telling}{useless}"));
    scenario
        .run_with(&OBJECTIVE)
        .exits(0)
        .says("2 new tests; 1 fails without this change: tests.test_calc::Calc::test_text");
    let status = scenario.status();
    assert_eq!(status["criteria"][0]["standing"], "proved");
    assert_eq!(status["new_tests"], json!({"added": 2, "fail_before": 1}));
    assert_holds(&scenario.read("goals/g/GOAL.md"), "with new tests");
    assert_holds(&scenario.prompt("worker", 1), "Write the failing test first");

    // Once the work is part of the project, its tests are no longer new.
    scenario.write("notes.txt", "Later work\n");
    scenario.visidog(&["run"]).exits(0);
    assert_eq!((scenario.turns("worker"), &scenario.status()["criteria"][0]["standing"]), (1, &json!("proved")));
}

#[test]
#[ignore = "slow"]
fn the_gate_counts_new_rows_and_tells_a_failure_to_load() {
    let gate = |change: &str, code| {
        let scenario = green();
        scenario.sh(change);
        scenario.visidog(&["verify", "--base", "HEAD"]).exits(0);
        let arguments = ["verify", "--base", "HEAD", "--require-new-tests"];
        let counts = scenario.visidog(&[&arguments[..], &["--json"]].concat()).exits(code).json()["new_tests"].clone();
        (counts, scenario.visidog(&arguments))
    };
    assert_eq!(gate(FIX, 1).0, json!({"added": 0, "fail_before": 0}));
    let row = format!("{FIX}perl -pi -e 's/in \\[2\\]/in [2, \"2\"]/' tests/test_calc.py");
    assert_eq!(gate(&row, 0).0, json!({"added": 1, "fail_before": 1}));

    let feature = "echo 'def one(): return 1' >> calc.py
        printf 'import unittest\\nfrom calc import one\\nclass One(unittest.TestCase):\\n    def test_one(self): assert one() == 1\\n' > tests/test_one.py\n";
    let (counts, ran) = gate(&(feature.to_owned() + &add_test("three", "3")), 0);
    assert_eq!(counts, json!({"added": 2, "fail_before": 1}));
    ran.says("1 fails to load without this change");
}

#[test]
fn tests_inside_rust_source_files_run_on_the_old_code() {
    let source = |body: &str, tests: &str| {
        format!(
            "pub fn half(a: i32) -> i32 {{ {body} }}\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn even() {{ assert_eq!(super::half(4), 2) }}\n{tests}}}\n"
        )
    };
    let scenario = Scenario::empty()
        .file(
            "Cargo.toml",
            "[package]\nname = \"half\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[lib]\ndoctest = false\n",
        )
        .file(".gitignore", "target\nCargo.lock\n")
        .file("src/lib.rs", source("a / 2", ""))
        .check("cargo test --offline")
        .commit();
    let inline = "    #[test]\n    fn odd() { assert_eq!(super::half(-3), -2) }\n    #[test]\n    fn zero() { assert_eq!(super::half(0), 0) }\n";
    scenario.write("src/lib.rs", source("a >> 1", inline));
    // Cargo gets to this one only if those above pass.
    scenario.write("tests/outer.rs", "#[test]\nfn minus_one() { assert_eq!(half::half(-1), -1) }\n");
    let found = scenario.visidog(&["verify", "--base", "HEAD", "--require-new-tests", "--json"]).exits(0).json();
    assert_eq!(found["new_tests"], json!({"added": 3, "fail_before": 2}));
}

#[test]
#[ignore = "slow"]
fn the_contract_and_the_flag_demand_new_tests_too() {
    let contract =
        "# GOAL: Fix\n\n## Completion Criteria\n\n- [ ] C1: It works\n  Proof: `verify.test` → with new tests\n";
    for (contract, flags) in [(contract, &[][..]), (CONTRACT, &["--require-new-tests"])] {
        let worker = format!("if [ $CALL = 1 ]; then {FIX}else {}fi", add_test("text", "\"3\""));
        let scenario = green().goal(contract).worker(&worker);
        scenario.run_with(flags).exits(0);
        assert_holds(&scenario.prompt("worker", 2), "No test was added");
        assert_eq!(scenario.status()["criteria"][0]["standing"], "proved");
    }
}

#[test]
fn nothing_is_demanded_where_no_test_runner_is_seen() {
    let scenario = Scenario::empty().file("answer.txt", "0\n").check("grep -qx 42 answer.txt").commit();
    scenario.reply("intake", DEMANDING).worker("echo 42 > answer.txt").run_with(&OBJECTIVE).exits(0);
}

#[test]
fn what_was_green_before_is_kept_and_intake_s_objective_is_then_judged() {
    let written = green().goal(CONTRACT);
    written.run().exits(0).says("1 kept");
    let criterion = &written.status()["criteria"][0];
    assert_eq!(
        [&criterion["standing"], &criterion["status"], &criterion["confidence"]],
        [&json!("kept"), &json!("pass"), &json!(null)]
    );

    green().run_with(&OBJECTIVE).exits(3).says("evidence");
    let drawn = green().reply("verifier", OBJECTIVE_MET);
    let summary = drawn.run_with(&OBJECTIVE).exits(0).stdout;
    assert_holds(summary.lines().nth(1).unwrap(), "No command shows that the objective was met");
}

#[test]
fn a_test_is_no_evidence_for_failing_on_something_else() {
    let gate = |scenario: &Scenario, code| {
        drop(scenario.visidog(&["verify", "--base", "HEAD", "--require-new-tests"]).exits(code));
    };
    let never_reached = green().file("TODO", "").check("test ! -e TODO && python3 -m unittest").commit();
    never_reached.sh(&format!("rm TODO\n{}", add_test("three", "3")));
    gate(&never_reached, 1);

    let with_data = green().file("cases/three.txt", "3");
    with_data.sh(&add_test("data", "int(open(\"cases/three.txt\").read())"));
    gate(&with_data, 1);

    let in_shell =
        Scenario::red().file("tests/a.sh", "true\n").check("for t in tests/*.sh; do sh $t || exit 1; done").commit();
    gate(&in_shell.file("answer.txt", "42\n").file("tests/b.sh", "grep -qx 42 answer.txt\n"), 0);
}
