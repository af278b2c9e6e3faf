//! Builds a request in the form that one server accepts, and adapts that form when the server refuses it.

use reqwest::{Client, RequestBuilder, Url};
use serde_json::json;

use super::chat::CacheMarks;
use super::protocol::{Decoder, Request};
use super::{anthropic, chat, responses};
use crate::agent::builtin::format::WireFormat;
use crate::agent::{Failure, FailureKind};
use crate::config::Effort;
use crate::process::variable;

/// A key that spans several of Anthropic's workspaces must name one.
pub const WORKSPACE_HEADER: &str = "anthropic-workspace-id";
pub const WORKSPACE_VARIABLE: &str = "ANTHROPIC_WORKSPACE_ID";

pub struct Key {
    pub value: String,
    /// It is a bearer token even in Anthropic's format.
    pub is_token: bool,
}

/// Fields that some servers or models refuse, and that a request can do without.
const OPTIONAL_FIELDS: [&str; 4] = ["temperature", "stream_options", "include", "cache_control"];

/// A wire format, and what one server accepts of it.
#[derive(Clone)]
pub struct Dialect {
    pub wire: WireFormat,
    /// The optional fields that the server refuses.
    left_out: Vec<&'static str>,
    /// Anthropic requires a limit on output, and refuses one above the model's own.
    max_output_tokens: u32,
}

impl Dialect {
    pub fn new(wire: WireFormat, model: &str) -> Self {
        let left_out = if takes_temperature(model) { Vec::new() } else { vec!["temperature"] };
        Dialect { wire, left_out, max_output_tokens: 32_000 }
    }

    pub fn post(&self, client: &Client, base: &Url, key: Option<Key>, request: &Request) -> RequestBuilder {
        // Behind a router, Claude caches only what is marked, while other models need no marks.
        let needs_marks = request.model.contains("claude") && !self.left_out.contains(&"cache_control");
        let marks = if needs_marks { CacheMarks::Add } else { CacheMarks::Omit };
        let (path, mut body) = match self.wire {
            WireFormat::Anthropic => ("v1/messages", anthropic::body(request, self.max_output_tokens)),
            WireFormat::Chat => ("chat/completions", chat::body(request, marks)),
            WireFormat::Responses => ("responses", responses::body(request)),
        };
        if let Some(temperature) = request.temperature {
            let highest = if self.wire == WireFormat::Anthropic { 1.0 } else { 2.0 };
            body["temperature"] = json!((f64::from(temperature).clamp(0.0, highest) * 100.0).round() / 100.0);
        }
        if let Some(effort) = request.effort.map(Effort::name) {
            match self.wire {
                WireFormat::Anthropic => body["output_config"] = json!({"effort": effort}),
                WireFormat::Chat => body["reasoning_effort"] = json!(effort),
                WireFormat::Responses => body["reasoning"] = json!({"effort": effort}),
            }
        }
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|name, _| !self.left_out.contains(&name.as_str()));
        }
        let mut url = base.clone();
        let mut prefix = base.path().trim_end_matches('/');
        if self.wire == WireFormat::Anthropic {
            prefix = prefix.strip_suffix("/v1").unwrap_or(prefix);
        }
        url.set_path(&format!("{prefix}/{path}"));

        let mut post = client.post(url).json(&body);
        if self.wire == WireFormat::Anthropic {
            post = post.header("anthropic-version", "2023-06-01");
            if let Some(workspace) = variable(WORKSPACE_VARIABLE) {
                post = post.header(WORKSPACE_HEADER, workspace);
            }
        }
        match key {
            Some(key) if self.wire == WireFormat::Anthropic && !key.is_token => post.header("x-api-key", key.value),
            Some(key) => post.bearer_auth(key.value),
            None => post,
        }
    }

    pub fn decoder(&self) -> Box<dyn Decoder> {
        match self.wire {
            WireFormat::Anthropic => Box::<anthropic::StreamDecoder>::default(),
            WireFormat::Chat => Box::<chat::StreamDecoder>::default(),
            WireFormat::Responses => Box::new(responses::StreamDecoder),
        }
    }

    /// The dialect to try next, if the server's complaint is about something that can be changed.
    pub fn adapted_to(&self, failure: &Failure) -> Option<Dialect> {
        if !matches!(failure.kind, FailureKind::Failed | FailureKind::Unusable) {
            return None;
        }
        let words: Vec<&str> = failure.message.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let mut next = self.clone();
        if self.wire == WireFormat::Chat && failure.message.contains("v1/responses") {
            next.wire = WireFormat::Responses;
        } else if self.wire == WireFormat::Anthropic && words.contains(&"max_tokens") && self.max_output_tokens > 4000 {
            next.max_output_tokens /= 2;
        } else {
            let refused =
                OPTIONAL_FIELDS.into_iter().find(|field| words.contains(field) && !self.left_out.contains(field))?;
            next.left_out.push(refused);
        }
        Some(next)
    }
}

/// Claude after 4.6 and OpenAI's reasoning models refuse a temperature.
fn takes_temperature(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or(model).replace('.', "-");
    if name.contains("claude") {
        return ["claude-3", "-4-0", "-4-1", "-4-2025", "-4-5", "-4-6"].iter().any(|version| name.contains(version));
    }
    !matches!(name.as_bytes(), [b'g', b'p', b't', b'-', b'5'..=b'9', ..] | [b'o', b'1'..=b'9', ..])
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
