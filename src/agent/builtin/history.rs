//! Holds a conversation independently of any provider's format, and shortens it when it grows too large.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::format::WireFormat;
use crate::agent::{Conversation, Usage};
use crate::process::Secrets;
use crate::text::clip;

const DROPPED: &str = "[dropped to save room]";

/// One reply of the model.
#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The reply as the provider wants it back, with its signed reasoning. If this is empty, it is
    /// rebuilt from the other fields.
    pub native: Vec<Value>,
    /// Reasoning in the clear, which some Chat Completions servers want back.
    pub reasoning: String,
    #[serde(skip)]
    pub usage: Usage,
    /// `None` until the stream says that the reply is whole.
    #[serde(skip)]
    pub stop_reason: Option<StopReason>,
    /// Why the model refused, where the provider says so apart from the text.
    #[serde(skip)]
    pub refusal_reason: String,
}

/// Why the model stopped writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    Complete,
    /// It hit the limit on output.
    Truncated,
    Refused,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
    /// Google's signature on a call, which must go back with it.
    pub extra: Value,
}

impl ToolCall {
    pub fn parse(&self) -> serde_json::Result<serde_json::Map<String, Value>> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }

    /// The arguments to send back. Malformed ones become `{}`, because servers refuse a history that has any.
    pub fn input(&self) -> Value {
        self.parse().map_or(json!({}), Value::Object)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
}

/// One reply of the model, and what was sent back to it. The field names are a stored format.
#[derive(Serialize, Deserialize)]
pub struct Round {
    pub answer: Answer,
    /// One result for each call.
    pub outcomes: Vec<ToolResult>,
    /// What the runner says to the model afterwards, such as the next turn's prompt.
    pub note: Option<String>,
}

impl Round {
    pub fn results(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        self.answer.calls.iter().zip(&self.outcomes)
    }

    fn size(&self) -> usize {
        let calls: usize = self.results().map(|(call, outcome)| call.arguments.len() + outcome.text.len()).sum();
        calls + self.answer.text.len() + self.answer.reasoning.len() + self.note.as_ref().map_or(0, String::len)
    }

    /// Cuts each text, argument and result to about `kept` characters.
    fn abridge(&mut self, kept: usize) {
        let abridge = |text: &mut String| {
            if text.chars().nth(kept + 2 * DROPPED.len()).is_some() {
                *text = format!("{} {DROPPED}", clip(text, kept));
            }
        };
        abridge(&mut self.answer.text);
        abridge(&mut self.answer.reasoning);
        for outcome in &mut self.outcomes {
            abridge(&mut outcome.text);
        }
        for call in &mut self.answer.calls {
            let mut input = call.parse().unwrap_or_default();
            for value in input.values_mut() {
                if let Value::String(text) = value {
                    abridge(text);
                }
            }
            call.arguments = Value::Object(input).to_string();
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct History {
    /// The first turn's prompt.
    pub prompt: String,
    pub rounds: Vec<Round>,
    /// The format of the answers' `native` parts.
    pub wire: WireFormat,
    /// Some of its text has been cut to save room.
    pub is_abridged: bool,
}

impl History {
    pub fn new(prompt: &str, wire: WireFormat) -> Self {
        History { prompt: prompt.into(), rounds: Vec::new(), wire, is_abridged: false }
    }

    /// Loads an earlier turn's conversation, and adds `message` at its end.
    pub fn resume(conversation: &Conversation, message: &str) -> Option<Self> {
        let mut history = History::deserialize(&conversation.0).ok()?;
        let note = &mut history.rounds.last_mut()?.note;
        *note = Some(note.take().map_or(message.into(), |earlier| format!("{earlier}\n\n{message}")));
        Some(history)
    }

    /// Redacts the whole history. Tool output is redacted already, but the model may have written a secret itself.
    pub fn save(&self, secrets: &Secrets) -> Option<Conversation> {
        let mut saved = serde_json::to_value(self).ok()?;
        secrets.redact_within(&mut saved, "wire");
        Some(Conversation(saved))
    }

    /// Prepares for a request in this format, by dropping the parts that are in another one.
    pub fn convert_to(&mut self, wire: WireFormat) {
        if self.wire != wire {
            self.wire = wire;
            self.drop_native();
        }
    }

    fn drop_native(&mut self) {
        for round in &mut self.rounds {
            round.answer.native.clear();
        }
    }

    /// The size in bytes, without the first prompt.
    pub fn size(&self) -> usize {
        self.rounds.iter().map(Round::size).sum()
    }

    /// Halves the size, oldest rounds first, and returns whether it saved at least a tenth. One large step costs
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
        self.drop_native();
        self.is_abridged = true;
        self.size() < before - before / 10
    }
}
