//! Times the release binary beside its baselines, with every safeguard on, and prints Markdown tables.
//!
//! `cargo bench` runs everything; `cargo bench -- reference`, `iteration`, `views`, `wide`, `lists`, `noise` or `bill` runs one part.

mod bill;
mod iteration;
mod lists;
mod noise;
mod reference;
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod views;
mod wide;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use support::Scenario;

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let parts: [(&str, fn()); 7] = [
        ("reference", reference::run),
        ("iteration", iteration::run),
        ("views", views::run),
        ("wide", wide::run),
        ("lists", lists::run),
        ("noise", noise::run),
        ("bill", bill::run),
    ];
    for (_, part) in parts.iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|wanted| wanted == name)) {
        part();
        println!();
    }
}

fn heading(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

fn ms(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds @ 0.1.. => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{:.1} ms", seconds * 1e3),
    }
}

/// How long a command takes. It must exit with `code`, or the time would be that of a failure.
fn time(command: &mut Command, code: i32) -> Duration {
    let started = Instant::now();
    let output = command.output().unwrap();
    let took = started.elapsed();
    support::Ran::from(output).exits(code);
    took
}

fn median(runs: usize, mut measure: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<Duration> = (0..runs).map(|_| measure()).collect();
    times.sort();
    times[runs / 2]
}

/// The runner's peak resident memory, on Linux. Its children are not counted.
fn peak_memory(command: &mut Command, code: i32) -> String {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let read = |pid: u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok())
    };
    let mut peak = None;
    while child.try_wait().unwrap().is_none() {
        peak = peak.max(read(child.id()));
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(child.wait().unwrap().code(), Some(code));
    peak.map_or("unknown".into(), |kilobytes| format!("{:.0} MB", kilobytes as f64 / 1024.0))
}

/// Fills `folder` with source files of about 1 KB, fifty to a folder.
fn populate(scenario: &Scenario, folder: &str, files: usize) {
    for number in 0..files {
        let body: String =
            (0..25).map(|line| format!("fn item_{number}_{line}() -> usize {{ {} }}\n", number * 31 + line)).collect();
        scenario.write(&format!("{folder}/m{}/p{}/f{number}.rs", number / 1000, number / 50 % 20), body);
    }
}

/// A repository of `files` files, packed as a clone is, whose goal `g` is red until `answer.txt` holds 42.
fn repository(files: usize) -> Scenario {
    let scenario = Scenario::red();
    populate(&scenario, "src", files);
    scenario.sh("git config gc.auto 0; git add -A; git commit -qm files; git gc -q");
    scenario
}

/// A config with an agent that is one line of shell, and so costs next to nothing.
fn instant_agent(scenario: Scenario, work: &str, check: &str) -> Scenario {
    let agent = format!(
        r#"case $VISIDOG_ROLE in worker) {work};; planner) echo '{{"phases": [{{"name": "A", "criteria": ["C1"]}}]}}';; phase-planner) echo "{{\"steps\": [\"a\", \"b\", \"c\", \"d\", \"e\", \"f\", \"g\", \"h\", \"i\", \"j\"]}}";; *) echo GOAL_VERIFIED;; esac"#
    );
    let quoted = serde_json::Value::from;
    scenario.file(
        "goal.config.yml",
        format!(
            "agent: {{ command: {} }}\nverify: {{ test: {} }}\nbudget: {{ max_iterations: 100000 }}\n",
            quoted(agent),
            quoted(check.to_owned())
        ),
    )
}
