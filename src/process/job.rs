//! Describes a program to run, and what came of running it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::sandbox::Sandbox;

/// A program to run.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub argv: Vec<String>,
    pub dir: PathBuf,
    /// These are added to the runner's own environment, from which the secret variables have been removed.
    pub env: Vec<(String, String)>,
    /// Written to stdin, which is then closed.
    pub input: String,
    /// Whether the job gets the API keys of model providers, which only an agent CLI needs.
    pub sees_model_keys: bool,
    /// How long the job may run.
    pub time_limit: Option<Duration>,
    /// How long the job may stay silent.
    pub idle_limit: Option<Duration>,
    /// While this is set, silence is expected and `idle_limit` doesn't apply.
    pub busy: Arc<AtomicBool>,
    /// The caller sets this when the job has printed its result. If the job doesn't exit soon after, it is ended.
    pub done: Arc<AtomicBool>,
    /// A sandbox to use instead of the default one.
    pub sandbox: Option<Sandbox>,
}

impl Job {
    /// A job for a command line that the user wrote. Bash is preferred because people type its syntax.
    pub fn shell(command: &str, dir: &Path) -> Self {
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        Job { argv: [shell, "-c", command].map(String::from).into(), dir: dir.into(), ..Job::default() }
    }
}

/// Why a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobEnding {
    /// The exit code, as a shell reports it: 127 for a missing program, 128 + N for signal N.
    Exited(i32),
    TimedOut,
    /// The job was silent for too long.
    Idle,
    /// The run was told to stop.
    Stopped,
    /// The caller had read all that it needed, and ended the job.
    EndedByCaller,
}

/// What a job printed: the head and the tail of each stream. It is not yet redacted.
#[derive(Clone, Debug)]
pub struct Output {
    pub ending: JobEnding,
    pub stdout: String,
    pub stderr: String,
    /// The bytes of `stdout` that hold the "bytes cut" note, if its middle was dropped.
    pub stdout_gap: Option<Range<usize>>,
    /// The same for `stderr`.
    pub stderr_gap: Option<Range<usize>>,
    /// If the job failed and the sandbox seems to be the cause, this names the path and says how to allow it.
    pub denial: Option<String>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.ending == JobEnding::Exited(0)
    }

    /// The pieces of stdout and of stderr without the "bytes cut" note: the whole stream, or its head and its tail.
    pub fn pieces(&self) -> [Vec<&str>; 2] {
        [around_gap(&self.stdout, self.stdout_gap.as_ref()), around_gap(&self.stderr, self.stderr_gap.as_ref())]
    }

    /// Both streams without colour codes, for reading.
    pub fn text(&self) -> String {
        let separator = if self.stdout.is_empty() || self.stdout.ends_with('\n') { "" } else { "\n" };
        crate::text::without_colours([&self.stdout, separator, &self.stderr].concat())
    }
}

fn around_gap<'a>(text: &'a str, gap: Option<&Range<usize>>) -> Vec<&'a str> {
    match gap {
        Some(gap) => vec![text.get(..gap.start).unwrap_or_default(), text.get(gap.end..).unwrap_or_default()],
        None => vec![text],
    }
}
