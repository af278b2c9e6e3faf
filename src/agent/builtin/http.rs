//! Makes one streamed request, which the stop signal, the turn's time limit or silence can cut short.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use super::wire::{describe_error, text_bytes_in};
use crate::agent::failure::retry_at;
use crate::agent::turn::DEFAULT_IDLE;
use crate::agent::{Failure, FailureKind, Turn};
use crate::net::HttpClient;
use crate::process::JobEnding;

/// The limit on a stream, with the framing around each token. It is far above any real reply.
const MAX_STREAM_BYTES: usize = 64 * 1024 * 1024;
/// The limit on what is kept in memory: one event, or the text that all of them add up to.
const MAX_REPLY_BYTES: usize = 8 * 1024 * 1024;
const MAX_ERROR_BYTES: usize = 64 * 1024;

/// A failed request, and when the server said to try again.
pub struct RequestError {
    pub failure: Failure,
    pub retry_at: Option<Timestamp>,
}

impl From<Failure> for RequestError {
    fn from(failure: Failure) -> Self {
        let retry_at = if let FailureKind::RateLimited(reset) = failure.kind { reset } else { None };
        RequestError { failure, retry_at }
    }
}

type OnEvent<'a> = &'a mut dyn FnMut(&Value) -> Result<(), Failure>;

/// Hands each event of the reply to `on_event`. A reply that isn't streamed is one event.
pub fn stream(
    net: &HttpClient,
    request: RequestBuilder,
    turn: &Turn,
    deadline: Instant,
    on_event: OnEvent,
) -> Result<(), RequestError> {
    let idle = turn.idle_limit.unwrap_or(DEFAULT_IDLE);
    match net.wait(&turn.host.stop, deadline, exchange(request, idle, on_event)).map_err(ExchangeError::Ended).flatten()
    {
        Ok(()) => Ok(()),
        Err(ExchangeError::Rejected(error)) => Err(error),
        Err(ExchangeError::Ended(ending)) => match Failure::from_ending(ending, turn, Some(idle)) {
            Some(failure) => Err(failure.into()),
            None => Ok(()),
        },
    }
}

/// Why an exchange did not complete.
enum ExchangeError {
    Ended(JobEnding),
    Rejected(RequestError),
}

impl From<Failure> for ExchangeError {
    fn from(failure: Failure) -> Self {
        ExchangeError::Rejected(failure.into())
    }
}

async fn with_idle_limit<T>(
    idle: Duration,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, ExchangeError> {
    let done = tokio::time::timeout(idle, step).await.map_err(|_| ExchangeError::Ended(JobEnding::Idle))?;
    done.map_err(|error| {
        let server = error.url().map(|url| format!(" at {}", url.origin().ascii_serialization())).unwrap_or_default();
        let is_malformed = error.is_builder();
        let cause = format!("{:#}", anyhow::Error::new(error.without_url()));
        let is_untrusted = cause.contains("certificate");
        let hint = if is_untrusted { " (SSL_CERT_FILE can name a private CA)" } else { "" };
        let kind = if is_malformed || is_untrusted { FailureKind::Unusable } else { FailureKind::Overloaded };
        Failure::new(kind, format!("the connection to the model{server} failed: {cause}{hint}")).into()
    })
}

async fn exchange(request: RequestBuilder, idle: Duration, on_event: OnEvent<'_>) -> Result<(), ExchangeError> {
    let mut response = with_idle_limit(idle, request.send()).await?;
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
    let exact = header("retry-after-ms").parse::<f64>().ok().and_then(|ms| retry_at(&(ms / 1000.0).to_string()));
    let retry_at = exact.or_else(|| retry_at(header("retry-after")));
    let is_stream = header("content-type").contains("event-stream");
    if !response.status().is_success() {
        let body = read_up_to(MAX_ERROR_BYTES, &mut response, idle).await.unwrap_or_default();
        let message = serde_json::from_slice(&body)
            .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |body| describe_error(&body));
        let failure = Failure::from_provider(Some(response.status().as_u16().into()), &message, retry_at);
        let error = RequestError::from(failure);
        return Err(ExchangeError::Rejected(RequestError { retry_at: retry_at.or(error.retry_at), ..error }));
    }

    let mut events = EventParser::default();
    if !is_stream {
        let body = read_up_to(MAX_REPLY_BYTES, &mut response, idle).await?;
        if body.len() >= MAX_REPLY_BYTES {
            return Err(reply_too_large().into());
        }
        if let Ok(whole) = serde_json::from_slice(&body) {
            return Ok(on_event(&whole)?);
        }
        events.push(&body, on_event)?;
        if events.count == 0 {
            return Err(Failure::new(FailureKind::Unusable, "the server's reply is not that of a model API").into());
        }
        return Ok(());
    }
    let mut size = 0;
    while !events.done
        && let Some(chunk) = with_idle_limit(idle, response.chunk()).await?
    {
        size += chunk.len();
        if size > MAX_STREAM_BYTES || events.text_bytes + events.line.len() + events.data.len() > MAX_REPLY_BYTES {
            return Err(reply_too_large().into());
        }
        events.push(&chunk, on_event)?;
    }
    Ok(events.push(b"\n\n", on_event)?)
}

/// No model writes so much, so the fault is the server's.
fn reply_too_large() -> Failure {
    Failure::new(FailureKind::Overloaded, "the server's reply went past the limit of 8 MB, or 64 MB with its framing")
}

async fn read_up_to(max_bytes: usize, response: &mut Response, idle: Duration) -> Result<Vec<u8>, ExchangeError> {
    let mut body = Vec::new();
    while body.len() < max_bytes
        && let Some(chunk) = with_idle_limit(idle, response.chunk()).await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Parses server-sent events. Only their data is read, because each API repeats an event's name there.
#[derive(Default)]
struct EventParser {
    line: Vec<u8>,
    data: Vec<u8>,
    count: usize,
    /// The bytes of text in the events so far.
    text_bytes: usize,
    done: bool,
}

impl EventParser {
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
                // Skipping a garbled event would lose a piece from the middle of a file that is being written.
                let garbled = |_| Failure::new(FailureKind::Overloaded, "the model's reply was garbled or cut off");
                let event = serde_json::from_slice(data).map_err(garbled)?;
                self.count += 1;
                self.text_bytes += text_bytes_in(&event);
                on_event(&event)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::EventParser;

    #[test]
    fn events_are_the_same_however_the_stream_is_split() {
        let stream = ": ping\r\n\r\nevent: a\r\ndata: {\"t\":\r\ndata: \"é🐕\"}\r\n\r\ndata:[1]\n\ndata: [DONE]\n\n";
        for size in 1..=stream.len() {
            let mut events = EventParser::default();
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
