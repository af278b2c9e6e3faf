//! The command line: one file for each command, and the exit codes of runs that never began.

mod batch;
mod check;
mod gestures;
mod init;
mod revise;
mod run;
mod session;
mod undo;
mod verify;
mod views;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::error::{Explanation, UserError};
use crate::goal::{self, Goal};
use crate::journal::Busy;
use crate::process::console::{STDERR, STDOUT};
use crate::report::{Progress, github};
use crate::run::{GoalStore, Halt, Target, WorkTreeLock};
use crate::workspace::Project;

const BAD_INPUT: u8 = 2;
const BUSY: u8 = 6;

/// Why the result did not reach stdout.
static UNPRINTED: OnceLock<std::io::Error> = OnceLock::new();

/// Gives a coding agent a contract, and exits 0 only when its proofs really pass.
#[derive(Parser)]
#[command(
    name = "visidog",
    version,
    after_help = "Exit codes: 0 COMPLETE, 1 FAILED, 2 bad input, 3 BLOCKED, 4 CONTINUE, 5 PAUSED, 6 another runner, 130 and 143 interrupted."
)]
struct Cli {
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
    Init(init::Init),
    /// Plan what is unplanned, then work and prove
    Run(run::Run),
    /// Plan without changing anything
    Plan(run::Plan),
    /// Approve what a run is waiting for: its amendments, or its plan
    Approve(Which),
    /// Ask for more work on a goal, also one that is running or COMPLETE
    Revise(revise::Revise),
    /// End the running turn at once, and pause the goal
    Stop(Which),
    /// Go on after BLOCKED, FAILED or PAUSED
    Resume(run::Resume),
    /// Show how the contract and config were read; runs and spends nothing
    Check(check::Check),
    /// Run the proofs, with no agent
    Verify(verify::Verify),
    /// Show where a goal stands
    Status(Which),
    /// Show every goal
    List,
    /// Show what has happened, iteration by iteration
    Log(Which),
    /// Print the report
    Report(views::Report),
    /// Put the work tree back as it was before the last change
    Undo(Which),
    /// Put the work tree back as it was after an iteration
    Rewind {
        /// The iteration; 0 is before the run
        #[arg(value_name = "N")]
        iteration: u32,
        #[command(flatten)]
        which: Which,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of goal.config.yml
    Schema,
}

#[derive(Args)]
struct Which {
    /// An id or a path; left out, active_goal or the only goal
    goal: Option<String>,
}

impl Which {
    fn load(&self, project: &Project) -> Result<Goal> {
        Goal::load(project, goal::find(project, self.goal.as_deref())?)
    }

    /// Runs `act` on the goal with the work tree locked.
    fn at_desk(&self, project: &Project, act: impl FnOnce(&WorkTreeLock, &GoalStore) -> Result<u8>) -> Result<u8> {
        let tree_lock = WorkTreeLock::take(project, Progress::default())?;
        let code = act(&tree_lock, &GoalStore::open(&tree_lock, self.load(project)?)?)?;
        tree_lock.release();
        Ok(code)
    }
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && github::is_listening() => {
            let said = error.to_string();
            return fail(&anyhow::anyhow!("{}", said.trim_start_matches("error: ").trim_end()), false, true).into();
        }
        Err(error) => error.exit(),
    };
    let json = cli.json;
    let concludes = matches!(cli.command, Command::Run(_) | Command::Resume(_) | Command::Plan(_));
    let mut code = dispatch(cli).unwrap_or_else(|error| fail(&error, json, concludes));
    if let Some(error) = UNPRINTED.get() {
        let error = anyhow::anyhow!(UserError::new(
            format!("cannot write to stdout: {error}"),
            "send it elsewhere, and run the command again"
        ));
        // Any other code says more, and already is no success.
        let failed = fail(&error, false, false);
        code = if code == 0 { failed } else { code };
    }
    STDERR.flush();
    code.into()
}

fn dispatch(Cli { directory, json, command }: Cli) -> Result<u8> {
    if let Some(directory) = directory {
        std::env::set_current_dir(&directory).with_context(|| format!("-C: cannot enter {}", directory.display()))?;
    }
    let project = || Project::find(Path::new("."));
    match command {
        Command::Init(init) => init.execute(&project()?, json),
        Command::Run(run) => run.execute(&project()?, None, json),
        Command::Plan(plan) => plan.execute(&project()?, json),
        Command::Resume(resume) => resume.run.execute(&project()?, Some(resume.answer), json),
        Command::Approve(which) => gestures::approve(&project()?, &which, json),
        Command::Revise(revise) => revise.execute(&project()?, json),
        Command::Stop(which) => gestures::stop(&project()?, &which, json),
        Command::Check(check) => check.execute(&project()?, json),
        Command::Verify(verify) => verify.execute(&project()?, json),
        Command::Status(which) => views::status(&project()?, &which, json),
        Command::List => views::list(&project()?, json),
        Command::Log(which) => views::log(&project()?, &which, json),
        Command::Report(report) => report.execute(&project()?, json),
        Command::Undo(which) => undo::go_back(&project()?, &which, Target::BeforeLastChange, json),
        Command::Rewind { iteration, which } => {
            undo::go_back(&project()?, &which, Target::AfterIteration(iteration), json)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "visidog", &mut script);
            Ok(print(&String::from_utf8_lossy(&script)))
        }
        Command::Schema => Ok(print(&crate::config::schema())),
    }
}

/// `concludes`: the command owes a GitHub Actions step its outputs.
fn fail(error: &anyhow::Error, json: bool, concludes: bool) -> u8 {
    let code = match error.downcast_ref::<Halt>() {
        Some(Halt(ending)) => ending.exit_code(),
        None if error.is::<Busy>() => BUSY,
        None => BAD_INPUT,
    };
    let Explanation { cause, hint } = Explanation::of(error);
    let message = match &hint {
        Some(hint) => format!("error: {cause}\nnext: {hint}\n"),
        None => format!("error: {cause}\n"),
    };
    let message = message.replace(|c: char| c.is_control() && c != '\n', " ");
    let defused = github::defused(&message).into_owned();
    STDERR.complete(move || std::io::stderr().write_all(defused.as_bytes()));
    if concludes {
        let status = error.downcast_ref::<Halt>().map_or("ERROR".into(), |Halt(ending)| ending.status().to_string());
        let status = serde_json::json!({"status": status, "exit_code": code, "reason": cause, "next_command": hint});
        github::conclude_early(&status, &message);
    }
    if json {
        print(&crate::report::json(&serde_json::json!({"error": cause, "next": hint, "exit_code": code})));
    }
    code
}

/// A closed stdout, as after `| head`, is no failure. Gives the exit code of success.
fn print(text: &str) -> u8 {
    STDERR.flush();
    let text = github::defused(text).into_owned();
    let write = move || std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush());
    match STDOUT.complete(write).unwrap_or_else(|| Err(std::io::Error::other("its reader has stalled"))) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => drop(UNPRINTED.set(error)),
        _ => {}
    }
    0
}

/// Prints whichever form was asked for.
fn show(json: bool, document: impl FnOnce() -> serde_json::Value, text: impl FnOnce() -> String) -> u8 {
    print(&if json { crate::report::json(&document()) } else { text() })
}

fn show_status(view: &crate::report::View, json: bool) -> u8 {
    show(json, || crate::report::status(view), || crate::report::summary(view))
}
