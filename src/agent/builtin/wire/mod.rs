//! The wire formats. Each writes a request and reads the events of a reply.

mod anthropic;
mod chat;
mod responses;

use reqwest::{Client, RequestBuilder, Url};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::history::{Answer, Round};
use super::tools::Tool;
use crate::agent::json::{items, text};
use crate::agent::{Failure, FailureKind, variable};
use crate::config::Effort;

/// A key that spans several of Anthropic's workspaces must name one.
pub const WORKSPACE_HEADER: &str = "anthropic-workspace-id";
pub const WORKSPACE_VARIABLE: &str = "ANTHROPIC_WORKSPACE_ID";

pub struct Key {
    pub value: String,
    /// It is a bearer token even in Anthropic's format.
    pub is_token: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wire {
    Anthropic,
    Chat,
    Responses,
}

pub struct Request<'a> {
    pub model: &'a str,
    pub system: &'a str,
    pub prompt: &'a str,
    pub rounds: &'a [Round],
    pub tools: &'static [Tool],
    pub temperature: Option<f32>,
    pub effort: Option<Effort>,
}

pub trait Decoder {
    fn read(&mut self, event: &Value, answer: &mut Answer) -> Result<(), Failure>;
}

/// Fields that some servers or models refuse, and that a request can do without.
const OPTIONAL: [&str; 4] = ["temperature", "stream_options", "include", "cache_control"];

/// A wire format, and what one server takes of it.
#[derive(Clone)]
pub struct Dialect {
    pub wire: Wire,
    left_out: Vec<&'static str>,
    /// Anthropic requires a limit on output, and refuses one above the model's own.
    most_output: u32,
}

impl Dialect {
    pub fn new(wire: Wire, model: &str) -> Self {
        Dialect {
            wire,
            left_out: Vec::from_iter((!takes_temperature(model)).then_some("temperature")),
            most_output: 32_000,
        }
    }

    pub fn post(&self, client: &Client, base: &Url, key: Option<Key>, request: &Request) -> RequestBuilder {
        // Behind a router, Claude caches only what is marked, while other models need no marks.
        let marks = request.model.contains("claude") && !self.left_out.contains(&"cache_control");
        let (path, mut body) = match self.wire {
            Wire::Anthropic => ("v1/messages", anthropic::body(request, self.most_output)),
            Wire::Chat => ("chat/completions", chat::body(request, marks)),
            Wire::Responses => ("responses", responses::body(request)),
        };
        if let Some(temperature) = request.temperature {
            let highest = if self.wire == Wire::Anthropic { 1.0 } else { 2.0 };
            body["temperature"] = json!((f64::from(temperature).clamp(0.0, highest) * 100.0).round() / 100.0);
        }
        if let Some(effort) = request.effort.map(Effort::name) {
            match self.wire {
                Wire::Anthropic => body["output_config"] = json!({"effort": effort}),
                Wire::Chat => body["reasoning_effort"] = json!(effort),
                Wire::Responses => body["reasoning"] = json!({"effort": effort}),
            }
        }
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|name, _| !self.left_out.contains(&name.as_str()));
        }
        let mut url = base.clone();
        let folder = base.path().trim_end_matches('/');
        let folder = folder.strip_suffix("/v1").filter(|_| self.wire == Wire::Anthropic).unwrap_or(folder);
        url.set_path(&format!("{folder}/{path}"));

        let mut post = client.post(url).json(&body);
        if self.wire == Wire::Anthropic {
            post = post.header("anthropic-version", "2023-06-01");
            if let Some(workspace) = variable(WORKSPACE_VARIABLE) {
                post = post.header(WORKSPACE_HEADER, workspace);
            }
        }
        match key {
            Some(key) if self.wire == Wire::Anthropic && !key.is_token => post.header("x-api-key", key.value),
            Some(key) => post.bearer_auth(key.value),
            None => post,
        }
    }

    pub fn decoder(&self) -> Box<dyn Decoder> {
        match self.wire {
            Wire::Anthropic => Box::<anthropic::Stream>::default(),
            Wire::Chat => Box::<chat::Stream>::default(),
            Wire::Responses => Box::new(responses::Stream),
        }
    }

    /// The dialect to try next, if the server's complaint is about something that can be changed.
    pub fn adapted_to(&self, failure: &Failure) -> Option<Dialect> {
        let mut next = self.clone();
        let names =
            |field: &str| failure.message.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == field);
        if !matches!(failure.kind, FailureKind::Failed | FailureKind::Unusable) {
            return None;
        } else if self.wire == Wire::Chat && failure.message.contains("v1/responses") {
            next.wire = Wire::Responses;
        } else if self.wire == Wire::Anthropic && names("max_tokens") && self.most_output > 4000 {
            next.most_output /= 2;
        } else {
            next.left_out.push(OPTIONAL.into_iter().find(|field| names(field) && !self.left_out.contains(field))?);
        }
        Some(next)
    }
}

/// Claude after 4.6 and OpenAI's reasoning models refuse one.
fn takes_temperature(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or(model).replace('.', "-");
    let any = |marks: &[&str]| marks.iter().any(|mark| name.contains(mark));
    match name.as_bytes() {
        _ if name.contains("claude") => any(&["claude-3", "-4-0", "-4-1", "-4-2025", "-4-5", "-4-6"]),
        [b'g', b'p', b't', b'-', b'5'..=b'9', ..] | [b'o', b'1'..=b'9', ..] => false,
        _ => true,
    }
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
pub fn added_by(event: &Value) -> usize {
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
fn stream_error(event: &Value) -> Failure {
    Failure::of_provider(event["error"]["code"].as_u64(), &describe_error(event), None)
}

#[cfg(test)]
mod tests {
    use super::takes_temperature;

    #[test]
    fn reasoning_models_get_no_temperature() {
        for model in ["claude-sonnet-5-6", "anthropic/claude-opus-4.7", "gpt-6.2-sol", "openai/gpt-5", "o3"] {
            assert!(!takes_temperature(model), "{model}");
        }
        for model in ["claude-haiku-4-5", "anthropic/claude-sonnet-4.6", "gpt-4.1", "gpt-oss-20b", "olmo2", "qwen3"] {
            assert!(takes_temperature(model), "{model}");
        }
    }
}
