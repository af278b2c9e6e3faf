//! Speaks OpenAI's Responses API, without storing anything on the server.

use serde_json::{Value, json};

use super::protocol::{Decoder, Request, stream_error};
use crate::agent::builtin::history::{Answer, StopReason, ToolCall};
use crate::agent::json::{items, text};
use crate::agent::{Failure, Usage};

pub fn body(request: &Request) -> Value {
    let text_message = |role: &str, text: &str| json!({"role": role, "content": text});
    let mut input = vec![text_message("user", request.prompt)];
    for round in request.rounds {
        let answer = &round.answer;
        input.extend(answer.native.iter().cloned());
        if answer.native.is_empty() {
            if !answer.text.is_empty() {
                input.push(text_message("assistant", &answer.text));
            }
            input.extend(answer.calls.iter().map(|call| {
                let arguments = call.input().to_string();
                json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
            }));
        }
        for (call, outcome) in round.results() {
            input.push(json!({"type": "function_call_output", "call_id": call.id, "output": outcome.text}));
        }
        input.extend(round.note.as_deref().map(|note| text_message("user", note)));
    }
    // Strict schemas would make every optional parameter a required one.
    let tools = request.tools.iter().map(|tool| {
        let name = tool.name;
        let description = tool.description;
        let schema = tool.schema();
        json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
    });
    json!({
        "model": request.model,
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "instructions": request.system,
        "tools": tools.collect::<Vec<_>>(),
        "input": input,
    })
}

pub struct StreamDecoder;

impl Decoder for StreamDecoder {
    fn read(&mut self, event: &Value, answer: &mut Answer) -> Result<(), Failure> {
        match text(&event["type"]) {
            "error" => Err(stream_error(event)),
            "response.completed" | "response.incomplete" | "response.failed" => {
                read_response(&event["response"], answer)
            }
            "" if event["object"] == "response" => read_response(event, answer),
            // The closing event repeats all the others.
            _ => Ok(()),
        }
    }
}

fn read_response(response: &Value, answer: &mut Answer) -> Result<(), Failure> {
    let fields = [
        "/input_tokens",
        "/input_tokens_details/cached_tokens",
        "/input_tokens_details/cache_write_tokens",
        "/output_tokens",
    ];
    answer.usage = Usage::read_inclusive(&response["usage"], fields);
    if !response["error"].is_null() {
        return Err(stream_error(response));
    }
    let mut end = match response["incomplete_details"]["reason"].as_str() {
        None => StopReason::Complete,
        Some("content_filter") => StopReason::Refused,
        Some(_) => StopReason::Truncated,
    };
    let output = items(&response["output"]);
    for item in output {
        if item["type"] == "function_call" {
            let [id, name, arguments] = ["call_id", "name", "arguments"].map(|field| text(&item[field]).to_owned());
            answer.calls.push(ToolCall { id, name, arguments, ..ToolCall::default() });
        } else if item["type"] == "message" {
            // Earlier messages are commentary on the way to the last.
            let parts = items(&item["content"]);
            answer.text = parts.iter().flat_map(|part| [text(&part["text"]), text(&part["refusal"])]).collect();
            if parts.iter().any(|part| part["type"] == "refusal") {
                end = StopReason::Refused;
            }
        }
    }
    // Reasoning without its content would be looked up on the server, which has stored nothing.
    let is_whole = |item: &Value| item["type"] != "reasoning" || item["encrypted_content"].is_string();
    if end == StopReason::Complete
        && output.iter().all(is_whole)
        && answer.calls.iter().all(|call| call.parse().is_ok())
    {
        answer.native = output.to_vec();
    }
    answer.stop_reason = Some(end);
    Ok(())
}
