//! Claude Code: `claude -p --output-format stream-json`.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::login::Home;
use super::{Launch, Preset, Reader, Seen, items, text};
use crate::agent::{Failure, FailureKind, Turn, Usage};

pub const PRESET: Preset = Preset {
    name: "claude",
    program: "claude",
    install: "Install it with `npm install -g @anthropic-ai/claude-code`.",
    log_in: "Check ANTHROPIC_API_KEY or the login, the model and the permissions: `claude -p hello` must work.",
    accounts: &[
        ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock, paid per token"),
        ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI, paid per token"),
        ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry, paid per token"),
        ("ANTHROPIC_AUTH_TOKEN", "a gateway token"),
        ("ANTHROPIC_API_KEY", "an API key, paid per token"),
        ("CLAUDE_CODE_OAUTH_TOKEN", "a Claude subscription"),
    ],
    default_account: "Claude Code's own login, usually a subscription",
    home: Home {
        folders: &["$CLAUDE_CONFIG_DIR|~/.claude"],
        others: &["~/.claude.json", "~/.local/state/claude", "~/Library/Keychains"],
        settings: &["$CLAUDE_CONFIG_DIR/settings.json|~/.claude/settings.json"],
    },
    reports_cost: true,
    launch,
    reader: || Box::<Stream>::default(),
};

const WRITING_TOOLS: [&str; 4] = ["Bash", "Edit", "NotebookEdit", "Write"];

fn launch(turn: &Turn, launch: &mut Launch) -> anyhow::Result<()> {
    // Partial messages carry the exact usage, and show that a long reply is not idleness.
    launch.args(["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]);
    launch.args(["--no-session-persistence"]);
    // Otherwise an `@path` in a failing test's output would send that file to the model.
    launch.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
    // An update would be refused by the sandbox, and without one would be taken for the worker's change of the machine.
    launch.env("DISABLE_AUTOUPDATER", "1");
    if turn.role.is_read_only() {
        // Not the `plan` mode, which lets a second, billed model approve shell commands.
        launch.args(["--tools", "Read,Grep,Glob", "--permission-mode", "dontAsk"]);
        launch.args(["--setting-sources", "user", "--strict-mcp-config"]);
    } else {
        launch.args(["--allowedTools", "Bash", "--permission-mode", "acceptEdits"]);
    }
    if let Some(left) = turn.cost_left {
        launch.args(["--max-budget-usd", &format!("{:.6}", left.max(0.000_001))]);
    }
    Ok(())
}

#[derive(Default)]
struct Stream {
    /// By message id, as every block of a message repeats its usage.
    messages: HashMap<String, Usage>,
    streaming: String,
    window_ends: Option<Timestamp>,
    /// Ids of the calls to tools that can write.
    writes: BTreeSet<String>,
}

impl Reader for Stream {
    fn read(&mut self, event: &Value, seen: &mut Seen) {
        match text(&event["type"]) {
            "stream_event" => self.fragment(&event["event"], seen),
            "assistant" => self.message(event, seen),
            "user" => {
                for block in items(&event["message"]["content"]) {
                    seen.running.remove(text(&block["tool_use_id"]));
                }
            }
            "system" if event["subtype"] == "api_retry" => retry(event, seen),
            "rate_limit_event" => {
                let window = &event["rate_limit_info"];
                let ends = window["resetsAt"].as_i64().filter(|_| window["status"] == "rejected");
                self.window_ends = ends.and_then(|second| Timestamp::from_second(second).ok());
            }
            "result" => self.result(event, seen),
            _ => {}
        }
    }
}

impl Stream {
    fn fragment(&mut self, event: &Value, seen: &mut Seen) {
        seen.is_noise = true;
        match text(&event["type"]) {
            "message_start" => {
                self.streaming = text(&event["message"]["id"]).into();
                self.count(self.streaming.clone(), &event["message"]["usage"], seen);
            }
            "message_delta" => self.count(self.streaming.clone(), &event["usage"], seen),
            _ => {}
        }
    }

    fn count(&mut self, message: String, counts: &Value, seen: &mut Seen) {
        self.messages.entry(message).or_default().update_from_anthropic(counts);
        seen.usage = Usage::default();
        self.messages.values().for_each(|usage| seen.usage.add(usage));
    }

    fn message(&mut self, event: &Value, seen: &mut Seen) {
        let message = &event["message"];
        self.count(text(&message["id"]).into(), &message["usage"], seen);
        for block in items(&message["content"]) {
            if block["type"] == "tool_use" {
                seen.running.insert(text(&block["id"]).into());
                seen.announce(text(&block["name"]), &block["input"]);
                if WRITING_TOOLS.contains(&text(&block["name"])) {
                    self.writes.insert(text(&block["id"]).into());
                }
            }
        }
    }

    fn result(&mut self, event: &Value, seen: &mut Seen) {
        seen.finished = true;
        let fields = ["/inputTokens", "/cacheReadInputTokens", "/cacheCreationInputTokens", "/outputTokens"];
        // Unlike `usage`, this includes subagents and side models.
        if let Some(models) = event["modelUsage"].as_object().filter(|models| !models.is_empty()) {
            seen.usage = Usage::default();
            models.values().for_each(|counts| seen.usage.add(&Usage::read(counts, fields)));
        }
        seen.usage.cost_usd = event["total_cost_usd"].as_f64();

        // A failed request has the subtype `success` too.
        if event["is_error"] != true {
            seen.text = text(&event["result"]).into();
            seen.failure = self.denial(event).filter(|_| !seen.is_read_only);
            return;
        }
        let message = event["result"].as_str().or(event["errors"][0].as_str()).unwrap_or(text(&event["subtype"]));
        seen.failure = Some(if event["subtype"] == "error_max_budget_usd" {
            Failure::over_budget()
        } else if event["terminal_reason"] == "prompt_too_long" {
            Failure::new(FailureKind::ContextOverflow, message)
        } else if self.window_ends.is_some() {
            Failure::new(FailureKind::RateLimited(self.window_ends), message)
        } else {
            Failure::of_provider(event["api_error_status"].as_u64(), message, None)
        });
    }

    /// Denied calls end in exit 0. A forbidden command is routine; a worker that was denied everything can't work.
    fn denial(&self, result: &Value) -> Option<Failure> {
        let denied = result["permission_denials"].as_array()?;
        let was_denied = |id: &String| denied.iter().any(|denial| denial["tool_use_id"] == id.as_str());
        let tools: Vec<&str> = denied.iter().map(|denial| text(&denial["tool_name"])).collect();
        let commands = tools.iter().filter(|tool| **tool == "Bash").count();
        let tried = commands > 1 || tools.iter().any(|tool| *tool != "Bash" && WRITING_TOOLS.contains(tool));
        (tried && self.writes.iter().all(was_denied)).then(|| {
            Failure::new(FailureKind::Unusable, "Claude Code's settings denied permission for every edit and command")
        })
    }
}

fn retry(event: &Value, seen: &mut Seen) {
    let delay = SignedDuration::from_millis(event["retry_delay_ms"].as_f64().unwrap_or(0.0) as i64);
    let again = Timestamp::now().checked_add(delay).ok();
    // Without a status, the request never got an answer.
    let failure = match event["error_status"].as_u64() {
        Some(status) => Failure::of_provider(Some(status), text(&event["error"]), again),
        None => Failure::new(FailureKind::Overloaded, "Claude Code cannot reach its API"),
    };
    if delay > SignedDuration::from_mins(1) { seen.give_up(failure) } else { seen.retrying(failure) }
}
