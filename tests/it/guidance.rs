//! What a prompt tells the agent, and what a stop tells the person.

use crate::support::*;

const BLOCKED: &str =
    r#"echo '{"status": "blocked", "blocker": {"reason": "The tests must change", "options": ["Give up"]}}'"#;

#[test]
fn a_workers_question_comes_with_the_globs_that_intake_foresaw() {
    let intake = r#"{"criteria": [{"text": "It passes", "check": "test"}], "may_edit": ["tests/**"]}"#;
    let scenario = Scenario::red().goal("# GOAL: Pass\n").reply("intake", intake).worker(BLOCKED);
    scenario.run().exits(3).says("A. Give up").says("B. If the goal is meant").says("--may-edit 'tests/**'`");
    let granted = scenario.visidog(&["resume", "--may-edit", "tests/**"]).exits(3);
    assert_lacks(&granted.text(), "If the goal is meant");
    assert_lacks(&scenario.prompt("worker", 2), "Its changes are in place");
}

#[test]
fn one_approval_covers_every_held_test_and_finishes_without_another_worker() {
    let scenario = Scenario::empty().file("answer.txt", "0\n");
    let scenario =
        (1..=7).fold(scenario, |scenario, n| scenario.file(&format!("tests/test_{n}.sh"), "grep -qx 0 answer.txt\n"));
    let scenario = scenario
        .check("for t in tests/*.sh; do sh $t || exit 1; done")
        .goal(&CONTRACT.replace("## Evidence", "- [ ] C2: It is 42\n  - Proof: `grep -qx 42 answer.txt`\n\n## Evidence"))
        .commit()
        .reply("planner", r#"{"phases": [{"name": "Do it", "criteria": ["C1", "C2"]}]}"#)
        .worker(&format!(
            "if [ $CALL = 1 ]; then echo 42 > answer.txt; for t in tests/*.sh; do echo 'grep -qx 42 answer.txt' > $t; done; else {BLOCKED}; fi"
        ));
    scenario.run().exits(3).says("tests/test_7.sh (needs approval)");
    let turns = scenario.turns("worker");
    scenario.visidog(&["approve"]).says("Next: visidog run");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), turns);
}

#[test]
fn a_worker_hears_of_the_fixer_and_of_each_check_once() {
    let scenario = Scenario::solvable()
        .config("verify:\n  test: { command: grep -qx 42 answer.txt, fix: echo 41 > answer.txt }\n");
    scenario.run().exits(0);
    let prompt = scenario.prompt("worker", 1);
    assert_holds(&prompt, "their changes are in the tree:\n- `echo 41 > answer.txt`");
    assert_eq!(prompt.matches("`grep -qx 42 answer.txt`").count(), 1);
}

#[test]
fn status_names_the_turn_that_is_running() {
    let scenario = Scenario::red().worker(&format!("{BINARY} status > $NOTES/status; echo 42 > answer.txt"));
    assert_lacks(&scenario.run().exits(0).text(), "Running:");
    assert_holds(&scenario.note("status"), "Running: the worker's turn");
}

#[test]
fn an_empty_contract_is_refused() {
    let scenario = Scenario::red().file("answer.txt", "42\n").goal("\n");
    scenario.visidog(&["check"]).exits(2).says("GOAL.md is empty");
    scenario.run_with(&["--agent", "none"]).exits(2);
}
