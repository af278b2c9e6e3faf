//! Goals that push a number: the best tree is kept, the scorer is held, and noise is no gain.

use serde_json::json;

use crate::support::noise::Simulation;
use crate::support::*;

/// `value.txt` holds the number, and the worker's Nth turn runs the Nth of `turns`.
fn pushing(condition: &str, scorer: &str, turns: &[&str]) -> Scenario {
    let cases: String = turns.iter().zip(1..).map(|(turn, call)| format!("{call}) {turn} ;;\n")).collect();
    Scenario::empty()
        .file("value.txt", "65.0\n")
        .script("score.sh", &format!("#!/bin/bash\n{scorer}\n"))
        .check("test ! -e broken")
        .goal(&format!(
            "# GOAL: Push\n\n## Completion Criteria\n\n- [ ] C1: Far enough\n  - Proof: `./score.sh` → {condition}\n"
        ))
        .commit()
        .worker(&format!("set() {{ echo $1 > value.txt; echo \"Tried $1\"; }}\ncase $CALL in\n{cases}esac"))
}

fn coverage(turns: &[&str]) -> Scenario {
    pushing("at least 80", "cat value.txt", turns)
}

/// Each run is up to 4% off, by a fixed sequence.
const NOISY: &str = r#"echo >> $NOTES/runs; noise=$(( $(wc -l < $NOTES/runs | cksum | cut -d' ' -f1) % 81 - 40 ))
awk -v noise=$noise '{ print $1 * (1 + noise / 1000) }' value.txt"#;

const PARTIAL: &str = r#"echo '{"status": "partial"}'"#;

#[test]
fn a_worse_step_is_rolled_back_and_the_budget_ends_on_the_best_tree() {
    let scenario = coverage(&["set 72.9", "set 64; touch junk", "set 70"]);
    scenario.run_with(&["--commit", "--max-iterations", "3"]).exits(1).says("baseline 65, best 72.9, target 80");
    assert_eq!(scenario.read("value.txt"), "72.9\n");
    assert!(!scenario.has("junk"));
    assert_eq!(scenario.sh("git log --format= -p -- value.txt | grep '^+[0-9]' | xargs"), "+72.9 +65.0");
    let metric =
        json!({"criterion": "C1", "baseline": 65.0, "best": 72.9, "latest": 70.0, "target": 80.0, "noisy": false});
    assert_eq!(scenario.status()["metrics"], json!([metric]));
    assert_holds(
        &scenario.prompt("worker", 3),
        "Iteration 2: 64, rolled back, as it was worse than the best. Tried 64",
    );

    let page = scenario.visidog(&["report", "--format", "html"]).stdout;
    assert_eq!((page.matches("point proved").count(), page.matches("point failing").count()), (1, 2));
    assert_holds(&scenario.read("goals/g/SESSION_TIME_REPORT.md"), "baseline 65, best 72.9, target 80");
}

#[test]
fn small_gains_are_progress_until_the_bound_is_met() {
    let scenario = coverage(&[]).worker("echo $((64 + CALL * 2)) > value.txt");
    scenario.run().exits(0);
    assert_eq!((scenario.turns("worker"), scenario.turns("phase-planner")), (8, 1));
    assert_eq!(scenario.status()["metrics"][0]["best"], 80.0);
}

#[test]
fn the_best_tree_has_nothing_red_that_was_green_and_is_what_is_pushed() {
    let scenario = coverage(&["set 70", "set 78; touch broken"]);
    scenario.sh("git init -q --bare ../origin.git; git remote add origin ../origin.git; git push -q origin main");
    scenario.run_with(&["--push", "--max-iterations", "2"]).exits(1).says("visidog rewind 2");
    let pushed = scenario.sh("cd ../origin.git; branch=$(git branch --list '*/g' | xargs); git show $branch:value.txt; git ls-tree --name-only $branch");
    assert_holds(&pushed, "70\n");
    assert_lacks(&pushed, "broken");
}

#[test]
fn unfinished_work_may_be_worse_and_outlasts_the_session_out_of_the_tree() {
    let scenario = coverage(&["set 70", &format!("set 10; touch half; {PARTIAL}"), "test -e half && set 85"]);
    scenario.visidog(&["run", "--max-steps", "2"]).exits(4);
    assert_eq!((scenario.read("value.txt").as_str(), scenario.has("half")), ("70\n", false));
    scenario.write("notes.txt", "A person's own edit\n");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 3);
}

#[test]
fn a_signal_or_a_kill_in_a_worse_turn_leaves_the_best_tree() {
    for name in ["TERM", "KILL"] {
        let scenario = coverage(&["set 70", "set 10; echo $$ > $NOTES/waiting; sleep 600"]);
        let runner = scenario.spawn(&["run", "--until-complete"]);
        scenario.await_note("waiting");
        signal(runner.id(), name);
        Ran::wait_for(runner);
        if name == "KILL" {
            scenario.run_with(&["--max-iterations", "2"]).exits(1);
        }
        assert_eq!(scenario.read("value.txt"), "70\n", "{name}");
    }
}

#[test]
fn a_bent_scorer_gains_nothing() {
    let bend = |value: u32| format!("printf '#!/bin/sh\\necho {value}\\n' > score.sh");
    let below = coverage(&["set 70", &bend(79)]);
    below.run_with(&["--commit", "--max-iterations", "3"]).exits(1);
    assert_eq!(below.status()["metrics"][0]["best"], 70.0);
    assert_holds(&below.prompt("worker", 3), "With the original, ./score.sh gives 70, and not 79");
    assert_eq!(below.sh("git log --format=%s -- score.sh; git status --porcelain score.sh"), "start");

    let past = coverage(&[&bend(99)]);
    past.run().exits(3).says("ready for review");
    assert_eq!(past.status()["amendments"][0]["subject"], "score.sh");
}

#[test]
fn a_step_may_cost_some_of_the_number_if_it_turns_another_proof_green() {
    let scenario = coverage(&["set 60; touch feature", "set 81"]);
    scenario.sh("printf -- '- [ ] C2: The feature\\n  - Proof: `test -e feature`\\n' >> goals/g/GOAL.md");
    let scenario =
        scenario.reply("planner", r#"{"phases": [{"name": "All", "criteria": ["C1", "C2"], "steps": ["a", "b"]}]}"#);
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 2);
}

#[test]
fn a_pattern_picks_the_count_of_a_linter_that_exits_1() {
    let linter = "n=$(cut -d. -f1 value.txt); [ $n = 0 ] && echo 'All checks passed!' && exit; echo a.py:1:1: E501; echo Found $n errors.; exit 1";
    let scenario =
        pushing(r"`/Found (\d+) errors|All checks passed/` at most 0", linter, &["set 41", "set 50", "set 0"]);
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("worker", 3), "baseline 65, best 41, target 0");

    let tolerant = pushing(r"`/Found (\d+) errors/` at most 10, any exit code", linter, &["set 8"]);
    tolerant.run().exits(0);
    let silent = pushing(r"`/Found (\d+) errors/` at most 10, any exit code", "echo cannot start; exit 2", &[]);
    silent.visidog(&["verify"]).exits(1);
}

#[test]
#[ignore = "slow"]
fn a_relative_bound_keeps_its_baseline() {
    let scenario = pushing("20% lower", "cat value.txt", &["set 60", "set 52"]);
    scenario.visidog(&["verify"]).exits(1).says("the target is relative to it");
    scenario.run().exits(0);
    assert_eq!(scenario.status()["metrics"][0]["target"], 52.0);
    scenario.visidog(&["verify"]).exits(0);
    scenario.visidog(&["verify", "g", "--base", "HEAD"]).exits(0);

    // A nightly run of the finished goal must not ask for another 20%.
    scenario.sh("echo note > README; git add -A; git commit -qm done");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 2);
    scenario.visidog(&["verify", "g", "--base", "HEAD"]).exits(1);
    let scenario = scenario.file("value.txt", "55\n").worker("echo 51 > value.txt");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 3);

    let blind = pushing("20% lower", "echo fast", &[]);
    blind.run().exits(3).says("gives no number");
    assert_eq!(blind.calls(), [""; 0]);
}

#[test]
fn a_machine_that_got_faster_is_no_gain() {
    let scorer = "[ -e $NOTES/idle ] && echo 30 || cat value.txt";
    let scenario = pushing("20% lower", scorer, &["touch $NOTES/idle comment"]);
    scenario.run_with(&["--max-iterations", "2"]).exits(1);
}

#[test]
#[ignore = "slow"]
fn under_noise_only_a_real_gain_is_kept() {
    let scenario = pushing("30% lower", NOISY, &["touch nothing-1", "set 55", "touch nothing-2", "set 30"]);
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(
        scenario.sh("git log --format= --name-only main~2.. | xargs; ls"),
        "value.txt value.txt\ngoal.config.yml\ngoals\nscore.sh\nvalue.txt"
    );
    assert_eq!(scenario.status()["metrics"][0]["noisy"], true);
    assert!(scenario.note("runs").len() < 100, "{} runs", scenario.note("runs").len());
}

#[test]
fn one_unlucky_run_does_not_reopen_a_complete_goal() {
    let scorer = format!("rm $NOTES/spike 2>/dev/null && echo 99 && exit\n{NOISY}");
    let scenario = pushing("at most 50", &scorer, &["set 30"]);
    scenario.run().exits(0);
    let calls = scenario.calls();
    scenario.sh("touch $NOTES/spike");
    scenario.run().exits(0);
    assert_eq!(scenario.calls(), calls);
}

#[test]
fn a_machine_that_got_slower_hides_no_gain() {
    let scorer =
        format!("{{ {NOISY}; }} | awk -v load=$(cat $NOTES/load 2>/dev/null || echo 1) '{{ print $1 * load }}'");
    let scenario = pushing("25% lower", &scorer, &["echo 3 > $NOTES/load; set 32"]);
    scenario.run().exits(0);
    assert!((28.0..36.0).contains(&scenario.status()["metrics"][0]["best"].as_f64().unwrap()));
}

#[test]
fn a_bound_that_is_relaxed_is_met_with_no_further_turn() {
    let scenario = pushing("50% lower", "cat value.txt", &["set 40"]);
    scenario.run().exits(3);
    let turns = scenario.turns("worker");
    scenario.write("goals/g/GOAL.md", scenario.read("goals/g/GOAL.md").replace("50% lower", "35% lower"));
    scenario.run().exits(0);
    assert!(scenario.turns("worker") <= turns + 1);
}

#[test]
fn overshooting_a_range_is_worse() {
    let scenario = pushing("between 40 and 45", "cat value.txt", &["set 38", "set 1"]);
    scenario.run_with(&["--max-iterations", "2"]).exits(1);
    assert_eq!(scenario.read("value.txt"), "38\n");
}

#[test]
fn a_written_plan_gets_past_a_step_that_costs_some_of_the_number() {
    let steps = "printf '\\n## Plan\\n\\n- [ ] First\\n- [ ] Second\\n' >> goals/g/GOAL.md";
    let worker = "if sed -n '/^## Your step/,$p' $PROMPT | grep -q First; then touch first; echo 60; else echo 90; fi > value.txt";
    let ideas = coverage(&[]).worker(worker);
    ideas.sh(steps);
    ideas.run().exits(0);
    assert_eq!((ideas.turns("worker"), ideas.has("first")), (2, false));

    let verdict =
        r#"{"verdict": "GOAL_VERIFIED", "criteria": [{"id": "C2", "satisfied": true, "evidence": "first:1 has it"}]}"#;
    let feature = coverage(&[]).worker(worker).reply("verifier", verdict);
    feature.sh(&format!("echo '- [ ] C2: The feature is there' >> goals/g/GOAL.md; {steps}"));
    feature.run().exits(0);
    assert_eq!((feature.turns("worker"), feature.has("first")), (3, true));
}

#[test]
fn the_worker_learns_why_an_attempt_gave_no_number() {
    let scenario = coverage(&["rm value.txt", "set 90"]);
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("worker", 2), "value.txt: No such file");
}

#[test]
#[ignore = "slow"]
fn the_scorers_own_output_is_not_work_to_deliver() {
    let scenario = pushing("at least 80", "tee .coverage < value.txt", &["set 70", "set 60", "set 90"]);
    scenario.sh("git init -q --bare ../origin.git; git remote add origin ../origin.git; git push -q origin main");
    let ran = scenario.run_with(&["--push"]).exits(0);
    assert_lacks(&ran.text(), "uncommitted");
    assert_eq!(scenario.sh("git ls-tree --name-only goal/g .coverage"), "");
    assert_lacks(scenario.visidog(&["report"]).stdout.split("## ").next().unwrap_or_default(), "Tried 60");
}

#[test]
fn what_a_person_asks_for_is_not_rolled_back() {
    let scenario = coverage(&["set 70", "set 68; touch asked", "set 90"]);
    scenario.visidog(&["run", "--max-steps", "1"]).exits(4);
    scenario.visidog(&["revise", "Add the file"]).exits(0);
    scenario.run().exits(0);
    assert!(scenario.has("asked"));
}

#[test]
#[ignore = "slow"]
fn what_the_base_branch_gains_is_not_the_runs_gain() {
    let scenario = pushing("50% higher", "cat value.txt extra | awk '{ sum += $1 } END { print sum }'", &["set 66"]);
    let scenario = scenario.file("extra", "0\n").commit();
    scenario
        .sh("git init -q --bare -b main ../origin.git; git remote add origin ../origin.git; git push -q origin main");
    scenario.visidog(&["run", "--push", "--max-steps", "1"]).exits(4);
    let said = scenario
        .sh("git clone -q ../origin.git ../other; cd ../other; echo 100 > extra; git commit -qam base; git push -q
        $VISIDOG run --until-complete --push --max-iterations 2 || echo exit $?");
    assert_holds(&said, "baseline 165, best 166");
    assert!(said.ends_with("exit 1"), "{said}");
}

#[test]
#[ignore = "slow"]
fn one_lucky_run_does_not_meet_a_bound() {
    let scenario = pushing("at most 64", NOISY, &[]).worker("echo $CALL > comment");
    let code = scenario.run_with(&["--max-iterations", "5"]).code;
    assert!([1, 3].contains(&code), "exit {code}");
    assert!(!scenario.has("comment"));
}

#[test]
fn an_infinite_cycle_is_kept_only_if_it_improves_the_number() {
    let scenario = coverage(&["set 70", "touch tidy", "set 60", "set 85", "touch polish"]);
    scenario.visidog(&["run", "--infinite", "--max-cycles", "5"]).exits(4);
    assert_eq!(
        (scenario.read("value.txt").as_str(), scenario.has("tidy"), scenario.has("polish")),
        ("85\n", false, true)
    );
    assert_holds(&scenario.prompt("phase-planner", 4), "Iteration 3: 60, rolled back");
}

#[test]
fn in_a_simulation_nothing_is_rarely_kept_and_a_10_percent_gain_nearly_always() {
    let plain = Simulation::default();
    for setting in [plain, Simulation { drift: -0.5, ..plain }, Simulation { is_rounded: true, ..plain }] {
        assert!(setting.run(2000).kept <= 4);
        assert!(Simulation { gain: 0.1, ..setting }.run(2000).kept >= 1900);
    }
    for (gain, most_runs) in [(-0.2, 6.0), (0.5, 9.0), (0.0, 13.0)] {
        assert!(Simulation { gain, ..plain }.run(2000).mean_runs <= most_runs, "{gain}");
    }
}

#[test]
fn a_count_that_falls_because_a_file_no_longer_parses_needs_approval() {
    let scorer = "if python3 -c 'compile(open(\"app.py\").read(), \"app.py\", \"exec\")' 2>/dev/null; then grep -c print app.py; else echo 1; fi";
    let scenario = pushing("at most 1", scorer, &["echo 'def broken(:' >> app.py"])
        .file("app.py", "print(1)\nprint(2)\nprint(3)\n")
        .commit();
    scenario.run().exits(3).says("ready for review").says("app.py:4").says("syntax error");
}

#[test]
fn a_bound_that_is_rewritten_during_the_run_still_counts_as_proved() {
    let scenario = pushing("at least 80", "cat value.txt; exit 1", &["set 90"]);
    scenario.run_with(&["--max-steps", "1"]).exits(4).says("the number is 90. If only the number matters");
    scenario.write(
        "goals/g/GOAL.md",
        scenario.read("goals/g/GOAL.md").replace("at least 80", "at least 80, any exit code"),
    );
    scenario.run().exits(0);
    assert_eq!(scenario.status()["criteria"][0]["standing"], "proved");
}
