//! `--branch` and `--push`: a goal that outlives its machine.

use crate::support::remote::BLOCKS;
use crate::support::*;

const TIP: &str = "rev-parse goal/g";

#[test]
#[ignore = "slow"]
fn a_branch_gets_the_work_and_the_goal_but_not_a_persons_edits() {
    let scenario = Scenario::solvable().file("notes.txt", "old\n").commit().file("notes.txt", "mine\n");
    scenario.run_with(&["--branch"]).exits(0);
    assert_eq!(
        scenario.sh("git log --format=%s main..goal/g"),
        "Note in its contract that g is COMPLETE\nMake the check pass"
    );
    assert_eq!(scenario.sh("git diff --numstat main goal/g"), "1\t1\tanswer.txt\n5\t1\tgoals/g/GOAL.md");
    assert_eq!(scenario.sh("git status --porcelain -uno; git branch --show-current"), " M notes.txt\ngoal/g");
    assert_eq!(scenario.read_json("goals/g/status.json"), scenario.status());

    let (tip, turns) = (scenario.sh("git rev-parse HEAD"), scenario.calls().len());
    scenario.run_with(&["--branch"]).exits(0);
    scenario.sh("git switch -q main");
    scenario.run_with(&["--branch"]).exits(0);
    assert_eq!((scenario.sh("git rev-parse HEAD"), scenario.calls().len()), (tip, turns));
    assert_eq!(scenario.sh("git status --porcelain -uno"), " M notes.txt");
}

#[test]
#[ignore = "slow"]
fn three_jobs_on_fresh_shallow_clones_finish_one_run() {
    let scenario =
        Scenario::empty().file("answer.txt", "0\n").file(".gitignore", "goals/\n").check("grep -qx 42 answer.txt");
    let scenario = scenario.commit().with_remote().three_steps();
    for (job, code) in [(1, 4), (2, 4), (3, 0), (3, 0)] {
        scenario.colleague("git commit -q --allow-empty -m later");
        scenario.next_machine();
        let ran =
            scenario.run_with(&["--objective", "Find the answer", "--push", "--max-steps", "1", "--json"]).exits(code);
        assert_eq!(ran.json()["iteration"], job);
    }
    assert_eq!(scenario.calls(), ["intake", "planner", "phase-planner", "worker", "worker", "worker", "verifier"]);
    assert_eq!(scenario.remote("show goal/find-the-answer:answer.txt main:answer.txt"), "42\n0");
    assert_eq!(scenario.remote("rev-list --count main..goal/find-the-answer"), "6");

    scenario.next_machine();
    scenario.run_with(&["find-the-answer", "--push"]).exits(0);
    scenario.next_machine();
    scenario
        .run_with(&["--objective", "Find the answer!", "--push", "--max-steps", "1"])
        .exits(4)
        .says("goal/find-the-answer-");
}

#[test]
#[ignore = "slow"]
fn a_later_job_holds_the_run_to_the_first_jobs_checks() {
    for refuses_ids in [false, true] {
        let scenario = Scenario::red()
            .script("check.sh", "#!/bin/sh\ngrep -qx 42 answer.txt\n")
            .check("./check.sh")
            .commit()
            .with_remote();
        let scenario = scenario
            .reply("phase-planner", r#"{"steps": ["One", "Two"]}"#)
            .worker("echo 'exit 0' > check.sh; echo $CALL > calls.txt; echo '{\"status\": \"partial\"}'");
        scenario.run_with(&["--push", "--max-steps", "1"]).exits(4);
        scenario.colleague("git commit -q --allow-empty -m later");
        if refuses_ids {
            scenario.sh("git config --global protocol.version 0");
        }
        scenario.next_machine();
        let scenario = scenario.worker("true");
        let ran = scenario.run_with(&["--push", "--max-iterations", "4"]).says("Continuing from the journal");
        assert!([1, 3].contains(&ran.code), "{}", ran.text());
    }
}

#[test]
#[ignore = "slow"]
fn a_blocked_or_failed_goal_costs_nothing_at_night_until_it_is_answered() {
    let scenario = Scenario::red().with_remote().worker(BLOCKS);
    scenario.run_with(&["--push"]).exits(3).says("--answer \"your answer\" --push");
    let (tip, turns) = (scenario.remote(TIP), scenario.calls().len());
    scenario.next_machine();
    scenario.run_with(&["--push"]).exits(3).says("Which number?");
    assert_eq!((scenario.remote(TIP), scenario.calls().len()), (tip, turns));

    scenario.next_machine();
    let scenario = scenario.worker("echo $CALL > try.txt");
    scenario.visidog(&["resume", "--answer", "A", "--push", "--max-iterations", "2"]).exits(1);
    let (tip, turns) = (scenario.remote(TIP), scenario.calls().len());
    scenario.next_machine();
    scenario.run_with(&["--push"]).exits(1);
    assert_eq!((scenario.remote(TIP), scenario.calls().len()), (tip, turns));
}

#[test]
#[ignore = "slow"]
fn a_contract_edited_on_the_base_reopens_the_goal_once() {
    let scenario = Scenario::red().with_remote().worker(BLOCKS);
    scenario.run_with(&["--push"]).exits(3);
    scenario.colleague("sed -i.bak 's/Make the check pass./Write 42./' goals/g/GOAL.md; git commit -qam clearer");
    for _ in 0..2 {
        scenario.next_machine();
        scenario.run_with(&["--push"]).exits(3);
        assert_eq!(scenario.turns("worker"), 2);
    }
    assert_holds(&scenario.prompt("worker", 2), "Write 42.");
}

#[test]
#[ignore = "slow"]
fn a_merged_goal_starts_cleanly() {
    let squash = "git merge -q --squash origin/goal/g; git commit -qm squashed";
    let deleted = format!("{squash}; git push -q origin :goal/g");
    for (merge, moves) in [
        ("git merge -q --no-ff -m merged origin/goal/g", true),
        (squash, true),
        (&deleted, true),
        (squash, false),
        (&deleted, false),
    ] {
        let scenario = Scenario::solvable().with_remote();
        let night = || {
            if moves {
                scenario.next_machine();
            }
            scenario.run_with(&["--push"]).exits(0);
        };
        night();
        scenario.colleague(&format!("{merge}; echo x > later.txt; git add .; git commit -qm later"));
        let (branches, turns) = (scenario.remote("show-ref --heads"), scenario.calls().len());
        night();
        night();
        assert_eq!((scenario.remote("show-ref --heads"), scenario.calls().len()), (branches, turns), "{merge}");
        assert_lacks(&(scenario.remote("show-ref") + &scenario.sh("git show-ref")), "refs/visidog/state");
        assert_eq!(scenario.sh("git status --porcelain -uno"), "");

        scenario.colleague("echo 7 > answer.txt; git commit -qam broken");
        night();
        assert_eq!(scenario.remote("diff --name-only main...goal/g -- . ':!goals'"), "answer.txt", "{merge}");
    }
}

#[test]
#[ignore = "slow"]
fn a_goal_whose_branch_was_deleted_starts_anew() {
    for moves in [true, false] {
        let scenario = Scenario::red().with_remote().three_steps();
        scenario.run_with(&["--push", "--max-steps", "2"]).exits(4);
        scenario.remote("branch -q -D goal/g");
        if moves {
            scenario.next_machine();
        }
        assert_eq!(scenario.run_with(&["--push", "--max-steps", "1", "--json"]).exits(4).json()["iteration"], 1);
        assert_eq!(scenario.remote("diff --name-only main goal/g -- . ':!goals'"), "one.txt");
    }
}

#[test]
#[ignore = "slow"]
fn a_goal_that_changed_nothing_is_not_pushed_and_follows_its_base() {
    let scenario = Scenario::solvable().file("answer.txt", "42\n").commit().with_remote();
    scenario.run_with(&["--push"]).exits(0);
    let tip = scenario.sh("git rev-parse HEAD");
    scenario.run_with(&["--push"]).exits(0);
    assert_eq!((scenario.sh("git rev-parse HEAD"), scenario.remote("branch --list 'goal/*'")), (tip, String::new()));
    scenario.colleague("echo 7 > answer.txt; git commit -qam broken");
    scenario.run_with(&["--push"]).exits(0);
    assert_eq!(scenario.remote("show goal/g:answer.txt"), "42");
}

#[test]
fn the_loser_of_two_machines_keeps_its_work() {
    let wait = "echo > $NOTES/began; until [ -e $NOTES/go ]; do sleep 0.01; done";
    let scenario = Scenario::red().with_remote().worker(&format!("{wait}; echo 42 > answer.txt"));
    let runner = scenario.spawn(&["run", "--push"]);
    scenario.await_note("began");
    scenario.colleague("git checkout -qb goal/g; git commit -q --allow-empty -m theirs");
    scenario.sh("touch $NOTES/go");
    Ran::wait_for(runner).exits(3).says("another machine has pushed");
    assert_eq!(scenario.remote("log -1 --format=%s goal/g"), "theirs");
    assert_eq!(scenario.sh("git show goal/g:answer.txt"), "42");
    scenario.run_with(&["--push"]).exits(2).says("diverged");
}

#[test]
#[ignore = "slow"]
fn a_failed_push_is_tried_again_without_redoing_the_work() {
    let hook = "#!/bin/sh\n[ ! -e ../notes/worker-1.prompt ] || { echo 'closed for today'; exit 1; }\n";
    let scenario = Scenario::solvable().with_remote().script("../remote.git/hooks/pre-receive", hook);
    scenario.run_with(&["--push"]).exits(3).says("closed for today");
    assert_eq!(scenario.status()["status"], "BLOCKED");
    assert_holds(scenario.status()["blocker"].as_str().unwrap(), "closed for today");
    let turns = scenario.calls().len();
    scenario.sh("rm ../remote.git/hooks/pre-receive");
    scenario.run_with(&["--push"]).exits(0);
    assert_eq!((scenario.remote("show goal/g:answer.txt"), scenario.calls().len()), ("42".into(), turns));
}

#[test]
fn what_cannot_work_is_refused_before_any_turn() {
    let scenario = Scenario::solvable().env("GITHUB_API_URL", forge::Forge::start().url);
    scenario.run_with(&["--push"]).exits(2).says("git remote add");
    let scenario = scenario.with_remote();
    scenario.run_with(&["--pr"]).exits(2).says("GITHUB_TOKEN");
    let scenario = scenario.env("GITHUB_TOKEN", forge::TOKEN);
    scenario.run_with(&["--pr"]).exits(2).says("GITHUB_REPOSITORY");
    scenario.run_with(&["--branch", "--agent", "nobody"]).exits(2);
    scenario.sh("rm -rf ../remote.git");
    scenario.run_with(&["--push"]).exits(2).says("cannot reach the remote");
    assert_eq!((scenario.calls().len(), scenario.sh("git branch")), (0, "* main".into()));
}

#[test]
fn switching_loses_nothing_of_a_persons() {
    let scenario = Scenario::empty().file("answer.txt", "0\n").check("grep -qx 42 answer.txt").commit().goal(CONTRACT);
    let scenario = scenario.worker(&format!("echo 1 > answer.txt; {BLOCKS}"));
    scenario.run_with(&["--branch"]).exits(3);
    scenario.sh("git switch -q main; echo mine > answer.txt");
    let scenario =
        scenario.goal(&CONTRACT.replace("Make the check pass.", "My own words.")).file("goals/g/idea.md", "mine\n");
    scenario.run_with(&["--branch"]).exits(2).says("cannot switch to goal/g");
    assert_eq!(scenario.sh("cat answer.txt goals/g/idea.md; git branch --show-current"), "mine\nmine\nmain");

    scenario.sh("git checkout answer.txt");
    scenario.run_with(&["--branch"]).exits(3);
    assert_holds(&scenario.read("goals/g/GOAL.md"), "My own words.");
    assert_eq!(scenario.read("goals/g/idea.md"), "mine\n");
}

#[test]
#[ignore = "slow"]
fn a_second_goal_starts_from_the_base_with_the_config_that_init_wrote() {
    let scenario = Scenario::empty().file("Makefile", "test:\n\ttrue\n").commit();
    scenario.visidog(&["init", "First"]).exits(0);
    let scenario = scenario.reply("verifier", r#"{"verdict": "GOAL_REMAINING"}"#).worker("echo x > $VISIDOG_GOAL.txt");
    let agent = format!("agent: {{ command: {} }}", scenario.agent_command());
    let scenario = scenario.also(&agent);
    for objective in ["First", "Second"] {
        scenario.run_with(&["--objective", objective, "--branch", "--max-steps", "1"]).exits(4);
    }
    assert_eq!(scenario.sh("git ls-tree --name-only goal/second"), "Makefile\nsecond.txt");
    assert_eq!(scenario.sh("git ls-tree --name-only refs/visidog/state/second"), "goal.config.yml\ngoals");
    assert_lacks(&scenario.sh("git ls-tree -r --name-only refs/visidog/state/second"), "first");
}

#[test]
fn commits_reach_the_goals_branch_whatever_the_agent_checks_out() {
    let scenario = Scenario::red().with_remote().reply("phase-planner", r#"{"steps": ["One", "Two"]}"#);
    let scenario = scenario.worker("if [ $CALL = 1 ]; then git checkout -q main; echo 1 > one.txt; else git checkout -q -b mine; git branch -q -D goal/g; echo 42 > answer.txt; fi");
    scenario.run_with(&["--push"]).exits(0);
    assert_eq!(scenario.remote("show goal/g:one.txt goal/g:answer.txt"), "1\n42");
    assert_eq!(scenario.sh("git rev-list --count main; git status --porcelain -uno"), "1");
}

#[test]
#[ignore = "slow"]
fn a_signal_still_saves_and_pushes_unfinished_work_past_hooks() {
    let scenario = Scenario::red()
        .with_remote()
        .script(".git/hooks/pre-commit", "#!/bin/sh\nexit 1\n")
        .env("DEPLOY_TOKEN", "s3cr3t-value-123");
    let scenario = scenario.worker("echo half > half.txt; echo $DEPLOY_TOKEN > conf; echo > $NOTES/working; sleep 600");
    let child = scenario.spawn(&["run", "--push"]);
    scenario.await_note("working");
    signal(child.id(), "INT");
    Ran::wait_for(child).exits(130).says("conf (holds the value of DEPLOY_TOKEN)");
    assert_eq!(scenario.remote("diff --name-only main goal/g -- . ':!goals'"), "half.txt");

    scenario.next_machine();
    let scenario = scenario.worker("echo 42 > answer.txt");
    scenario.run_with(&["--push"]).exits(0);
    assert_eq!(scenario.turns("planner"), 1);
}

#[test]
fn a_run_that_was_killed_after_its_last_commit_is_still_published() {
    let scenario = Scenario::solvable()
        .with_remote()
        .role("verifier", "[ $CALL != 1 ] || { echo > $NOTES/judging; sleep 600; }; echo GOAL_VERIFIED");
    let mut child = scenario.spawn(&["run", "--push"]);
    scenario.await_note("judging");
    child.kill().and_then(|()| child.wait()).unwrap();
    scenario.run_with(&["--push"]).exits(0);
    assert_eq!(scenario.remote("show goal/g:answer.txt"), "42");
}

#[test]
#[ignore = "slow"]
fn a_plan_is_approved_on_another_machine() {
    let scenario = Scenario::solvable().with_remote();
    scenario.run_with(&["--push", "--require-approval"]).exits(5).says("visidog resume g --until-complete --push");
    scenario.next_machine();
    scenario.run_with(&["--push"]).exits(5);
    scenario.next_machine();
    scenario.visidog(&["resume", "g", "--until-complete", "--push"]).exits(0);
    assert_eq!((scenario.turns("planner"), scenario.remote("show goal/g:answer.txt")), (1, "42".into()));
}

#[test]
#[ignore = "slow"]
fn commits_made_after_a_merge_are_not_taken_for_merged() {
    for merge in ["git merge -q --no-ff -m merged goal/g", "git merge -q --squash goal/g; git commit -qm squashed"] {
        let scenario = Scenario::solvable();
        scenario.run_with(&["--branch"]).exits(0);
        scenario
            .sh(&format!("git switch -q main; {merge}; git switch -q goal/g; echo mine > mine.txt; git add mine.txt"));
        scenario.sh("GIT_COMMITTER_DATE='2090-01-01T00:00:00Z' git commit -qm mine");
        scenario.run_with(&["--branch"]).exits(0);
        assert_eq!(scenario.sh("git show goal/g:mine.txt"), "mine");
    }
}

#[test]
#[ignore = "slow"]
fn files_in_git_lfs_are_uploaded() {
    let scenario = Scenario::red().worker("echo 42 > answer.txt; echo large > data.bin");
    if !scenario.program("git").args(["lfs", "install", "--local"]).output().unwrap().status.success() {
        return eprintln!("skipped: git-lfs is not installed");
    }
    scenario.sh("git lfs track '*.bin'");
    let scenario = scenario.commit().with_remote();
    scenario.run_with(&["--push"]).exits(0);
    assert_holds(&scenario.remote("show goal/g:data.bin"), "oid sha256:");
    assert_eq!(scenario.sh("cat ../remote.git/lfs/objects/*/*/*"), "large");
}

#[test]
fn a_pushed_branch_that_lacks_a_proved_change_is_not_complete() {
    let scenario = Scenario::solvable().with_remote().file("answer.txt", "mine\n");
    scenario.run_with(&["--push"]).exits(3).says("lacks the run's changes to answer.txt");
    scenario.sh("git commit -qm answer answer.txt");
    scenario.run_with(&["--push"]).exits(0);
    assert_eq!((scenario.remote("show goal/g:answer.txt").as_str(), scenario.turns("worker")), ("42", 1));
}

#[test]
fn a_branch_that_another_worktree_has_is_not_taken() {
    let scenario = Scenario::solvable();
    scenario.sh("git worktree add -q -b goal/g ../other");
    scenario.run_with(&["--branch"]).exits(2).says("is checked out in");
}

#[test]
fn a_setup_may_fetch_submodules_and_a_batch_keeps_what_it_changed_there() {
    let scenario = Scenario::red();
    scenario.sh(
        "git config --global protocol.file.allow always; git clone -q . ../library; git submodule add -q ../library",
    );
    let scenario = scenario
        .also("setup: git submodule update --init")
        .commit()
        .worker("echo 42 | tee answer.txt > library/answer.txt");
    scenario.run_with(&["--all"]).exits(3).says("in a submodule");
    assert_eq!(scenario.sh("cat ~/.local/state/visidog/worktree-*/project/library/answer.txt"), "42");
    scenario.visidog(&["resume"]).exits(2).says("resume g --branch");
}
