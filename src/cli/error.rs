//! The error that a command fails with, and the exit codes of commands that run no goal to an ending.

use std::io::Write;

use crate::error::Explanation;
use crate::journal::{Ending, WorkTreeBusy};
use crate::process::console::STDERR;
use crate::report::batch::ERROR_STATUS;
use crate::report::github::{self, StepOutputs};
use crate::report::{ErrorReport, Invocation};
use crate::run::EndSession;

pub const SUCCESS: u8 = 0;
pub const BAD_INPUT: u8 = 2;
const BUSY: u8 = 6;

pub struct CommandError {
    kind: CommandErrorKind,
    cause: String,
    hint: Option<String>,
}

/// Decides the exit code.
enum CommandErrorKind {
    /// The arguments, the config, the contract or the repository are not fit for the command.
    BadInput,
    /// Another runner holds the work tree.
    Busy,
    /// The run came to an ending that is in no journal, such as a signal before its first session.
    Ended(Ending),
}

impl CommandError {
    pub fn new(error: &anyhow::Error, invocation: &Invocation) -> Self {
        let kind = match error.downcast_ref::<EndSession>() {
            Some(EndSession(ending)) => CommandErrorKind::Ended(ending.clone()),
            None if error.is::<WorkTreeBusy>() => CommandErrorKind::Busy,
            None => CommandErrorKind::BadInput,
        };
        let Explanation { cause, hint } = Explanation::of(error);
        CommandError { kind, cause, hint: hint.map(|hint| invocation.with_directory(&hint)) }
    }

    pub fn bad_input(cause: impl Into<String>, hint: Option<&str>) -> Self {
        CommandError { kind: CommandErrorKind::BadInput, cause: cause.into(), hint: hint.map(String::from) }
    }

    pub fn exit_code(&self) -> u8 {
        match &self.kind {
            CommandErrorKind::BadInput => BAD_INPUT,
            CommandErrorKind::Busy => BUSY,
            CommandErrorKind::Ended(ending) => ending.exit_code(),
        }
    }

    pub fn to_report(&self) -> ErrorReport {
        ErrorReport { error: self.cause.clone(), next: self.hint.clone(), exit_code: self.exit_code() }
    }

    pub fn print_to_stderr(&self) {
        let message = github::escape_commands(&self.message()).into_owned();
        STDERR.queue_and_wait(move || std::io::stderr().write_all(message.as_bytes()));
    }

    /// Gives a GitHub Actions step the outputs that the run would have given it.
    pub fn finish_github_step(&self) {
        let status = match &self.kind {
            CommandErrorKind::Ended(ending) => ending.status().to_string(),
            CommandErrorKind::BadInput | CommandErrorKind::Busy => ERROR_STATUS.into(),
        };
        let outputs = StepOutputs {
            status,
            exit_code: Some(self.exit_code()),
            reason: Some(self.cause.clone()),
            next_command: self.hint.clone(),
            ..StepOutputs::default()
        };
        github::finish_step_with_error(&outputs, &self.message());
    }

    fn message(&self) -> String {
        let mut message = format!("error: {}\n", self.cause);
        if let Some(hint) = &self.hint {
            message += &format!("next: {hint}\n");
        }
        message.replace(|c: char| c.is_control() && c != '\n', " ")
    }
}
