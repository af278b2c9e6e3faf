//! What the loop pays for: one planning turn, work while the proofs get better, and no proof twice.

use crate::support::*;

const PARTIAL: &str = r#"echo '{"status": "partial"}'"#;

fn two_files() -> Scenario {
    let check = |name: &str| format!("  {name}: {{ command: 'echo {name} >> $NOTES/proofs; test -f {name}' }}\n");
    let scenario = Scenario::empty().file("README", "").config(&format!("verify:\n{}{}", check("a"), check("b")));
    scenario
        .goal("# GOAL: Files\n\nMake a and b.\n")
        .commit()
        .worker("touch $(sed -n '/^## Your step/,$s/^make //p' $PROMPT)")
}

const WHOLE_PLAN: &str = r#"{"criteria": [{"text": "a", "check": "a"}, {"text": "b", "check": "b"}], "phases": [
    {"name": "First", "criteria": ["C1"], "steps": ["make x", "make a"]},
    {"name": "Second", "criteria": ["C2"], "steps": ["make b"]}]}"#;

#[test]
fn intake_may_give_the_whole_plan_and_a_phase_runs_no_later_proof() {
    let scenario = two_files().reply("intake", WHOLE_PLAN);
    scenario.run().exits(0);
    assert_eq!(scenario.calls(), ["intake", "worker", "worker", "worker", "verifier"]);
    assert_holds(&scenario.read("goals/g/phases/phase-0.md"), "[x] make a");
    // The baseline twice, each step of the first phase, the second phase before and after, and the finish line.
    assert_eq!(scenario.note("proofs").replace('\n', ""), ["abab", "aa", "b", "ab", "ab"].concat());
}

#[test]
fn planners_are_asked_only_for_what_is_missing() {
    let scenario = two_files().reply("intake", &WHOLE_PLAN.replace(r#", "steps": ["make b"]"#, ""));
    let scenario = scenario.reply("phase-planner", r#"{"steps": ["make b"]}"#);
    scenario.run().exits(0);
    assert_eq!((scenario.turns("planner"), scenario.turns("phase-planner")), (0, 1));

    let plan = r#"{"phases": [{"name": "All", "criteria": ["C1"], "steps": ["Write 42"]}]}"#;
    let written = Scenario::solvable().reply("planner", plan);
    written.run().exits(0);
    assert_eq!(written.calls(), ["planner", "worker", "verifier"]);
}

#[test]
fn a_red_proof_goes_back_to_the_worker_and_not_to_a_planner() {
    let scenario = Scenario::red().worker("echo $((40 + CALL)) > answer.txt");
    scenario.run().exits(0);
    assert_eq!(scenario.calls(), ["planner", "phase-planner", "worker", "worker", "verifier"]);
}

#[test]
#[ignore = "slow"]
fn changes_that_the_proofs_do_not_notice_are_a_stall() {
    let traceback = "python3 -c 'import calc'";
    for (scenario, worker) in [
        (Scenario::red(), format!("echo $CALL >> diary; {PARTIAL}")),
        (
            Scenario::red().file("calc.py", "1 / 0\n").check(traceback),
            "echo \"# $CALL\" | cat - calc.py > x; mv x calc.py".into(),
        ),
        (
            Scenario::red()
                .check("cat answer.txt")
                .goal(&CONTRACT.replace("`verify.test` |", "`verify.test` → below 0 |")),
            "echo $CALL > answer.txt".into(),
        ),
    ] {
        let scenario = scenario.worker(&worker);
        scenario.run().exits(3).says("has stalled");
        assert_eq!((scenario.turns("worker"), scenario.turns("phase-planner")), (6, 2), "{worker}");
    }
}

#[test]
#[ignore = "slow"]
fn a_better_number_is_progress_whatever_the_worker_reports() {
    let contract = CONTRACT.replace("`verify.test` |", "`verify.test` → at least 8 |");
    for ending in [PARTIAL, "exit 1"] {
        let scenario = Scenario::red()
            .check("cat answer.txt")
            .goal(&contract)
            .worker(&format!("echo $CALL > answer.txt; {ending}"));
        scenario.run().exits(0);
        assert_eq!(scenario.turns("phase-planner"), 1);
    }
}

#[test]
fn a_stall_with_every_proof_green_goes_to_the_finish_line() {
    let scenario = Scenario::red().worker(&format!("echo 42 > answer.txt; echo $CALL >> diary; {PARTIAL}"));
    scenario.run().exits(0);
    assert_eq!((scenario.turns("worker"), scenario.turns("phase-planner")), (4, 1));
}

#[test]
fn a_plain_reply_that_changed_nothing_ticks_no_step_and_is_shown() {
    let scenario = Scenario::red().goal(&format!("{CONTRACT}\n## Plan\n\n- [ ] One\n- [ ] Two\n"));
    let scenario = scenario.worker("echo Which database should I use?");
    scenario.run().exits(3).says("The worker last said: Which database");
    assert_lacks(&scenario.read("goals/g/GOAL.md"), "[x]");
}

#[test]
#[ignore = "slow"]
fn work_in_ignored_files_is_proved_and_its_cause_is_named() {
    let scenario = Scenario::red().file(".gitignore", "api\n").check("test -f api/done").commit();
    let scenario = scenario.file("api/old", "").worker("sleep 0.02; touch api/done");
    scenario.run().exits(3).says("relies on something that git ignores");
}

#[test]
fn resume_runs_no_proof_again_until_a_worker_has_looked() {
    let blocked =
        r#"[ $CALL = 1 ] && echo '{"status": "blocked", "summary": "No database"}'; echo worker >> $NOTES/proofs"#;
    let scenario = Scenario::red().check("echo proof >> $NOTES/proofs; test -e $NOTES/database").worker(blocked);
    scenario.run().exits(3);
    scenario.sh("touch $NOTES/database; : > $NOTES/proofs");
    scenario.visidog(&["resume", "--until-complete", "--answer", "It is up now"]).exits(0);
    assert_eq!(scenario.note("proofs"), "worker\nproof\nproof\n");
}

#[test]
fn a_stronger_worker_takes_over_one_step_after_two_attempts() {
    let strong = "#!/bin/sh\necho strong >> $NOTES/calls; touch $(sed -n '/^## Your step/,$s/^make //p')\n";
    let scenario = two_files().reply("intake", WHOLE_PLAN).script("../notes/strong.sh", strong);
    let escalate = format!("escalate: [{{ command: {}/strong.sh }}]", scenario.notes.display());
    let weak = format!(
        "step=$(sed -n '/^## Your step/,$s/^make //p' $PROMPT); if [ $step = a ]; then {PARTIAL}; else touch $step; fi"
    );
    let scenario = scenario.also(&escalate).worker(&weak);
    scenario.run().exits(0).says("strong.sh): 1 turn, 1 step solved");
    assert_eq!(scenario.calls(), ["intake", "worker", "worker", "worker", "strong", "worker", "verifier"]);
    assert_eq!(scenario.status()["agents"][0]["steps_solved"], 2);
}

#[test]
#[ignore = "slow"]
fn one_conversation_plans_and_works_until_a_stall_or_an_undo() {
    let scenario = two_files().reply("intake", WHOLE_PLAN).with_conversations();
    scenario.run().exits(0);
    assert_eq!(scenario.conversations(), ["intake worker worker worker", "verifier"]);

    let stalling = Scenario::red().with_conversations();
    stalling.run().exits(3);
    assert_eq!(
        stalling.conversations(),
        ["planner phase-planner worker worker worker", "phase-planner worker worker worker"]
    );

    let undone = Scenario::red().worker("echo $((40 + CALL)) > answer.txt").with_conversations();
    undone.visidog(&["run", "--max-steps", "1"]).exits(4);
    undone.visidog(&["undo"]).exits(0);
    undone.run().exits(0);
    assert_eq!(undone.conversations(), ["planner phase-planner worker", "worker", "verifier"]);
}

#[test]
#[ignore = "slow"]
fn turns_that_run_side_by_side_share_what_is_left() {
    let plan = WHOLE_PLAN.replace(r#""steps": ["make b"]"#, r#""steps": ["make b"], "after": []"#);
    let slow = "sleep 0.2; touch $(sed -n '/^## Your step/,$s/^make //p' $PROMPT)";
    let scenario = || two_files().reply("intake", &plan).worker(slow).with_conversations();

    // After intake, there is money for one more turn.
    let tight = scenario();
    tight.run_with(&["--jobs", "2", "--max-cost", "2"]).exits(1);
    assert_eq!(tight.status()["cost_usd"], 2.0);

    let ample = scenario();
    ample.run_with(&["--jobs", "2", "--max-cost", "11"]).exits(0);
    let launches = ample.note("launches");
    let limits = launches.lines().skip(1).take(2).map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    assert!(limits.sum::<f64>() <= 10.0, "{launches}");
}

#[test]
#[ignore = "slow"]
fn a_turn_that_is_broken_off_again_and_again_ends_the_run() {
    let limited = r#"#!/bin/sh
echo >> $NOTES/launches
echo '{"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": '$(($(date +%s) + 1))'}}'
echo '{"type": "result", "is_error": true, "result": "Limit", "model_usage_since_last_result": {"m": {"inputTokens": 9}}}'
"#;
    let scenario = Scenario::red().with_conversations().script("../bin/claude", limited);
    scenario.run().exits(4).says("again and again");
    assert_eq!(scenario.note("launches").lines().count(), 4);
}
