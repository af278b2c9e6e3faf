//! What all wire formats share: the content of a request, the reader of a reply, and the shapes of errors.

use serde_json::Value;

use crate::agent::Failure;
use crate::agent::builtin::history::{Answer, Round};
use crate::agent::builtin::tools::Tool;
use crate::agent::json::text;
use crate::config::Effort;

pub struct Request<'a> {
    pub model: &'a str,
    pub system: &'a str,
    pub prompt: &'a str,
    pub rounds: &'a [Round],
    pub tools: &'static [Tool],
    pub temperature: Option<f32>,
    pub effort: Option<Effort>,
}

/// Builds an answer from the events of one reply.
pub trait Decoder {
    fn read(&mut self, event: &Value, answer: &mut Answer) -> Result<(), Failure>;
}

/// The message and the codes of an error, in any of the shapes that servers use.
pub fn describe_error(body: &Value) -> String {
    let error = if body["error"].is_null() { body } else { &body["error"] };
    let message = error.as_str().or(error["message"].as_str()).map_or_else(|| error.to_string(), String::from);
    let codes = [&error["details"]["error_code"], &error["code"], &error["param"], &error["type"]];
    let codes: Vec<&str> = codes.into_iter().filter_map(Value::as_str).collect();
    if codes.is_empty() { message } else { format!("{message} ({})", codes.join(", ")) }
}

/// About how many bytes an event adds to the answer, in any of the formats.
pub fn text_bytes_in(event: &Value) -> usize {
    fn size(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(size).sum(),
            Value::Object(fields) => fields.values().map(size).sum(),
            other => text(other).len(),
        }
    }
    ["delta", "content_block", "choices"].iter().map(|field| size(&event[field])).sum()
}

/// An error inside a reply that began with status 200.
pub fn stream_error(event: &Value) -> Failure {
    Failure::from_provider(event["error"]["code"].as_u64(), &describe_error(event), None)
}
