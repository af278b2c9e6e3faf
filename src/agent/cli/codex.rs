//! The preset for Codex: `codex exec --json`. It reports usage only at the end of a turn that succeeded.

use jiff::{Timestamp, ZonedDateTime, civil};
use serde_json::{Value, json};

use super::preset::{Home, Launch, Preset, Reader};
use super::turn_state::TurnState;
use crate::agent::json::text;
use crate::agent::{Failure, Turn, Usage};

pub const PRESET: Preset = Preset {
    name: "codex",
    program: "codex",
    install_hint: "Install it with `npm install -g @openai/codex`.",
    login_hint: "Check CODEX_API_KEY or `codex login`, and the model: `codex exec hello` must work.",
    accounts: &[("CODEX_API_KEY", "an API key, paid per token")],
    default_account: "Codex's own login, usually a ChatGPT subscription",
    home: Home {
        folders: &["$CODEX_HOME|~/.codex"],
        others: &["~/Library/Keychains"],
        settings: &["$CODEX_HOME/config.toml|~/.codex/config.toml"],
    },
    reports_cost: false,
    no_save_flag: Some("--ephemeral"),
    launch,
    reader: || Box::new(EventReader),
};

fn launch(turn: &Turn, launch: &mut Launch) -> anyhow::Result<()> {
    launch.args(["exec", "--json", "--skip-git-repo-check"]);
    // Flags such as `--sandbox` are taken only before the subcommand.
    if let Some(id) = launch.resumed {
        launch.last_args = ["resume", id, "-"].map(String::from).into();
    }
    if let Some(effort) = launch.effort {
        launch.args(["-c", &format!("model_reasoning_effort={}", effort.name())]);
    }
    launch.args(["-c", "analytics.enabled=false", "-c", "approval_policy=never"]);
    // Codex's sandbox works neither inside ours nor in most containers: every command fails, yet it exits 0.
    // These are settings and not flags, so that `--sandbox` in the user's `args` wins.
    let confined = turn.sandbox.is_some();
    let mode = if turn.role.is_read_only() && !confined { "read-only" } else { "danger-full-access" };
    launch.args(["-c", &format!("sandbox_mode={mode}")]);
    if turn.role.is_read_only() {
        // A trusted project's MCP servers would start. `--ignore-user-config` would also drop the user's provider.
        let folder = turn.dir.canonicalize()?;
        let distrust =
            |path: &std::path::Path| format!("{}={{trust_level=\"untrusted\"}}", json!(path.to_string_lossy()));
        let projects: Vec<String> = folder.ancestors().map(distrust).collect();
        launch.args(["-c", &format!("projects={{{}}}", projects.join(",")), "--ignore-rules"]);
        launch.args(["-c", "project_doc_max_bytes=0", "-c", "skills.include_instructions=false"]);
    }
    Ok(())
}

struct EventReader;

impl Reader for EventReader {
    fn read(&mut self, event: &Value, state: &mut TurnState) {
        let item = &event["item"];
        let message = text(&event["message"]);
        match text(&event["type"]) {
            "thread.started" => state.note_conversation_id(&event["thread_id"]),
            "item.started" if item["type"] == "command_execution" || item["type"] == "mcp_tool_call" => {
                state.running_tools.insert(text(&item["id"]).into());
                state.note_tool_call("run", item);
            }
            "item.completed" => {
                state.running_tools.remove(text(&item["id"]));
                if item["type"] == "agent_message" {
                    state.text = text(&item["text"]).into();
                }
                state.retry = None;
            }
            "turn.completed" => {
                let fields = ["/input_tokens", "/cached_input_tokens", "/cache_write_input_tokens", "/output_tokens"];
                let total = Usage::read_inclusive(&event["usage"], fields);
                state.usage = total.since(&state.earlier_usage);
                state.finished = true;
            }
            // Where a gateway or proxy turns down WebSockets, Codex goes on to try plain HTTP.
            "error" if message.starts_with("Reconnecting") && !message.contains("url: ws") => {
                state.note_retry(classify(message))
            }
            "turn.failed" => {
                state.failure = Some(classify(text(&event["error"]["message"])));
                state.finished = true;
            }
            _ => {}
        }
    }
}

/// Codex gives an error only as a sentence, so the status and the reset time are read from that.
fn classify(message: &str) -> Failure {
    let retried = message.strip_prefix("Reconnecting").and_then(|rest| rest.split_once('(')?.1.strip_suffix(')'));
    let message = retried.unwrap_or(message);
    Failure::from_provider(status_in(message), message, reset_time(message, &ZonedDateTime::now()))
}

fn status_in(message: &str) -> Option<u64> {
    message.split_once("status")?.1.trim_start_matches([':', ' ']).get(..3)?.parse().ok()
}

/// Reads "try again at 4:06 AM." or "try again at Jan 3rd, 2027 4:06 AM.", which are in local time.
fn reset_time(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let when = message.split_once("ry again at ")?.1.split('.').next()?;
    let moment = match civil::Time::strptime("%I:%M %p", when) {
        Ok(time) => civil::DateTime::from_parts(now.date(), time),
        Err(_) => {
            let (day, rest) = when.split_once(',')?;
            let plain = format!("{}{rest}", day.trim_end_matches(char::is_alphabetic));
            civil::DateTime::strptime("%b %d %Y %I:%M %p", plain).ok()?
        }
    };
    // The seconds are left out, so the window may last until the end of that minute.
    let ends = moment.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp();
    ends.checked_add(jiff::SignedDuration::from_mins(1)).ok().filter(|ends| *ends > now.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_usage_window_ends_at_the_local_time_in_the_message() {
        let now: ZonedDateTime = "2027-01-01T03:00+01:00[+01:00]".parse().unwrap();
        let ends = |when: &str| reset_time(&format!("You’ve hit your usage limit. Or try again at {when}."), &now);
        assert_eq!(ends("4:06 AM"), "2027-01-01T03:07Z".parse().ok());
        assert_eq!(ends("Jan 3rd, 2027 4:06 PM"), "2027-01-03T15:07Z".parse().ok());
        assert_eq!(ends("1:00 AM"), None);
        assert_eq!(ends("some point"), None);
    }
}
