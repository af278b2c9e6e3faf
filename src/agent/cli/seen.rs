//! The state of a CLI's turn, which its stream reader keeps up to date.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::agent::{Failure, FailureKind, Usage};

const MOST_RETRIES: usize = 4;

/// What the events so far say about the turn.
#[derive(Default)]
pub struct Seen {
    pub is_read_only: bool,
    pub text: String,
    pub usage: Usage,
    /// The CLI has closed the turn in good order.
    pub finished: bool,
    pub failure: Option<Failure>,
    /// The CLI would go on retrying for minutes, so the turn is cut.
    pub hopeless: bool,
    /// The errors that the CLI has retried since it last made progress.
    pub retried: Vec<Failure>,
    /// Ids of the tool calls in progress, during which silence is no idleness.
    pub running: BTreeSet<String>,
    pub used_tools: bool,
    pub activity: Option<String>,
    /// The last event is a fragment or an echo, which would only bloat the transcript.
    pub is_noise: bool,
}

impl Seen {
    pub fn give_up(&mut self, failure: Failure) {
        (self.failure, self.hopeless) = (Some(failure), true);
    }

    /// The CLI is about to repeat a request. Left alone, it may do so for minutes, or wait for hours.
    pub fn retrying(&mut self, failure: Failure) {
        let give_up = match failure.kind {
            FailureKind::Unusable => true,
            // The wait is unknown, and no work is lost by leaving it to the runner.
            FailureKind::RateLimited(None) if !self.has_worked() => true,
            _ => self.retried.len() >= MOST_RETRIES,
        };
        self.running.clear();
        if give_up { self.give_up(failure) } else { self.retried.push(failure) }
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
