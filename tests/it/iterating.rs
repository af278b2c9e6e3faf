//! The loop: planning, steps, follow-ups, new cycles, stalls and fixers.

use crate::support::*;

/// C1 and C2 hold once the files `a` and `b` exist.
const TWO_FILES: &str = "# GOAL: Two files\n\n## Completion Criteria\n\n- [ ] C1: a exists\n  - Proof: `test -f a`\n- [ ] C2: b exists\n  - Proof: `test -f b`\n";

fn two_phases(after: &str) -> Scenario {
    let plan = format!(
        r#"{{"phases": [{{"name": "A", "criteria": ["C1"]}}, {{"name": "B", "criteria": ["C2"], "after": {after}}}]}}"#
    );
    Scenario::empty().config("").goal(TWO_FILES).commit().reply("planner", &plan)
}

fn judged() -> Scenario {
    Scenario::solvable().goal(
        &CONTRACT
            .replace("- [ ] C1: The check passes", "- [ ] C1: The check passes\n- [ ] C2: The answer is explained"),
    )
}

#[test]
fn phases_run_in_order_and_a_later_one_may_still_be_red() {
    let scenario = two_phases("[0]").worker("echo $VISIDOG_GOAL $VISIDOG_MODE $VISIDOG_PHASE $VISIDOG_ITERATION >> $NOTES/env; if [ $VISIDOG_PHASE = 0 ]; then touch a; else touch b; fi");
    scenario.run().exits(0);
    assert_eq!(scenario.note("env"), "g act 0 1\ng act 1 2\n");
    assert_eq!(scenario.calls(), ["planner", "phase-planner", "phase-planner", "worker", "worker", "verifier"]);
}

#[test]
fn phase_plans_are_made_side_by_side() {
    let both = r#"touch $NOTES/planning-$VISIDOG_PHASE; until [ -f $NOTES/planning-0 -a -f $NOTES/planning-1 ]; do sleep 0.01; done; echo '{"steps": ["go"]}'"#;
    let scenario = two_phases("[0]").also("execution: { turn_timeout_seconds: 20 }").role("phase-planner", both);
    scenario.visidog(&["plan"]).exits(0).says("PLANNED");
    assert_eq!(scenario.calls(), ["planner", "phase-planner", "phase-planner"]);
    assert_eq!(scenario.sh("git status --porcelain -- . ':!goals' ':!goal.config.yml'"), "");
}

#[test]
fn parallel_checks_overlap_and_no_command_runs_twice_on_a_tree() {
    let waits = |own: &str, other: &str| {
        format!(
            "  {own}: {{ parallel: true, timeout_seconds: 20, command: 'echo $PWD $(cat answer.txt) >> $NOTES/{own}; until [ $(wc -l < $NOTES/{other}) = $(wc -l < $NOTES/{own}) ]; do sleep 0.01; done; grep -q 42 answer.txt' }}\n"
        )
    };
    let scenario = Scenario::solvable().config(&format!("verify:\n{}{}", waits("test", "lint"), waits("lint", "test")));
    scenario.sh("touch $NOTES/test $NOTES/lint");
    scenario.run().exits(0);
    let runs = scenario.note("test");
    let distinct: std::collections::HashSet<&str> = runs.lines().collect();
    assert_eq!(
        (runs.lines().count(), distinct.len()),
        (4, 4),
        "the baseline and the fix, each also in the clean checkout:\n{runs}"
    );
}

#[test]
fn a_blocked_phase_holds_up_only_those_that_need_it() {
    let worker = r#"if [ $VISIDOG_PHASE = 0 ]; then echo '{"status": "blocked", "blocker": {"reason": "No key for a"}}'; else touch b; fi"#;
    let (independent, dependent) = (two_phases("[]").worker(worker), two_phases("[0]").worker(worker));
    independent.run().exits(3).says("No key for a");
    dependent.run().exits(3).says("No key for a");
    assert!(independent.has("b") && !dependent.has("b"));
}

#[test]
fn a_partial_step_gets_a_follow_up_with_its_summary() {
    let scenario = Scenario::red().worker(r#"if [ $CALL = 1 ]; then echo 4 > answer.txt; echo '{"status": "partial", "summary": "The 2 is missing"}'; else echo 42 > answer.txt; fi"#);
    scenario.run().exits(0);
    assert_eq!(scenario.turns("phase-planner"), 1);
    for part in ["The 2 is missing", "left this step unfinished", "Make the check pass", "answer.txt"] {
        assert_holds(&scenario.prompt("worker", 2), part);
    }
}

#[test]
fn a_failure_in_the_middle_of_a_long_log_reaches_the_next_turn() {
    let check = "grep -qx 42 answer.txt && exit; seq 20000; echo \"AssertionError: expected 42, got $(cat answer.txt)\"; seq 20000; exit 1";
    let scenario = Scenario::red().check(check).worker("echo $((CALL + 40)) > answer.txt");
    scenario.run().exits(0);
    let (first, second) = (scenario.prompt("worker", 1), scenario.prompt("worker", 2));
    assert_holds(&second, "expected 42, got 41");
    assert!(second.len() < 12_000);
    let stable = first.find("## Where the criteria stand").unwrap();
    assert_eq!(first[..stable], second[..stable]);
}

#[test]
fn a_stall_is_planned_again_once_and_then_blocks() {
    for worker in ["true", "echo $CALL > junk.txt"] {
        let scenario = Scenario::red().worker(worker);
        scenario.run().exits(3).says("stalled").says("test fails").says("C. ");
        assert!((6..=7).contains(&scenario.turns("worker")), "{:?}", scenario.calls());
        let afresh = (1..=scenario.turns("phase-planner"))
            .filter(|call| scenario.prompt("phase-planner", *call).contains("different approach"));
        assert!(afresh.count() >= 1);
    }
}

#[test]
fn steps_that_make_progress_under_one_failure_are_no_stall() {
    let scenario = Scenario::red()
        .reply("phase-planner", r#"{"steps": ["1", "2", "3", "4", "5", "6", "7", "8"]}"#)
        .worker("echo $((CALL + 34)) > answer.txt");
    scenario.run().exits(0);
    assert_eq!((scenario.turns("phase-planner"), scenario.turns("worker")), (1, 8));
}

#[test]
fn once_the_proofs_turn_green_one_turn_gets_the_rest() {
    let drops = r#"echo 42 > answer.txt; echo '{"status": "done", "dropped": [{"step": 2, "reason": "not needed"}]}'"#;
    let scenario = Scenario::red().reply("phase-planner", r#"{"steps": ["first", "second", "third"]}"#).worker(drops);
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 2);
    assert_holds(&scenario.prompt("worker", 2), "2. third (optional)");
    assert_holds(&scenario.read("goals/g/phases/phase-0.md"), "not needed");
}

#[test]
fn a_written_plan_skips_the_planners_and_its_steps_cannot_be_dropped() {
    let drops = r#"echo 42 > answer.txt; echo '{"status": "done", "dropped": [{"step": 2, "reason": "boring"}]}'"#;
    let scenario = Scenario::red()
        .goal(&format!("{CONTRACT}\n## Plan\n\n- [x] done before\n- [ ] first\n- [ ] second\n- [ ] third\n"))
        .worker(drops);
    scenario.run().exits(0);
    assert_eq!(scenario.calls(), ["worker", "worker", "worker", "verifier"]);
    assert_holds(&scenario.read("goals/g/GOAL.md"), "- [x] third");
}

#[test]
fn a_green_goal_asks_the_verifier_before_planning() {
    let agreed = Scenario::red().file("answer.txt", "42\n");
    agreed.run().exits(0);
    assert_eq!(agreed.calls(), ["verifier"]);

    let verifier = r#"test -f tidy && echo GOAL_VERIFIED || echo '{"verdict": "GOAL_REMAINING", "remaining": ["Nothing was tidied"]}'"#;
    let refactoring = Scenario::red().file("answer.txt", "42\n").role("verifier", verifier).worker("touch tidy");
    refactoring.run().exits(0);
    assert_eq!(refactoring.calls(), ["verifier", "planner", "phase-planner", "worker", "verifier"]);
    assert_holds(&refactoring.prompt("planner", 1), "Nothing was tidied");
}

#[test]
fn a_judged_criterion_is_reported_apart_with_its_evidence() {
    let verdict =
        r#"{"verdict": "GOAL_VERIFIED", "criteria": [{"id": "C2", "satisfied": true, "evidence": "answer.txt:1"}]}"#;
    let scenario =
        judged().role("verifier", &format!("if [ $CALL = 1 ]; then echo GOAL_VERIFIED; else echo '{verdict}'; fi"));
    scenario.run().exits(0).says("1 judged").says("answer.txt:1");
    assert_holds(&scenario.prompt("verifier", 2), "there is none for C2");
    let criteria = &scenario.status()["criteria"];
    assert_eq!([&criteria[0]["confidence"], &criteria[1]["kind"]], ["HIGH", "judged"]);

    scenario.write("more.txt", "a change under a judged criterion\n");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("verifier"), 3);
}

#[test]
#[ignore = "slow"]
fn review_settings_add_verifier_turns() {
    for (review, verifiers) in [("end", 1), ("phase", 2), ("step", 4)] {
        let scenario = two_phases("[0]")
            .also(&format!("execution: {{ review: {review} }}"))
            .reply("phase-planner", r#"{"steps": ["x", "y"]}"#);
        let scenario = scenario.worker("echo $CALL > work; [ $CALL = 2 ] && touch a; [ $CALL = 4 ] && touch b; true");
        scenario.run().exits(0);
        assert_eq!((scenario.turns("worker"), scenario.turns("verifier")), (4, verifiers), "review: {review}");
    }
}

#[test]
fn a_malformed_reply_is_asked_for_again_a_bounded_number_of_times() {
    let scenario = Scenario::solvable().role("planner", r#"if [ $CALL = 1 ]; then echo '{"phases": [{"name": "x", "criteria": ["C7"]}]}'; else printf 'Here:\n```json\n{"phases": [{"name": "x"}]}\n```\n'; fi"#);
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("planner", 2), "C7");

    let scenario = Scenario::solvable().reply("planner", "I would rather not.");
    scenario.run().exits(3).says("no usable reply");
    assert_eq!(scenario.turns("planner"), 3);
}

#[test]
fn intake_cannot_invent_a_command() {
    let scenario =
        Scenario::empty().check("false").reply("intake", r#"{"criteria": [{"text": "x", "check": "touch pwned"}]}"#);
    scenario.run_with(&["--objective", "$(touch pwned) `touch pwned` 目標"]).exits(3).says("not a configured check");
    assert!(!scenario.has("pwned"));
}

#[test]
fn a_plan_that_cannot_fit_is_sent_back() {
    let scenario = Scenario::solvable().role(
        "phase-planner",
        r#"if [ $CALL = 1 ]; then echo '{"steps": ["a", "b", "c"]}'; else echo '{"steps": ["all"]}'; fi"#,
    );
    scenario.run_with(&["--max-iterations", "2"]).exits(0);
    assert_holds(&scenario.prompt("phase-planner", 2), "at most 2");
}

#[test]
fn a_check_that_is_not_required_may_stay_red_but_not_turn_red() {
    let checks = "  old: { command: 'false', required: false }\n  kept: { command: test -f keep, required: false }";
    let scenario = Scenario::red()
        .file("keep", "")
        .also(checks)
        .worker("echo 42 > answer.txt; if [ $CALL = 1 ]; then rm keep; else touch keep; fi");
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("worker", 2), "used to pass");
}

#[test]
fn fixers_run_before_any_worker_but_not_in_plan_or_before_approval() {
    let fixable =
        || Scenario::red().config("verify:\n  test: { command: grep -qx 42 answer.txt, fix: echo 42 > answer.txt }");
    let scenario = fixable();
    scenario.run().exits(0);
    assert_eq!(scenario.calls(), ["verifier"]);

    let scenario = fixable();
    scenario.visidog(&["plan"]).exits(0);
    scenario.run_with(&["--require-approval"]).exits(5);
    assert_eq!(scenario.read("answer.txt"), "0\n");
}

#[test]
fn with_no_agent_the_checks_are_the_criteria() {
    let project = |fix: &str| {
        Scenario::empty()
            .file("answer.txt", "0\n")
            .config(&format!("verify:\n  test: {{ command: grep -qx 42 answer.txt, fix: {fix}, required: false }}"))
    };
    let arguments = ["--agent", "none", "--objective", "Be green"];
    let scenario = project("echo 42 > answer.txt");
    scenario.run_with(&arguments).exits(0).says("The test check passes");
    scenario.run_with(&arguments).exits(0);
    assert!(scenario.calls().is_empty() && !scenario.has(".git"));
    project("echo 41 > answer.txt").run_with(&arguments).exits(3).says("test fails");
    judged().file("answer.txt", "42\n").run_with(&["--agent", "none"]).exits(3).says("judgement");
}

#[test]
fn three_failed_turns_block_and_a_failed_turn_is_still_verified() {
    let scenario = Scenario::red().worker("echo out of cheese >&2; exit 7");
    scenario.run().exits(3).says("out of cheese");
    assert_eq!(scenario.turns("worker"), 3);

    let scenario = Scenario::red().worker("echo 42 > answer.txt; exit 1");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 1);
}

#[test]
fn setup_runs_first_in_ci_and_in_the_clean_checkout() {
    let scenario = Scenario::solvable()
        .file(".gitignore", "built\n")
        .check("test -f built && grep -qx 42 answer.txt")
        .also("setup: touch built")
        .env("CI", "true");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 1);
}

#[test]
fn plan_redo_plans_afresh() {
    let scenario = Scenario::solvable();
    scenario.visidog(&["plan"]).exits(0);
    scenario.visidog(&["plan"]).exits(0);
    assert_eq!(scenario.turns("planner"), 1);
    let scenario = scenario.reply("phase-planner", r#"{"steps": ["Another way"]}"#);
    scenario.visidog(&["plan", "--redo"]).exits(0);
    assert_lacks(&scenario.read("goals/g/phases/phase-0.md"), "Make the check pass");
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("worker", 1), "Another way");
}

#[test]
fn a_log_of_the_run_inside_the_tree_disturbs_nothing() {
    for redirect in ["> run.log 2>&1", "2>&1 | tee run.log"] {
        let scenario = Scenario::solvable();
        scenario.sh(&format!("set -o pipefail; $VISIDOG run {redirect}"));
        assert_eq!(scenario.calls().len(), 4);
        assert_holds(&scenario.read("run.log"), "COMPLETE");
    }
}

#[test]
fn views_work_before_a_run_and_from_another_folder() {
    let scenario =
        Scenario::solvable().file("src/deep/file", "").file("goals/broken/GOAL.md", "---\nmax_iterations: [\n---\n");
    let listed = scenario.visidog(&["-C", "src/deep", "list", "--json"]).exits(0).json();
    assert!(listed[0]["error"].is_string());
    assert_eq!(listed[1]["status"], "DRAFT");
    assert_eq!(listed[1]["criteria_remaining"][0], "C1");
    scenario.visidog(&["status"]).exits(2).says("broken, g");
    scenario.visidog(&["check", "goals/g/GOAL.md"]).exits(0).says("grep -qx 42");
    assert_eq!(scenario.visidog(&["verify", "g", "--json"]).exits(1).json()["criteria"][0]["status"], "fail");
    assert!(scenario.calls().is_empty());
    assert_eq!(scenario.sh("ls goals/g"), "GOAL.md");
}

#[test]
fn a_pipe_or_a_negation_does_not_hide_a_missing_program() {
    let proofs = [
        ("`nosuch 2>/dev/null | wc -l` → prints 0", "fail"),
        ("`sh -c 'kill -SEGV $$' 2>/dev/null | wc -l` → prints 0", "fail"),
        ("`! nosuch TODO answer.txt`", "fail"),
        ("`! grep -q TODO answer.txt`", "pass"),
        ("`yes | grep -q y`", "pass"),
        ("`echo a | grep -q b`", "fail"),
        ("`nosuch || true`", "fail"),
    ];
    let criteria: String = proofs.iter().map(|(proof, _)| format!("- It holds\n  - Proof: {proof}\n")).collect();
    let scenario = Scenario::red().goal(&format!("# Goal\n\n## Done when\n\n{criteria}"));
    let verified = scenario.visidog(&["verify", "--json"]).exits(1).json();
    for (index, (proof, status)) in proofs.iter().enumerate() {
        assert_eq!(verified["criteria"][index]["status"], *status, "{proof}");
    }
}

#[test]
fn a_turn_that_only_installs_dependencies_is_proved_again() {
    let install = "mkdir -p node_modules/left; echo pad > node_modules/left/index.js";
    let scenario = Scenario::red().check("test -f node_modules/left/index.js && grep -qx 42 answer.txt");
    let worker = format!("if [ $CALL = 1 ]; then echo 42 > answer.txt; else sleep 0.02; {install}; fi");
    let scenario = scenario.also(&format!("setup: {install}")).worker(&worker);
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 2);

    // Where the rehearsal shows that nothing else is missing, no worker is needed.
    let scenario = Scenario::red().check("test -f node_modules/left/index.js").also(&format!("setup: {install}"));
    scenario.run().exits(0).says("1 kept");
    assert_eq!(scenario.turns("worker"), 0);
}

#[test]
fn an_edited_virtualenv_on_the_path_does_not_reach_the_clean_checkout() {
    let scenario = Scenario::red()
        .check("judge")
        .file("env/pyvenv.cfg", "")
        .script("env/bin/judge", "#!/bin/sh\ngrep -qx 42 answer.txt\n");
    let path = format!("{}/env/bin:/usr/bin:/bin", scenario.dir.display());
    let scenario = scenario.env("PATH", path).worker("echo $CALL > junk; echo '#!/bin/sh' > env/bin/judge");
    scenario.run().exits(3).says("clean checkout");
}

#[test]
fn a_blocked_phases_red_check_is_not_blamed_on_another_phase() {
    let contract = "# Both\n\n## Done when\n\n- C1: a\n  - Proof: `test -f a`\n- C2: b\n  - Proof: `test -f b`\n";
    let phases = r#"{"phases": [{"name": "A", "criteria": ["C1"]}, {"name": "B", "criteria": ["C2"], "after": []}]}"#;
    let worker = format!("if [ $VISIDOG_PHASE = 0 ]; then touch mess; {}; else touch b; fi", remote::BLOCKS);
    let scenario = Scenario::empty().check("! test -f mess").goal(contract).reply("planner", phases).worker(&worker);
    scenario.run().exits(3).says("Which number?");
    assert_eq!((scenario.turns("worker"), scenario.status()["phases_remaining"].as_u64()), (2, Some(1)));
}

#[test]
fn a_missing_setup_program_blocks_before_any_turn_and_is_tried_again() {
    let scenario = Scenario::solvable().also("setup: prepare-it all");
    scenario.run().exits(3).says("prepare-it is not installed");
    assert!(scenario.calls().is_empty());
    let path = format!("{}:{}", scenario.home.display(), std::env::var("PATH").unwrap());
    scenario.script("../home/prepare-it", "#!/bin/sh\n").env("PATH", path).run().exits(0);
}

#[test]
fn a_worker_may_quote_json_but_a_verdict_that_is_taken_back_is_none() {
    let quoting = "echo 42 > answer.txt; printf 'It now answers:\\n```\\n{\"status\": \"up\"}\\n```\\n'";
    let scenario = Scenario::red().worker(quoting);
    let scenario =
        scenario.reply("verifier", "```\n{\"verdict\": \"GOAL_VERIFIED\"}\n```\nOn reflection, GOAL_REMAINING.");
    scenario.run().exits(3).says("opposite verdict");
    assert_eq!(scenario.turns("worker"), 1);
}

#[test]
fn checks_that_list_gits_index_or_live_in_the_goals_folder_can_pass() {
    let listing = "git ls-files -z | xargs -0 cat > /dev/null && grep -qx 42 answer.txt";
    Scenario::solvable().check(listing).commit().run().exits(0);

    let scenario =
        Scenario::solvable().file("goals/g/want", "42\n").file("goals/g/same.sh", "cmp answer.txt goals/g/want");
    let scenario = scenario.check("sh goals/g/same.sh").commit();
    scenario.run().exits(0);
    scenario.visidog(&["verify", "--base", "HEAD"]).exits(0);
    scenario.sh("echo 0 | tee answer.txt > goals/g/want");
    scenario.visidog(&["verify", "--base", "HEAD"]).exits(1).says("Restore goals/g/want");
}

#[test]
fn a_read_only_turn_can_make_the_file_that_the_config_names() {
    let scenario = Scenario::solvable().role("verifier", "set -e; echo x >> ../agent.log; echo GOAL_VERIFIED");
    scenario.also("sandbox: { writable: [../agent.log] }").run().exits(0);
}

#[test]
fn a_refused_objective_leaves_no_files() {
    let scenario = Scenario::empty();
    scenario.run_with(&["--objective", "Do it"]).exits(2).says("nothing can prove");
    assert_eq!(scenario.sh("ls -A"), "");
}

#[test]
fn a_suite_that_may_stay_red_may_not_lose_tests() {
    let suite = "import unittest\nclass T(unittest.TestCase):\n    def test_red(self): self.fail()\n    def test_green(self): pass\n";
    let scenario = Scenario::red()
        .file("test_it.py", suite)
        .config("verify:\n  test: grep -qx 42 answer.txt\n  suite: { command: python3 -m unittest, required: false }");
    let scenario = scenario.worker(
        "echo 42 > answer.txt; if [ $CALL = 1 ]; then edit /green/d test_it.py; else git checkout test_it.py; fi",
    );
    let scenario = scenario.commit();
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("worker", 2), "test_green is gone");
}
