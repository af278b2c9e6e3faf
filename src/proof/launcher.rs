//! Starts a proof's processes, with the variables and the sandbox of their location and the session's deadline.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::ProofLocation;
use crate::error::{OrUserError, UserError};
use crate::process::{Host, Job, JobEnding, Output};

/// The error for a proof that has no result, because the session was stopped or ran out of time.
#[derive(Debug)]
pub struct Interrupted;

impl std::error::Error for Interrupted {}

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

#[derive(Clone, Copy)]
pub struct Launcher<'a> {
    pub host: &'a Host,
    pub location: ProofLocation<'a>,
    pub deadline: Option<Instant>,
}

impl Launcher<'_> {
    pub fn run(&self, command: &str, time_limit: Duration) -> Result<Output> {
        let job = Job { time_limit: Some(time_limit), ..Job::shell(command, self.location.dir) };
        self.launch(job, |host, job| host.run(&job))
    }

    /// Prepares `job` and its host, and passes them to `start`, which runs the job.
    pub fn launch(&self, mut job: Job, start: impl FnOnce(&Host, Job) -> Result<Output>) -> Result<Output> {
        let time_left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let is_limited_by_deadline = time_left.is_some_and(|left| job.time_limit.is_none_or(|limit| left < limit));
        if is_limited_by_deadline {
            job.time_limit = time_left;
        }
        // Python would miss an edit of the same size made within a second of its cached bytecode.
        job.env.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
        job.env.extend_from_slice(self.location.env);
        let host = Host { sandbox: self.location.sandbox(self.host), ..self.host.clone() };
        let output = start(&host, job)?;
        let reached_deadline = is_limited_by_deadline && output.ending == JobEnding::TimedOut;
        if reached_deadline || self.host.stop.reason().is_some() {
            return Err(Interrupted.into());
        }
        Ok(output)
    }

    pub fn scratch_dir(&self) -> Result<tempfile::TempDir> {
        self.host
            .scratch_dir()
            .or_user_error(|| UserError::new("cannot make a temporary folder", "set TMPDIR to a writable folder"))
    }
}
