//! Tracks the state of a CLI's turn, as its reader learns it from the events.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::agent::failure::TurnProgress;
use crate::agent::{Failure, FailureKind, Usage};

/// How long a CLI may go on retrying before it has done any work.
const RETRY_LIMIT_AT_START: Duration = Duration::from_secs(30);
/// How long it may go on retrying once there is work to lose.
const RETRY_LIMIT_AFTER_WORK: Duration = Duration::from_secs(180);
/// A longer wait is the runner's to decide, as it may have another agent.
pub const MAX_RETRY_WAIT: SignedDuration = SignedDuration::from_mins(1);

/// What the events so far say about the turn.
#[derive(Default)]
pub struct TurnState {
    pub is_read_only: bool,
    pub text: String,
    /// The usage of this turn alone.
    pub usage: Usage,
    /// The usage of the conversation's earlier turns.
    pub earlier_usage: Usage,
    /// The CLI's id for the conversation.
    pub conversation_id: Option<String>,
    /// The conversation's size, if the CLI reports it.
    pub context_tokens: Option<u64>,
    /// The model's limit on that size, if the CLI reports it.
    pub context_window: Option<u64>,
    /// The CLI has reported the end of the turn.
    pub finished: bool,
    /// More events may follow although `finished` is set.
    pub may_continue: bool,
    pub failure: Option<Failure>,
    /// The CLI would go on retrying for minutes, so the turn is cut.
    pub has_given_up: bool,
    /// Set while the CLI is retrying without progress.
    pub retry: Option<Retry>,
    /// Ids of the tool calls in progress, during which silence doesn't count as idle time.
    pub running_tools: BTreeSet<String>,
    pub used_tools: bool,
    /// The latest tool call, until the progress display has shown it.
    pub activity: Option<String>,
    /// The last event is a fragment or an echo, which would only bloat the transcript.
    pub skip_in_transcript: bool,
}

pub struct Retry {
    since: Instant,
    pub last_failure: Failure,
}

impl TurnState {
    /// Whether the turn has ended and no more events will come.
    pub fn is_done(&self) -> bool {
        self.finished && !self.may_continue
    }

    pub fn give_up(&mut self, failure: Failure) {
        self.failure = Some(failure);
        self.has_given_up = true;
    }

    /// Notes that the CLI is about to repeat a request, and gives up if that would take too long.
    pub fn note_retry(&mut self, failure: Failure) {
        let earlier = self.retry.take();
        let since = earlier.as_ref().map_or_else(Instant::now, |retry| retry.since);
        let limit = if self.has_worked() { RETRY_LIMIT_AFTER_WORK } else { RETRY_LIMIT_AT_START };
        let give_up = match failure.kind {
            // The first retry may come with a refreshed login.
            FailureKind::Unusable => earlier.is_some_and(|retry| retry.last_failure.kind == FailureKind::Unusable),
            // The wait is unknown, and no work is lost by leaving it to the runner.
            FailureKind::RateLimited(None) if !self.has_worked() => true,
            FailureKind::RateLimited(Some(reset)) if reset.duration_since(Timestamp::now()) > MAX_RETRY_WAIT => true,
            _ => since.elapsed() > limit,
        };
        self.running_tools.clear();
        if give_up {
            self.give_up(failure);
        } else {
            self.retry = Some(Retry { since, last_failure: failure });
        }
    }

    /// Takes the conversation's id from `field`, if that holds one.
    pub fn note_conversation_id(&mut self, field: &Value) {
        if self.conversation_id.is_none() {
            self.conversation_id = field.as_str().map(String::from);
        }
    }

    pub fn has_worked(&self) -> bool {
        self.used_tools || self.usage.tokens() > 0
    }

    pub fn progress(&self) -> TurnProgress {
        if self.has_worked() { TurnProgress::Started } else { TurnProgress::NotStarted }
    }

    pub fn note_tool_call(&mut self, tool: &str, input: &Value) {
        let subject =
            ["command", "file_path", "filePath", "path", "pattern"].iter().find_map(|key| input[key].as_str());
        self.used_tools = true;
        self.activity = Some(format!("{tool} {}", subject.unwrap_or("")));
    }
}
