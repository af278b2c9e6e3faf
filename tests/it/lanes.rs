//! `--jobs N`: independent phases side by side.

use crate::support::*;

const CONTRACT: &str = "# GOAL: Both\n\n## Completion Criteria\n\n- [ ] C1: a\n  - Proof: `grep -q a list`\n- [ ] C2: b\n  - Proof: `grep -q b list`\n";

/// Two phases whose workers each wait for the other to have begun.
fn side_by_side(first: &str, second: &str, later: &str) -> Scenario {
    let meet = "touch $NOTES/in-$VISIDOG_PHASE; until [ -f $NOTES/in-0 -a -f $NOTES/in-1 ]; do sleep 0.01; done";
    let worker = format!(
        "if [ $VISIDOG_ITERATION -gt 2 ]; then {later}; else {meet}; if [ $VISIDOG_PHASE = 0 ]; then {first}; else {second}; fi; fi"
    );
    Scenario::empty()
        .file("list", "1\n2\n3\n4\n5\n")
        .config("execution: { turn_timeout_seconds: 30 }")
        .goal(CONTRACT)
        .commit()
        .reply(
            "planner",
            r#"{"phases": [{"name": "A", "criteria": ["C1"]}, {"name": "B", "criteria": ["C2"], "after": []}]}"#,
        )
        .worker(&worker)
}

const JOBS: [&str; 2] = ["--jobs", "2"];

#[test]
fn changes_to_one_file_are_merged_and_can_be_undone() {
    let scenario = side_by_side("edit 1s/.*/a/ list", "edit 5s/.*/b/ list", "false");
    scenario.run_with(&JOBS).exits(0);
    assert_eq!(scenario.read("list"), "a\n2\n3\n4\nb\n");
    assert_eq!(scenario.sh("git worktree list | grep -c .; git branch | grep -c .; ls ../tmp"), "1\n1");
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(scenario.status()["status"], "CONTINUE");
    assert!(["a\n2\n3\n4\n5\n", "1\n2\n3\n4\nb\n"].contains(&scenario.read("list").as_str()));
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!(scenario.read("list"), "1\n2\n3\n4\n5\n");
}

#[test]
fn a_conflict_goes_back_to_a_worker_on_the_merged_tree() {
    let scenario = side_by_side("echo a > list", "echo b > list", "grep -q '^<<<<<<<' list && echo ab > list");
    scenario.run_with(&JOBS).exits(0);
    assert_holds(&scenario.prompt("worker", 3), "merge conflict in list");
    assert_eq!((scenario.read("list").as_str(), scenario.turns("phase-planner")), ("ab\n", 2));
}

#[test]
fn conflict_markers_cannot_reach_complete() {
    side_by_side("echo a > list", "echo b > list", "true").run_with(&JOBS).exits(3).says("conflict");
}

#[test]
fn a_merge_that_turns_a_proof_red_goes_back_to_a_worker() {
    let scenario = side_by_side("edit 1s/.*/a/ list; touch x", "edit 5s/.*/b/ list; touch y", "rm y")
        .also("verify: { apart: '! test -f x -a -f y' }");
    scenario.run_with(&JOBS).exits(0);
    assert_holds(&scenario.prompt("worker", 3), "merged tree");
    assert_eq!(scenario.turns("phase-planner"), 2);
}

#[test]
fn lanes_keep_to_the_guards_and_the_budget() {
    let scenario = side_by_side("echo x > frozen", "echo 1 > other", "echo $RANDOM > more")
        .also("protect: [frozen]")
        .reply("phase-planner", r#"{"steps": ["1", "2"]}"#);
    scenario.visidog(&["plan"]).exits(0);
    scenario.run_with(&["--jobs", "2", "--max-iterations", "3"]).exits(1);
    assert_eq!(scenario.turns("worker"), 3);
    assert!(scenario.has("other") && !scenario.has("frozen"));
}

#[test]
fn a_conflict_that_cannot_have_markers_keeps_both_versions() {
    let (first, second) = ("edit 1s/.*/a/ list; printf 'a\\0' > data", "edit 5s/.*/b/ list; printf 'b\\0' > data");
    let scenario = side_by_side(first, second, "true");
    scenario.run_with(&JOBS).exits(3).says("data.merge-conflict");
    assert_eq!((scenario.read("data"), scenario.read("data.merge-conflict")), ("a\0".into(), "b\0".into()));
}

#[test]
fn a_lane_has_the_contract_and_an_agent_that_git_ignores() {
    let scenario = side_by_side("test -f goals/g/GOAL.md && edit 1s/.*/a/ list", "edit 5s/.*/b/ list", "false");
    let wrapper = format!("#!/bin/sh\nexec {}\n", scenario.agent_command());
    let scenario = scenario.script(".local/agent", &wrapper).file(".gitignore", ".local/\n");
    scenario.file("goal.config.yml", "agent: { command: .local/agent }\n").commit().run_with(&JOBS).exits(0);
}

#[test]
fn rewind_goes_by_iteration_whichever_lane_ended_first() {
    let wait = r#"until [ $VISIDOG_ITERATION = 2 ] || grep -q '"work":{"iteration":2' $(cat $NOTES/../project/.git/visidog-state)/goals/g/journal.jsonl; do sleep 0.01; done; touch made-$VISIDOG_ITERATION"#;
    let scenario =
        side_by_side(&format!("edit 1s/.*/a/ list; {wait}"), &format!("edit 5s/.*/b/ list; {wait}"), "false");
    scenario.run_with(&JOBS).exits(0);
    for (iteration, made) in [("1", "made-1"), ("2", "made-1\nmade-2")] {
        scenario.visidog(&["rewind", iteration]).exits(0);
        assert_eq!(scenario.sh("ls made-*"), made);
    }
}
