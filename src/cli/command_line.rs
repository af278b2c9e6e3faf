//! Parses the arguments, runs the command that they name, and turns its result into an exit code.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;

use super::context::{CommandContext, GoalArg};
use super::error::{CommandError, SUCCESS};
use super::output::{self, OutputFormat};
use super::{approve, check, init, revise, run, stop, undo, verify, views};
use crate::process::console::STDERR;
use crate::report::{self, Invocation, github};
use crate::run::RewindTarget;

/// Gives a coding agent a contract, and exits 0 only when its proofs really pass.
#[derive(Parser)]
#[command(
    name = "visidog",
    version,
    after_help = "Exit codes: 0 COMPLETE, 1 FAILED, 2 bad input, 3 BLOCKED, 4 CONTINUE, 5 PAUSED, \
                  6 another runner is at work, 130 and 143 interrupted."
)]
struct CommandLine {
    /// Work as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Print the result as one JSON document
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a draft GOAL.md, and a config with the project's checks if there is none
    Init(init::InitArgs),
    /// Have an agent plan and work on a goal, and prove the result
    Run(run::RunArgs),
    /// Plan a goal and list what its run will need from you, without changing any code
    Plan(run::PlanArgs),
    /// Approve what a run is waiting for: its amendments, or its plan
    Approve(GoalArg),
    /// Ask for more work on a goal, even one that is running or COMPLETE
    Revise(revise::ReviseArgs),
    /// End the running turn at once, and pause the goal
    Stop(GoalArg),
    /// Go on with a goal that is BLOCKED, FAILED or PAUSED
    Resume(run::ResumeArgs),
    /// Show how the contract and config were read; runs and spends nothing
    Check(check::CheckArgs),
    /// Run the proofs, with no agent
    Verify(verify::VerifyArgs),
    /// Show a goal's status, its criteria and the next command
    Status(GoalArg),
    /// List the goals, each with its status
    List,
    /// Show what has happened, iteration by iteration
    Log(GoalArg),
    /// Print a goal's report as Markdown, HTML or JUnit XML
    Report(views::ReportArgs),
    /// Put the work tree back as it was before the last change
    Undo(GoalArg),
    /// Put the work tree back as it was after an iteration
    Rewind {
        /// The iteration; 0 is before the run
        #[arg(value_name = "N")]
        iteration: u32,
        #[command(flatten)]
        goal_arg: GoalArg,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
    /// Print the JSON Schema of goal.config.yml
    Schema,
}

pub fn main() -> ExitCode {
    let command_line = match CommandLine::try_parse() {
        Ok(command_line) => command_line,
        Err(error) if error.use_stderr() && github::should_report() => return report_usage_error(&error).into(),
        Err(error) => error.exit(),
    };
    let mut exit_code = execute(command_line);
    if let Some(cause) = output::stdout_error() {
        let hint = "send it elsewhere, and run the command again";
        let error = CommandError::bad_input(format!("cannot write to stdout: {cause}"), Some(hint));
        error.print_to_stderr();
        // Any other exit code is already a failure, and says more than this one.
        if exit_code == SUCCESS {
            exit_code = error.exit_code();
        }
    }
    STDERR.flush();
    exit_code.into()
}

/// In GitHub Actions, a step gets its outputs even if its arguments are wrong.
fn report_usage_error(error: &clap::Error) -> u8 {
    let message = error.to_string();
    let error = CommandError::bad_input(message.trim_start_matches("error: ").trim_end(), None);
    error.print_to_stderr();
    error.finish_github_step();
    error.exit_code()
}

fn execute(CommandLine { directory, json, command }: CommandLine) -> u8 {
    let format = if json { OutputFormat::Json } else { OutputFormat::Text };
    let invocation = Invocation { directory, ..Invocation::default() };
    let has_step_outputs = matches!(command, Command::Run(_) | Command::Resume(_) | Command::Plan(_));
    let error = match dispatch(command, format, &invocation) {
        Ok(exit_code) => return exit_code,
        Err(error) => CommandError::new(&error, &invocation),
    };
    error.print_to_stderr();
    if has_step_outputs {
        error.finish_github_step();
    }
    if format == OutputFormat::Json {
        output::print(&report::pretty_json(&json!(error.to_report())));
    }
    error.exit_code()
}

/// Gives the exit code. The commands that can only succeed or fail with an error have none of their own.
fn dispatch(command: Command, format: OutputFormat, invocation: &Invocation) -> Result<u8> {
    if let Some(directory) = &invocation.directory {
        std::env::set_current_dir(directory).with_context(|| format!("-C: cannot enter {}", directory.display()))?;
    }
    let context = || CommandContext::new(format, invocation);
    match command {
        Command::Run(args) => return args.execute(&context()?),
        Command::Plan(args) => return args.execute(&context()?),
        Command::Resume(args) => return args.execute(&context()?),
        Command::Approve(goal_arg) => return approve::approve(&context()?, &goal_arg),
        Command::Check(args) => return args.execute(&context()?),
        Command::Verify(args) => return args.execute(&context()?),

        Command::Init(args) => args.execute(&context()?)?,
        Command::Revise(args) => args.execute(&context()?)?,
        Command::Stop(goal_arg) => stop::stop(&context()?, &goal_arg)?,
        Command::Status(goal_arg) => views::status(&context()?, &goal_arg)?,
        Command::List => views::list(&context()?),
        Command::Log(goal_arg) => views::log(&context()?, &goal_arg)?,
        Command::Report(args) => args.execute(&context()?)?,
        Command::Undo(goal_arg) => undo::restore(&context()?, &goal_arg, RewindTarget::BeforeLastChange)?,
        Command::Rewind { iteration, goal_arg } => {
            undo::restore(&context()?, &goal_arg, RewindTarget::AfterIteration(iteration))?;
        }
        Command::Completions { shell } => print_completions(shell),
        Command::Schema => output::print(&crate::config::schema()),
    }
    Ok(SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "visidog", &mut script);
    output::print(&String::from_utf8_lossy(&script));
}
