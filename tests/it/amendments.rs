//! A change to what a test demands: declared by the worker, seen by the verifier, and approved by a person.

use serde_json::Value;

use crate::support::projects::*;
use crate::support::*;

const TEST: &str = "tests/test_calc.py";
const DECLARE: &str = r#"echo '{"status": "done", "amends": [{"path": "tests/test_calc.py", "why": "Sums are now tripled"}]}'
"#;

fn weaken() -> String {
    replace(TEST, "2), 3)", "2), -1)")
}

/// New behaviour, and tests that follow it.
fn triple() -> String {
    replace("calc.py", "a - b", "3 * (a + b)") + &replace(TEST, "0), 1)", "0), 3)") + &replace(TEST, "2), 3)", "2), 9)")
}

fn ready_for_review() -> Scenario {
    let scenario = unittest().scenario(&(triple() + DECLARE));
    scenario.run().exits(3).says("ready for review").says("Next: visidog approve g");
    scenario
}

#[test]
fn a_declared_amendment_costs_one_command_and_no_turn() {
    let scenario = ready_for_review();
    let status = scenario.status();
    let amendment = &status["amendments"][0];
    assert_eq!((&amendment["subject"], &amendment["why"]), (&TEST.into(), &"Sums are now tripled".into()));
    assert_holds(&scenario.prompt("verifier", 1), "Sums are now tripled");
    for format in ["md", "html"] {
        let report = scenario.visidog(&["report", "--format", format]).says("does test the change");
        report
            .says("-        self.assertEqual(calc.add(1, 2), 3)")
            .says("+        self.assertEqual(calc.add(1, 2), 9)");
    }
    let gate = scenario.visidog(&["verify", "--base", "HEAD", "--json"]).exits(1).json();
    assert!(status["digest"].is_string() && gate["digest"] == status["digest"], "{gate}");

    let calls = scenario.calls();
    assert_eq!(scenario.turns("worker"), 1);
    scenario.run().exits(3);
    scenario.visidog(&["approve"]).exits(0).says("COMPLETE");
    assert_eq!(scenario.read_json("goals/g/receipt.json")["amendments"][0]["approved"], true);
    scenario.run().exits(0);
    assert_eq!((scenario.calls(), &scenario.status()["digest"]), (calls, &Value::Null));
}

#[test]
fn an_undeclared_amendment_goes_back_once() {
    let stubborn = unittest().scenario("").worker(&format!("if [ $CALL = 1 ]; then\n{}fi", weaken()));
    stubborn.run().exits(3).says("ready for review").says("only weakened");
    assert_eq!(stubborn.turns("worker"), 2);

    let repents = format!("if [ $CALL = 1 ]; then\n{}else\ngit checkout -q tests\n{}fi", weaken(), fix("calc.py"));
    let scenario = unittest().scenario("").worker(&repents);
    scenario.run().exits(0);
    assert_eq!(scenario.status()["amendments"], Value::Array(Vec::new()));
}

#[test]
fn the_verifier_can_veto_an_amendment_and_cannot_accept_it() {
    let accepting = r#"{"verdict": "GOAL_VERIFIED", "accept": ["F1", "tests/test_calc.py"]}"#;
    unittest().scenario(&(weaken() + DECLARE)).reply("verifier", accepting).run().exits(3).says("ready for review");

    let vetoing = r#"{"verdict": "GOAL_REMAINING", "remaining": ["Restore test_add"]}"#;
    let scenario = unittest().scenario(&(weaken() + DECLARE)).reply("verifier", vetoing);
    assert_lacks(&scenario.run().exits(3).text(), "ready for review");
    assert_holds(&scenario.prompt("worker", 2), "Restore test_add");
}

#[test]
#[ignore = "slow"]
fn an_answer_sends_the_work_back_and_an_approval_does_not_cover_what_comes_later() {
    let scenario = ready_for_review();
    let first = scenario.status()["digest"].clone();
    let scenario = scenario.worker(&(replace(TEST, "def test_zero", "def _zero") + DECLARE));
    scenario.write("notes.txt", "A person's edit.\n");
    scenario.visidog(&["approve"]).exits(3).says("Next: visidog run");
    scenario
        .visidog(&["resume", "--until-complete", "--answer", "Drop the test of zero"])
        .exits(3)
        .says("ready for review");
    assert_holds(&scenario.prompt("worker", 2), "Drop the test of zero");
    assert_ne!(scenario.status()["digest"], first);
}

#[test]
#[ignore = "slow"]
fn an_approval_outlasts_an_unrelated_edit() {
    let scenario = ready_for_review();
    scenario.write("notes.txt", "A person's edit.\n");
    scenario.visidog(&["approve"]).exits(3);
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 1);
}

#[test]
fn may_edit_is_approval_in_advance_and_is_still_listed() {
    let scenario = ready_for_review();
    scenario.visidog(&["resume", "--until-complete", "--may-edit", "tests/**"]).exits(0).says("allowed by may_edit");
    assert_eq!(scenario.status()["amendments"][0]["subject"], TEST);
}

#[test]
#[ignore = "slow"]
fn a_new_goal_inherits_what_was_never_approved() {
    // The first run ends before the finish line in one case, and at it in the other.
    for worker in [weaken() + DECLARE, weaken() + r#"echo '{"status": "blocked", "summary": "Stuck"}'; exit"# + "\n"] {
        let scenario = unittest().scenario(&worker);
        scenario.run().exits(3);
        let scenario = scenario.worker("true").reply("verifier", OBJECTIVE_MET);
        scenario.run_with(&["--objective", "Pass", "--id", "second"]).exits(3).says("ready for review").says(TEST);
        scenario.visidog(&["approve", "second"]).exits(0);
        scenario.run_with(&["--objective", "Pass again", "--id", "third"]).exits(0);
    }
}

#[test]
fn the_gate_accepts_one_digest_and_never_a_failure() {
    let scenario = unittest().scenario("");
    scenario.sh(&triple());
    let gate = |flags: &[&str]| scenario.visidog(&[&["verify", "--base", "HEAD", "--json"], flags].concat());
    let digest = gate(&[]).exits(1).json()["digest"].as_str().unwrap().to_owned();
    scenario.visidog(&["verify", "--base", "HEAD"]).exits(1).says(&format!("--accept {digest}"));
    gate(&["--accept", "0000"]).exits(1);
    gate(&["--accept", &digest]).exits(0);

    scenario.sh(&append("calc.py", "import os  # noqa\n"));
    assert_eq!(gate(&["--accept", &digest]).exits(1).json()["amendments"][1]["subject"], "calc.py:3");
    scenario.sh(&replace("calc.py", "3 *", "4 *"));
    assert_eq!(gate(&["--accept", &digest]).exits(1).json()["digest"], Value::Null);
}

#[test]
fn the_gate_uses_the_checks_and_no_goal_unless_one_is_named() {
    let contract = format!(
        "---\nmay_edit: ['tests/**']\n---\n{CONTRACT}\n## Acceptance criteria\n\n- C2: Later. Proof: `false`\n"
    );
    let scenario = unittest().scenario("").goal(&contract).commit();
    scenario.sh(&fix("calc.py"));
    scenario.visidog(&["verify", "--base", "HEAD"]).exits(0);
    scenario.visidog(&["verify", "g", "--base", "HEAD"]).exits(1);
    scenario.sh(&replace(TEST, "def test_zero", "def _zero"));
    scenario.visidog(&["verify", "--base", "HEAD"]).exits(1).says("needs approval");
}

#[test]
fn a_check_that_cannot_run_fails_the_gate() {
    for command in ["no-such-runner", "python3 -m no_such_runner", "python3 -m unittest no_such_module"] {
        let scenario =
            Scenario::empty().config(&format!("verify:\n  test: {{ command: {command}, required: false }}")).commit();
        scenario.write("new.txt", "");
        scenario.visidog(&["verify", "--base", "HEAD"]).exits(1).says("cannot run");
    }
}

#[test]
fn check_and_plan_list_the_held_files_with_their_reasons() {
    let scenario = make().scenario("");
    for command in ["check", "plan"] {
        let ran = scenario
            .visidog(&[command])
            .exits(0)
            .says("Makefile: run by `make test`")
            .says("tests/test_calc.py: a test");
        assert_lacks(ran.text().split_once("Held files").unwrap().1.split_once("test folder").unwrap().0, " calc.py");
    }
    assert_eq!(scenario.visidog(&["check", "--json"]).json()["held"][0]["path"], "Makefile");
}

#[test]
fn a_gutted_check_is_not_hidden_by_a_product_script_that_is_held_too() {
    let working = shell_tool().with("add.sh", "a=$1 b=$2\necho $((a + b))\n").scenario("");
    working.sh("echo 'echo 0' >add.sh; echo 'exit 0' >check.sh");
    working.visidog(&["verify", "--base", "HEAD"]).exits(1).says("check.sh (needs approval)");
}

#[test]
fn a_skip_is_the_baselines_own_only_if_its_failure_hid_it() {
    let hidden = "\n    def test_plot(self):\n        self.assertEqual(calc.add(1, 1), 2)\n        self.skipTest('no display')\n";
    unittest().with(TEST, &format!("{UNITTEST_FILE}{hidden}")).scenario(&fix("calc.py")).run().exits(0);

    let guarded = UNITTEST_FILE.replace(
        "test_add(self):\n",
        "test_add(self):\n        if not calc.READY:\n            self.skipTest('later')\n",
    );
    let project = unittest().with(TEST, &guarded).with("calc.py", &format!("{CALC_PY}READY = True\n"));
    project.scenario(&replace("calc.py", "True", "False")).run().exits(3).says("test_add is skipped");
}

#[test]
#[ignore = "slow"]
fn the_next_command_completes_a_goal_of_a_batch() {
    let scenario = unittest().scenario(&(weaken() + DECLARE));
    scenario.run_with(&["--all"]).exits(3);
    let turns = scenario.calls().len();
    let next = scenario.status()["next_command"].as_str().unwrap().replace("visidog", "$VISIDOG");
    scenario.sh(&next);
    assert_eq!((&scenario.status()["status"], scenario.calls().len()), (&Value::from("COMPLETE"), turns));
}
