//! Lists the tools that the model may call, and runs a call.

mod files;
mod output;
mod search;
mod shell;
mod tool;
mod toolbox;

use anyhow::{Context, Result, bail, ensure};

use super::history::{ToolCall, ToolResult};
use crate::text::one_line;
use tool::Arguments;
pub use tool::Tool;
pub use toolbox::Toolbox;

/// Even a read-only turn is offered them all, because the list is the start of the cached prompt.
pub static TOOLS: [Tool; 6] = [files::READ, search::LIST, search::SEARCH, files::WRITE, files::EDIT, shell::RUN];
/// This many tools at the start of the list change nothing.
const READ_ONLY_TOOLS: usize = 3;

/// Runs a call. An error becomes a result that the model can read.
pub fn run_call(toolbox: &Toolbox, call: &ToolCall) -> ToolResult {
    let result = try_call(toolbox, call);
    let is_error = result.is_err();
    let text = result.unwrap_or_else(|error| format!("Error: {error:#}"));
    ToolResult { text: output::truncate_middle(toolbox.redact(&text)), is_error }
}

fn try_call(toolbox: &Toolbox, call: &ToolCall) -> Result<String> {
    let allowed = if toolbox.turn.role.is_read_only() { &TOOLS[..READ_ONLY_TOOLS] } else { &TOOLS[..] };
    let names = || allowed.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
    let Some(tool) = allowed.iter().find(|tool| tool.name == call.name) else {
        ensure!(
            TOOLS.iter().all(|tool| tool.name != call.name),
            "PLAN_MODE_READ_ONLY: this turn can't write files or run commands. Its tools are {}",
            names()
        );
        bail!("there is no tool `{}`. The tools are {}", call.name, names());
    };
    let arguments = Arguments(call.parse().context("the arguments are not a valid JSON object")?);
    let subject = tool.parameters.first().and_then(|first| arguments.optional(first.name)).unwrap_or("");
    toolbox.turn.observer.on_activity(&one_line(&toolbox.redact(&format!("{} {subject}", tool.name)), 80));
    (tool.run)(toolbox, &arguments)
}
