//! Cursor: `cursor-agent -p --output-format stream-json`. Never run against the real program.

use serde_json::Value;

use super::login::Home;
use super::{Launch, Preset, Reader, Seen, items, text};
use crate::agent::{Failure, Turn, Usage};

pub const PRESET: Preset = Preset {
    name: "cursor",
    // It is also installed as `agent`, a name that other programs use too.
    program: "cursor-agent",
    install: "Install it from https://cursor.com/cli.",
    log_in: "Check CURSOR_API_KEY or `cursor-agent login`, and the model: `cursor-agent -p hello` must work.",
    accounts: &[("CURSOR_API_KEY", "a Cursor account")],
    default_account: "Cursor's own login",
    home: Home {
        folders: &["$CURSOR_CONFIG_DIR|~/.cursor", "$XDG_CONFIG_HOME/cursor|~/.config/cursor"],
        others: &["~/Library/Keychains"],
        settings: &[],
    },
    reports_cost: false,
    forget: None,
    launch,
    reader: || Box::new(Stream),
};

fn launch(turn: &Turn, launch: &mut Launch) -> anyhow::Result<()> {
    launch.args(["-p", "--output-format", "stream-json", "--trust"]);
    launch.option("--resume", launch.resumed);
    // Cursor takes an effort only as a parameter of the model: `name[fast=false,effort=high]`.
    if let (Some(model), Some(effort)) = (&launch.model, launch.effort) {
        let opening = model.strip_suffix(']').map_or(format!("{model}["), |open| format!("{open},"));
        launch.model = Some(format!("{opening}effort={}]", effort.name()));
    }
    match turn.role.is_read_only() {
        true => launch.args(["--mode", "ask"]),
        false => launch.args(["--force"]),
    }
    Ok(())
}

struct Stream;

impl Reader for Stream {
    fn read(&mut self, event: &Value, seen: &mut Seen) {
        seen.note_thread(&event["session_id"]);
        match text(&event["type"]) {
            "user" | "thinking" => seen.is_noise = true,
            "assistant" => {
                let blocks = items(&event["message"]["content"]);
                seen.text = blocks.iter().map(|block| text(&block["text"])).collect();
            }
            "tool_call" if event["subtype"] == "started" => {
                seen.running.insert(text(&event["call_id"]).into());
                if let Some((tool, call)) = event["tool_call"].as_object().and_then(|call| call.iter().next()) {
                    seen.announce(tool.trim_end_matches("ToolCall"), &call["args"]);
                }
            }
            "tool_call" => drop(seen.running.remove(text(&event["call_id"]))),
            "result" => {
                let fields = ["/inputTokens", "/cacheReadTokens", "/cacheWriteTokens", "/outputTokens"];
                seen.usage = Usage::read(&event["usage"], fields);
                seen.finished = true;
                if event["is_error"] == true {
                    seen.failure = Some(Failure::of_provider(None, text(&event["result"]), None));
                } else if seen.text.is_empty() {
                    // The last message is preferred, as this joins all of them.
                    seen.text = text(&event["result"]).into();
                }
            }
            _ => {}
        }
    }
}
