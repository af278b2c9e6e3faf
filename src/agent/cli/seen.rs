//! The state of a CLI's turn, which its stream reader keeps up to date.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::agent::{Failure, FailureKind, Usage};

/// How long a CLI may go on retrying, before and after it has done any work.
const PATIENCE: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(180)];
/// A longer wait is the runner's to decide, as it may have another agent.
pub const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(1);

/// What the events so far say about the turn.
#[derive(Default)]
pub struct Seen {
    pub is_read_only: bool,
    pub text: String,
    /// Of this turn alone.
    pub usage: Usage,
    /// Of the conversation's earlier turns.
    pub earlier: Usage,
    /// The CLI's id for the conversation.
    pub thread: Option<String>,
    /// The conversation's size and the model's limit on it, in tokens, where the CLI tells them.
    pub context: Option<u64>,
    pub window: Option<u64>,
    /// The CLI has closed the turn in good order.
    pub finished: bool,
    /// It is finished, but no event says that nothing more will come.
    pub may_go_on: bool,
    pub failure: Option<Failure>,
    /// The CLI would go on retrying for minutes, so the turn is cut.
    pub hopeless: bool,
    /// Since when the CLI has been retrying without progress, and the last error.
    pub retried: Option<(Instant, Failure)>,
    /// Ids of the tool calls in progress, during which silence is no idleness.
    pub running: BTreeSet<String>,
    pub used_tools: bool,
    pub activity: Option<String>,
    /// The last event is a fragment or an echo, which would only bloat the transcript.
    pub is_noise: bool,
}

impl Seen {
    pub fn give_up(&mut self, failure: Failure) {
        self.failure = Some(failure);
        self.hopeless = true;
    }

    /// The CLI is about to repeat a request. Left alone, it may do so for minutes, or wait for hours.
    pub fn retrying(&mut self, failure: Failure) {
        let earlier = self.retried.take();
        let since = earlier.as_ref().map_or_else(Instant::now, |(since, _)| *since);
        let give_up = match failure.kind {
            // The first retry may come with a refreshed login.
            FailureKind::Unusable => earlier.is_some_and(|(_, last)| last.kind == FailureKind::Unusable),
            // The wait is unknown, and no work is lost by leaving it to the runner.
            FailureKind::RateLimited(None) if !self.has_worked() => true,
            FailureKind::RateLimited(Some(reset)) if reset.duration_since(Timestamp::now()) > LONGEST_WAIT => true,
            _ => since.elapsed() > PATIENCE[usize::from(self.has_worked())],
        };
        self.running.clear();
        if give_up { self.give_up(failure) } else { self.retried = Some((since, failure)) }
    }

    /// Takes the conversation's id from `field`, if that holds one.
    pub fn note_thread(&mut self, field: &Value) {
        if self.thread.is_none() {
            self.thread = field.as_str().map(String::from);
        }
    }

    pub fn has_worked(&self) -> bool {
        self.used_tools || self.usage.tokens() > 0
    }

    pub fn announce(&mut self, tool: &str, input: &Value) {
        let subject =
            ["command", "file_path", "filePath", "path", "pattern"].iter().find_map(|key| input[key].as_str());
        self.used_tools = true;
        self.activity = Some(format!("{tool} {}", subject.unwrap_or("")));
    }
}
