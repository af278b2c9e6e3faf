//! Talks to GitHub Actions: step outputs, the step summary, log groups and annotations.
//!
//! The Actions runner obeys "workflow commands" such as `::error::` in a step's output, so text from agents and proofs
//! is escaped here before it is printed.

use std::borrow::Cow;
use std::io::Write;

use super::StatusReport;
use super::markdown::escape;
use crate::ids::GoalId;
use crate::process::console::STDERR;
use crate::text;

/// A step's summary is dropped above 1 MiB, and a character may take four bytes.
const MAX_SUMMARY_CHARS: usize = 250_000;
const WORKFLOW_COMMANDS: [&str; 16] = [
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

fn is_in_actions() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Whether this process reports to GitHub Actions. The goals of a batch leave that to the batch.
pub fn should_report() -> bool {
    is_in_actions() && !crate::process::is_in_batch()
}

/// Breaks up anything in `text` that the Actions runner would take for a workflow command. JSON keeps its meaning.
pub fn escape_commands(text: &str) -> Cow<'_, str> {
    if !is_in_actions() || !(text.contains("::") || text.contains("##[")) {
        return text.into();
    }
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let escaped_hashes = if is_json { "#\\u0023[" } else { "## [" };
    let escaped_colons = if is_json { ":\\u003a" } else { ": :" };
    let mut safe = String::with_capacity(text.len());
    for (index, piece) in text.replace("##[", escaped_hashes).split("::").enumerate() {
        if index > 0 {
            safe += if could_start_command(&safe, piece) { escaped_colons } else { "::" };
        }
        safe += piece;
    }
    safe.into()
}

/// Whether a `::` between these two texts could start a command. That in `std::error::Error` can't.
fn could_start_command(before: &str, after: &str) -> bool {
    let before_indent = before.trim_end_matches(|c: char| c.is_whitespace() && c != '\n' && c != '\r');
    let starts_line = before_indent.is_empty() || before_indent.ends_with(['\n', '\r']);
    // In JSON, the letter before it may be the end of an escape such as `\n`.
    let follows_escape = || before.chars().nth_back(1) == Some('\\');
    let starts_word = !before.ends_with(char::is_alphanumeric) || follows_escape();
    let is_next = |name: &&str| after.get(..name.len()).is_some_and(|word| word.eq_ignore_ascii_case(name));
    starts_line || (starts_word && WORKFLOW_COMMANDS.iter().any(is_next))
}

/// Sends a workflow command. It goes to stderr, which the Actions runner reads too, so that stdout stays one document.
pub(super) fn send_command(name: &str, message: &str) {
    if should_report() {
        let message = escape_commands(message).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let _ = std::io::stderr().write_all(format!("::{name}::{message}\n").as_bytes());
    }
}

/// What a step tells the rest of its workflow. An output that is `None` is left empty.
#[derive(Default)]
pub struct StepOutputs {
    pub status: String,
    pub exit_code: Option<u8>,
    pub goal: Option<GoalId>,
    pub reason: Option<String>,
    pub blocker: Option<String>,
    pub iterations: Option<u64>,
    pub cost_usd: Option<f64>,
    pub branch: Option<String>,
    pub pushed: Option<bool>,
    pub undelivered: Option<String>,
    pub bundle: Option<String>,
    pub digest: Option<String>,
    pub pull_request: Option<String>,
    pub report_path: Option<String>,
    /// This is no output, and appears only in the annotation.
    pub next_command: Option<String>,
}

impl From<StatusReport> for StepOutputs {
    fn from(report: StatusReport) -> Self {
        StepOutputs {
            status: report.status,
            exit_code: report.exit_code,
            goal: Some(report.goal_id),
            reason: report.reason,
            blocker: report.blocker,
            iterations: Some(report.iteration.into()),
            cost_usd: report.cost_usd,
            branch: report.branch,
            pushed: None,
            undelivered: report.undelivered,
            bundle: report.bundle,
            digest: report.digest,
            pull_request: report.pull_request,
            report_path: None,
            next_command: Some(report.next_command),
        }
    }
}

impl StepOutputs {
    /// The `name=value` lines for the file `GITHUB_OUTPUT`.
    fn to_lines(&self) -> String {
        let outputs = [
            ("status", self.status.clone()),
            ("exit-code", output_value(&self.exit_code)),
            ("goal", output_value(&self.goal)),
            ("reason", output_value(&self.reason)),
            ("blocker", output_value(&self.blocker)),
            ("iterations", output_value(&self.iterations)),
            // It is written as in the JSON, where zero is `0.0`.
            ("cost", output_value(&self.cost_usd.and_then(serde_json::Number::from_f64))),
            ("branch", output_value(&self.branch)),
            ("pushed", output_value(&self.pushed)),
            ("undelivered", output_value(&self.undelivered)),
            ("bundle", output_value(&self.bundle)),
            ("digest", output_value(&self.digest)),
            ("pr-url", output_value(&self.pull_request)),
            ("report-path", output_value(&self.report_path)),
        ];
        outputs.map(|(name, value)| format!("{name}={value}\n")).concat()
    }
}

/// A value is kept to one line, so that it can't add an output of its own.
fn output_value(value: &Option<impl ToString>) -> String {
    value.as_ref().map(|value| text::one_line(&value.to_string(), 4000)).unwrap_or_default()
}

/// Writes the step's outputs, its summary in Markdown, and an annotation with its status.
pub fn finish_step(outputs: &StepOutputs, summary: &str) {
    if !should_report() {
        return;
    }
    append_to_file_in("GITHUB_OUTPUT", &outputs.to_lines());
    append_to_file_in("GITHUB_STEP_SUMMARY", &format!("{}\n", text::clip(summary, MAX_SUMMARY_CHARS)));
    let level = match outputs.exit_code {
        Some(0) => "notice",
        Some(4 | 5 | 130 | 143) => "warning",
        _ => "error",
    };
    let name = format!("{level} title=visidog {}", outputs.status);
    let mut message = output_value(&outputs.reason);
    if let Some(command) = &outputs.next_command {
        message += &format!("\nNext: {command}");
    }
    STDERR.queue_and_wait(move || send_command(&name, &message));
}

/// Like [`finish_step`], for a command that has only an error to show.
pub fn finish_step_with_error(outputs: &StepOutputs, error: &str) {
    finish_step(outputs, &format!("# visidog stopped early\n\n{}", escape::block("text", error)));
}

/// Appends to the file that `variable` names. A failure is ignored, as the log has the same facts.
fn append_to_file_in(variable: &str, text: &str) {
    if let Some(path) = std::env::var_os(variable)
        && let Ok(mut file) = std::fs::File::options().create(true).append(true).open(path)
    {
        let _ = file.write_all(text.as_bytes());
    }
}
