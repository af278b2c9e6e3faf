//! Speaks the Chat Completions API, as OpenAI, OpenRouter, Ollama, llama.cpp and vLLM serve it.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::protocol::{Decoder, Request, stream_error};
use crate::agent::builtin::history::{Answer, StopReason, ToolCall};
use crate::agent::json::{items, text};
use crate::agent::{Failure, Usage};

/// Whether a request marks the messages that the server should cache.
#[derive(Clone, Copy, PartialEq)]
pub enum CacheMarks {
    Add,
    Omit,
}

pub fn body(request: &Request, marks: CacheMarks) -> Value {
    let text_message = |role: &str, text: &str| json!({"role": role, "content": text});
    let mut messages = vec![text_message("system", request.system), text_message("user", request.prompt)];
    for round in request.rounds {
        messages.push(assistant_message(&round.answer));
        for (call, outcome) in round.results() {
            messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": outcome.text}));
        }
        messages.extend(round.note.as_deref().map(|note| text_message("user", note)));
    }
    if marks == CacheMarks::Add {
        // The last mark writes the cache, and the one before finds what the previous request wrote.
        let previous = messages.iter().rposition(|message| message["role"] == "assistant").map_or(0, |at| at - 1);
        for position in BTreeSet::from([0, previous, messages.len() - 1]) {
            let content = &mut messages[position]["content"];
            *content = json!([{"type": "text", "text": content.take(), "cache_control": {"type": "ephemeral"}}]);
        }
    }
    let tools = request.tools.iter().map(|tool| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema()});
        json!({"type": "function", "function": function})
    });
    json!({
        "model": request.model,
        "stream": true,
        "stream_options": {"include_usage": true},
        "tools": tools.collect::<Vec<_>>(),
        "messages": messages,
    })
}

fn assistant_message(answer: &Answer) -> Value {
    // Some servers refuse a message with neither text nor calls.
    let content = if answer.text.trim().is_empty() && answer.calls.is_empty() { "…" } else { &answer.text };
    let mut message = json!({"role": "assistant", "content": content});
    let calls = answer.calls.iter().map(|call| {
        let function = json!({"name": call.name, "arguments": call.input().to_string()});
        let mut entry = json!({"id": call.id, "type": "function", "function": function});
        if !call.extra.is_null() {
            entry["extra_content"] = call.extra.clone();
        }
        entry
    });
    if !answer.calls.is_empty() {
        message["tool_calls"] = calls.collect();
    }
    if !answer.reasoning.is_empty() {
        message["reasoning_content"] = json!(answer.reasoning);
    }
    if !answer.native.is_empty() {
        message["reasoning_details"] = json!(answer.native);
    }
    message
}

#[derive(Default)]
pub struct StreamDecoder {
    /// For each `index` in the stream, the position in the answer's calls that it now refers to.
    positions: HashMap<u64, usize>,
    /// A refusal has a field of its own, and ends like any other reply.
    refused: bool,
}

impl Decoder for StreamDecoder {
    fn read(&mut self, event: &Value, answer: &mut Answer) -> Result<(), Failure> {
        if !event["error"].is_null() {
            return Err(stream_error(event));
        }
        if event["usage"].is_object() {
            let fields = [
                "/prompt_tokens",
                "/prompt_tokens_details/cached_tokens",
                "/prompt_tokens_details/cache_write_tokens",
                "/completion_tokens",
            ];
            answer.usage = Usage::read_inclusive(&event["usage"], fields);
            answer.usage.cost_usd = event["usage"]["cost"].as_f64().filter(|cost| *cost >= 0.0);
        }
        let choice = &event["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        answer.text += text(&delta["content"]);
        answer.text += text(&delta["refusal"]);
        self.refused |= !text(&delta["refusal"]).is_empty();
        answer.reasoning += text(&delta["reasoning_content"]);
        let encrypted =
            items(&delta["reasoning_details"]).iter().filter(|detail| detail["type"] == "reasoning.encrypted");
        answer.native.extend(encrypted.cloned());
        for piece in items(&delta["tool_calls"]) {
            self.extend(piece, &mut answer.calls);
        }
        match text(&choice["finish_reason"]) {
            "" | "error" => {}
            _ if self.refused => answer.stop_reason = Some(StopReason::Refused),
            "length" => answer.stop_reason = Some(StopReason::Truncated),
            "content_filter" => answer.stop_reason = Some(StopReason::Refused),
            _ => answer.stop_reason = Some(StopReason::Complete),
        }
        Ok(())
    }
}

impl StreamDecoder {
    /// Some servers give every call the same index, or none, so a new id also starts a new call.
    fn extend(&mut self, piece: &Value, calls: &mut Vec<ToolCall>) {
        let index = piece["index"].as_u64().unwrap_or(0);
        let id = text(&piece["id"]);
        let function = &piece["function"];
        let name = text(&function["name"]);
        let continues = |position: &usize| {
            calls.get(*position).is_some_and(|call| id.is_empty() || name.is_empty() || call.id == id)
        };
        let position = self.positions.get(&index).copied().filter(continues).unwrap_or(calls.len());
        if position == calls.len() {
            calls.push(ToolCall { id: id.into(), extra: piece["extra_content"].clone(), ..ToolCall::default() });
            self.positions.insert(index, position);
        }
        let Some(call) = calls.get_mut(position) else { return };
        if !name.is_empty() {
            call.name = name.into();
        }
        match &function["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments += more,
            whole => call.arguments = whole.to_string(),
        }
    }
}
