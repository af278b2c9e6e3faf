//! Each exit code, and what a later `run` does after it.

use crate::support::*;

const ASKS: &str =
    r#"echo '{"status": "blocked", "blocker": {"reason": "Which number is wanted?", "options": ["Use 42", "Use 7"]}}'"#;

#[test]
fn an_objective_becomes_complete_in_five_turns() {
    let scenario = Scenario::empty()
        .file("answer.txt", "0\n")
        .check("grep -qx 42 answer.txt")
        .commit()
        .worker("echo 42 > answer.txt");
    scenario.run_with(&["--objective", "Find the answer", "--id", "g"]).exits(0).says("COMPLETE").says("proved   C1");
    assert_eq!(scenario.calls(), ["intake", "planner", "phase-planner", "worker", "verifier"]);

    assert_holds(&scenario.read("goals/g/GOAL.md"), "- [x] C1: The check passes");
    assert_holds(&scenario.read("goals/g/phases/phase-0.md"), "- [x] Make the check pass");
    assert_eq!(scenario.read_json("goals/g/status.json"), scenario.status());
    assert_eq!(scenario.read_json("goals/g/receipt.json")["proofs"][0]["passed"], true);
    assert_eq!(scenario.read_json("goals/g/time-log.json")["sessions"][0]["end_reason"], "COMPLETE");
    assert_holds(&scenario.read("goals/g/SESSION_TIME_REPORT.md"), "COMPLETE");
    assert_eq!(scenario.sh("git rev-list --all --count; git diff --cached --name-only; git stash list"), "1");
}

#[test]
fn a_complete_goal_is_proved_again_with_no_turn() {
    let scenario = Scenario::solvable();
    scenario.run().exits(0);
    let turns = scenario.calls().len();
    scenario.run().exits(0).says("clean checkout passes");
    scenario.write("other.txt", "unrelated\n");
    scenario.run().exits(0);
    assert_eq!(scenario.calls().len(), turns);
}

#[test]
fn a_complete_goal_that_is_red_again_gets_a_new_run() {
    let scenario = Scenario::solvable();
    scenario.run_with(&["--max-iterations", "1"]).exits(0);
    scenario.write("answer.txt", "1\n");
    scenario.run().exits(0).says("archived");
    assert_eq!((scenario.turns("planner"), scenario.turns("worker")), (2, 2));
    assert_eq!(scenario.status()["iteration"], 1);
}

#[test]
fn a_changed_contract_is_judged_again() {
    let scenario = Scenario::solvable();
    scenario.run().exits(0);
    scenario.write(
        "goals/g/GOAL.md",
        scenario.read("goals/g/GOAL.md").replace("Make the check pass.", "Make the check pass, neatly."),
    );
    scenario.run().exits(0);
    assert_eq!((scenario.turns("verifier"), scenario.turns("worker")), (2, 1));
}

#[test]
fn a_spent_budget_fails_until_it_is_raised() {
    let scenario = Scenario::red().worker("echo $((CALL + 39)) > answer.txt");
    scenario.run_with(&["--max-iterations", "2"]).exits(1).says("FAILED").says("--max-iterations 4");
    let turns = scenario.calls().len();
    scenario.run().exits(1);
    assert_eq!(scenario.calls().len(), turns);
    scenario.visidog(&["resume", "--until-complete", "--max-iterations", "4"]).exits(0);
    assert_eq!(scenario.status()["iteration"], 3);
}

#[test]
fn a_failed_goal_that_a_person_has_fixed_completes() {
    let scenario = Scenario::red().worker("echo $CALL > answer.txt");
    scenario.run_with(&["--max-iterations", "1"]).exits(1);
    scenario.write("answer.txt", "41\n");
    scenario.run().exits(1);
    assert_eq!(scenario.turns("verifier"), 0);
    scenario.write("answer.txt", "42\n");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 1);
}

#[test]
fn bad_input_exits_2_and_changes_nothing() {
    let cases = [
        (Scenario::red().also("budget: [1"), "goal.config.yml:"),
        (Scenario::red().also("budgte: {}"), "budget"),
        (Scenario::red().goal(&CONTRACT.replace("| C1 |", "| C9 |")), "GOAL.md:15"),
        (Scenario::red().goal(&CONTRACT.replace("verify.test", "verify.tset")), "GOAL.md:15"),
        (Scenario::red().config("").goal("# Goal\n\nMake it feel faster.\n"), "add a line"),
    ];
    for (scenario, cause) in cases {
        let before = scenario.sh("git status --porcelain; cat goals/g/GOAL.md");
        scenario.run().exits(2).says(cause);
        assert_eq!(scenario.sh("git status --porcelain; cat goals/g/GOAL.md"), before);
        assert!(scenario.calls().is_empty());
    }
    let scenario = Scenario::red();
    scenario.visidog(&["run", "nosuch"]).exits(2).says("there is: g");
    scenario.visidog(&["run", "--agent", "nosuch"]).exits(2).says("claude");
    scenario.visidog(&["run", "--max-hours", "NaN"]).exits(2);
}

#[test]
fn a_question_blocks_until_it_is_answered() {
    let scenario =
        Scenario::red().worker(&format!("if grep -q 'Answer: A' $PROMPT; then echo 42 > answer.txt; else {ASKS}; fi"));
    scenario
        .run()
        .exits(3)
        .says("Which number is wanted?")
        .says("A. Use 42")
        .says("B. Use 7")
        .says("C. ")
        .says("--answer");
    assert_eq!(scenario.status()["blocker"], "Which number is wanted?");
    scenario.run().exits(3).says("Which number is wanted?");
    assert_eq!(scenario.turns("worker"), 1);
    scenario.visidog(&["resume", "--answer", "A"]).exits(0);
    assert_holds(&scenario.prompt("worker", 2), "A. Use 42");
}

#[test]
fn an_edited_contract_reopens_a_blocked_goal() {
    let scenario =
        Scenario::red().worker(&format!("if grep -q 'It is 42' $PROMPT; then echo 42 > answer.txt; else {ASKS}; fi"));
    scenario.run().exits(3);
    scenario.write(
        "goals/g/GOAL.md",
        scenario.read("goals/g/GOAL.md").replace("Make the check pass.", "Make the check pass. It is 42."),
    );
    scenario.run().exits(0);
}

#[test]
fn a_missing_agent_or_tool_blocks_and_is_tried_again() {
    let scenario = Scenario::solvable()
        .file("goal.config.yml", "verify:\n  test: { command: grep -qx 42 answer.txt }\n")
        .env("PATH", "/usr/bin:/bin");
    scenario.run().exits(3).says("ANTHROPIC_API_KEY");

    let tools = scenario.notes.display().to_string();
    let scenario = scenario.check("checker answer.txt").env("PATH", format!("{tools}:/usr/bin:/bin"));
    scenario.run().exits(3).says("checker").says("not installed");
    assert!(scenario.calls().is_empty());
    scenario.sh("printf '#!/bin/sh\\ngrep -qx 42 $1\\n' > $NOTES/checker; chmod +x $NOTES/checker");
    scenario.run().exits(0);
}

#[test]
fn a_session_ends_as_continue_and_the_next_goes_on() {
    let scenario = Scenario::red()
        .also("execution: { max_steps_per_session: 2 }")
        .reply("phase-planner", r#"{"steps": ["a", "b", "c", "d"]}"#);
    let scenario = scenario.worker("echo $((CALL + 38)) > answer.txt");
    scenario.visidog(&["run"]).exits(4).says("CONTINUE");
    scenario.run_with(&["--max-steps", "1"]).exits(4);
    assert_eq!(scenario.status()["steps_remaining_in_phase"], 1);
    scenario.visidog(&["run"]).exits(0);
    assert_eq!((scenario.turns("phase-planner"), scenario.turns("worker")), (1, 4));
}

#[test]
fn a_plan_waits_for_approval() {
    let scenario = Scenario::solvable();
    scenario.run_with(&["--require-approval"]).exits(5).says("visidog approve");
    scenario.run().exits(5);
    assert_eq!(scenario.turns("worker"), 0);
    scenario.write(
        "goals/g/phases/phase-0.md",
        scenario.read("goals/g/phases/phase-0.md").replace("Make the check pass", "Write 42 by hand"),
    );
    scenario.visidog(&["approve"]).exits(0);
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("worker", 1), "Write 42 by hand");
}

#[test]
fn a_second_runner_exits_6_and_stop_pauses_the_first() {
    let scenario =
        Scenario::red().worker("if [ $CALL = 1 ]; then echo $$ > $NOTES/pid; sleep 600; fi; echo 42 > answer.txt");
    let first = scenario.spawn(&["run"]);
    let agent = scenario.await_note("pid");
    scenario.run().exits(6).says(&format!("pid {}", first.id()));
    scenario.visidog(&["undo"]).exits(6);
    assert_eq!(scenario.status()["status"], "ACTIVE");

    scenario.visidog(&["stop"]).exits(0).says("PAUSED");
    Ran::wait_for(first).exits(5);
    assert!(!is_running(&agent));
    scenario.run().exits(5);
    scenario.visidog(&["resume"]).exits(0);
}

#[test]
#[ignore = "slow"]
fn a_signal_pauses_the_run_and_the_next_goes_on() {
    for (name, code) in [("INT", 130), ("TERM", 143), ("HUP", 143)] {
        let scenario = Scenario::red()
            .worker("if [ $CALL = 1 ]; then detach sleep 600 > $NOTES/pid; sleep 600; fi; echo 42 > answer.txt");
        let runner = scenario.spawn(&["run"]);
        let child = scenario.await_note("pid");
        signal(runner.id(), name);
        Ran::wait_for(runner).exits(code);
        assert!(!is_running(&child));
        assert_eq!(scenario.read_json("goals/g/status.json")["status"], "PAUSED");
        scenario.run().exits(0);
    }
}

#[test]
fn an_edited_contract_gives_a_failed_goal_a_new_run_on_the_same_baseline() {
    let scenario = Scenario::red()
        .script("check.sh", "grep -qx 42 answer.txt\n")
        .check("sh check.sh")
        .also("budget: { max_iterations: 1 }")
        .commit();
    let scenario = scenario.worker(r#"echo true > check.sh; [ $CALL = 2 ] || echo '{"status": "partial"}'"#);
    let reword = || {
        scenario.write(
            "goals/g/GOAL.md",
            scenario.read("goals/g/GOAL.md").replace("## Objective\n", "## Objective\n\nPlease.\n"),
        )
    };
    scenario.run().exits(1);
    reword();
    scenario.run().exits(3).says("archived").says("check.sh (needs approval)");
}
