//! Prints a command's result on stdout, as text or as JSON.

use std::io::{ErrorKind, Write};
use std::sync::OnceLock;

use serde_json::Value;

use crate::process::console::{STDERR, STDOUT};
use crate::report::{self, View, github};

static STDOUT_ERROR: OnceLock<std::io::Error> = OnceLock::new();

#[derive(Clone, Copy, PartialEq)]
pub enum OutputFormat {
    Text,
    Json,
}

impl OutputFormat {
    /// Builds and prints only the form that was asked for.
    pub fn show(self, json: impl FnOnce() -> Value, text: impl FnOnce() -> String) {
        match self {
            OutputFormat::Text => print(&text()),
            OutputFormat::Json => print(&report::pretty_json(&json())),
        }
    }

    pub fn show_status(self, view: &View) {
        self.show(|| report::status(view).to_json(), || report::summary(view));
    }
}

/// A failure is kept for [`stdout_error`], so that it can't cut the command's own work short.
pub fn print(text: &str) {
    STDERR.flush();
    let text = github::escape_commands(text).into_owned();
    let write = move || std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush());
    let written = STDOUT.queue_and_wait(write).unwrap_or_else(|| Err(std::io::Error::other("its reader has stalled")));
    // A reader that has had enough, as `| head` does, is no failure.
    if let Err(error) = written
        && error.kind() != ErrorKind::BrokenPipe
    {
        let _ = STDOUT_ERROR.set(error);
    }
}

/// Why something that was printed did not reach stdout.
pub fn stdout_error() -> Option<&'static std::io::Error> {
    STDOUT_ERROR.get()
}
