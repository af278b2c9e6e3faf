//! The preset for Claude Code: `claude -p --output-format stream-json`.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::claude_settings;
use super::preset::{Home, Launch, Preset, Reader};
use super::turn_state::{MAX_RETRY_WAIT, TurnState};
use crate::agent::json::{items, text};
use crate::agent::{Failure, FailureKind, Turn, Usage};
use crate::config::Effort;

pub const PRESET: Preset = Preset {
    name: "claude",
    program: "claude",
    install_hint: "Install it with `npm install -g @anthropic-ai/claude-code`.",
    login_hint: "Check ANTHROPIC_API_KEY or the login, the model and the permissions: `claude -p hello` must work.",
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
    no_save_flag: Some("--no-session-persistence"),
    launch,
    reader: || Box::<EventReader>::default(),
};

const WRITING_TOOLS: [&str; 4] = ["Bash", "Edit", "NotebookEdit", "Write"];
const READING_TOOLS: &str = "Read,Grep,Glob";
/// The list of tools is the start of the cached prompt, so planning turns get the same list as the worker.
/// `ToolSearch` keeps the tools after it, and those of MCP servers, out of the prompt until they are needed.
const TOOLS: &str = "Bash,Edit,Glob,Grep,Read,Write,ToolSearch,NotebookEdit,WebFetch,WebSearch";
/// Tells the model of the deferred tools. Claude Code would do that in an attachment, but those are turned off.
const FURTHER_TOOLS: &str =
    "ToolSearch finds WebFetch, WebSearch, NotebookEdit and the tools of the user's MCP servers.";

fn launch(turn: &Turn, launch: &mut Launch) -> anyhow::Result<()> {
    // Partial messages carry the exact usage, and show that a long reply is not idleness.
    launch.args(["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]);
    launch.option("--resume", launch.resumed);
    launch.option("--effort", launch.effort.map(Effort::name));
    // The cached prompt would include `git status`, and so change with every step.
    launch.env("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1");
    // Otherwise an `@path` in a failing test's output would send that file to the model.
    launch.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
    // The sandbox would refuse an update. Without a sandbox, it would look as if the worker had changed the machine.
    launch.env("DISABLE_AUTOUPDATER", "1");
    let settings = if turn.role.is_read_only() {
        // The `plan` mode is avoided, because it lets a second, billed model approve shell commands.
        launch.args(["--permission-mode", "dontAsk", "--setting-sources", "user"]);
        claude_settings::read_only(turn.dir)
    } else {
        launch.args(["--allowedTools", "Bash,WebFetch,WebSearch", "--permission-mode", "acceptEdits"]);
        claude_settings::worker()
    };
    let settings = launch.file(".json", &settings.to_string())?;
    launch.args(["--settings", &settings]);
    // These would replace or outrank the settings that keep a turn read-only.
    let overrides = ["--settings", "--permission", "--dangerously"];
    let has_override = launch.user_args.iter().any(|argument| overrides.iter().any(|flag| argument.starts_with(flag)));
    if turn.is_one_shot() || (turn.role.is_read_only() && has_override) {
        launch.args(["--tools", READING_TOOLS, "--strict-mcp-config"]);
    } else {
        launch.args(["--tools", TOOLS]);
    }
    if turn.is_one_shot() {
        launch.args(["--system-prompt", &format!("You review the project in {}.", turn.dir.display())]);
        // The worker may have written to Claude Code's memory.
        launch.env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    } else if !launch.user_args.iter().any(|argument| argument.starts_with("--append-system-prompt")) {
        launch.args(["--append-system-prompt", FURTHER_TOOLS]);
    }
    if let Some(left) = turn.cost_left {
        launch.args(["--max-budget-usd", &format!("{:.6}", left.max(0.000_001))]);
    }
    Ok(())
}

#[derive(Default)]
struct EventReader {
    /// The usage by message id, as every block of a message repeats its usage.
    messages: HashMap<String, Usage>,
    /// The id of the message that is being streamed.
    streaming: String,
    /// When the usage limit that has been reached is reset.
    limit_resets: Option<Timestamp>,
    /// What the results so far have reported.
    reported: Usage,
    /// Ids of the calls to tools that can write.
    writes: BTreeSet<String>,
}

impl Reader for EventReader {
    fn read(&mut self, event: &Value, state: &mut TurnState) {
        match text(&event["type"]) {
            "system" if event["subtype"] == "init" => state.note_conversation_id(&event["session_id"]),
            "stream_event" => self.read_fragment(&event["event"], state),
            "assistant" => self.read_message(event, state),
            "user" => {
                for block in items(&event["message"]["content"]) {
                    state.running_tools.remove(text(&block["tool_use_id"]));
                }
            }
            "system" if event["subtype"] == "api_retry" => read_retry(event, state),
            "rate_limit_event" => {
                let window = &event["rate_limit_info"];
                self.limit_resets = match window["resetsAt"].as_i64() {
                    Some(second) if window["status"] == "rejected" => Timestamp::from_second(second).ok(),
                    _ => None,
                };
            }
            "result" => self.read_result(event, state),
            _ => {}
        }
    }
}

impl EventReader {
    fn read_fragment(&mut self, event: &Value, state: &mut TurnState) {
        state.skip_in_transcript = true;
        match text(&event["type"]) {
            "message_start" => {
                self.streaming = text(&event["message"]["id"]).into();
                self.update_usage(self.streaming.clone(), &event["message"]["usage"], state);
            }
            "message_delta" => self.update_usage(self.streaming.clone(), &event["usage"], state),
            _ => {}
        }
    }

    fn update_usage(&mut self, message: String, counts: &Value, state: &mut TurnState) {
        let request = self.messages.entry(message).or_default();
        request.update_from_anthropic(counts);
        if request.context_tokens() > 0 {
            state.context_tokens = Some(request.context_tokens());
        }
        // A background task can wake the model after a result.
        state.finished = false;
        state.usage = Usage::default();
        for usage in self.messages.values() {
            state.usage.add(usage);
        }
    }

    fn read_message(&mut self, event: &Value, state: &mut TurnState) {
        let message = &event["message"];
        self.update_usage(text(&message["id"]).into(), &message["usage"], state);
        for block in items(&message["content"]) {
            if block["type"] == "tool_use" {
                state.running_tools.insert(text(&block["id"]).into());
                state.note_tool_call(text(&block["name"]), &block["input"]);
                if WRITING_TOOLS.contains(&text(&block["name"])) {
                    self.writes.insert(text(&block["id"]).into());
                }
            }
        }
    }

    fn read_result(&mut self, event: &Value, state: &mut TurnState) {
        state.finished = true;
        self.read_final_usage(event, state);

        if event["stop_reason"] == "refusal" {
            state.failure = Some(Failure::refused(text(&event["result"])));
            return;
        }
        // A failed request has the subtype `success` too.
        if event["is_error"] != true {
            state.text = text(&event["result"]).into();
            state.failure = if state.is_read_only { None } else { self.permission_failure(event) };
            return;
        }
        let message = event["result"].as_str().or(event["errors"][0].as_str()).unwrap_or(text(&event["subtype"]));
        state.failure = Some(if event["subtype"] == "error_max_budget_usd" {
            Failure::over_budget()
        } else if event["terminal_reason"] == "prompt_too_long" {
            Failure::new(FailureKind::ContextOverflow, message)
        } else if event["startup_failure_reason"].is_string() {
            // This error is Claude Code's and not the provider's, even if it mentions a key.
            Failure::new(FailureKind::Failed, message)
        } else if self.limit_resets.is_some() {
            Failure::new(FailureKind::RateLimited(self.limit_resets), message)
        } else {
            Failure::from_provider(event["api_error_status"].as_u64(), message, None)
        });
    }

    /// Reads the result's counts by model, which, unlike its `usage`, include subagents and side models.
    fn read_final_usage(&mut self, result: &Value, state: &mut TurnState) {
        let models = || result["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
        state.context_window = models().filter_map(|counts| counts["contextWindow"].as_u64()).max();
        if let Some(latest) = result["model_usage_since_last_result"].as_object() {
            self.reported.add(&sum_usage(latest.values()));
            state.usage = self.reported;
            return;
        }
        // Older versions give only a total, which includes the earlier turns if they could restore those.
        let streamed = state.usage;
        let counts = if models().next().is_some() { sum_usage(models()) } else { streamed };
        let total = Usage { cost_usd: result["total_cost_usd"].as_f64(), ..counts };
        let added = total.since(&state.earlier_usage);
        state.usage = if added.tokens() >= streamed.tokens() { added } else { total };
    }

    /// Detects a worker that was denied every edit and command, which still exits 0. One denied command is routine.
    fn permission_failure(&self, result: &Value) -> Option<Failure> {
        let denied = result["permission_denials"].as_array()?;
        let was_denied = |id: &String| denied.iter().any(|denial| denial["tool_use_id"] == id.as_str());
        let tools: Vec<&str> = denied.iter().map(|denial| text(&denial["tool_name"])).collect();
        let commands = tools.iter().filter(|tool| **tool == "Bash").count();
        let tried_to_write = commands > 1 || tools.iter().any(|tool| *tool != "Bash" && WRITING_TOOLS.contains(tool));
        if !tried_to_write || !self.writes.iter().all(was_denied) {
            return None;
        }
        Some(Failure::new(FailureKind::Unusable, "Claude Code's settings denied permission for every edit and command"))
    }
}

fn sum_usage<'a>(models: impl Iterator<Item = &'a Value>) -> Usage {
    let fields = ["/inputTokens", "/cacheReadInputTokens", "/cacheCreationInputTokens", "/outputTokens"];
    let mut all = Usage { cost_usd: Some(0.0), ..Usage::default() };
    for counts in models {
        all.add(&Usage { cost_usd: counts["costUSD"].as_f64(), ..Usage::read(counts, fields) });
    }
    all
}

fn read_retry(event: &Value, state: &mut TurnState) {
    let delay = SignedDuration::from_millis(event["retry_delay_ms"].as_f64().unwrap_or(0.0) as i64);
    let again = Timestamp::now().checked_add(delay).ok();
    // Without a status, the request never got an answer.
    let failure = match event["error_status"].as_u64() {
        Some(status) => Failure::from_provider(Some(status), text(&event["error"]), again),
        None => Failure::new(FailureKind::Overloaded, "Claude Code cannot reach its API"),
    };
    if delay > MAX_RETRY_WAIT { state.give_up(failure) } else { state.note_retry(failure) }
}
