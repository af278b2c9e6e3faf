//! Calls over the network: each has a time limit and ends with the stop signal.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde_json::Value;

use crate::net::Net;
use crate::process::{Ending, Host, Job, Stop, deadline};
use crate::text;

const TRANSFER_LIMIT: Duration = Duration::from_secs(600);
const REQUEST_LIMIT: Duration = Duration::from_secs(20);
const LARGEST_REPLY: usize = 8 * 1024 * 1024;

pub struct RemoteCalls {
    pub host: Host,
    /// When all calls must have ended.
    ends: Option<Instant>,
}

pub struct Response {
    pub status: StatusCode,
    /// A reply that is no JSON is given as a string.
    pub body: Value,
    /// The header that names the next page.
    pub link: String,
}

impl RemoteCalls {
    pub fn new(host: Host) -> RemoteCalls {
        RemoteCalls { host: host.unconfined(), ends: deadline::time_to_save().map(|left| Instant::now() + left) }
    }

    /// For a call that is made again when the run winds up.
    pub fn until_deadline(host: Host) -> RemoteCalls {
        RemoteCalls { host: host.unconfined(), ends: deadline::get() }
    }

    /// A run that was told to stop still gets a moment to hand its work over.
    pub fn for_winding_up(host: &Host) -> Result<RemoteCalls> {
        let stop = if host.stop.reason().is_some() { Stop::never()? } else { host.stop.clone() };
        Ok(RemoteCalls::new(Host { stop, ..host.clone() }))
    }

    fn limit(&self, usual: Duration) -> Duration {
        self.ends.map_or(usual, |ends| usual.min(ends.saturating_duration_since(Instant::now())))
    }

    /// The standard output of a job that must succeed.
    pub(super) fn run(&self, job: Job) -> Result<String> {
        let output = self.host.run(&Job { limit: Some(self.limit(TRANSFER_LIMIT)), ..job })?;
        match output.ending {
            Ending::Exited(0) => Ok(output.stdout),
            Ending::Exited(_) => {
                let said = self.host.secrets.redact(&output.text());
                let lines: Vec<&str> = said.lines().filter(|line| !line.starts_with("hint:")).collect();
                bail!("{}", text::one_line(&lines.join(" "), 800))
            }
            ending => Err(cut_short(ending)),
        }
    }

    /// Errors leave the URL out, as it may be a secret.
    pub(super) fn request(&self, url: &Url, build: impl FnOnce(&Client) -> RequestBuilder) -> Result<Response> {
        let net = Net::new(url)?;
        let exchange = async {
            let mut response = build(&net.client).send().await?;
            let mut body = Vec::new();
            while body.len() < LARGEST_REPLY
                && let Some(chunk) = response.chunk().await?
            {
                body.extend_from_slice(&chunk);
            }
            let body = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
            let links = response.headers().get_all(reqwest::header::LINK).iter().flat_map(|link| link.to_str());
            let link = links.collect::<Vec<_>>().join(", ");
            reqwest::Result::Ok(Response { status: response.status(), body, link })
        };
        let ends = Instant::now() + self.limit(REQUEST_LIMIT);
        Ok(net.wait(&self.host.stop, ends, exchange).map_err(cut_short)?.map_err(reqwest::Error::without_url)?)
    }
}

fn cut_short(ending: Ending) -> anyhow::Error {
    anyhow!(if ending == Ending::Stopped { "the run was told to stop" } else { "no answer came in time" })
}
