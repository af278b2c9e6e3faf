//! OpenCode: `opencode run --format json`. It has no closing event, and only its log tells of retries.

use serde_json::Value;

use super::login::Home;
use super::{Launch, Preset, Reader, Seen, text};
use crate::agent::failure::retry_at;
use crate::agent::{Failure, FailureKind, Turn, Usage};
use crate::config::Effort;

pub const PRESET: Preset = Preset {
    name: "opencode",
    program: "opencode",
    install: "Install it with `npm install -g opencode-ai`.",
    log_in: "Check the provider's key or `opencode auth login`, and the model: `opencode run hello` must work.",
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
    // Only for the models in its catalogue, which can't be told in advance.
    reports_cost: false,
    forget: None,
    launch,
    reader: || Box::new(Stream),
};

fn launch(turn: &Turn, launch: &mut Launch) -> anyhow::Result<()> {
    // Without a title, the whole prompt goes to a second model, at a cost that isn't reported.
    launch.args(["run", "--format", "json", "--title", "visidog"]);
    launch.args(["--print-logs", "--log-level", "ERROR"]);
    launch.option("--session", launch.resumed);
    launch.option("--variant", launch.effort.map(Effort::name));
    // A database for each folder, so that runs side by side don't lock each other out.
    let folder = xxhash_rust::xxh3::xxh3_64(turn.dir.as_os_str().as_encoded_bytes());
    launch.env("OPENCODE_DB", &if turn.stands_alone() { ":memory:".into() } else { format!("visidog-{folder:x}.db") });
    launch.env("OPENCODE_DISABLE_AUTOUPDATE", "1");
    // A prompt that can't fit would be compacted and sent again without end.
    launch.env("OPENCODE_DISABLE_AUTOCOMPACT", "1");
    if !turn.role.is_read_only() {
        launch.args(["--auto"]);
        return Ok(());
    }
    // Not the `plan` agent, whose shell can write. The project's config could override these permissions.
    launch.args(["--pure"]);
    launch.env("OPENCODE_PERMISSION", r#"{"*":"deny","read":"allow","grep":"allow","glob":"allow"}"#);
    for source in ["PROJECT_CONFIG", "EXTERNAL_SKILLS", "CLAUDE_CODE"] {
        launch.env(&format!("OPENCODE_DISABLE_{source}"), "1");
    }
    Ok(())
}

struct Stream;

impl Reader for Stream {
    fn read(&mut self, event: &Value, seen: &mut Seen) {
        let part = &event["part"];
        seen.note_thread(&event["sessionID"]);
        match text(&event["type"]) {
            // A tool is reported only once it has ended, so any open step may be running one.
            "step_start" => (seen.running, seen.finished) = (["step".into()].into(), false),
            "tool_use" => seen.announce(text(&part["tool"]), &part["state"]["input"]),
            "text" if part["synthetic"] != true => seen.text = text(&part["text"]).into(),
            "step_finish" => {
                let mut step = Usage::read(&part["tokens"], ["/input", "/cache/read", "/cache/write", "/output"]);
                step.output = step.output.saturating_add(part["tokens"]["reasoning"].as_u64().unwrap_or(0));
                // Zero stands for a model whose price it doesn't know.
                step.cost_usd = part["cost"].as_f64().filter(|cost| *cost > 0.0);
                seen.usage.add(&step);
                seen.running.clear();
                seen.context = Some(step.context());
                seen.finished = part["reason"] != "tool-calls";
                seen.may_go_on = part["reason"] != "stop";
            }
            "error" => seen.failure = Some(classify(&event["error"])),
            _ => {}
        }
    }

    fn read_log(&mut self, line: &str, seen: &mut Seen) {
        let field = |name: &str| line.split_once(&format!(" {name}=\"")).and_then(|(_, rest)| rest.split('"').next());
        // The event for this says only "Unexpected server error".
        if let Some(cause) = field("error").and_then(|error| error.strip_prefix("ProviderModelNotFoundError: ")) {
            seen.give_up(Failure::new(FailureKind::Unusable, cause));
        }
        if let (Some("stream error"), Some(cause)) = (field("message"), field("error.error")) {
            // The log has no status. A fatal error also comes as an event, which has one.
            let failure = Failure::of_provider(None, cause, None);
            match failure.kind {
                FailureKind::RateLimited(_) => seen.retrying(failure),
                _ => seen.retrying(Failure::new(FailureKind::Overloaded, cause)),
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
            Failure::of_provider(data["statusCode"].as_u64(), message, reset)
        }
    }
}
