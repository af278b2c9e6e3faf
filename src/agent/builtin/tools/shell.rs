//! The tool that runs a shell command. The command sees no model key.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::tool::{Arguments, Parameter, Tool};
use super::toolbox::Toolbox;
use crate::process::{Job, JobEnding};

pub const RUN: Tool = Tool {
    name: "run",
    description: "Runs a shell command in the repository's root, without input. Whatever it starts ends with it.",
    parameters: &[Parameter::string("command", "For bash"), Parameter::integer("timeout_seconds", "600 unless given")],
    required: 1,
    run,
};

fn run(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let requested = Duration::from_secs(arguments.number("timeout_seconds").unwrap_or(600) as u64);
    let limit = requested.min(toolbox.deadline.saturating_duration_since(Instant::now()));
    let job = Job { time_limit: Some(limit), ..Job::shell(arguments.text("command")?, toolbox.turn.dir) };
    let output = toolbox.turn.host.run(&toolbox.turn.configure(job))?;
    let ending = match output.ending {
        JobEnding::Exited(code) => format!("exit code {code}"),
        JobEnding::TimedOut => format!("timed out after {} s", limit.as_secs()),
        _ => "stopped".into(),
    };
    Ok(format!("[{ending}]\n{}", output.text()))
}
