//! Claude Code: `claude -p --output-format stream-json`.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::login::Home;
use super::seen::LONGEST_WAIT;
use super::{Launch, Preset, Reader, Seen, claude_settings, items, text};
use crate::agent::{Failure, FailureKind, Turn, Usage};
use crate::config::Effort;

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
    forget: Some("--no-session-persistence"),
    launch,
    reader: || Box::<Stream>::default(),
};

const WRITING_TOOLS: [&str; 4] = ["Bash", "Edit", "NotebookEdit", "Write"];
const READING_TOOLS: &str = "Read,Grep,Glob";
/// The list opens the cached prefix, so planning turns get the worker's. `ToolSearch` keeps the tools after it, and
/// those of MCP servers, out of the prefix until they are needed.
const TOOLS: &str = "Bash,Edit,Glob,Grep,Read,Write,ToolSearch,NotebookEdit,WebFetch,WebSearch";
/// Claude Code would name them in an attachment.
const FURTHER_TOOLS: &str =
    "ToolSearch finds WebFetch, WebSearch, NotebookEdit and the tools of the user's MCP servers.";

fn launch(turn: &Turn, launch: &mut Launch) -> anyhow::Result<()> {
    // Partial messages carry the exact usage, and show that a long reply is not idleness.
    launch.args(["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]);
    launch.option("--resume", launch.resumed);
    launch.option("--effort", launch.effort.map(Effort::name));
    // The prefix would hold `git status`, and so change with every step.
    launch.env("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1");
    // Otherwise an `@path` in a failing test's output would send that file to the model.
    launch.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
    // An update would be refused by the sandbox, and without one would be taken for the worker's change of the machine.
    launch.env("DISABLE_AUTOUPDATER", "1");
    let settings = if turn.role.is_read_only() {
        // Not the `plan` mode, which lets a second, billed model approve shell commands.
        launch.args(["--permission-mode", "dontAsk", "--setting-sources", "user"]);
        claude_settings::read_only(turn.dir)
    } else {
        launch.args(["--allowedTools", "Bash,WebFetch,WebSearch", "--permission-mode", "acceptEdits"]);
        claude_settings::worker()
    };
    let settings = launch.file(".json", &settings.to_string())?;
    launch.args(["--settings", &settings]);
    // These would replace or outrank the settings that keep a turn read-only.
    let loosens =
        |argument: &String| ["--settings", "--permission", "--dangerously"].iter().any(|it| argument.starts_with(it));
    if turn.stands_alone() || turn.role.is_read_only() && launch.users_args.iter().any(loosens) {
        launch.args(["--tools", READING_TOOLS, "--strict-mcp-config"]);
    } else {
        launch.args(["--tools", TOOLS]);
    }
    if turn.stands_alone() {
        launch.args(["--system-prompt", &format!("You review the project in {}.", turn.dir.display())]);
        // The worker may have written to it.
        launch.env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    } else if !launch.users_args.iter().any(|argument| argument.starts_with("--append-system-prompt")) {
        launch.args(["--append-system-prompt", FURTHER_TOOLS]);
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
    /// What the results so far have reported.
    reported: Usage,
    /// Ids of the calls to tools that can write.
    writes: BTreeSet<String>,
}

impl Reader for Stream {
    fn read(&mut self, event: &Value, seen: &mut Seen) {
        match text(&event["type"]) {
            "system" if event["subtype"] == "init" => seen.note_thread(&event["session_id"]),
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
        let request = self.messages.entry(message).or_default();
        request.update_from_anthropic(counts);
        // A background task can wake the model after a result.
        seen.context = Some(request.context()).filter(|size| *size > 0).or(seen.context);
        seen.finished = false;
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
        self.settle(event, seen);

        if event["stop_reason"] == "refusal" {
            seen.failure = Some(Failure::refused(text(&event["result"])));
            return;
        }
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
        } else if event["startup_failure_reason"].is_string() {
            // These words are not the provider's, even if they speak of a key.
            Failure::new(FailureKind::Failed, message)
        } else if self.window_ends.is_some() {
            Failure::new(FailureKind::RateLimited(self.window_ends), message)
        } else {
            Failure::of_provider(event["api_error_status"].as_u64(), message, None)
        });
    }

    /// Unlike `usage`, the counts by model include subagents and side models.
    fn settle(&mut self, result: &Value, seen: &mut Seen) {
        let models = || result["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
        seen.window = models().filter_map(|counts| counts["contextWindow"].as_u64()).max();
        if let Some(latest) = result["model_usage_since_last_result"].as_object() {
            self.reported.add(&sum(latest.values()));
            seen.usage = self.reported;
            return;
        }
        // Older versions give only a total, which includes the earlier turns if they could restore those.
        let streamed = seen.usage;
        let counts = if models().next().is_some() { sum(models()) } else { streamed };
        let total = Usage { cost_usd: result["total_cost_usd"].as_f64(), ..counts };
        let added = total.since(&seen.earlier);
        seen.usage = if added.tokens() >= streamed.tokens() { added } else { total };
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

fn sum<'a>(models: impl Iterator<Item = &'a Value>) -> Usage {
    let fields = ["/inputTokens", "/cacheReadInputTokens", "/cacheCreationInputTokens", "/outputTokens"];
    let mut all = Usage { cost_usd: Some(0.0), ..Usage::default() };
    models.for_each(|counts| all.add(&Usage { cost_usd: counts["costUSD"].as_f64(), ..Usage::read(counts, fields) }));
    all
}

fn retry(event: &Value, seen: &mut Seen) {
    let delay = SignedDuration::from_millis(event["retry_delay_ms"].as_f64().unwrap_or(0.0) as i64);
    let again = Timestamp::now().checked_add(delay).ok();
    // Without a status, the request never got an answer.
    let failure = match event["error_status"].as_u64() {
        Some(status) => Failure::of_provider(Some(status), text(&event["error"]), again),
        None => Failure::new(FailureKind::Overloaded, "Claude Code cannot reach its API"),
    };
    if delay > LONGEST_WAIT { seen.give_up(failure) } else { seen.retrying(failure) }
}
