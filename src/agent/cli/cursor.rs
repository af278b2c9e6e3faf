//! The preset for Cursor: `cursor-agent -p --output-format stream-json`. It has not been tested with the real program.

use serde_json::Value;

use super::preset::{Home, Launch, Preset, Reader};
use super::turn_state::TurnState;
use crate::agent::json::{items, text};
use crate::agent::{Failure, Turn, Usage};

pub const PRESET: Preset = Preset {
    name: "cursor",
    // It is also installed as `agent`, a name that other programs use too.
    program: "cursor-agent",
    install_hint: "Install it from https://cursor.com/cli.",
    login_hint: "Check CURSOR_API_KEY or `cursor-agent login`, and the model: `cursor-agent -p hello` must work.",
    accounts: &[("CURSOR_API_KEY", "a Cursor account")],
    default_account: "Cursor's own login",
    home: Home {
        folders: &["$CURSOR_CONFIG_DIR|~/.cursor", "$XDG_CONFIG_HOME/cursor|~/.config/cursor"],
        others: &["~/Library/Keychains"],
        settings: &[],
    },
    reports_cost: false,
    no_save_flag: None,
    launch,
    reader: || Box::new(EventReader),
};

fn launch(turn: &Turn, launch: &mut Launch) -> anyhow::Result<()> {
    launch.args(["-p", "--output-format", "stream-json", "--trust"]);
    launch.option("--resume", launch.resumed);
    // Cursor takes an effort only as a parameter of the model: `name[fast=false,effort=high]`.
    if let (Some(model), Some(effort)) = (&launch.model, launch.effort) {
        let opening = model.strip_suffix(']').map_or(format!("{model}["), |open| format!("{open},"));
        launch.model = Some(format!("{opening}effort={}]", effort.name()));
    }
    if turn.role.is_read_only() {
        launch.args(["--mode", "ask"]);
    } else {
        launch.args(["--force"]);
    }
    Ok(())
}

struct EventReader;

impl Reader for EventReader {
    fn read(&mut self, event: &Value, state: &mut TurnState) {
        state.note_conversation_id(&event["session_id"]);
        match text(&event["type"]) {
            "user" | "thinking" => state.skip_in_transcript = true,
            "assistant" => {
                let blocks = items(&event["message"]["content"]);
                state.text = blocks.iter().map(|block| text(&block["text"])).collect();
            }
            "tool_call" if event["subtype"] == "started" => {
                state.running_tools.insert(text(&event["call_id"]).into());
                if let Some((tool, call)) = event["tool_call"].as_object().and_then(|call| call.iter().next()) {
                    state.note_tool_call(tool.trim_end_matches("ToolCall"), &call["args"]);
                }
            }
            "tool_call" => {
                state.running_tools.remove(text(&event["call_id"]));
            }
            "result" => {
                let fields = ["/inputTokens", "/cacheReadTokens", "/cacheWriteTokens", "/outputTokens"];
                state.usage = Usage::read(&event["usage"], fields);
                state.finished = true;
                if event["is_error"] == true {
                    state.failure = Some(Failure::from_provider(None, text(&event["result"]), None));
                } else if state.text.is_empty() {
                    // The result joins all the messages, so it is used only if the last one is missing.
                    state.text = text(&event["result"]).into();
                }
            }
            _ => {}
        }
    }
}
