//! Running a command, which sees no model key.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Arguments, Tool, Toolbox};
use crate::process::{Ending, Job};

pub const RUN: Tool = Tool {
    name: "run",
    purpose: "Runs a shell command in the repository's root, without input. Whatever it starts ends with it.",
    parameters: &[("command", "string", "For bash"), ("timeout_seconds", "integer", "600 unless given")],
    required: 1,
    perform: run,
};

fn run(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let wanted = Duration::from_secs(arguments.number("timeout_seconds").unwrap_or(600) as u64);
    let limit = wanted.min(toolbox.ends.saturating_duration_since(Instant::now()));
    let job = Job { limit: Some(limit), ..Job::shell(arguments.text("command")?, toolbox.turn.dir) };
    let output = toolbox.turn.host.run(&toolbox.turn.equip(job))?;
    let ending = match output.ending {
        Ending::Exited(code) => format!("exit code {code}"),
        Ending::TimedOut => format!("timed out after {} s", limit.as_secs()),
        _ => "stopped".into(),
    };
    Ok(format!("[{ending}]\n{}", output.text()))
}
