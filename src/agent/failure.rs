//! Classifies the ways in which a turn can fail. It reads only error events, never a tool's output.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::turn::Turn;
use crate::process::{JobEnding, Output};
use crate::text::one_line;

const MAX_MESSAGE_CHARS: usize = 600;
const REFUSED: &str = "the model refused to answer";

/// Phrases which say that the prompt is too long.
const OVERFLOW: &[&str] = &[
    "context length",
    "context limit",
    "context size",
    "context window",
    "context_length_exceeded",
    "exceeds the maximum number of tokens",
    "prompt is too long",
    "prompt_too_long",
    "request_too_large",
];
/// Phrases which say that the account has no access. They come with status 400 or 429,
/// but neither a smaller prompt nor waiting fixes them.
const NO_ACCESS: &[&str] = &[
    "api key not valid",
    "billing_error",
    "credit balance",
    "credit_balance_exhausted",
    "insufficient_quota",
    "model_not_found",
    "no longer supported for gemini code assist",
    "reached your specified",
    "quota exceeded. check your plan",
    "organization_usage_limit_exceeded",
    "spend_limit_exceeded",
    "spend_limit_reached",
];
/// The phrases that classify an error with no status.
const KIND_BY_PHRASE: &[(FailureKind, &[&str])] = &[
    (FailureKind::RateLimited(None), &["rate limit", "rate_limit", "usage limit", "too many requests"]),
    (FailureKind::Unusable, &["api key", "authenticat", "unauthorized", "not logged in", "permission_error"]),
    (
        FailureKind::Overloaded,
        &[
            "overloaded",
            "api_error",
            "server_error",
            "timeout_error",
            "high demand",
            "at capacity",
            "connect",
            "fetch failed",
            "error sending request",
        ],
    ),
];

/// Why a turn failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    /// The cause in a sentence or two, with the remedy where there is one.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// Only the user can fix it: not installed, a bad key, no credit, an unknown model, denied permissions,
    /// a model that refuses the task.
    Unusable,
    /// The provider is overloaded or out of reach. The runner backs off.
    Overloaded,
    /// The provider took the request and sent nothing.
    Silent,
    /// A rate limit or a usage window, with its end if that is known.
    RateLimited(Option<jiff::Timestamp>),
    ContextOverflow,
    /// The conversation that the turn was to continue is gone. The runner asks again with a whole prompt.
    ConversationLost,
    /// The turn's time limit or its idle limit ran out.
    TimedOut,
    /// A budget ran out: the runner's, or the agent's own cost limit.
    OverBudget,
    /// The run was told to stop.
    Stopped,
    /// Anything else, such as a non-zero exit.
    Failed,
}

impl FailureKind {
    /// Whether the provider turned the request down. Such a turn doesn't count as an iteration or as a stall.
    pub fn is_refusal(self) -> bool {
        use FailureKind::*;
        matches!(self, Unusable | Overloaded | Silent | RateLimited(_) | ContextOverflow | ConversationLost)
    }
}

/// Whether the model had done anything in a turn by the time that it failed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TurnProgress {
    NotStarted,
    Started,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Failure { kind, message: message.into() }
    }

    /// Classifies a provider's error by its HTTP status, if that is known, and its message.
    /// `reset` is when a rate limit ends, if a header says so.
    pub(super) fn from_provider(status: Option<u64>, message: &str, reset: Option<Timestamp>) -> Self {
        let lower = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let kind = match status {
            _ if says(NO_ACCESS) => FailureKind::Unusable,
            // One request is above the account's tokens per minute, so it would be refused after any wait.
            _ if says(&["tokens must be reduced"]) => FailureKind::ContextOverflow,
            Some(429) => FailureKind::RateLimited(None),
            _ if says(OVERFLOW) => FailureKind::ContextOverflow,
            Some(413) => FailureKind::ContextOverflow,
            Some(300..=399 | 401..=405 | 407) => FailureKind::Unusable,
            Some(408 | 409 | 500..) => FailureKind::Overloaded,
            Some(_) => FailureKind::Failed,
            None => {
                KIND_BY_PHRASE.iter().find(|(_, phrases)| says(phrases)).map_or(FailureKind::Failed, |(kind, _)| *kind)
            }
        };
        let kind = match kind {
            FailureKind::RateLimited(_) => FailureKind::RateLimited(reset.or_else(|| wait_in(&lower))),
            kind => kind,
        };
        match status {
            Some(status) if !message.contains(&status.to_string()) => {
                Failure::new(kind, format!("HTTP {status}: {message}"))
            }
            _ => Failure::new(kind, message),
        }
    }

    /// The failure of a turn that the runner ended, by the stop signal or a time limit.
    pub(super) fn from_ending(ending: JobEnding, turn: &Turn, idle: Option<Duration>) -> Option<Self> {
        let format = |time: Duration| humantime::format_duration(Duration::from_secs(time.as_secs().max(1)));
        let (kind, message) = match ending {
            JobEnding::Exited(_) | JobEnding::EndedByCaller => return None,
            JobEnding::Stopped => (FailureKind::Stopped, "the run was stopped".to_owned()),
            JobEnding::TimedOut => {
                (FailureKind::TimedOut, format!("the turn timed out after {}", format(turn.time_limit)))
            }
            JobEnding::Idle => {
                let silence = format(idle.unwrap_or_default());
                (FailureKind::TimedOut, format!("the turn was idle for {silence} (execution.idle_timeout_seconds)"))
            }
        };
        Some(Failure::new(kind, message))
    }

    pub(super) fn over_budget() -> Self {
        Failure::new(FailureKind::OverBudget, "the budget ran out during the turn")
    }

    pub(super) fn unreadable_conversation() -> Self {
        Failure::new(FailureKind::ConversationLost, "the saved conversation cannot be read")
    }

    /// The model refused the task. It would do so again, but the next agent may not.
    pub(super) fn refused(why: &str) -> Self {
        Failure::new(FailureKind::Unusable, format!("{REFUSED}. {why}").trim_end())
    }

    /// Reclassifies the failure of a turn that continued a conversation. The conversation may be the cause, so it
    /// counts as lost. If the cause lies elsewhere, a fresh turn will show it.
    pub(super) fn in_resumed_conversation(self, progress: TurnProgress) -> Self {
        match self.kind {
            FailureKind::Failed if progress == TurnProgress::Started => self,
            FailureKind::Failed | FailureKind::ContextOverflow => {
                Failure { kind: FailureKind::ConversationLost, ..self }
            }
            _ => self,
        }
    }

    /// Whether the conversation can still be continued after this failure.
    pub(super) fn leaves_conversation_usable(&self) -> bool {
        use FailureKind::*;
        matches!(self.kind, Overloaded | Silent | RateLimited(_) | OverBudget | Stopped)
    }

    /// Reclassifies the failure of a turn that began a conversation.
    /// A provider that turns down the very first request, for no known reason, will do so again.
    pub(super) fn in_new_conversation(self, progress: TurnProgress) -> Self {
        match self.kind {
            FailureKind::Failed if progress == TurnProgress::NotStarted => {
                Failure { kind: FailureKind::Unusable, ..self }
            }
            _ => self,
        }
    }

    /// Makes the message one bounded line without secrets, and adds `remedy` if only the user can fix the cause.
    pub(super) fn for_display(self, turn: &Turn, remedy: &str) -> Self {
        let cause = one_line(&turn.host.secrets.redact(&self.message), MAX_MESSAGE_CHARS);
        let remedy = if cause.starts_with(REFUSED) { "Reword the goal, or use another model." } else { remedy };
        match self.kind {
            FailureKind::Unusable => Failure::new(self.kind, format!("{}. {remedy}", cause.trim_end_matches('.'))),
            kind => Failure::new(kind, cause),
        }
    }
}

/// The moment that a `Retry-After` header names, in seconds or as a date.
pub fn retry_at(header: &str) -> Option<Timestamp> {
    match header.trim().parse() {
        Ok(seconds) => Timestamp::now().checked_add(Duration::try_from_secs_f64(seconds).ok()?).ok(),
        Err(_) => jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok(),
    }
}

/// Reads the end of a wait from words such as "try again in 1m8.5s". An error inside a stream has no header for it.
fn wait_in(message: &str) -> Option<Timestamp> {
    static WAIT: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?:try again|retry) (?:in|after) ((?:[0-9.]+ ?(?:hours?|minutes?|seconds?|ms|[hms]) ?)+)").ok()
    });
    let wait: SignedDuration = WAIT.as_ref()?.captures(message)?.get(1)?.as_str().trim().parse().ok()?;
    Timestamp::now().checked_add(wait).ok()
}

/// The last three lines of a failed program's output, without stack frames.
pub fn output_tail(output: &Output, turn: &Turn) -> String {
    let text = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
    let text = turn.host.secrets.redact(&strip_ansi_escapes::strip_str(text));
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("at "));
    let mut last: Vec<String> = lines.rev().take(3).map(|line| one_line(line, 180)).collect();
    last.reverse();
    last.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_from_the_words() {
        for (words, millis) in [
            ("Please try again in 8s. Visit", 8000),
            ("Please try again in 1.378s.", 1378),
            ("Try again in 20ms", 20),
            ("try again in 1m8.5s", 68_500),
            ("Please retry after 9 seconds.", 9000),
        ] {
            let wait = SignedDuration::from_millis(millis);
            let before = Timestamp::now();
            let kind = Failure::from_provider(None, &format!("Rate limit reached. {words}"), None).kind;
            let FailureKind::RateLimited(Some(reset)) = kind else { panic!("{words}: {kind:?}") };
            assert!((before + wait..=Timestamp::now() + wait).contains(&reset), "{words}");
        }
        assert_eq!(wait_in("try again in a while"), None);
    }
}
