//! The preset for Gemini CLI: `gemini -o stream-json`. It reports usage only at the end of a turn.

use serde_json::Value;

use super::preset::{Home, Launch, Preset, Reader};
use super::turn_state::TurnState;
use crate::agent::json::text;
use crate::agent::{Failure, Turn, Usage};
use crate::process::variable;
use crate::workspace::access::places::locate;

pub const PRESET: Preset = Preset {
    name: "gemini",
    program: "gemini",
    install_hint: "Install it with `npm install -g @google/gemini-cli`.",
    login_hint: "Check GEMINI_API_KEY or the login, and the model: `gemini -p hello` must work.",
    accounts: &[
        ("GOOGLE_GENAI_USE_VERTEXAI", "Google Vertex AI, paid per token"),
        ("GEMINI_API_KEY", "an API key, paid per token"),
    ],
    default_account: "Gemini CLI's own login",
    home: Home {
        folders: &["$GEMINI_CLI_HOME/.gemini|~/.gemini"],
        others: &["~/Library/Keychains"],
        settings: &["$GEMINI_CLI_HOME/.gemini/settings.json|~/.gemini/settings.json"],
    },
    reports_cost: false,
    no_save_flag: None,
    launch,
    reader: || Box::<EventReader>::default(),
};

/// Keeps a turn read-only. The plan mode wouldn't: the model can leave it, and is then allowed everything.
const READ_ONLY_POLICY: &str = r#"[[rule]]
toolName = ["enter_plan_mode", "exit_plan_mode", "write_file", "replace", "run_shell_command"]
decision = "deny"
priority = 999
"#;
const MAX_REPLY_BYTES: usize = 1024 * 1024;

/// Whether the CLI has an account that works. A Google login does so only together with a Cloud project.
pub fn has_account() -> bool {
    let is_set = |name: &str| variable(name).is_some();
    let settings = PRESET.home.settings.iter().find_map(|file| std::fs::read_to_string(locate(file)?).ok());
    let settings = settings.unwrap_or_default();
    // The file may hold comments, so it isn't parsed.
    if settings.contains("\"oauth-personal\"") {
        return is_set("GOOGLE_CLOUD_PROJECT") || is_set("GOOGLE_CLOUD_PROJECT_ID");
    }
    settings.contains("\"selectedType\"") || PRESET.accounts.iter().any(|(name, _)| is_set(name))
}

fn launch(turn: &Turn, launch: &mut Launch) -> anyhow::Result<()> {
    launch.args(["--output-format", "stream-json", "--skip-trust"]);
    launch.option("--resume", launch.resumed);
    // An `@word` sends the files that match it to the model, and no setting turns that off.
    if launch.job.input.contains('@') {
        launch.job.input =
            launch.job.input.replace('@', "\\@") + "\n\n(A backslash was put before each at sign above.)";
    }
    if !turn.role.is_read_only() {
        launch.args(["--approval-mode", "yolo"]);
        return Ok(());
    }
    let policy = launch.file(".toml", READ_ONLY_POLICY)?;
    launch.args(["--approval-mode", "default", "--policy", &policy]);
    // The repository's `.gemini/.env` could replace the system prompt.
    launch.env("GEMINI_SYSTEM_MD", "0");
    Ok(())
}

#[derive(Default)]
struct EventReader {
    error: Option<String>,
}

impl Reader for EventReader {
    fn read(&mut self, event: &Value, state: &mut TurnState) {
        match text(&event["type"]) {
            "init" => state.note_conversation_id(&event["session_id"]),
            "message" if event["role"] == "user" => state.skip_in_transcript = true,
            "message" if state.text.len() < MAX_REPLY_BYTES => state.text += text(&event["content"]),
            "tool_use" => {
                state.running_tools.insert(text(&event["tool_id"]).into());
                state.note_tool_call(text(&event["tool_name"]), &event["parameters"]);
            }
            "tool_result" => {
                state.running_tools.remove(text(&event["tool_id"]));
                state.text.clear();
            }
            "result" => {
                let fields = ["/input_tokens", "/cached", "/cache_write", "/output_tokens"];
                state.usage = Usage::read_inclusive(&event["stats"], fields);
                state.finished = true;
                self.error =
                    if event["status"] == "success" { None } else { Some(text(&event["error"]["message"]).into()) };
            }
            _ => {}
        }
    }

    fn read_log(&mut self, line: &str, state: &mut TurnState) {
        let retried = line.strip_prefix("Attempt ").and_then(|rest| rest.split_once(" failed with status "));
        if let Some((_, cause)) = retried {
            let status = cause.get(..3).and_then(|status| status.parse().ok());
            let message = cause.split_once("Error: ").map_or(cause, |(_, message)| message);
            state.note_retry(Failure::from_provider(status, message, None));
        }
    }

    /// The error event has no status, but the exit code is the status modulo 256.
    fn exited(&mut self, code: i32, state: &mut TurnState) {
        let statuses = [400, 401, 403, 404, 429, 500, 502, 503, 504, 529];
        let status = statuses.into_iter().find(|status| u64::try_from(code) == Ok(status % 256));
        state.failure = self.error.take().map(|message| Failure::from_provider(status, &message, None));
    }
}
