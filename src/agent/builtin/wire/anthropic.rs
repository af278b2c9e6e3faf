//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Decoder, Request, items, stream_error, text};
use crate::agent::Failure;
use crate::agent::builtin::history::{Answer, Call, End};

pub fn body(request: &Request, most_output: u32) -> Value {
    let say = |text: &str| json!({"type": "text", "text": text});
    let mut messages = vec![("user", vec![say(request.prompt)])];
    for round in request.rounds {
        messages.push(("assistant", content(&round.answer)));
        let results = round.results().map(|(call, outcome)| {
            json!({"type": "tool_result", "tool_use_id": call.id, "content": outcome.text, "is_error": outcome.is_error})
        });
        messages.push(("user", results.chain(round.note.as_deref().map(say)).collect()));
    }
    // The last mark writes the cache, and the one before finds what the previous request wrote.
    let mark = json!({"type": "ephemeral"});
    for block in messages.iter_mut().rev().step_by(2).take(2).filter_map(|(_, content)| content.last_mut()) {
        block["cache_control"] = mark.clone();
    }
    let messages = messages.into_iter().map(|(role, content)| json!({"role": role, "content": content}));
    let tools = request.tools.iter();
    let tools =
        tools.map(|tool| json!({"name": tool.name, "description": tool.purpose, "input_schema": tool.schema()}));
    json!({
        "model": request.model,
        "max_tokens": most_output,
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
    let said = if answer.text.trim().is_empty() { "…" } else { &answer.text };
    let said = (said != "…" || answer.calls.is_empty()).then(|| json!({"type": "text", "text": said}));
    let calls = answer.calls.iter();
    let calls = calls.map(|call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input()}));
    said.into_iter().chain(calls).collect()
}

#[derive(Default)]
pub struct Stream {
    /// By index: each block so far, and the JSON of its input.
    blocks: BTreeMap<u64, (Map<String, Value>, String)>,
}

impl Decoder for Stream {
    fn read(&mut self, event: &Value, answer: &mut Answer) -> Result<(), Failure> {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "error" => return Err(stream_error(event)),
            "message_start" => answer.usage.update_from_anthropic(&event["message"]["usage"]),
            "content_block_start" => self.open(index, &event["content_block"]),
            "content_block_delta" => self.extend(index, &event["delta"]),
            "message_delta" => self.close(&event["delta"], &event["usage"], answer),
            "message" => {
                (0..).zip(items(&event["content"])).for_each(|(index, block)| self.open(index, block));
                self.close(event, &event["usage"], answer);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Stream {
    fn open(&mut self, index: u64, block: &Value) {
        self.blocks.insert(index, (block.as_object().cloned().unwrap_or_default(), String::new()));
    }

    fn extend(&mut self, index: u64, delta: &Value) {
        let Some((block, input)) = self.blocks.get_mut(&index) else { return };
        *input += text(&delta["partial_json"]);
        for field in ["text", "thinking", "signature"] {
            if let Some(more) = delta[field].as_str()
                && let Value::String(so_far) = block.entry(field).or_insert(json!(""))
            {
                *so_far += more;
            }
        }
    }

    fn close(&mut self, stop: &Value, usage: &Value, answer: &mut Answer) {
        let grounds = ["category", "explanation"].map(|field| stop["stop_details"][field].as_str());
        answer.grounds = grounds.into_iter().flatten().collect::<Vec<_>>().join(": ");
        answer.usage.update_from_anthropic(usage);
        answer.end = match stop["stop_reason"].as_str() {
            None => return,
            Some("max_tokens" | "model_context_window_exceeded") => Some(End::Truncated),
            Some("refusal") => Some(End::Refused),
            Some(_) => Some(End::Complete),
        };
        for (block, input) in std::mem::take(&mut self.blocks).into_values() {
            let mut block = Value::Object(block);
            if block["type"] == "tool_use" {
                let arguments = if input.is_empty() { block["input"].to_string() } else { input };
                let id = text(&block["id"]).into();
                let name = text(&block["name"]).into();
                let call = Call { id, name, arguments, ..Call::default() };
                block["input"] = call.input();
                answer.calls.push(call);
            }
            answer.text += text(&block["text"]);
            // Thinking that was cut has no signature, so a truncated reply is rebuilt without it.
            let is_blank = block["type"] == "text" && text(&block["text"]).trim().is_empty();
            if !is_blank && answer.end == Some(End::Complete) {
                answer.native.push(block);
            }
        }
    }
}
