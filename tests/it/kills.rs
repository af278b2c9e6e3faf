//! `kill -9` at seeded points, spread over every stage of a run.

use std::time::Duration;

use crate::support::*;

const POINTS: u64 = 200;
const JOURNAL: &str = "goals/g/journal.jsonl";
const RUN: [&str; 7] = ["run", "--until-complete", "--objective", "Do it", "--id", "g", "--jobs"];

/// Each turn depends only on its prompt, so one that is taken again does the same.
fn phases() -> Scenario {
    let checks = "verify:\n  a: { command: test -f a-2 }\n  b: { command: test -f b-2 }\n  tidy: { command: test -f tidy, fix: touch tidy }";
    Scenario::empty()
        .file("README", "A project\n")
        .config(checks)
        .with_conversations()
        .commit()
        .reply("intake", r#"{"criteria": [{"text": "a", "check": "a"}, {"text": "b", "check": "b"}]}"#)
        .reply("planner", r#"{"phases": [{"name": "A", "criteria": ["C1"]}, {"name": "B", "criteria": ["C2"], "after": []}]}"#)
        .role("phase-planner", r#"n=$([ $VISIDOG_PHASE = 0 ] && echo a || echo b); echo "{\"steps\": [\"make $n-1\", \"make $n-2\"]}""#)
        .worker("detach sleep 600 >> $NOTES/pids; for file in $(sed -n '/^## Your step/,$p' $PROMPT | grep -o '[ab]-[12]'); do echo $file > $file; done")
}

fn records(scenario: &Scenario) -> u64 {
    std::fs::read_to_string(scenario.dir.join(".git/visidog-state"))
        .and_then(|state| std::fs::read(format!("{state}/{JOURNAL}")))
        .map_or(0, |bytes| bytes.iter().filter(|byte| **byte == b'\n').count() as u64)
}

fn tree(scenario: &Scenario) -> serde_json::Value {
    scenario.read_json("goals/g/receipt.json")["final_tree"].clone()
}

/// The second step makes the number worse.
fn number() -> Scenario {
    let plan = r#"{"phases": [{"name": "A", "criteria": ["C1"], "steps": ["to-70", "to-20", "to-75", "to-90"]}]}"#;
    Scenario::empty()
        .file("value", "65\n")
        .config("")
        .goal("# GOAL: Do it\n\n## Completion Criteria\n\n- C1: High\n  - Proof: `cat value` → at least 80\n")
        .commit()
        .reply("planner", plan)
        .worker("to=$(sed -n '/^## Your step/,$s/^to-//p' $PROMPT); echo $to > value; touch tried-$to")
}

/// The item `3` needs a second try.
fn list() -> Scenario {
    let scenario = Scenario::empty().config("");
    (1..=7).for_each(|item| scenario.write(&format!("src/{item}"), if item == 3 { "old old\n" } else { "old\n" }));
    scenario
        .goal("# GOAL: Do it\n\n## For each\n\n- Items: `grep -l old src/*`\n- Proof: `! grep old \"$ITEM\"`\n")
        .commit()
        .worker("for item in $VISIDOG_ITEMS; do text=$(sed s/old/new/ $item); echo $text > $item; done")
}

fn kill_and_resume(scenario: fn() -> Scenario, jobs: &str, points: impl Iterator<Item = u64>) {
    let run = [&RUN[..], &[jobs]].concat();
    let reference = scenario();
    reference.visidog(&run).exits(0);
    let stages = records(&reference) + 1;

    for point in points {
        let scenario = scenario();
        let mut runner = scenario.spawn(&run);
        // After so many records, and then a seeded moment later, to land inside writes as well as between them.
        while records(&scenario) < point % stages && runner.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(Duration::from_micros(xxhash_rust::xxh3::xxh3_64(&point.to_le_bytes()) % 12_000));
        runner.kill().unwrap();
        runner.wait().unwrap();

        if scenario.has("goals/g/GOAL.md") {
            // A child that was forked and has not yet started its program holds the lock a moment longer.
            eventually(&format!("point {point} to be at rest"), || {
                ["DRAFT", "PAUSED", "COMPLETE"].contains(&scenario.status()["status"].as_str().unwrap())
            });
        }
        let resumed = scenario.visidog(&run);
        assert_eq!(resumed.code, 0, "point {point}:\n{}", resumed.text());
        assert_eq!(tree(&scenario), tree(&reference), "point {point}:\n{}", resumed.text());
        assert!(
            scenario.calls().len() <= reference.calls().len() + 2,
            "point {point} replayed work: {:?}",
            scenario.calls()
        );
        assert_eq!(scenario.note("resumed-in-a-turn"), "", "point {point}");
        assert!(!scenario.note("pids").lines().any(is_running), "point {point} left a process");
        assert_eq!(
            scenario.sh("ls -A ../tmp; find . -name '.visidog-tmp-*' -not -path './.git/*'"),
            "",
            "point {point}"
        );
    }
}

#[test]
fn a_few_kills_resume_to_the_same_tree() {
    kill_and_resume(phases, "2", [5, 14, 23].into_iter());
}

#[test]
#[ignore = "slow"]
fn every_kill_of_one_job_resumes_to_the_same_tree() {
    let reference = phases();
    reference.visidog(&[&RUN[..], &["1"]].concat()).exits(0);
    assert!(reference.conversations()[0].starts_with("intake planner"), "{:?}", reference.conversations());
    kill_and_resume(phases, "1", 0..POINTS / 2);
}

#[test]
#[ignore = "slow"]
fn every_kill_of_two_jobs_resumes_to_the_same_tree() {
    kill_and_resume(phases, "2", POINTS / 2..POINTS);
}

#[test]
#[ignore = "slow"]
fn every_kill_while_a_number_is_pushed_resumes_to_the_same_tree() {
    kill_and_resume(number, "1", 0..35);
}

#[test]
#[ignore = "slow"]
fn every_kill_in_a_work_list_resumes_to_the_same_tree() {
    kill_and_resume(list, "1", 0..25);
    kill_and_resume(list, "2", 0..25);
}
