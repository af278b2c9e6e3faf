//! Calls the `notify` webhook at the end of a run, in a form that Slack's incoming webhooks accept.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde_json::{Value, json};

use super::remote_calls::RemoteCalls;
use crate::process::variable;
use crate::text;

/// Posts `status`, the goal's `status --json`, to the address in the environment variable `url_variable`.
pub fn notify(calls: &RemoteCalls, url_variable: &str, status: &Value) -> Result<()> {
    let address = variable(url_variable).with_context(|| format!("{url_variable} is not set"))?;
    let url = Url::parse(&address).with_context(|| format!("{url_variable} holds no URL"))?;
    let field = |key: &str| text::one_line(&calls.host.secrets.redact(status[key].as_str().unwrap_or_default()), 1000);
    let lines = [
        format!("{} {}: {}", field("status"), field("goal_id"), field("title")),
        field("reason"),
        field("pull_request"),
        format!("Next: {}", field("next_command")),
    ];
    let text = lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    // Slack would take an agent's `<!channel>` for a mention.
    let mut message = json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")});
    for key in ["goal_id", "status", "exit_code", "iteration", "cost_usd", "branch", "pull_request"] {
        message[key] = status[key].clone();
    }
    let code = calls.request(&url, |client| client.post(url.clone()).json(&message))?.status;
    ensure!(code.is_success(), "it answered {code}");
    Ok(())
}
