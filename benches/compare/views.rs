//! Commands that only read, and what must stay flat as a run grows.

use crate::support::Scenario;
use crate::{heading, instant_agent, median, ms, peak_memory, repository, row, time};

const COMMANDS: [&[&str]; 7] = [
    &["--version"],
    &["check"],
    &["status"],
    &["log"],
    &["report"],
    &["report", "--format", "html"],
    &["report", "--format", "junit"],
];

pub fn run() {
    let scenario = instant_agent(
        repository(100),
        "wc -c > $NOTES/size; echo $VISIDOG_ITERATION > answer.txt",
        "echo value $(cat answer.txt); false",
    );
    let mut columns: Vec<Vec<String>> = Vec::new();
    let mut done = 0;
    for iterations in [5, 55, 505, 2005] {
        let run = |steps: u32, code| time(&mut scenario.command(&["run", "--max-steps", &steps.to_string()]), code);
        let each = run(iterations - done, 4) / (iterations - done);
        done = iterations;
        let mut column: Vec<String> =
            COMMANDS.iter().map(|arguments| ms(median(21, || time(&mut scenario.command(arguments), 0)))).collect();
        column.extend([
            ms(median(3, || run(0, 4))),
            ms(each),
            format!("{} B", scenario.note("size").trim()),
            format!("{} B", scenario.read("goals/g/GOAL.md").len()),
        ]);
        columns.push(column);
    }
    heading(&["After this many iterations", "5", "55", "505", "2,005"]);
    let commands = COMMANDS.iter().map(|arguments| format!("`{}`", arguments.join(" ")));
    let others = [
        "Resuming, with nothing to do",
        "An iteration since the last column, start-up included",
        "The worker's prompt",
        "GOAL.md",
    ]
    .map(String::from);
    for (index, name) in commands.chain(others).enumerate() {
        row(&[name].into_iter().chain(columns.iter().map(|column| column[index].clone())).collect::<Vec<_>>());
    }

    let flood = instant_agent(
        Scenario::red(),
        "head -c 500000000 /dev/urandom; echo 42 > answer.txt",
        "grep -qx 42 answer.txt || { yes error | head -c 500000000; false; }",
    );
    println!(
        "\nPeak memory with 500 MB from the agent and 500 MB from a proof: {}",
        peak_memory(&mut flood.command(&["run", "--max-steps", "1"]), 4)
    );
}
