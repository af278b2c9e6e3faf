//! A scripted model on loopback that speaks Messages, Chat Completions, Responses and Gemini's API.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::Scenario;

impl Scenario {
    /// Sets the config's `agent`, which is its first line.
    pub fn agent(self, yaml: &str) -> Self {
        let config = self.read("goal.config.yml");
        self.file("goal.config.yml", format!("agent: {yaml}\n{}", config.split_once('\n').unwrap().1))
    }
}

pub struct Model {
    /// Without `/v1`.
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Model {
    /// Requests that offer no tools are a CLI's side calls, and never reach `script`.
    pub fn serve(script: impl FnMut(&Request) -> Say + Send + 'static) -> Model {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Model { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, script) = (model.requests.clone(), Arc::new(Mutex::new(script)));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, script) = (requests.clone(), script.clone());
                std::thread::spawn(move || {
                    let Some(request) = Request::read(&stream) else { return };
                    let say = if request.body.is_null() {
                        // 426 sends a WebSocket client back to plain HTTP.
                        Say::error(if request.headers.contains_key("upgrade") { 426 } else { 404 }, "not here")
                    } else if request.tools().is_empty() {
                        Say::text("ok")
                    } else {
                        requests.lock().unwrap().push(request.clone());
                        script.lock().unwrap()(&request)
                    };
                    let _ = say.send(&request, &stream);
                });
            }
        });
        model
    }

    /// Gives `role` these replies in order, and otherwise the usual ones.
    pub fn playing(role: &'static str, replies: impl IntoIterator<Item = Say>) -> Model {
        let mut replies = Vec::from_iter(replies).into_iter();
        Model::serve(move |request| {
            (request.role() == role).then(|| replies.next()).flatten().unwrap_or(request.usual_reply())
        })
    }

    /// The built-in agent on this model, for the config.
    pub fn agent(&self, api: &str) -> String {
        format!("{{ api: {api}, model: m, base_url: '{}{}' }}", self.url, if api == "openai" { "/v1" } else { "" })
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn requests_of(&self, role: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.role() == role).collect()
    }

    /// What the tools answered in the role's turn that got furthest.
    pub fn results_of(&self, role: &str) -> Vec<String> {
        self.requests_of(role).iter().map(Request::results).max_by_key(Vec::len).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Request> {
        let mut reader = BufReader::new(stream);
        let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let header =
            |line: &String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()));
        let headers: BTreeMap<String, String> = head.iter().skip(1).filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        let target = head.first()?.split(' ').nth(1)?.to_owned();
        Some(Request { target, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
    }

    /// That of the conversation's latest turn.
    pub fn role(&self) -> &'static str {
        self.turn_start().map_or("", |(_, role)| role)
    }

    /// The place of the latest prompt among all the values of the body, and its role.
    fn turn_start(&self) -> Option<(usize, &'static str)> {
        let roles = ["intake", "planner", "phase planner", "worker", "verifier"];
        let asked = |text: &str| {
            let headings = roles.map(|role| (format!("## Your role: {role}"), role));
            let named = headings.iter().filter_map(|(heading, role)| Some((text.rfind(heading)?, *role))).max();
            named.map(|(_, role)| role).or(text.contains("## Your step").then_some("worker"))
        };
        let mut values = everything(&self.body).into_iter().enumerate().rev();
        values.find_map(|(place, value)| Some((place, asked(value.as_str()?)?)))
    }

    /// How many turns' prompts the conversation holds.
    pub fn turns(&self) -> usize {
        let is_prompt = |text: &&str| text.contains("## Your role: ") || text.contains("## Your step");
        everything(&self.body).into_iter().filter_map(Value::as_str).filter(is_prompt).count()
    }

    /// One phase of one step, nothing done, and agreement.
    pub fn usual_reply(&self) -> Say {
        Say::text(match self.role() {
            "planner" => r#"{"phases": [{"name": "Do it", "criteria": ["C1"]}]}"#,
            "phase planner" => r#"{"steps": ["Make the check pass"]}"#,
            "verifier" => "GOAL_VERIFIED",
            _ => "Done.",
        })
    }

    pub fn mentions(&self, text: &str) -> bool {
        everything(&self.body).iter().any(|value| value.as_str().is_some_and(|it| it.contains(text)))
    }

    pub fn tools(&self) -> Vec<String> {
        let offered = list(&self.body["tools"]).iter();
        let offered = offered.flat_map(|tool| list(&tool["functionDeclarations"]).iter().chain([tool]));
        offered
            .filter_map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()))
            .map(String::from)
            .collect()
    }

    /// What the tools have answered so far in this turn.
    pub fn results(&self) -> Vec<String> {
        self.results_from(self.turn_start().map_or(0, |(place, _)| place))
    }

    fn results_from(&self, place: usize) -> Vec<String> {
        let result = |value: &Value| match (value["type"].as_str(), value["role"].as_str()) {
            (Some("tool_result"), _) | (_, Some("tool")) => Some(value["content"].clone()),
            (Some("function_call_output"), _) => Some(value["output"].clone()),
            _ => value.get("functionResponse").cloned(),
        };
        let results = everything(&self.body).into_iter().skip(place).filter_map(result);
        results.map(|value| value.as_str().map_or(value.to_string(), String::from)).collect()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `value` and all the values inside it.
pub fn everything(value: &Value) -> Vec<&Value> {
    let inner = list(value).iter().chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    std::iter::once(value).chain(inner.flat_map(everything)).collect()
}

/// One reply. Unless changed, it reports 100 tokens of fresh input, 40 of cached input and 20 of output.
#[derive(Clone, Debug, Default)]
pub struct Say {
    pub text: String,
    /// Names and raw arguments.
    pub calls: Vec<(String, String)>,
    /// Signed reasoning comes first.
    pub thinks: bool,
    pub truncated: bool,
    /// In the Messages format only.
    pub refuses: bool,
    pub extra_input: u64,
    /// As OpenRouter reports it.
    pub cost: Option<f64>,
    pub headers: Vec<(&'static str, String)>,
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// A status, a content type and a body.
    Raw(u16, &'static str, String),
    /// The connection closes half-way through the stream.
    Cut,
    /// Half of the stream, then an error event.
    Overloaded,
    /// Half of the stream, then nothing until the client leaves.
    Hang,
    /// Not even a status line.
    Silence,
}

impl Say {
    pub fn text(text: impl ToString) -> Say {
        Say { text: text.to_string(), ..Say::default() }
    }

    pub fn call(tool: &str, arguments: impl ToString) -> Say {
        Say::default().and(tool, arguments)
    }

    pub fn and(mut self, tool: &str, arguments: impl ToString) -> Say {
        self.calls.push((tool.into(), arguments.to_string()));
        self
    }

    /// The built-in agent's call that fixes [`Scenario::red`].
    pub fn solution() -> Say {
        Say::call("write_file", json!({"path": "answer.txt", "content": "42\n"}))
    }

    pub fn error(status: u16, message: &str) -> Say {
        let body = json!({"type": "error", "error": {"type": "error", "code": status, "message": message}});
        Say::default().with(Fault::Raw(status, "application/json", body.to_string()))
    }

    pub fn with(self, fault: Fault) -> Say {
        Say { fault: Some(fault), ..self }
    }

    pub fn retry_after(mut self, seconds: u32) -> Say {
        self.headers.push(("retry-after", seconds.to_string()));
        self
    }

    fn send(&self, request: &Request, mut stream: &TcpStream) -> std::io::Result<()> {
        let (status, kind, body) = match &self.fault {
            Some(Fault::Silence) => return std::io::copy(&mut stream, &mut std::io::sink()).map(drop),
            Some(Fault::Raw(status, kind, body)) => (*status, *kind, body.clone()),
            _ => (200, "text/event-stream", self.frames(request)),
        };
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        write!(stream, "HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\nconnection: close\r\n{headers}\r\n")?;
        stream.write_all(body.as_bytes())?;
        if matches!(self.fault, Some(Fault::Hang)) {
            std::io::copy(&mut stream, &mut std::io::sink())?;
        }
        Ok(())
    }

    fn frames(&self, request: &Request) -> String {
        let path = request.target.split('?').next().unwrap();
        let mut events = match path.rsplit('/').next().unwrap() {
            "messages" => self.messages(request),
            "completions" => self.chat(request),
            "responses" => self.responses(request),
            _ => self.gemini(),
        };
        if self.fault.is_some() {
            events.truncate(events.len() / 2);
        }
        if matches!(self.fault, Some(Fault::Overloaded)) {
            events.push(json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}));
        }
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let done = if path.ends_with("completions") && self.fault.is_none() { "data: [DONE]\n\n" } else { "" };
        events.iter().map(frame).collect::<String>() + done
    }

    /// Each call with an id that is new in the conversation.
    fn numbered(&self, request: &Request) -> impl Iterator<Item = (String, &String, &String)> {
        (request.results_from(0).len()..)
            .zip(&self.calls)
            .map(|(number, (name, input))| (format!("call_{number}"), name, input))
    }

    fn messages(&self, request: &Request) -> Vec<Value> {
        let mut blocks = Vec::new();
        if self.thinks {
            let signed = json!({"type": "signature_delta", "signature": SIGNATURE});
            blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), vec![signed]));
        }
        if !self.text.is_empty() {
            let deltas = halves(&self.text).map(|half| json!({"type": "text_delta", "text": half}));
            blocks.push((json!({"type": "text", "text": ""}), deltas.into()));
        }
        for (id, name, input) in self.numbered(request) {
            let deltas = halves(input).map(|half| json!({"type": "input_json_delta", "partial_json": half}));
            blocks.push((json!({"type": "tool_use", "id": id, "name": name, "input": {}}), deltas.into()));
        }
        let usage = json!({"input_tokens": 100 + self.extra_input, "cache_read_input_tokens": 40, "output_tokens": 1});
        let mut events = vec![json!({"type": "message_start", "message": {
            "id": format!("msg_{}", list(&request.body["messages"]).len()), "type": "message", "role": "assistant",
            "model": request.body["model"], "content": [], "usage": usage,
        }})];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(deltas.iter().map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let reason = if self.refuses { "refusal" } else { self.reason(["end_turn", "tool_use", "max_tokens"]) };
        let delta = json!({"stop_reason": reason});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 20}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn chat(&self, request: &Request) -> Vec<Value> {
        let mut deltas = Vec::from_iter(self.thinks.then(|| json!({"reasoning_content": SIGNATURE})));
        deltas.extend(halves(&self.text).map(|half| json!({"content": half})));
        for (index, (id, name, input)) in self.numbered(request).enumerate() {
            deltas.push(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name}}]}));
            deltas.extend(
                halves(input).map(|it| json!({"tool_calls": [{"index": index, "function": {"arguments": it}}]})),
            );
        }
        let mut events: Vec<Value> = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).collect();
        events
            .push(json!({"choices": [{"delta": {}, "finish_reason": self.reason(["stop", "tool_calls", "length"])}]}));
        events.push(json!({"choices": [], "usage": {
            "prompt_tokens": 140 + self.extra_input, "prompt_tokens_details": {"cached_tokens": 40},
            "completion_tokens": 20, "cost": self.cost,
        }}));
        events
    }

    fn responses(&self, request: &Request) -> Vec<Value> {
        let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE});
        let mut output = Vec::from_iter(self.thinks.then_some(reasoning));
        if !self.text.is_empty() {
            let content = json!([{"type": "output_text", "text": self.text, "annotations": []}]);
            output.push(json!({"type": "message", "id": "msg_1", "role": "assistant", "content": content}));
        }
        for (id, name, input) in self.numbered(request) {
            output.push(json!({"type": "function_call", "call_id": id, "name": name, "arguments": input}));
        }
        let mut events = vec![json!({"type": "response.created", "response": {"id": "resp_1"}})];
        events.extend(output.iter().map(|item| json!({"type": "response.output_item.done", "item": item})));
        let usage = json!({
            "input_tokens": 140 + self.extra_input, "input_tokens_details": {"cached_tokens": 40},
            "output_tokens": 20, "total_tokens": 160 + self.extra_input,
        });
        let details = self.truncated.then(|| json!({"reason": "max_output_tokens"}));
        events.push(json!({
            "type": self.reason(["response.completed", "response.completed", "response.incomplete"]),
            "response": {"id": "resp_1", "output": output, "usage": usage, "incomplete_details": details},
        }));
        events
    }

    fn gemini(&self) -> Vec<Value> {
        let mut parts = Vec::from_iter((!self.text.is_empty()).then(|| json!({"text": self.text})));
        for (name, input) in &self.calls {
            parts.push(json!({"functionCall": {"name": name, "args": serde_json::from_str::<Value>(input).unwrap()}}));
        }
        vec![json!({
            "candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": parts}}],
            "usageMetadata": {
                "promptTokenCount": 140 + self.extra_input, "cachedContentTokenCount": 40, "candidatesTokenCount": 20,
            },
        })]
    }

    fn reason(&self, [answered, called, truncated]: [&'static str; 3]) -> &'static str {
        match (self.truncated, self.calls.is_empty()) {
            (true, _) => truncated,
            (false, true) => answered,
            (false, false) => called,
        }
    }
}

pub const SIGNATURE: &str = "signed-reasoning";

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
