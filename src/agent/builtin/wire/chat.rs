//! Chat Completions, as OpenAI, OpenRouter, Ollama, llama.cpp and vLLM serve it.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::{Decoder, Request, items, stream_error, text};
use crate::agent::builtin::history::{Answer, Call, End};
use crate::agent::{Failure, Usage};

pub fn body(request: &Request, marks_cache: bool) -> Value {
    let say = |role: &str, text: &str| json!({"role": role, "content": text});
    let mut messages = vec![say("system", request.system), say("user", request.prompt)];
    for round in request.rounds {
        messages.push(message(&round.answer));
        for (call, outcome) in round.results() {
            messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": outcome.text}));
        }
        messages.extend(round.note.as_deref().map(|note| say("user", note)));
    }
    if marks_cache {
        // The last mark writes the cache, and the one before finds what the previous request wrote.
        let previous = messages.iter().rposition(|message| message["role"] == "assistant").map_or(0, |at| at - 1);
        for place in BTreeSet::from([0, previous, messages.len() - 1]) {
            let content = &mut messages[place]["content"];
            *content = json!([{"type": "text", "text": content.take(), "cache_control": {"type": "ephemeral"}}]);
        }
    }
    let tools = request.tools.iter().map(|tool| {
        let function = json!({"name": tool.name, "description": tool.purpose, "parameters": tool.schema()});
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

fn message(answer: &Answer) -> Value {
    // Some servers refuse a message with neither text nor calls.
    let said = if answer.text.trim().is_empty() && answer.calls.is_empty() { "…" } else { &answer.text };
    let mut message = json!({"role": "assistant", "content": said});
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
pub struct Stream {
    /// The place among the answer's calls that each index now stands for.
    places: HashMap<u64, usize>,
    /// A refusal has a field of its own, and ends like any other reply.
    refused: bool,
}

impl Decoder for Stream {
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
        let sealed = items(&delta["reasoning_details"]).iter().filter(|it| it["type"] == "reasoning.encrypted");
        answer.native.extend(sealed.cloned());
        items(&delta["tool_calls"]).iter().for_each(|piece| self.extend(piece, &mut answer.calls));
        match text(&choice["finish_reason"]) {
            "" | "error" => {}
            _ if self.refused => answer.end = Some(End::Refused),
            "length" => answer.end = Some(End::Truncated),
            "content_filter" => answer.end = Some(End::Refused),
            _ => answer.end = Some(End::Complete),
        }
        Ok(())
    }
}

impl Stream {
    /// Some servers give every call the same index, or none, so a new id also starts a new call.
    fn extend(&mut self, piece: &Value, calls: &mut Vec<Call>) {
        let index = piece["index"].as_u64().unwrap_or(0);
        let id = text(&piece["id"]);
        let function = &piece["function"];
        let name = text(&function["name"]);
        let continues =
            |place: &usize| calls.get(*place).is_some_and(|call| id.is_empty() || name.is_empty() || call.id == id);
        let place = self.places.get(&index).copied().filter(continues).unwrap_or(calls.len());
        if place == calls.len() {
            calls.push(Call { id: id.into(), extra: piece["extra_content"].clone(), ..Call::default() });
            self.places.insert(index, place);
        }
        let Some(call) = calls.get_mut(place) else { return };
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
