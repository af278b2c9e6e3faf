//! `kill -9` at 200 seeded points, spread over every stage of a run.

use std::time::Duration;

use crate::support::*;

const POINTS: u64 = 200;
const JOURNAL: &str = "goals/g/journal.jsonl";
const RUN: [&str; 7] = ["run", "--until-complete", "--objective", "Make both files", "--id", "g", "--jobs"];

/// Each turn depends only on its prompt, so one that is taken again does the same.
fn scenario() -> Scenario {
    let checks = "verify:\n  a: { command: test -f a-2 }\n  b: { command: test -f b-2 }\n  tidy: { command: test -f tidy, fix: touch tidy }";
    Scenario::empty()
        .file("README", "A project\n")
        .config(checks)
        .with_conversations()
        .commit()
        .reply("intake", r#"{"criteria": [{"text": "a", "check": "a"}, {"text": "b", "check": "b"}]}"#)
        .reply("planner", r#"{"phases": [{"name": "A", "criteria": ["C1"]}, {"name": "B", "criteria": ["C2"], "after": []}]}"#)
        .role("phase-planner", r#"n=$([ $VISIDOG_PHASE = 0 ] && echo a || echo b); echo "{\"steps\": [\"make $n-1\", \"make $n-2\"]}""#)
        .worker("(setsid sleep 600 >/dev/null & echo $! >> $NOTES/pids); for file in $(sed -n '/^## Your step/,$p' $PROMPT | grep -o '[ab]-[12]'); do echo $file > $file; done")
}

fn records(scenario: &Scenario) -> u64 {
    std::fs::read_to_string(scenario.dir.join(".git/visidog-state"))
        .and_then(|state| std::fs::read(format!("{state}/{JOURNAL}")))
        .map_or(0, |bytes| bytes.iter().filter(|byte| **byte == b'\n').count() as u64)
}

fn tree(scenario: &Scenario) -> serde_json::Value {
    scenario.read_json("goals/g/receipt.json")["final_tree"].clone()
}

fn kill_and_resume(jobs: &str, points: impl Iterator<Item = u64>) {
    let run = [&RUN[..], &[jobs]].concat();
    let reference = scenario();
    reference.visidog(&run).exits(0);
    assert!(reference.conversations()[0].starts_with("intake planner"), "{:?}", reference.conversations());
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
            let status = scenario.status();
            assert!(
                ["DRAFT", "PAUSED", "COMPLETE"].contains(&status["status"].as_str().unwrap()),
                "point {point}: {status}"
            );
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
fn every_kill_of_one_job_resumes_to_the_same_tree() {
    kill_and_resume("1", 0..POINTS / 2);
}

#[test]
fn every_kill_of_two_jobs_resumes_to_the_same_tree() {
    kill_and_resume("2", POINTS / 2..POINTS);
}
