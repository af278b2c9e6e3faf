//! The conversation of one turn, in no provider's format, and how it is made to fit.

use serde_json::{Value, json};

use crate::agent::Usage;
use crate::text::clip;

const DROPPED: &str = "[dropped to save room]";

/// One reply of the model.
#[derive(Default)]
pub struct Answer {
    pub text: String,
    pub calls: Vec<Call>,
    /// The reply as the provider wants it back, with its signed reasoning. Empty: rebuild it from the rest.
    pub native: Vec<Value>,
    /// Reasoning in the clear, which some Chat Completions servers want back.
    pub reasoning: String,
    pub usage: Usage,
    /// `None` until the stream says that the reply is whole.
    pub end: Option<End>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Complete,
    /// It hit the limit on output.
    Truncated,
    Refused,
}

#[derive(Default)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, so perhaps not JSON.
    pub arguments: String,
    /// Google's signature on a call, which must go back with it.
    pub extra: Value,
}

impl Call {
    pub fn parse(&self) -> serde_json::Result<serde_json::Map<String, Value>> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }

    /// For sending back: servers refuse a history that holds malformed arguments.
    pub fn input(&self) -> Value {
        self.parse().map_or(json!({}), Value::Object)
    }
}

pub struct Outcome {
    pub text: String,
    pub is_error: bool,
}

pub struct Round {
    pub answer: Answer,
    /// One for each call.
    pub outcomes: Vec<Outcome>,
    /// What the runner says to the model afterwards.
    pub note: Option<&'static str>,
}

impl Round {
    pub fn results(&self) -> impl Iterator<Item = (&Call, &Outcome)> {
        self.answer.calls.iter().zip(&self.outcomes)
    }

    fn size(&self) -> usize {
        let calls: usize = self.results().map(|(call, outcome)| call.arguments.len() + outcome.text.len()).sum();
        calls + self.answer.text.len() + self.answer.reasoning.len()
    }

    /// Leaves what was called and how its output began.
    fn abridge(&mut self, kept: usize) {
        let abridge = |text: &mut String| {
            if text.chars().nth(kept + 2 * DROPPED.len()).is_some() {
                *text = format!("{} {DROPPED}", clip(text, kept));
            }
        };
        abridge(&mut self.answer.text);
        abridge(&mut self.answer.reasoning);
        self.outcomes.iter_mut().for_each(|outcome| abridge(&mut outcome.text));
        for call in &mut self.answer.calls {
            let mut input = call.parse().unwrap_or_default();
            input.values_mut().for_each(|value| {
                if let Value::String(text) = value {
                    abridge(text)
                }
            });
            call.arguments = Value::Object(input).to_string();
        }
    }
}

#[derive(Default)]
pub struct History {
    pub rounds: Vec<Round>,
}

impl History {
    /// In bytes, without the prompt.
    pub fn size(&self) -> usize {
        self.rounds.iter().map(Round::size).sum()
    }

    /// Halves the size, oldest rounds first, and says whether that gained much. One large step costs
    /// one cache miss, where many small ones would cost one each.
    pub fn halve(&mut self) -> bool {
        let before = self.size();
        let mut size = before;
        let Some((newest, older)) = self.rounds.split_last_mut() else { return false };
        for round in older {
            if size > before / 2 {
                size -= round.size();
                round.abridge(80);
                size += round.size();
            }
        }
        // The model has not yet seen the newest output, so that is cut only when it is the bulk.
        if size > before / 4 * 3 {
            let longest = newest.outcomes.iter().map(|outcome| outcome.text.chars().count()).max().unwrap_or(0);
            newest.abridge((longest / 2).max(200));
        }
        // Signed reasoning is valid only after the very history that it was made for.
        self.rounds.iter_mut().for_each(|round| round.answer.native.clear());
        self.size() < before - before / 10
    }
}
