//! Runs git commands and HTTP requests over the network. Each has a time limit and ends with the stop signal.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde_json::Value;

use crate::net::HttpClient;
use crate::process::{Host, Job, JobEnding, StopSignal, deadline};
use crate::text;

const TRANSFER_LIMIT: Duration = Duration::from_secs(600);
const REQUEST_LIMIT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 8 * 1024 * 1024;

/// What every call over the network needs: the stop signal, the secrets to redact and a deadline.
pub struct RemoteCalls {
    pub host: Host,
    /// When all calls must have ended.
    deadline: Option<Instant>,
}

pub struct Response {
    pub status: StatusCode,
    /// A body that is not JSON becomes a JSON string.
    pub body: Value,
    /// The header that names the next page.
    pub link: String,
}

/// A git command that talks to the remote has failed.
#[derive(Debug)]
pub struct GitError {
    kind: GitErrorKind,
    /// Git's output, redacted and on one line.
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GitErrorKind {
    NeedsLogin,
    AtomicUnsupported,
    /// The remote's ref is no longer where this run saw it.
    RefMoved,
    Other,
}

impl GitError {
    fn from_output(output: &str) -> GitError {
        let lines: Vec<&str> = output.lines().filter(|line| !line.starts_with("hint:")).collect();
        let message = text::one_line(&lines.join(" "), 800);
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let kind = if says(&["could not read Username", "Authentication failed"]) {
            GitErrorKind::NeedsLogin
        } else if says(&["does not support --atomic"]) {
            GitErrorKind::AtomicUnsupported
        } else if says(&["(fetch first)", "(non-fast-forward)", "(stale info)"]) {
            GitErrorKind::RefMoved
        } else {
            GitErrorKind::Other
        };
        GitError { kind, message }
    }

    pub fn kind_of<T>(result: &Result<T>) -> Option<GitErrorKind> {
        Some(result.as_ref().err()?.downcast_ref::<GitError>()?.kind)
    }
}

impl std::fmt::Display for GitError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for GitError {}

impl RemoteCalls {
    /// These calls may use the time that is reserved for saving the run's work.
    pub fn new(host: Host) -> RemoteCalls {
        RemoteCalls { host: host.unconfined(), deadline: deadline::time_to_save().map(|left| Instant::now() + left) }
    }

    /// These calls end at the run's deadline. That suits a push that is repeated after the session anyway.
    pub fn until_deadline(host: Host) -> RemoteCalls {
        RemoteCalls { host: host.unconfined(), deadline: deadline::get() }
    }

    /// These calls ignore a stop signal that has come already, so that a stopped run can still deliver its work.
    pub fn after_session(host: &Host) -> Result<RemoteCalls> {
        let stop = if host.stop.reason().is_some() { StopSignal::never()? } else { host.stop.clone() };
        Ok(RemoteCalls::new(Host { stop, ..host.clone() }))
    }

    fn limit(&self, usual: Duration) -> Duration {
        self.deadline.map_or(usual, |end| usual.min(end.saturating_duration_since(Instant::now())))
    }

    /// Runs a git command and returns its standard output. A non-zero exit is a [`GitError`].
    pub(super) fn run_git(&self, job: Job) -> Result<String> {
        let output = self.host.run(&Job { time_limit: Some(self.limit(TRANSFER_LIMIT)), ..job })?;
        match output.ending {
            JobEnding::Exited(0) => Ok(output.stdout),
            JobEnding::Exited(_) => Err(GitError::from_output(&self.host.secrets.redact(&output.text())).into()),
            ending => Err(interruption(ending)),
        }
    }

    /// Errors leave the URL out, as it may be a secret.
    pub(super) fn request(&self, url: &Url, build: impl FnOnce(&Client) -> RequestBuilder) -> Result<Response> {
        let net = HttpClient::new(url)?;
        let exchange = async {
            let mut response = build(&net.client).send().await?;
            let mut body = Vec::new();
            while body.len() < MAX_REPLY_BYTES
                && let Some(chunk) = response.chunk().await?
            {
                body.extend_from_slice(&chunk);
            }
            let body = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
            let links = response.headers().get_all(reqwest::header::LINK).iter().flat_map(|link| link.to_str());
            let link = links.collect::<Vec<_>>().join(", ");
            reqwest::Result::Ok(Response { status: response.status(), body, link })
        };
        let end = Instant::now() + self.limit(REQUEST_LIMIT);
        Ok(net.wait(&self.host.stop, end, exchange).map_err(interruption)?.map_err(reqwest::Error::without_url)?)
    }
}

fn interruption(ending: JobEnding) -> anyhow::Error {
    anyhow!(if ending == JobEnding::Stopped { "the run was told to stop" } else { "no answer came in time" })
}
