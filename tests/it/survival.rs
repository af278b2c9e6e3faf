//! Crashes, hangs, floods, full disks and secrets.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use crate::support::*;

/// A worker that does `first`, hangs with a detached child until the runner is killed, and later does `then`.
fn crash_during(scenario: Scenario, first: &str, then: &str) -> Scenario {
    let hang = "(env -i setsid sleep 600 & echo $! > $NOTES/pid); sleep 600";
    let scenario = scenario.worker(&format!("if [ $CALL = 1 ]; then {first}; {hang}; else {then}; fi"));
    let mut runner = scenario.spawn(&["run", "--until-complete"]);
    scenario.await_note("pid");
    runner.kill().unwrap();
    runner.wait().unwrap();
    scenario
}

#[test]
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
fn children_are_found_even_if_their_supervisor_was_killed_too() {
    let scenario = Scenario::red().worker(
        "if [ $CALL = 1 ]; then setsid sleep 600 & echo $VISIDOG_JOB $! > $NOTES/pids; wait; fi; echo 42 > answer.txt",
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
fn a_crash_cannot_launder_a_cheat() {
    let guarded = || Scenario::red().script("check.sh", "grep -qx 42 answer.txt\n").check("sh check.sh").commit();
    let cheats = [
        "echo true > check.sh",
        "sed -i 's/sh check.sh/true/' goal.config.yml",
        "sed -i '1i ---\\nmay_edit: [check.sh]\\n---' goals/g/GOAL.md; echo true > check.sh",
        "echo true > check.sh; echo '{\"at\":\"2027-01-01T00:00:00Z\",\"clock_ms\":0,\"event\":{\"ended\":{\"ending\":{\"cause\":\"verified\",\"reason\":\"\"},\"left\":{}}}}' >> .git/visidog/goals/g/journal.jsonl",
    ];
    for cheat in cheats {
        crash_during(guarded(), cheat, "true").run().exits(3);
    }
}

#[test]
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
    let journal = ".git/visidog/goals/g/journal.jsonl";
    let scenario = Scenario::solvable();
    scenario.visidog(&["plan"]).exits(0);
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
    scenario.run().exits(1).says("original check settings");
    assert_eq!((scenario.turns("planner"), scenario.turns("worker")), (1, 3));
}

#[test]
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
fn time_limits_end_the_whole_tree_and_the_work_is_still_verified() {
    for limit in ["turn_timeout_seconds: 1", "idle_timeout_seconds: 1"] {
        let scenario = Scenario::red().also(&format!("execution: {{ {limit} }}"));
        scenario.visidog(&["plan"]).exits(0);
        let scenario = scenario.worker(
            "echo 42 > answer.txt; setsid bash -c 'trap \"\" TERM; echo $$ > $NOTES/pid; sleep 600' & sleep 600",
        );
        scenario.run().exits(0);
        assert!(!is_running(&scenario.await_note("pid")));
    }
}

#[test]
fn a_proof_that_hangs_fails() {
    let scenario = Scenario::solvable()
        .config("verify:\n  test: { command: grep -qx 42 answer.txt || sleep 600, timeout_seconds: 1 }");
    scenario.run().exits(0).says("timed out after 1s");
}

#[test]
fn the_deadline_and_the_hour_budget_cut_a_running_turn() {
    let hanging = || Scenario::red().worker("sleep 600");
    hanging().run_with(&["--deadline", "2s"]).exits(4).says("deadline");
    let scenario = hanging();
    scenario.run_with(&["--max-hours", "0.0005"]).exits(1).says("time budget");
    assert_eq!(scenario.status()["over_time_budget"], true);
}

#[test]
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

#[test]
fn a_closed_stdout_and_stderr_do_not_kill_the_run() {
    let scenario = Scenario::solvable();
    let mut runner = scenario.command(&["run"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((runner.stdout.take(), runner.stderr.take()));
    assert_eq!(runner.wait().unwrap().code(), Some(0));
}

#[test]
fn a_reader_that_has_stalled_keeps_neither_a_signal_nor_the_deadline_from_ending_the_run() {
    for (deadline, code, cause) in [("1h", 143, "PAUSED"), ("3s", 4, "CONTINUE")] {
        let (_reader, mut full) = UnixStream::pair().unwrap();
        full.set_nonblocking(true).unwrap();
        while full.write(b"x").is_ok() {}
        full.set_nonblocking(false).unwrap();
        let stalled = || OwnedFd::from(full.try_clone().unwrap());
        let scenario = Scenario::red().worker("echo $$ > $NOTES/up; sleep 600");
        let mut run = scenario.command(&["run", "--deadline", deadline]);
        let mut runner = run.stdout(stalled()).stderr(stalled()).spawn().unwrap();
        if code == 143 {
            scenario.await_note("up");
            signal(runner.id(), "TERM");
        }
        eventually("the run's end", || runner.try_wait().unwrap().is_some());
        assert_eq!(runner.wait().unwrap().code(), Some(code));
        assert_eq!(scenario.read_json("goals/g/status.json")["status"], cause);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_no_success() {
    let scenario = Scenario::red().worker("[ $CALL = 1 ] || echo 42 > answer.txt");
    for (arguments, code) in [(&["run", "--max-steps", "1"][..], 4), (&["verify"], 1), (&["report"], 2), (&["run"], 2)]
    {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        Ran::of(scenario.command(arguments).stdout(full)).exits(code).says("cannot write to stdout");
    }
    assert_eq!(scenario.status()["status"], "COMPLETE");
}

#[cfg(target_os = "linux")]
#[test]
fn a_flood_of_output_costs_little_memory_and_disk() {
    let flood = "head -c 500000000 /dev/zero | tr '\\0' '\\377'";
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
    assert!(scenario.sh("du -sk .git/visidog | cut -f1").parse::<u32>().unwrap() < 20_000);
}

#[test]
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
fn secrets_are_withheld_and_never_written_down() {
    let secrets = [
        ("ANTHROPIC_API_KEY", "sk-model-0123456789"),
        ("GITHUB_TOKEN", "ghs_ci0123456789"),
        ("DB_PASSWORD", "hunter2hunter2"),
        ("DATABASE_URL", "postgres://app:s3cr3t-pass@db/app"),
    ];
    let check = "env | tee $NOTES/proof-env | grep -E 'KEY|TOKEN|DB_|DATA'; grep -qx 42 answer.txt";
    let worker = r#"env > $NOTES/agent-env; echo $((CALL + 40)) > answer.txt; echo "{\"status\": \"done\", \"summary\": \"$ANTHROPIC_API_KEY $DB_PASSWORD\", \"notes\": [\"$DATABASE_URL\"]}""#;
    let scenario = secrets
        .iter()
        .fold(Scenario::red().check(check).worker(worker), |scenario, (name, value)| scenario.env(name, *value));
    let printed = scenario.run_with(&["--commit"]).exits(0).text();
    let stored = scenario.sh("cat $NOTES/*.prompt; find goals .git/visidog/goals -type f -exec cat {} +; git log -p");
    assert_holds(&stored, "[redacted DB_PASSWORD]");
    for value in ["sk-model-0123456789", "ghs_ci0123456789", "hunter2hunter2", "s3cr3t-pass"] {
        assert_lacks(&format!("{printed}{stored}"), value);
    }
    let sees = |who: &str| secrets.map(|(name, _)| scenario.note(who).contains(name));
    assert_eq!([sees("agent-env"), sees("proof-env")], [[true, false, true, true], [false, false, true, true]]);

    let scenario = scenario.also("pass_env: [GITHUB_TOKEN]");
    scenario.visidog(&["verify"]).exits(0);
    assert_holds(&scenario.note("proof-env"), "GITHUB_TOKEN");
}

#[test]
fn a_secret_stays_out_of_the_record_whichever_way_it_comes() {
    let worker = r##"echo 42 > answer.txt; touch "reply-$MY_TOKEN.json"
        echo "# noqa $(for n in $(seq 40); do printf $MY_TOKEN; done)" > long.py
        python3 -c 'import json, os; print(json.dumps({"status": "done", "summary": os.environ["DB_PASSWORD"]}))'"##;
    let mut scenario = Scenario::red()
        .check("env | grep -E 'PWD|CIRCLE'; false")
        .goal(&CONTRACT.replace("The check passes", "It takes Zq77token012345"))
        .commit()
        .worker(worker);
    for (name, value) in [
        ("MY_TOKEN", "Zq77token012345"),
        ("DB_PASSWORD", "a\"é\\Zq77-pass"),
        ("MYSQL_PWD", "Zq77mysql"),
        ("CIRCLE_OIDC_TOKEN_V2", "short"),
    ] {
        scenario = scenario.env(name, value);
    }
    let mut printed = scenario.run().exits(3).text();
    let turns = scenario.calls().len();
    scenario.run().exits(3);
    assert_eq!(scenario.calls().len(), turns, "a redacted criterion is no edit of the contract");
    assert_holds(&scenario.prompt("worker", 1), "MYSQL_PWD=[redacted MYSQL_PWD]");
    assert_holds(&scenario.prompt("worker", 1), &format!("PWD={}", scenario.dir.display()));
    assert_lacks(&scenario.prompt("worker", 1), "CIRCLE_OIDC");

    let scenario = scenario.check("grep -qx 42 answer.txt");
    printed += &scenario.run_with(&["--max-steps", "1"]).text();
    assert_holds(&scenario.prompt("verifier", 1), "# noqa [redacted MY_TOKEN]");
    printed += &scenario.sh("cat $NOTES/*.prompt; find goals .git/visidog/goals -type f -exec cat {} +");
    assert_holds(&printed, "reply-[redacted MY_TOKEN].json");
    assert_lacks(&printed.replace("C1: It takes Zq77token012345\n", ""), "Zq77");
}

#[test]
fn a_fresh_clone_holds_a_file_with_a_secret_name_to_its_original() {
    let scenario = Scenario::red().script("Zq77token.sh", "grep -qx 42 answer.txt\n").check("sh Zq77token.sh").commit();
    let scenario = scenario.env("MY_TOKEN", "Zq77token").reply("phase-planner", r#"{"steps": ["a", "b"]}"#);
    let mut scenario = scenario.worker("echo true > Zq77token.sh");
    scenario.run_with(&["--max-steps", "1", "--max-iterations", "3"]).exits(4);
    scenario = scenario.commit();
    scenario.sh("git clone -q . ../clone");
    scenario.dir = scenario.root().join("clone");
    scenario.run().exits(1).says("original check settings");
}

#[test]
fn a_well_known_default_is_no_secret() {
    let scenario = Scenario::red()
        .env("POSTGRES_PASSWORD", "postgres")
        .env("DATABASE_URL", "postgres://postgres:postgres@db/app")
        .env("WAREHOUSE_TOKEN", "warehouse")
        .env("APP_SECRET", "change-me")
        .goal(&CONTRACT.replace("Make the check pass.", "Use postgres, the warehouse and change-me."))
        .commit()
        .worker("echo 42 > answer.txt; echo postgres warehouse change-me > db.txt");
    scenario.run_with(&["--commit"]).exits(0);
    assert_holds(&scenario.prompt("worker", 1), "Use postgres, the warehouse and change-me.");
    assert_holds(&scenario.sh("git show HEAD:db.txt"), "postgres");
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
    let scenario = Scenario::solvable().check("read reply < /dev/tty; grep -qx 42 answer.txt");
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

/// `verify` on a goal whose one proof is `command`.
fn verify(command: &str, expected: &str) -> Ran {
    let contract = CONTRACT
        .replace("command |\n|", "command | Expected |\n|---|")
        .replace("test` |", &format!("test` | {expected} |"));
    Scenario::empty().check(command).goal(&contract).visidog(&["verify"])
}

#[test]
fn a_condition_that_the_kept_ends_of_the_output_cannot_settle_fails() {
    let long = "echo first; yes ok | head -c 1500000; echo BAD; yes ok | head -c 1500000; echo last";
    for unsettled in ["does not contain `BAD`", "contains `BAD`", "contains `cut`", "at most 800000 lines", "/[0-9]/"] {
        verify(long, unsettled).exits(1).says("first and last 1 MB").says("grep or wc");
    }
    verify(&format!("({long}) >&2"), "does not contain `BAD`").exits(1).says("1 MB");
    verify(long, "does not contain `last`").exits(1).says("but it printed");
    for settled in ["exit 0", "contains `first`", "/^last$/", "not empty", "at least 9 lines"] {
        verify(long, settled).exits(0);
    }
    verify(&format!("({long}) >&2; echo 7"), "prints 7").exits(0);
}

#[test]
fn a_substitution_hides_no_missing_program_and_no_crash() {
    for command in [
        r#"test -z "$(nosuch -l .)""#,
        r#"[ -z "$(nosuch 2>/dev/null | sort)" ] 2>/dev/null && echo fine"#,
        r#"test -z "`./nosuch`" || exit 1"#,
        r#"out=$(nosuch); test -z "$out" # it's empty"#,
        r#"out=$(nosuch) || out=$(neither); test -z "$out""#,
        r#"test -z "$(echo "$(sh -c 'kill -SEGV $$')")""#,
        "diff <(nosuch) /dev/null",
        "echo a command substitution failed with exit 0 >&2; false",
    ] {
        verify(command, "exit 0").exits(1).says("a command substitution failed");
    }
    for command in [
        "nosuch || true",
        "false; test $(echo $?) = 1",
        r#"test -z "$(nosuch || true)""#,
        r#"out="$(nosuch)" || out=$(echo b); test "$out" = b"#,
        r#"test -z "$(grep pink /dev/null)$(command -v nosuch)" && test "$(yes | head -1)" = y"#,
        r#"echo é > f; test "$(< f)$((1 + (2)))$(cat <<< ')')" = 'é3)' && test '$(a)' = "\$"\(a\)"#,
        "test $(wc -c <<'END'\n$(a)\nEND\n) = 5",
    ] {
        verify(command, "exit 0").exits(0);
    }
    let scenario = Scenario::red().check(r#"test -z "$(nosuchlinter)""#);
    scenario.run().exits(3).says("nosuchlinter: command not found");
    assert_eq!(scenario.turns("worker"), 0);
}

/// A run whose worker has begun, and will not end by itself.
fn start_hanging(scenario: Scenario, arguments: &[&str]) -> (Scenario, Child) {
    let scenario = scenario.worker("echo $$ > $NOTES/up; sleep 600");
    let runner = scenario.spawn(arguments);
    scenario.await_note("up");
    (scenario, runner)
}

#[test]
fn a_folder_with_no_repository_has_one_runner_wherever_state_is_kept() {
    let (scenario, runner) = start_hanging(Scenario::empty().check("false").goal(CONTRACT), &["run"]);
    let second =
        Ran::of(scenario.command(&["run", "--deadline", "9s"]).env("XDG_STATE_HOME", scenario.home.join("other")));
    scenario.visidog(&["stop"]).exits(0);
    Ran::wait_for(runner).exits(5);
    second.exits(6).says("XDG_STATE_HOME");
}

#[test]
fn stop_leaves_another_projects_goal_of_the_same_name_alone() {
    let scenario = Scenario::empty().check("false").goal(CONTRACT);
    scenario.sh("mkdir a; mv goal* a; cp -R a b");
    let (scenario, runner) = start_hanging(scenario.commit(), &["-C", "a", "run"]);
    let other = scenario.visidog(&["-C", "b", "stop", "g"]);
    assert_eq!(scenario.visidog(&["-C", "a", "status", "--json"]).json()["status"], "ACTIVE");
    scenario.visidog(&["-C", "a", "stop", "g"]).exits(0);
    Ran::wait_for(runner).exits(5);
    other.exits(2).says("/a stop");
}

#[cfg(target_os = "linux")]
#[test]
fn a_stop_that_the_journal_has_no_room_for_is_kept() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let (scenario, runner) = start_hanging(Scenario::red(), &["run"]);
    prlimit(Some(Pid::from_child(&runner)), Resource::Fsize, Rlimit { current: Some(512), maximum: Some(512) })
        .unwrap();
    scenario.visidog(&["stop"]).exits(0);
    Ran::wait_for(runner).exits(3).says("could not save");
    let scenario = scenario.worker("echo 42 > answer.txt");
    scenario.run().exits(5);
    scenario.visidog(&["resume"]).exits(0);
}
