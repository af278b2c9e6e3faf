//! `notify`: one call at the end of a run, in a form that Slack's incoming webhooks accept.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde_json::{Value, json};

use super::RemoteCalls;
use super::github::variable;
use crate::text;

/// `status` is the goal's `status --json`, and `name` the variable that holds the address.
pub fn notify(line: &RemoteCalls, name: &str, status: &Value) -> Result<()> {
    let address = variable(name).with_context(|| format!("{name} is not set"))?;
    let url = Url::parse(&address).with_context(|| format!("{name} holds no URL"))?;
    let field = |key: &str| text::one_line(&line.host.secrets.redact(status[key].as_str().unwrap_or_default()), 1000);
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
    let code = line.request(&url, |client| client.post(url.clone()).json(&message))?.status;
    ensure!(code.is_success(), "it answered {code}");
    Ok(())
}
