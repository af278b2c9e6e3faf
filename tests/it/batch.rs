//! `run --all`: every goal in a worktree and on a branch of its own.

use serde_json::Value;

use crate::support::forge::Forge;
use crate::support::remote::BLOCKS;
use crate::support::*;

/// Goals that each need a file of their own name. Their folders and the config are not committed.
fn goals(ids: &[&str]) -> Scenario {
    let scenario = Scenario::empty()
        .file(".gitignore", "node_modules/\n")
        .commit()
        .config("")
        .worker("echo done > $VISIDOG_GOAL.txt");
    ids.iter().fold(scenario, |scenario, id| {
        scenario.file(&format!("goals/{id}/GOAL.md"), CONTRACT.replace("verify.test", &format!("test -e {id}.txt")))
    })
}

fn statuses(goals: &Value) -> String {
    let words = goals.as_array().unwrap().iter().map(|goal| format!("{} {}", goal["goal_id"], goal["status"]));
    words.collect::<Vec<_>>().join(", ").replace('"', "")
}

fn listed(scenario: &Scenario) -> String {
    statuses(&scenario.visidog(&["list", "--json"]).exits(0).json())
}

const CHECKOUT: &str =
    "git status --porcelain -uall; git branch --show-current; cat goals/*/GOAL.md; git worktree list | wc -l";

#[test]
#[ignore = "slow"]
fn each_goal_gets_a_branch_and_the_worst_status_is_the_exit_code() {
    let scenario = goals(&["a", "b", "c"]).worker(&format!(
        "pwd >> $NOTES/dirs; if [ $VISIDOG_GOAL = b ]; then {BLOCKS}; else echo done > $VISIDOG_GOAL.txt; fi"
    ));
    let before = scenario.sh(CHECKOUT);
    let ran = scenario.run_with(&["--all", "--jobs", "3", "--json"]).exits(3);
    assert_eq!(statuses(&ran.json()), "a COMPLETE, b BLOCKED, c COMPLETE");
    assert_eq!(listed(&scenario), "a COMPLETE, b BLOCKED, c COMPLETE");
    assert_eq!(scenario.sh(CHECKOUT), before);
    assert_eq!(scenario.sh("git diff --name-only main goal/c -- . ':!goals'"), "c.txt");
    assert_lacks(&scenario.note("dirs"), &scenario.dir.display().to_string());

    let (tips, turns) = (scenario.sh("git show-ref"), scenario.calls().len());
    scenario.run_with(&["--all"]).exits(3).says("2 of 3 goals complete").says("Next: visidog resume b");
    assert_eq!((scenario.sh("git show-ref"), scenario.calls().len()), (tips, turns));

    let scenario = scenario.worker("echo done > $VISIDOG_GOAL.txt");
    scenario.write("goals/b/GOAL.md", scenario.read("goals/b/GOAL.md").replace("Make the check pass.", "Write b.txt."));
    scenario.run_with(&["--all"]).exits(0);
    scenario.sh("git branch -q -D goal/a");
    assert_eq!(listed(&scenario), "a DRAFT, b COMPLETE, c COMPLETE");
    scenario.run_with(&["--all"]).exits(0);
    assert_eq!(scenario.sh("git show goal/a:a.txt"), "done");
}

#[test]
#[ignore = "slow"]
fn a_second_batch_goes_on_and_a_broken_goal_stops_no_other() {
    let scenario =
        Scenario::red().three_steps().file("goals/bad/GOAL.md", CONTRACT.replace("verify.test", "verify.none"));
    let ran = scenario.run_with(&["--all", "--max-steps", "2", "--json"]).exits(2);
    assert_eq!(statuses(&ran.json()), "bad ERROR, g CONTINUE");
    scenario.sh("rm -r goals/bad");
    scenario.run_with(&["--all"]).exits(0);
    assert_eq!((scenario.turns("planner"), scenario.turns("worker")), (1, 3));
}

#[test]
fn the_next_command_of_a_blocked_goal_works_in_the_main_checkout() {
    let scenario = goals(&["a"]).worker(BLOCKS);
    let next = scenario.run_with(&["--all", "--json"]).exits(3).json()[0]["next_command"]
        .as_str()
        .unwrap()
        .replacen("visidog", "$VISIDOG", 1);
    let scenario = scenario.worker("echo done > a.txt");
    scenario.sh(&next);
    assert_eq!((listed(&scenario), scenario.turns("planner")), ("a COMPLETE".into(), 1));
}

#[test]
#[ignore = "slow"]
fn ignored_dependencies_are_copied_or_set_up() {
    let needs = "test -e node_modules/tool/index.js && grep -qx 42 answer.txt";
    let scenario = || Scenario::solvable().file(".gitignore", "node_modules/\n").check(needs);
    scenario().commit().file("node_modules/tool/index.js", "").run_with(&["--all"]).exits(0);
    scenario()
        .also("setup: mkdir -p node_modules/tool && touch node_modules/tool/index.js")
        .commit()
        .run_with(&["--all"])
        .exits(0);
}

#[test]
#[ignore = "slow"]
fn shards_are_disjoint_and_cover_every_goal() {
    let scenario = goals(&["a", "b", "c", "d", "e", "f"]);
    let shard =
        |part: &str| statuses(&scenario.run_with(&["--all", "--jobs", "2", "--shard", part, "--json"]).exits(0).json());
    let parts = [shard("1/2"), shard("2/2")];
    let mut all: Vec<&str> = parts.iter().flat_map(|part| part.split(", ")).collect();
    all.sort_unstable();
    assert_eq!(all.join(", "), listed(&scenario));
    assert_eq!(scenario.turns("worker"), 6);
    scenario.run_with(&["--all", "--shard", "0/2"]).exits(2).says("from 1 to N");
}

#[test]
#[ignore = "slow"]
fn each_goal_gets_its_own_pull_request_from_a_shallow_clone() {
    let forge = Forge::start();
    let scenario = goals(&["a", "b"]).commit().with_forge(&forge);
    for _ in 0..2 {
        scenario.next_machine();
        scenario.run_with(&["--all", "--jobs", "2", "--pr"]).exits(0).says("pull/2");
    }
    assert_eq!((forge.state().pulls.len(), scenario.turns("worker")), (2, 2));
    assert_eq!(forge.state().pulls[0]["base"]["ref"], "main");
}

#[test]
#[ignore = "slow"]
fn signals_stop_and_a_kill_reach_every_goal() {
    for (how, code, again) in [("TERM", 143, "run"), ("stop", 5, "resume"), ("KILL", -1, "run")] {
        let scenario =
            goals(&["a", "b", "c"]).worker("echo half > half.txt; echo $$ > $NOTES/$VISIDOG_GOAL; exec sleep 600");
        let child = scenario.spawn(&["run", "--all", "--jobs", "2"]);
        let agents = ["a", "b"].map(|goal| scenario.await_note(goal));
        assert_eq!(listed(&scenario), "a ACTIVE, b ACTIVE, c DRAFT");
        scenario.run_with(&["--all"]).exits(6);
        match how {
            "stop" => drop(scenario.visidog(&["stop"]).exits(0)),
            name => signal(child.id(), name),
        }
        Ran::wait_for(child).exits(code);
        eventually("the agents to end", || !agents.iter().any(|agent| is_running(agent)));
        eventually("the goals to pause", || listed(&scenario) == "a PAUSED, b PAUSED, c DRAFT");

        let scenario = scenario.worker("echo done > $VISIDOG_GOAL.txt");
        scenario.visidog(&[again, "--all", "--jobs", "2"]).exits(0);
        assert_eq!(scenario.sh("git show goal/a:half.txt; git worktree list | wc -l | tr -d ' '"), "half\n1");
    }
}

#[test]
fn a_goal_whose_runner_is_killed_keeps_its_worktree_and_goes_on() {
    let scenario = goals(&["a"]).worker("echo half > half.txt; echo > $NOTES/working; exec sleep 600");
    let child = scenario.spawn(&["run", "--all"]);
    scenario.await_note("working");
    let lock: Value = serde_json::from_str(scenario.read(&scenario.state("batch/goals/a/lock")).trim()).unwrap();
    signal(lock["pid"].as_u64().unwrap().try_into().unwrap(), "KILL");
    Ran::wait_for(child).exits(143);
    assert_eq!(listed(&scenario), "a PAUSED");

    let scenario = scenario.worker("echo done > a.txt");
    scenario.run_with(&["--all"]).exits(0);
    assert_eq!(scenario.sh("git show goal/a:half.txt goal/a:a.txt"), "half\ndone");
    assert_holds(&scenario.sh("git show refs/visidog/state/a:goals/a/branch.json"), "main");
}

#[test]
fn a_request_answers_a_blocked_goal_of_a_batch() {
    let worker = format!("if grep -q 'Write a.txt' $PROMPT; then echo done > a.txt; else {BLOCKS}; fi");
    let scenario = goals(&["a"]).worker(&worker);
    scenario.run_with(&["--all"]).exits(3);
    scenario.visidog(&["revise", "Write a.txt", "a"]).exits(0);
    scenario.run_with(&["--all", "--branch"]).exits(0);
    assert_eq!(scenario.sh("git show goal/a:a.txt"), "done");
}
