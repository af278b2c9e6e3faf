//! One streamed request, cut short by the stop signal, the turn's limit or silence.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use super::wire::{added_by, describe_error};
use crate::agent::failure::retry_at;
use crate::agent::{DEFAULT_IDLE, Failure, FailureKind, Turn};
use crate::net::Net;
use crate::process::Ending;

/// Far above any real reply, with the framing around each token.
const LARGEST_STREAM: usize = 64 * 1024 * 1024;
/// The same for what is held in memory: one event, or the text that all of them add up to.
const LARGEST_REPLY: usize = 8 * 1024 * 1024;
const LARGEST_ERROR: usize = 64 * 1024;

pub struct Rejection {
    pub failure: Failure,
    pub retry_at: Option<Timestamp>,
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        let retry_at = if let FailureKind::RateLimited(reset) = failure.kind { reset } else { None };
        Rejection { failure, retry_at }
    }
}

type OnEvent<'a> = &'a mut dyn FnMut(&Value) -> Result<(), Failure>;

/// Hands each event of the reply to `on_event`. A reply that isn't streamed is one event.
pub fn stream(
    net: &Net,
    request: RequestBuilder,
    turn: &Turn,
    ends: Instant,
    on_event: OnEvent,
) -> Result<(), Rejection> {
    let idle = turn.idle.unwrap_or(DEFAULT_IDLE);
    match net.wait(&turn.host.stop, ends, exchange(request, idle, on_event)).map_err(Cut::By).flatten() {
        Ok(()) => Ok(()),
        Err(Cut::Rejected(rejection)) => Err(rejection),
        Err(Cut::By(ending)) => Failure::of_ending(ending, turn, Some(idle)).map_or(Ok(()), |it| Err(it.into())),
    }
}

enum Cut {
    By(Ending),
    Rejected(Rejection),
}

impl From<Failure> for Cut {
    fn from(failure: Failure) -> Self {
        Cut::Rejected(failure.into())
    }
}

async fn within<T>(idle: Duration, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Cut> {
    let done = tokio::time::timeout(idle, step).await.map_err(|_| Cut::By(Ending::Idle))?;
    done.map_err(|error| {
        let server = error.url().map(|url| format!(" at {}", url.origin().ascii_serialization())).unwrap_or_default();
        let malformed = error.is_builder();
        let cause = format!("{:#}", anyhow::Error::new(error.without_url()));
        let distrusted = cause.contains("certificate");
        let hint = if distrusted { " (SSL_CERT_FILE can name a private CA)" } else { "" };
        let kind = if malformed || distrusted { FailureKind::Unusable } else { FailureKind::Overloaded };
        Failure::new(kind, format!("the connection to the model{server} failed: {cause}{hint}")).into()
    })
}

async fn exchange(request: RequestBuilder, idle: Duration, on_event: OnEvent<'_>) -> Result<(), Cut> {
    let mut response = within(idle, request.send()).await?;
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
    let exact = header("retry-after-ms").parse::<f64>().ok().and_then(|ms| retry_at(&(ms / 1000.0).to_string()));
    let retry_at = exact.or_else(|| retry_at(header("retry-after")));
    let is_stream = header("content-type").contains("event-stream");
    if !response.status().is_success() {
        let body = read_up_to(LARGEST_ERROR, &mut response, idle).await.unwrap_or_default();
        let message = serde_json::from_slice(&body)
            .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |body| describe_error(&body));
        let failure = Failure::of_provider(Some(response.status().as_u16().into()), &message, retry_at);
        let rejection = Rejection::from(failure);
        return Err(Cut::Rejected(Rejection { retry_at: retry_at.or(rejection.retry_at), ..rejection }));
    }

    let mut events = Events::default();
    if !is_stream {
        let body = read_up_to(LARGEST_REPLY, &mut response, idle).await?;
        if body.len() >= LARGEST_REPLY {
            return Err(flood().into());
        }
        if let Ok(whole) = serde_json::from_slice(&body) {
            return Ok(on_event(&whole)?);
        }
        events.push(&body, on_event)?;
        let foreign = Failure::new(FailureKind::Unusable, "the server's reply is not that of a model API");
        return if events.count == 0 { Err(foreign.into()) } else { Ok(()) };
    }
    let mut size = 0;
    while !events.done
        && let Some(chunk) = within(idle, response.chunk()).await?
    {
        size += chunk.len();
        if size > LARGEST_STREAM || events.added + events.line.len() + events.data.len() > LARGEST_REPLY {
            return Err(flood().into());
        }
        events.push(&chunk, on_event)?;
    }
    Ok(events.push(b"\n\n", on_event)?)
}

/// No model writes so much, so the fault is the server's.
fn flood() -> Failure {
    Failure::new(FailureKind::Overloaded, "the server's reply went past the limit of 8 MB, or 64 MB with its framing")
}

async fn read_up_to(most: usize, response: &mut Response, idle: Duration) -> Result<Vec<u8>, Cut> {
    let mut body = Vec::new();
    while body.len() < most
        && let Some(chunk) = within(idle, response.chunk()).await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Server-sent events, of which only the data matters: each API repeats an event's name in it.
#[derive(Default)]
struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    count: usize,
    /// The bytes of text in the events so far.
    added: usize,
    done: bool,
}

impl Events {
    fn push(&mut self, bytes: &[u8], on_event: OnEvent) -> Result<(), Failure> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            let line = std::mem::take(&mut self.line);
            if let Some(data) = line.strip_prefix(b"data:") {
                self.data.extend_from_slice(data);
            } else if line.trim_ascii().is_empty() {
                self.dispatch(on_event)?;
            }
        }
        Ok(())
    }

    fn dispatch(&mut self, on_event: OnEvent) -> Result<(), Failure> {
        match std::mem::take(&mut self.data).trim_ascii() {
            b"" => {}
            b"[DONE]" => self.done = true,
            data => {
                // Skipping it would lose a piece from the middle of a file that is being written.
                let garbled = |_| Failure::new(FailureKind::Overloaded, "the model's reply was garbled or cut off");
                let event = serde_json::from_slice(data).map_err(garbled)?;
                self.count += 1;
                self.added += added_by(&event);
                on_event(&event)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Events;

    #[test]
    fn events_are_the_same_however_the_stream_is_split() {
        let stream = ": ping\r\n\r\nevent: a\r\ndata: {\"t\":\r\ndata: \"é🐕\"}\r\n\r\ndata:[1]\n\ndata: [DONE]\n\n";
        for size in 1..=stream.len() {
            let mut events = Events::default();
            let mut seen = Vec::new();
            for chunk in stream.as_bytes().chunks(size) {
                let mut keep = |event: &serde_json::Value| {
                    seen.push(event.clone());
                    Ok(())
                };
                events.push(chunk, &mut keep).unwrap();
            }
            assert_eq!((seen, events.done), (vec![json!({"t": "é🐕"}), json!([1])], true));
        }
    }
}
