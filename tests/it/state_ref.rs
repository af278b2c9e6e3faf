//! What travels beside a goal's branch, and how the work survives a lost machine, a failed push and a moving base.

use crate::support::remote::BLOCKS;
use crate::support::*;

const STATES: &str = "for-each-ref --format='%(refname)' refs/visidog/state";

fn untracked_goal() -> Scenario {
    Scenario::empty().file("answer.txt", "0\n").check("grep -qx 42 answer.txt").commit().with_remote()
}

#[test]
#[ignore = "slow"]
fn the_branch_holds_the_work_and_nothing_that_travels_holds_a_local_path() {
    let scenario = Scenario::outside_temp().file("answer.txt", "0\n").file(".gitignore", ".env.local\n");
    let sandbox = format!("sandbox:\n  writable: [{}]", scenario.notes.display());
    let scenario = scenario
        .check("echo $PWD/answer.txt $HOME/x $TMPDIR/y; grep -qx 42 answer.txt")
        .also(&sandbox)
        .commit()
        .with_remote();
    let scenario = scenario.file(".env.local", "A=1\n").file("../holdout.yml", "verify:\n  extra: 'true'\n");
    let scenario = scenario.role("phase-planner", r#"echo "{\"steps\": [\"Edit $PWD/answer.txt\", \"Finish\"]}""#).worker(
        r#"rm -f .env.local; echo $((40 + CALL)) > answer.txt
        echo "{\"status\": \"done\", \"summary\": \"Wrote it to $PWD/answer.txt\", \"notes\": [\"See $PWD/answer.txt\"]}""#,
    );
    let flags = ["--objective", "Answer", "--push", "--holdout", "../holdout.yml", "--max-steps", "1"];
    scenario.run_with(&flags).exits(4);
    scenario.next_machine();
    scenario.run_with(&flags).exits(0);
    assert_eq!(scenario.remote("log --format= --name-only main..goal/answer"), "answer.txt\nanswer.txt");
    assert_eq!(scenario.remote(STATES), "refs/visidog/state/answer");
    let travelled = scenario.remote("log -p --all ^main");
    assert_holds(&travelled, "Wrote it to answer.txt");
    assert_lacks(&travelled, &scenario.root().file_name().unwrap().to_string_lossy());
    assert!(
        ["status.json", "time-log.json", "SESSION_TIME_REPORT.md"]
            .iter()
            .all(|name| scenario.has(&format!("goals/answer/{name}")))
    );
}

#[test]
#[ignore = "slow"]
fn a_machine_that_is_lost_takes_only_its_last_step_with_it() {
    let scenario = untracked_goal().three_steps();
    let work = scenario.note("worker.sh");
    let scenario = scenario.worker(&format!("[ $CALL != 3 ] || {{ echo > $NOTES/third; sleep 600; }}; {work}"));
    let mut runner = scenario.spawn(&["run", "--objective", "Answer", "--push"]);
    scenario.await_note("third");
    runner.kill().and_then(|()| runner.wait()).unwrap();
    scenario.next_machine();
    assert_eq!(scenario.run_with(&["answer", "--push", "--json"]).exits(0).json()["iteration"], 3);
    assert_eq!((scenario.turns("intake"), scenario.turns("worker")), (1, 4));
}

#[test]
#[ignore = "slow"]
fn a_push_that_would_be_refused_is_found_before_any_turn() {
    let scenario = Scenario::solvable().with_remote();
    let scenario = scenario.script("../remote.git/hooks/pre-receive", "#!/bin/sh\n! grep refs/heads/goal/\n");
    scenario.run_with(&["--push"]).exits(3).says("cannot be pushed");
    assert_eq!(scenario.calls().len(), 0);
    scenario.sh("rm ../remote.git/hooks/pre-receive");
    scenario.run_with(&["--push"]).exits(0);
}

#[test]
#[ignore = "slow"]
fn a_bundle_carries_the_run_to_another_machine_when_the_push_fails() {
    let scenario = untracked_goal().worker("echo 42 > answer.txt; touch $NOTES/expired");
    let scenario = scenario.script("../remote.git/hooks/pre-receive", "#!/bin/sh\n[ ! -e ../notes/expired ]\n");
    let (output, temp) = (scenario.notes.join("output").display().to_string(), scenario.notes.display().to_string());
    let scenario = scenario.env("GITHUB_ACTIONS", "true").env("GITHUB_OUTPUT", output).env("RUNNER_TEMP", temp);
    scenario.next_machine();
    let status = scenario.run_with(&["--objective", "Answer", "--push", "--json"]).exits(3).json();
    let bundle = status["bundle"].as_str().unwrap();
    assert_holds(&scenario.note("output"), &format!("\nbundle={bundle}\n"));
    assert_holds(&scenario.note("output"), "\npushed=false\n");

    scenario.next_machine();
    scenario.sh(&format!("rm $NOTES/expired; git fetch -q {bundle} 'refs/*:refs/*'"));
    let turns = scenario.calls().len();
    scenario.run_with(&["answer", "--push"]).exits(0);
    assert_eq!((scenario.remote("show goal/answer:answer.txt"), scenario.calls().len()), ("42".into(), turns));
}

#[test]
#[ignore = "slow"]
fn what_is_pushed_must_pass_without_a_persons_uncommitted_files() {
    let scenario = Scenario::red().check("grep -qx 42 answer.txt && test -e $(cat needs.txt)").commit().with_remote();
    let scenario = scenario.file("mine.txt", "mine\n");
    let scenario = scenario
        .worker("echo 42 > answer.txt; if [ $CALL = 1 ]; then echo mine.txt; else echo answer.txt; fi > needs.txt");
    scenario.run_with(&["--push"]).exits(0);
    assert_holds(&scenario.prompt("worker", 2), "uncommitted changes to mine.txt");
    assert_eq!(scenario.remote("diff --name-only main goal/g -- . ':!goals'"), "answer.txt\nneeds.txt");
}

#[test]
#[ignore = "slow"]
fn a_base_that_has_moved_is_taken_in_and_proved() {
    for moves in [true, false] {
        let scenario = Scenario::red().script("check.sh", "#!/bin/sh\ngrep -qx 42 answer.txt\n").check("./check.sh");
        let scenario = scenario.commit().with_remote().worker("echo 42 > answer.txt; [ $CALL = 1 ] || touch more.txt");
        let night = || {
            if moves {
                scenario.next_machine();
            }
            let status = scenario.run_with(&["--push", "--json"]).exits(0).json();
            scenario.remote("merge-base --is-ancestor main goal/g");
            status
        };
        night();
        let turns = scenario.calls().len();
        scenario.colleague("echo x > later.txt; git add .; git commit -qm later");
        night();
        assert_eq!(scenario.calls().len(), turns);

        // The base's own change to a check is no amendment, and the repair is part of the same run.
        scenario.colleague("echo 'test -e more.txt && grep -qx 42 answer.txt' >> check.sh; git commit -qam stricter");
        assert_eq!(night()["iteration"], 2);
        assert_holds(
            &scenario.visidog(&["report"]).stdout,
            "## Files\n\n- answer.txt (changed)\n- more.txt (added)\n\n",
        );
    }
}

#[test]
#[ignore = "slow"]
fn a_conflict_with_the_base_goes_to_the_worker() {
    for moves in [true, false] {
        let scenario = Scenario::red().file("list.txt", "a\n").commit().with_remote();
        let scenario = scenario.worker(
            "echo 42 > answer.txt; cp list.txt $NOTES/seen
            case $CALL in 1) echo ours >> list.txt ;; 2) ;; *) grep -v '^[<=>]' $NOTES/seen > list.txt ;; esac",
        );
        scenario.run_with(&["--push"]).exits(0);
        scenario.colleague("echo theirs >> list.txt; git commit -qam theirs");
        if moves {
            scenario.next_machine();
        }
        scenario.run_with(&["--push"]).exits(0);
        assert_holds(&scenario.prompt("worker", 2), "conflict with the base branch in list.txt");
        assert_eq!(scenario.remote("show goal/g:list.txt"), "a\nours\ntheirs");
        scenario.remote("merge-base --is-ancestor main goal/g");
    }
}

#[test]
#[ignore = "slow"]
fn a_merge_removes_the_state_and_keeps_the_notes() {
    let scenario =
        untracked_goal().worker(r#"echo 42 > answer.txt; echo '{"status": "done", "notes": ["Port 80 is taken"]}'"#);
    let night = |objective: &str| {
        scenario.next_machine();
        scenario.run_with(&["--objective", objective, "--push"])
    };
    night("First").exits(0);
    scenario.colleague("git merge -q --squash origin/goal/first; git commit -qm first; git push -q origin :goal/first");
    let turns = scenario.calls().len();
    for _ in 0..2 {
        night("First").exits(0);
        assert_eq!((scenario.remote(STATES), scenario.calls().len()), (String::new(), turns));
    }

    scenario.colleague("echo 0 > answer.txt; git commit -qam broken");
    night("Second").exits(0);
    assert_holds(&scenario.prompt("worker", 2), "Port 80 is taken");
}

#[test]
#[ignore = "slow"]
fn a_question_outlives_the_machine_even_before_any_commit() {
    let scenario = untracked_goal().worker(BLOCKS);
    scenario.run_with(&["--objective", "Answer", "--push"]).exits(3);
    scenario.colleague("echo x > later.txt; git add .; git commit -qm later");
    scenario.next_machine();
    let turns = scenario.calls().len();
    scenario.run_with(&["answer", "--push"]).exits(3).says("Which number?");
    assert_eq!(scenario.calls().len(), turns);
}

#[test]
fn a_branch_of_the_first_release_goes_on_and_loses_its_bookkeeping() {
    let stored = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/stored/v1-branch.bundle");
    let scenario = Scenario::empty().three_steps();
    scenario.sh(&format!(
        "git clone -q --mirror {} ../remote.git; git -C ../remote.git symbolic-ref HEAD refs/heads/main",
        stored.display()
    ));
    let agent = scenario.agent_command();
    let scenario = scenario.env("AGENT", agent);
    for code in [4, 0] {
        scenario.next_machine();
        scenario.run_with(&["answer", "--push", "--max-steps", "1"]).exits(code);
    }
    assert_eq!(
        (scenario.calls(), &scenario.status()["iteration"]),
        (["worker", "worker", "verifier"].map(String::from).into(), &3.into())
    );
    assert_eq!(scenario.remote("diff --name-only main goal/answer"), "answer.txt\none.txt\ntwo.txt");
}

#[test]
#[ignore = "slow"]
fn a_merged_goal_that_was_reverted_is_not_taken_for_complete() {
    let scenario = untracked_goal().file("answer.txt", "42\n").commit().worker("touch tidy.txt");
    let intake =
        r#"{"criteria": [{"text": "It passes", "check": "test"}], "phases": [{"name": "Tidy", "steps": ["Tidy up"]}]}"#;
    let scenario = scenario.reply("intake", intake).reply("verifier", OBJECTIVE_MET);
    scenario.sh("git push -q origin main");
    let night = || {
        scenario.next_machine();
        scenario.run_with(&["--objective", "Tidy", "--push"]).exits(0);
        scenario.turns("worker")
    };
    night();
    scenario.colleague("git merge -q --squash origin/goal/tidy; git commit -qm tidy");
    assert_eq!(night(), 1);
    scenario.colleague("git revert --no-edit HEAD");
    assert_eq!(night(), 2);
    assert_eq!(scenario.remote("diff --name-only main goal/tidy"), "tidy.txt");
}

#[test]
#[ignore = "slow"]
fn a_project_in_a_folder_goes_on_from_a_detached_clone() {
    let scenario = Scenario::red().three_steps();
    scenario.sh("mkdir app; git mv answer.txt goals goal.config.yml app; git commit -qm move");
    let scenario = scenario.with_remote();
    for (job, code) in [4, 4, 0].into_iter().enumerate() {
        scenario.colleague(&format!("echo {job} > later.txt; git add .; git commit -qm later"));
        scenario.next_machine();
        scenario.sh("git checkout -q --detach");
        scenario.run_with(&["-C", "app", "--push", "--max-steps", "1"]).exits(code);
    }
    assert_eq!(scenario.calls(), ["planner", "phase-planner", "worker", "worker", "worker", "verifier"]);
    let changed = scenario.remote("diff --name-only main goal/g");
    assert_eq!(changed, "app/answer.txt\napp/goals/g/GOAL.md\napp/one.txt\napp/two.txt");
}

#[test]
#[ignore = "slow"]
fn a_local_branch_takes_in_its_base_but_not_over_a_persons_edits() {
    for flag in ["--branch", "--all"] {
        let scenario = Scenario::solvable().file("notes.txt", "old\n").commit();
        scenario.run_with(&[flag]).exits(0);
        scenario.sh("git switch -q main; echo new > notes.txt; git commit -qam later");
        let turns = scenario.calls().len();
        if flag == "--branch" {
            scenario.sh("git switch -q goal/g; echo mine > notes.txt");
            scenario.run_with(&[flag]).exits(0).says("main has moved, but is not taken in");
            assert_eq!(scenario.sh("cat notes.txt; git checkout -q notes.txt"), "mine");
        }
        scenario.run_with(&[flag]).exits(0);
        assert_eq!((scenario.sh("git show goal/g:notes.txt"), scenario.calls().len()), ("new".into(), turns));
    }
}

#[test]
#[ignore = "slow"]
fn a_conflict_without_markers_is_not_settled_silently() {
    let scenario = Scenario::red().file("data.bin", b"\0old").file("old.txt", "a\n").commit().with_remote();
    let scenario = scenario.worker("echo 42 > answer.txt; printf '\\0ours' > data.bin; echo b >> old.txt");
    scenario.run_with(&["--push"]).exits(0);
    scenario.colleague("printf '\\0theirs' > data.bin; git rm -q old.txt; git commit -qam theirs");
    let scenario = scenario.worker("true");
    scenario.run_with(&["--push", "--max-steps", "1"]).exits(4);
    assert_holds(&scenario.remote("log -2 --format=%s goal/g"), "Save an unresolved merge conflict (unfinished)");

    scenario.next_machine();
    let scenario = scenario.worker("mv data.bin.merge-conflict data.bin; rm old.txt*");
    scenario.run_with(&["--push"]).exits(0).says("conflicted with the base in data.bin, old.txt");
    assert_eq!(scenario.remote("diff --name-only main goal/g -- . ':!goals'"), "answer.txt");
}

#[test]
#[ignore = "slow"]
fn a_proof_that_the_base_adds_is_proved_once_it_turns_green() {
    let scenario = Scenario::red().with_remote().worker("echo 42 > answer.txt; [ $CALL = 1 ] || touch more.txt");
    scenario.run_with(&["--push"]).exits(0);
    scenario.colleague("sed -i.bak 's/verify.test/test -e more.txt/' goals/g/GOAL.md; git commit -qam stricter");
    scenario.next_machine();
    assert_eq!(scenario.run_with(&["--push", "--json"]).exits(0).json()["criteria"][0]["standing"], "proved");
}
