//! Gemini CLI: `gemini -o stream-json`. It reports usage only at the end of a turn.

use serde_json::Value;

use super::login::Home;
use super::{Launch, Preset, Reader, Seen, text};
use crate::agent::{Failure, Turn, Usage, variable};
use crate::workspace::access::places::locate;

pub const PRESET: Preset = Preset {
    name: "gemini",
    program: "gemini",
    install: "Install it with `npm install -g @google/gemini-cli`.",
    log_in: "Check GEMINI_API_KEY or the login, and the model: `gemini -p hello` must work.",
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
    forget: None,
    launch,
    reader: || Box::<Stream>::default(),
};

/// The plan mode is no guard: the model can leave it, and is then allowed everything.
const READ_ONLY_POLICY: &str = r#"[[rule]]
toolName = ["enter_plan_mode", "exit_plan_mode", "write_file", "replace", "run_shell_command"]
decision = "deny"
priority = 999
"#;
const LONGEST_REPLY: usize = 1024 * 1024;

/// Google serves a Google login only with a Cloud project, no longer as a personal account.
pub fn has_account() -> bool {
    let is_set = |names: &[&str]| names.iter().any(|name| variable(name).is_some());
    let settings = PRESET.home.settings.iter().find_map(|file| std::fs::read_to_string(locate(file)?).ok());
    // The file may hold comments, so it isn't parsed.
    match settings.unwrap_or_default() {
        said if said.contains("\"oauth-personal\"") => is_set(&["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID"]),
        said => said.contains("\"selectedType\"") || PRESET.accounts.iter().any(|(name, _)| is_set(&[name])),
    }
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
struct Stream {
    error: Option<String>,
}

impl Reader for Stream {
    fn read(&mut self, event: &Value, seen: &mut Seen) {
        match text(&event["type"]) {
            "init" => seen.note_thread(&event["session_id"]),
            "message" if event["role"] == "user" => seen.is_noise = true,
            "message" if seen.text.len() < LONGEST_REPLY => seen.text += text(&event["content"]),
            "tool_use" => {
                seen.running.insert(text(&event["tool_id"]).into());
                seen.announce(text(&event["tool_name"]), &event["parameters"]);
            }
            "tool_result" => {
                seen.running.remove(text(&event["tool_id"]));
                seen.text.clear();
            }
            "result" => {
                let fields = ["/input_tokens", "/cached", "/cache_write", "/output_tokens"];
                seen.usage = Usage::read_inclusive(&event["stats"], fields);
                seen.finished = true;
                self.error = (event["status"] != "success").then(|| text(&event["error"]["message"]).into());
            }
            _ => {}
        }
    }

    fn read_log(&mut self, line: &str, seen: &mut Seen) {
        let retried = line.strip_prefix("Attempt ").and_then(|rest| rest.split_once(" failed with status "));
        if let Some((_, cause)) = retried {
            let status = cause.get(..3).and_then(|status| status.parse().ok());
            seen.retrying(Failure::of_provider(status, cause.split_once("Error: ").map_or(cause, |it| it.1), None));
        }
    }

    /// The error event has no status, but the exit code is the status modulo 256.
    fn exited(&mut self, code: i32, seen: &mut Seen) {
        let statuses = [400, 401, 403, 404, 429, 500, 502, 503, 504, 529];
        let status = statuses.into_iter().find(|status| u64::try_from(code) == Ok(status % 256));
        seen.failure = self.error.take().map(|message| Failure::of_provider(status, &message, None));
    }
}
