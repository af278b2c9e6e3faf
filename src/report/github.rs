//! GitHub Actions: outputs, the step summary, groups and annotations, and text that cannot pass for them.

use std::borrow::Cow;
use std::io::Write;

use serde_json::Value;

use crate::text;

/// A step's summary is dropped above 1 MiB, and a character may take four bytes.
const LONGEST_SUMMARY: usize = 250_000;
const COMMANDS: [&str; 16] = [
    "add-mask",
    "add-matcher",
    "add-path",
    "debug",
    "echo",
    "endgroup",
    "error",
    "group",
    "internal-set-repo-path",
    "notice",
    "remove-matcher",
    "save-state",
    "set-env",
    "set-output",
    "stop-commands",
    "warning",
];

fn is_watching() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// The goals of a batch leave the reporting to it.
pub fn is_listening() -> bool {
    is_watching() && !crate::process::is_in_batch()
}

/// Text for stdout or stderr, with anything that the runner would obey broken up. JSON keeps its meaning.
pub fn defused(text: &str) -> Cow<'_, str> {
    if !is_watching() || !(text.contains("::") || text.contains("##[")) {
        return text.into();
    }
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let (hashes, colons) = if is_json { ("#\\u0023[", ":\\u003a") } else { ("## [", ": :") };
    let mut safe = String::with_capacity(text.len());
    for (index, piece) in text.replace("##[", hashes).split("::").enumerate() {
        if index > 0 {
            // Paths such as `std::error::Error` stay as they are.
            let before = safe.trim_end_matches(|c: char| c.is_whitespace() && c != '\n' && c != '\r');
            let starts_line = before.is_empty() || before.ends_with(['\n', '\r']);
            let is_named = |name: &&str| piece.get(..name.len()).is_some_and(|word| word.eq_ignore_ascii_case(name));
            let starts_word = !safe.ends_with(char::is_alphanumeric) || safe.chars().nth_back(1) == Some('\\');
            safe += if starts_line || (starts_word && COMMANDS.iter().any(is_named)) { colons } else { "::" };
        }
        safe += piece;
    }
    safe.into()
}

/// One of our own commands. It goes to stderr, which the runner reads too, so that stdout stays a document.
pub fn command(name: &str, message: &str) {
    if is_listening() {
        let message = defused(message).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let _ = std::io::stderr().write_all(format!("::{name}::{message}\n").as_bytes());
    }
}

/// Ends a step. `status` has the keys of `status --json`, and those of `OUTPUTS` that it lacks are left empty.
pub fn conclude(status: &Value, summary: &str) {
    const OUTPUTS: [(&str, &str); 14] = [
        ("status", "status"),
        ("exit-code", "exit_code"),
        ("goal", "goal_id"),
        ("reason", "reason"),
        ("blocker", "blocker"),
        ("iterations", "iteration"),
        ("cost", "cost_usd"),
        ("branch", "branch"),
        ("pushed", "pushed"),
        ("undelivered", "undelivered"),
        ("bundle", "bundle"),
        ("digest", "digest"),
        ("pr-url", "pull_request"),
        ("report-path", "report_path"),
    ];
    if !is_listening() {
        return;
    }
    // One line each, so that no value can add an output of its own.
    let word = |key: &str| match &status[key] {
        Value::Null => String::new(),
        Value::String(text) => text::one_line(text, 4000),
        other => other.to_string(),
    };
    append("GITHUB_OUTPUT", &OUTPUTS.map(|(name, key)| format!("{name}={}\n", word(key))).concat());
    append("GITHUB_STEP_SUMMARY", &format!("{}\n", text::clip(summary, LONGEST_SUMMARY)));
    let level = match status["exit_code"].as_u64() {
        Some(0) => "notice",
        Some(4 | 5 | 130 | 143) => "warning",
        _ => "error",
    };
    let next = status["next_command"].as_str().map(|next| format!("\nNext: {next}")).unwrap_or_default();
    let name = format!("{level} title=visidog {}", word("status"));
    let message = format!("{}{next}", word("reason"));
    crate::process::console::STDERR.complete(move || command(&name, &message));
}

/// The same for a run that has no report, only an error.
pub fn conclude_early(status: &Value, error: &str) {
    conclude(status, &format!("# visidog stopped early\n\n{}", super::markdown::escape::block("text", error)));
}

/// A failure here changes no status: the log says the same.
fn append(variable: &str, text: &str) {
    if let Some(path) = std::env::var_os(variable) {
        let _ = std::fs::File::options()
            .create(true)
            .append(true)
            .open(path)
            .and_then(|mut file| file.write_all(text.as_bytes()));
    }
}
