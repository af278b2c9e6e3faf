//! The preset for OpenCode: `opencode run --format json`. It has no closing event, and only its log reports retries.

use serde_json::Value;

use super::preset::{Home, Launch, Preset, Reader};
use super::turn_state::TurnState;
use crate::agent::failure::retry_at;
use crate::agent::json::text;
use crate::agent::{Failure, FailureKind, Turn, Usage};
use crate::config::Effort;

pub const PRESET: Preset = Preset {
    name: "opencode",
    program: "opencode",
    install_hint: "Install it with `npm install -g opencode-ai`.",
    login_hint: "Check the provider's key or `opencode auth login`, and the model: `opencode run hello` must work.",
    accounts: &[],
    default_account: "the provider that OpenCode is set up with",
    home: Home {
        folders: &[
            "$XDG_CACHE_HOME/opencode|~/.cache/opencode",
            "$XDG_CONFIG_HOME/opencode|~/.config/opencode",
            "$XDG_DATA_HOME/opencode|~/.local/share/opencode",
            "$XDG_STATE_HOME/opencode|~/.local/state/opencode",
        ],
        others: &[],
        settings: &[
            "$XDG_CONFIG_HOME/opencode/opencode.json|~/.config/opencode/opencode.json",
            "$XDG_CONFIG_HOME/opencode/opencode.jsonc|~/.config/opencode/opencode.jsonc",
        ],
    },
    // It reports a cost only for the models in its catalogue, which isn't known in advance.
    reports_cost: false,
    no_save_flag: None,
    launch,
    reader: || Box::new(EventReader),
};

fn launch(turn: &Turn, launch: &mut Launch) -> anyhow::Result<()> {
    // Without a title, the whole prompt goes to a second model, at a cost that isn't reported.
    launch.args(["run", "--format", "json", "--title", "visidog"]);
    launch.args(["--print-logs", "--log-level", "ERROR"]);
    launch.option("--session", launch.resumed);
    launch.option("--variant", launch.effort.map(Effort::name));
    // Each folder gets its own database, so that runs side by side don't lock each other out.
    let folder = xxhash_rust::xxh3::xxh3_64(turn.dir.as_os_str().as_encoded_bytes());
    let database = if turn.is_one_shot() { ":memory:".into() } else { format!("visidog-{folder:x}.db") };
    launch.env("OPENCODE_DB", &database);
    launch.env("OPENCODE_DISABLE_AUTOUPDATE", "1");
    // A prompt that can't fit would be compacted and sent again without end.
    launch.env("OPENCODE_DISABLE_AUTOCOMPACT", "1");
    if !turn.role.is_read_only() {
        launch.args(["--auto"]);
        return Ok(());
    }
    // The `plan` agent is avoided, because its shell can write. The project's config is turned off, because it could
    // override these permissions.
    launch.args(["--pure"]);
    launch.env("OPENCODE_PERMISSION", r#"{"*":"deny","read":"allow","grep":"allow","glob":"allow"}"#);
    for source in ["PROJECT_CONFIG", "EXTERNAL_SKILLS", "CLAUDE_CODE"] {
        launch.env(&format!("OPENCODE_DISABLE_{source}"), "1");
    }
    Ok(())
}

struct EventReader;

impl Reader for EventReader {
    fn read(&mut self, event: &Value, state: &mut TurnState) {
        let part = &event["part"];
        state.note_conversation_id(&event["sessionID"]);
        match text(&event["type"]) {
            // A tool is reported only once it has ended, so any open step may be running one.
            "step_start" => {
                state.running_tools = ["step".into()].into();
                state.finished = false;
            }
            "tool_use" => state.note_tool_call(text(&part["tool"]), &part["state"]["input"]),
            "text" if part["synthetic"] != true => state.text = text(&part["text"]).into(),
            "step_finish" => {
                let mut step = Usage::read(&part["tokens"], ["/input", "/cache/read", "/cache/write", "/output"]);
                step.output = step.output.saturating_add(part["tokens"]["reasoning"].as_u64().unwrap_or(0));
                // Zero stands for a model whose price it doesn't know.
                step.cost_usd = part["cost"].as_f64().filter(|cost| *cost > 0.0);
                state.usage.add(&step);
                state.running_tools.clear();
                state.context_tokens = Some(step.context_tokens());
                state.finished = part["reason"] != "tool-calls";
                state.may_continue = part["reason"] != "stop";
            }
            "error" => state.failure = Some(classify(&event["error"])),
            _ => {}
        }
    }

    fn read_log(&mut self, line: &str, state: &mut TurnState) {
        let field = |name: &str| line.split_once(&format!(" {name}=\"")).and_then(|(_, rest)| rest.split('"').next());
        // The event for this says only "Unexpected server error".
        if let Some(cause) = field("error").and_then(|error| error.strip_prefix("ProviderModelNotFoundError: ")) {
            state.give_up(Failure::new(FailureKind::Unusable, cause));
        }
        if let (Some("stream error"), Some(cause)) = (field("message"), field("error.error")) {
            // The log has no status. A fatal error also comes as an event, which has one.
            let failure = Failure::from_provider(None, cause, None);
            match failure.kind {
                FailureKind::RateLimited(_) => state.note_retry(failure),
                _ => state.note_retry(Failure::new(FailureKind::Overloaded, cause)),
            }
        }
    }
}

fn classify(error: &Value) -> Failure {
    let name = text(&error["name"]);
    let data = &error["data"];
    let message = data["message"].as_str().unwrap_or(name);
    match name {
        "ContextOverflowError" => Failure::new(FailureKind::ContextOverflow, message),
        "ProviderAuthError" => Failure::new(FailureKind::Unusable, message),
        _ => {
            let reset = retry_at(text(&data["responseHeaders"]["retry-after"]));
            Failure::from_provider(data["statusCode"].as_u64(), message, reset)
        }
    }
}
