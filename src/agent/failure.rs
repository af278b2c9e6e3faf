//! Tells what kind of failure an error is. Only error events come here, never a tool's output.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::{Failure, FailureKind, Turn};
use crate::process::{Ending, Output};
use crate::text::one_line;

const LONGEST_MESSAGE: usize = 600;
const REFUSED: &str = "the model refused to answer";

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
/// These come with status 400 or 429, but neither a smaller prompt nor waiting fixes them.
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
/// For errors that come without a status.
const BY_WORDS: &[(FailureKind, &[&str])] = &[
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

impl Failure {
    pub(super) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Failure { kind, message: message.into() }
    }

    /// A provider's error, from its HTTP status if that is known, and its code and message.
    pub(super) fn of_provider(status: Option<u64>, message: &str, reset: Option<Timestamp>) -> Self {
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
            None => BY_WORDS.iter().find(|(_, phrases)| says(phrases)).map_or(FailureKind::Failed, |(kind, _)| *kind),
        };
        let reset = reset.or_else(|| wait_in(&lower));
        let kind = if kind == FailureKind::RateLimited(None) { FailureKind::RateLimited(reset) } else { kind };
        match status.map(|status| status.to_string()).filter(|status| !message.contains(status)) {
            Some(status) => Failure::new(kind, format!("HTTP {status}: {message}")),
            None => Failure::new(kind, message),
        }
    }

    /// What it means that a turn ended in this way, if the runner ended it.
    pub(super) fn of_ending(ending: Ending, turn: &Turn, idle: Option<Duration>) -> Option<Self> {
        let spell = |time: Duration| humantime::format_duration(Duration::from_secs(time.as_secs().max(1)));
        let (kind, message) = match ending {
            Ending::Exited(_) | Ending::Cut => return None,
            Ending::Stopped => (FailureKind::Stopped, "the run was stopped".to_owned()),
            Ending::TimedOut => (FailureKind::TimedOut, format!("the turn timed out after {}", spell(turn.limit))),
            Ending::Idle => {
                let silence = spell(idle.unwrap_or_default());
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

    /// The same model would refuse again, but the next agent may not.
    pub(super) fn refused(why: &str) -> Self {
        Failure::new(FailureKind::Unusable, format!("{REFUSED}. {why}").trim_end())
    }

    /// For a turn that went on with a conversation, which may itself be what doesn't fit or is turned down.
    /// If the fault lies elsewhere, a fresh turn will show it.
    pub(super) fn given_conversation(self, has_worked: bool) -> Self {
        match self.kind {
            FailureKind::Failed if has_worked => self,
            FailureKind::Failed | FailureKind::ContextOverflow => {
                Failure { kind: FailureKind::ConversationLost, ..self }
            }
            _ => self,
        }
    }

    /// Whether a conversation that ended in this way is sound.
    pub(super) fn spares_conversation(&self) -> bool {
        use FailureKind::*;
        matches!(self.kind, Overloaded | Silent | RateLimited(_) | OverBudget | Stopped)
    }

    /// A provider that turns down the very first request, for no known reason, will do so again.
    pub(super) fn given_progress(self, has_worked: bool) -> Self {
        match self.kind {
            FailureKind::Failed if !has_worked => Failure { kind: FailureKind::Unusable, ..self },
            _ => self,
        }
    }

    /// Fit to be shown: one bounded line without secrets, and `remedy` if only a person can fix it.
    pub(super) fn presented(self, turn: &Turn, remedy: &str) -> Self {
        let cause = one_line(&turn.host.secrets.redact(&self.message), LONGEST_MESSAGE);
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

/// A limit that is reported inside a stream has its wait only in words, such as "try again in 1m8.5s".
fn wait_in(message: &str) -> Option<Timestamp> {
    static WAIT: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?:try again|retry) (?:in|after) ((?:[0-9.]+ ?(?:hours?|minutes?|seconds?|ms|[hms]) ?)+)").ok()
    });
    let wait: SignedDuration = WAIT.as_ref()?.captures(message)?.get(1)?.as_str().trim().parse().ok()?;
    Timestamp::now().checked_add(wait).ok()
}

/// The end of what a failed program said, without stack frames.
pub fn last_words(output: &Output, turn: &Turn) -> String {
    let said = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
    let said = turn.host.secrets.redact(&strip_ansi_escapes::strip_str(said));
    let telling = said.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("at "));
    let mut last: Vec<String> = telling.rev().take(3).map(|line| one_line(line, 180)).collect();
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
            let kind = Failure::of_provider(None, &format!("Rate limit reached. {words}"), None).kind;
            let FailureKind::RateLimited(Some(reset)) = kind else { panic!("{words}: {kind:?}") };
            assert!((before + wait..=Timestamp::now() + wait).contains(&reset), "{words}");
        }
        assert_eq!(wait_in("try again in a while"), None);
    }
}
