//! Agents' notes: when they are written down, and who reads them.

use crate::support::{CONTRACT, Scenario, assert_holds, assert_lacks};

const CACHE: &str = "goals/memory/hot-cache.md";
const PAGE: &str = "goals/memory/wiki/goal-g.md";
const LOOPS: &str = "goals/memory/open-loops.md";
const CHANGELOG: &str = "goals/memory/changelog.md";

/// A worker that runs `bash` and reports `notes`, the inside of a JSON list in which the shell expands variables.
fn noting(bash: &str, notes: &str) -> String {
    format!("{bash}\ncat <<END\n{{\"status\": \"done\", \"notes\": [{notes}]}}\nEND")
}

fn with_steps(steps: usize) -> Scenario {
    let steps: String = (1..=steps).map(|step| format!("- [ ] Step {step}\n")).collect();
    Scenario::red().goal(&format!("{CONTRACT}\n## Plan\n\n{steps}")).commit()
}

fn own_goal(scenario: Scenario, id: &str) -> Scenario {
    let contract = format!("# GOAL: {id}\n\n## Completion Criteria\n\n- C1: Made\n  - Proof: `test -f {id}.txt`\n");
    scenario.file(&format!("goals/{id}/GOAL.md"), contract)
}

#[test]
fn notes_reach_a_later_goal_as_they_were_said_and_cost_no_turn() {
    let note = "Use *_v2 [not] <b>, see #4 & @ops at https://example.invalid/a_b";
    let worker =
        noting("echo 42 > answer.txt; touch $VISIDOG_GOAL.txt", &format!(r#""{note}", "Key is $DEPLOY_TOKEN""#));
    let scenario = own_goal(Scenario::red(), "later").commit().worker(&worker).env("DEPLOY_TOKEN", "dummy-0123456789");
    scenario.run_with(&["g"]).exits(0);
    assert_eq!(scenario.calls(), ["planner", "phase-planner", "worker", "verifier"]);
    assert_holds(&scenario.read(PAGE), "**COMPLETE after 1 iteration**");
    assert_lacks(&scenario.read(PAGE), "<b>");
    assert_lacks(&scenario.sh("cat goals/memory/*.md goals/memory/wiki/*"), "dummy-0123456789");
    let changelog = scenario.read(CHANGELOG);
    assert!(changelog.find("g: COMPLETE").unwrap() < changelog.find("g: Phase 0 complete").unwrap());

    scenario.run_with(&["later"]).exits(0);
    assert_holds(&scenario.prompt("worker", 2), &format!("- {note}\n"));
    assert_lacks(&scenario.prompt("verifier", 2), "*_v2");
    assert_eq!(scenario.read(CACHE).matches("_v2").count(), 1);
}

#[test]
fn light_checkpoints_come_every_few_iterations_and_at_the_session_limit() {
    let worker = noting(&format!("echo x$CALL > answer.txt; cp {CACHE} $NOTES/cache-$CALL"), r#""Lesson $CALL""#);
    let scenario = with_steps(5).also("memory: { checkpoints: { every_n_iterations: 2 } }").commit().worker(&worker);
    scenario.visidog(&["run", "--max-steps", "3"]).exits(4);
    assert_eq!(scenario.note("cache-2"), "");
    assert_holds(&scenario.note("cache-3"), "Lesson 2");
    assert_holds(&scenario.read(CACHE), "Lesson 3");
    assert_holds(&scenario.read(LOOPS), "g: CONTINUE after 3 iterations");
    assert!(!scenario.has(PAGE) && !scenario.has(CHANGELOG));
}

#[test]
fn a_blocker_is_an_open_loop_until_the_goal_is_complete() {
    let blocked = r#"{"status": "blocked", "blocker": {"reason": "Which port?"}, "notes": ["Port 80 is taken"]}"#;
    let scenario = Scenario::red().reply("worker", blocked);
    scenario.run().exits(3);
    assert_holds(&scenario.read(LOOPS), "Which port?");
    assert_holds(&scenario.read(PAGE), "Port 80 is taken");

    // A note that a person deletes from the page is gone for good.
    scenario.sh(&format!("grep -v 'Port 80' {PAGE} > $NOTES/page; cp $NOTES/page {PAGE}"));
    let scenario = scenario.worker("echo 42 > answer.txt");
    scenario.visidog(&["resume", "--until-complete", "--answer", "8080"]).exits(0);
    assert_lacks(&scenario.read(LOOPS), "Which port?");
    assert_lacks(&(scenario.read(PAGE) + &scenario.read(CACHE)), "Port 80");
}

#[test]
fn a_further_run_of_the_goal_adds_only_what_is_new() {
    let scenario = Scenario::red().worker(&noting("echo 42 > answer.txt", r#""Run make first", "Only once""#));
    scenario.run().exits(0);
    let files = || scenario.sh("cat goals/memory/*.md goals/memory/wiki/*");
    let before = files();
    scenario.run().exits(0);
    assert_eq!(files(), before);

    let scenario = scenario.file("answer.txt", "1\n").worker(&noting("echo 42 > answer.txt", r#""run make first.""#));
    scenario.run().exits(0);
    assert_holds(&scenario.prompt("worker", 2), "Only once");
    for file in [PAGE, CACHE].map(|path| scenario.read(path).to_lowercase()) {
        assert_eq!((file.matches("run make first").count(), file.matches("only once").count()), (1, 1), "{file}");
    }
}

#[test]
#[ignore = "slow"]
fn the_files_stay_bounded_and_keep_what_people_wrote() {
    let theirs = "# Hot cache\r\n\r\n## Ours\r\n\r\n- Never touch vendor/\r\n\r\nNo line end";
    let worker = noting("echo x$CALL > answer.txt", r#""A$CALL", "B$CALL", "C$CALL", "D$CALL", "E$CALL""#);
    let scenario = with_steps(30).file(CACHE, theirs).file(PAGE, "By hand").commit().worker(&worker);
    scenario.run_with(&["--max-iterations", "22"]).exits(1);
    assert_holds(&scenario.prompt("worker", 1), "Never touch vendor/");
    let (cache, page) = (scenario.read(CACHE), scenario.read(PAGE));
    assert_eq!((cache.lines().count(), cache.matches("\r\n").count()), (80, 79));
    assert!(cache.starts_with("# Hot cache\r\n") && cache.ends_with(&theirs[13..]) && cache.contains("- E22 "));
    assert!(page.starts_with("By hand\n") && page.contains("- A3 ") && !page.contains("- A2 "), "{page}");
}

#[test]
fn a_file_that_cannot_be_read_is_left_alone_and_does_not_end_the_run() {
    let scenario = Scenario::solvable().file(CACHE, b"- caf\xe9\n").commit();
    scenario.run().exits(0).says("hot-cache.md");
    assert_eq!(std::fs::read(scenario.dir.join(CACHE)).unwrap(), b"- caf\xe9\n");
}

#[test]
#[ignore = "slow"]
fn the_config_moves_or_turns_off_the_files() {
    let files = |yaml: &str| {
        let scenario = Scenario::red().also(yaml).commit().worker(&noting("echo 42 > answer.txt", r#""A lesson""#));
        scenario.run().exits(0);
        scenario.sh("grep -rl 'A lesson' memory goals/memory | sort")
    };
    assert_eq!(files("memory: { checkpoints: { enabled: false } }"), "");
    assert_eq!(files("memory: { wiki: { per_goal_page: false } }"), CACHE);
    assert_eq!(files("memory: { skill: memo }"), "memory/hot-cache.md\nmemory/wiki/goal-g.md");
}

#[test]
#[ignore = "slow"]
fn two_branches_merge_without_a_conflict_or_a_lost_note() {
    for committed in ["goals/memory/wiki", "goals/memory"] {
        let worker = noting("touch $VISIDOG_GOAL.txt", r#""Learned in $VISIDOG_GOAL", "Known to all""#);
        let scenario =
            ["a", "b", "c"].into_iter().fold(Scenario::empty().config(""), own_goal).commit().worker(&worker);
        scenario.sh(&format!(
            "for id in a b; do
               git worktree add -q ../$id -b $id
               (cd ../$id && $VISIDOG run $id && git add $id.txt goals/$id {committed} && git commit -qm $id)
             done
             git merge -q a && git merge -q --no-edit b"
        ));
        scenario.run_with(&["c"]).exits(0);
        for text in [scenario.prompt("worker", 3), scenario.read(CACHE)] {
            for note in ["Learned in a", "Learned in b", "Known to all"] {
                assert_eq!(text.matches(note).count(), 1, "{note} in {text}");
            }
        }
    }
}
