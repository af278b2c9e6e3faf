//! What a goal's input costs, beside one session of Claude Code that does the job alone and verifies nothing.
//!
//! It needs Linux, and the Claude Code that `.ci/agent-clis` installs. `--requests` lists every request.

mod model;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::model::Model;
use crate::support::{Ran, Scenario};
use crate::{heading, row};
use model::{Item, Task};

const SOURCES: usize = 6;
const SOURCE_BYTES: usize = 8000;
const OBJECTIVE: &str = "Make every part pass";
/// Set in the copy of this program that has no network.
const ISOLATED: &str = "VISIDOG_BENCH_ISOLATED";

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Alone,
    /// visidog, with this agent.
    With(&'static str),
}

pub fn run() {
    if std::env::var_os(ISOLATED).is_some() {
        return compare();
    }
    let usual = || std::env::home_dir().unwrap_or_default().join(".cache/visidog-ci");
    let clis = std::env::var_os("VISIDOG_TOOLS").map_or_else(usual, PathBuf::from).join("agent-clis/node_modules/.bin");
    match cfg!(target_os = "linux") && clis.join("claude").exists() {
        true => assert!(isolated(&clis).status().unwrap().success()),
        false => println!("The bill was left out. It needs Linux, and `.ci/agent-clis` to have installed Claude Code."),
    }
}

/// This part again, with a cleared environment and nothing but loopback, so that no account can be billed.
fn isolated(clis: &Path) -> Command {
    let mut command = Command::new("unshare");
    command.env_clear().env(ISOLATED, "1");
    command.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", clis.display()));
    command.arg("--net").args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    command.args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
    command.arg(std::env::current_exe().unwrap()).arg("bill");
    command.args(std::env::args().filter(|argument| argument == "--requests"));
    command
}

fn compare() {
    let ways = [
        ("Claude Code alone", Way::Alone),
        ("visidog with Claude Code", Way::With("claude")),
        ("visidog with the built-in agent", Way::With("anthropic")),
    ];
    let mut bills = Vec::new();
    heading(&["Input bill", "Steps", "Bill", "Ratio", "The verifier's part", "Conversations", "Turns", "Requests"]);
    for (phases, steps) in [(1, 1), (3, 4)] {
        let mut alone = 0.0;
        for (name, way) in ways {
            let (items, turns) = measure(way, phases, steps);
            let cost: f64 = items.iter().map(Item::cost).sum();
            let verifier = items.iter().filter(|item| item.role == "verifier").fold(0.0, |sum, item| sum + item.cost());
            alone = if way == Way::Alone { cost } else { alone };
            row(&[
                name.into(),
                (phases * steps).to_string(),
                format!("{:.0} KB", cost / 1e3),
                format!("{:.2}x", cost / alone),
                format!("{:.2}x", verifier / alone),
                items.iter().filter(|item| item.opens_conversation).count().to_string(),
                turns.to_string(),
                items.len().to_string(),
            ]);
            bills.push((format!("{name}, steps: {}", phases * steps), items));
        }
    }
    for (name, items) in bills.iter().filter(|_| std::env::args().any(|argument| argument == "--requests")) {
        println!();
        heading(&[name, "Cached bytes", "Fresh bytes", "Bill"]);
        for item in items {
            row(&[item.role.into(), item.cached.to_string(), item.fresh.to_string(), format!("{:.0}", item.cost())]);
        }
    }
}

/// The bill and the number of turns, for so many phases of so many steps each.
fn measure(way: Way, phases: usize, steps: usize) -> (Vec<Item>, u64) {
    let step = |phase: usize, place: usize| format!("STEP-{:02}", phase * steps + place + 1);
    let phases: Vec<Vec<String>> = (0..phases).map(|phase| (0..steps).map(|it| step(phase, it)).collect()).collect();
    let sources: Vec<String> = (0..SOURCES).map(|number| format!("src/part_{number}.rs")).collect();
    let (scenario, all_steps) = (project(way, &sources, &phases), phases.concat());
    let task = Task { project: scenario.dir.clone(), sources, phases };
    let model = Model::serve(move |request| task.reply(request));
    let scenario = scenario.env("ANTHROPIC_BASE_URL", &model.url).env("ANTHROPIC_API_KEY", "dummy-key");
    let turns = match way {
        Way::Alone => {
            let prompt = format!("{OBJECTIVE}.\n\n## Your steps\n\n{}", all_steps.join("\n"));
            let flags = ["--allowedTools", "Bash", "--permission-mode", "acceptEdits"];
            Ran::of(scenario.program("claude").args(["-p", &prompt]).args(flags)).exits(0);
            1
        }
        Way::With(_) => {
            scenario.run_with(&["--objective", OBJECTIVE]).exits(0);
            scenario.status()["turns"].as_u64().unwrap()
        }
    };
    assert!(all_steps.iter().all(|step| scenario.has(&format!("done/{step}"))));
    (model::bill(&model.requests()), turns)
}

fn project(way: Way, sources: &[String], phases: &[Vec<String>]) -> Scenario {
    let scenario = Scenario::outside_temp();
    for (number, path) in sources.iter().enumerate() {
        let line = |line: usize| format!("{:<49}\n", format!("pub fn item_{number}_{line}() -> usize {{ {line} }} //"));
        scenario.write(path, (0..SOURCE_BYTES / line(0).len()).map(line).collect::<String>());
    }
    if let Way::With(agent) = way {
        let checks: String =
            (1..).zip(phases).map(|(n, steps)| format!("  part{n}: {}\n", Task::check(steps))).collect();
        scenario.write("goal.config.yml", format!("agent: {agent}\nverify:\n{checks}"));
    }
    scenario.commit()
}
