//! Speaks Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::protocol::{Decoder, Request, stream_error};
use crate::agent::Failure;
use crate::agent::builtin::history::{Answer, StopReason, ToolCall};
use crate::agent::json::{items, text};

pub fn body(request: &Request, max_output_tokens: u32) -> Value {
    let mut messages = vec![("user", vec![text_block(request.prompt)])];
    for round in request.rounds {
        messages.push(("assistant", content(&round.answer)));
        let results = round.results().map(|(call, result)| {
            json!({"type": "tool_result", "tool_use_id": call.id, "content": result.text, "is_error": result.is_error})
        });
        messages.push(("user", results.chain(round.note.as_deref().map(text_block)).collect()));
    }
    // The last mark writes the cache, and the one before finds what the previous request wrote.
    let mark = json!({"type": "ephemeral"});
    let last_user_messages = messages.iter_mut().rev().step_by(2).take(2);
    for block in last_user_messages.filter_map(|(_, content)| content.last_mut()) {
        block["cache_control"] = mark.clone();
    }
    let messages = messages.into_iter().map(|(role, content)| json!({"role": role, "content": content}));
    let tools = request.tools.iter();
    let tools =
        tools.map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema()}));
    json!({
        "model": request.model,
        "max_tokens": max_output_tokens,
        "stream": true,
        "system": [{"type": "text", "text": request.system, "cache_control": mark}],
        "tools": tools.collect::<Vec<_>>(),
        "messages": messages.collect::<Vec<_>>(),
    })
}

fn content(answer: &Answer) -> Vec<Value> {
    if !answer.native.is_empty() {
        return answer.native.clone();
    }
    // The API refuses blank text, and a message without content.
    let mut blocks = Vec::new();
    if !answer.text.trim().is_empty() && answer.text != "…" {
        blocks.push(text_block(&answer.text));
    } else if answer.calls.is_empty() {
        blocks.push(text_block("…"));
    }
    for call in &answer.calls {
        blocks.push(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input()}));
    }
    blocks
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[derive(Default)]
pub struct StreamDecoder {
    /// The content blocks so far, by index.
    blocks: BTreeMap<u64, PartialBlock>,
}

struct PartialBlock {
    fields: Map<String, Value>,
    /// The JSON text of a tool call's input.
    input: String,
}

impl Decoder for StreamDecoder {
    fn read(&mut self, event: &Value, answer: &mut Answer) -> Result<(), Failure> {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "error" => return Err(stream_error(event)),
            "message_start" => answer.usage.update_from_anthropic(&event["message"]["usage"]),
            "content_block_start" => self.open(index, &event["content_block"]),
            "content_block_delta" => self.extend(index, &event["delta"]),
            "message_delta" => self.close(&event["delta"], &event["usage"], answer),
            "message" => {
                for (index, block) in (0..).zip(items(&event["content"])) {
                    self.open(index, block);
                }
                self.close(event, &event["usage"], answer);
            }
            _ => {}
        }
        Ok(())
    }
}

impl StreamDecoder {
    fn open(&mut self, index: u64, block: &Value) {
        self.blocks.insert(
            index,
            PartialBlock { fields: block.as_object().cloned().unwrap_or_default(), input: String::new() },
        );
    }

    fn extend(&mut self, index: u64, delta: &Value) {
        let Some(PartialBlock { fields, input }) = self.blocks.get_mut(&index) else { return };
        *input += text(&delta["partial_json"]);
        for field in ["text", "thinking", "signature"] {
            if let Some(more) = delta[field].as_str()
                && let Value::String(so_far) = fields.entry(field).or_insert(json!(""))
            {
                *so_far += more;
            }
        }
    }

    fn close(&mut self, stop: &Value, usage: &Value, answer: &mut Answer) {
        let details = ["category", "explanation"].map(|field| stop["stop_details"][field].as_str());
        answer.refusal_reason = details.into_iter().flatten().collect::<Vec<_>>().join(": ");
        answer.usage.update_from_anthropic(usage);
        answer.stop_reason = match stop["stop_reason"].as_str() {
            None => return,
            Some("max_tokens" | "model_context_window_exceeded") => Some(StopReason::Truncated),
            Some("refusal") => Some(StopReason::Refused),
            Some(_) => Some(StopReason::Complete),
        };
        for PartialBlock { fields, input } in std::mem::take(&mut self.blocks).into_values() {
            let mut block = Value::Object(fields);
            if block["type"] == "tool_use" {
                let arguments = if input.is_empty() { block["input"].to_string() } else { input };
                let id = text(&block["id"]).into();
                let name = text(&block["name"]).into();
                let call = ToolCall { id, name, arguments, ..ToolCall::default() };
                block["input"] = call.input();
                answer.calls.push(call);
            }
            answer.text += text(&block["text"]);
            // Thinking that was cut has no signature, so a truncated reply is rebuilt without it.
            let is_blank = block["type"] == "text" && text(&block["text"]).trim().is_empty();
            if !is_blank && answer.stop_reason == Some(StopReason::Complete) {
                answer.native.push(block);
            }
        }
    }
}
