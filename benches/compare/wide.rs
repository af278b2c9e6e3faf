//! Every other command, at a usual size and at ten times that.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::support::model::{Model, Say};
use crate::support::{CONTRACT, Scenario};
use crate::{heading, instant_agent, median, ms, peak_memory, populate, repository, row, time};

type Times = Vec<(&'static str, Duration)>;

const SOLVE: &str = "echo 42 > answer.txt";
const WORKTREE: &str = "git worktree add -q --detach ../copy && git worktree remove ../copy";
const CHECK: &str = "grep -qx 42 answer.txt";

fn one_step() -> String {
    format!("{CONTRACT}\n## Plan\n\n- [ ] Answer\n")
}

fn solvable(scenario: Scenario) -> Scenario {
    instant_agent(scenario, SOLVE, CHECK).goal(&one_step())
}

/// Files that an earlier step wrote would otherwise reach the disk during this one.
fn time_after_sync(command: &mut Command, code: i32) -> Duration {
    rustix::fs::sync();
    time(command, code)
}

fn by_files(files: usize) -> Times {
    let scenario = solvable(repository(files)).commit();
    let run = |arguments: &[&str], code| time_after_sync(&mut scenario.command(arguments), code);
    let mut times = vec![
        ("`check`", median(3, || run(&["check"], 0))),
        ("`plan`: the first snapshot and the rehearsal", run(&["plan"], 0)),
        ("`approve`", run(&["approve"], 0)),
        ("`stop`, with nothing running", run(&["stop"], 0)),
        ("`resume`, with nothing to do", run(&["resume", "--max-steps", "0"], 4)),
        ("A step and the clean checkout", run(&["run"], 0)),
        (
            "For comparison, `git worktree add` and `remove`",
            median(3, || time(scenario.program("sh").args(["-c", WORKTREE]), 0)),
        ),
        ("`verify`", median(3, || run(&["verify"], 0))),
        ("`verify --base`", median(3, || run(&["verify", "--base", "HEAD"], 0))),
        ("`undo`", median(3, || run(&["undo"], 0))),
        ("A step with `--commit`, and the clean checkout", run(&["run", "--commit"], 0)),
        ("`rewind`", run(&["rewind", "2"], 0)),
        ("`revise`", run(&["revise", "Explain the answer"], 0)),
    ];

    scenario.sh("git checkout -q HEAD~ -- answer.txt; rm -r goals; git commit -qam again; rm -r $(cat .git/visidog-state)/goals");
    let tools = [
        Say::call("search", json!({"pattern": "item_77_7\\("})),
        Say::call("edit_file", json!({"path": "answer.txt", "old": "0", "new": "42"})),
    ];
    let model = Model::playing("worker", tools);
    let scenario = scenario.check(CHECK).agent(&model.agent("openai")).goal(&one_step());
    time(&mut scenario.command(&["run"]), 0);
    let turn = &scenario.visidog(&["log", "--json"]).json()[0]["duration_ms"];
    times.push(("A built-in agent's turn: one search, one edit", Duration::from_millis(turn.as_u64().unwrap())));

    scenario.sh("rm -rf .git goals goal.config.yml; printf '[package]\\nname = \"a\"\\n' > Cargo.toml");
    times.push(("`init`", time(&mut scenario.command(&["init", "Tidy up", "--id", "tidy"]), 0)));
    let scenario = solvable(scenario.file("answer.txt", "0\n"));
    times.push(("A whole run with no repository", time_after_sync(&mut scenario.command(&["run", "g"]), 0)));

    let scenario = solvable(repository(100).file(".gitignore", "node_modules\n")).commit();
    populate(&scenario, "node_modules", files * 2);
    times.push((
        "A whole run on 100 files, with twice the column's in node_modules",
        time_after_sync(&mut scenario.command(&["run"]), 0),
    ));
    times
}

fn by_goals(goals: usize) -> Times {
    let scenario = (1..goals)
        .fold(solvable(repository(100)), |scenario, number| {
            scenario.file(&format!("goals/g{number}/GOAL.md"), one_step())
        })
        .commit();
    let run = |arguments: &[&str]| time(&mut scenario.command(arguments), 0);
    vec![
        ("`list`, before any run", median(5, || run(&["list"]))),
        ("`run --all --jobs 2`", run(&["run", "--all", "--jobs", "2"])),
        ("`list`, afterwards", median(5, || run(&["list"]))),
    ]
}

fn table(columns: &[&str], usual: Times, tenfold: Times) {
    heading(columns);
    for ((name, usual), (_, tenfold)) in usual.into_iter().zip(tenfold) {
        row(&[name.into(), ms(usual), ms(tenfold)]);
    }
}

pub fn run() {
    table(&["Files", "5,000", "50,000"], by_files(5_000), by_files(50_000));
    let whole_run = peak_memory(&mut solvable(repository(50_000)).commit().command(&["run"]), 0);
    println!("\nPeak memory of a whole run on 50,000 files: {whole_run}\n");
    table(&["Goals", "20", "200"], by_goals(20), by_goals(200));
}
