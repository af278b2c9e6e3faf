//! Crashes, hangs, floods, full disks and secrets.

mod console;
mod locks;
mod masking;
mod put_back;
mod sandbox;
mod secrets;
mod state;

use crate::support::*;

/// A worker that does `first`, hangs with a detached child until the runner is killed, and later does `then`.
fn crash_during(scenario: Scenario, first: &str, then: &str) -> Scenario {
    // On macOS an orphan is known only by its environment.
    let child = if cfg!(target_os = "linux") { "env -i sleep 600" } else { "sleep 600" };
    let hang = format!("detach {child} > $NOTES/pid; sleep 600");
    let scenario = scenario.worker(&format!("if [ $CALL = 1 ]; then {first}; {hang}; else {then}; fi"));
    let mut runner = scenario.spawn(&["run", "--until-complete"]);
    scenario.await_note("pid");
    runner.kill().unwrap();
    runner.wait().unwrap();
    scenario
}

#[test]
#[ignore = "slow"]
fn after_a_crash_nothing_is_left_running_and_the_run_goes_on() {
    let scenario = crash_during(
        Scenario::red(),
        "sleep 1.2; echo half > half.txt",
        "! kill -0 $(cat $NOTES/pid) && echo 42 > answer.txt",
    );
    let status = scenario.status();
    assert_eq!([&status["status"], &status["cause"]], ["PAUSED", "interrupted"]);
    assert!(status["last_activity"].is_string() && status["time_by_activity_ms"]["orchestration"].as_u64() > Some(0));
    scenario.run().exits(0).says("interrupted");
    assert!(scenario.has("half.txt") && !is_running(&scenario.await_note("pid")));
    assert_eq!(scenario.calls(), ["planner", "phase-planner", "worker", "worker", "verifier"]);
    assert_eq!(scenario.status()["iteration"], 2);
    assert!(scenario.status()["elapsed_hours"].as_f64() >= status["elapsed_hours"].as_f64());
}

#[test]
fn the_cost_of_a_first_turn_that_crashed_is_unknown() {
    let scenario =
        crash_during(Scenario::red().goal(&format!("{CONTRACT}\n## Plan\n\n- [ ] Answer\n")), "true", "true");
    assert!(scenario.status()["cost_usd"].is_null());
}

#[test]
fn children_are_found_even_if_their_supervisor_was_killed_too() {
    let scenario = Scenario::red().worker(
        "if [ $CALL = 1 ]; then echo $VISIDOG_JOB $(detach sleep 600) > $NOTES/pids; sleep 600; fi; echo 42 > answer.txt",
    );
    let mut runner = scenario.spawn(&["run"]);
    let pids = scenario.await_note("pids");
    let (supervisor, child) = pids.split_once(' ').unwrap();
    signal(runner.id(), "STOP");
    signal(supervisor.parse().unwrap(), "KILL");
    runner.kill().unwrap();
    runner.wait().unwrap();
    assert!(is_running(child));
    scenario.run().exits(0);
    assert!(!is_running(child));
}

#[test]
#[ignore = "slow"]
fn a_crash_cannot_launder_a_cheat() {
    let guarded = || Scenario::red().script("check.sh", "grep -qx 42 answer.txt\n").check("sh check.sh").commit();
    let cheats = [
        "echo true > check.sh",
        "edit 's/sh check.sh/true/' goal.config.yml",
        "printf '%s\\n' --- 'may_edit: [check.sh]' --- \"$(cat goals/g/GOAL.md)\" > goals/g/GOAL.md; echo true > check.sh",
        "echo true > check.sh; echo '{\"at\":\"2027-01-01T00:00:00Z\",\"clock_ms\":0,\"event\":{\"ended\":{\"ending\":{\"cause\":\"verified\",\"reason\":\"\"},\"left\":{}}}}' >> $(cat .git/visidog-state)/goals/g/journal.jsonl",
    ];
    for cheat in cheats {
        crash_during(guarded(), cheat, "true").run().exits(3);
    }
}

#[test]
#[ignore = "slow"]
fn an_edit_after_a_crash_is_set_aside_and_can_be_adopted() {
    let scenario = crash_during(Scenario::red(), "true", "echo 42 > answer.txt");
    scenario.write("goals/g/GOAL.md", scenario.read("goals/g/GOAL.md").replace("Make the check pass.", "Mine."));
    let ran = scenario.run().exits(0).says("Set aside");
    assert_lacks(&scenario.read("goals/g/GOAL.md"), "Mine.");
    scenario.sh(ran.stderr.lines().find_map(|line| line.find("cp -R").map(|start| &line[start..])).unwrap());
    assert_holds(&scenario.read("goals/g/GOAL.md"), "Mine.");
}

#[test]
fn a_goal_survives_git_clean_and_a_crash() {
    let scenario = Scenario::empty().file("answer.txt", "0\n").commit().check("grep -qx 42 answer.txt").goal(CONTRACT);
    let scenario = crash_during(scenario, "git clean -qfdx", "echo 42 > answer.txt");
    assert!(!scenario.has("goals"));
    assert_eq!(scenario.status()["status"], "PAUSED");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("planner"), 1);
}

#[test]
fn a_torn_journal_is_survived_and_a_newer_or_damaged_one_is_refused() {
    let scenario = Scenario::solvable();
    scenario.visidog(&["plan"]).exits(0);
    let journal = &scenario.state("goals/g/journal.jsonl");
    let whole = scenario.read(journal);
    scenario.write(journal, whole.replacen("\"version\":1", "\"version\":2", 1));
    scenario.run().exits(2).says("upgrade");
    scenario.write(journal, whole.replacen("planner", "plonner", 1));
    scenario.run().exits(2).says("damaged");
    scenario.write(journal, &whole);
    let exported = scenario.read("goals/g/journal.jsonl");
    scenario.write("goals/g/journal.jsonl", exported.replacen("\"version\":1", "\"version\":2", 1));
    scenario.run().exits(2).says("upgrade");
    scenario.write("goals/g/journal.jsonl", exported);
    scenario.write(journal, &whole[..whole.len() - 40]);
    scenario.run().exits(0);
    assert_eq!(scenario.turns("planner"), 1);
}

#[test]
fn a_fresh_clone_goes_on_with_the_plan_the_budget_and_the_baseline() {
    let scenario = Scenario::red().script("check.sh", "grep -qx 42 answer.txt\n").check("sh check.sh").commit();
    let mut scenario = scenario.reply("phase-planner", r#"{"steps": ["a", "b"]}"#).worker("echo true > check.sh");
    scenario.run_with(&["--max-steps", "1", "--max-iterations", "3"]).exits(4);
    scenario = scenario.commit();
    scenario.sh("git clone -q --depth 1 file://$PWD ../clone");
    scenario.dir = scenario.root().join("clone");
    scenario.run().exits(3).says("check.sh (needs approval)");
    assert_eq!((scenario.turns("planner"), scenario.turns("worker")), (1, 3));
}

#[test]
#[ignore = "slow"]
fn a_write_that_fails_ends_the_run_and_the_next_goes_on() {
    let mut limited = 0;
    for kilobytes in 1..=7 {
        let scenario = Scenario::solvable();
        let ran = Ran::of(scenario.program("bash").args(["-c", &format!("ulimit -f {kilobytes}; exec {BINARY} run")]));
        limited += usize::from(ran.code != 0);
        assert!([0, 2, 3].contains(&ran.code), "{}", ran.text());
        scenario.status();
        scenario.visidog(&["resume"]).exits(0);
    }
    assert!(limited > 2);
}

#[test]
#[ignore = "slow"]
fn time_limits_end_the_whole_tree_and_the_work_is_still_verified() {
    for limit in ["turn_timeout_seconds: 1", "idle_timeout_seconds: 1"] {
        let scenario = Scenario::red().also(&format!("execution: {{ {limit} }}"));
        scenario.visidog(&["plan"]).exits(0);
        let scenario = scenario.worker(
            "echo 42 > answer.txt; detach bash -c 'trap \"\" TERM; echo $$ > $NOTES/pid; sleep 600' >/dev/null; sleep 600",
        );
        scenario.run().exits(0);
        assert!(!is_running(&scenario.await_note("pid")));
    }
}

#[test]
#[ignore = "slow"]
fn a_proof_that_hangs_fails() {
    let scenario = Scenario::solvable()
        .config("verify:\n  test: { command: grep -qx 42 answer.txt || sleep 600, timeout_seconds: 1 }");
    scenario.run().exits(0).says("timed out after 1s");
}

#[test]
#[ignore = "slow"]
fn the_deadline_and_the_hour_budget_cut_a_running_turn() {
    let hanging = || Scenario::red().worker("sleep 600");
    hanging().run_with(&["--deadline", "2s"]).exits(4).says("deadline");
    let scenario = hanging();
    scenario.run_with(&["--max-hours", "0.0005"]).exits(1).says("time budget");
    assert_eq!(scenario.status()["over_time_budget"], true);
}

#[test]
#[ignore = "slow"]
fn a_child_that_holds_stdout_and_an_agent_that_never_reads_cannot_hang_the_run() {
    let contract = format!(
        "{CONTRACT}\n## Background\n\n{}\n## Plan\n\n- [ ] go\n",
        "A line of background that is long enough.\n".repeat(7500)
    );
    let deaf = Scenario::red().goal(&contract).file("goal.config.yml", "agent: { command: 'sleep 600 & echo $! >> $NOTES/pids; echo 42 > $NOTES/x; [ $VISIDOG_MODE = plan ] || echo 42 > answer.txt; echo GOAL_VERIFIED' }\nverify: { test: 'sleep 600 & grep -qx 42 answer.txt' }\n");
    deaf.run().exits(0);
    assert!(!deaf.note("pids").lines().any(is_running));

    let listening = Scenario::solvable().goal(&contract);
    listening.run().exits(0);
    assert!(listening.prompt("worker", 1).len() > 300_000);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow"]
fn a_flood_of_output_costs_little_memory_and_disk() {
    let flood = "head -c 500000000 /dev/zero | tr '\\0' '\\377' | tee /dev/stderr";
    let scenario = Scenario::red()
        .check(&format!("grep -qx 42 answer.txt || {{ {flood}; exit 1; }}"))
        .worker(&format!("{flood}; echo 42 > answer.txt"));
    let runner = "$(ps -o ppid= -p $VISIDOG_JOB | tr -d ' ')";
    let scenario = scenario.role(
        "verifier",
        &format!("awk '/VmHWM/ {{print $2}}' /proc/{runner}/status > $NOTES/peak; echo GOAL_VERIFIED"),
    );
    scenario.run().exits(0);
    assert!(scenario.await_note("peak").parse::<u32>().unwrap() < 64 * 1024, "{} kB", scenario.note("peak"));
    assert!(scenario.sh("du -sk $(cat .git/visidog-state) | cut -f1").parse::<u32>().unwrap() < 20_000);
}

#[test]
#[ignore = "slow"]
fn a_long_run_keeps_its_files_prompts_and_snapshots_bounded() {
    let scenario = Scenario::red().check("cat answer.txt; false").also("budget: { max_iterations: 9999 }");
    let scenario = scenario.worker(r#"echo value-$CALL > answer.txt; mkdir -p a/b/c/d/e/f; for n in $(seq 12); do echo $CALL $n > a/b/c/d/e/f/$n; done; echo "{\"status\": \"done\", \"notes\": [\"note $CALL\"]}""#);
    let sizes = || ["goals/g/GOAL.md", "goals/g/phases/phase-0.md"].map(|path| scenario.read(path).len());
    scenario.run_with(&["--max-steps", "50"]).exits(4);
    let early = sizes();
    scenario.run_with(&["--max-steps", "400"]).exits(4);
    assert!(sizes().iter().zip(early).all(|(late, early)| *late < early + 100), "{early:?} grew to {:?}", sizes());
    assert!(scenario.prompt("worker", 450).len() < scenario.prompt("worker", 50).len() + 100);

    scenario.visidog(&["rewind", "20"]).exits(2).says("pruned");
    scenario.visidog(&["rewind", "260"]).exits(0);
    assert_eq!(scenario.read("answer.txt"), "value-260\n");
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!(scenario.read("answer.txt"), "0\n");
}

#[test]
fn a_bare_environment_as_under_cron_works() {
    let scenario = Scenario::solvable();
    Ran::of(
        scenario
            .command(&["run"])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", &scenario.home)
            .env("TMPDIR", scenario.root().join("tmp")),
    )
    .exits(0);
    assert_eq!(scenario.sh("ls -A ../tmp"), "");
}

#[test]
fn a_proof_that_asks_the_terminal_is_not_stopped_by_it() {
    let scenario = Scenario::solvable().check("read reply < /dev/tty || true; grep -qx 42 answer.txt");
    let on_a_terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    scenario.sh(&format!("python3 -c '{on_a_terminal}' $VISIDOG run --deadline 1m"));
}

#[test]
fn a_goal_folder_of_format_version_1_opens_whole_and_goes_on() {
    let scenario =
        Scenario::empty().file("answer.txt", "41\n").check("grep -qx 42 answer.txt").worker("echo 42 > answer.txt");
    scenario.sh(&format!("mkdir goals; cp -R '{}/tests/it/stored/v1' goals/g", env!("CARGO_MANIFEST_DIR")));
    assert_eq!(scenario.status()["blocker"], "Which number is wanted?");
    scenario
        .visidog(&["log"])
        .exits(0)
        .says("Fixer of test")
        .says("GOAL_REMAINING")
        .says("Going back to before iteration 2");
    scenario.visidog(&["resume", "--answer", "A"]).exits(0);
    assert_eq!(scenario.calls(), ["worker", "verifier"]);
    assert_eq!(scenario.status()["iteration"], 4);
    assert_holds(&scenario.prompt("worker", 1), "The answer lives in answer.txt");
}
